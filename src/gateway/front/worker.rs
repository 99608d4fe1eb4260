//! One worker thread: its connections, and the checks and routes that every request passes.

use std::cell::RefCell;
use std::io;
use std::net::TcpStream;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use http::header::{self, HeaderName, ORIGIN};
use http::{HeaderValue, Method, StatusCode};
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::task::spawn_local;
use tokio::time::MissedTickBehavior;

use super::access::Access;
use super::metrics::{self, Stopwatch};
use super::refusal::Refused;
use super::sessions::Sessions;
use super::{Front, Job, ServeError, Slot, route};
use crate::gateway::Hub;
use crate::runtime::{self, Stream};
use crate::transport::http::server::{self, Rejection, Request, Response};

/// Large bodies that one worker holds at once before they are judged; the next waits unread.
const MAX_LARGE_BODIES: usize = 16;

pub(super) struct Worker {
    pub front: Arc<Front>,
    pub index: usize,
    pub hub: Hub,
    pub sessions: Sessions,
    pub stopwatch: Stopwatch,
    pub large_bodies: Arc<Semaphore>,
    access: RefCell<Rc<Access>>,
    closing: watch::Sender<bool>,
    exit: Notify,
}

impl Worker {
    pub fn spawn(
        front: &Arc<Front>,
        index: usize,
        inbox: mpsc::UnboundedReceiver<Job>,
    ) -> io::Result<JoinHandle<Result<(), ServeError>>> {
        let front = Arc::clone(front);
        let run =
            move || runtime::block_on(front.gateway.backend(), Self::run(front, index, inbox))?;
        std::thread::Builder::new().name(format!("ravelin-{index}")).spawn(run)
    }

    async fn run(
        front: Arc<Front>,
        index: usize,
        mut inbox: mpsc::UnboundedReceiver<Job>,
    ) -> Result<(), ServeError> {
        let hub = Hub::start(Arc::clone(&front.gateway))?;
        let worker = Rc::new(Self {
            index,
            sessions: Sessions::new(Arc::clone(&front), index, hub.clone()),
            stopwatch: front.meters.stopwatch(index),
            large_bodies: Arc::new(Semaphore::new(MAX_LARGE_BODIES)),
            access: RefCell::new(Rc::new(Access::new(&front, &hub.current()))),
            closing: watch::Sender::new(false),
            exit: Notify::new(),
            front,
            hub,
        });
        let mut seconds = tokio::time::interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(job) = inbox.recv() => job(&worker),
                _ = seconds.tick() => worker.sessions.tick(worker.access().limits),
                () = worker.exit.notified() => return Ok(()),
            }
        }
    }

    /// Follows reloads.
    pub fn access(&self) -> Rc<Access> {
        let current = self.hub.current();
        if self.access.borrow().generation != current.generation {
            self.access.replace(Rc::new(Access::new(&self.front, &current)));
            self.sessions.end_unless_admitted(&self.access.borrow());
        }
        Rc::clone(&self.access.borrow())
    }

    pub fn adopt(self: &Rc<Self>, socket: TcpStream, slot: Slot) {
        let Ok(stream) = Stream::from_tcp(socket) else { return };
        let (worker, mut closing) = (Rc::clone(self), self.closing.subscribe());
        spawn_local(async move {
            let closing = async { drop(closing.wait_for(|&closing| closing).await) };
            server::serve_connection(
                stream,
                worker.front.settings.tls.as_ref(),
                |request| worker.handle(request),
                closing,
            )
            .await;
            drop(slot);
        });
    }

    /// Each connection ends after the request that it is serving.
    pub fn close_connections(&self) {
        self.closing.send_replace(true);
    }

    pub async fn shut_down(&self) {
        self.hub.shutdown().await;
        self.sessions.abandon();
    }

    pub fn exit(&self) {
        self.exit.notify_one();
    }

    pub fn refuse(&self, refused: Refused, body: Option<&[u8]>) -> Response {
        self.front.meters.count(&refused);
        tracing::debug!(%refused, "a request was turned away");
        refused.response(body)
    }

    pub fn refuse_unread(&self, refused: impl Into<Refused>, request: Request) -> Response {
        server::discard(request);
        self.refuse(refused.into(), None)
    }

    async fn handle(self: &Rc<Self>, request: Request) -> Response {
        if let Err(rejection) = self.access().guard.check(request.headers()) {
            return self.refuse_unread(rejection, request);
        }
        let origin = request.headers().get(ORIGIN).cloned();
        let is_preflight = origin.is_some() && request.method() == Method::OPTIONS;
        let mut response =
            if is_preflight { preflight(&request) } else { self.route(request).await };
        if let Some(origin) = origin {
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            response.headers_mut().extend(fixed([
                (header::ACCESS_CONTROL_EXPOSE_HEADERS, "mcp-session-id"),
                (header::VARY, "origin"),
            ]));
        }
        response
    }

    async fn route(self: &Rc<Self>, request: Request) -> Response {
        let principal = self.access.borrow().authenticate(request.headers());
        let (path, is_read) =
            (request.uri().path(), matches!(*request.method(), Method::GET | Method::HEAD));
        let rejection = match (route::target(path), path, principal) {
            (Some(target), _, Some(principal)) => {
                return self.serve_mcp(request, principal, target).await;
            }
            (_, "/healthz", principal) if is_read => {
                return metrics::health(self, principal.as_deref());
            }
            (_, "/metrics", Some(principal)) if is_read => {
                return Box::pin(metrics::scrape(&self.front, &principal)).await;
            }
            (_, "/healthz", _) | (_, "/metrics", Some(_)) => Rejection::Method("GET, HEAD"),
            (_, _, Some(principal)) if path.starts_with("/v1/") => {
                return (self.front.settings.api)(
                    self.hub.clone(),
                    principal.client.clone(),
                    request,
                )
                .await;
            }
            (None, _, None) if path != "/metrics" && !path.starts_with("/v1/") => {
                Rejection::NotFound
            }
            (_, _, None) => Rejection::Token,
            (None, _, Some(_)) => Rejection::NotFound,
        };
        self.refuse_unread(rejection, request)
    }
}

/// Lets a page of an allowed origin go on to the request itself, which needs a token.
fn preflight(request: &Request) -> Response {
    let mut response = server::empty(StatusCode::NO_CONTENT);
    let asked = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    response
        .headers_mut()
        .extend(asked.map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())));
    response
        .headers_mut()
        .extend(fixed([(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE")]));
    response
}

fn fixed<const N: usize>(
    headers: [(HeaderName, &'static str); N],
) -> [(HeaderName, HeaderValue); N] {
    headers.map(|(name, value)| (name, HeaderValue::from_static(value)))
}
