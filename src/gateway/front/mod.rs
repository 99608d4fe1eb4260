//! The HTTP face of `serve`.
//!
//! The calling thread accepts connections and handles signals. Each worker thread has a [`Hub`] and
//! owns some of the MCP sessions. A connection is given to the owner of its first request's session;
//! a later request for another worker's session is passed across, so state is never shared.

mod accept;
mod access;
mod mailbox;
mod mcp;
mod metrics;
mod refusal;
mod relay;
mod route;
mod sessions;
mod worker;

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::{mpsc, oneshot};

use self::metrics::Meters;
use self::worker::Worker;
use super::config::ServeLimits;
use super::{Gateway, Hub};
use crate::engine::Client;
use crate::runtime::{self, Backend};
use crate::transport::http::server::{Request, Response, Token};
use crate::transport::http::tls;

/// Answers the authenticated requests under `/v1/`.
pub type Api =
    dyn Fn(Hub, Client, Request) -> Pin<Box<dyn Future<Output = Response>>> + Send + Sync;

pub struct Settings {
    pub address: SocketAddr,
    pub workers: usize,
    /// The token of the client `default`. With `None`, that is whoever has no token of their own.
    pub token: Option<Token>,
    pub tls: Option<tls::Acceptor>,
    /// These three come from flags. The lists add to the config's, and the limits replace its.
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub limits: ServeLimits,
    pub api: Box<Api>,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("`--auth off` works only on a loopback address, and {0} is not one")]
    OpenToAll(SocketAddr),
    #[error(
        "{0} is in use, perhaps by another gateway; stop that one or choose an address with --listen"
    )]
    InUse(SocketAddr),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("cannot start a worker: {0}")]
    Worker(#[from] super::Error),
    #[error("a worker has stopped unexpectedly")]
    WorkerLost,
    #[error("cannot serve: {0}")]
    Io(#[from] io::Error),
}

/// What all the threads share. An ordinary message only reads it.
struct Front {
    gateway: Arc<Gateway>,
    settings: Settings,
    /// Tells this process's clients from those of earlier ones.
    run: String,
    inboxes: Vec<mpsc::UnboundedSender<Job>>,
    connections: Gauge,
    sessions: Gauge,
    meters: Meters,
}

/// Each is made for one connection or request, so the limit on connections bounds an inbox.
type Job = Box<dyn FnOnce(&Rc<Worker>) + Send>;

/// Serves until SIGTERM or SIGINT, and then until the calls in progress are answered.
pub fn serve(gateway: Arc<Gateway>, mut settings: Settings) -> Result<(), ServeError> {
    let address = settings.address;
    if settings.token.is_none() && !address.ip().is_loopback() {
        return Err(ServeError::OpenToAll(address));
    }
    runtime::raise_descriptor_limit();
    let socket = runtime::bind(address).map_err(|cause| match cause.kind() {
        io::ErrorKind::AddrInUse => ServeError::InUse(address),
        _ => ServeError::Listen(address, cause),
    })?;
    settings.address = socket.local_addr()?;
    gateway.listening_on(settings.address);

    let (inboxes, receivers): (_, Vec<_>) =
        (0..settings.workers.max(1)).map(|_| mpsc::unbounded_channel()).unzip();
    let run = format!("serve-{:016x}", getrandom::u64().map_err(io::Error::other)?);
    let (connections, sessions, meters) = Default::default();
    let front = Arc::new(Front { gateway, settings, run, inboxes, connections, sessions, meters });
    let threads =
        receivers.into_iter().enumerate().map(|(index, inbox)| Worker::spawn(&front, index, inbox));
    let threads = threads.collect::<io::Result<Vec<_>>>()?;

    let served = runtime::block_on(Backend::Poll, accept::run(&front, socket));
    (0..threads.len()).for_each(|index| front.on(index, |worker| worker.exit()));
    for thread in threads {
        thread.join().map_err(|_| ServeError::WorkerLost)??;
    }
    served?
}

impl Front {
    /// Runs `job` on a worker's thread, unless that has ended.
    fn on(&self, worker: usize, job: impl FnOnce(&Rc<Worker>) + Send + 'static) {
        if let Some(inbox) = self.inboxes.get(worker) {
            let _ = inbox.send(Box::new(job));
        }
    }

    /// Has all workers answer `question` at once. The answer of one that has ended is missing.
    async fn ask_all<T: Send + 'static>(
        &self,
        question: impl AsyncFnOnce(Rc<Worker>) -> T + Copy + Send + 'static,
    ) -> Vec<T> {
        let ask = |index| {
            let (sender, answer) = oneshot::channel();
            self.on(index, move |worker| {
                let answering = question(Rc::clone(worker));
                tokio::task::spawn_local(async move { sender.send(answering.await).is_ok() });
            });
            answer
        };
        let mut answers = Vec::new();
        for answer in (0..self.inboxes.len()).map(ask).collect::<Vec<_>>() {
            answers.extend(answer.await);
        }
        answers
    }
}

/// Counts something across threads, against a limit that a reload can change.
#[derive(Default)]
struct Gauge(Arc<AtomicUsize>);

/// One of what a [`Gauge`] counts, until it is dropped.
struct Slot(Arc<AtomicUsize>);

impl Gauge {
    fn count(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn take(&self, limit: usize) -> Option<Slot> {
        self.0.try_update(Relaxed, Relaxed, |count| (count < limit).then_some(count + 1)).ok()?;
        Some(Slot(Arc::clone(&self.0)))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
