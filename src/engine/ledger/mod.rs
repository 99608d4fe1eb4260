//! The facts that outlive a process: pins, stops, remembered answers, requests that wait for a person.
//!
//! The engine sees them through [`Ledger`]. An ordinary message reads only the [`Snapshot`].

mod call;
mod diff;
mod digest;
mod grants;
mod pins;
mod requests;
mod stops;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use self::call::{Call, pinned_identity, stopped};
pub use self::diff::changes;
pub use self::digest::Digest;
pub use self::grants::{Caller, Grant, Grants, SameValue};
pub use self::pins::{
    Acceptance, Entry, Flag, History, INSTRUCTIONS, Neighbour, Pins, Seen, Sighting, Standing,
    Version, label,
};
pub use self::requests::{
    Answer, AnswerError, Approval, Claim, Reason, Remember, Request, Resolution, Span, answer,
};
pub use self::stops::{Part, Stop, Target};

/// Stored facts, shared by every gateway of one user. `server` is always a server's identity.
pub trait Ledger {
    /// Brings the snapshot up to date, at the cost of one small read when nothing has changed.
    /// True if a stop, grant, pin or answer may have changed since the last call.
    fn refresh(&mut self) -> bool;

    fn snapshot(&self) -> &Snapshot;

    /// What is known of `tools`, in their order.
    fn pins(&self, server: &str, tools: &[&str]) -> Result<Pins, LedgerError>;

    /// One stored definition, in canonical form and with its secrets masked.
    fn definition(
        &self,
        server: &str,
        tool: &str,
        digest: Digest,
    ) -> Result<Option<String>, LedgerError>;

    /// Notes what a server listed, in one transaction.
    fn record(&self, sighting: &Sighting<'_>) -> Result<(), LedgerError>;

    /// The registry's entries for the server with this name or identity, or for all servers.
    fn entries(&self, server: Option<&str>) -> Result<Vec<Entry>, LedgerError>;

    /// The identities of the servers with this name, the one seen last first.
    fn identities(&self, name: &str) -> Result<Vec<String>, LedgerError>;

    /// The tools of the other servers that were listed in these runs of clients.
    fn neighbours(&self, runs: &[Arc<str>], server: &str) -> Result<Vec<Neighbour>, LedgerError>;

    /// Spends the answer that a person gave to this very call, or else joins or opens its request.
    /// Of any number of processes that claim one answer, one gets it.
    fn claim(&self, request: Request) -> Result<Claim, LedgerError>;

    /// How a request stands, for a call that waits on it. An answered call is judged again, which
    /// spends the answer: a denial too refuses one call, and the next one asks anew.
    fn approval(&self, id: &str) -> Result<Approval, LedgerError>;

    /// The request with this id, while it is pending.
    fn request(&self, id: &str) -> Result<Option<Request>, LedgerError>;

    /// Closes a pending request with all that follows from its answer. False if it is no longer pending.
    fn resolve(&self, request: &Request, resolution: &Resolution<'_>) -> Result<bool, LedgerError>;

    /// Whether `ravelin approvals watch` is running.
    fn is_watched(&self) -> bool;

    /// Adds to a counter that starts again `window` after its first use, and gives the new total.
    /// For processes too short-lived to count in memory.
    fn count(&self, key: &str, amount: u64, window: Duration) -> Result<u64, LedgerError>;

    /// Shares the flow guard's marks with the other processes of a run, which see them at their next
    /// refresh. A mark replaces the run's earlier one with the same key.
    fn add_marks(&self, run: &str, marks: &[Mark]) -> Result<(), LedgerError>;

    /// The highest sequence number that any run's mark has had, from memory.
    fn latest_mark(&self) -> u64;

    /// A run's live marks whose sequence number is above `sequence`, oldest first.
    fn marks_after(&self, run: &str, sequence: u64) -> Result<Vec<Mark>, LedgerError>;
}

/// What an ordinary message needs to know, held in memory.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub stops: Vec<Stop>,
    pub grants: Grants,
    /// Why the state cannot be read. While it is set, everything counts as stopped.
    pub fault: Option<LedgerError>,
}

/// A target that untrusted content has named in an order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub key: String,
    /// The server and tool that the content came from.
    pub source: String,
    /// With secrets masked.
    pub passage: String,
    pub expires: SystemTime,
}

/// Stored state could not be read or written. The text names the file, the cause and the next step.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LedgerError(pub String);
