//! The accepting thread: gives connections to workers, and leads the shutdown.

use std::cell::{Cell, RefCell};
use std::net::TcpListener;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::net::TcpStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::access::Access;
use super::refusal::Refused;
use super::route::{self, Place};
use super::{Front, Gauge, ServeError, Slot};
use crate::runtime::{self, Listener, Stream};
use crate::transport::http::server::{self, HEAD_TIMEOUT};

/// How long calls in progress get after SIGTERM, before they are answered with an error.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
/// How long their answers then get to reach the clients.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const DRAIN_POLL: Duration = Duration::from_millis(20);
/// Connections over the limit that are being told so at once; one more is just closed.
const MAX_TURNED_AWAY: usize = 256;

struct Acceptor {
    front: Arc<Front>,
    access: RefCell<Access>,
    next_worker: Cell<usize>,
}

pub(super) async fn run(front: &Arc<Front>, socket: TcpListener) -> Result<(), ServeError> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut signalled =
        async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
    let workers = front.inboxes.len();
    // A job that is sent just as its worker fails may stay in the inbox, neither run nor dropped.
    let started = tokio::select! {
        answers = front.ask_all(async |_| ()) => answers.len(),
        () = worker_lost(front) => 0,
    };
    if started < workers {
        return Err(ServeError::WorkerLost);
    }
    let scheme = if front.settings.tls.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{}/mcp", front.settings.address);
    tracing::info!(%url, workers, backend = %front.gateway.backend(), "listening");
    if front.settings.tls.is_none() && !front.settings.address.ip().is_loopback() {
        tracing::warn!("tokens cross the network in the clear; use --tls-cert, or a TLS proxy");
    }

    let access = RefCell::new(Access::new(front, &front.gateway.current()));
    let acceptor =
        Rc::new(Acceptor { front: Arc::clone(front), access, next_worker: Cell::new(0) });
    let outcome = tokio::select! {
        () = acceptor.accept(Listener::new(socket)?) => Ok(()),
        () = signalled() => Ok(()),
        () = return_memory(front) => Ok(()),
        () = worker_lost(front) => Err(ServeError::WorkerLost),
    };

    tracing::info!("draining; a second signal ends the calls in progress");
    front.ask_all(async |worker| worker.close_connections()).await;
    let answered = until(async || {
        front.ask_all(async |worker| worker.sessions.open_calls()).await.iter().all(|&n| n == 0)
    });
    tokio::select! { _ = timeout(DRAIN_TIMEOUT, answered) => (), () = signalled() => () }
    front.ask_all(async |worker| worker.shut_down().await).await;
    let _ = timeout(FLUSH_TIMEOUT, until(async || front.connections.count() == 0)).await;
    outcome
}

async fn until(done: impl AsyncFn() -> bool) {
    while !done().await {
        sleep(DRAIN_POLL).await;
    }
}

/// The allocator keeps what is freed, so it is asked to give that back once the load has halved.
/// It is asked a few times, since servers take some seconds to end.
async fn return_memory(front: &Front) {
    let (mut peak, mut due) = (0, 0);
    loop {
        sleep(Duration::from_secs(1)).await;
        let load = front.connections.count() + front.sessions.count();
        (peak, due) = if load * 2 < peak { (load, 5) } else { (peak.max(load), due) };
        if due > 0 {
            runtime::release_memory();
            due -= 1;
        }
    }
}

async fn worker_lost(front: &Front) {
    let mut watches = tokio::task::JoinSet::new();
    for inbox in front.inboxes.clone() {
        watches.spawn_local(async move { inbox.closed().await });
    }
    watches.join_next().await;
}

impl Acceptor {
    async fn accept(self: &Rc<Self>, listener: Listener) {
        let turned_away = Gauge::default();
        loop {
            let socket = server::accept(&listener).await;
            let current = self.front.gateway.current();
            if self.access.borrow().generation != current.generation {
                self.access.replace(Access::new(&self.front, &current));
            }
            let limit = self.access.borrow().limits.connections;
            match self.front.connections.take(limit) {
                Some(slot) => drop(spawn_local(Rc::clone(self).assign(socket, slot))),
                None => {
                    let refused = Refused::Connections(limit);
                    self.front.meters.count(&refused);
                    if let (None, Some(slot)) =
                        (&self.front.settings.tls, turned_away.take(MAX_TURNED_AWAY))
                    {
                        spawn_local(turn_away(socket, refused, slot));
                    }
                }
            }
        }
    }

    /// Only speed depends on the choice: any worker can serve any request.
    async fn assign(self: Rc<Self>, mut socket: std::net::TcpStream, slot: Slot) -> Option<()> {
        let (workers, mut owner) = (self.front.inboxes.len(), None);
        if workers > 1 && self.front.settings.tls.is_none() {
            let waiting = when_readable(socket).await?;
            owner = self.peek_at_owner(&waiting).await;
            socket = waiting.into_std().ok()?;
        }
        let worker = owner
            .unwrap_or_else(|| self.next_worker.replace((self.next_worker.get() + 1) % workers));
        self.front.on(worker, move |worker| worker.adopt(socket, slot));
        Some(())
    }

    async fn peek_at_owner(&self, socket: &TcpStream) -> Option<usize> {
        let mut bytes = vec![0; 4096];
        let length = timeout(Duration::ZERO, socket.peek(&mut bytes)).await.ok()?.ok()?;
        let mut fields = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Request::new(&mut fields);
        head.parse(bytes.get(..length)?).ok().filter(httparse::Status::is_complete)?;
        let header = |field: &httparse::Header<'_>| {
            HeaderName::try_from(field.name).ok().zip(HeaderValue::from_bytes(field.value).ok())
        };
        let headers: HeaderMap = head.headers.iter().filter_map(header).collect();
        let target = route::target(head.path?.split('?').next()?)?;
        let principal = self.access.borrow().authenticate(&headers)?;
        Place::by_headers(&headers).ok()?.owner(&self.front, &principal, &target)
    }
}

async fn when_readable(socket: std::net::TcpStream) -> Option<TcpStream> {
    socket.set_nonblocking(true).ok()?;
    let socket = TcpStream::from_std(socket).ok()?;
    timeout(HEAD_TIMEOUT, socket.readable()).await.ok()?.ok()?;
    Some(socket)
}

/// Says why, for the price of one small task.
async fn turn_away(socket: std::net::TcpStream, refused: Refused, _slot: Slot) {
    let Ok(stream) = Stream::from_tcp(socket) else { return };
    let refuse = async |request| {
        server::discard(request);
        let mut response = refused.response(None);
        response.headers_mut().insert(http::header::CONNECTION, HeaderValue::from_static("close"));
        response
    };
    let _ = timeout(
        FLUSH_TIMEOUT,
        server::serve_connection(stream, None, refuse, std::future::pending()),
    )
    .await;
}
