//! The gateway for the one client on stdin and stdout.

use std::cell::Cell;
use std::future::Future;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::child::Exit;
use super::config::Endpoint;
use super::hub::{Blame, Hub, LARGE_FRAME, Outlet, Prepared};
use super::{Error, Gateway, Servers, Target};
use crate::engine::Client;
use crate::frame::{Surrogates, trim};
use crate::mux::Received;
use crate::runtime::{self, Parent};
use crate::session::{Arrival, ClientKey, Delivery, Peer, Route, Stream, Unreadable};
use crate::transport::lines::{Line, LineReader, LineWriter};

/// After the client's stdin closes, the servers' stays open this long for open requests, since most
/// servers drop those when it closes.
const ANSWERS_BEFORE_CLOSE: Duration = Duration::from_secs(5);
/// Then a server that goes on running has this much longer to answer.
const ANSWERS_AFTER_CLOSE: Duration = Duration::from_secs(60);
/// How long a client gets to read the last messages.
const LAST_READ: Duration = Duration::from_secs(5);
/// Above this, nothing more is read for a client that is not reading.
const BACKLOG_BYTES: usize = 256 << 10;

/// How the gateway came to end.
pub enum Ending {
    /// The client left, or a signal came.
    Done,
    /// The status of the one child.
    Child(u8),
    Failed(String),
}

struct Stdout {
    writer: LineWriter,
    ended: Notify,
    has_ended: Cell<bool>,
}

impl Outlet for Stdout {
    #[inline]
    fn deliver(&self, _: Stream, delivery: Delivery, bytes: &[u8]) {
        if delivery != Delivery::Accepted {
            self.writer.send(bytes);
        }
    }

    #[inline]
    fn backlog(&self) -> Option<Pin<Box<dyn Future<Output = ()>>>> {
        let writer = (self.writer.backlog() > BACKLOG_BYTES).then(|| self.writer.clone())?;
        Some(Box::pin(async move { writer.drained().await }))
    }

    fn ended(&self) {
        self.has_ended.set(true);
        self.ended.notify_one();
    }
}

/// Serves the client called `name` until it leaves, or until the one child ends.
pub fn run(gateway: Arc<Gateway>, name: &str) -> Result<Ending, Error> {
    runtime::block_on_lines(gateway.backend(), serve(gateway, name))?
}

async fn serve(gateway: Arc<Gateway>, name: &str) -> Result<Ending, Error> {
    let wraps_child = matches!(&gateway.options.servers, Servers::One(server) if matches!(server.endpoint, Ok(Endpoint::Child(_))));
    let [terminate, interrupt, hangup] =
        [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
    let (mut terminate, mut interrupt, mut hangup) = (terminate?, interrupt?, hangup?);
    let (hub, stdin) = (Hub::start(gateway)?, runtime::stdin()?);
    let stdout = Rc::new(Stdout {
        writer: LineWriter::new(runtime::stdout()?),
        ended: Notify::new(),
        has_ended: Cell::new(false),
    });
    let peer = Peer {
        client: Client::named(name, &Parent::find().run),
        session: session_name()?,
        may_approve: true,
        stateless: false,
    };
    let client =
        hub.connect(Target::All, peer, Rc::clone(&stdout) as _).map_err(std::io::Error::other)?;
    hub.run(Blame::Client(client), |state| {
        state.roster.is_private = true;
        state.stdout = Some(stdout.writer.clone());
        if wraps_child {
            state.start_servers_of(client);
        }
    });

    let reader = spawn_local(read_client(hub.clone(), client, stdin, Rc::clone(&stdout)));
    let stop_reading = reader.abort_handle();
    let child_exit = hub.child_exit();
    tokio::select! {
        () = child_exit, if wraps_child => {}
        _ = reader => {}
        () = stdout.writer.closed() => {}
        () = stdout.ended.notified() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = hangup.recv() => {}
    }
    stop_reading.abort();
    hub.shutdown().await;
    stdout.writer.close();
    // A client that is still reading is waited for.
    let mut unread = usize::MAX;
    while timeout(LAST_READ, stdout.writer.closed()).await.is_err()
        && std::mem::replace(&mut unread, stdout.writer.backlog()) != unread
    {}

    Ok(hub.read(|state| match &state.links.exit {
        _ if stdout.has_ended.get() => {
            Ending::Failed("the session has ended on an internal error".to_owned())
        }
        Some(Exit::Status(status)) if wraps_child => Ending::Child(*status),
        Some(Exit::NotStarted(why)) if wraps_child => Ending::Failed(why.clone()),
        _ => Ending::Done,
    }))
}

fn session_name() -> Result<Arc<str>, Error> {
    Ok(format!("{:016x}", getrandom::u64().map_err(Error::Random)?).into())
}

/// Reads the client to its end, and then waits for the answers that it is owed.
async fn read_client(hub: Hub, client: ClientKey, stdin: runtime::Stream, stdout: Rc<Stdout>) {
    let limit = || hub.read(|state| state.current.policy.limits.message_bytes);
    let take = |frame: Received<'_>| {
        hub.run(Blame::Client(client), |state| {
            state.board.handle_client(Route::general(client), frame, Arrival::Stdio)
        })
    };
    let mut lines = LineReader::new(stdin, limit());
    // Set while waiting has not helped: the server may need a cancellation or an answer that is yet to be read.
    let mut is_stuck = false;
    while let Ok(true) = lines.fill().await {
        hub.run(Blame::Client(client), |state| state.board.refresh());
        while let Some(line) = lines.next_line() {
            match line {
                Line::Complete(bytes) if bytes.len() > LARGE_FRAME => {
                    hub.flush();
                    take(
                        Prepared::aside(
                            lines.take_last(),
                            Surrogates::Refuse,
                            Arc::clone(&hub.current().policy),
                        )
                        .await
                        .received(),
                    );
                }
                Line::Complete(bytes) if trim(bytes).is_empty() => {}
                Line::Complete(bytes) => take(Received::Bytes(bytes)),
                Line::Oversized { head, tail, .. } => {
                    take(Received::Unreadable(Unreadable::Oversized { head, tail }))
                }
            }
            if !hub.read(|state| state.board.is_saturated(client)) {
                is_stuck = false;
            } else if !is_stuck {
                hub.flush();
                is_stuck = !hub.room_for(client).await;
            }
        }
        hub.flush();
        lines.set_limit(limit());
        hub.ready(client).await;
        if let Some(backlog) = stdout.backlog() {
            backlog.await;
        }
    }
    hub.run(Blame::Client(client), |state| state.board.handle_silence(client));
    hub.flush();
    await_answers(&hub, client, ANSWERS_BEFORE_CLOSE).await;
    // What still waits for a starting server has not been sent yet.
    let _ = timeout(ANSWERS_AFTER_CLOSE, hub.until(|state| !state.board.has_unsent(client))).await;
    hub.read(|state| state.links.close_stdins());
    await_answers(&hub, client, ANSWERS_AFTER_CLOSE).await;
}

/// Waits until nothing is open, or no answer has come for `patience`.
async fn await_answers(hub: &Hub, client: ClientKey, patience: Duration) {
    while let load @ 1.. = hub.read(|state| state.board.load(client)) {
        if timeout(patience, hub.until(|state| state.board.load(client) < load)).await.is_err() {
            return;
        }
    }
}
