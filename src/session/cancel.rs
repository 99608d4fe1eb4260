//! Requests that their client gives up.

use super::from_client::with_param;
use super::open::Relay;
use super::{ClientKey, Context, Incoming, Route, Session};
use crate::engine::Abandoned;
use crate::mcp::Id;

impl Session {
    /// A modern POST has gone away, which cancels its request.
    pub fn handle_hang_up(&mut self, cx: &mut Context<'_>, route: Route) {
        self.cancel_where(cx, |open, _| open == route, None);
    }

    pub(super) fn take_cancellation(&mut self, cx: &mut Context<'_>, notice: &Incoming<'_>) {
        if let Some(target) = notice.message.param("requestId").and_then(Id::of) {
            let client = notice.route.client;
            self.cancel_where(
                cx,
                |route, id| route.client == client && *id == target,
                Some(notice),
            );
        }
    }

    /// Gives up the requests that `chosen` picks, wherever they are. None of them gets an answer.
    pub(super) fn cancel_where(
        &mut self,
        cx: &mut Context<'_>,
        chosen: impl Fn(Route, &Id) -> bool,
        notice: Option<&Incoming<'_>>,
    ) {
        for parked in self
            .waiting
            .take_where(|_, parked| parked.id.as_ref().is_some_and(|id| chosen(parked.route, id)))
        {
            cx.outbox.accept(parked.route);
        }
        self.cancel_holds(cx, &chosen);
        self.cancel_gatherings(cx, &chosen);
        self.cancel_listeners(cx, &chosen);
        self.cancel_relays(cx, |relay| chosen(relay.route, &relay.id), notice);
    }

    /// The client will send nothing more, though it may still read. It cannot answer, nor come back
    /// to a call for which it was sent away.
    pub fn handle_client_silence(&mut self, cx: &mut Context<'_>, client: ClientKey) {
        self.refuse_asks(cx, client);
        self.cancel_relays(cx, |relay| relay.route.client == client && relay.away.is_some(), None);
    }

    fn cancel_relays(
        &mut self,
        cx: &mut Context<'_>,
        chosen: impl Fn(&Relay) -> bool,
        notice: Option<&Incoming<'_>>,
    ) {
        let ids: Vec<u64> =
            self.relays().filter(|(_, _, relay)| chosen(relay)).map(|(id, ..)| id).collect();
        for id in ids {
            let Some(open) = self.take_open(id) else { continue };
            // A cancellation that cannot pass as it is still takes effect, in the gateway's words.
            let cleared = notice.and_then(|notice| self.judge_client_message(cx, notice));
            self.withdraw(
                cx,
                id,
                Some(open.client),
                cleared.map(|cleared| with_param(cleared, "requestId", &Id::number(id))),
            );
            cx.engine.abandon(
                &self.parties.scope(cx, open.client),
                &open.ticket,
                Abandoned::Cancelled,
            );
            if let Some(relay) = open.relay().filter(|relay| relay.away.is_none()) {
                cx.outbox.accept(relay.route);
            }
        }
    }
}
