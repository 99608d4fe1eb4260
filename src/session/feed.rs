//! The gateway's one subscription at the server, which stands for those of all its clients and is
//! renewed after a restart.

use std::time::{Duration, Instant};

use serde_json::json;

use super::listen::Filter;
use super::open::Purpose;
use super::{Context, Session};
use crate::frame::Json;
use crate::mcp::{Era, Message, Method, meta};

/// How long a client's acknowledgement waits for the server's, and the pause before listening again.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Feed {
    /// What the server has been asked to report.
    pub(super) asked: Option<Filter>,
    /// The `subscriptions/listen` in force, and the one that is to replace it.
    current: Option<u64>,
    next: Option<(u64, Instant)>,
    again_at: Option<Instant>,
}

impl Session {
    /// Brings the server's subscription into line with the clients'.
    pub(super) fn update_feed(&mut self, cx: &mut Context<'_>) {
        let (wanted, client) = (self.subscriptions.union(), self.parties.founder());
        let Some(greeting) = self.link.greeting() else { return };
        let lists = ["tools", "prompts", "resources"]
            .into_iter()
            .any(|list| greeting.declares(&[list, "listChanged"]));
        let worthwhile =
            self.subscriptions.has_listeners() && (lists || wanted != Filter::all_lists());
        let asked = self.feed.asked.take();
        if greeting.revision.era() == Era::Legacy {
            let (before, after) =
                (asked.unwrap_or_default().resource_subscriptions, &wanted.resource_subscriptions);
            let changes = after.difference(&before).map(|uri| (Method::Subscribe, uri));
            for (method, uri) in
                changes.chain(before.difference(after).map(|uri| (Method::Unsubscribe, uri)))
            {
                // If it is refused there are no updates, and the refusal is on record.
                let _ = self.send_own(
                    cx,
                    client,
                    Purpose::Chore,
                    method,
                    &json!({ "uri": uri }).to_string(),
                );
            }
        } else if !worthwhile {
            self.replace_feed(cx, None);
            self.drop_next_feed(cx);
            return self.acknowledge(cx);
        } else if asked.as_ref() != Some(&wanted) {
            self.drop_next_feed(cx);
            let params =
                self.own_params(client, Some(format!(r#""notifications":{}"#, json!(wanted))));
            self.feed.next = self
                .send_own(cx, client, Purpose::Feed, Method::Listen, &params)
                .ok()
                .map(|id| (id, cx.now));
        }
        self.feed.asked = Some(wanted);
        // A client may rely on hearing of every change made after its acknowledgement.
        if self.feed.next.is_none() {
            self.acknowledge(cx);
        }
    }

    fn drop_next_feed(&mut self, cx: &mut Context<'_>) {
        let next = self.feed.next.take();
        self.close_feed(cx, next.map(|(id, _)| id));
    }

    fn replace_feed(&mut self, cx: &mut Context<'_>, feed: Option<u64>) {
        let old = std::mem::replace(&mut self.feed.current, feed);
        self.close_feed(cx, old);
    }

    fn close_feed(&mut self, cx: &mut Context<'_>, feed: Option<u64>) {
        if let Some(id) = feed.filter(|id| self.take_open(*id).is_some()) {
            self.withdraw(cx, id, None, None);
        }
    }

    pub(super) fn take_acknowledgement(&mut self, cx: &mut Context<'_>, notice: &Message<'_>) {
        let named = notice.meta(meta::SUBSCRIPTION_ID).and_then(Json::as_u64);
        if self.feed.next.is_some_and(|(id, _)| named.is_none_or(|named| named == id)) {
            self.promote_feed(cx);
        }
    }

    fn promote_feed(&mut self, cx: &mut Context<'_>) {
        let next = self.feed.next.take();
        self.replace_feed(cx, next.map(|(id, _)| id));
        self.acknowledge(cx);
    }

    /// The server has ended the subscription `id`. One that it refused is not tried `again`.
    pub(super) fn end_feed(&mut self, cx: &mut Context<'_>, id: u64, again: bool) {
        let was_current = self.feed.current.take_if(|current| *current == id).is_some();
        if was_current || self.feed.next.take_if(|(next, _)| *next == id).is_some() {
            self.feed.again_at = again.then(|| cx.now + PATIENCE);
            self.listing.stale |= again;
            self.take_open(id);
            self.acknowledge(cx);
        }
    }

    pub(super) fn tend_feed(&mut self, cx: &mut Context<'_>) {
        if self.feed.next.is_some_and(|(_, since)| since + PATIENCE <= cx.now) {
            self.promote_feed(cx);
        }
        if self.feed.again_at.take_if(|at| *at <= cx.now).is_some() {
            self.feed.asked = None;
            self.update_feed(cx);
        }
    }
}
