//! Settling the findings that ask: by an earlier answer, or by leaving the question for a person.

use std::sync::Arc;

use super::case::Case;
use super::catalog::canonical;
use super::journal::Journal;
use super::ledger::{Call, Claim, Request};
use super::verdict::Approved;
use super::{Action, Finding};
use crate::frame::Json;
use crate::mcp::Code;
use crate::policy::{Decision, Rule};

pub(super) enum Settled {
    /// Nothing asks, something denies, or the mode is audit.
    NotAsked,
    Approved(Arc<Approved>),
    Denied {
        approver: String,
    },
    Pending(Box<Request>),
}

impl Settled {
    pub(super) fn approver(&self) -> Option<&str> {
        match self {
            Self::Approved(approved) => Some(&approved.approver),
            Self::Denied { approver } => Some(approver),
            Self::NotAsked | Self::Pending(_) => None,
        }
    }

    pub(super) fn pending(&self) -> Option<&Request> {
        if let Self::Pending(request) = self { Some(request) } else { None }
    }
}

/// `masked` is what the person is shown, and `earlier` the answer to an earlier round of the request.
pub(super) fn settle(
    case: &mut Case<'_>,
    call: Call<'_>,
    masked: &[u8],
    journal: &dyn Journal,
    earlier: Option<&Arc<Approved>>,
) -> Settled {
    if case.decision() != Decision::RequireApproval || !case.scope.enforces() {
        return Settled::NotAsked;
    }
    let digest = const_hex::encode(journal.keyed_digest(&essence(case, call.arguments)));
    let subject =
        format!("{} {:?} {} {digest}", call.tool, call.definition, case.scope.policy.digest);
    let rules: Vec<_> = case
        .findings
        .iter()
        .filter(|found| found.action == Action::Ask)
        .map(|found| found.rule)
        .collect();
    let covers = |earlier: &&Arc<Approved>| {
        earlier.subject == subject && rules.iter().all(|rule| earlier.rules.contains(rule))
    };
    let approved = match earlier.filter(covers) {
        Some(earlier) => Arc::clone(earlier),
        None => match call.settle(
            case.ledger(),
            &case.findings,
            &digest,
            String::from_utf8_lossy(masked).into_owned(),
        ) {
            Ok(Claim::Allowed { approver }) => Arc::new(Approved { subject, rules, approver }),
            Ok(Claim::Pending(request)) => return Settled::Pending(request),
            Ok(Claim::Denied { approver }) => {
                let rule = rules.into_iter().flatten().next().unwrap_or(Rule::CapabilityGrant);
                case.findings.push(
                    Finding::new(rule, Action::Deny, "a person denied it")
                        .code(Code::PermissionDenied),
                );
                return Settled::Denied { approver };
            }
            Err(fault) => {
                case.findings.push(fault.refusal());
                return Settled::NotAsked;
            }
        },
    };
    case.answered = true;
    Settled::Approved(approved)
}

/// What an answer is bound to: the arguments in canonical form. A request that is no call has its
/// parameters for arguments, less those that differ each time that it is made.
fn essence(case: &Case<'_>, arguments: Option<Json<'_>>) -> Vec<u8> {
    let varies = |name: &str| {
        case.tool.is_none() && matches!(name, "_meta" | "inputResponses" | "requestState")
    };
    let mut members: Vec<_> =
        arguments.into_iter().flat_map(Json::members).filter(|(name, _)| !varies(name)).collect();
    members.sort_unstable_by_key(|(name, _)| *name);
    let mut bytes = Vec::new();
    members
        .into_iter()
        .flat_map(|(_, value)| [value.key(), value])
        .for_each(|part| canonical(part, &mut bytes));
    bytes
}
