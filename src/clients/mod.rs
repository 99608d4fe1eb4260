//! The config files of MCP clients: finding them, reading their servers, and putting the gateway in and out.

#![forbid(unsafe_code)]

mod backup;
mod document;
mod entry;
mod file;
mod hook;
mod launcher;
mod locations;
mod plan;
#[cfg(test)]
mod tests;
mod unwrap;
mod variables;
mod wrap;

use std::io;
use std::path::PathBuf;

pub use self::backup::Backups;
pub use self::entry::{Entry, Launch, Wrapper, is_gateway};
pub use self::file::ConfigFile;
pub use self::launcher::unpinned_package;
pub use self::locations::{Client, Places};
pub use self::plan::{Change, Plan, Skip};
pub use self::variables::{Unresolved, Variables};
pub use self::wrap::Guard;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(
        "there is no home directory to look for client configs in. Set HOME, or name the files"
    )]
    NoHome,
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("{path} is not valid {syntax}: {cause}. Mend it and try again")]
    Syntax { path: PathBuf, syntax: &'static str, cause: String },
    #[error(
        "{0} is laid out in a way that cannot be edited safely, and has been left as it is. Edit it by hand"
    )]
    Uneditable(PathBuf),
    #[error("cannot write {path}: {cause}. It has been left as it is")]
    Write { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Store(#[from] StoreError),
}
