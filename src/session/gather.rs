//! A modern server's `input_required` for a legacy client: the gateway puts each request to the
//! client, and sends the call again with the answers.

use super::asks::Topic;
use super::open::{Open, Purpose};
use super::rounds::with_round;
use super::translate::{self, changed};
use super::{Context, Parked, Route, Session};
use crate::engine::Cleared;
use crate::frame::{Json, OwnedFrame, Surrogates};
use crate::mcp::{Code, Executed, Id, Message, Method, Refusal};

const MAX_ROUNDS: u8 = 32;
const MAX_INPUTS: usize = 32;

pub(super) struct Gathering {
    request: Parked,
    state: Option<Vec<u8>>,
    inputs: Vec<Input>,
}

struct Input {
    key: String,
    ask: u64,
    response: Option<Vec<u8>>,
}

impl Gathering {
    pub(super) fn route(&self) -> Route {
        self.request.route
    }
}

impl Session {
    pub(super) fn gather(&mut self, cx: &mut Context<'_>, open: Open, cleared: Cleared<'_>) {
        let Purpose::Relay(relay) = open.purpose else { return };
        let frame = translate::settled(cleared).ok();
        let result = frame.as_ref().and_then(|frame| frame.root().get("result"));
        let wanted: Vec<_> = result
            .and_then(|result| result.get("inputRequests"))
            .into_iter()
            .flat_map(Json::members)
            .collect();
        let method_of =
            |input: Json<'_>| Method::from_name(input.str_at("method").unwrap_or_default());
        let feasible = wanted.len() <= MAX_INPUTS
            && wanted.iter().all(|(_, input)| method_of(*input).client_capability().is_some());
        let Some(mut request) =
            relay.original.filter(|original| feasible && original.history.rounds < MAX_ROUNDS)
        else {
            let refusal = self.unfinished(
                cx,
                relay.route,
                open.ticket.method(),
                "the server asked for more or other input than can be given",
            );
            return cx.outbox.refuse(relay.route, &relay.id, relay.era, &refusal);
        };
        request.history.rounds += 1;
        request.earlier = Some(open.ticket);
        let inputs = wanted.into_iter().map(|(key, input)| {
            // A legacy elicitation that opens a URL needs an id that no other has had.
            let id = input.dig(&["params", "url"]).map(|_| Id::string(&self.rounds.new_key()));
            let params =
                changed(input.get("params"), &[("elicitationId", id.as_ref().map(Id::as_bytes))]);
            let method = method_of(input);
            let ask = self.ask(
                cx,
                relay.route,
                Topic::Input(method),
                method,
                &String::from_utf8_lossy(&params),
            );
            Input { key: key.to_owned(), ask, response: None }
        });
        let state =
            result.and_then(|result| result.get("requestState")).map(|state| state.raw().to_vec());
        let gathering = Gathering { request: *request, state, inputs: inputs.collect() };
        self.retry_or_keep(cx, gathering);
    }

    /// The client's result for the request `ask`; `None` if it gave none. It is judged with the retry.
    pub(super) fn take_input(&mut self, cx: &mut Context<'_>, ask: u64, result: Option<Json<'_>>) {
        let position = self
            .gatherings
            .iter()
            .position(|gathering| gathering.inputs.iter().any(|input| input.ask == ask));
        let Some(mut gathering) = position.map(|position| self.gatherings.swap_remove(position))
        else {
            return;
        };
        let Some((input, result)) =
            gathering.inputs.iter_mut().find(|input| input.ask == ask).zip(result)
        else {
            return self.fail_gathering(
                cx,
                &gathering,
                "the client did not give the input that the server asked for",
            );
        };
        input.response = Some(result.raw().to_vec());
        self.retry_or_keep(cx, gathering);
    }

    fn retry_or_keep(&mut self, cx: &mut Context<'_>, mut gathering: Gathering) {
        if gathering.inputs.iter().any(|input| input.response.is_none()) {
            return self.gatherings.push(gathering);
        }
        let members: Vec<_> = gathering
            .inputs
            .iter()
            .map(|input| (input.key.as_str(), input.response.as_deref()))
            .collect();
        let responses = (!members.is_empty()).then(|| changed(None, &members));
        let frame =
            OwnedFrame::scan(std::mem::take(&mut gathering.request.bytes), Surrogates::Refuse).ok();
        if let Some(request) = frame.as_ref().and_then(|frame| Message::parse(frame.root()).ok()) {
            gathering.request.bytes =
                with_round(&request, responses.as_deref(), gathering.state.as_deref());
        }
        self.resume(cx, gathering.request);
    }

    fn fail_gathering(&mut self, cx: &mut Context<'_>, gathering: &Gathering, why: &str) {
        self.withdraw_inputs(cx, gathering);
        let refusal = self.unfinished(cx, gathering.route(), gathering.request.method, why);
        gathering.request.refuse(cx.outbox, &refusal);
    }

    pub(super) fn fail_gatherings(
        &mut self,
        cx: &mut Context<'_>,
        chosen: impl Fn(Route) -> bool,
        why: &str,
    ) {
        for gathering in self
            .gatherings
            .extract_if(.., |gathering| chosen(gathering.route()))
            .collect::<Vec<_>>()
        {
            self.fail_gathering(cx, &gathering, why);
        }
    }

    pub(super) fn cancel_gatherings(
        &mut self,
        cx: &mut Context<'_>,
        chosen: impl Fn(Route, &Id) -> bool,
    ) {
        let is_chosen = |gathering: &mut Gathering| {
            gathering.request.id.as_ref().is_some_and(|id| chosen(gathering.route(), id))
        };
        for gathering in self.gatherings.extract_if(.., is_chosen).collect::<Vec<_>>() {
            self.withdraw_inputs(cx, &gathering);
            cx.outbox.accept(gathering.route());
        }
    }

    fn withdraw_inputs(&mut self, cx: &mut Context<'_>, gathering: &Gathering) {
        for input in &gathering.inputs {
            self.withdraw_ask(cx, input.ask, "The call that needed this has ended.");
        }
    }

    fn unfinished(&self, cx: &mut Context<'_>, route: Route, method: Method, why: &str) -> Refusal {
        let refusal = cx.engine.refuse(
            &self.parties.scope(cx, route.client),
            method.name(),
            Code::InvalidInput,
            why,
        );
        Refusal { executed: Executed::Unknown, ..refusal }
    }
}
