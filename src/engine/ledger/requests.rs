//! Calls that wait for a person, and what an answer to one does.

use std::fmt::Write as _;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Digest, Grant, Ledger, LedgerError, SameValue};
use crate::policy::Rule;

/// Everything that a person needs to decide on one call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    /// The id and the two times are set by the ledger.
    pub id: String,
    pub created: Timestamp,
    pub expires: Timestamp,
    /// For how many seconds it can be answered, and then for how many the answer can be spent.
    pub lifetime_s: u32,
    pub client: String,
    pub client_name: String,
    pub run: String,
    pub server: String,
    pub identity: String,
    /// A tool, or a method.
    pub tool: String,
    pub definition: Option<Digest>,
    /// JSON text with secrets masked.
    pub arguments: String,
    /// Binds an answer to the client, server, tool, definition, arguments and policy.
    pub fingerprint: String,
    pub reasons: Vec<Reason>,
    /// The server's clean changes and additions, all of which an allowing answer accepts.
    pub update: Vec<(String, Digest)>,
    /// What the update changes.
    pub diff: String,
    /// An allowing answer accepts the tool despite its namesakes on other servers.
    pub shadowing: bool,
}

/// One rule's question.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub rule: String,
    pub why: String,
    pub field: String,
    pub evidence: String,
    /// Whether a remembered answer settles it for later calls.
    pub grantable: bool,
}

impl Request {
    /// `server/tool`, or only the tool if a caller of the decision API named no server.
    pub fn callee(&self) -> String {
        let separator = if self.server.is_empty() { "" } else { "/" };
        format!("{}{separator}{}", self.server, self.tool.escape_debug())
    }

    /// The question, for a person only: it quotes text that the model must not see.
    pub fn question(&self) -> String {
        let mut text =
            format!("{} wants to call {}.\n", self.client_name.escape_debug(), self.callee());
        for reason in &self.reasons {
            let _ =
                writeln!(text, "Held by {}: {}.", reason.rule, reason.why.trim_end_matches('.'));
            if !reason.evidence.is_empty() {
                let _ = writeln!(text, "  {} {:?}", reason.field.escape_debug(), reason.evidence);
            }
        }
        let pretty = serde_json::from_str::<Value>(&self.arguments)
            .map(|arguments| format!("{arguments:#}"));
        let _ = write!(text, "Arguments: {}", pretty.as_deref().unwrap_or(&self.arguments));
        if !self.update.is_empty() {
            let _ = write!(
                text,
                "\nAllowing also accepts these changes to the server:\n{}",
                self.diff.trim_end()
            );
        }
        text
    }

    /// The request for scripts, with its arguments as JSON unless they were too long to keep whole.
    pub fn to_json(&self) -> Value {
        let arguments =
            serde_json::from_str(&self.arguments).unwrap_or_else(|_| json!(self.arguments));
        json!({
            "id": self.id, "created": self.created, "expires": self.expires,
            "client": self.client, "client_name": self.client_name,
            "server": self.server, "identity": self.identity, "tool": self.tool, "definition": self.definition,
            "arguments": arguments, "reasons": self.reasons, "diff": self.diff,
        })
    }

    /// Whether whoever answered this request has seen every question that `call` raises.
    pub fn answers_for(&self, call: &Self) -> bool {
        call.reasons.iter().all(|asked| self.reasons.iter().any(|seen| seen.rule == asked.rule))
    }

    /// Whether accepting definitions settles all its questions, so that no call has an answer to spend.
    fn is_about_definitions(&self) -> bool {
        let settled = [Rule::RugPull, Rule::Shadowing].map(Rule::name);
        self.reasons.iter().all(|reason| settled.contains(&&*reason.rule))
    }

    fn same_value(&self, argument: &str) -> Result<SameValue, AnswerError> {
        let arguments: Value = serde_json::from_str(&self.arguments).unwrap_or_default();
        let value = argument.split('.').try_fold(&arguments, |at, key| at.get(key));
        let value = value.ok_or_else(|| AnswerError::NoSuchArgument(argument.to_owned()))?;
        Ok(SameValue { argument: argument.to_owned(), value: value.clone() })
    }

    fn grant(&self, remember: &Remember, approver: &str) -> Result<Grant, AnswerError> {
        let grantable = self.reasons.iter().filter(|reason| reason.grantable);
        Ok(Grant {
            id: self.id.clone(),
            allow: true,
            server: self.server.clone(),
            identity: Some(self.identity.clone()),
            tool: self.tool.clone(),
            definition: self.definition,
            client: (!remember.all_clients).then(|| self.client.clone()),
            run: (remember.span == Span::Session).then(|| self.run.clone()),
            same: remember
                .same
                .iter()
                .map(|argument| self.same_value(argument))
                .collect::<Result<_, _>>()?,
            rules: grantable.map(|reason| reason.rule.clone()).collect(),
            approver: approver.to_owned(),
            created: self.created,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Allow this call, once.
    Once,
    /// Allow this call, and later ones to the tool's present definition.
    Remember(Remember),
    Deny,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remember {
    pub span: Span,
    /// Arguments that must keep their present value.
    pub same: Vec<String>,
    pub all_clients: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    Session,
    Always,
}

/// An answer, as the ledger stores it.
#[derive(Debug)]
pub struct Resolution<'a> {
    pub allow: bool,
    pub approver: &'a str,
    pub grant: Option<Grant>,
    /// The call will pass without spending the answer, which must not be left for another session to find.
    pub stands: bool,
}

/// What became of a call that needs a person.
#[derive(Clone, Debug)]
pub enum Claim {
    Allowed { approver: String },
    Denied { approver: String },
    Pending(Box<Request>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Approval {
    Pending,
    /// The call can be judged again, which spends the answer.
    Allowed,
    Denied {
        approver: String,
    },
    /// Expired, spent by another call, or never made.
    Gone,
}

#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error(
        "no request {0} is pending: it has expired or been answered. `ravelin approvals list` shows those that are"
    )]
    NotPending(String),
    #[error("the call has no argument `{0}`. `ravelin approvals list` shows its arguments")]
    NoSuchArgument(String),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

/// Records a person's answer. A client that declines to ask is no person: leave its request pending.
pub fn answer(
    ledger: &dyn Ledger,
    id: &str,
    answer: &Answer,
    approver: &str,
) -> Result<(), AnswerError> {
    let not_pending = || AnswerError::NotPending(id.to_owned());
    let request = ledger.request(id)?.ok_or_else(not_pending)?;
    let grant = match answer {
        Answer::Remember(remember) => {
            Some(request.grant(remember, approver)?).filter(|grant| !grant.rules.is_empty())
        }
        Answer::Once | Answer::Deny => None,
    };
    let allow = *answer != Answer::Deny;
    let stands = allow && (grant.is_some() || request.is_about_definitions());
    let resolution = Resolution { allow, approver, grant, stands };
    ledger.resolve(&request, &resolution)?.then_some(()).ok_or_else(not_pending)
}
