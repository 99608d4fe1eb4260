//! Printing data, some of which came from peers.

use std::io::{self, Write};

use clap::ValueEnum;
use comfy_table::Table;
use serde::Serialize;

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
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, data)?;
    writeln!(out)?;
    out.flush()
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
