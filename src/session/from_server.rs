//! What a server's message leads to.

use super::from_client::{with_id, with_param};
use super::open::{Open, Purpose, Refused, Relay};
use super::{
    Action, Context, Delivery, Outgoing, Route, Session, Status, Transport, Unreadable, headers,
    translate,
};
use crate::engine::{Abandoned, Cleared, Verdict};
use crate::frame::{Json, OwnedFrame, Salvage, Surrogates};
use crate::mcp::{Code, Era, Executed, Form, Id, Message, Method, Refusal, Shape, code};

/// This much of a stray line is logged.
const NOISE_BYTES: usize = 2048;

impl Session {
    /// Takes a server's frame. Over HTTP, `parent` is the request on whose stream it came.
    #[inline]
    pub fn handle_server(&mut self, cx: &mut Context<'_>, parent: Option<u64>, root: Json<'_>) {
        if let Some(tap) = &self.tap {
            tap.server_said(self.key, parent, root);
        }
        self.take_frame(cx, parent, root);
    }

    #[inline]
    fn take_frame(&mut self, cx: &mut Context<'_>, parent: Option<u64>, root: Json<'_>) {
        match Message::parse(root) {
            Ok(message) if message.is_reply() => self.take_reply(cx, parent, message),
            Ok(message) if message.shape() == Shape::Request => self.take_ask(cx, parent, message),
            Ok(message) => self.take_notice(cx, parent, message),
            Err(_) if parent.is_none() && is_log_line(root) => self.log_noise(cx, root.raw()),
            Err(violation) => {
                self.reject(cx, parent, root.raw(), b"", Code::InvalidInput, &violation.to_string())
            }
        }
    }

    pub fn handle_unreadable(
        &mut self,
        cx: &mut Context<'_>,
        parent: Option<u64>,
        frame: Unreadable<'_>,
    ) {
        let ((head, tail), (code, why)) =
            (frame.ends(), frame.fault(cx.policy.limits.message_bytes));
        self.reject(cx, parent, head, tail, code, &why);
    }

    /// Takes up a server's frame that had to wait.
    pub(super) fn resume_server(
        &mut self,
        cx: &mut Context<'_>,
        parent: Option<u64>,
        bytes: Vec<u8>,
    ) {
        cx.restart();
        if let Ok(frame) = OwnedFrame::scan(bytes, Surrogates::Replace) {
            self.take_frame(cx, parent, frame.root());
        }
    }

    /// Fails the request that a rejected frame was meant to answer, or refuses the one that it was
    /// meant to be. Anything else is noise, and is never answered: a server that prints a line for
    /// each one it reads would never stop.
    fn reject(
        &mut self,
        cx: &mut Context<'_>,
        parent: Option<u64>,
        head: &[u8],
        tail: &[u8],
        code: Code,
        why: &str,
    ) {
        let salvage = Salvage::of(head, tail);
        let id = salvage.id.as_deref().map(Id::written);
        let is_rpc = [head, tail].into_iter().any(claims_to_be_rpc);
        // A handler that returns nothing leaves JavaScript's reply with only its id.
        let is_reply =
            salvage.has_outcome || is_rpc && !salvage.has_method && code == Code::InvalidInput;
        let answered = id
            .as_ref()
            .and_then(Id::as_number)
            .filter(|id| is_reply && parent.is_none_or(|parent| parent == *id));
        if let Some(id) = answered.filter(|id| self.open.contains_key(id)) {
            self.finish(cx, id);
            self.fail_open(
                cx,
                id,
                Abandoned::Rejected,
                Refused {
                    code,
                    executed: Executed::Yes,
                    why: &format!("the server's reply was refused: {why}"),
                },
            );
        } else if let Some(id) = id.filter(|_| is_rpc && salvage.has_method && !is_reply) {
            let mut refusal =
                cx.engine.refuse(&self.parties.scope(cx, self.parties.founder()), "", code, why);
            if code == Code::InvalidInput {
                refusal.form = Form::Error(code::INVALID_REQUEST);
            }
            self.send_notice(cx, None, refusal.reply(&id, Era::Legacy));
        } else {
            self.log_noise(cx, head);
        }
    }

    fn log_noise(&self, cx: &mut Context<'_>, bytes: &[u8]) {
        // Cut at a space, since half a secret would not be recognised and masked.
        let cut = bytes
            .get(..NOISE_BYTES)
            .map(|head| head.iter().rposition(|byte| matches!(byte, b' ' | b'"')).unwrap_or(0));
        cx.outbox.push(
            Action::Noise(self.key),
            bytes.get(..cut.unwrap_or(bytes.len())).unwrap_or_default().to_vec(),
        );
    }

    fn finish(&self, cx: &mut Context<'_>, id: u64) {
        if self.transport == Transport::Http {
            cx.outbox.signal(Action::Finish(self.key, id));
        }
    }

    #[inline]
    fn take_reply(&mut self, cx: &mut Context<'_>, parent: Option<u64>, reply: Message<'_>) {
        // Only the very integer that was sent matches: clients take "7" and "07" for 7 as well.
        let id = match (reply.id().and_then(Json::as_u64), parent) {
            (Some(id), _) => Some(id),
            (None, parent) => parent.filter(|_| reply.shape() == Shape::Error),
        };
        let Some(id) = id else { return self.log_noise(cx, reply.root().raw()) };
        if self.keep_reply(id, &reply) {
            return self.finish(cx, id);
        }
        let Some(open) = self.take_open(id) else {
            return self.abandoned.retain(|ghost| ghost.id != id);
        };
        self.finish(cx, id);
        match open.purpose {
            Purpose::Relay(_) => self.relay_reply(cx, id, open, reply),
            Purpose::Handshake(era) => self.take_greeting(cx, era, &reply),
            Purpose::Feed => self.end_feed(cx, id, reply.shape() == Shape::Result),
            Purpose::Chore => {}
            Purpose::Listing => {
                let scope = self.parties.scope(cx, open.client);
                match cx.engine.server_reply(&scope, &mut self.catalog, &open.ticket, reply) {
                    Verdict::Allow(..) => self.continue_listing(cx, open.client, &reply),
                    Verdict::Ask(_) | Verdict::Deny(_) => self.end_listing(cx),
                }
            }
        }
    }

    fn relay_reply(&mut self, cx: &mut Context<'_>, id: u64, open: Open, reply: Message<'_>) {
        let scope = self.parties.scope(cx, open.client);
        let ticket =
            self.tasks.ticket_for(id, open.ticket.method(), &reply).unwrap_or(&open.ticket);
        let verdict = cx.engine.server_reply(&scope, &mut self.catalog, ticket, reply);
        let Some(relay) = open.relay() else { return };
        let mut cleared = match verdict {
            Verdict::Allow(cleared, ()) => cleared,
            Verdict::Deny(refusal) => {
                return cx.outbox.refuse(relay.route, &relay.id, relay.era, &refusal);
            }
            Verdict::Ask(held) => return self.hold_reply(cx, id, open, &reply, held),
        };
        // The headers were mirrored from a schema that the server has since changed.
        self.listing.stale |= reply.error_code() == Some(code::HEADER_MISMATCH);
        let method = open.ticket.method();
        match reply.result_type() {
            Some("input_required") => return self.take_input_required(cx, open, cleared),
            Some(_) => self.note_result(cx, &open, &mut cleared),
            None => {}
        }
        self.deliver_reply(cx, relay, method, cleared);
    }

    /// Learns what a result says about the session's state, and edits what the gateway declares.
    #[inline]
    fn note_result(&mut self, cx: &mut Context<'_>, open: &Open, cleared: &mut Cleared<'_>) {
        match open.ticket.method() {
            Method::CallTool => self.tasks.note_creation(open, &cleared.message()),
            Method::ListTasks if self.shared => self.tasks.hide_others(open.client, cleared),
            Method::Discover => self.amend_greeting(cx, cleared, Era::Modern),
            Method::ListTools => {
                let last_page = cleared
                    .message()
                    .result()
                    .is_some_and(|result| result.str_at("nextCursor").is_none());
                self.listing.stale &= !last_page;
            }
            _ => {}
        }
    }

    pub(super) fn deliver_reply(
        &self,
        cx: &mut Context<'_>,
        relay: &Relay,
        method: Method,
        cleared: Cleared<'_>,
    ) {
        let status = Status::of_error(cleared.message().error_code(), relay.era);
        let cleared = with_id(cleared, &relay.id);
        let mut outgoing = match (relay.era, self.link.era()) {
            (Era::Modern, Some(Era::Legacy)) => {
                translate::reply_for_modern(cleared, method, self.link.server_info())
            }
            (Era::Legacy, Some(Era::Modern)) => translate::reply_for_legacy(cleared, method),
            (Era::Modern, _) if method == Method::ListTools => translate::private_list(cleared),
            _ => Outgoing::Judged(cleared),
        };
        if method == Method::ListTools
            && self.transport == Transport::Http
            && self.link.era() == Some(Era::Modern)
        {
            outgoing = headers::without_uncallable(&self.catalog, outgoing.into_bytes()).into();
        }
        self.deliver(cx, relay.route, Delivery::Reply(status), method, outgoing);
    }

    #[inline]
    pub(super) fn deliver(
        &self,
        cx: &mut Context<'_>,
        route: Route,
        delivery: Delivery,
        method: Method,
        message: Outgoing<'_>,
    ) {
        cx.outbox.push(Action::Deliver { route, delivery, method, from: Some(self.key) }, message);
    }

    fn take_notice(&mut self, cx: &mut Context<'_>, parent: Option<u64>, notice: Message<'_>) {
        match notice.method() {
            Method::Progress => self.take_progress(cx, notice),
            Method::Cancelled => self.take_withdrawal(cx, notice),
            Method::Log => self.take_log(cx, parent, notice),
            Method::Acknowledged => self.take_acknowledgement(cx, &notice),
            Method::ToolsChanged | Method::PromptsChanged | Method::ResourcesChanged => {
                self.take_change(cx, notice)
            }
            Method::ResourceUpdated | Method::TaskChanged => self.take_change(cx, notice),
            Method::TaskStatus => {
                let owner = notice
                    .param("taskId")
                    .and_then(Json::as_str)
                    .and_then(|task| self.tasks.owner(task));
                let owner = owner.or((!self.shared).then(|| self.parties.founder()));
                self.pass_to_legacy(cx, owner.map(Route::general), notice);
            }
            Method::ElicitationComplete => self.pass_to_legacy(cx, self.route_for(parent), notice),
            Method::Unknown => self.pass_notice(cx, self.route_for(parent), notice),
            _ => self.log_noise(cx, notice.root().raw()),
        }
    }

    fn take_progress(&mut self, cx: &mut Context<'_>, notice: Message<'_>) {
        let Some(token) = notice.param("progressToken").and_then(Id::of) else { return };
        let attached = self.relays().filter(|(_, _, relay)| relay.away.is_none());
        let mut tokens = attached
            .filter_map(|(_, _, relay)| Some((relay.route, relay.token.as_ref()?)))
            .chain(self.tasks.tokens());
        if let Some((route, known)) = tokens.find(|(_, known)| known.server == token)
            && let Some(cleared) = self.judge_notice(cx, route, notice)
        {
            self.deliver(
                cx,
                route,
                Delivery::Message,
                Method::Progress,
                with_param(cleared, "progressToken", &known.client),
            );
        }
    }

    fn pass_to_legacy(&self, cx: &mut Context<'_>, route: Option<Route>, notice: Message<'_>) {
        self.pass_notice(
            cx,
            route.filter(|route| self.parties.member(route.client).initialized),
            notice,
        );
    }

    pub(super) fn pass_notice(
        &self,
        cx: &mut Context<'_>,
        route: Option<Route>,
        notice: Message<'_>,
    ) {
        if let Some(route) = route
            && !self.tasks.concerns_another(route.client, &notice)
            && let Some(cleared) = self.judge_notice(cx, route, notice)
        {
            self.deliver(cx, route, Delivery::Message, notice.method(), cleared.into());
        }
    }

    pub(super) fn judge_notice<'f>(
        &self,
        cx: &mut Context<'_>,
        route: Route,
        notice: Message<'f>,
    ) -> Option<Cleared<'f>> {
        match cx.engine.server_message(&self.parties.scope(cx, route.client), notice) {
            Verdict::Allow(cleared, ()) => Some(cleared),
            Verdict::Ask(_) | Verdict::Deny(_) => None,
        }
    }

    /// The request that a server's message belongs to. Only HTTP says; on stdio it is the newest
    /// `suitable` one, provided that no other client could be meant.
    pub(super) fn parent_of(
        &self,
        parent: Option<u64>,
        suitable: impl Fn(&Open, &Relay) -> bool,
    ) -> Option<u64> {
        if parent.is_some() {
            return parent
                .filter(|id| self.open.get(id).is_some_and(|open| open.relay().is_some()));
        }
        let (id, newest, _) = self
            .relays()
            .filter(|(_, open, relay)| suitable(open, relay))
            .max_by_key(|(id, ..)| *id)?;
        let mut clients = self
            .relays()
            .map(|(_, open, _)| open.client)
            .chain(self.abandoned.iter().map(|ghost| ghost.client));
        clients.all(|client| client == newest.client).then_some(id)
    }

    /// Where a server's message goes, if it is certain whose it is.
    pub(super) fn route_for(&self, parent: Option<u64>) -> Option<Route> {
        let relay = self
            .parent_of(parent, |_, relay| relay.away.is_none())
            .and_then(|id| self.open.get(&id)?.relay());
        relay
            .map(|relay| relay.route)
            .or((!self.shared).then(|| Route::general(self.parties.founder())))
    }

    /// Records and sends the refusal of a server's request.
    pub(super) fn refuse_server(&self, cx: &mut Context<'_>, id: &Id, method: Method, why: &str) {
        let refusal = cx.engine.refuse(
            &self.parties.scope(cx, self.parties.founder()),
            method.name(),
            Code::PermissionDenied,
            why,
        );
        let form = Form::Error(if method.client_capability().is_some() {
            code::REFUSED
        } else {
            code::METHOD_NOT_FOUND
        });
        self.send_notice(cx, None, Refusal { form, ..refusal }.reply(id, Era::Legacy));
    }
}

/// A structured log may have an `id` and an `error` too, and must not be taken for a broken reply.
fn is_log_line(root: Json<'_>) -> bool {
    root.get("jsonrpc").is_none()
        && root.members().any(|(key, _)| !matches!(key, "id" | "result" | "error"))
}

fn claims_to_be_rpc(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, br#""jsonrpc""#).is_some()
}
