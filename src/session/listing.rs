//! The gateway's own `tools/list`, for a call to a tool that it has not inspected.

use super::open::Purpose;
use super::{ClientKey, Context, Incoming, Session};
use crate::frame::quoted;
use crate::mcp::{Message, Method};
use crate::policy::Mode;

/// A server whose cursors never end is listed this far.
const MAX_PAGES: usize = 1000;

#[derive(Default)]
pub(super) struct Listing {
    /// The pages asked for so far, while a listing is under way.
    pages: Option<usize>,
    /// The server's tools may differ from the catalog's.
    pub(super) stale: bool,
}

impl Session {
    /// Makes a call wait for a fresh list if it needs one, and says whether it does.
    #[inline]
    pub(super) fn list_first(
        &mut self,
        cx: &mut Context<'_>,
        call: &Incoming<'_>,
        known: bool,
    ) -> bool {
        let needs_list = !known || self.listing.stale || self.listing.pages.is_some();
        if !needs_list || call.history.waited_for_list {
            return false;
        }
        let mut call = *call;
        call.history.waited_for_list = true;
        if self.wait(cx, &call) && self.listing.pages.is_none() {
            self.declare_if_modern(&call);
            self.listing = Listing { pages: Some(0), stale: false };
            self.list_page(cx, call.route.client, None);
        }
        true
    }

    /// The server has gone, and calls that waited for its list will need a new one.
    pub(super) fn forget_listing(&mut self) {
        self.listing = Listing { pages: None, stale: true };
        self.waiting.iter_mut().for_each(|parked| parked.history.waited_for_list = false);
    }

    pub(super) fn is_listing(&self) -> bool {
        self.listing.pages.is_some()
    }

    /// The engine has taken in a page of the gateway's own listing.
    pub(super) fn continue_listing(
        &mut self,
        cx: &mut Context<'_>,
        client: ClientKey,
        page: &Message<'_>,
    ) {
        match page.result().and_then(|result| result.str_at("nextCursor")) {
            Some(cursor) if self.listing.pages < Some(MAX_PAGES) => {
                self.list_page(cx, client, Some(cursor))
            }
            _ if page.result().is_none() => self.end_listing(cx),
            _ => {
                self.listing.pages = None;
                self.resume_waiting(cx);
            }
        }
    }

    /// The listing failed, so what the catalog held can no longer be vouched for.
    pub(super) fn end_listing(&mut self, cx: &mut Context<'_>) {
        self.listing = Listing { pages: None, stale: true };
        if cx.policy.mode == Mode::Audit {
            return self.resume_waiting(cx);
        }
        for call in self.waiting.take_where(|_, parked| parked.history.waited_for_list) {
            self.fail_parked(
                cx,
                &call,
                "the server did not list its tools, and an uninspected tool cannot be called",
            );
        }
    }

    fn list_page(&mut self, cx: &mut Context<'_>, client: ClientKey, cursor: Option<&str>) {
        self.listing.pages = self.listing.pages.map(|pages| pages + 1);
        let cursor = cursor.map(|cursor| format!(r#""cursor":{}"#, quoted(cursor)));
        let params = self.own_params(client, cursor);
        if let Err(refusal) =
            self.send_own(cx, client, Purpose::Listing, Method::ListTools, &params)
        {
            self.listing = Listing { pages: None, stale: true };
            self.refuse_waiting(cx, &refusal);
        }
    }
}
