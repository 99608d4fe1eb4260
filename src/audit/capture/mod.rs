//! Captures: what reached a gateway's sessions and what was decided, for `ravelin replay`.
//!
//! A capture is a private JSON Lines file: a header with the format, then one [`Event`] a line.

mod masking;
mod reader;
mod writer;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::masking::{STAND_IN_LABEL, with_stand_ins};
pub use self::reader::Reader;
pub use self::writer::Capture;
use crate::engine::Scope;
use crate::engine::journal::{Entry, Kind, RecordId};
use crate::policy::Mode;

use super::Reason;

#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    format: u32,
    pub started: jiff::Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    /// Since the capture began.
    pub at_us: u64,
    pub event: Event,
}

/// `link` numbers a session with one server, and `client` a client's connection.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Opened {
        link: u32,
        server: Box<Opened>,
    },
    Joined {
        link: u32,
        client: u64,
        id: String,
        name: String,
        run: String,
        session: String,
        stateless: bool,
    },
    FromClient {
        link: u32,
        client: u64,
        message: Box<RawValue>,
    },
    /// A request, with the id under which the server saw it.
    ToServer {
        link: u32,
        message: Box<RawValue>,
    },
    FromServer {
        link: u32,
        parent: Option<u64>,
        message: Box<RawValue>,
    },
    /// The server's process or HTTP session has ended.
    Lost {
        link: u32,
    },
    /// The policy that makes the decisions from here on.
    Policy {
        name: String,
        digest: String,
        mode: Mode,
    },
    Decided(Decided),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Opened {
    pub name: String,
    pub identity: String,
    pub launch: String,
    pub endpoint: String,
    pub cwd: Option<PathBuf>,
    pub folders: Vec<PathBuf>,
    pub http: bool,
    pub shared: bool,
    pub project: Option<PathBuf>,
    pub working_directory: PathBuf,
}

/// What the engine made of one message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decided {
    pub record: RecordId,
    pub kind: Kind,
    pub session: String,
    pub server: String,
    pub method: String,
    pub tool: Option<String>,
    /// The start of the arguments, with every mask alike. It tells calls to one tool apart.
    pub arguments: Option<String>,
    pub approver: Option<String>,
    pub rules: Vec<Reason>,
}

impl Decided {
    pub fn of(record: RecordId, scope: &Scope<'_>, entry: &Entry<'_>) -> Self {
        Self {
            record,
            kind: entry.kind,
            session: scope.session.to_owned(),
            server: scope.server.name.to_string(),
            method: masking::comparable(entry.method),
            tool: entry.tool.map(masking::comparable),
            arguments: entry.arguments.map(|given| masking::comparable(&sorted(given.masked))),
            approver: entry.approver.map(str::to_owned),
            rules: entry.findings.iter().map(Reason::from).collect(),
        }
    }
}

/// JSON in one spelling, so that a capture still replays after a tool has reformatted it.
fn sorted(json: &[u8]) -> String {
    let mut value: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
    value.sort_all_objects();
    value.to_string()
}
