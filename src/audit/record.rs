//! A record as it is read back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::head::Tally;
use crate::engine::journal::{Inspection, Kind, Outcome, RecordId};
use crate::engine::{Action, Finding, Provenance};
use crate::mcp::Code;
use crate::policy::{Decision, Effect, Mode, Rule};

/// One line of a segment, or a request's line joined with that of its result. Much of the text was
/// chosen by peers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: RecordId,
    pub time: Timestamp,
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub client: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub session: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_version: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub method: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    pub verdict: Decision,
    pub outcome: Outcome,
    pub inspection: Inspection,
    /// The strictest first.
    #[serde(default)]
    pub rules: Vec<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules_omitted: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_inspected: Vec<Rule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver: Option<String>,
    #[serde(default)]
    pub evaluation_ns: u64,
    /// Of a result: the record of its request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<RecordId>,
    /// Of a joined request: the record of its result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<RecordId>,
    /// Of a joined request: how long the result took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_us: Option<u64>,
    /// Of a repeat: the refusal that was repeated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<RecordId>,
    /// Of a repeat or a gap: how many messages it stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// Of a gap: when the first record was lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

/// A finding as it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reason {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threat: Option<String>,
    pub action: Action,
    pub code: Code,
    pub provenance: Provenance,
    pub why: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub field: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub evidence: String,
    /// `FILE:LINE`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_line: Option<String>,
}

impl From<&Finding> for Reason {
    fn from(finding: &Finding) -> Self {
        Self {
            rule: finding.rule,
            threat: finding.rule.and_then(Rule::threat).map(str::to_owned),
            action: finding.action,
            code: finding.code,
            provenance: finding.provenance,
            why: crate::detect::mask(&finding.why).into_owned(),
            field: finding.field.clone(),
            evidence: finding.evidence.clone(),
            policy_line: finding.origin.as_ref().map(ToString::to_string),
        }
    }
}

impl Reason {
    /// The rule's name, or the code of a refusal that no rule decided.
    pub fn name(&self) -> &'static str {
        self.rule.map_or(self.code.name(), Rule::name)
    }
}

impl Record {
    pub fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_str(simdutf8::basic::from_utf8(line).ok()?).ok()
    }

    /// `server/tool`, or `server/method` for anything but a call. A change starts with its command.
    pub fn subject(&self) -> String {
        match self.tool.as_deref().unwrap_or(&self.method) {
            _ if self.kind == Kind::Change => {
                let target =
                    format!("{}/{}", self.server, self.tool.as_deref().unwrap_or_default());
                format!("{} {}", self.method, target.trim_matches('/')).trim_end().to_owned()
            }
            "" => self.server.clone(),
            what if self.server.is_empty() => what.to_owned(),
            what => format!("{}/{what}", self.server),
        }
    }

    /// Whether the message was refused or held, or would have been but for audit mode.
    pub fn is_refusal(&self) -> bool {
        self.verdict != Decision::Allow && !matches!(self.kind, Kind::Repeat | Kind::Gap)
    }

    pub fn tally(&self) -> Tally {
        let flagged = self.inspection == Inspection::Flagged;
        let tally =
            Tally::of(self.kind, self.verdict, self.outcome, flagged, self.count.unwrap_or(1));
        // A call with a result was let through, whatever became of the result.
        Tally {
            ran: tally.ran.max(u64::from(self.kind == Kind::Call && self.result.is_some())),
            ..tally
        }
    }

    /// Whether a result's record is to follow.
    pub(super) fn awaits_result(&self) -> bool {
        matches!(self.kind, Kind::Call | Kind::Request) && self.outcome == Outcome::Forwarded
    }

    /// Takes in the record of this request's result.
    pub(super) fn join(&mut self, result: Self) {
        self.verdict = self.verdict.max(result.verdict);
        self.outcome = result.outcome;
        if self.inspection == Inspection::Clean || result.inspection == Inspection::Flagged {
            self.inspection = result.inspection;
        }
        self.rules.extend(result.rules);
        self.rules.sort_by_key(|reason| std::cmp::Reverse(reason.action));
        self.rules_omitted =
            self.rules_omitted.into_iter().chain(result.rules_omitted).reduce(u64::saturating_add);
        self.not_inspected.extend(result.not_inspected);
        (self.result_bytes, self.result_digest) = (result.result_bytes, result.result_digest);
        self.evaluation_ns = self.evaluation_ns.saturating_add(result.evaluation_ns);
        self.result = Some(result.id);
        self.duration_us = result.time.duration_since(self.time).as_micros().try_into().ok();
    }
}
