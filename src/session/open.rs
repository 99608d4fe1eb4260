//! Requests that the server has yet to answer, and every way in which one ends without a reply.

use std::time::{Duration, Instant};

use super::away::Away;
use super::logs::Level;
use super::outbox::{Post, PostKind};
use super::{
    Action, ClientKey, Context, Mirrors, Outgoing, Parked, Route, Session, Transport, translate,
};
use crate::engine::{Abandoned, Ticket, Verdict};
use crate::frame::{OwnedFrame, Surrogates};
use crate::mcp::{Code, Era, Executed, Id, Message, Method, Refusal, compose};

/// How long a shared server is assumed to go on working on a request that was given up.
const GHOST_LIFE: Duration = Duration::from_secs(30);
const MAX_GHOSTS: usize = 1024;

pub(super) struct Open {
    pub(super) client: ClientKey,
    pub(super) ticket: Ticket,
    pub(super) since: Instant,
    pub(super) purpose: Purpose,
}

#[expect(
    clippy::large_enum_variant,
    reason = "the large one is the common one, and must not allocate"
)]
pub(super) enum Purpose {
    /// A client's request.
    Relay(Relay),
    /// `initialize` or the `server/discover` probe.
    Handshake(Era),
    /// The gateway's own `tools/list`.
    Listing,
    /// The gateway's own `subscriptions/listen`.
    Feed,
    /// Another request of the gateway's own, whose reply nobody needs.
    Chore,
}

pub(super) struct Relay {
    pub(super) route: Route,
    pub(super) id: Id,
    pub(super) era: Era,
    pub(super) token: Option<Token>,
    /// The least severe log that a modern request wants.
    pub(super) level: Option<Level>,
    /// Kept only where the request may have to be sent again.
    pub(super) original: Option<Box<Parked>>,
    /// Set while the client has been told `input_required` and has not come back.
    pub(super) away: Option<Box<Away>>,
}

/// A request's progress token.
#[derive(Clone)]
pub(super) struct Token {
    pub(super) client: Id,
    pub(super) server: Id,
}

pub(super) struct Ghost {
    pub(super) id: u64,
    pub(super) client: ClientKey,
    until: Instant,
}

/// What a client is told of a request that failed at the server.
#[derive(Clone, Copy)]
pub(super) struct Refused<'a> {
    pub(super) code: Code,
    pub(super) executed: Executed,
    pub(super) why: &'a str,
}

impl<'a> Refused<'a> {
    pub(super) fn unavailable(executed: Executed, why: &'a str) -> Self {
        Self { code: Code::UpstreamUnavailable, executed, why }
    }
}

impl Open {
    pub(super) fn relay(&self) -> Option<&Relay> {
        if let Purpose::Relay(relay) = &self.purpose { Some(relay) } else { None }
    }

    pub(super) fn relay_mut(&mut self) -> Option<&mut Relay> {
        if let Purpose::Relay(relay) = &mut self.purpose { Some(relay) } else { None }
    }
}

impl Session {
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn relays(&self) -> impl Iterator<Item = (u64, &Open, &Relay)> {
        self.open.iter().filter_map(|(id, open)| Some((*id, open, open.relay()?)))
    }

    /// Sends a request and remembers it. `message` already carries `id`.
    #[inline]
    pub(super) fn send_request(
        &mut self,
        cx: &mut Context<'_>,
        id: u64,
        open: Open,
        mirrors: Option<Box<Mirrors>>,
        message: Outgoing<'_>,
    ) {
        let kind = match open.ticket.method() {
            Method::Initialize => PostKind::Initialize,
            Method::Discover | Method::Ping | Method::Listen => PostKind::Query,
            method if method.list_member().is_some() => PostKind::Query,
            _ => PostKind::Call,
        };
        let revision = match open.purpose {
            Purpose::Handshake(era) => translate::opening_revision(era),
            _ => self.link.revision(),
        };
        self.keep_open(id, open);
        cx.outbox.push(Action::Send(self.key, Post { id, kind, revision, mirrors }), message);
    }

    /// Sends a request that the gateway makes for a client. What the client declared is in it, so it
    /// is judged like the client's own.
    pub(super) fn send_own(
        &mut self,
        cx: &mut Context<'_>,
        client: ClientKey,
        purpose: Purpose,
        method: Method,
        params: &str,
    ) -> Result<u64, Refusal> {
        cx.restart();
        let id = self.next_id();
        let unusable = || {
            Refusal::new(
                Code::InvalidInput,
                "Ravelin could not pass on what the client declared of itself.",
            )
        };
        let frame =
            OwnedFrame::scan(compose::request(&Id::number(id), method, params), Surrogates::Refuse);
        let message = frame
            .as_ref()
            .ok()
            .and_then(|frame| Message::parse(frame.root()).ok())
            .ok_or_else(unusable)?;
        let scope = self.parties.scope(cx, client);
        let (mut cleared, ticket) =
            match cx.engine.client_request(&scope, &self.catalog, message, None) {
                Verdict::Allow(cleared, ticket) => (cleared, ticket),
                Verdict::Ask(held) => return Err(held.refusal),
                Verdict::Deny(refusal) => return Err(refusal),
            };
        let era = if let Purpose::Handshake(era) = purpose {
            era
        } else {
            self.link.era().unwrap_or(Era::Legacy)
        };
        self.narrow_offer(cx, client, &mut cleared, era);
        let mirrors = self.mirrors(era, method.name());
        self.send_request(
            cx,
            id,
            Open { client, ticket, since: cx.now, purpose },
            mirrors,
            cleared.into(),
        );
        Ok(id)
    }

    /// Sends a reply or a notification.
    pub(super) fn send_notice<'f>(
        &self,
        cx: &mut Context<'_>,
        method: Option<&str>,
        message: impl Into<Outgoing<'f>>,
    ) {
        let urgent = method.is_none_or(|method| method == Method::Cancelled.name());
        let kind = if urgent { PostKind::Urgent } else { PostKind::Notification };
        let mirrors =
            self.link.era().zip(method).and_then(|(era, method)| self.mirrors(era, method));
        cx.outbox.push(
            Action::Send(self.key, Post { id: 0, kind, revision: self.link.revision(), mirrors }),
            message,
        );
    }

    pub(super) fn mirrors(&self, era: Era, method: &str) -> Option<Box<Mirrors>> {
        let mirrored = era == Era::Modern && self.transport == Transport::Http;
        mirrored
            .then(|| Box::new(Mirrors { method: Some(method.to_owned()), ..Mirrors::default() }))
    }

    #[inline]
    pub(super) fn keep_open(&mut self, id: u64, open: Open) {
        if open.relay().is_some() {
            self.parties.member_mut(open.client).open += 1;
        }
        self.open.insert(id, open);
    }

    #[inline]
    pub(super) fn take_open(&mut self, id: u64) -> Option<Open> {
        let open = self.open.remove(&id)?;
        if open.relay().is_some() {
            let member = self.parties.member_mut(open.client);
            member.open = member.open.saturating_sub(1);
        }
        Some(open)
    }

    /// Tells the server that nobody waits for a request any more. `notice` is the client's own
    /// cancellation, already carrying the server's id.
    pub(super) fn withdraw(
        &mut self,
        cx: &mut Context<'_>,
        id: u64,
        client: Option<ClientKey>,
        notice: Option<Outgoing<'_>>,
    ) {
        // A modern server over HTTP takes the hang-up as the cancellation.
        if self.transport == Transport::Stdio || self.link.era() == Some(Era::Legacy) {
            let own = || compose::cancellation(&Id::number(id), "The request was given up.").into();
            self.send_notice(cx, Some(Method::Cancelled.name()), notice.unwrap_or_else(own));
        }
        if self.transport == Transport::Http {
            cx.outbox.signal(Action::Abort(self.key, id));
        }
        if let Some(client) = client.filter(|_| self.shared) {
            self.abandoned.truncate(MAX_GHOSTS - 1);
            self.abandoned.push_front(Ghost { id, client, until: cx.now + GHOST_LIFE });
        }
    }

    /// Ends a request that will get no usable reply.
    pub(super) fn fail_open(
        &mut self,
        cx: &mut Context<'_>,
        id: u64,
        how: Abandoned,
        refused: Refused<'_>,
    ) {
        let Refused { code, executed, why } = refused;
        let Some(open) = self.take_open(id) else { return };
        let scope = self.parties.scope(cx, open.client);
        if open.relay().is_none() {
            cx.engine.abandon(&scope, &open.ticket, how);
        }
        match open.purpose {
            Purpose::Relay(relay) => {
                let refusal = cx.engine.fail(&scope, &open.ticket, how, code, why);
                self.refuse_relay(cx, relay, &Refusal { executed, ..refusal });
            }
            Purpose::Handshake(_) => self.handle_lost(cx, why),
            Purpose::Listing => self.end_listing(cx),
            Purpose::Feed => self.end_feed(cx, id, true),
            Purpose::Chore => {}
        }
    }

    fn refuse_relay(&self, cx: &mut Context<'_>, relay: Relay, refusal: &Refusal) {
        match relay.away {
            // Its client has had an answer, and learns that the state is stale if it comes back.
            Some(_) => {}
            None => cx.outbox.refuse(relay.route, &relay.id, relay.era, refusal),
        }
    }

    /// The call `id` was not sent, because its record could not be written.
    pub fn handle_unrecorded(&mut self, cx: &mut Context<'_>, id: u64, why: &str) {
        let Some(Open { purpose: Purpose::Relay(relay), client, ticket, .. }) = self.take_open(id)
        else {
            return;
        };
        let scope = self.parties.scope(cx, client);
        let refusal = cx.engine.refuse(&scope, ticket.method().name(), Code::AuditUnavailable, why);
        self.refuse_relay(cx, relay, &refusal);
    }

    pub(super) fn expire_open(&mut self, cx: &mut Context<'_>) {
        while self.abandoned.pop_back_if(|ghost| ghost.until <= cx.now).is_some() {}
        let timeout = cx.policy.limits.request_timeout;
        let late = self.open.iter().filter(|(_, open)| {
            !matches!(open.purpose, Purpose::Feed) && open.since + timeout <= cx.now
        });
        for (id, client) in late.map(|(id, open)| (*id, open.client)).collect::<Vec<_>>() {
            if self.link.era().is_some() {
                self.withdraw(cx, id, Some(client), None);
            }
            let why = format!(
                "the server did not answer within `limits.request_timeout_s` ({} s)",
                timeout.as_secs_f64()
            );
            self.fail_open(
                cx,
                id,
                Abandoned::TimedOut,
                Refused::unavailable(Executed::Unknown, &why),
            );
        }
    }
}
