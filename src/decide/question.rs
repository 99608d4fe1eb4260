//! A payload, checked and translated into the request that the engine judges.

use std::path::PathBuf;
use std::sync::Arc;

use super::adapter::{Adapter, Fields};
use super::answer::Answer;
use crate::detect;
use crate::engine::{Client, Engine, Scope, Server, Sweep, Unproxied};
use crate::frame::{Json, OwnedFrame, ScanError, Surrogates};
use crate::mcp::{Code, Message, Method, Violation};
use crate::policy::Policy;

/// What the asker says of a call. Leaving something out never escapes a check: a call that names no
/// server or job is held to every stop and denial that names one.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub server: Option<String>,
    pub session_id: Option<String>,
    pub job_id: Option<String>,
}

pub struct Question {
    request: OwnedFrame,
    pub(super) context: Context,
    /// Where the caller's relative paths start.
    pub(super) cwd: Option<PathBuf>,
    sweep: Option<Sweep>,
}

/// Who asks, and under what.
#[derive(Clone, Copy)]
pub(super) struct Asker<'a> {
    pub(super) policy: &'a Arc<Policy>,
    pub(super) client: &'a Client,
    pub(super) roots: &'a [PathBuf],
    pub(super) how: Unproxied,
}

/// Why a payload cannot be judged. None of these repeats any of it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the input is empty; give one JSON object")]
    Empty,
    #[error("the input is larger than the limit of {0} bytes (`limits.message_bytes`)")]
    TooLarge(usize),
    #[error("the input cannot be read: {0}")]
    Unreadable(String),
    #[error("the input cannot be read: {0}{hint}", hint = syntax_hint(.0))]
    Json(#[from] ScanError),
    #[error("the string in `arguments` cannot be read: {0}")]
    ArgumentsText(ScanError),
    #[error("the request is not valid: {0}")]
    Request(#[from] Violation),
    #[error("{0} must be a JSON object")]
    NotAnObject(&'static str),
    #[error("`{0}` must be a JSON object")]
    ArgumentsType(&'static str),
    #[error("`{0}` must be a string")]
    NotAString(&'static str),
    #[error("`{0}` is longer than {1} bytes")]
    TooLong(&'static str, usize),
    #[error("the server has neither a `server_id` nor a `server_name`")]
    NoServer,
    #[error(r#"the body has no `call`; send {{"adapter": ..., "call": THE_PAYLOAD}}"#)]
    NoCall,
    #[error("the call names no tool in `{}`; is it meant for another adapter?", .0.join("` or `"))]
    NoName(&'static [&'static str]),
    #[error("`{}` must be `{}`; is the call meant for another adapter?", .0, .1.join("` or `"))]
    Unexpected(&'static str, &'static [&'static str]),
    #[error("this adapter does not read arguments from `{0}`; is the call meant for another one?")]
    StrayArguments(&'static str),
    #[error("the call has both `{0}` and `{1}`, and only one can be what runs")]
    Both(&'static str, &'static str),
    #[error("a key differs from `{0}` only by case, and parsers disagree on such keys")]
    CaseVariant(&'static str),
    #[error("`tool_name` starts with `mcp__` but is not of the form `mcp__SERVER__TOOL`")]
    McpName,
    #[error("`adapter` must be one of mcp, openai, anthropic, langchain and claude_code")]
    UnknownAdapter,
}

fn syntax_hint(error: &ScanError) -> &'static str {
    match error {
        ScanError::Syntax(_) => "; JSON has no comments or trailing commas",
        _ => "",
    }
}

impl Question {
    /// Reads a framework's payload, or the endpoints' `{"adapter", "call", "context"}` around one.
    /// What `adapter` and `context` give stands where that wrapper says nothing.
    pub fn read(bytes: Vec<u8>, adapter: Adapter, context: Context) -> Result<Self, Malformed> {
        let input = scan(bytes)?;
        match input.root().get("call") {
            Some(_) => Self::unwrap(input.root(), adapter, context),
            None => Self::translate(input.root(), adapter, context),
        }
    }

    pub(super) fn from_body(bytes: Vec<u8>) -> Result<Self, Malformed> {
        Self::unwrap(scan(bytes)?.root(), Adapter::default(), Context::default())
    }

    pub(super) fn from_payload(bytes: Vec<u8>, adapter: Adapter) -> Result<Self, Malformed> {
        Self::translate(scan(bytes)?.root(), adapter, Context::default())
    }

    fn unwrap(body: Json<'_>, adapter: Adapter, mut context: Context) -> Result<Self, Malformed> {
        let body = Fields::of(body, "the body")?;
        let adapter = body.text("adapter")?.map_or(Ok(adapter), Adapter::named)?;
        if let Some(given) =
            body.get("context")?.map(|given| Fields::of(given, "`context`")).transpose()?
        {
            let Context { server, session_id, job_id } = &mut context;
            for (key, slot) in [("server", server), ("session_id", session_id), ("job_id", job_id)]
            {
                *slot = given.text(key)?.map(str::to_owned).or(slot.take());
            }
        }
        let call = body.get("call")?.ok_or(Malformed::NoCall)?;
        // A payload that has a `call` beside a tool's name could be read either way.
        for key in ["name", "tool", "tool_name", "function", "params"] {
            body.get(key)?.map_or(Ok(()), |_| Err(Malformed::Both("call", key)))?;
        }
        Self::translate(call, adapter, context)
    }

    fn translate(
        payload: Json<'_>,
        adapter: Adapter,
        mut context: Context,
    ) -> Result<Self, Malformed> {
        let call = adapter.translate(payload)?;
        // The payload is what will run, so its word on the server is the one that counts.
        context.server = call.server.map(str::to_owned).or(context.server);
        context.session_id = context.session_id.or(call.session.map(str::to_owned));
        for said in [&mut context.server, &mut context.session_id, &mut context.job_id]
            .into_iter()
            .flatten()
        {
            *said = detect::mask(said).into_owned();
        }
        let request =
            [br#"{"jsonrpc":"2.0","id":0,"method":"tools/call","params":"#, &*call.params, b"}"]
                .concat();
        let request = OwnedFrame::scan(request, Surrogates::Refuse)?;
        Message::parse(request.root())?;
        Ok(Self {
            request,
            context,
            cwd: call.cwd.map(PathBuf::from).filter(|cwd| cwd.is_absolute()),
            sweep: None,
        })
    }

    /// Does the work that grows with the call's size, for a thread other than the engine's.
    pub(super) fn swept(self, policy: &Policy) -> Self {
        Self {
            sweep: Message::parse(self.request.root())
                .ok()
                .map(|message| Sweep::of(policy, message)),
            ..self
        }
    }
}

impl Asker<'_> {
    /// Decides and records. What cannot be read is recorded too, and is never allowed.
    pub(super) fn ask(self, engine: &mut Engine, question: Result<&Question, Malformed>) -> Answer {
        let unsaid = Context::default();
        let Context { server, session_id, job_id } =
            question.as_ref().map_or(&unsaid, |question| &question.context);
        let cwd = question.as_ref().ok().and_then(|question| question.cwd.clone());
        let scope = Scope {
            policy: self.policy,
            client: self.client,
            server: &Server { cwd, ..Server::named(server.as_deref().unwrap_or_default()) },
            session: session_id.as_deref().unwrap_or_default(),
            job: job_id.as_deref(),
            roots: self.roots,
            received: engine.now(),
            sweep: question.as_ref().ok().and_then(|question| question.sweep.as_ref()),
        };
        match question.and_then(|question| Ok(Message::parse(question.request.root())?)) {
            Ok(message) => Answer::of(self.policy, engine.decide(&scope, message, self.how)),
            Err(cause) => {
                let code = if matches!(cause, Malformed::TooLarge(_)) {
                    Code::ResourceLimit
                } else {
                    Code::InvalidInput
                };
                let refusal =
                    engine.refuse(&scope, Method::CallTool.name(), code, &cause.to_string());
                let record = refusal.record.filter(|_| engine.commit_decision().is_ok());
                Answer::malformed(self.policy, code, &cause, record)
            }
        }
    }
}

fn scan(bytes: Vec<u8>) -> Result<OwnedFrame, Malformed> {
    if crate::frame::trim(&bytes).is_empty() {
        return Err(Malformed::Empty);
    }
    Ok(OwnedFrame::scan(bytes, Surrogates::Refuse)?)
}
