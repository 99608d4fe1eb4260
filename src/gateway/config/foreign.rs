//! A client's own list of servers, such as `.mcp.json`, taken as it is.
//!
//! The file belongs to another program. So keys that mean nothing here are ignored, and an entry
//! that cannot be used stops only that server.

use std::collections::BTreeMap;

use serde_json::Value;

use super::document::{OAuthEntry, ServerEntry};
use crate::policy::values::List;
use crate::policy::{Diagnostic, Origin};

/// Where clients keep a remote server's address. Gemini reads `httpUrl` before `url`.
pub const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];

pub fn is_disabled(entry: &Value) -> bool {
    entry.get("disabled") == Some(&true.into()) || entry.get("enabled") == Some(&false.into())
}

pub(super) fn is_json(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').trim_start().starts_with(['{', '/'])
}

/// The servers of a client's file, or nothing if the text is not one.
pub(super) fn servers(
    file: &str,
    text: &str,
) -> Result<Option<BTreeMap<String, ServerEntry>>, Diagnostic> {
    if !is_json(text) {
        return Ok(None);
    }
    let at = |line| Origin { file: file.into(), line };
    let root: Value = jsonc_parser::parse_to_serde_value(
        text.trim_start_matches('\u{feff}'),
        &Default::default(),
    )
    .map_err(|error| {
        let message = format!("not valid JSON: {}", error.kind());
        Diagnostic::new(
            at(error.line_display()),
            message,
            "look for a missing quote, comma or bracket",
        )
    })?;
    // VS Code's key is also that of a config, but only its entries have a `type`.
    let is_typed =
        |servers: &&Value| members(servers).any(|(_, entry)| entry.get("type").is_some());
    let typed =
        root.get("servers").filter(|servers| is_typed(servers) || root.get("inputs").is_some());
    let Some(servers) = root.get("mcpServers").or(root.get("context_servers")).or(typed) else {
        return Ok(None);
    };
    // Ignoring one of these would leave the gateway less guarded than the file says.
    if let Some(key) = ["policy", "clients", "tls"].into_iter().find(|key| root.get(key).is_some())
    {
        let suggestion = "list the servers under `servers`, without `type`";
        return Err(Diagnostic::new(
            at(0),
            format!("`{key}` has no effect in a client's file"),
            suggestion,
        ));
    }
    if !servers.is_object() {
        return Err(Diagnostic::new(
            at(0),
            "the servers are not an object",
            "list each under its name",
        ));
    }
    let servers = members(servers).filter(|(_, entry)| !is_disabled(entry));
    Ok(Some(servers.map(|(name, entry)| (name.clone(), server(name, entry))).collect()))
}

fn server(name: &str, entry: &Value) -> ServerEntry {
    let field = |key| entry.get(key).and_then(text);
    let mut server = match URL_KEYS.into_iter().find_map(field) {
        Some(url) => ServerEntry {
            url: Some(url),
            headers: texts(entry.get("headers")),
            oauth: entry.get("oauth").filter(|oauth| oauth.is_object()).map(oauth),
            ..ServerEntry::default()
        },
        None => ServerEntry {
            command: field("command"),
            args: list(entry.get("args")),
            env: texts(entry.get("env")),
            cwd: field("cwd"),
            ..ServerEntry::default()
        },
    };
    // Starting without what these would have supplied only fails later, and less clearly.
    let helper = ["headersHelper", "envFile"].into_iter().find(|key| entry.get(key).is_some());
    server.unsupported = match helper {
        Some(key) => {
            Some(format!("`{key}` is not supported. Use ${{VAR}} or ${{file:PATH}} in its place"))
        }
        None if entry.get("sandbox").is_some() => Some("`sandbox` works only in a config".into()),
        None if entry.get("args").is_some_and(|args| !args.is_array()) => {
            Some("`args` is not a list".into())
        }
        None => server.check(name).err().map(|(_, invalid)| invalid.to_string()),
    };
    server
}

fn oauth(entry: &Value) -> OAuthEntry {
    OAuthEntry {
        client_id: entry.get("clientId").and_then(text),
        client_secret: entry.get("clientSecret").and_then(text),
        client_metadata_url: None,
        scopes: List(entry.get("scopes").and_then(text).map_or_else(
            || list(entry.get("scopes")),
            |scopes| scopes.split_whitespace().map(str::to_owned).collect(),
        )),
        callback_port: entry.get("callbackPort").and_then(|port| port.as_u64()?.try_into().ok()),
    }
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn list(array: Option<&Value>) -> Vec<String> {
    array.and_then(Value::as_array).into_iter().flatten().filter_map(text).collect()
}

fn texts(object: Option<&Value>) -> BTreeMap<String, String> {
    object
        .into_iter()
        .flat_map(members)
        .filter_map(|(key, value)| Some((key.clone(), text(value)?)))
        .collect()
}
