//! Messages that wait for the handshake, for the catalog or for the client's roots.

use std::collections::VecDeque;
use std::time::Instant;

use super::{ClientKey, Context, Incoming, Parked, Session};
use crate::mcp::{Code, Refusal};

/// All that waits may take this many times `limits.message_bytes`.
const MAX_MESSAGES_WORTH: usize = 4;

#[derive(Default)]
pub(super) struct Waiting {
    queue: VecDeque<(Instant, Parked)>,
    bytes: usize,
}

impl Waiting {
    pub(super) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn load(&self, client: ClientKey) -> usize {
        self.queue.iter().filter(|(_, parked)| parked.route.client == client).count()
    }

    pub(super) fn first(&self) -> Option<&Parked> {
        self.queue.front().map(|(_, parked)| parked)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Parked> {
        self.queue.iter_mut().map(|(_, parked)| parked)
    }

    pub(super) fn push(&mut self, now: Instant, parked: Parked) {
        self.bytes += parked.bytes.len();
        self.queue.push_back((now, parked));
    }

    pub(super) fn take_where(
        &mut self,
        mut wanted: impl FnMut(Instant, &Parked) -> bool,
    ) -> Vec<Parked> {
        if !self.queue.iter().any(|(since, parked)| wanted(*since, parked)) {
            return Vec::new();
        }
        let mut taken = Vec::new();
        for (since, parked) in std::mem::take(self).queue {
            if wanted(since, &parked) { taken.push(parked) } else { self.push(since, parked) }
        }
        taken
    }
}

impl Session {
    /// Puts a message aside until [`Session::resume_waiting`], and says whether there was room.
    pub(super) fn wait(&mut self, cx: &mut Context<'_>, incoming: &Incoming<'_>) -> bool {
        let limits = &cx.policy.limits;
        let bytes = self.waiting.bytes + incoming.message.root().raw().len();
        let has_room = bytes <= MAX_MESSAGES_WORTH * limits.message_bytes
            && self.waiting.load(incoming.route.client) <= limits.open_requests;
        if has_room {
            self.waiting.push(cx.now, incoming.park());
        } else {
            self.refuse(
                cx,
                incoming,
                Code::ResourceLimit,
                "too much is already waiting for the server",
            );
        }
        has_room
    }

    /// Takes up each waiting message again, in order. Those that must still wait come back.
    pub(super) fn resume_waiting(&mut self, cx: &mut Context<'_>) {
        for parked in self.waiting.take_where(|_, _| true) {
            self.resume(cx, parked);
        }
    }

    pub(super) fn resume(&mut self, cx: &mut Context<'_>, parked: Parked) {
        parked.resume(cx, |cx, incoming| self.dispatch(cx, incoming));
    }

    pub(super) fn refuse_waiting(&mut self, cx: &mut Context<'_>, refusal: &Refusal) {
        for parked in self.waiting.take_where(|_, _| true) {
            parked.refuse(cx.outbox, refusal);
        }
    }

    pub(super) fn fail_parked(&self, cx: &mut Context<'_>, parked: &Parked, why: &str) {
        if parked.id.is_some() {
            let scope = self.parties.scope(cx, parked.route.client);
            let refusal =
                cx.engine.refuse(&scope, parked.method.name(), Code::UpstreamUnavailable, why);
            parked.refuse(cx.outbox, &refusal);
        }
    }

    pub(super) fn expire_waiting(&mut self, cx: &mut Context<'_>) {
        let (now, timeout) = (cx.now, cx.policy.limits.request_timeout);
        for parked in self.waiting.take_where(|since, _| since + timeout <= now) {
            self.fail_parked(
                cx,
                &parked,
                "the server was not ready within `limits.request_timeout_s`",
            );
        }
    }
}
