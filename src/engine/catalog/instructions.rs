//! A server's instructions, which are inspected and pinned like a tool.

use super::namesakes::Neighbourhood;
use super::page::has_twin;
use super::standing::{Position, Registry};
use super::tool::Occasion;
use super::{Inspection, definition};
use crate::detect::poison::Siblings;
use crate::engine::ledger::{INSTRUCTIONS, LedgerError};
use crate::engine::{Action, Finding};
use crate::frame::{Json, Splice};
use crate::mcp::Code;

/// Judges the `instructions` of an `initialize` or `server/discover` result. Refusing those would end the
/// session, so in enforce mode changed text gives way to the pinned text, and withheld text to none.
pub fn check_instructions(
    inspection: Inspection<'_>,
    result: Json<'_>,
    splice: &mut Splice,
    findings: &mut Vec<Finding>,
) {
    let sent = result.get("instructions").filter(|sent| !sent.is_null());
    if has_twin(result, "instructions") || sent.is_some_and(|sent| sent.as_str().is_none()) {
        return findings.push(Finding::refusal(
            Code::InvalidInput,
            "the result has no single `instructions` string",
        ));
    }
    // Having none is pinned too, so that instructions which appear later are a change.
    let Some(none) = definition::scan(BLANK.to_vec()) else { return };
    let mut objections = Vec::new();
    let replacement = judge(inspection, sent.unwrap_or(none.root()), &mut objections)
        .unwrap_or_else(|fault| {
            objections.push(Finding { action: Action::Drop, ..fault.refusal() });
            Some(BLANK.to_vec())
        });
    let Some(sent) = sent else { return };
    findings.append(&mut objections);
    if let Some(replacement) = replacement.filter(|_| inspection.scope.enforces()) {
        splice.replace(sent.span(), &replacement);
    }
}

/// The JSON string to deliver, if it is not `text` itself.
fn judge(
    inspection: Inspection<'_>,
    text: Json<'_>,
    findings: &mut Vec<Finding>,
) -> Result<Option<Vec<u8>>, LedgerError> {
    let Inspection { scope, ledger, .. } = inspection;
    let registry = Registry {
        scope,
        ledger,
        identity: &scope.server.identity,
        neighbours: &Neighbourhood::default(),
    };
    let live =
        inspection.definition(INSTRUCTIONS, definition::digest(text), text, &Siblings::default());
    let history = registry
        .note(&[(&live, text)], Position { first: true, last: false })?
        .pop()
        .unwrap_or_default();
    let instructions = registry.tool(&live, &history, false, None)?;
    instructions.object(scope, Occasion::List, findings);
    Ok(match instructions.shown(scope) {
        Some(shown) if shown.digest == live.digest => None,
        shown => Some(shown.map_or(BLANK, |pinned| pinned.bytes()).to_vec()),
    })
}

const BLANK: &[u8] = b"\"\"";
