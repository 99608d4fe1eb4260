//! What a rule saw, and what it wants done about it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Scope;
use crate::mcp::{Code, Form, code};
use crate::policy::{Decision, Origin, Rule};

/// One rule's objection to one message. Ordinary traffic has none, so findings own their text.
#[derive(Clone, Debug)]
pub struct Finding {
    /// `None` for what no rule decides: a stop, the budget, a malformed message.
    pub rule: Option<Rule>,
    pub action: Action,
    /// The refusal's code, should this finding be the one that refuses.
    pub code: Code,
    pub provenance: Provenance,
    /// A short clause for the refusal. The model reads it, so it never repeats the blocked text.
    pub why: Cow<'static, str>,
    /// Where in the message, as `params.arguments.path`. May be empty.
    pub field: String,
    /// The matched text with secrets masked, for the record and for the person who is asked.
    pub evidence: String,
    /// The rule could not be evaluated, and denies for that reason.
    pub undecidable: bool,
    /// How the refusal travels.
    pub form: Form,
    /// The policy line that decided, where one did.
    pub origin: Option<Origin>,
}

/// From the mildest to the strictest. The strictest of a message's findings stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Deliver unchanged, and record.
    Flag,
    /// Replace a secret, and deliver the rest.
    Mask,
    /// Leave out a piece of text or a tool, and deliver the rest.
    Drop,
    Ask,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provenance {
    /// A fact: a hash differs, a path is outside the root.
    Observed,
    /// A heuristic.
    Inferred,
}

impl Action {
    pub const ALL: [Self; 5] = [Self::Flag, Self::Mask, Self::Drop, Self::Ask, Self::Deny];

    /// What a message's findings come to, whatever the mode.
    pub fn decision(actions: impl Iterator<Item = Self>) -> Decision {
        match actions.max() {
            Some(Self::Deny) => Decision::Deny,
            Some(Self::Ask) => Decision::RequireApproval,
            _ => Decision::Allow,
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Flag => "flag",
            Self::Mask => "mask",
            Self::Drop => "drop",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

impl Finding {
    /// An observed finding. One that asks has the code `APPROVAL_REQUIRED`, any other `CONTENT_BLOCKED`.
    pub fn new(rule: Rule, action: Action, why: impl Into<Cow<'static, str>>) -> Self {
        let code =
            if action == Action::Ask { Code::ApprovalRequired } else { Code::ContentBlocked };
        Self { rule: Some(rule), action, ..Self::refusal(code, why) }
    }

    /// A refusal that no rule decided, and that no mode or exception lifts.
    pub fn refusal(code: Code, why: impl Into<Cow<'static, str>>) -> Self {
        Self {
            rule: None,
            action: Action::Deny,
            code,
            provenance: Provenance::Observed,
            why: why.into(),
            field: String::new(),
            evidence: String::new(),
            undecidable: false,
            form: Form::Error(code::REFUSED),
            origin: None,
        }
    }

    /// Whether the message goes no further for now. Audit mode lifts the rules and the budget only.
    pub fn stops(&self, scope: &Scope<'_>) -> bool {
        self.action >= Action::Ask
            && (scope.enforces() || (self.rule.is_none() && self.code != Code::AnalysisTimeout))
    }

    /// Sets the code of a denial. A finding that asks keeps `APPROVAL_REQUIRED`.
    #[must_use]
    pub fn code(self, code: Code) -> Self {
        if self.action == Action::Ask { self } else { Self { code, ..self } }
    }

    /// For refusals that the protocol has a JSON-RPC error code for.
    #[must_use]
    pub fn error_code(self, code: i64) -> Self {
        Self { form: Form::Error(code), ..self }
    }

    #[must_use]
    pub fn inferred(self) -> Self {
        Self { provenance: Provenance::Inferred, ..self }
    }

    #[must_use]
    pub fn field(self, field: impl Into<String>) -> Self {
        Self { field: excerpt(&field.into()), ..self }
    }

    /// Keeps the start of `text`, with its secrets masked.
    #[must_use]
    pub fn evidence(self, text: &str) -> Self {
        Self { evidence: excerpt(text), ..self }
    }

    #[must_use]
    pub fn origin(self, origin: Option<Origin>) -> Self {
        Self { origin, ..self }
    }
}

/// Masks before it cuts, since half a secret is no longer recognised as one.
fn excerpt(text: &str) -> String {
    let (head, _) = text.split_at(text.floor_char_boundary(8 * EXCERPT_BYTES));
    let mut masked = crate::detect::mask(head).into_owned();
    masked.truncate(masked.floor_char_boundary(EXCERPT_BYTES));
    masked
}

const EXCERPT_BYTES: usize = 600;
