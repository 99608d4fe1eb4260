//! The audit trail: hash-chained JSON Lines with signed heads, and captures of traffic.
//!
//! Each writer has a chain of its own, so no writer waits for another. In the state folder:
//!
//! - `audit/CHAIN-NUMBER.jsonl`: segments. A signed header, then one record a line.
//! - `heads/CHAIN.json`: the signed head, which never runs ahead of what is on the disk.
//! - `heads/removed.jsonl`: a signed marker for each segment that retention removed.
//! - `policies/DIGEST.json`: the text of each policy that a record names.

#![forbid(unsafe_code)]

mod archive;
pub mod capture;
mod cursor;
mod follow;
mod head;
mod lines;
mod overview;
mod pack;
mod read;
mod record;
mod retention;
mod segment;
mod signed;
#[cfg(test)]
mod tests;
mod verify;
mod write;

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub use self::archive::ArchivedPolicy;
pub use self::cursor::Order;
pub use self::follow::Follower;
pub use self::head::{Head, Role, Tally};
pub use self::overview::Overview;
pub use self::pack::{Packed, Selection, verify_pack};
pub use self::read::Records;
pub use self::record::{Reason, Record};
pub use self::signed::PublicKey;
pub use self::signed::Signed;
pub use self::verify::{Checkpoint, Fault, Note, Problem, Verification};
pub use self::write::{Change, Recorder, Writer};

/// The version of every stored format in this module.
const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("{} is not {expected}: {cause}", path.display())]
    Malformed { path: PathBuf, expected: &'static str, cause: String },
    #[error("{} has format {found}, and this version reads format {FORMAT}; upgrade ravelin", path.display())]
    Newer { path: PathBuf, found: u32 },
    #[error(transparent)]
    Store(#[from] crate::store::StoreError),
}

impl Error {
    fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { path: path.to_owned(), source }
    }

    fn malformed(path: &Path, expected: &'static str, cause: impl ToString) -> Self {
        Self::Malformed { path: path.to_owned(), expected, cause: cause.to_string() }
    }
}

/// The trail in a state folder, or in a copy of one. Reading it needs no key and changes nothing.
#[derive(Clone, Debug)]
pub struct Trail {
    root: PathBuf,
}

impl Trail {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub fn segments_folder(&self) -> PathBuf {
        self.root.join("audit")
    }

    fn heads_folder(&self) -> PathBuf {
        self.root.join("heads")
    }

    fn policies_folder(&self) -> PathBuf {
        self.root.join("policies")
    }

    /// Whether nothing has ever been opened for writing here.
    pub fn is_unused(&self) -> bool {
        [self.public_key_path(), self.segments_folder(), self.heads_folder()]
            .iter()
            .all(|path| !path.exists())
    }

    pub fn public_key_path(&self) -> PathBuf {
        self.root.join("audit.pub")
    }
}

/// Options for a file that only its owner can read.
fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    options
}

/// What `parse` makes of the names in a folder. A folder that does not exist is empty.
fn list<T>(folder: &Path, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>, Error> {
    let Some(entries) = if_present(fs::read_dir(folder)).map_err(Error::at(folder))? else {
        return Ok(Vec::new());
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_str().and_then(&parse)));
    names.filter_map(Result::transpose).collect::<io::Result<_>>().map_err(Error::at(folder))
}

/// Retention may remove a file at any moment, so a missing one is often no error.
fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
