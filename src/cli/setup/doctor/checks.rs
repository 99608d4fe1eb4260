//! The outcomes that `doctor` reports.

use std::collections::HashMap;
use std::fmt::{Display, Write as _};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use crate::cli::output::printable;
use crate::gateway::config::load_policy;
use crate::policy::{Mode, Policy};

#[derive(Default, Serialize)]
pub(super) struct Report {
    checks: Vec<Check>,
    #[serde(skip)]
    policies: HashMap<PathBuf, Option<Arc<Policy>>>,
}

#[derive(Serialize)]
struct Check {
    status: Status,
    subject: String,
    message: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Ok,
    /// Worth knowing, and no fault.
    Note,
    /// It works, with less protection or fewer tools than it could.
    Warn,
    /// It does not work.
    Fail,
}

impl Report {
    pub fn pass(&mut self, subject: &str, message: impl Display) {
        self.checks.push(Check {
            status: Status::Ok,
            subject: subject.into(),
            message: message.to_string(),
            fix: None,
        });
    }

    pub fn add(&mut self, status: Status, subject: &str, message: impl Display, fix: impl Display) {
        self.checks.push(Check {
            status,
            subject: subject.into(),
            message: message.to_string(),
            fix: Some(fix.to_string()),
        });
    }

    /// Loads a policy and reports on it, once however many servers use it.
    pub fn policy(&mut self, spec: &Path) -> Option<Arc<Policy>> {
        if !self.policies.contains_key(spec) {
            let policy = self.check_policy(spec);
            self.policies.insert(spec.to_owned(), policy);
        }
        self.policies.get(spec)?.clone()
    }

    fn check_policy(&mut self, spec: &Path) -> Option<Arc<Policy>> {
        let (subject, fix) =
            (&format!("policy {}", spec.display()), "mend it, and check it with `ravelin lint`");
        let loaded = load_policy(spec, None)
            .inspect_err(|errors| self.add(Status::Fail, subject, errors, fix))
            .ok()?;
        match loaded.policy.mode {
            Mode::Enforce => self.pass(subject, "it loads"),
            Mode::Audit => self.add(
                Status::Note,
                subject,
                "it is in audit mode, and blocks nothing",
                "set `mode: enforce` when you are ready",
            ),
        }
        loaded.warnings.iter().for_each(|warning| self.add(Status::Warn, subject, warning, fix));
        Some(Arc::new(loaded.policy))
    }

    pub fn has_failures(&self) -> bool {
        self.count(Status::Fail) > 0
    }

    /// Each subject with its checks below it, in the order in which subjects first came up.
    pub fn describe(&self) -> String {
        let mut checks: Vec<_> = self.checks.iter().collect();
        checks.sort_by_cached_key(|check| {
            self.checks.iter().position(|first| first.subject == check.subject)
        });
        let mut text = String::new();
        for group in checks.chunk_by(|one, next| one.subject == next.subject) {
            let _ =
                writeln!(text, "{}", printable(group.first().map_or("", |check| &check.subject)));
            for Check { status, message, fix, .. } in group {
                let status = format!("{status:?}").to_lowercase();
                let _ = writeln!(
                    text,
                    "  {status:<5} {}",
                    message.trim_end().replace('\n', "\n        ")
                );
                fix.iter().for_each(|fix| _ = writeln!(text, "        next: {}", printable(fix)));
            }
        }
        format!(
            "{text}\nFailures: {}. Warnings: {}.",
            self.count(Status::Fail),
            self.count(Status::Warn)
        )
    }

    fn count(&self, status: Status) -> usize {
        self.checks.iter().filter(|check| check.status == status).count()
    }
}
