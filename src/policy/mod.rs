//! YAML to a checked policy.

#![forbid(unsafe_code)]

mod arguments;
mod bundled;
mod capability;
mod condition;
mod diagnostic;
mod document;
mod effect;
mod host;
mod load;
mod pattern;
mod rule;
mod settings;
mod table;
pub(crate) mod values;
mod warnings;
mod words;
pub(crate) mod yaml;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::bundled::Bundled;
use self::capability::Capability;
pub use self::capability::{Label, Labels};
pub use self::diagnostic::{Diagnostic, Diagnostics, Origin};
use self::document::{Approved, Exception};
pub use self::document::{Test, schema};
pub use self::effect::{Effect, Hints};
pub use self::host::HostPattern;
pub use self::load::{Loaded, Read};
use self::pattern::Pattern;
pub use self::rule::Rule;
pub use self::settings::*;
pub use self::table::{Candidates, Ruling};
pub use self::words::{Word, words};
pub use self::yaml::{MAX_FILE_BYTES, Source};

/// A policy with everything that it extends merged in.
#[derive(Clone, Debug)]
pub struct Policy {
    pub name: String,
    pub mode: Mode,
    /// The time from a complete frame to its verdict.
    pub budget: Duration,
    /// `sha256:…` over the text of every source.
    pub digest: Arc<str>,
    pub rules: Rules,
    pub approvals: Approvals,
    pub audit: Audit,
    pub limits: Limits,
    /// The file's own tests. Those of the files that it extends are not inherited.
    pub tests: Vec<Test>,
    /// Every file that was read, the trust snapshot included. A change to one calls for a reload.
    pub files: Vec<PathBuf>,
    default_decision: (Decision, Origin),
    capabilities: Vec<Arc<Capability>>,
    methods: Vec<(Pattern, Decision, Origin)>,
    approved: Vec<Approved>,
    exceptions: Vec<Exception>,
    /// The file itself, then what it extends.
    sources: Vec<Source>,
}

impl Policy {
    #[must_use]
    pub fn with_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// The file itself, then what it extends, then the bundled rule sets that they include.
    pub fn sources(&self) -> Vec<Source> {
        let rule_sets = bundled::included(&self.capabilities).map(|set| set.source());
        self.sources.iter().cloned().chain(rule_sets).collect()
    }

    /// The line in force for a setting, such as `["rules", "rate_limit", "per_session"]`.
    /// A setting that no file names has none.
    pub fn origin_of(&self, keys: &[&str]) -> Option<&Origin> {
        self.sources.iter().find_map(|source| source.origin_of(keys))
    }

    /// What `methods` says of a method, if it names it.
    pub fn method(&self, name: &str) -> Option<(Decision, &Origin)> {
        let entry = self.methods.iter().find(|(pattern, ..)| pattern.matches(name));
        entry.map(|(_, decision, origin)| (*decision, origin))
    }

    /// Whether `approved` lists this definition.
    pub fn approves(&self, server: &str, tool: &str, digest: &str) -> bool {
        self.approved
            .iter()
            .any(|it| it.digest.0 == digest && it.tool == tool && it.server == server)
    }

    /// Whether `approved` lists any definition of this tool, so that every other one is a change.
    pub fn has_approved(&self, server: &str, tool: &str) -> bool {
        self.approved
            .iter()
            .any(|it| it.tool == tool && it.server == server && !it.digest.is_placeholder())
    }

    /// Whether paths are confined to the project, or else to the client's roots.
    pub fn uses_roots(&self) -> bool {
        self.rules.resource_guard.enabled && self.rules.resource_guard.confine
    }

    /// Whether `rule` is on, and no exception lifts it.
    pub fn applies(&self, rule: Rule, server: &str, tool: Option<&str>, arg: Option<&str>) -> bool {
        self.rules.enabled(rule) && !self.excepted(rule, server, tool, arg)
    }

    /// Whether an exception lifts `rule`. `arg` is the dotted path of the argument in question.
    /// An exception that names a tool or an argument applies only where there is one.
    pub fn excepted(
        &self,
        rule: Rule,
        server: &str,
        tool: Option<&str>,
        arg: Option<&str>,
    ) -> bool {
        self.exceptions.iter().any(|exception| exception.lifts(rule, server, tool, arg))
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Deserialize,
    Serialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Judge and record, but change and block nothing.
    Audit,
    /// Act on every verdict.
    #[default]
    Enforce,
}

impl Mode {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Audit => "audit",
            Self::Enforce => "enforce",
        }
    }
}

/// Ordered from the mildest to the strictest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    RequireApproval,
    Deny,
}

impl Decision {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::RequireApproval => "require_approval",
            Self::Deny => "deny",
        }
    }
}

macro_rules! display_name {
    ($($named:ty),*) => {$(
        impl fmt::Display for $named {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    )*};
}

display_name!(Mode, Decision, Effect, Rule);

#[cfg(test)]
mod tests;
