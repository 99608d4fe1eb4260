//! `capability_grant`: the capability table for tool calls, and `methods` for everything else.

use std::path::Path;

use crate::engine::case::Case;
use crate::engine::catalog::Tool;
use crate::engine::outbound::Request;
use crate::engine::prepared::Callee;
use crate::engine::sweep::Sender;
use crate::engine::{Action, Finding, Scope, targets};
use crate::frame::{Json, is_case_variant};
use crate::mcp::{Code, Method, code};
use crate::policy::{Decision, Effect, Origin, Rule, Ruling};

const RULE: Rule = Rule::CapabilityGrant;

pub(in crate::engine) fn check_call<'a>(
    case: &mut Case<'a>,
    request: &mut Request<'a>,
    callee: Callee<'a>,
) {
    let table = callee.table(case.scope, |make| case.budget.outside(make));
    request.effect = table.effect.of_call(request.arguments);
    let is_under = |value: &str, folder: &Path| is_under(case, value, folder, request.arguments);
    let ruling = table.candidates.decide(
        &case.scope.client.name,
        request.effect,
        request.arguments,
        &is_under,
    );
    request.labels = ruling.labels;

    let call = request.call(case);
    case.findings.extend(call.denial(case.ledger()));
    let stands_aside =
        request.unproxied.is_some_and(|how| how.built_in) && !is_explicit(case.scope, &ruling);
    if ruling.decision == Decision::Allow || stands_aside {
        return;
    }
    match call.granted(case.ledger(), RULE) {
        Some(grant)
            if ruling.decision == Decision::RequireApproval
                && (grant.same.is_empty() || !has_twins(request.arguments)) =>
        {
            request.granted_by = Some(&grant.approver);
        }
        Some(_) if ruling.decision == Decision::RequireApproval => {
            let why = "two of its arguments differ only by case, and servers disagree on which one counts";
            case.report(Finding::new(RULE, Action::Deny, why).code(Code::InvalidInput));
        }
        _ => case.report(objection(&ruling, request.effect)),
    }
}

/// A policy that allows only approved definitions cannot allow a call that has none.
pub(in crate::engine) fn check_unpinned(case: &mut Case<'_>) {
    if case.scope.policy.rules.capability_grant.approved_only {
        let why =
            "the policy allows only approved tools, and no gateway has seen this one's definition";
        case.report(
            Finding::new(RULE, Action::Deny, why)
                .code(Code::PermissionDenied)
                .origin(case.setting(RULE, "approved_only")),
        );
    }
}

/// Core methods are allowed unless the policy says otherwise, and others denied unless it names them.
pub(in crate::engine) fn check_method(case: &mut Case<'_>, name: &str, sender: Sender) {
    if case.message.is_reply() && name.is_empty() {
        return;
    }
    let finding = match case.scope.policy.method(name) {
        Some((Decision::Allow, _)) => return,
        None if sender.may_send(Method::from_name(name)) => return,
        Some((Decision::RequireApproval, origin)) => {
            Finding::new(RULE, Action::Ask, "the policy asks before this method")
                .origin(Some(origin.clone()))
        }
        Some((Decision::Deny, origin)) => {
            Finding::new(RULE, Action::Deny, "the policy denies this method")
                .origin(Some(origin.clone()))
        }
        None => Finding::new(
            RULE,
            Action::Deny,
            "the method is unknown, and the policy's `methods` does not name it",
        )
        .error_code(code::METHOD_NOT_FOUND),
    };
    if case.has_room(RULE, finding.action) {
        case.report(finding.code(Code::PermissionDenied).field("method").evidence(name));
    }
}

/// The policy line that denies this client every call of `tool`, which keeps it out of the list.
pub fn hiding(scope: &Scope<'_>, tool: &Tool) -> Option<Origin> {
    let table = Callee::listed(tool).make_table(scope);
    let ruling = table.candidates.always_denied(&scope.client.name, table.effect)?;
    let applies = scope.policy.applies(RULE, &scope.server.name, Some(&tool.name), None);
    applies.then(|| ruling.origin.clone())
}

/// Whether a ruling is one that the operator wrote, or chose by taking a policy that admits nothing else.
fn is_explicit(scope: &Scope<'_>, ruling: &Ruling<'_>) -> bool {
    let is_own =
        !ruling.origin.is_bundled() && (!ruling.by_default || ruling.decision == Decision::Deny);
    is_own || scope.policy.rules.capability_grant.approved_only
}

fn objection(ruling: &Ruling<'_>, effect: Effect) -> Finding {
    let action = if ruling.decision == Decision::Deny { Action::Deny } else { Action::Ask };
    let why = match (ruling.reason, action, effect) {
        (Some(reason), ..) => reason,
        (None, Action::Deny, _) if ruling.by_default => "no entry of the policy allows it",
        (None, Action::Deny, _) => "the policy denies it",
        (None, _, Effect::Write) => "it can change things",
        (None, _, Effect::Execute) => "it runs a shell or general code",
        (None, _, Effect::Unknown) => "what it does cannot be told from its name",
        (None, _, Effect::Read) => "the policy asks before this call",
    };
    Finding::new(RULE, action, why.to_owned())
        .code(Code::PermissionDenied)
        .origin(Some(ruling.origin.clone()))
}

/// `None` where servers could disagree, which satisfies no `allow` and every `deny`.
fn is_under(
    case: &Case<'_>,
    value: &str,
    folder: &Path,
    arguments: Option<Json<'_>>,
) -> Option<bool> {
    case.budget.spend(targets::PATH_COST).ok()?;
    let places = targets::places(case, value, arguments).ok()?;
    let inside = places.iter().filter(|place| case.locator().is_inside(place, folder)).count();
    (inside == 0 || inside == places.len()).then_some(inside > 0)
}

/// Go's parser lets `Repo` overwrite `repo`, so a remembered value would not be the one that is used.
fn has_twins(arguments: Option<Json<'_>>) -> bool {
    arguments.is_some_and(|value| {
        let names = || value.members().map(|(name, _)| name);
        value.len() > MAX_COMPARED_NAMES
            || names().any(|name| names().any(|other| is_case_variant(other, name)))
            || value.members().any(|(_, member)| member.is_object() && has_twins(Some(member)))
    })
}

const MAX_COMPARED_NAMES: usize = 256;
