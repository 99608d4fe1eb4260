//! Requests of modern clients that take several rounds, and the states that tie the rounds together.

use std::collections::VecDeque;

use sha2::{Digest, Sha256};

use super::open::Open;
use super::translate::changed;
use super::{Action, ClientKey, Context, Delivery, Incoming, Route, Session, SessionKey, Status};
use crate::engine::{Cleared, Ticket};
use crate::frame::{Json, Splice};
use crate::mcp::{Code, Era, Executed, Form, Id, Message, Method, Refusal, code, compose};

/// Starts every `requestState` and input key of the gateway's own. No server may use it.
pub const RESERVED: &str = "ravelin-";
/// The parameters in which one round differs from the last.
pub(super) const MEMBERS: [&str; 2] = ["inputResponses", "requestState"];
/// Past this many, an approved request's next round is simply asked about again.
const MAX_UNFINISHED: usize = 64;

pub(super) struct Rounds {
    secret: [u8; 32],
    count: u64,
    /// Requests to which a modern server has said `input_required`.
    unfinished: VecDeque<Unfinished>,
}

struct Unfinished {
    client: ClientKey,
    state: Option<String>,
    ticket: Ticket,
}

impl Rounds {
    pub(super) fn new(secret: [u8; 32]) -> Self {
        Self { secret, count: 0, unfinished: VecDeque::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.unfinished.len()
    }

    pub(super) fn new_key(&mut self) -> String {
        self.count += 1;
        format!("{RESERVED}{}", self.count)
    }

    pub(super) fn new_state(&mut self) -> String {
        self.count += 1;
        let digest = Sha256::new()
            .chain_update(self.secret)
            .chain_update(self.count.to_le_bytes())
            .finalize();
        format!("{RESERVED}{}", const_hex::encode(digest))
    }
}

/// Answers a request with `input_required`. `inputs` are the members of `inputRequests`.
pub(super) fn require_input(
    cx: &mut Context<'_>,
    route: Route,
    id: &Id,
    inputs: &str,
    state: &str,
    from: Option<SessionKey>,
) {
    let result = format!(
        r#"{{"resultType":"input_required","inputRequests":{{{inputs}}},"requestState":"{state}"}}"#
    );
    let action = Action::Deliver {
        route,
        delivery: Delivery::Reply(Status::Ok),
        method: Method::CallTool,
        from,
    };
    cx.outbox.push(action, compose::result(id, result));
}

/// `request` with this `inputResponses` and `requestState`.
pub(super) fn with_round(
    request: &Message<'_>,
    responses: Option<&[u8]>,
    state: Option<&[u8]>,
) -> Vec<u8> {
    let [responses_member, state_member] = MEMBERS;
    let params = changed(request.params(), &[(responses_member, responses), (state_member, state)]);
    let mut splice = Splice::default();
    splice.set_members(request.root(), &[("params", Some(&params))]);
    splice.apply(request.root())
}

impl Session {
    /// A modern request that may be a first round or a later one.
    pub(super) fn take_round(&mut self, cx: &mut Context<'_>, request: Incoming<'_>) {
        let state = request.message.param("requestState").and_then(Json::as_str);
        if let Some(state) = state.filter(|state| state.starts_with(RESERVED)) {
            if !self.take_questioned(cx, &request, state) && !self.take_return(cx, &request, state)
            {
                let message = "Ravelin does not know this `requestState`: it has expired, was used, or came with other arguments.";
                let form = Form::Error(code::INVALID_PARAMS);
                let refusal = Refusal {
                    executed: Executed::Unknown,
                    form,
                    ..Refusal::new(Code::InvalidInput, message)
                };
                cx.outbox.refuse(request.route, &request.id(), request.era, &refusal);
            }
            return;
        }
        let continues = state.is_some() || request.message.param("inputResponses").is_some();
        let unfinished = &mut self.rounds.unfinished;
        let matches = |round: &Unfinished| {
            continues && round.client == request.route.client && round.state.as_deref() == state
        };
        let position = unfinished.iter().position(matches);
        let earlier = position.and_then(|position| unfinished.remove(position));
        self.relay(
            cx,
            Incoming {
                earlier: earlier.as_ref().map(|round| &round.ticket).or(request.earlier),
                ..request
            },
        );
    }

    /// A server's `input_required` result.
    pub(super) fn take_input_required(
        &mut self,
        cx: &mut Context<'_>,
        open: Open,
        cleared: Cleared<'_>,
    ) {
        let (Some(relay), Some(result)) = (open.relay(), cleared.message().result()) else {
            return;
        };
        let state = result.str_at("requestState");
        let keys =
            result.get("inputRequests").into_iter().flat_map(Json::members).map(|(key, _)| key);
        if self.link.era() != Some(Era::Modern)
            || keys.chain(state).any(|text| text.starts_with(RESERVED))
        {
            let why = "the server asked for input in a way that only the gateway may";
            let refusal = cx.engine.refuse(
                &self.parties.scope(cx, open.client),
                open.ticket.method().name(),
                Code::InvalidInput,
                why,
            );
            return cx.outbox.refuse(
                relay.route,
                &relay.id,
                relay.era,
                &Refusal { executed: Executed::Unknown, ..refusal },
            );
        }
        if relay.era == Era::Legacy {
            return self.gather(cx, open, cleared);
        }
        let round = Unfinished {
            client: open.client,
            state: state.map(str::to_owned),
            ticket: open.ticket.clone(),
        };
        self.rounds.unfinished.truncate(MAX_UNFINISHED - 1);
        self.rounds.unfinished.push_front(round);
        self.deliver_reply(cx, relay, open.ticket.method(), cleared);
    }
}
