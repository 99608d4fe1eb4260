//! What servers send: results, errors, their own requests and notifications.

use super::budget::Overrun;
use super::case::Case;
use super::catalog::{self, Inspection};
use super::journal::{Arguments, Entry, Kind, Outcome};
use super::ledger::{self, Call};
use super::outbound::Parts;
use super::recorder::label;
use super::rules::result_injection::{self, Remedy};
use super::rules::{capability_grant, listing, rate_limit, secret_redaction};
use super::sweep::{Sender, Sweep};
use super::{Catalog, Engine, Memory, Scope, Ticket, Verdict};
use super::{asking, masking};
use crate::frame::Json;
use crate::mcp::{Message, Method, Shape, code};

impl Engine {
    /// Judges the result or error that answers the request of `ticket`.
    pub fn server_reply<'f>(
        &mut self,
        scope: &Scope<'_>,
        catalog: &mut Catalog,
        ticket: &Ticket,
        message: Message<'f>,
    ) -> Verdict<'f> {
        let (world, Parts { reader, memory, recorder }) = self.take_parts();
        let mut case = Case::new(world, scope, message, ticket.tool_name());
        let list = message.result().and_then(|result| result.get(ticket.method.list_member()?));
        case.budget.extend(list.map_or(0, Json::len));
        let (asked_method, asked) = check_asks(&mut case, message).unzip();
        let sweep = reader.sweep(&case, Sender::Server);
        let judged = sweep.and_then(|sweep| {
            inspect_reply(&mut case, catalog, ticket, sweep, memory)?;
            memory.flow.observe(&mut case, ticket.method, sweep)
        });
        case.stop_clock(judged);

        let settled = ask_about(&mut case, asked_method, asked, sweep, recorder.journal.as_ref());
        let result = sweep.ok().and_then(|sweep| sweep.payload);
        if ticket.method == Method::CallTool && case.passes() {
            rate_limit::count_output(&case, &mut memory.counters);
        }
        let failed = message
            .result()
            .is_none_or(|result| result.get("isError").and_then(Json::as_bool) == Some(true));
        let outcome = if failed { Outcome::Failed } else { Outcome::Succeeded };
        let entry = Entry { result, approver: settled.approver(), ..ticket.entry(outcome) };
        let ending = recorder.conclude(&case, entry, settled.pending(), ticket.record.is_none());
        ending.verdict(scope, message, case.splice, |_| ())
    }

    /// Judges a server's own request or notification.
    pub fn server_message<'f>(&mut self, scope: &Scope<'_>, message: Message<'f>) -> Verdict<'f> {
        self.server_message_about(scope, None, message)
    }

    /// The same for one that may carry the result of a `call`, as news of a task does.
    pub fn server_message_about<'f>(
        &mut self,
        scope: &Scope<'_>,
        call: Option<&Ticket>,
        message: Message<'f>,
    ) -> Verdict<'f> {
        let (world, Parts { reader, memory, recorder }) = self.take_parts();
        let mut case = Case::new(world, scope, message, call.and_then(Ticket::tool_name));
        let is_request = message.shape() == Shape::Request;
        let is_routine = !is_request
            || matches!(message.method(), Method::Ping | Method::ListRoots | Method::GetTask);
        if !is_routine {
            case.findings.extend(ledger::stopped(case.ledger(), scope, None));
        }
        capability_grant::check_method(&mut case, message.method_name(), Sender::Server);
        check_inputs(&mut case, message.param("inputRequests"));
        let sweep = reader.sweep(&case, Sender::Server);
        let judged = sweep.and_then(|sweep| {
            secret_redaction::redact(&mut case, sweep, call, &mut memory.handles)?;
            let remedy = if is_request { Remedy::Refuse } else { Remedy::DropText };
            result_injection::check(&mut case, sweep, remedy, None)?;
            call.map_or(Ok(()), |call| memory.flow.observe(&mut case, call.method, sweep))
        });
        case.stop_clock(judged);

        let (method, params) =
            (label(message.method_name()), message.params().filter(|_| is_request));
        let settled = ask_about(
            &mut case,
            Some(&*method).filter(|_| is_request),
            params,
            sweep,
            recorder.journal.as_ref(),
        );
        let masked = params
            .zip(sweep.ok())
            .map(|(params, sweep)| (params, masking::for_record(params, sweep)));
        let arguments = masked.as_ref().map(|(params, masked)| Arguments {
            masked,
            digest: recorder.journal.keyed_digest(params.raw()),
        });
        let entry = Entry {
            arguments,
            approver: settled.approver(),
            ..Entry::new(Kind::ServerMessage, &method, Outcome::Forwarded)
        };
        recorder.conclude(&case, entry, settled.pending(), is_routine).verdict(
            scope,
            message,
            case.splice,
            |_| (),
        )
    }
}

fn inspect_reply(
    case: &mut Case<'_>,
    catalog: &mut Catalog,
    ticket: &Ticket,
    sweep: &Sweep,
    memory: &mut Memory,
) -> Result<(), Overrun> {
    secret_redaction::redact(case, sweep, Some(ticket), &mut memory.handles)?;
    let Some(result) = case.message.result() else {
        return result_injection::check(case, sweep, Remedy::Refuse, None);
    };
    let Case { scope, world, budget, splice, findings, .. } = case;
    let inspection = Inspection { scope, ledger: &*world.ledger, clock: &*world.clock };
    // Definitions have a budget each, and rules of their own that know a quoted example from an order.
    let (remedy, judged_apart) = match ticket.method {
        Method::ListTools => {
            let hidden = |tool: &_| capability_grant::hiding(scope, tool).is_some();
            budget.outside(|| {
                catalog.list_page(inspection, ticket.first_page, result, &hidden, splice, findings)
            });
            (Remedy::DropText, result.get("tools"))
        }
        Method::Initialize | Method::Discover => {
            budget.outside(|| catalog::check_instructions(inspection, result, splice, findings));
            (Remedy::DropText, result.get("instructions"))
        }
        method => match listing::entries(method, result) {
            Some(entries) => {
                listing::filter(case, sweep, entries, method)?;
                (Remedy::DropText, Some(entries))
            }
            None => (Remedy::Refuse, None),
        },
    };
    result_injection::check(case, sweep, remedy, judged_apart)
}

/// A reply can hold requests to the client, and `methods` applies to those too: `inputRequests`, and
/// the error that has a legacy client open a URL. Gives what a person would be asked about.
fn check_asks<'f>(case: &mut Case<'_>, reply: Message<'f>) -> Option<(&'f str, Json<'f>)> {
    if reply.error_code() == Some(code::URL_ELICITATION_REQUIRED) {
        capability_grant::check_method(case, Method::Elicit.name(), Sender::Server);
        return Some((Method::Elicit.name(), reply.error()?));
    }
    let inputs = reply.result()?.get("inputRequests");
    check_inputs(case, inputs);
    asked_method(inputs).zip(inputs)
}

fn check_inputs(case: &mut Case<'_>, inputs: Option<Json<'_>>) {
    for (_, input) in inputs.into_iter().flat_map(Json::members) {
        // A client that matches keys whatever their case would read another method than the one judged.
        let has_twin = input.members().any(|(key, _)| crate::frame::is_case_variant(key, "method"));
        let method = input.str_at("method").filter(|_| !has_twin);
        capability_grant::check_method(case, method.unwrap_or("unknown"), Sender::Server);
    }
}

/// The method that a person is asked about, for requests inside a result.
fn asked_method(inputs: Option<Json<'_>>) -> Option<&str> {
    let mut methods = inputs?.members().filter_map(|(_, input)| input.str_at("method"));
    let first = methods.next()?;
    Some(if methods.all(|method| method == first) {
        Method::from_name(first).name()
    } else {
        "input_required"
    })
}

fn ask_about(
    case: &mut Case<'_>,
    method: Option<&str>,
    params: Option<Json<'_>>,
    sweep: Result<&Sweep, Overrun>,
    journal: &dyn super::journal::Journal,
) -> asking::Settled {
    let (Some(method), Ok(sweep)) = (method, sweep) else { return asking::Settled::NotAsked };
    let masked = params.map(|params| masking::for_record(params, sweep));
    let call = Call { scope: case.scope, tool: method, definition: None, arguments: params };
    asking::settle(case, call, masked.as_deref().unwrap_or(b"{}"), journal, None)
}
