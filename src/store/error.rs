//! Why stored state could not be used.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use crate::engine::ledger::LedgerError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("there is no home directory to keep state in. Set RAVELIN_HOME to a private folder")]
    NoHome,
    #[error(
        "every user can write to {0}, so it cannot hold the state. Set RAVELIN_HOME to a private folder"
    )]
    Shared(PathBuf),
    #[error(
        "cannot use {path}: {cause}. Check its permissions and the free space, or set RAVELIN_HOME to another folder"
    )]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot use {path}: {cause}. Check its permissions and the free space")]
    Database { path: PathBuf, cause: rusqlite::Error },
    #[error(
        "the state database {path} is damaged ({cause}) and has been left as it is. Restore it from a backup, \
         or move it aside to start again without its pins, approvals and stops"
    )]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "the state database {path} was written by a newer Ravelin (schema {found}; this one reads {known}) \
         and has been left as it is. Upgrade Ravelin, or set RAVELIN_HOME to another folder"
    )]
    Newer { path: PathBuf, found: i32, known: i32 },
    #[error("{0} was removed or replaced while the gateway was running. Restart the gateway")]
    Replaced(PathBuf),
    #[error(
        "the key file {0} is damaged. Restore it from a backup, or move it aside to have a new key made"
    )]
    DamagedKey(PathBuf),
    #[error("the system gave no random bytes: {0}")]
    Random(getrandom::Error),
    #[error("the state already holds {limit} {what}. {remedy}")]
    Full { limit: i64, what: &'static str, remedy: &'static str },
}

impl StoreError {
    pub(super) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }

    pub(super) fn database(path: &Path, cause: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType};
        let path = path.to_owned();
        let damaged = matches!(cause, FromSqlConversionFailure(..) | InvalidColumnType(..))
            || matches!(
                cause.sqlite_error_code(),
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
            )
            || cause.to_string().starts_with("no such ");
        if damaged {
            Self::Damaged { path, cause: cause.to_string() }
        } else {
            Self::Database { path, cause }
        }
    }
}

impl From<StoreError> for LedgerError {
    fn from(error: StoreError) -> Self {
        Self(error.to_string())
    }
}
