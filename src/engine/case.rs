//! One message while it is being judged.

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bumpalo::Bump;

use super::budget::{Budget, Overrun};
use super::ledger::Ledger;
use super::targets::Locator;
use super::{Action, Clock, Finding, Resolver, Scope};
use crate::frame::{Json, Splice};
use crate::mcp::{Code, Message};
use crate::policy::{Decision, Origin, Policy, Rule};

/// Findings that one rule may raise for one message with the same action. More add nothing.
const MAX_ALIKE: usize = 8;

/// What every rule may consult, and none changes.
pub(super) struct World {
    pub(super) clock: Box<dyn Clock>,
    pub(super) resolver: Box<dyn Resolver>,
    pub(super) ledger: Box<dyn Ledger>,
    pub(super) protected: Vec<PathBuf>,
    pub(super) guarded: RefCell<Option<Rc<Guarded>>>,
    /// For what rules derive from a message. It is emptied before the next.
    pub(super) arena: Bump,
}

/// Where the paths that no request may touch really are, under one policy.
pub(super) struct Guarded {
    policy: Arc<Policy>,
    /// The gateway's state, config and policy.
    pub(super) own: Vec<PathBuf>,
    pub(super) denied: Vec<PathBuf>,
}

pub(super) struct Case<'a> {
    pub(super) world: &'a World,
    pub(super) scope: &'a Scope<'a>,
    pub(super) message: Message<'a>,
    /// The tool that is called, or whose result this is.
    pub(super) tool: Option<&'a str>,
    pub(super) budget: Budget<'a>,
    pub(super) findings: Vec<Finding>,
    pub(super) splice: Splice,
    /// A person has allowed what the findings ask about.
    pub(super) answered: bool,
    /// From the complete frame to the last rule, once [`Case::stop_clock`] has run.
    pub(super) evaluation: Duration,
    wall: OnceCell<SystemTime>,
}

impl<'a> Case<'a> {
    pub(super) fn new(
        world: &'a World,
        scope: &'a Scope<'a>,
        message: Message<'a>,
        tool: Option<&'a str>,
    ) -> Self {
        let budget = Budget::new(&*world.clock, scope.received, scope.policy.budget);
        let (findings, splice, answered, evaluation, wall) = Default::default();
        Self { world, scope, message, tool, budget, findings, splice, answered, evaluation, wall }
    }

    pub(super) fn ledger(&self) -> &'a dyn Ledger {
        &*self.world.ledger
    }

    pub(super) fn locator(&self) -> Locator<'a> {
        Locator { arena: &self.world.arena, resolver: &*self.world.resolver }
    }

    pub(super) fn guarded(&self) -> Rc<Guarded> {
        let (policy, mut slot) = (self.scope.policy, self.world.guarded.borrow_mut());
        slot.take_if(|guarded| !Arc::ptr_eq(&guarded.policy, policy));
        let real = |named: &PathBuf| {
            self.locator().real(named).map_or_else(|_| named.clone(), PathBuf::from)
        };
        let resolve = || {
            let own = self.world.protected.iter().chain(&policy.files).map(real).collect();
            Guarded {
                policy: Arc::clone(policy),
                own,
                denied: policy.rules.resource_guard.fs_deny.iter().map(real).collect(),
            }
        };
        Rc::clone(slot.get_or_insert_with(|| Rc::new(self.budget.outside(resolve))))
    }

    /// Whether `rule` is on, and no exception lifts it for this server and tool. Exceptions are
    /// searched one by one, so ask only when there is something to report.
    pub(super) fn applies(&self, rule: Rule) -> bool {
        self.scope.policy.applies(rule, &self.scope.server.name, self.tool, None)
    }

    /// The policy line of one of a rule's settings.
    pub(super) fn setting(&self, rule: Rule, key: &str) -> Option<Origin> {
        self.scope.policy.origin_of(&["rules", rule.name(), key]).cloned()
    }

    pub(super) fn report(&mut self, finding: Finding) {
        if finding.rule.is_none_or(|rule| self.applies(rule)) {
            self.findings.push(finding);
        }
    }

    /// Whether a further finding of this sort would be kept.
    pub(super) fn has_room(&self, rule: Rule, action: Action) -> bool {
        self.findings
            .iter()
            .filter(|found| found.rule == Some(rule) && found.action == action)
            .count()
            < MAX_ALIKE
    }

    /// Reports a finding about one value, unless an exception names the argument that it is in.
    pub(super) fn report_at(&mut self, node: Json<'_>, finding: Finding) -> Result<(), Overrun> {
        let Some(rule) = finding.rule.filter(|rule| self.has_room(*rule, finding.action)) else {
            return Ok(());
        };
        self.budget.spend(node.index())?;
        let field = node.path_from(self.message.root());
        let argument =
            field.strip_prefix("params.arguments.").or_else(|| field.strip_prefix("params."));
        if self.scope.policy.applies(rule, &self.scope.server.name, self.tool, argument) {
            self.findings.push(finding.field(field));
        }
        Ok(())
    }

    /// Ends the part of judging that the budget covers, with its one certain look at the clock.
    pub(super) fn stop_clock(&mut self, judged: Result<(), Overrun>) {
        self.evaluation = self.budget.elapsed();
        if judged.and(self.budget.check(self.evaluation)).is_err() {
            let budget = self.scope.policy.budget.as_secs_f64() * 1000.0;
            let why = format!("it could not be judged within the policy's budget of {budget} ms");
            let origin = self.scope.policy.origin_of(&["budget_ms"]).cloned();
            self.findings.push(Finding::refusal(Code::AnalysisTimeout, why).origin(origin));
        }
    }

    /// The time of the verdict, near enough, without another look at the clock.
    pub(super) fn now(&self) -> Instant {
        self.scope.received + self.evaluation
    }

    /// The time of day, read once for a message.
    pub(super) fn wall(&self) -> SystemTime {
        *self.wall.get_or_init(|| self.world.clock.wall())
    }

    pub(super) fn decision(&self) -> Decision {
        Action::decision(self.findings.iter().map(|finding| finding.action))
    }

    /// Whether the message goes on, as things stand.
    pub(super) fn passes(&self) -> bool {
        !self.findings.iter().any(|finding| {
            finding.stops(self.scope) && !(self.answered && finding.action == Action::Ask)
        })
    }
}
