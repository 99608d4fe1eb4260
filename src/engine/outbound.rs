//! What clients send: tool calls, other requests, notifications and replies.

use std::borrow::Cow;
use std::sync::Arc;

use super::asking::{self, Settled};
use super::budget::Overrun;
use super::case::{Case, World};
use super::catalog::Tool;
use super::journal::{Arguments, Entry, Kind, Outcome, RecordId};
use super::ledger::{self, Call};
use super::prepared::{Callee, Prepared};
use super::recorder::{Ending, Recorder, label};
use super::rules::{
    arg_exfiltration, arg_schema, capability_grant, rate_limit, resource_guard, secret_redaction,
    server_trust,
};
use super::sweep::{Sender, Sweep};
use super::{
    Action, Catalog, Engine, Finding, Memory, Reader, Scope, Ticket, Unproxied, Verdict, catalog,
};
use super::{masking, targets, texts};
use crate::frame::Json;
use crate::mcp::{Code, Message, Method, code};
use crate::policy::{Effect, Labels, Rule};

const NEED_DEFINITION: &[Rule] = &[
    Rule::ToolPoisoning,
    Rule::RugPull,
    Rule::Shadowing,
    Rule::HiddenInstructions,
    Rule::ArgSchema,
];

/// A client's request, with what the rules learn of it on the way.
pub(super) struct Request<'a> {
    pub(super) callee: Option<Callee<'a>>,
    pub(super) arguments: Option<Json<'a>>,
    pub(super) unproxied: Option<Unproxied>,
    pub(super) earlier: Option<&'a Ticket>,
    pub(super) effect: Effect,
    pub(super) labels: Labels,
    pub(super) reads_env: bool,
    /// Who gave the remembered answer that stands in for a question.
    pub(super) granted_by: Option<&'a str>,
}

/// The parts of an engine that a request changes.
pub(super) struct Parts<'e> {
    pub(super) reader: &'e mut Reader,
    pub(super) memory: &'e mut Memory,
    pub(super) recorder: &'e mut Recorder,
}

impl Engine {
    /// Judges a tool call or any other request. `earlier` is the ticket of the round that it continues.
    pub fn client_request<'f>(
        &mut self,
        scope: &Scope<'_>,
        catalog: &Catalog,
        message: Message<'f>,
        earlier: Option<&Ticket>,
    ) -> Verdict<'f, Ticket> {
        let (world, parts) = self.take_parts();
        let name = called_name(message);
        let tool = name.and_then(|name| catalog.tool(name));
        let unlisted =
            name.filter(|_| tool.is_none()).map(|name| (label(name), Prepared::default()));
        let callee = tool.map(|tool| Callee::listed(tool));
        let callee = callee.or(unlisted.as_ref().map(|(name, prepared)| Callee {
            name,
            tool: None,
            prepared,
        }));
        let mut case = Case::new(world, scope, message, callee.map(|callee| callee.name));
        let mut request = Request { earlier, ..Request::new(message, callee) };
        let (ending, settled) = parts.try_request(&mut case, &mut request);
        ending.verdict(scope, message, case.splice, |record| {
            request.ticket(message, tool, record, settled)
        })
    }

    /// Judges a client's notification, or its reply to a server's request.
    pub fn client_message<'f>(&mut self, scope: &Scope<'_>, message: Message<'f>) -> Verdict<'f> {
        let (world, parts) = self.take_parts();
        let mut case = Case::new(world, scope, message, None);
        capability_grant::check_method(&mut case, message.method_name(), Sender::Client);
        let sweep = parts.reader.sweep(&case, Sender::Client);
        let judged = sweep.and_then(|sweep| arg_exfiltration::check_message(&mut case, sweep));
        case.stop_clock(judged);
        let method = label(message.method_name());
        let entry = Entry::new(Kind::ClientMessage, &method, Outcome::Forwarded);
        parts.recorder.conclude(&case, entry, None, true).verdict(
            scope,
            message,
            case.splice,
            |_| (),
        )
    }

    pub(super) fn take_parts(&mut self) -> (&World, Parts<'_>) {
        self.begin();
        (
            &self.world,
            Parts {
                reader: &mut self.reader,
                memory: &mut self.memory,
                recorder: &mut self.recorder,
            },
        )
    }
}

pub(super) fn called_name(message: Message<'_>) -> Option<&str> {
    message.param("name").filter(|_| message.method() == Method::CallTool)?.as_str()
}

impl<'a> Request<'a> {
    pub(super) fn new(message: Message<'a>, callee: Option<Callee<'a>>) -> Self {
        Self {
            callee,
            arguments: texts::arguments(message),
            unproxied: None,
            earlier: None,
            effect: Effect::Read,
            labels: Labels::default(),
            reads_env: false,
            granted_by: None,
        }
    }

    /// The request as remembered answers know it.
    pub(super) fn call(&self, case: &Case<'a>) -> Call<'a> {
        Call {
            scope: case.scope,
            tool: case.tool.unwrap_or(case.message.method_name()),
            definition: self.callee.and_then(|callee| callee.tool).map(|tool| tool.digest),
            arguments: self.arguments,
        }
    }

    pub(super) fn ticket(
        &self,
        message: Message<'_>,
        tool: Option<&Arc<Tool>>,
        record: Option<RecordId>,
        settled: Settled,
    ) -> Ticket {
        let method = message.method();
        Ticket {
            method,
            first_page: method == Method::ListTools
                && message.param("cursor").is_none_or(Json::is_null),
            tool: tool.cloned(),
            unlisted: self
                .callee
                .filter(|_| tool.is_none())
                .map(|callee| label(callee.name).into()),
            record,
            reads_env: self.reads_env,
            approved: if let Settled::Approved(approved) = settled { Some(approved) } else { None },
        }
    }

    fn entry<'e>(&'e self, method: &'e str) -> Entry<'e> {
        let kind = if method == Method::CallTool.name() { Kind::Call } else { Kind::Request };
        let outcome = if self.unproxied.is_some() { Outcome::Decided } else { Outcome::Forwarded };
        let lacks_definition = self.callee.is_some_and(|callee| callee.tool.is_none());
        Entry {
            definition: self.callee.and_then(|callee| callee.digest()),
            effect: self.callee.map(|_| self.effect),
            not_inspected: if lacks_definition { NEED_DEFINITION } else { &[] },
            ..Entry::new(kind, method, outcome)
        }
    }
}

impl Parts<'_> {
    pub(super) fn try_request<'a>(
        self,
        case: &mut Case<'a>,
        request: &mut Request<'a>,
    ) -> (Ending, Settled) {
        let Self { reader, memory, recorder } = self;
        let method = case.message.method();
        admit(case, request, memory);
        let sweep = reader.sweep(case, Sender::Client);
        let judged = sweep.and_then(|sweep| inspect(case, request, sweep, memory));
        case.stop_clock(judged);

        // Arguments that were not swept may hold a secret, and are left out of the record.
        let masked = request
            .arguments
            .zip(sweep.ok())
            .map(|(arguments, sweep)| masking::for_record(arguments, sweep));
        let (call, earlier) =
            (request.call(case), request.earlier.and_then(|ticket| ticket.approved.as_ref()));
        let settled = asking::settle(
            case,
            call,
            masked.as_deref().unwrap_or(b"{}"),
            &*recorder.journal,
            earlier,
        );
        if method == Method::CallTool && case.passes() {
            rate_limit::count_call(case, request, &mut memory.counters);
        }
        if case.passes() {
            memory.flow.called(case, request);
        }

        let large = sweep.ok().and_then(|sweep| sweep.payload);
        let arguments = request.arguments.map(|arguments| Arguments {
            masked: masked.as_deref().unwrap_or(b"null"),
            digest: recorder
                .journal
                .keyed_digest(large.as_ref().map_or(arguments.raw(), |large| &large.digest)),
        });
        let name = if method == Method::Unknown {
            label(case.message.method_name())
        } else {
            Cow::Borrowed(method.name())
        };
        let approver = settled.approver().or(request.granted_by);
        let entry = Entry { arguments, approver, ..request.entry(&name) };
        (recorder.conclude(case, entry, settled.pending(), is_routine(method)), settled)
    }
}

/// The rules on who may ask for what.
fn admit<'a>(case: &mut Case<'a>, request: &mut Request<'a>, memory: &mut Memory) {
    let method = case.message.method();
    if acts(method) {
        case.findings.extend(ledger::stopped(case.ledger(), case.scope, case.tool));
    }
    if acts(method) && !request.unproxied.is_some_and(|how| how.built_in) {
        server_trust::check(case, &mut memory.trust);
    }
    if method != Method::CallTool {
        return capability_grant::check_method(case, case.message.method_name(), Sender::Client);
    }
    let Some(callee) = request.callee.filter(|_| request.arguments.is_none_or(Json::is_object))
    else {
        let why = "a call needs a string `name`, and `arguments` that are an object";
        return case
            .report(Finding::refusal(Code::InvalidInput, why).error_code(code::INVALID_PARAMS));
    };
    match callee.tool {
        Some(tool) => catalog::check_call(case.scope, tool, &mut case.findings),
        None if request.unproxied.is_some() => capability_grant::check_unpinned(case),
        None => {
            let unknown =
                Finding::new(Rule::CapabilityGrant, Action::Deny, "the server lists no such tool");
            case.findings.push(unknown.code(Code::InvalidInput).error_code(code::INVALID_PARAMS));
        }
    }
    capability_grant::check_call(case, request, callee);
    rate_limit::check_totals(case, &mut memory.counters);
}

/// The rules on what a request holds.
fn inspect<'a>(
    case: &mut Case<'a>,
    request: &mut Request<'a>,
    sweep: &Sweep,
    memory: &mut Memory,
) -> Result<(), Overrun> {
    arg_exfiltration::check_request(case, request, sweep, &memory.handles)?;
    targets::each_target(case, &mut |case, target| {
        request.reads_env |= arg_exfiltration::check_target(case, target)?;
        resource_guard::check(case, target, request.effect)
    })?;
    secret_redaction::refuse_masks(case)?;
    memory.flow.check(case, request);
    match request.callee.and_then(|callee| callee.tool) {
        Some(tool) => arg_schema::check(case, tool, request.arguments),
        None => Ok(()),
    }
}

/// Whether a request makes a server do something. The others keep a session alive, and a stop or an
/// untrusted server leaves them be, so that the client can still be told why its calls fail.
fn acts(method: Method) -> bool {
    use Method::*;
    matches!(
        method,
        CallTool | GetPrompt | ReadResource | Subscribe | Complete | UpdateTask | Unknown
    )
}

/// Requests that come too often, and say too little, to be recorded when they are clean.
fn is_routine(method: Method) -> bool {
    matches!(method, Method::Ping | Method::Complete | Method::SetLevel | Method::GetTask)
}
