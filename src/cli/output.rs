//! Printing data, some of which came from peers.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::Path;

use clap::ValueEnum;
use comfy_table::Table;
use serde::Serialize;
use tempfile::NamedTempFile;

use super::Failure;
pub use crate::frame::{printable, printable_lines};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

impl Format {
    /// Prints `data` as JSON, or the text made from it with control characters spelled out.
    pub fn print<T: Serialize>(self, data: &T, text: impl FnOnce(&T) -> String) -> io::Result<()> {
        match self {
            Self::Text => print_text(&text(data)),
            Self::Json => print_json(data),
        }
    }
}

pub fn print_text(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable_lines(text.trim_end()))
}

pub fn print_json(data: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, data)?;
    writeln!(out)?;
    out.flush()
}

/// Runs `write` on standard output, or on a private file that replaces `path` once it is whole.
pub fn write_to(
    path: Option<&Path>,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let fill = |file: &File| -> Result<(), Failure> {
        let mut out = BufWriter::with_capacity(64 << 10, file);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    // `Stdout` itself would flush at every line.
    let Some(path) = path else { return fill(&io::stdout().as_fd().try_clone_to_owned()?.into()) };
    let unwritable =
        |cause: io::Error| Failure::bad_input(format!("cannot write {}: {cause}", path.display()));
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return fill(&File::create(path).map_err(unwritable)?);
    }
    let real = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(unwritable)?;
    let staged = NamedTempFile::new_in(real.parent().unwrap_or(&real)).map_err(unwritable)?;
    fill(staged.as_file())?;
    staged.persist(real).map(drop).map_err(|failed| unwritable(failed.error))
}

/// Aligned columns with no borders. Each cell stays on its line.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
