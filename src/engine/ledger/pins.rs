//! What is known of each tool's definitions, and the standing that follows from it.

use serde::{Deserialize, Serialize};

use super::Digest;

/// A server's instructions are pinned under this name, which no tool can have.
pub const INSTRUCTIONS: &str = "";

/// What people and policies call a tool.
pub fn label(tool: &str) -> &str {
    if tool == INSTRUCTIONS { "(instructions)" } else { tool }
}

#[derive(Debug, Default)]
pub struct Pins {
    /// Some tool of the server has been seen before.
    pub any: bool,
    /// A whole listing has been pinned, so a new tool is an addition.
    pub baseline: bool,
    pub tools: Vec<History>,
}

/// The definitions under which one tool has been seen.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub blocked: bool,
    /// A person has removed its pins, so the next definition seen is a first sight.
    pub forgotten: bool,
    /// The definition that was listed last.
    pub current: Option<Digest>,
    /// The one accepted last comes first.
    pub versions: Vec<Version>,
}

#[derive(Clone, Copy, Debug)]
pub struct Version {
    pub digest: Digest,
    pub acceptance: Acceptance,
    /// Inspection found something in it.
    pub flagged: bool,
    /// A person named the tool and accepted what inspection finds in it.
    pub vouched: bool,
    /// A person has been told of its namesakes on other servers, and accepted it.
    pub distinct: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Acceptance {
    Unaccepted,
    Observed,
    Approved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// Pinned on first sight.
    Observed,
    Approved,
    /// Differs from its pin.
    Changed,
    /// Appeared after the server's first listing. That is a change too, with nothing pinned to show instead.
    #[serde(rename = "changed")]
    Added,
    Blocked,
}

impl Standing {
    pub fn is_change(self) -> bool {
        matches!(self, Self::Changed | Self::Added)
    }
}

impl History {
    pub fn version(&self, digest: Digest) -> Option<&Version> {
        self.versions.iter().find(|version| version.digest == digest)
    }

    /// The definition that was accepted last.
    pub fn pinned(&self) -> Option<&Version> {
        self.versions.iter().find(|version| version.acceptance != Acceptance::Unaccepted)
    }

    pub fn standing(&self, digest: Digest) -> Standing {
        match self.version(digest).map(|version| version.acceptance) {
            _ if self.blocked => Standing::Blocked,
            Some(Acceptance::Approved) => Standing::Approved,
            Some(Acceptance::Observed) => Standing::Observed,
            _ if self.pinned().is_some() => Standing::Changed,
            _ => Standing::Added,
        }
    }
}

/// What is new in one page of a listing.
#[derive(Debug)]
pub struct Sighting<'a> {
    pub identity: &'a str,
    pub name: &'a str,
    pub endpoint: &'a str,
    /// The run of the client that listed.
    pub run: &'a str,
    pub definitions: &'a [Seen<'a>],
    /// The page is a listing's last.
    pub completes: bool,
}

#[derive(Debug)]
pub struct Seen<'a> {
    pub tool: &'a str,
    pub digest: Digest,
    /// In canonical form, with secrets masked.
    pub text: String,
    pub flags: &'a [Flag],
    /// Whether to accept it without asking.
    pub pin: bool,
}

/// Something that inspection found in a definition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flag {
    pub rule: String,
    pub field: String,
    pub reason: String,
    /// The matched text, masked.
    pub excerpt: String,
}

/// One row of the registry: a tool as it was listed last.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub server: String,
    pub identity: String,
    pub endpoint: String,
    /// Or [`INSTRUCTIONS`].
    pub tool: String,
    pub state: Standing,
    pub digest: Digest,
    /// The definition that was accepted last.
    pub pinned: Option<Digest>,
    pub findings: Vec<Flag>,
    pub findings_accepted: bool,
}

impl Entry {
    /// Whether it has findings that nobody has accepted.
    pub fn is_suspect(&self) -> bool {
        !self.findings.is_empty() && !self.findings_accepted
    }

    /// The tool's name, for people.
    pub fn label(&self) -> &str {
        label(&self.tool)
    }
}

/// A tool of another server of the same client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbour {
    pub server: String,
    pub tool: String,
    pub digest: Digest,
}
