//! What `evaluate` prints and the endpoints return.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::Malformed;
use crate::engine::{Action, Decided, Finding};
use crate::mcp::Code;
use crate::policy::{Decision, Effect, Mode, Policy, Rule};

/// The caller must not act unless `verdict` is `allow`.
#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    pub verdict: Decision,
    /// 0 for allow, 3 for deny, 4 for approval required, and 2 for input that could not be judged.
    pub exit_code: u8,
    /// The gravest first. In audit mode, what would have been objected.
    pub reasons: Vec<Reason>,
    pub policy_digest: Arc<str>,
    /// The same for the same server, tool and arguments, under a key of this installation.
    pub intent_digest: Option<String>,
    pub record: Option<String>,
    pub mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// What to tell the model, unless the call is allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The id for `ravelin approvals allow`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pack: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Reason {
    pub code: Code,
    pub rule: Option<Rule>,
    pub threat: Option<&'static str>,
    pub message: String,
}

impl Answer {
    const MALFORMED: u8 = 2;

    pub(super) fn of(policy: &Policy, decided: Decided) -> Self {
        let Decided { refusal, mut findings, effect, intent, record, .. } = decided;
        let verdict = match &refusal {
            None => Decision::Allow,
            Some(refusal) if refusal.approval.is_some() => Decision::RequireApproval,
            Some(_) => Decision::Deny,
        };
        // A question that a person has answered is no reason any more.
        findings.retain(|finding| {
            finding.action != Action::Ask
                || verdict != Decision::Allow
                || policy.mode == Mode::Audit
        });
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.action));
        let (message, approval) =
            refusal.map_or((None, None), |refusal| (Some(refusal.message), refusal.approval));
        Self {
            reasons: findings.into_iter().map(Reason::from).collect(),
            intent_digest: Some(format!(
                "hmac-sha256:{}",
                const_hex::Buffer::<32>::new().format(&intent)
            )),
            effect: Some(effect),
            record,
            message,
            approval,
            ..Self::bare(policy, verdict)
        }
    }

    pub(super) fn malformed(
        policy: &Policy,
        code: Code,
        cause: &Malformed,
        record: Option<String>,
    ) -> Self {
        Self {
            exit_code: Self::MALFORMED,
            record,
            ..Self::bare(policy, Decision::Deny).denied(code, cause)
        }
    }

    /// Judging has panicked.
    pub(super) fn failed(policy: &Policy) -> Self {
        let why =
            "Ravelin could not judge this call because of an internal error; please report it.";
        Self::bare(policy, Decision::Deny).denied(Code::PermissionDenied, &why)
    }

    pub fn is_malformed(&self) -> bool {
        self.exit_code == Self::MALFORMED
    }

    /// Turns the answer into a denial that no rule decided.
    pub(super) fn denied(mut self, code: Code, cause: &dyn Display) -> Self {
        self.reasons
            .insert(0, Reason { code, rule: None, threat: None, message: cause.to_string() });
        let verdict = Decision::Deny;
        Self {
            verdict,
            exit_code: exit_code(verdict),
            message: Some(cause.to_string()),
            approval: None,
            ..self
        }
    }

    fn bare(policy: &Policy, verdict: Decision) -> Self {
        Self {
            verdict,
            exit_code: exit_code(verdict),
            reasons: Vec::new(),
            policy_digest: Arc::clone(&policy.digest),
            intent_digest: None,
            record: None,
            mode: policy.mode,
            effect: None,
            message: None,
            approval: None,
            pack: None,
        }
    }
}

fn exit_code(verdict: Decision) -> u8 {
    match verdict {
        Decision::Allow => 0,
        Decision::Deny => 3,
        Decision::RequireApproval => 4,
    }
}

impl From<Finding> for Reason {
    fn from(Finding { code, rule, why, .. }: Finding) -> Self {
        Self { code, rule, threat: rule.and_then(Rule::threat), message: why.into_owned() }
    }
}

impl Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let audited = if self.mode == Mode::Audit { " (audit mode)" } else { "" };
        writeln!(f, "{}{audited}", self.verdict)?;
        for reason in &self.reasons {
            writeln!(
                f,
                "  {}: {}",
                reason.rule.map_or(reason.code.name(), Rule::name),
                reason.message
            )?;
        }
        self.approval
            .iter()
            .try_for_each(|id| writeln!(f, "To allow it: ravelin approvals allow {id}"))?;
        self.record.iter().try_for_each(|record| writeln!(f, "Record: {record}"))?;
        self.pack.iter().try_for_each(|pack| writeln!(f, "Pack: {}", pack.display()))
    }
}
