//! Requests to a legacy client: the server's own, and the gateway's.

use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::from_client::{with_id, with_param};
use super::{Action, ClientKey, Context, Delivery, Incoming, Outgoing, Route, Session, Transport};
use crate::engine::Verdict;
use crate::frame::Json;
use crate::mcp::{Code, Era, Id, Message, Method, Refusal, compose};

/// A client that is busy with something else must not make the server think it dead.
const PING_PATIENCE: Duration = Duration::from_millis(400);
/// Calls wait this long for the client's roots, and then go on with the working directory.
const ROOTS_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Asks {
    open: HashMap<u64, Ask>,
    count: u32,
}

pub(super) struct Ask {
    route: Route,
    deadline: Instant,
    topic: Topic,
}

pub(super) enum Topic {
    /// The server's request, under the id and progress token that it chose.
    Server {
        id: Id,
        method: Method,
        token: Option<Id>,
    },
    /// Whether to allow a held request.
    Approval,
    /// One of the inputs that a modern server needs.
    Input(Method),
    Roots,
}

impl Ask {
    fn cancel(&self, cx: &mut Context<'_>, id: u64, why: &str) {
        cx.outbox.tell(self.route, Delivery::Message, compose::cancellation(&Id::number(id), why));
    }
}

impl Asks {
    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    fn take_where(&mut self, mut wanted: impl FnMut(&Ask) -> bool) -> Vec<(u64, Ask)> {
        self.open.extract_if(|_, ask| wanted(ask)).collect()
    }
}

impl Session {
    /// Reserves an id for a request to a client.
    pub(super) fn open_ask(&mut self, route: Route, topic: Topic, deadline: Instant) -> u64 {
        self.asks.count = self.asks.count.wrapping_add(1);
        let id = self.key.ask_id(self.asks.count);
        self.asks.open.insert(id, Ask { route, deadline, topic });
        id
    }

    /// Sends a client a request in the gateway's words.
    pub(super) fn ask(
        &mut self,
        cx: &mut Context<'_>,
        route: Route,
        topic: Topic,
        method: Method,
        params: &str,
    ) -> u64 {
        let patience = if matches!(topic, Topic::Roots) {
            ROOTS_PATIENCE
        } else {
            cx.policy.limits.request_timeout
        };
        let from = matches!(topic, Topic::Input(_)).then_some(self.key);
        let id = self.open_ask(route, topic, cx.now + patience);
        let action = Action::Deliver { route, delivery: Delivery::Message, method, from };
        cx.outbox.push(action, compose::request(&Id::number(id), method, params));
        id
    }

    /// Tells the client that its answer is no longer wanted.
    pub(super) fn withdraw_ask(&mut self, cx: &mut Context<'_>, id: u64, why: &str) {
        if let Some(ask) = self.asks.open.remove(&id) {
            ask.cancel(cx, id, why);
        }
    }

    /// A request from the server.
    pub(super) fn take_ask(
        &mut self,
        cx: &mut Context<'_>,
        parent: Option<u64>,
        request: Message<'_>,
    ) {
        let (Some(id), method) = (request.id().and_then(Id::of), request.method()) else { return };
        let route = self
            .route_for(parent)
            .filter(|route| !self.tasks.concerns_another(route.client, &request));
        let member = route.map(|route| self.parties.member(route.client));
        let legacy_client = member.is_some_and(|member| member.initialized);
        if method == Method::Ping
            && (self.shared || !legacy_client || self.transport == Transport::Http)
        {
            return self.send_notice(cx, None, compose::result(&id, "{}"));
        }
        let route = match route {
            _ if method.is_from_client() || self.link.era() == Some(Era::Modern) => {
                Err("a server may not send this request")
            }
            _ if self.asks.len() + self.inputs.len() >= cx.policy.limits.open_requests => {
                Err("too many of the server's requests are open")
            }
            _ if self.shared && method == Method::ListRoots => {
                Err("a shared server is not told one client's roots")
            }
            route => route
                .ok_or("the server is shared, and its request cannot be tied to one client's call"),
        };
        let route = match route {
            Ok(route) => route,
            Err(why) => return self.refuse_server(cx, &id, method, why),
        };
        match cx.engine.server_message(&self.parties.scope(cx, route.client), request) {
            Verdict::Allow(cleared, ()) if legacy_client => {
                let patience = if method == Method::Ping {
                    PING_PATIENCE
                } else {
                    cx.policy.limits.request_timeout
                };
                let token = request.meta("progressToken").and_then(Id::of);
                let ask =
                    self.open_ask(route, Topic::Server { id, method, token }, cx.now + patience);
                self.deliver(
                    cx,
                    route,
                    Delivery::Message,
                    method,
                    with_id(cleared, &Id::number(ask)).into(),
                );
            }
            Verdict::Allow(cleared, ()) => self.queue_input(cx, route.client, parent, id, cleared),
            Verdict::Ask(held) => self.hold_ask(cx, route, parent, &request, held),
            Verdict::Deny(refusal) => self.send_notice(cx, None, refusal.reply(&id, Era::Legacy)),
        }
    }

    /// A client's reply. Only the client that was asked can answer, and only once.
    pub(super) fn take_answer(&mut self, cx: &mut Context<'_>, answer: Incoming<'_>) {
        let (client, reply) = (answer.route.client, answer.message);
        let Some((id, ask)) = reply
            .id()
            .and_then(Json::as_u64)
            .and_then(|id| Some((id, self.close_ask(client, id)?)))
        else {
            return;
        };
        if let (
            Topic::Roots
            | Topic::Input(Method::ListRoots)
            | Topic::Server { method: Method::ListRoots, .. },
            Some(result),
        ) = (&ask.topic, reply.result())
        {
            self.parties.member_mut(client).learn_roots(result);
        }
        match ask.topic {
            Topic::Server { id, .. } => self.answer_server(cx, client, &id, reply),
            Topic::Approval => self.take_decision(cx, id, reply.result()),
            Topic::Input(_) => self.take_input(cx, id, reply.result()),
            Topic::Roots => self.resume_waiting(cx),
        }
    }

    /// Judges a client's reply, and gives the server that or the refusal.
    pub(super) fn answer_server(
        &self,
        cx: &mut Context<'_>,
        client: ClientKey,
        id: &Id,
        reply: Message<'_>,
    ) {
        let outgoing: Outgoing<'_> =
            match cx.engine.client_message(&self.parties.scope(cx, client), reply) {
                Verdict::Allow(cleared, ()) => with_id(cleared, id).into(),
                Verdict::Ask(held) => held.refusal.reply(id, Era::Legacy).into(),
                Verdict::Deny(refusal) => refusal.reply(id, Era::Legacy).into(),
            };
        self.send_notice(cx, None, outgoing);
    }

    /// A client's reply to the request `id` was rejected before it could be read.
    pub fn handle_rejected_answer(
        &mut self,
        cx: &mut Context<'_>,
        client: ClientKey,
        id: u64,
        refusal: &Refusal,
    ) {
        if let Some(ask) = self.close_ask(client, id) {
            self.fail_ask(cx, id, ask, refusal);
        }
    }

    fn close_ask(&mut self, client: ClientKey, id: u64) -> Option<Ask> {
        self.asks.open.get(&id).filter(|ask| ask.route.client == client)?;
        self.asks.open.remove(&id)
    }

    fn fail_ask(&mut self, cx: &mut Context<'_>, id: u64, ask: Ask, refusal: &Refusal) {
        match ask.topic {
            Topic::Server { id, method: Method::Ping, .. } => {
                self.send_notice(cx, None, compose::result(&id, "{}"))
            }
            Topic::Server { id, .. } => self.send_notice(cx, None, refusal.reply(&id, Era::Legacy)),
            Topic::Approval => self.take_decision(cx, id, None),
            Topic::Input(_) => self.take_input(cx, id, None),
            Topic::Roots => self.resume_waiting(cx),
        }
    }

    pub(super) fn expire_asks(&mut self, cx: &mut Context<'_>) {
        for (id, ask) in self.asks.take_where(|ask| ask.deadline <= cx.now) {
            // Otherwise its user would go on filling in a form that nobody reads.
            if !matches!(ask.topic, Topic::Server { method: Method::Ping, .. }) {
                ask.cancel(cx, id, "The answer did not come in time.");
            }
            self.fail_ask(
                cx,
                id,
                ask,
                &Refusal::new(
                    Code::UpstreamUnavailable,
                    "Ravelin got no answer from the client in time.",
                ),
            );
        }
    }

    pub(super) fn refuse_asks(&mut self, cx: &mut Context<'_>, client: ClientKey) {
        let refusal = Refusal::new(
            Code::UpstreamUnavailable,
            "Ravelin's client has gone, and cannot answer.",
        );
        for (id, ask) in self.asks.take_where(|ask| ask.route.client == client) {
            self.fail_ask(cx, id, ask, &refusal);
        }
        self.refuse_inputs(cx, |input| input.client == client, &refusal);
    }

    /// The server that asked is gone, and its next life must not get the answers.
    pub(super) fn forget_asks(&mut self, cx: &mut Context<'_>) {
        let of_server =
            self.asks.open.iter().filter(|(_, ask)| matches!(ask.topic, Topic::Server { .. }));
        for id in of_server.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.withdraw_ask(cx, id, "The server has gone.");
        }
        self.inputs.clear();
        self.drop_held_asks(cx, None);
    }

    /// The server has cancelled one of its requests, or ended the gateway's subscription.
    pub(super) fn take_withdrawal(&mut self, cx: &mut Context<'_>, notice: Message<'_>) {
        let Some(target) = notice.param("requestId").and_then(Id::of) else { return };
        if self.link.era() == Some(Era::Modern) {
            return target.as_number().into_iter().for_each(|id| self.end_feed(cx, id, true));
        }
        self.inputs.retain(|input| input.server_id != target);
        self.drop_held_asks(cx, Some(&target));
        for (id, ask) in self
            .asks
            .take_where(|ask| matches!(&ask.topic, Topic::Server { id, .. } if *id == target))
        {
            if let Some(cleared) = self.judge_notice(cx, ask.route, notice) {
                self.deliver(
                    cx,
                    ask.route,
                    Delivery::Message,
                    Method::Cancelled,
                    with_param(cleared, "requestId", &Id::number(id)),
                );
            }
        }
    }

    /// A client's progress on one of the server's requests.
    pub(super) fn take_ask_progress(&mut self, cx: &mut Context<'_>, notice: &Incoming<'_>) {
        let sent = notice.message.param("progressToken").and_then(Id::of);
        let mut asks =
            self.asks.open.values().filter(|ask| ask.route.client == notice.route.client);
        if asks.any(|ask| matches!(&ask.topic, Topic::Server { token, .. } if token.is_some() && *token == sent))
            && let Some(cleared) = self.judge_client_message(cx, notice)
        {
            self.send_notice(cx, Some(Method::Progress.name()), cleared);
        }
    }

    /// Asks for the client's roots, if the policy confines paths to them.
    pub(super) fn ask_for_roots(&mut self, cx: &mut Context<'_>, client: ClientKey) {
        let needed = cx.policy.uses_roots() && !self.parties.has_project();
        if needed && self.parties.member(client).declared.has_roots && !self.awaits_roots(client) {
            self.ask(cx, Route::general(client), Topic::Roots, Method::ListRoots, "{}");
        }
    }

    #[inline]
    pub(super) fn awaits_roots(&self, client: ClientKey) -> bool {
        self.asks
            .open
            .values()
            .any(|ask| ask.route.client == client && matches!(ask.topic, Topic::Roots))
    }
}
