//! `flow_guard`: when the [`flow`] guard is consulted, and what its concerns come to.

use crate::engine::budget::Overrun;
use crate::engine::case::Case;
use crate::engine::outbound::Request;
use crate::engine::sweep::Sweep;
use crate::engine::{Action, Finding, flow};
use crate::mcp::Method;
use crate::policy::{Decision, Rule};

const RULE: Rule = Rule::FlowGuard;

#[derive(Default)]
pub(in crate::engine) struct Watch {
    guard: flow::Guard,
    /// The ledger's latest mark when a request was last checked.
    latest_mark: u64,
}

impl Watch {
    pub(in crate::engine) fn check(&mut self, case: &mut Case<'_>, request: &Request<'_>) {
        let Some(cx) = context(case, case.message.method()) else { return };
        let mut check = || self.guard.check(cx, request.arguments, request.effect, request.labels);
        // New marks have to be read first, which is storage.
        let latest = cx.ledger.latest_mark();
        let checked = if latest == self.latest_mark { check() } else { case.budget.outside(check) };
        self.latest_mark = latest;
        match checked {
            Ok(None) => {}
            Ok(Some(concern)) => {
                let argument = Some(concern.field.as_str()).filter(|field| !field.is_empty());
                if !cx.policy.excepted(RULE, cx.server, case.tool, argument) {
                    let finding = Finding::new(RULE, Action::Ask, concern.summary)
                        .evidence(&concern.evidence);
                    let finding = finding.field(
                        argument.map(|name| format!("params.arguments.{name}")).unwrap_or_default(),
                    );
                    case.findings.push(if concern.is_labelled {
                        finding
                    } else {
                        finding.inferred()
                    });
                }
            }
            Err(fault) => case.findings.push(fault.refusal()),
        }
    }

    /// Notes a request that goes through.
    pub(in crate::engine) fn called(&mut self, case: &mut Case<'_>, request: &Request<'_>) {
        let noted = context(case, case.message.method())
            .map(|cx| self.guard.called(cx, request.arguments, request.labels));
        case.findings.extend(noted.and_then(Result::err).map(|fault| fault.refusal()));
    }

    /// Marks the targets of the orders in the reply to a request of `method`. The other gateways of
    /// the client can see the marks before the reply is delivered.
    pub(in crate::engine) fn observe(
        &mut self,
        case: &mut Case<'_>,
        method: Method,
        sweep: &Sweep,
    ) -> Result<(), Overrun> {
        // Audit mode records what enforcing would, where a blocked reply leaves no mark.
        if sweep.is_clean() || !case.passes() || case.decision() == Decision::Deny {
            return Ok(());
        }
        let Some(cx) = context(case, method) else { return Ok(()) };
        for hit in sweep.hits(case.message.root()) {
            let text = hit.text.content();
            for found in hit.found.chunks(FINDINGS_IN_A_STEP) {
                self.guard.observe(cx, &text, found);
                case.budget.spend(found.len() * FINDING_COST)?;
            }
        }
        let published = case.budget.outside(|| self.guard.publish(cx));
        case.findings.extend(published.err().map(|fault| fault.refusal()));
        Ok(())
    }
}

/// Only calls and reads are watched. A prompt or a definition is meant to give orders.
fn context<'a>(case: &Case<'a>, method: Method) -> Option<flow::Context<'a>> {
    let scope = case.scope;
    let is_watched = matches!(
        method,
        Method::CallTool | Method::ReadResource | Method::GetTask | Method::TaskResult
    );
    (is_watched && scope.policy.rules.flow_guard.enabled).then(|| flow::Context {
        ledger: case.ledger(),
        policy: scope.policy,
        run: &scope.client.run,
        now: case.wall(),
        server: &scope.server.name,
        tool: case.tool.unwrap_or(method.name()),
    })
}

const FINDINGS_IN_A_STEP: usize = 16;
const FINDING_COST: usize = 1 << 10;
