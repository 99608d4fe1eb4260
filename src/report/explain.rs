//! Why a message was refused.

use std::fmt;

use serde::Serialize;

use super::Error;
use super::fix::Fix;
use super::words::local_time;
use crate::audit::{ArchivedPolicy, Order, Reason, Record, Trail};
use crate::engine::Provenance;
use crate::engine::journal::{Kind, Outcome, RecordId};
use crate::frame::printable;
use crate::policy::Decision;

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub summary: String,
    /// The name of the policy that decided.
    pub policy: Option<String>,
    pub reasons: Vec<Explained>,
    pub record: Record,
}

#[derive(Debug, Serialize)]
pub struct Explained {
    #[serde(flatten)]
    pub reason: Reason,
    /// What the policy line said at the time.
    pub policy_text: Option<String>,
    pub fix: Fix,
}

/// Explains the record `id`, or else the last refusal.
pub fn explain(trail: &Trail, id: Option<RecordId>) -> Result<Explanation, Error> {
    let mut record = match id {
        Some(id) => trail.find(id)?.ok_or(Error::NoSuchRecord(id))?,
        None => {
            let mut records = trail.records(Order::NewestFirst, None)?;
            let refusal = records.find(|record| {
                record
                    .as_ref()
                    .map_or(true, |it| it.verdict != Decision::Allow && it.kind != Kind::Gap)
            });
            if refusal.is_none() {
                Error::unless_whole(records.unreadable())?;
            }
            *refusal.ok_or(Error::NoRefusal)??
        }
    };
    if let Some(repeated) = record.repeats {
        record = trail.find(repeated)?.unwrap_or(record);
    }
    let policy = record.policy.as_deref().and_then(|digest| trail.policy(digest).ok()?);
    let reasons = record
        .rules
        .iter()
        .map(|reason| Explained::new(&record, reason, policy.as_ref()))
        .collect();
    Ok(Explanation {
        summary: summary(&record),
        policy: policy.map(|policy| policy.name),
        reasons,
        record,
    })
}

fn summary(record: &Record) -> String {
    let subject = record.subject();
    let has_run = record.result.is_some() || record.kind == Kind::Result;
    match (record.verdict, record.outcome) {
        _ if record.kind == Kind::Gap => {
            format!("{} records could not be written", record.count.unwrap_or(0))
        }
        _ if record.kind == Kind::Change => format!("An operator ran {subject}"),
        (_, Outcome::Refused) if has_run => {
            format!("The result of {subject} was blocked, after the request had run")
        }
        (_, Outcome::Refused) => format!("{subject} was blocked"),
        (_, Outcome::Held) => format!("{subject} was held for approval"),
        (Decision::Deny, _) => {
            format!("{subject} would have been blocked, but audit mode let it through")
        }
        (Decision::RequireApproval, _) => {
            format!("{subject} would have been held, but audit mode let it through")
        }
        (Decision::Allow, _) if record.rules.is_empty() => {
            format!("{subject} was allowed, and no rule objected")
        }
        (Decision::Allow, _) => format!("{subject} was allowed, with findings"),
    }
}

impl Explained {
    fn new(record: &Record, reason: &Reason, policy: Option<&ArchivedPolicy>) -> Self {
        let policy_text = policy
            .zip(reason.policy_line.as_deref())
            .and_then(|(policy, place)| policy.line(place));
        Self {
            reason: reason.clone(),
            policy_text: policy_text.map(|text| text.trim().to_owned()),
            fix: Fix::of(record, reason),
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let record = &self.record;
        writeln!(f, "{}.\n", printable(&self.summary))?;
        row(f, "record", &format!("{}, {}", record.id, local_time(record.time)))?;
        if !record.client.is_empty() {
            row(f, "client", &format!("{} (session {})", record.client, record.session))?;
        }
        let mode = record.mode.map(|mode| format!(", {mode} mode")).unwrap_or_default();
        row(
            f,
            "policy",
            &format!(
                "{}{mode}",
                self.policy.as_ref().or(record.policy.as_ref()).map_or("", |name| name)
            ),
        )?;
        row(f, "arguments", record.arguments.as_ref().map_or("", |arguments| arguments.get()))?;
        row(f, "approver", record.approver.as_deref().unwrap_or_default())?;
        self.reasons.iter().try_for_each(|reason| write!(f, "\n{reason}"))
    }
}

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reason, policy_text, fix } = self;
        let threat = reason.threat.as_ref().map(|threat| format!("{threat}, ")).unwrap_or_default();
        let basis = if reason.provenance == Provenance::Observed {
            "observed"
        } else {
            "inferred by a heuristic"
        };
        writeln!(
            f,
            "{} ({}{basis}): {}",
            reason.name(),
            printable(&threat),
            printable(&reason.why)
        )?;
        row(f, "field", &reason.field)?;
        row(f, "evidence", &reason.evidence)?;
        row(f, "line", reason.policy_line.as_deref().unwrap_or_default())?;
        row(f, "", policy_text.as_deref().unwrap_or_default())?;
        row(f, "fix", &fix.advice)?;
        fix.command
            .iter()
            .chain(&fix.policy)
            .flat_map(|text| text.lines())
            .try_for_each(|line| row(f, "", &format!("  {line}")))
    }
}

fn row(f: &mut fmt::Formatter<'_>, label: &str, text: &str) -> fmt::Result {
    if text.is_empty() { Ok(()) } else { writeln!(f, "  {label:<10} {}", printable(text)) }
}
