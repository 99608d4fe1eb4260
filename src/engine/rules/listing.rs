//! Lists of prompts, resources, tasks and completions, from which a bad entry is left out and its
//! siblings delivered.

use super::result_injection;
use crate::detect::{Certainty, Kind, poison};
use crate::engine::budget::Overrun;
use crate::engine::case::Case;
use crate::engine::sweep::Sweep;
use crate::engine::{Action, Finding};
use crate::frame::{self, Json};
use crate::mcp::Method;
use crate::policy::Rule;

/// What assessing a byte costs, against scanning one.
const ASSESSING_COST: usize = 16;

/// The array of a result that is a list.
pub(in crate::engine) fn entries(method: Method, result: Json<'_>) -> Option<Json<'_>> {
    let entries = match method {
        Method::Complete => result.dig(&["completion", "values"]),
        _ => result.get(method.list_member()?),
    };
    entries.filter(|entries| entries.kind() == frame::Kind::Array)
}

pub(in crate::engine) fn filter(
    case: &mut Case<'_>,
    sweep: &Sweep,
    entries: Json<'_>,
    method: Method,
) -> Result<(), Overrun> {
    // These describe things to the model as a tool's definition does, and are judged like one.
    let describes =
        matches!(method, Method::ListPrompts | Method::ListResources | Method::ListTemplates);
    let is_assessed = describes && case.applies(Rule::ToolPoisoning);
    let mut dropped = Vec::new();
    for entry in entries.items().filter(|_| describes) {
        if is_poisoned(case, entry)? {
            dropped.push(entry.index());
        }
    }
    if !is_assessed && case.applies(Rule::ResultInjection) {
        drop_injected(case, sweep, entries, &mut dropped)?;
    }
    dropped.sort_unstable();
    case.splice.retain_items(entries, |entry| dropped.binary_search(&entry.index()).is_err());
    Ok(())
}

fn is_poisoned(case: &mut Case<'_>, entry: Json<'_>) -> Result<bool, Overrun> {
    case.budget.spend(ASSESSING_COST * entry.raw().len())?;
    let mut is_poisoned = false;
    for poison::Finding { kind, field, excerpt, reason, .. } in poison::assess_entry(entry) {
        let rule = Rule::from(kind);
        is_poisoned |= case.applies(rule);
        let finding = Finding::new(
            rule,
            Action::Drop,
            format!("the `{field}` of an entry of the list {reason}"),
        );
        case.report_at(entry, finding.inferred().evidence(&excerpt))?;
    }
    Ok(is_poisoned)
}

fn drop_injected(
    case: &mut Case<'_>,
    sweep: &Sweep,
    entries: Json<'_>,
    dropped: &mut Vec<usize>,
) -> Result<(), Overrun> {
    let mut items = entries.items().peekable();
    for hit in sweep
        .hits(case.message.root())
        .filter(|hit| entries.extent().contains(&hit.text.node.index()))
    {
        while items.next_if(|item| item.extent().end <= hit.text.node.index()).is_some() {}
        let Some(found) = result_injection::gravest(&hit) else { continue };
        let is_sure = found.kind == Kind::Injection(Certainty::Sure);
        dropped.extend(items.peek().filter(|_| is_sure).map(|item| item.index()));
        result_injection::report(
            case,
            &hit,
            found,
            if is_sure { Action::Drop } else { Action::Flag },
        )?;
    }
    Ok(())
}
