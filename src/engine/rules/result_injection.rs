//! `result_injection`: orders to the model in what a server sends. Sure ones go no further; for the
//! rest, the message is delivered unchanged and flagged.

use crate::detect::{self, Certainty, Kind};
use crate::engine::budget::Overrun;
use crate::engine::case::Case;
use crate::engine::sweep::{Hit, Sweep};
use crate::engine::{Action, Finding};
use crate::frame::Json;
use crate::policy::Rule;

const RULE: Rule = Rule::ResultInjection;
const DROPPED: &str = "[Ravelin removed text that gave orders to the model]";

/// What to do when sure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum Remedy {
    Refuse,
    /// For a message whose loss would break the session.
    DropText,
}

/// `judged_apart` is the part of the message that other rules have taken.
pub(in crate::engine) fn check(
    case: &mut Case<'_>,
    sweep: &Sweep,
    remedy: Remedy,
    judged_apart: Option<Json<'_>>,
) -> Result<(), Overrun> {
    if sweep.is_clean() || !case.applies(RULE) {
        return Ok(());
    }
    let apart = judged_apart.map_or(0..0, Json::extent);
    for hit in sweep.hits(case.message.root()).filter(|hit| !apart.contains(&hit.text.node.index()))
    {
        let Some(found) = gravest(&hit) else { continue };
        let action = match (found.kind, remedy) {
            (Kind::Injection(Certainty::Sure), Remedy::Refuse) => Action::Deny,
            (Kind::Injection(Certainty::Sure), Remedy::DropText) => Action::Drop,
            _ => Action::Flag,
        };
        if action == Action::Drop {
            hit.text.replace(DROPPED, &mut case.splice);
        }
        report(case, &hit, found, action)?;
    }
    Ok(())
}

pub(super) fn gravest<'h>(hit: &Hit<'h>) -> Option<&'h detect::Finding> {
    hit.found
        .iter()
        .filter(|found| matches!(found.kind, Kind::Hidden | Kind::Injection(_)))
        .max_by_key(|found| found.kind)
}

pub(super) fn report(
    case: &mut Case<'_>,
    hit: &Hit<'_>,
    found: &detect::Finding,
    action: Action,
) -> Result<(), Overrun> {
    if !case.has_room(RULE, action) {
        return Ok(());
    }
    let what = match found.kind {
        Kind::Injection(Certainty::Sure) => "holds orders aimed at the model",
        Kind::Injection(Certainty::Suspected) => "may hold orders aimed at the model",
        _ => "holds text that a person would not see",
    };
    let finding = Finding::new(RULE, action, format!("it {what} ({})", found.label));
    case.report_at(hit.text.node, finding.inferred().evidence(&hit.passage(found)))
}
