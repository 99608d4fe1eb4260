//! The state of the connection: finding the server's era, losing the server, and getting it back.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::feed::Feed;
use super::greeting::Greeting;
use super::intake::History;
use super::open::{Open, Purpose, Refused};
use super::{Action, ClientKey, Context, Incoming, Outgoing, Session, Transport, translate};
use crate::engine::Abandoned;
use crate::mcp::{Code, Era, Executed, Message, Method, Revision, compose};

/// A stdio server that is silent on `server/discover` for this long is sent `initialize` too.
const PROBE_PATIENCE: Duration = Duration::from_secs(2);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A server that stayed up this long starts again without delay.
const STABLE_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Link {
    state: State,
    /// The handshake that a client first asked for, which is repeated after a restart.
    hello: Option<Hello>,
    /// Losses in a row, each soon after a start.
    losses: u32,
    /// The server died on `server/discover`, as some old ones do, so `initialize` is tried first.
    avoid_probe: bool,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Opening(Opening),
    Open {
        greeting: Rc<Greeting>,
        since: Instant,
        awaits_confirmation: bool,
    },
    Lost {
        why: String,
        since: Instant,
    },
}

struct Opening {
    since: Instant,
    tried_legacy: bool,
    tried_modern: bool,
    /// The server's error for the handshake that the client asked for.
    error: Option<Vec<u8>>,
    /// Clients have seen an earlier life of the server, or its absence.
    after_loss: bool,
}

#[derive(Clone)]
struct Hello {
    client: ClientKey,
    era: Era,
    /// The client's own parameters, if it did send `initialize` or `server/discover`.
    params: Option<String>,
}

/// An HTTP exchange that ended without a reply.
#[derive(Clone, Copy)]
pub struct Failure<'a> {
    pub id: u64,
    pub code: Code,
    pub executed: Executed,
    /// The server is there, and turned down the request's form rather than its sender.
    pub rejected_form: bool,
    pub why: &'a str,
}

impl Link {
    pub(super) fn greeting(&self) -> Option<&Rc<Greeting>> {
        if let State::Open { greeting, .. } = &self.state { Some(greeting) } else { None }
    }

    #[inline]
    pub(super) fn revision(&self) -> Option<Revision> {
        self.greeting().map(|greeting| greeting.revision)
    }

    /// `None` until the handshake is done.
    #[inline]
    pub(super) fn era(&self) -> Option<Era> {
        self.revision().map(Revision::era)
    }

    pub(super) fn server_info(&self) -> Option<&str> {
        self.greeting()?.info.get().map(String::as_str)
    }

    pub(super) fn is_opening(&self) -> bool {
        matches!(self.state, State::Opening(_))
    }

    /// Whether the server still waits for the client's own `notifications/initialized`.
    pub(super) fn awaits_confirmation(&self) -> bool {
        matches!(self.state, State::Open { awaits_confirmation: true, .. })
    }

    fn backoff(&self) -> Duration {
        MAX_BACKOFF
            .min(FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(self.losses.saturating_sub(1))))
    }
}

impl Session {
    /// Makes a request wait for the handshake, and starts that if need be.
    pub(super) fn wait_for_server(&mut self, cx: &mut Context<'_>, request: &Incoming<'_>) {
        // An unreachable URL costs nothing to try again; a process that keeps dying does.
        if let State::Lost { why, since } = &self.link.state
            && self.transport == Transport::Stdio
            && self.link.losses > 1
            && cx.now < *since + self.link.backoff()
        {
            return self.refuse(cx, request, Code::UpstreamUnavailable, why);
        }
        let mut request = *request;
        request.history.waited_for_server = true;
        if !self.wait(cx, &request) || self.link.is_opening() {
            return;
        }
        let greets = matches!(request.message.method(), Method::Initialize | Method::Discover);
        if greets || self.link.hello.is_none() {
            self.declare_if_modern(&request);
            let params =
                request.message.params().filter(|_| greets).map(|params| params.to_string());
            self.link.hello =
                Some(Hello { client: request.route.client, era: request.era, params });
        }
        self.open_link(cx);
    }

    fn open_link(&mut self, cx: &mut Context<'_>) {
        let Some(era) = self.link.hello.as_ref().map(|hello| hello.era) else { return };
        let after_loss = matches!(self.link.state, State::Lost { .. });
        self.link.state = State::Opening(Opening {
            since: cx.now,
            tried_legacy: false,
            tried_modern: false,
            error: None,
            after_loss,
        });
        self.try_era(cx, if self.link.avoid_probe { Era::Legacy } else { era });
    }

    fn try_era(&mut self, cx: &mut Context<'_>, era: Era) {
        let (State::Opening(opening), Some(hello)) =
            (&mut self.link.state, self.link.hello.clone())
        else {
            return;
        };
        let declared = &self.parties.member(hello.client).declared;
        let (tried, method, composed) = match era {
            Era::Legacy => (
                &mut opening.tried_legacy,
                Method::Initialize,
                translate::initialize_params(declared),
            ),
            Era::Modern => {
                (&mut opening.tried_modern, Method::Discover, translate::discover_params(declared))
            }
        };
        *tried = true;
        let params = hello.params.filter(|_| hello.era == era).unwrap_or(composed);
        if let Err(refusal) =
            self.send_own(cx, hello.client, Purpose::Handshake(era), method, &params)
        {
            self.link.state = State::Idle;
            self.link.hello = None;
            self.refuse_waiting(cx, &refusal);
        }
    }

    /// The server has replied to `initialize` or to the probe.
    pub(super) fn take_greeting(&mut self, cx: &mut Context<'_>, era: Era, reply: &Message<'_>) {
        let State::Opening(opening) = &mut self.link.state else { return };
        let Some(greeting) = Greeting::of(reply, era) else {
            if reply.error().is_some()
                && self.link.hello.as_ref().is_some_and(|hello| hello.era == era)
            {
                opening.error = Some(reply.root().raw().to_vec());
            }
            return self.try_other_era(
                cx,
                "it accepts neither `initialize` nor `server/discover` of 2026-07-28",
            );
        };
        let after_loss = opening.after_loss;
        let first = self.waiting.first().map(|parked| parked.method);
        let awaits_confirmation =
            era == Era::Legacy && !self.shared && first == Some(Method::Initialize);
        self.parties.server.version = greeting.version();
        self.link.state =
            State::Open { greeting: Rc::new(greeting), since: cx.now, awaits_confirmation };
        self.open.retain(|_, open| !matches!(open.purpose, Purpose::Handshake(_)));
        cx.outbox.signal(Action::Ready(self.key));
        if !awaits_confirmation {
            self.confirm(cx, None);
        }
        // A modern client is told who answers in every result, even if it never asks.
        if first != Some(Method::Initialize) {
            self.judge_server_info(cx);
        }
        self.resume_waiting(cx);
        if after_loss {
            self.announce_all_changed(cx);
        }
    }

    /// Completes the handshake, with the client's own notification if there is one.
    pub(super) fn confirm(&mut self, cx: &mut Context<'_>, notice: Option<Outgoing<'_>>) {
        if let State::Open { awaits_confirmation, .. } = &mut self.link.state {
            *awaits_confirmation = false;
        }
        if self.link.era() == Some(Era::Legacy) {
            let own = || compose::notification(Method::Initialized, "{}").into();
            self.send_notice(cx, Some(Method::Initialized.name()), notice.unwrap_or_else(own));
            if self.transport == Transport::Http {
                cx.outbox.signal(Action::Listen(self.key));
            }
        }
        self.update_feed(cx);
        self.restore_level(cx);
    }

    fn try_other_era(&mut self, cx: &mut Context<'_>, why: &str) {
        let State::Opening(opening) = &mut self.link.state else { return };
        if !opening.tried_legacy || !opening.tried_modern {
            let era = if opening.tried_legacy { Era::Modern } else { Era::Legacy };
            return self.try_era(cx, era);
        }
        if self.open.values().any(|open| matches!(open.purpose, Purpose::Handshake(Era::Legacy))) {
            return;
        }
        // The server is alive, and the client may try again with other parameters.
        let error = opening.error.take();
        self.open.retain(|_, open| !matches!(open.purpose, Purpose::Handshake(_)));
        self.link.state = State::Idle;
        self.link.hello = None;
        for parked in self.waiting.take_where(|_, _| true) {
            match error
                .as_ref()
                .filter(|_| matches!(parked.method, Method::Initialize | Method::Discover))
            {
                Some(error) => self.pass_handshake_error(cx, &parked, error.clone()),
                None => self.fail_parked(cx, &parked, why),
            }
        }
    }

    /// An HTTP exchange has ended without a reply.
    pub fn handle_failure(&mut self, cx: &mut Context<'_>, failure: Failure<'_>) {
        let Failure { id, code, executed, rejected_form, why } = failure;
        if rejected_form
            && self.open.get(&id).is_some_and(|open| matches!(open.purpose, Purpose::Handshake(_)))
        {
            self.take_open(id);
            return self.try_other_era(cx, why);
        }
        let how =
            if executed == Executed::Yes { Abandoned::Rejected } else { Abandoned::UpstreamLost };
        self.fail_open(cx, id, how, Refused { code, executed, why });
    }

    /// The server has forgotten the HTTP session, and did not act on the request `id`. `first` is
    /// set once for each session that is forgotten.
    pub fn handle_expiry(&mut self, cx: &mut Context<'_>, id: Option<u64>, first: bool) {
        let why = "the server keeps forgetting its session";
        let repeatable = |open: &Open| {
            let original = open.relay()?.original.clone()?;
            (!original.history.resent && !original.history.answered).then_some(original)
        };
        let again =
            id.and_then(|id| Some((repeatable(self.open.get(&id)?)?, self.take_open(id)?.ticket)));
        // A listing that finds the session gone starts over with it.
        let relists = first
            && id
                .and_then(|id| self.open.get(&id))
                .is_some_and(|open| matches!(open.purpose, Purpose::Listing));
        if first && self.link.era().is_some() {
            self.forget_server_state(cx);
            self.open_link(cx);
        }
        match (again, id) {
            (Some((mut original, ticket)), _) => {
                original.history = History { resent: true, ..Default::default() };
                original.earlier = Some(ticket);
                self.resume(cx, *original);
            }
            (None, Some(id)) if !relists => self.fail_open(
                cx,
                id,
                Abandoned::UpstreamLost,
                Refused::unavailable(Executed::No, why),
            ),
            (None, _) => {}
        }
    }

    /// The server's process has ended, or the server cannot be reached.
    pub fn handle_lost(&mut self, cx: &mut Context<'_>, why: &str) {
        cx.outbox.push(Action::Disconnect(self.key), why.as_bytes().to_vec());
        let died_on_probe =
            matches!(&self.link.state, State::Opening(opening) if !opening.tried_legacy);
        if died_on_probe && self.transport == Transport::Stdio && !self.link.avoid_probe {
            self.link.avoid_probe = true;
            self.open.clear();
            return self.open_link(cx);
        }
        // If it dies on `initialize` too, the probe was not the cause.
        self.link.avoid_probe &= !self.link.is_opening();
        if matches!(self.link.state, State::Open { since, .. } if since + STABLE_AFTER <= cx.now) {
            self.link.losses = 0;
        }
        self.link.losses += 1;
        self.link.state = State::Lost { why: why.to_owned(), since: cx.now };
        self.fail_everything(cx, Abandoned::UpstreamLost, why);
    }

    pub(super) fn fail_everything(&mut self, cx: &mut Context<'_>, how: Abandoned, why: &str) {
        self.forget_server_state(cx);
        let mut ids: Vec<u64> = self.open.keys().copied().collect();
        ids.sort_unstable();
        for id in ids {
            self.fail_open(cx, id, how, Refused::unavailable(Executed::Unknown, why));
        }
        for parked in self.waiting.take_where(|_, _| true) {
            self.fail_parked(cx, &parked, why);
        }
    }

    /// Drops what only held for the server's last life. Pins are checked again on the next list.
    fn forget_server_state(&mut self, cx: &mut Context<'_>) {
        self.open.retain(|_, open| open.relay().is_some());
        self.abandoned.clear();
        self.forget_listing();
        self.forget_asks(cx);
        self.feed = Feed::default();
        self.server_level = None;
    }

    pub(super) fn tend_link(&mut self, cx: &mut Context<'_>) {
        match &self.link.state {
            State::Opening(Opening { tried_legacy: false, since, .. })
                if self.transport == Transport::Stdio && *since + PROBE_PATIENCE <= cx.now =>
            {
                self.try_era(cx, Era::Legacy);
            }
            // A client that waits to hear of changes would otherwise never see the server again.
            State::Lost { since, .. }
                if self.subscriptions.has_listeners() && *since + self.link.backoff() <= cx.now =>
            {
                self.open_link(cx);
            }
            _ => {}
        }
    }
}
