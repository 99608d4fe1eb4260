//! `arg_exfiltration`: credentials, the paths of credential files and personal data on their way to a server.

use std::path::Path;

use serde_json::Value;

use super::secret_redaction::Handles;
use crate::detect::{self, CredentialPath, Kind};
use crate::engine::budget::Overrun;
use crate::engine::case::Case;
use crate::engine::catalog::Tool;
use crate::engine::outbound::Request;
use crate::engine::sweep::{Hit, Sweep};
use crate::engine::targets::{self, Aim, Target};
use crate::engine::texts::Form;
use crate::engine::{Action, Finding};
use crate::mcp::Method;
use crate::policy::Rule;

const RULE: Rule = Rule::ArgExfiltration;

pub(in crate::engine) fn check_request(
    case: &mut Case<'_>,
    request: &Request<'_>,
    sweep: &Sweep,
    handles: &Handles,
) -> Result<(), Overrun> {
    let tool = request.callee.and_then(|callee| callee.tool);
    let in_call = |hit: &Hit<'_>| {
        request
            .callee
            .and(request.arguments)
            .is_some_and(|all| all.extent().contains(&hit.text.node.index()))
    };
    for hit in sweep.hits(case.message.root()).filter(|hit| !handles.holds(hit)) {
        let is_declared =
            in_call(&hit) && case.budget.outside(|| is_for_credential(hit.text.key_name(), tool));
        check_hit(case, hit, if is_declared { Action::Ask } else { Action::Deny })?;
    }
    Ok(())
}

/// A notification, or a reply to a server. Nobody can be asked about those.
pub(in crate::engine) fn check_message(case: &mut Case<'_>, sweep: &Sweep) -> Result<(), Overrun> {
    sweep.hits(case.message.root()).try_for_each(|hit| check_hit(case, hit, Action::Deny))?;
    // Losing a cancellation would leave the server working, so only its reason goes.
    let in_reason =
        |finding: &Finding| finding.rule == Some(RULE) && finding.field == "params.reason";
    if let Some(reason) =
        case.message.param("reason").filter(|_| case.message.method() == Method::Cancelled)
    {
        for finding in case.findings.iter_mut().filter(|finding| in_reason(finding)) {
            finding.action = Action::Drop;
            case.splice.replace_string(reason, "");
        }
    }
    Ok(())
}

fn check_hit(case: &mut Case<'_>, hit: Hit<'_>, for_credential: Action) -> Result<(), Overrun> {
    let is_paging = hit.text.form == Form::Handle || detect::is_paging_name(hit.text.key_name());
    // A password has no format, and a tool that logs in cannot do without one.
    let is_password =
        |found: &detect::Finding| found.label == "password" && hit.named.contains(found);
    let secret = hit.found.iter().find(|found| {
        found.kind == Kind::Secret
            && !is_password(found)
            && !(is_paging && found.label == "json-web-token")
    });
    let (found, action, what) =
        match (secret, hit.found.iter().find(|found| found.kind == Kind::Personal)) {
            (Some(secret), _) => (secret, for_credential, "a credential"),
            (None, Some(personal)) if !is_paging => (personal, Action::Deny, "personal data"),
            _ => return Ok(()),
        };
    let why = format!("it would send {what} ({}) to the server", found.label);
    case.report_at(
        hit.text.node,
        Finding::new(RULE, action, why).inferred().evidence(&hit.passage(found)),
    )
}

/// Whether the tool says that a parameter takes a credential. Without a definition, its name must do.
fn is_for_credential(name: &str, tool: Option<&Tool>) -> bool {
    let is_named = detect::is_credential_name(name);
    let is_meant = |property: &Value| {
        is_named || property["format"] == "password" || property["writeOnly"] == true
    };
    match tool.and_then(Tool::input_schema) {
        // A map of headers has no properties to declare.
        Some(Ok(schema)) => {
            schema.declares(name, &is_meant) || (is_named && schema.declares("headers", &|_| true))
        }
        _ => is_named,
    }
}

/// Returns whether the target is a project's settings file, whose secret values are then masked.
pub(in crate::engine) fn check_target(
    case: &mut Case<'_>,
    target: &Target<'_>,
) -> Result<bool, Overrun> {
    let Aim::Path { places, guesses } = &target.aim else { return Ok(false) };
    let places = places.iter().flatten().chain(guesses).filter_map(|place| place.to_str());
    let home = case.locator().resolver.home();
    let kinds = places
        .filter(|place| *place != target.written)
        .chain([target.written])
        .filter_map(|place| Some(detect::credential_path(place)?.at(Path::new(place), home)));
    let Some(kind) = kinds.max_by_key(|kind| matches!(kind, CredentialPath::Store(_))) else {
        return Ok(false);
    };
    case.budget.spend(target.command.map_or(0, str::len))?;
    let is_only_used = |command| targets::only_uses(command, target.written);
    let (action, why) = match kind {
        CredentialPath::Store(store) if target.command.is_some_and(is_only_used) => {
            (Action::Ask, format!("the command uses a credential store ({store})"))
        }
        CredentialPath::Store(store) => {
            (Action::Deny, format!("the path leads into a credential store ({store})"))
        }
        CredentialPath::Project(file) => (
            Action::Ask,
            format!("the path is that of a `{file}` file, which can hold credentials"),
        ),
    };
    case.report_at(target.node, Finding::new(RULE, action, why).evidence(target.written))?;
    Ok(matches!(kind, CredentialPath::Project(_)))
}
