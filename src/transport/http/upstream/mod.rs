//! MCP over HTTP towards one server, in every revision. It moves frames and never reads them:
//! the caller says what each post is, and when a request has had its answer.

mod exchange;
mod requests;
mod stream;
mod target;
mod turns;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use tokio::task::{AbortHandle, spawn_local};

use self::exchange::Exchange;
use self::requests::Requests;
pub use self::target::Target;
use self::turns::Turns;
use super::client::{Call, ClientError, Endpoint, ResponseBody};
use super::headers;
use super::oauth::LoginError;

/// Posts other than requests that may be under way at once; one more fails. The caller bounds requests.
const MAX_OPEN_NOTICES: usize = 256;
/// How long [`Upstream::close`] waits for the last notifications and for DELETE.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// What the transport needs to know about one message.
#[derive(Clone, Copy, Debug)]
pub struct Post<'a> {
    /// Comes back in events. Unique among open requests; any value will do for other kinds.
    pub tag: u64,
    pub kind: Kind,
    /// For `MCP-Protocol-Version`.
    pub version: Option<&'a str>,
    /// Present exactly on messages of the modern era, which belong to no session.
    pub mirrors: Option<Mirrors<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Starts a new session, falling back to the 2024 transport if the server has no other.
    Initialize,
    /// A request that is never sent twice.
    Request,
    /// A request without effects, such as a list, which may be sent again on a broken connection.
    Query,
    /// Later posts wait until the server has accepted it.
    Notification,
    /// A reply or a cancellation, which waits for nothing and holds nothing up.
    Urgent,
}

impl Kind {
    pub fn is_request(self) -> bool {
        matches!(self, Self::Initialize | Self::Request | Self::Query)
    }
}

/// The body's values that a modern request repeats in headers, as plain text.
#[derive(Clone, Copy, Debug)]
pub struct Mirrors<'a> {
    pub method: &'a str,
    pub name: Option<&'a str>,
    /// Each name comes without `Mcp-Param-`.
    pub params: &'a [(String, String)],
}

/// Takes what the server sends. It is called from tasks, never from inside a method of
/// [`Upstream`], and may call those methods.
pub trait Consumer {
    fn handle(&self, event: Event<'_>);

    /// Back-pressure: until this is ready, no more is read from the stream of `tag`.
    fn poll_ready(&self, _tag: Option<u64>, _cx: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

#[derive(Debug)]
pub enum Event<'a> {
    /// One unchecked frame, which may hold line ends. `tag` is the post on whose stream it came, if
    /// any. The JSON body of an HTTP error comes this way too.
    Message { tag: Option<u64>, status: StatusCode, bytes: &'a [u8] },
    /// The two ends of a frame over the limit, on the stream that belongs to no request.
    Oversized { head: &'a [u8], tail: &'a [u8] },
    /// The post failed, or its exchange ended without [`Upstream::finish`]. Nothing more comes for it.
    Failed { tag: u64, error: UpstreamError },
    /// The server has forgotten the session, and did not act on the post `tag`. `first` is set once
    /// for each session: initialize again then, and otherwise only send the post again.
    SessionExpired { tag: Option<u64>, first: bool },
}

#[derive(Debug, thiserror::Error)]
pub enum UpstreamError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Login(#[from] LoginError),
    #[error("the header `{0}` has a name or value that HTTP does not allow")]
    BadHeader(String),
    #[error("the server answered HTTP {0}")]
    Status(StatusCode),
    #[error("the server answered HTTP {0}; check its `headers`, or run `ravelin login` for it")]
    Unauthorized(StatusCode),
    #[error("the server answered with neither JSON nor an event stream; check its URL")]
    NotMcp,
    #[error("the server's `endpoint` event points to another origin")]
    ForeignEndpoint,
    #[error("the server ended its answer without a response")]
    Unanswered,
    #[error("the server is not accepting messages as fast as they are sent")]
    Backlog,
}

impl UpstreamError {
    fn from_status(status: StatusCode) -> Self {
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Self::Unauthorized(status),
            _ => Self::Status(status),
        }
    }

    /// False only if the server certainly did not act on the post.
    pub fn may_have_run(&self) -> bool {
        match self {
            Self::Client(error) => error.may_have_run(),
            Self::Status(status) => !status.is_client_error(),
            Self::Login(_)
            | Self::BadHeader(_)
            | Self::Unauthorized(_)
            | Self::ForeignEndpoint
            | Self::Backlog => false,
            Self::NotMcp | Self::Unanswered => true,
        }
    }

    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Status(status) | Self::Unauthorized(status) => Some(*status),
            _ => None,
        }
    }
}

/// One conversation with a server. Dropping it abandons its requests and its stream.
pub struct Upstream(Rc<Link>);

/// What the tasks of one [`Upstream`] share.
struct Link {
    target: Target,
    message_limit: usize,
    consumer: Rc<dyn Consumer>,
    session: RefCell<Rc<Session>>,
    /// For modern posts, and for `initialize` itself.
    no_session: Rc<Session>,
    /// The last version that was sent, as its header.
    version: RefCell<Option<HeaderValue>>,
    requests: Requests,
    open_notices: Cell<usize>,
    turns: Turns,
    listener: Cell<Option<AbortHandle>>,
}

/// What one `initialize` set up.
#[derive(Default)]
struct Session {
    id: Option<HeaderValue>,
    /// Where posts go on the 2024 transport.
    mailbox: Option<Endpoint>,
    expired: Cell<bool>,
}

impl Upstream {
    /// Connects to nothing until the first post. `message_limit` bounds each frame from the server.
    pub fn new(target: Target, message_limit: usize, consumer: Rc<dyn Consumer>) -> Self {
        Self(Rc::new(Link {
            target,
            message_limit,
            consumer,
            session: RefCell::default(),
            no_session: Rc::default(),
            version: RefCell::default(),
            requests: Requests::default(),
            open_notices: Cell::new(0),
            turns: Turns::default(),
            listener: Cell::new(None),
        }))
    }

    /// Posts one frame. A request stays open until [`finish`](Self::finish), [`cancel`](Self::cancel),
    /// or an event that ends it.
    pub fn send(&self, frame: Bytes, post: Post<'_>) {
        let link = &self.0;
        if !post.kind.is_request() && link.open_notices.get() >= MAX_OPEN_NOTICES {
            let (consumer, tag) = (Rc::clone(&link.consumer), post.tag);
            spawn_local(async move {
                consumer.handle(Event::Failed { tag, error: UpstreamError::Backlog })
            });
            return;
        }
        let exchange = Exchange::new(Rc::clone(link), frame, post);
        if post.kind.is_request() {
            link.requests.open(post.tag, spawn_local(exchange.request()).abort_handle());
        } else {
            link.open_notices.update(|open| open + 1);
            spawn_local(exchange.notice());
        }
    }

    /// The request has had its response, on whichever stream.
    pub fn finish(&self, tag: u64) {
        self.0.requests.finish(tag);
    }

    /// Hangs up on a request, which in the modern era cancels it.
    pub fn cancel(&self, tag: u64) {
        self.0.requests.cancel(tag);
    }

    /// Keeps the stream for messages outside any request open, if the server offers one. Call it
    /// after sending `notifications/initialized`.
    pub fn listen(&self) {
        if self.0.session().mailbox.is_none() {
            let listener = spawn_local(stream::listen(Rc::clone(&self.0), self.0.turns.hold()));
            self.0.replace_listener(Some(listener.abort_handle()));
        }
    }

    /// Ends the session at the server too, once the last notifications are delivered.
    pub async fn close(self) {
        let link = Rc::clone(&self.0);
        drop(self);
        let goodbye = async {
            link.turns.follow().wait().await;
            let session = link.session();
            if session.id.is_some() && !session.expired.get() {
                let _ = link
                    .call(
                        &session,
                        Method::DELETE,
                        link.last_version().as_slice(),
                        &Bytes::new(),
                        true,
                    )
                    .await;
            }
        };
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, goodbye).await;
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.0.requests.cancel_all();
        self.0.replace_listener(None);
    }
}

impl Link {
    fn session(&self) -> Rc<Session> {
        Rc::clone(&self.session.borrow())
    }

    fn replace_listener(&self, listener: Option<AbortHandle>) {
        if let Some(old) = self.listener.replace(listener) {
            old.abort();
        }
    }

    fn report_expiry(&self, session: &Rc<Session>, tag: Option<u64>) {
        let first = !session.expired.replace(true) && Rc::ptr_eq(session, &self.session());
        if first || tag.is_some() {
            self.consumer.handle(Event::SessionExpired { tag, first });
        }
    }

    fn version_header(&self, version: &str) -> Option<HeaderValue> {
        let mut last = self.version.borrow_mut();
        if last.as_ref().is_none_or(|last| last != version) {
            *last = version.try_into().ok();
        }
        last.clone()
    }

    fn last_version(&self) -> Option<(HeaderName, HeaderValue)> {
        self.version.borrow().clone().map(|version| (headers::PROTOCOL_VERSION, version))
    }

    /// One HTTP request within `session`. The protocol's `own` headers win over configured ones.
    async fn call(
        &self,
        session: &Session,
        method: Method,
        own: &[(HeaderName, HeaderValue)],
        body: &Bytes,
        repeatable: bool,
    ) -> Result<Response<ResponseBody>, UpstreamError> {
        let headers = || {
            // With room for those that the client adds.
            let mut map = HeaderMap::with_capacity(self.target.headers.len() + own.len() + 5);
            for (name, value) in
                self.target.headers.iter().chain(own.iter().map(|(name, value)| (name, value)))
            {
                map.insert(name, value.clone());
            }
            if let Some(id) = &session.id {
                map.insert(headers::SESSION_ID, id.clone());
            }
            map
        };
        let endpoint = session.mailbox.as_ref().unwrap_or(&self.target.endpoint);
        self.target.send(endpoint, &Call { method, headers: &headers, body, repeatable }).await
    }
}
