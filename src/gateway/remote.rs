//! A server that is reached over HTTP.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::Future;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, StatusCode};
use tokio::task::spawn_local;

use super::config::Remote;
use super::hub::{Blame, Hub, LARGE_FRAME, Prepared, WeakHub};
use super::links::{Address, Links};
use crate::detect;
use crate::frame::Surrogates;
use crate::mcp::{Code, Executed, Revision};
use crate::mux::Received;
use crate::session::{self, Failure, Mirrors, PostKind, Session, Unreadable};
use crate::transport::http::client::ClientError;
use crate::transport::http::headers;
use crate::transport::http::upstream::{
    self, Consumer, Event, Kind, Target, Upstream, UpstreamError,
};

/// Pools for this many servers and logins are kept; one more drops the oldest.
const MAX_TARGETS: usize = 1024;

/// A worker's connection pools, which the sessions with one server share.
#[derive(Default)]
pub(super) struct Targets(VecDeque<(Remote, Option<Arc<str>>, Target)>);

pub(super) fn open(
    links: &mut Links,
    address: Address,
    remote: &Remote,
    owner: Option<Arc<str>>,
    limit: usize,
) -> Result<Upstream, UpstreamError> {
    let targets = &mut links.targets.0;
    let target = match targets
        .iter()
        .find(|(known, known_owner, _)| known == remote && *known_owner == owner)
    {
        Some((.., target)) => target.clone(),
        None => {
            let mut target = Target::new(
                &remote.url,
                remote.headers.iter().map(|(name, value)| (name.as_str(), value.expose())),
            )?;
            if let Some(home) = links.gateway.home() {
                target = target.with_login(home, owner.as_deref());
            }
            targets.truncate(MAX_TARGETS - 1);
            targets.push_front((remote.clone(), owner, target.clone()));
            target
        }
    };
    let inbox = Inbox(Rc::new(Shared {
        hub: links.hub.clone(),
        address,
        aside: RefCell::default(),
        backlog: RefCell::default(),
    }));
    Ok(Upstream::new(target, limit, Rc::new(inbox)))
}

pub(super) fn send(upstream: &Upstream, post: &session::Post, bytes: &[u8]) {
    let kind = match post.kind {
        PostKind::Initialize => Kind::Initialize,
        PostKind::Call => Kind::Request,
        PostKind::Query => Kind::Query,
        PostKind::Notification => Kind::Notification,
        PostKind::Urgent => Kind::Urgent,
    };
    let mirrors =
        post.mirrors.as_deref().map(|Mirrors { method, name, params, .. }| upstream::Mirrors {
            method: method.as_deref().unwrap_or_default(),
            name: name.as_deref(),
            params,
        });
    upstream.send(
        Bytes::copy_from_slice(bytes),
        upstream::Post { tag: post.id, kind, version: post.revision.map(Revision::name), mirrors },
    );
}

/// What a client's modern POST repeats of its body; `None` if a header is repeated or malformed.
pub(super) fn mirrors_of(all: &HeaderMap) -> Option<Mirrors> {
    let only = |name: HeaderName| {
        let mut values = all.get_all(name).into_iter();
        match (values.next(), values.next()) {
            (Some(value), None) => {
                headers::decode_mirrored(value).map(|text| Some(text.into_owned()))
            }
            (None, _) => Some(None),
            _ => None,
        }
    };
    let params = all.iter().filter_map(|(name, value)| {
        Some((name.as_str().strip_prefix(headers::PARAM_PREFIX)?, value))
    });
    Some(Mirrors {
        version: only(headers::PROTOCOL_VERSION)?,
        method: only(headers::METHOD)?,
        name: only(headers::NAME)?,
        params: params
            .map(|(name, value)| {
                Some((name.to_owned(), headers::decode_mirrored(value)?.into_owned()))
            })
            .collect::<Option<_>>()?,
    })
}

struct Inbox(Rc<Shared>);

struct Shared {
    hub: WeakHub,
    address: Address,
    /// The streams with a large frame aside, and what has come on each since.
    aside: RefCell<Vec<Stream>>,
    backlog: RefCell<Backlog>,
}

struct Stream {
    tag: Option<u64>,
    later: VecDeque<Later>,
    reader: Option<Waker>,
}

enum Later {
    Message(Vec<u8>),
    Failed(UpstreamError),
}

/// A slow client, and the streams that wait for it.
#[derive(Default)]
struct Backlog(Option<Vec<Waker>>);

impl Consumer for Inbox {
    fn handle(&self, event: Event<'_>) {
        let Some(hub) = self.0.hub.upgrade() else { return };
        match event {
            // An error page that is not JSON-RPC is followed by `Failed`, which says more.
            Event::Message { status, bytes, .. }
                if !status.is_success()
                    && memchr::memmem::find(bytes, b"\"jsonrpc\"").is_none() => {}
            Event::Message { tag, bytes, .. }
                if bytes.len() > LARGE_FRAME || self.0.is_aside(tag) =>
            {
                self.put_aside(tag, Later::Message(bytes.to_vec()))
            }
            Event::Message { tag, bytes, .. } => {
                hub.hand_over(self.0.address, tag, Received::Bytes(bytes))
            }
            Event::Oversized { head, tail } => hub.hand_over(
                self.0.address,
                None,
                Received::Unreadable(Unreadable::Oversized { head, tail }),
            ),
            Event::Failed { tag, error, .. } if self.0.is_aside(Some(tag)) => {
                self.put_aside(Some(tag), Later::Failed(error))
            }
            Event::Failed { tag, error, .. } => self.0.fail(&hub, tag, &error),
            Event::SessionExpired { tag, first } => {
                self.0.tell(&hub, |session, cx| session.handle_expiry(cx, tag, first))
            }
        }
        hub.flush();
    }

    fn poll_ready(&self, tag: Option<u64>, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(stream) = self.0.aside.borrow_mut().iter_mut().find(|stream| stream.tag == tag)
        {
            stream.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let mut backlog = self.0.backlog.borrow_mut();
        if backlog.0.is_none() {
            let slow =
                self.0.hub.upgrade().and_then(|hub| {
                    hub.read(|state| state.roster.backlog_of(self.0.address.session))
                });
            let Some(slow) = slow else { return Poll::Ready(()) };
            spawn_local(Rc::clone(&self.0).wait_for_client(slow));
        }
        backlog.0.get_or_insert_default().push(cx.waker().clone());
        Poll::Pending
    }
}

impl Inbox {
    /// Keeps a stream's order while one of its frames is scanned on the side thread.
    fn put_aside(&self, tag: Option<u64>, event: Later) {
        let mut aside = self.0.aside.borrow_mut();
        match aside.iter_mut().find(|stream| stream.tag == tag) {
            Some(stream) => stream.later.push_back(event),
            None => {
                aside.push(Stream { tag, later: [event].into(), reader: None });
                spawn_local(Rc::clone(&self.0).work_off(tag));
            }
        }
    }
}

impl Shared {
    fn is_aside(&self, tag: Option<u64>) -> bool {
        self.aside.borrow().iter().any(|stream| stream.tag == tag)
    }

    async fn work_off(self: Rc<Self>, tag: Option<u64>) {
        let next = || {
            self.aside.borrow_mut().iter_mut().find(|stream| stream.tag == tag)?.later.pop_front()
        };
        while let (Some(event), Some(hub)) = (next(), self.hub.upgrade()) {
            match event {
                Later::Message(bytes) => {
                    let prepared = Prepared::aside(
                        bytes,
                        Surrogates::Replace,
                        Arc::clone(&hub.current().policy),
                    )
                    .await;
                    hub.hand_over(self.address, tag, prepared.received());
                }
                Later::Failed(error) => self.fail(&hub, tag.unwrap_or_default(), &error),
            }
            hub.flush();
        }
        self.aside
            .borrow_mut()
            .extract_if(.., |stream| stream.tag == tag)
            .filter_map(|stream| stream.reader)
            .for_each(Waker::wake);
    }

    async fn wait_for_client(self: Rc<Self>, slow: Pin<Box<dyn Future<Output = ()>>>) {
        slow.await;
        self.backlog.take().0.into_iter().flatten().for_each(Waker::wake);
    }

    fn fail(&self, hub: &Hub, id: u64, error: &UpstreamError) {
        let about_sender =
            [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::TOO_MANY_REQUESTS];
        let rejected_form = error.status().is_some_and(|status| !about_sender.contains(&status))
            || matches!(error, UpstreamError::NotMcp | UpstreamError::Unanswered);
        let (code, executed) = match error {
            UpstreamError::Client(ClientError::TooLarge(_)) => (Code::ResourceLimit, Executed::Yes),
            _ if error.may_have_run() => (Code::UpstreamUnavailable, Executed::Unknown),
            _ => (Code::UpstreamUnavailable, Executed::No),
        };
        let why = &detect::mask(&error.to_string()).into_owned();
        self.tell(hub, |session, cx| {
            session.handle_failure(cx, Failure { id, code, executed, rejected_form, why })
        });
    }

    fn tell(&self, hub: &Hub, event: impl FnOnce(&mut Session, &mut session::Context<'_>)) {
        hub.run(Blame::Session(self.address.session), |state| {
            if state.links.is_current(self.address) {
                state.board.with_session(self.address.session, event);
            }
        });
    }
}
