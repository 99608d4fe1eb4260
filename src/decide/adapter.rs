//! Each framework's shape of a tool call. Adapters only translate: none decides anything.

use std::borrow::Cow;

use clap::ValueEnum;

use super::question::Malformed;
use crate::frame::{Json, OwnedFrame, Surrogates, is_case_variant, quoted};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Adapter {
    /// A JSON-RPC tools/call request, or {"name", "arguments"}
    #[default]
    Mcp,
    /// A tool call of Chat Completions, or a function_call item of Responses
    Openai,
    /// A tool_use block
    Anthropic,
    /// An AgentAction or a ToolCall
    Langchain,
    /// The input of a PreToolUse hook
    #[value(alias = "claude-code")]
    ClaudeCode,
}

/// A call in the protocol's terms, with what its payload says of the circumstances.
#[derive(Default)]
pub(super) struct Translated<'p> {
    /// The `params` of a `tools/call` request, as JSON.
    pub(super) params: Cow<'p, [u8]>,
    pub(super) server: Option<&'p str>,
    pub(super) session: Option<&'p str>,
    pub(super) cwd: Option<&'p str>,
}

impl Adapter {
    pub(super) fn named(name: &str) -> Result<Self, Malformed> {
        Self::from_str(name, false).map_err(|_| Malformed::UnknownAdapter)
    }

    pub(super) fn translate(self, payload: Json<'_>) -> Result<Translated<'_>, Malformed> {
        let payload = Fields::of(payload, "the call")?;
        match self {
            Self::Mcp => mcp(payload),
            Self::Openai => openai(payload),
            Self::Anthropic => {
                payload.expect("type", &["tool_use", "server_tool_use", "mcp_tool_use"])?;
                let call = call(payload.name(&["name"])?, payload.arguments(&["input"])?);
                Ok(Translated { server: payload.text("server_name")?, ..call })
            }
            Self::Langchain => langchain(payload),
            Self::ClaudeCode => claude_code(payload),
        }
    }
}

fn mcp(payload: Fields<'_>) -> Result<Translated<'_>, Malformed> {
    payload.expect("method", &["tools/call"])?;
    let params = match payload.get("params")? {
        Some(_) if payload.get("name")?.is_some() => return Err(Malformed::Both("params", "name")),
        Some(params) => Fields::of(params, "`params`")?,
        None => payload,
    };
    let plain = call(params.name(&["name"])?, params.arguments(&["arguments", "args"])?);
    // A request may carry more than its arguments to the server, and all of it is judged.
    let is_request = payload.get("method")?.is_some()
        && payload.get("params")?.is_some()
        && params.get("args")?.is_none();
    Ok(if is_request { Translated { params: params.0.raw().into(), ..plain } } else { plain })
}

fn openai(payload: Fields<'_>) -> Result<Translated<'_>, Malformed> {
    payload.expect("type", &["function", "function_call"])?;
    let function = match payload.get("function")? {
        Some(_) if payload.get("name")?.is_some() => {
            return Err(Malformed::Both("function", "name"));
        }
        Some(function) => Fields::of(function, "`function`")?,
        None => payload,
    };
    let name = function.name(&["name"])?;
    match function.get("arguments")?.and_then(Json::as_str).map(str::trim) {
        None => Ok(call(name, function.arguments(&["arguments"])?)),
        // Models write this for a function that takes nothing.
        Some("") => Ok(call(name, NO_ARGUMENTS)),
        Some(text) => {
            let inner = OwnedFrame::scan(text.into(), Surrogates::Refuse)
                .map_err(Malformed::ArgumentsText)?;
            Ok(call(name, Fields::of(inner.root(), "the JSON in `arguments`")?.0.raw()))
        }
    }
}

fn langchain(payload: Fields<'_>) -> Result<Translated<'_>, Malformed> {
    payload.expect("type", &["tool_call", "AgentAction", "AgentActionMessageLog"])?;
    let name = payload.name(&["tool", "name"])?;
    match payload.one_of(&["tool_input", "args"])? {
        // A tool with a single input is given the bare string.
        Some(("tool_input", input)) if input.as_str().is_some() => {
            Ok(call(name, format!(r#"{{"input":{input}}}"#).as_bytes()))
        }
        _ => Ok(call(name, payload.arguments(&["tool_input", "args"])?)),
    }
}

fn claude_code(payload: Fields<'_>) -> Result<Translated<'_>, Malformed> {
    payload.expect("hook_event_name", &["PreToolUse"])?;
    let name = payload.name(&["tool_name"])?;
    let configured = payload.get("mcp_server")?.map(|server| Fields::of(server, "`mcp_server`"));
    let configured = configured.transpose()?.map_or(Ok(None), |server| server.text("name"))?;
    let (server, tool) = match name.strip_prefix("mcp__") {
        None => (None, name),
        Some(both) => {
            let (server, tool) = split_mcp_name(both, configured).ok_or(Malformed::McpName)?;
            (Some(server), tool)
        }
    };
    let call = call(tool, payload.arguments(&["tool_input"])?);
    Ok(Translated {
        server,
        session: payload.text("session_id")?,
        cwd: payload.text("cwd")?,
        ..call
    })
}

/// In `SERVER__TOOL` the server's name has `_` for its odd characters, and may itself hold `__`. So
/// the name as it is `configured`, which policies and pins use, counts wherever it fits.
fn split_mcp_name<'p>(both: &'p str, configured: Option<&'p str>) -> Option<(&'p str, &'p str)> {
    let by_config = configured.and_then(|server| {
        let spelled = server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        Some((server, both.strip_prefix(&spelled)?.strip_prefix("__")?))
    });
    by_config
        .or(both.split_once("__"))
        .filter(|(server, tool)| !server.is_empty() && !tool.is_empty())
}

fn call(name: &str, arguments: &[u8]) -> Translated<'static> {
    let params =
        [br#"{"name":"#, quoted(name).as_bytes(), br#","arguments":"#, arguments, b"}"].concat();
    Translated { params: params.into(), ..Translated::default() }
}

const NO_ARGUMENTS: &[u8] = b"{}";
const MAX_NAME_BYTES: usize = 512;
/// Where one framework or another keeps the arguments.
const ARGUMENT_KEYS: &[&str] = &["args", "arguments", "input", "parameters", "tool_input"];

/// An object whose members are read so that the caller cannot act on anything but what was judged.
#[derive(Clone, Copy)]
pub(super) struct Fields<'p>(Json<'p>);

impl<'p> Fields<'p> {
    pub(super) fn of(value: Json<'p>, what: &'static str) -> Result<Self, Malformed> {
        if value.is_object() { Ok(Self(value)) } else { Err(Malformed::NotAnObject(what)) }
    }

    /// A null counts as absent.
    pub(super) fn get(self, key: &'static str) -> Result<Option<Json<'p>>, Malformed> {
        if self.0.members().any(|(other, _)| is_case_variant(other, key)) {
            return Err(Malformed::CaseVariant(key));
        }
        Ok(self.0.get(key).filter(|value| !value.is_null()))
    }

    /// An empty string counts as absent.
    pub(super) fn text(self, key: &'static str) -> Result<Option<&'p str>, Malformed> {
        let text = self
            .get(key)?
            .map(|value| value.as_str().ok_or(Malformed::NotAString(key)))
            .transpose()?;
        let limit = if key == "cwd" { 8 * MAX_NAME_BYTES } else { MAX_NAME_BYTES };
        match text {
            Some(text) if text.len() > limit => Err(Malformed::TooLong(key, limit)),
            text => Ok(text.filter(|text| !text.is_empty())),
        }
    }

    fn one_of(self, keys: &[&'static str]) -> Result<Option<(&'static str, Json<'p>)>, Malformed> {
        keys.iter().try_fold(None, |found, &key| match (found, self.get(key)?) {
            (Some((first, _)), Some(_)) => Err(Malformed::Both(first, key)),
            (found, value) => Ok(found.or(value.map(|value| (key, value)))),
        })
    }

    fn expect(self, key: &'static str, allowed: &'static [&'static str]) -> Result<(), Malformed> {
        let is_expected = self.text(key)?.is_none_or(|given| allowed.contains(&given));
        is_expected.then_some(()).ok_or(Malformed::Unexpected(key, allowed))
    }

    fn name(self, keys: &'static [&'static str]) -> Result<&'p str, Malformed> {
        let (key, _) = self.one_of(keys)?.ok_or(Malformed::NoName(keys))?;
        self.text(key)?.ok_or(Malformed::NoName(keys))
    }

    /// Arguments under another framework's key would go unjudged, so they are an error.
    fn arguments(self, keys: &[&'static str]) -> Result<&'p [u8], Malformed> {
        if let Some((stray, _)) = self.one_of(ARGUMENT_KEYS)?.filter(|(key, _)| !keys.contains(key))
        {
            return Err(Malformed::StrayArguments(stray));
        }
        match self.one_of(keys)? {
            Some((_, arguments)) if arguments.is_object() => Ok(arguments.raw()),
            Some((key, _)) => Err(Malformed::ArgumentsType(key)),
            None => Ok(NO_ARGUMENTS),
        }
    }
}
