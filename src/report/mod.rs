//! The audit trail for people: status, explanations, reports, the dashboard and replays.

#![forbid(unsafe_code)]

pub mod dashboard;
mod draft;
mod explain;
mod export;
mod filter;
mod fix;
mod page;
pub mod replay;
pub mod sarif;
pub mod scan;
mod status;
mod summary;
mod words;

use std::io;

pub use self::draft::write_policy;
pub use self::explain::{Explained, Explanation, explain};
pub use self::export::{write_json, write_sarif, write_text};
pub use self::filter::{Filter, FilterError, Text, parse_time};
pub use self::fix::Fix;
pub use self::page::write_html;
pub use self::status::{Concern, State, Status, Topic};
pub use self::words::counted;
use crate::engine::journal::RecordId;
use crate::engine::ledger::LedgerError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Trail(#[from] crate::audit::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error("cannot write the report: {0}")]
    Output(#[from] io::Error),
    #[error("there is no record {0}: retention has removed it, or it is in another state folder")]
    NoSuchRecord(RecordId),
    #[error("nothing has been refused, so there is nothing to explain")]
    NoRefusal,
    #[error(
        "no call that matches was recorded in audit mode; run a gateway with `--mode audit` first"
    )]
    NothingToDraft,
    #[error("{} of the audit trail could not be read; `ravelin audit verify` says where", counted(*.0, "line"))]
    Unreadable(u64),
}

impl Error {
    /// For an answer that has no place to say that lines were skipped.
    fn unless_whole(unreadable: u64) -> Result<(), Self> {
        if unreadable == 0 { Ok(()) } else { Err(Self::Unreadable(unreadable)) }
    }
}
