//! `server_trust`: only servers that the operator's snapshot vouches for may be used.

use std::sync::Arc;

use crate::engine::case::Case;
use crate::engine::trust::{Claim, Demands, Distrust, Snapshot};
use crate::engine::{Action, Finding};
use crate::mcp::Code;
use crate::policy::{Decision, Rule};

const RULE: Rule = Rule::ServerTrust;

/// The snapshot of the policy in force, parsed once.
#[derive(Default)]
pub(in crate::engine) struct Parsed(Option<(Arc<str>, Result<Snapshot, Distrust>)>);

pub(in crate::engine) fn check(case: &mut Case<'_>, parsed: &mut Parsed) {
    let settings = &case.scope.policy.rules.server_trust;
    let Some(text) = settings.text.as_ref().filter(|_| settings.enabled) else { return };
    let snapshot = match text {
        Ok(text) => case.budget.outside(|| parsed.of(text)),
        Err(cause) => &Err(Distrust::SnapshotMissing(cause.clone())),
    };
    let objections = match snapshot {
        Ok(snapshot) => objections(case, snapshot),
        Err(distrust) => vec![distrust.clone()],
    };
    let action =
        if settings.decision == Decision::RequireApproval { Action::Ask } else { Action::Deny };
    for distrust in objections {
        let finding = Finding::new(RULE, action, distrust.to_string()).code(Code::PermissionDenied);
        case.report(
            finding
                .field(distrust.reason())
                .evidence(&case.scope.server.endpoint)
                .origin(case.setting(RULE, "snapshot")),
        );
    }
}

/// An entry's endpoint may be the whole URL or command line, or only the package. A call that is
/// decided without being proxied has no endpoint to compare.
fn objections(case: &Case<'_>, snapshot: &Snapshot) -> Vec<Distrust> {
    let (server, now) = (case.scope.server, case.world.clock.wall());
    let against = |endpoint: &str| {
        let claim = Claim {
            server_name: Some(server.name.to_string()),
            endpoint: Some(endpoint.to_owned()),
            ..Claim::default()
        };
        snapshot.objections(&claim, Demands::of(&case.scope.policy.rules.server_trust), now)
    };
    let mut objections = against(&server.endpoint);
    let differs = |objections: &[Distrust]| objections.contains(&Distrust::EndpointDiffers);
    if differs(&objections) && (server.endpoint.is_empty() || !differs(&against(&server.launch))) {
        objections.retain(|distrust| *distrust != Distrust::EndpointDiffers);
    }
    objections
}

impl Parsed {
    fn of(&mut self, text: &Arc<str>) -> &Result<Snapshot, Distrust> {
        self.0.take_if(|(parsed, _)| !Arc::ptr_eq(parsed, text));
        &self.0.get_or_insert_with(|| (Arc::clone(text), Snapshot::parse(text))).1
    }
}
