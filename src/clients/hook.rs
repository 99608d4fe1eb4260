//! The Claude Code hook, which puts that client's built-in tools under the same policy.

use serde_json::{Value, json};

use super::document::{Document, Edit};
use super::entry::is_gateway;
use super::{Change, ClientError, ConfigFile, Guard, Plan};

impl Guard<'_> {
    /// Adds the hook to Claude Code's settings, unless it is there.
    pub fn plan_hook(&self, file: &ConfigFile) -> Result<Plan, ClientError> {
        let before = file.path.exists().then(|| file.read()).transpose()?;
        let mut plan = Plan {
            file: file.clone(),
            changes: Vec::new(),
            skipped: Vec::new(),
            after: before.clone(),
            before,
        };
        let mut document = Document::parse(&file.path, plan.before.as_deref().unwrap_or("{}\n"))?;
        let settings = document.value();
        if !installed(&settings).is_empty() {
            return Ok(plan);
        }
        let words = [vec![self.program.clone(), "hook".into()], self.settings()].concat();
        let command = shlex::try_join(words.iter().map(String::as_str))
            .map_err(|_| ClientError::Uneditable(file.path.clone()))?;
        // Without `onFailure`, a call goes on when the hook cannot be started or is killed.
        let handler = json!({ "type": "command", "command": command, "onFailure": "block" });
        let group = json!({ "matcher": BUILT_IN_TOOLS, "hooks": [handler] });
        match (settings.get("hooks"), groups(&settings)) {
            (None, _) => document.edit(&[], "hooks", Edit::Set(json!({ EVENT: [group] }))),
            (Some(hooks), _) if hooks.get(EVENT).is_none() => {
                document.edit(&["hooks".into()], EVENT, Edit::Set(json!([group])))
            }
            (_, groups) => document.edit(
                &["hooks".into()],
                EVENT,
                Edit::Splice(groups.len()..groups.len(), vec![group]),
            ),
        }?;
        plan.changes.push(Change { name: NAME.into(), before: String::new(), after: command });
        plan.after = Some(document.text()?);
        Ok(plan)
    }
}

/// Adds the removal of the gateway's hooks to a plan.
pub(super) fn remove(plan: &mut Plan) -> Result<(), ClientError> {
    let mut document = Document::parse(&plan.file.path, plan.after.as_deref().unwrap_or_default())?;
    let settings = document.value();
    // From the last, so that the positions of the others hold.
    for (group, position, command) in installed(&settings).into_iter().rev() {
        if groups(&document.value()).get(group).is_some_and(|group| handlers(group).len() == 1) {
            document.edit(&["hooks".into()], EVENT, Edit::Splice(group..group + 1, Vec::new()))?;
        } else {
            let keys = ["hooks".into(), EVENT.into(), group.to_string()];
            document.edit(&keys, "hooks", Edit::Splice(position..position + 1, Vec::new()))?;
        }
        plan.changes.push(Change {
            name: NAME.into(),
            before: command.into(),
            after: String::new(),
        });
        plan.after = Some(document.text()?);
    }
    Ok(())
}

/// The gateway's hooks: each one's group, its position there and its command.
fn installed(settings: &Value) -> Vec<(usize, usize, &str)> {
    let own = groups(settings).iter().enumerate().flat_map(|(group, value)| {
        let commands = handlers(value).iter().map(own_command).enumerate();
        commands.filter_map(move |(position, command)| Some((group, position, command?)))
    });
    own.collect()
}

/// A handler's `command` is a shell line, or with `args` beside it only the program.
fn own_command(handler: &Value) -> Option<&str> {
    let command = handler.get("command")?.as_str()?;
    let words = match handler.get("args") {
        Some(args) => vec![command.to_owned(), args.get(0)?.as_str()?.to_owned()],
        None => shlex::split(command)?,
    };
    matches!(&words[..], [program, verb, ..] if is_gateway(program) && verb == "hook")
        .then_some(command)
}

fn groups(settings: &Value) -> &[Value] {
    items(settings.get("hooks").and_then(|hooks| hooks.get(EVENT)))
}

fn handlers(group: &Value) -> &[Value] {
    items(group.get("hooks"))
}

fn items(array: Option<&Value>) -> &[Value] {
    array.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

const NAME: &str = "PreToolUse hook";
const EVENT: &str = "PreToolUse";
/// Calls to MCP servers meet the gateway itself, and would otherwise be asked about twice.
const BUILT_IN_TOOLS: &str = "^(?!mcp__).*";
