//! What a client's message leads to.

use super::logs::Level;
use super::open::{Open, Purpose, Relay, Token};
use super::parties::Declared;
use super::{
    Context, Delivery, Incoming, Mirrors, Outgoing, Session, Status, Transport, headers, translate,
};
use crate::detect;
use crate::engine::{Cleared, Ticket, Verdict};
use crate::frame::Json;
use crate::mcp::{Code, Era, Form, Id, Message, Method, Refusal, Shape, code, compose, meta};

impl Session {
    /// Takes a client's message. Ending the stream of one that is no request is left to the caller.
    #[inline]
    pub fn handle_client(&mut self, cx: &mut Context<'_>, incoming: Incoming<'_>) {
        if let Some(tap) = &self.tap {
            tap.client_said(self.key, incoming.route.client, incoming.message.root());
        }
        let limit = cx.policy.limits.open_requests;
        if incoming.message.shape() == Shape::Request && self.load(incoming.route.client) >= limit {
            let why = format!("{limit} requests are already open (`limits.open_requests`)");
            return self.refuse(cx, &incoming, Code::ResourceLimit, &why);
        }
        self.dispatch(cx, incoming);
    }

    pub(super) fn dispatch(&mut self, cx: &mut Context<'_>, incoming: Incoming<'_>) {
        match incoming.message.shape() {
            Shape::Request => self.take_request(cx, incoming),
            Shape::Notification => self.take_notification(cx, incoming),
            Shape::Result | Shape::Error => self.take_answer(cx, incoming),
        }
    }

    fn take_request(&mut self, cx: &mut Context<'_>, request: Incoming<'_>) {
        let method = request.message.method();
        if method == Method::Initialize {
            self.welcome(&request);
        }
        let server_era = match (method, self.link.era()) {
            (Method::Ping, None | Some(Era::Modern)) => return answer_empty(cx, &request),
            (_, None) => return self.wait_for_server(cx, &request),
            (_, Some(era)) => era,
        };
        let crossing = request.era != server_era;
        match method {
            Method::CallTool => self.take_call(cx, request),
            Method::Initialize => self.greet(cx, &request),
            Method::Discover if crossing || request.history.waited_for_server => {
                self.greet(cx, &request)
            }
            Method::Listen | Method::Subscribe | Method::Unsubscribe => {
                self.take_subscription(cx, request)
            }
            Method::SetLevel => self.take_level(cx, request),
            _ if method.is_from_server() || (method.is_about_tasks() && crossing) => {
                self.refuse_as(
                    cx,
                    &request,
                    code::METHOD_NOT_FOUND,
                    "the server does not offer this method to this client",
                );
            }
            _ if method.is_about_tasks() => self.take_task_request(cx, request),
            _ => self.continue_or_relay(cx, request),
        }
    }

    fn take_call(&mut self, cx: &mut Context<'_>, call: Incoming<'_>) {
        let tool = call
            .message
            .param("name")
            .and_then(Json::as_str)
            .and_then(|name| self.catalog.tool(name));
        let (known, arguments) = (tool.is_some(), call.message.param("arguments"));
        let mismatch = tool
            .zip(call.headers)
            .is_some_and(|(tool, sent)| !headers::agree(tool, arguments, sent));
        if call.history.waited_for_list && self.is_listing() || self.awaits_roots(call.route.client)
        {
            self.wait(cx, &call);
            return;
        }
        if self.list_first(cx, &call, known) {
            return;
        }
        if mismatch {
            let why =
                "an Mcp-Param header is missing or differs from the body; list the tools again";
            return self.refuse_as(cx, &call, code::HEADER_MISMATCH, why);
        }
        self.continue_or_relay(cx, call);
    }

    /// A modern request may be the next round of an earlier one.
    fn continue_or_relay(&mut self, cx: &mut Context<'_>, request: Incoming<'_>) {
        if request.era == Era::Modern && request.message.method().may_need_input() {
            self.take_round(cx, request);
        } else {
            self.relay(cx, request);
        }
    }

    /// Judges a request and sends it on if it is allowed.
    pub(super) fn relay(&mut self, cx: &mut Context<'_>, request: Incoming<'_>) {
        if let Some((cleared, ticket)) = self.judge_request(cx, &request) {
            self.forward(cx, &request, cleared, ticket);
        }
    }

    /// Gives `None` when the request has been refused or held.
    #[inline]
    pub(super) fn judge_request<'f>(
        &mut self,
        cx: &mut Context<'_>,
        request: &Incoming<'f>,
    ) -> Option<(Cleared<'f>, Ticket)> {
        let scope = self.parties.scope(cx, request.route.client);
        match cx.engine.client_request(&scope, &self.catalog, request.message, request.earlier) {
            Verdict::Allow(cleared, ticket) => return Some((cleared, ticket)),
            Verdict::Ask(held) => self.hold_request(cx, request, held),
            Verdict::Deny(mut refusal) => {
                // A call that asks for a task can be answered only with one, or with an error.
                if refusal.form == Form::ToolError && request.message.param("task").is_some() {
                    refusal.form = Form::Error(code::INVALID_PARAMS);
                }
                cx.outbox.refuse(request.route, &request.id(), request.era, &refusal);
            }
        }
        None
    }

    pub(super) fn forward(
        &mut self,
        cx: &mut Context<'_>,
        request: &Incoming<'_>,
        mut cleared: Cleared<'_>,
        ticket: Ticket,
    ) {
        let (message, client) = (request.message, request.route.client);
        let server_era = self.link.era().unwrap_or(request.era);
        let level = (request.era == Era::Modern)
            .then(|| Level::of(message.meta(meta::LOG_LEVEL)?))
            .flatten();
        if request.era == Era::Modern {
            self.narrow_offer(cx, client, &mut cleared, server_era);
            self.lower_server_level(cx, client, level);
        }
        let id = self.next_id();
        if let Some(own) = message.id() {
            cleared.splice_mut().replace(own.span(), itoa::Buffer::new().format(id).as_bytes());
        }
        let token = self.translate_token(id, &mut cleared);
        let outgoing = match (request.era, server_era) {
            (Era::Modern, Era::Legacy) => translate::request_for_legacy(cleared),
            (Era::Legacy, Era::Modern) => {
                translate::request_for_modern(cleared, &self.modern_envelope(cx, client))
            }
            _ => Outgoing::Judged(cleared),
        };
        // An HTTP session may turn out to have expired, and across eras a request takes rounds.
        let may_expire = server_era == Era::Legacy && self.transport == Transport::Http;
        let takes_rounds = request.era != server_era && message.method().may_need_input();
        let original = (may_expire || takes_rounds).then(|| Box::new(request.park()));
        let relay = Relay {
            route: request.route,
            id: request.id(),
            era: request.era,
            token,
            level,
            original,
            away: None,
        };
        let mirrors = self.mirror(request, server_era);
        self.send_request(
            cx,
            id,
            Open { client, ticket, since: cx.now, purpose: Purpose::Relay(relay) },
            mirrors,
            outgoing,
        );
        if takes_rounds {
            self.offer_inputs(cx, id);
        }
    }

    /// The client's progress token is kept unless the server could confuse it with another's.
    fn translate_token(&self, id: u64, cleared: &mut Cleared<'_>) -> Option<Token> {
        let written = cleared.message().meta("progressToken")?;
        let client = Id::of(written)?;
        let taken = || {
            self.relays().any(|(_, _, relay)| {
                relay.token.as_ref().is_some_and(|token| token.server == client)
            })
        };
        if !self.shared && !taken() {
            return Some(Token { server: client.clone(), client });
        }
        let server = Id::string(&format!("ravelin-{id}"));
        cleared.splice_mut().replace(written.span(), server.as_bytes());
        Some(Token { client, server })
    }

    /// The headers for a modern server, made from the body that was judged.
    fn mirror(&self, request: &Incoming<'_>, server_era: Era) -> Option<Box<Mirrors>> {
        let message = &request.message;
        let mut mirrors = self.mirrors(server_era, message.method_name())?;
        let subject = message.subject();
        mirrors.name = subject.map(str::to_owned);
        if let Some(tool) = subject
            .filter(|_| message.method() == Method::CallTool)
            .and_then(|name| self.catalog.tool(name))
        {
            mirrors.params = headers::for_call(tool, message.param("arguments"));
            // The protocol has headers that no schema declares passed on; one with a secret is not.
            let undeclared = request
                .headers
                .unwrap_or_default()
                .iter()
                .filter(|(name, _)| !headers::is_declared(tool, name));
            mirrors
                .params
                .extend(undeclared.filter(|(_, value)| detect::mask(value) == *value).cloned());
        }
        Some(mirrors)
    }

    fn take_notification(&mut self, cx: &mut Context<'_>, notice: Incoming<'_>) {
        let (message, client) = (notice.message, notice.route.client);
        match message.method() {
            Method::Cancelled => return self.take_cancellation(cx, &notice),
            Method::Progress => return self.take_ask_progress(cx, &notice),
            _ if self.link.is_opening() => {
                self.wait(cx, &notice);
                return;
            }
            Method::Initialized if self.link.awaits_confirmation() => {
                let cleared = self.judge_client_message(cx, &notice);
                self.confirm(cx, cleared.map(Outgoing::Judged));
            }
            Method::Initialized => {}
            // A shared server has no one client's state to be told about.
            method if self.shared || method.is_from_server() => {}
            method
                if self
                    .link
                    .era()
                    .is_some_and(|era| era == Era::Legacy || method == Method::Unknown) =>
            {
                if let Some(cleared) = self.judge_client_message(cx, &notice) {
                    self.send_notice(cx, Some(message.method_name()), cleared);
                }
            }
            _ => {}
        }
        if matches!(message.method(), Method::Initialized | Method::RootsChanged) {
            self.ask_for_roots(cx, client);
        }
    }

    pub(super) fn judge_client_message<'f>(
        &self,
        cx: &mut Context<'_>,
        incoming: &Incoming<'f>,
    ) -> Option<Cleared<'f>> {
        let scope = self.parties.scope(cx, incoming.route.client);
        match cx.engine.client_message(&scope, incoming.message) {
            Verdict::Allow(cleared, ()) => Some(cleared),
            Verdict::Ask(_) | Verdict::Deny(_) => None,
        }
    }

    pub(super) fn declare_if_modern(&mut self, request: &Incoming<'_>) {
        if request.era == Era::Modern {
            self.parties.member_mut(request.route.client).declared = Declared::by(request);
        }
    }

    /// Records a refusal that is the session's own, and sends it if the message is a request.
    pub(super) fn refuse(
        &self,
        cx: &mut Context<'_>,
        incoming: &Incoming<'_>,
        code: Code,
        why: &str,
    ) {
        let refusal = self.record_refusal(cx, incoming, code, why);
        if incoming.message.shape() == Shape::Request {
            cx.outbox.refuse(incoming.route, &incoming.id(), incoming.era, &refusal);
        }
    }

    /// Refuses a request with a code that the protocol prescribes.
    pub(super) fn refuse_as(
        &self,
        cx: &mut Context<'_>,
        request: &Incoming<'_>,
        protocol_code: i64,
        why: &str,
    ) {
        let refusal = Refusal {
            form: Form::Error(protocol_code),
            ..self.record_refusal(cx, request, Code::InvalidInput, why)
        };
        cx.outbox.refuse(request.route, &request.id(), request.era, &refusal);
    }

    fn record_refusal(
        &self,
        cx: &mut Context<'_>,
        incoming: &Incoming<'_>,
        code: Code,
        why: &str,
    ) -> Refusal {
        cx.engine.refuse(
            &self.parties.scope(cx, incoming.route.client),
            incoming.message.method().name(),
            code,
            why,
        )
    }
}

/// Answers a legacy request that the gateway carries out itself.
pub(super) fn answer_empty(cx: &mut Context<'_>, request: &Incoming<'_>) {
    cx.outbox.tell(
        request.route,
        Delivery::Reply(Status::Ok),
        compose::result(&request.id(), "{}"),
    );
}

pub(super) fn with_id<'f>(mut cleared: Cleared<'f>, id: &Id) -> Cleared<'f> {
    let message: Message<'f> = cleared.message();
    match message.id() {
        Some(written) => cleared.splice_mut().replace(written.span(), id.as_bytes()),
        None => cleared.splice_mut().set_members(message.root(), &[("id", Some(id.as_bytes()))]),
    }
    cleared
}

/// Replaces a parameter that holds an id or a token.
pub(super) fn with_param<'f>(mut cleared: Cleared<'f>, name: &str, id: &Id) -> Outgoing<'f> {
    if let Some(written) = cleared.message().param(name) {
        cleared.splice_mut().replace(written.span(), id.as_bytes());
    }
    cleared.into()
}
