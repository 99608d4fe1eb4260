//! A definition together with its standing, and what the rules on definitions make of the two.

use std::sync::Arc;

use super::definition::Definition;
use super::namesakes::Namesake;
use crate::engine::ledger::{Digest, INSTRUCTIONS, Standing};
use crate::engine::{Action, Finding, Prepared, Scope};
use crate::mcp::Code;
use crate::policy::Rule;

/// Never changed in place: when its facts change, the catalog puts a new one in its stead.
pub struct Tool {
    pub name: Arc<str>,
    /// Of the definition that the server lists now.
    pub digest: Digest,
    /// What the server lists now.
    pub live: Arc<Definition>,
    /// What the list shows in place of a changed definition.
    pub(super) pinned: Option<Arc<Definition>>,
    pub facts: Facts,
    /// What the engine compiles for the tool when it is first needed.
    pub(in crate::engine) prepared: Prepared,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Facts {
    pub standing: Standing,
    /// Approved, or about to be: a change to an approved definition takes its place once a person accepts it.
    pub approved: bool,
    /// Whatever inspection finds in it has been accepted.
    pub vouched: bool,
    /// The server lists another definition under the same name.
    pub ambiguous: bool,
    pub namesake: Option<Namesake>,
    /// A person has been told of the namesake.
    pub distinct: bool,
}

/// Whether a tool is being listed or called. What a list leaves out, a call is refused or held for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    List,
    Call,
}

/// The objections of `tool_poisoning`, `hidden_instructions`, `rug_pull`, `shadowing` and the registry to a call.
#[inline]
pub fn check_call(scope: &Scope<'_>, tool: &Tool, findings: &mut Vec<Finding>) {
    tool.object(scope, Occasion::Call, findings);
}

impl Tool {
    pub(super) fn new(
        live: Arc<Definition>,
        pinned: Option<Arc<Definition>>,
        facts: Facts,
    ) -> Self {
        Self {
            name: Arc::clone(&live.name),
            digest: live.digest,
            live,
            pinned,
            facts,
            prepared: Prepared::default(),
        }
    }

    /// The definition that the model has been shown, and whose schema its arguments must fit.
    pub fn definition(&self) -> &Definition {
        self.pinned.as_ref().unwrap_or(&self.live)
    }

    pub fn is_approved(&self) -> bool {
        self.facts.approved
    }

    /// What a list shows of the tool in enforce mode, leaving aside the capability table.
    pub fn shown(&self, scope: &Scope<'_>) -> Option<&Definition> {
        let mut barred = Vec::new();
        self.bar(scope, Occasion::List, &mut barred);
        if !barred.is_empty() || self.lacks_approval(scope) {
            None
        } else if self.is_held_back(scope) {
            self.pinned.as_deref()
        } else {
            Some(&self.live)
        }
    }

    pub(super) fn object(
        &self,
        scope: &Scope<'_>,
        occasion: Occasion,
        findings: &mut Vec<Finding>,
    ) {
        self.bar(scope, occasion, findings);
        if occasion == Occasion::Call && self.lacks_approval(scope) {
            let why = "the policy allows only approved tools, which `ravelin tools approve` makes";
            let origin =
                scope.policy.origin_of(&["rules", "capability_grant", "approved_only"]).cloned();
            findings.push(
                Finding::new(Rule::CapabilityGrant, Action::Deny, why)
                    .code(Code::PermissionDenied)
                    .origin(origin),
            );
        }
        if self.is_held_back(scope) {
            let why = match self.facts.standing {
                Standing::Added => "the tool is not among those that the server was pinned with",
                _ => "the definition has changed since it was pinned",
            };
            let action = if occasion == Occasion::List { Action::Drop } else { Action::Ask };
            findings.push(
                Finding::new(Rule::RugPull, action, why)
                    .field(self.field(""))
                    .evidence(&self.digest.to_string()),
            );
        }
        if let Some(namesake) = &self.facts.namesake
            && applies(scope, Rule::Shadowing, &self.name)
        {
            findings.extend(self.shadowing(scope, namesake, occasion));
        }
    }

    /// What keeps the tool from being listed or called at all.
    fn bar(&self, scope: &Scope<'_>, occasion: Occasion, findings: &mut Vec<Finding>) {
        let action = if occasion == Occasion::List { Action::Drop } else { Action::Deny };
        if self.facts.standing == Standing::Blocked {
            let why =
                "an operator has blocked the tool, until they run `ravelin tools approve` on it";
            findings.push(
                Finding::new(Rule::CapabilityGrant, action, why)
                    .code(Code::PermissionDenied)
                    .field(self.field("")),
            );
        }
        if self.facts.ambiguous {
            let why = "the server lists different tools under this one name";
            findings.push(Finding::new(Rule::Shadowing, action, why).field(self.field("")));
        }
        if self.live.overran && scope.enforces() {
            let overran = Finding::refusal(
                Code::AnalysisTimeout,
                "its definition could not be inspected within the budget",
            );
            findings.push(Finding { action, ..overran }.field(self.field("")));
        }
        for flag in self.live.flags.iter().filter(|_| !self.facts.vouched) {
            let Some(rule) =
                Rule::from_name(&flag.rule).filter(|&rule| applies(scope, rule, &self.name))
            else {
                continue;
            };
            let why = match rule {
                Rule::HiddenInstructions => "its definition holds hidden instructions",
                _ => "its definition gives the model orders that go beyond using it",
            };
            findings.push(
                Finding::new(rule, action, why)
                    .inferred()
                    .field(self.field(&flag.field))
                    .evidence(&flag.excerpt),
            );
        }
    }

    fn is_held_back(&self, scope: &Scope<'_>) -> bool {
        self.facts.standing.is_change() && applies(scope, Rule::RugPull, &self.name)
    }

    fn lacks_approval(&self, scope: &Scope<'_>) -> bool {
        scope.policy.rules.capability_grant.approved_only
            && !self.facts.approved
            && &*self.name != INSTRUCTIONS
            && applies(scope, Rule::CapabilityGrant, &self.name)
    }

    /// A namesake that is not asked about is flagged when it is listed, and not again at every call.
    fn shadowing(
        &self,
        scope: &Scope<'_>,
        namesake: &Namesake,
        occasion: Occasion,
    ) -> Option<Finding> {
        let asks = !self.facts.distinct
            && (namesake.look_alike || scope.policy.rules.shadowing.ask_same_name);
        let action = match occasion {
            Occasion::List => Action::Flag,
            Occasion::Call => asks.then_some(Action::Ask)?,
        };
        let finding = if namesake.tool == *self.name {
            Finding::new(
                Rule::Shadowing,
                action,
                "another server has a different tool of the same name",
            )
        } else {
            Finding::new(
                Rule::Shadowing,
                action,
                "another server has a tool whose name looks the same",
            )
            .inferred()
        };
        Some(
            finding
                .field(self.field(""))
                .evidence(&format!("{}/{}", namesake.server, namesake.tool)),
        )
    }

    /// As `tools[NAME].description`.
    fn field(&self, inside: &str) -> String {
        match (&*self.name, inside) {
            (INSTRUCTIONS, _) => "instructions".into(),
            (name, "") => format!("tools[{name}]"),
            (name, _) => format!("tools[{name}].{inside}"),
        }
    }
}

pub(super) fn applies(scope: &Scope<'_>, rule: Rule, tool: &str) -> bool {
    let tool = Some(tool).filter(|&tool| tool != INSTRUCTIONS);
    scope.policy.applies(rule, &scope.server.name, tool, None)
}
