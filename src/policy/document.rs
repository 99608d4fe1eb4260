//! One policy file as it is written, and the checks that need only that file.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::arguments::{ArgumentPath, keys};
use super::capability::Capability;
use super::diagnostic::{Diagnostic, Diagnostics, Origin};
use super::pattern::{Pattern, admits};
use super::values::{Invalid, LONGEST, List, Spec, check_folder, from_text, given};
use super::yaml::Source;
use super::{Approvals, Audit, Decision, Limits, Mode, Rule, Rules};
use crate::mcp::Method;

/// A Ravelin policy.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Ravelin policy")]
pub(super) struct Document {
    pub name: Option<String>,
    /// `minimal`, `default`, `strict`, or a path from this file's folder.
    #[serde(deserialize_with = "given")]
    pub extends: Option<Spec>,
    #[serde(deserialize_with = "given")]
    pub mode: Option<Mode>,
    /// The time to judge one message in. Fractions are allowed.
    pub budget_ms: Option<Budget>,
    /// For a call that no entry of `capabilities` decides.
    #[serde(deserialize_with = "given")]
    pub default_decision: Option<Decision>,
    /// The first match wins, and these come before the inherited ones.
    pub capabilities: Vec<Capability>,
    /// Decisions on requests other than tool calls, in either direction, by name or glob.
    pub methods: BTreeMap<String, Decision>,
    /// Definitions accepted as code, as `ravelin tools list` prints them.
    pub approved: Vec<Approved>,
    pub rules: Rules,
    pub exceptions: Vec<Exception>,
    pub approvals: Approvals,
    pub audit: Audit,
    pub limits: Limits,
    /// Calls with the decision that each should get. `ravelin lint` runs them.
    pub tests: Vec<Test>,
}

/// The JSON Schema of a policy file, for editors.
pub fn schema() -> Value {
    schemars::schema_for!(Document).to_value()
}

impl Document {
    pub fn read(source: &Source) -> Result<Self, Diagnostics> {
        let mut document: Self = source.parse()?;
        let mut errors = Vec::new();
        for (position, entry) in document.capabilities.iter_mut().enumerate() {
            entry.settle(source, position, &mut errors);
        }
        for (position, test) in document.tests.iter_mut().enumerate() {
            test.origin = source.near(&["tests", &position.to_string()]);
        }
        errors.extend(document.check_folders(source));
        errors.extend(document.check_trust(source));
        Diagnostics::check(errors).map(|()| document)
    }

    /// Exact names before globs, and a longer glob before a shorter one.
    pub fn methods(&self, source: &Source) -> Result<Vec<(Pattern, Decision, Origin)>, Diagnostic> {
        let entry = |(name, decision): (&String, &Decision)| {
            let origin = source.near(&["methods", name]);
            match name.parse::<Pattern>() {
                Ok(_) if name == Method::CallTool.name() => Err(Diagnostic::new(
                    origin,
                    "`methods` does not decide tool calls",
                    "use `capabilities`",
                )),
                Ok(pattern) => Ok((pattern, *decision, origin)),
                Err(invalid) => Err(invalid.at(origin)),
            }
        };
        let mut methods = self.methods.iter().map(entry).collect::<Result<Vec<_>, _>>()?;
        methods.sort_by_key(|(pattern, ..)| {
            std::cmp::Reverse((pattern.is_literal(), pattern.text().len()))
        });
        Ok(methods)
    }

    fn check_folders(&self, source: &Source) -> Option<Diagnostic> {
        let guard = &self.rules.resource_guard;
        [("fs_allow", &guard.fs_allow), ("fs_deny", &guard.fs_deny)].into_iter().find_map(
            |(key, folders)| {
                let invalid = folders.iter().find_map(|folder| check_folder(folder).err())?;
                Some(invalid.at(source.near(&["rules", "resource_guard", key])))
            },
        )
    }

    fn check_trust(&self, source: &Source) -> Option<Diagnostic> {
        let trust = &self.rules.server_trust;
        let (key, message, suggestion) =
            if trust.min_score.is_some_and(|score| !(0.0..=1.0).contains(&score)) {
                ("min_score", "scores run from 0 to 1", "write one like 0.8")
            } else if trust.decision == Decision::Allow {
                (
                    "decision",
                    "`server_trust` denies or asks",
                    "to allow every server, write `enabled: false`",
                )
            } else {
                return None;
            };
        Some(Diagnostic::new(source.near(&["rules", "server_trust", key]), message, suggestion))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Budget(pub Duration);

from_text!(Budget, "number");

impl FromStr for Budget {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let seconds = text.parse().ok().filter(|ms: &f64| *ms > 0.0).map(|ms| ms / 1000.0);
        let budget = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        budget.map(|budget| Self(budget.min(LONGEST))).ok_or_else(|| {
            Invalid::new(
                format!("`{text}` is not a budget"),
                "write milliseconds above zero, such as 250 or 0.5",
            )
        })
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Approved {
    pub server: String,
    pub tool: String,
    pub digest: Digest,
}

#[derive(Clone, Debug)]
pub(super) struct Digest(pub String);

impl Digest {
    /// Whether it is still `sha256:…`, as examples write it.
    pub(super) fn is_placeholder(&self) -> bool {
        matches!(self.0.as_str(), "sha256:…" | "sha256:...")
    }
}

from_text!(Digest, "string");

impl FromStr for Digest {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digest = Self(text.to_ascii_lowercase());
        match text.strip_prefix("sha256:").map(const_hex::decode_to_array::<_, 32>) {
            Some(decoded) if decoded.is_ok() || digest.is_placeholder() => Ok(digest),
            _ => Err(Invalid::new(
                "not a whole sha256 digest",
                "copy it from `ravelin tools list --format json`",
            )),
        }
    }
}

/// Lifts one rule where all the other keys match.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Exception {
    rule: Rule,
    #[serde(default, deserialize_with = "given")]
    server: Option<List<Pattern>>,
    #[serde(default, deserialize_with = "given")]
    tool: Option<List<Pattern>>,
    /// An argument, with all that is inside it.
    #[serde(default, deserialize_with = "given")]
    arg: Option<List<ArgumentPath>>,
    /// Why, for whoever reads the policy next.
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

impl Exception {
    pub fn lifts(&self, rule: Rule, server: &str, tool: Option<&str>, arg: Option<&str>) -> bool {
        let has_arg = |paths: &List<ArgumentPath>| {
            arg.is_some_and(|arg| paths.iter().any(|it| it.contains(keys(arg))))
        };
        self.rule == rule
            && admits(&self.server, server)
            && tool.map_or(self.tool.is_none(), |tool| admits(&self.tool, tool))
            && self.arg.as_ref().is_none_or(has_arg)
    }
}

/// A call, and the decision that it should get.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Test {
    pub name: Option<String>,
    pub server: Option<String>,
    /// The server's package or URL, which chooses rule sets.
    pub launch: Option<String>,
    pub client: Option<String>,
    pub tool: String,
    #[serde(default)]
    pub args: Map<String, Value>,
    pub expect: Decision,
    /// A rule that must be among the reasons.
    pub rule: Option<Rule>,
    #[serde(skip)]
    pub origin: Origin,
}
