//! A legacy server's requests for a modern client, which is sent away with `input_required` while
//! its call stays open at the server.

use std::time::Instant;

use super::open::{Open, Token};
use super::rounds::require_input;
use super::translate::{self, changed};
use super::{ClientKey, Context, Incoming, Session};
use crate::engine::Cleared;
use crate::frame::{Json, OwnedFrame, Surrogates};
use crate::mcp::{Code, Era, Form, Id, Message, Method, Refusal, code, compose, meta};

/// A request that the client has yet to answer.
pub(super) struct Input {
    pub(super) client: ClientKey,
    pub(super) server_id: Id,
    key: String,
    method: Method,
    /// The part of the method's capability that it needs, if more than the least.
    feature: Option<&'static str>,
    /// The cleared parameters.
    params: String,
    /// The call that it has been offered with.
    call: Option<u64>,
    since: Instant,
}

impl Input {
    /// Whether a client with these capabilities may be asked for it.
    fn fits(&self, declared: Json<'_>) -> bool {
        let capability = self.method.client_capability().and_then(|name| declared.get(name));
        capability.is_some_and(|has| self.feature.is_none_or(|name| has.get(name).is_some()))
    }
}

/// A call whose client has been sent away for input.
pub(super) struct Away {
    state: String,
    /// The server's reply, if it has come meanwhile.
    reply: Option<Vec<u8>>,
}

impl Session {
    /// A legacy server's cleared request for a modern client.
    pub(super) fn queue_input(
        &mut self,
        cx: &mut Context<'_>,
        client: ClientKey,
        parent: Option<u64>,
        server_id: Id,
        cleared: Cleared<'_>,
    ) {
        let method = cleared.message().method();
        let call = self.parent_of(parent, |open, relay| {
            open.ticket.method().may_need_input() && relay.away.is_none()
        });
        let call = call
            .or_else(|| self.parent_of(parent, |open, _| open.ticket.method().may_need_input()));
        // Servers ask for roots as soon as they start, so that request waits for the first call.
        if method.client_capability().is_none() || (call.is_none() && method != Method::ListRoots) {
            return self.refuse_server(
                cx,
                &server_id,
                method,
                "the client can be asked only for input to one of its open calls",
            );
        }
        let feature =
            ["url", "tools"].into_iter().find(|name| cleared.message().param(name).is_some());
        let params = translate::settled(cleared).ok();
        let params = changed(
            params.as_ref().and_then(|frame| frame.root().get("params")),
            &[("task", None), ("elicitationId", None)],
        );
        let (key, params) = (self.rounds.new_key(), String::from_utf8_lossy(&params).into_owned());
        self.inputs.push(Input {
            client,
            server_id,
            key,
            method,
            feature,
            params,
            call: None,
            since: cx.now,
        });
        if let Some(call) = call {
            self.offer_inputs(cx, call);
        }
    }

    /// Sends the client of the open call `call` away for whatever the server has asked.
    pub(super) fn offer_inputs(&mut self, cx: &mut Context<'_>, call: u64) {
        let open = self.open.get(&call).filter(|open| open.ticket.method().may_need_input());
        let Some(relay) = open
            .and_then(Open::relay)
            .filter(|relay| relay.away.is_none() && !self.inputs.is_empty())
        else {
            return;
        };
        let (route, id) = (relay.route, relay.id.clone());
        let original = relay
            .original
            .as_ref()
            .and_then(|original| OwnedFrame::scan(original.bytes.clone(), Surrogates::Refuse).ok());
        let declared = original
            .as_ref()
            .and_then(|frame| frame.root().dig(&["params", "_meta", meta::CLIENT_CAPABILITIES]));
        let is_due = |input: &Input| {
            input.client == route.client && input.call.is_none_or(|offered| offered == call)
        };
        let undeclared = |input: &Input| !declared.is_some_and(|declared| input.fits(declared));
        let refusal = Refusal {
            form: Form::Error(code::METHOD_NOT_FOUND),
            ..Refusal::new(Code::PermissionDenied, "The client has not declared this capability.")
        };
        self.refuse_inputs(cx, |input| is_due(input) && undeclared(input), &refusal);
        let mut members = Vec::new();
        for input in self.inputs.iter_mut().filter(|input| is_due(input)) {
            input.call = Some(call);
            members.push(format!(
                r#""{}":{{"method":"{}","params":{}}}"#,
                input.key,
                input.method.name(),
                input.params
            ));
        }
        if let Some(relay) =
            self.open.get_mut(&call).and_then(Open::relay_mut).filter(|_| !members.is_empty())
        {
            let state = self.rounds.new_state();
            require_input(cx, route, &id, &members.join(","), &state, Some(self.key));
            relay.away = Some(Box::new(Away { state, reply: None }));
            if let Some(original) = &mut relay.original {
                original.history.answered = true;
            }
        }
    }

    /// Keeps the reply to a call whose client is away, and says whether it did.
    #[inline]
    pub(super) fn keep_reply(&mut self, id: u64, reply: &Message<'_>) -> bool {
        let away = self.open.get_mut(&id).and_then(|open| open.relay_mut()?.away.as_mut());
        away.map(|away| away.reply.get_or_insert_with(|| reply.root().raw().to_vec())).is_some()
    }

    /// Takes a client back from fetching input, and says whether `state` was known.
    pub(super) fn take_return(
        &mut self,
        cx: &mut Context<'_>,
        retry: &Incoming<'_>,
        state: &str,
    ) -> bool {
        let (client, message) = (retry.route.client, &retry.message);
        let found = self.relays().find(|(_, open, relay)| {
            let same_request = || {
                relay
                    .original
                    .as_ref()
                    .is_some_and(|original| is_same_request(&original.bytes, message))
            };
            open.client == client
                && relay.away.as_ref().is_some_and(|away| away.state == state)
                && same_request()
        });
        let Some(call) = found.map(|(id, ..)| id) else { return false };
        let Some(relay) = self.open.get_mut(&call).and_then(Open::relay_mut) else { return false };
        let reply = relay.away.take().and_then(|away| away.reply);
        (relay.route, relay.id) = (retry.route, retry.id());
        relay.token = relay
            .token
            .take()
            .zip(message.meta("progressToken").and_then(Id::of))
            .map(|(old, client)| Token { client, ..old });
        let response_to = |input: &Input| {
            message.param("inputResponses")?.get(&input.key).filter(|_| input.call == Some(call))
        };
        for input in
            self.inputs.extract_if(.., |input| response_to(input).is_some()).collect::<Vec<_>>()
        {
            self.pass_input(cx, &input, response_to(&input));
        }
        match reply {
            Some(reply) => self.resume_server(cx, None, reply),
            None => self.offer_inputs(cx, call),
        }
        true
    }

    fn pass_input(&mut self, cx: &mut Context<'_>, input: &Input, response: Option<Json<'_>>) {
        let Some(response) = response else { return };
        if input.method == Method::ListRoots {
            self.parties.member_mut(input.client).learn_roots(response);
        }
        cx.restart();
        let frame =
            OwnedFrame::scan(compose::result(&input.server_id, response), Surrogates::Refuse).ok();
        match frame.as_ref().and_then(|frame| Message::parse(frame.root()).ok()) {
            Some(reply) => self.answer_server(cx, input.client, &input.server_id, reply),
            None => self.refuse_server(
                cx,
                &input.server_id,
                input.method,
                "the client's answer is malformed",
            ),
        }
    }

    pub(super) fn refuse_inputs(
        &mut self,
        cx: &mut Context<'_>,
        chosen: impl Fn(&Input) -> bool,
        refusal: &Refusal,
    ) {
        for input in self.inputs.extract_if(.., |input| chosen(input)).collect::<Vec<_>>() {
            self.send_notice(cx, None, refusal.reply(&input.server_id, Era::Legacy));
        }
    }

    /// Refuses inputs whose call has ended, or that no call came for.
    pub(super) fn expire_inputs(&mut self, cx: &mut Context<'_>) {
        if self.inputs.is_empty() {
            return;
        }
        let (calls, now, timeout) = (
            self.open.keys().copied().collect::<Vec<_>>(),
            cx.now,
            cx.policy.limits.request_timeout,
        );
        let is_over = |input: &Input| {
            input.since + timeout <= now || input.call.is_some_and(|call| !calls.contains(&call))
        };
        self.refuse_inputs(
            cx,
            is_over,
            &Refusal::new(Code::UpstreamUnavailable, "Ravelin got no answer from the client."),
        );
    }
}

/// Whether a retry asks for what the server is already doing.
fn is_same_request(original: &[u8], retry: &Message<'_>) -> bool {
    let frame = OwnedFrame::scan(original.to_vec(), Surrogates::Refuse).ok();
    frame.as_ref().and_then(|frame| Message::parse(frame.root()).ok()).is_some_and(|original| {
        let same = |name| {
            original.param(name).map(Json::to_value) == retry.param(name).map(Json::to_value)
        };
        original.method() == retry.method() && ["name", "arguments", "uri"].into_iter().all(same)
    })
}
