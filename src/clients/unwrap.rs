//! Taking the gateway out of a file that has been edited since it was wrapped.

use serde_json::Value;

use super::document::{Document, Edit};
use super::entry::{BEARER_VARIABLE, ENV_HEADERS, PASSED_VARIABLES};
use super::{Client, ClientError, ConfigFile, Entry, Launch, Plan, Wrapper, hook};

/// Undoes each entry's wrapping, and keeps all else. `original` is the file as it was backed up.
pub(super) fn plan(
    file: &ConfigFile,
    text: &str,
    original: Option<&str>,
) -> Result<Plan, ClientError> {
    let original = original.and_then(|original| Document::parse(&file.path, original).ok());
    let originals = original.map(|original| Entry::all(&original.value())).unwrap_or_default();
    let mut plan = Plan::of_entries(file, text, |document, entry| {
        let Some(wrapper) = entry.wrapper() else { return Ok(None) };
        let original = originals.iter().find(|original| original.keys == entry.keys);
        match &wrapper.server {
            Some(Launch::Command { command, args }) => {
                let had_args =
                    original.is_none_or(|original| original.process().1.get("args").is_some());
                unwrap_command(document, entry, &wrapper, command, had_args || !args.is_empty())?;
            }
            Some(Launch::Url(url)) => {
                unwrap_url(document, entry, &wrapper, url, &Spelling::of(file, entry, original))?
            }
            None => {
                return Ok(Some(
                    "it runs the gateway on a config of many servers. Put those back by hand"
                        .into(),
                ));
            }
        }
        Ok(None)
    })?;
    hook::remove(&mut plan)?;
    Ok(plan)
}

fn unwrap_command(
    document: &mut Document,
    entry: &Entry,
    wrapper: &Wrapper,
    command: &str,
    keep_args: bool,
) -> Result<(), ClientError> {
    let (keys, _, command_key) = entry.process();
    document.edit(&keys, command_key, Edit::Set(command.into()))?;
    // The gateway's flags, `--` and the command.
    let front = 0..wrapper.flags.len() + 2;
    document.edit(
        &keys,
        "args",
        if keep_args { Edit::Splice(front, Vec::new()) } else { Edit::Remove },
    )
}

/// How a remote entry was written, which its wrapped form does not say.
struct Spelling {
    url_key: &'static str,
    headers_key: &'static str,
    kind: String,
}

impl Spelling {
    fn of(file: &ConfigFile, entry: &Entry, original: Option<&Entry>) -> Self {
        let url_key = match file.client {
            Some(Client::Gemini) => "httpUrl",
            Some(Client::Windsurf) => "serverUrl",
            _ => "url",
        };
        let is_codex = entry.keys.first().is_some_and(|list| list == "mcp_servers");
        Self {
            url_key: original.and_then(Entry::url_key).unwrap_or(url_key),
            headers_key: if is_codex { "http_headers" } else { "headers" },
            kind: original
                .and_then(|original| original.setting("type"))
                .filter(|&kind| kind != "stdio")
                .unwrap_or("http")
                .into(),
        }
    }
}

fn unwrap_url(
    document: &mut Document,
    entry: &Entry,
    wrapper: &Wrapper,
    url: &str,
    spelling: &Spelling,
) -> Result<(), ClientError> {
    let (keys, env) = (&entry.keys, entry.env());
    let is_set = |variable: &String| env.iter().any(|(name, _)| name == variable);
    let (set, passed): (Vec<_>, Vec<_>) =
        wrapper.header_variables().into_iter().partition(|(_, variable)| is_set(variable));
    // No process is left to take the other variables, and they must not turn into headers.
    for (name, _) in &env {
        let header = set.iter().find(|(_, variable)| variable == name);
        document.edit(
            &entry.inside("env"),
            name,
            header.map_or(Edit::Remove, |(header, _)| Edit::Rename(header.clone())),
        )?;
    }
    if entry.has("env") {
        document.edit(keys, "env", Edit::Rename(spelling.headers_key.into()))?;
    }
    let bearer = wrapper.flag("--bearer-env").map(|variable| (BEARER_VARIABLE, variable.into()));
    let named = (!passed.is_empty()).then(|| (ENV_HEADERS, passed.into_iter().collect::<Value>()));
    let mut references = bearer.into_iter().chain(named);
    if entry.has(PASSED_VARIABLES) {
        match references.next() {
            Some((key, value)) => document.replace(keys, PASSED_VARIABLES, key, value)?,
            None => document.edit(keys, PASSED_VARIABLES, Edit::Remove)?,
        }
    }
    references.try_for_each(|(key, value)| document.edit(keys, key, Edit::Set(value)))?;
    if entry.has("type") {
        document.edit(keys, "type", Edit::Set(spelling.kind.as_str().into()))?;
    }
    document.edit(keys, "args", Edit::Remove)?;
    document.replace(keys, "command", spelling.url_key, url.into())
}
