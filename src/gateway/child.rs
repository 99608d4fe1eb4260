//! A server that is a child process: reading it, and seeing to its end.

use std::cell::{Cell, RefCell};
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;

use super::hub::{Blame, Hub, LARGE_FRAME, Prepared, WeakHub};
use super::links::{Address, Links};
use super::stderr::Stderr;
use crate::frame::{Surrogates, trim};
use crate::mux::Received;
use crate::runtime::{Child, Launch, SpawnError, Stream, exit_code, yield_now};
use crate::session::Unreadable;
use crate::transport::lines::{Line, LineReader, LineWriter};

/// How long the rest of a dead server's output, or the exit of one that closed it, is waited for.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Dropping it ends the server.
pub(super) struct Handle {
    pub(super) stdin: LineWriter,
    stderr: Rc<RefCell<Stderr>>,
    _keep_running: oneshot::Sender<()>,
}

pub(super) enum Exit {
    Status(u8),
    NotStarted(String),
}

impl Handle {
    pub(super) fn last_words(&self) -> String {
        self.stderr.borrow().tail()
    }
}

/// `running` is held until the server's whole tree has gone.
pub(super) fn start(
    links: &Links,
    address: Address,
    stderr: Stderr,
    launch: &Launch,
    running: mpsc::Sender<()>,
) -> Result<Handle, SpawnError> {
    let stderr = Rc::new(RefCell::new(stderr));
    let (launch, log) =
        (Launch { protected: links.gateway.protected(), ..launch.clone() }, Rc::clone(&stderr));
    let (child, pipes) = Child::spawn(&launch, move |line| log.borrow_mut().take_line(line))?;
    let (stdin, (keep_running, dismissed)) = (LineWriter::new(pipes.stdin), oneshot::channel());
    let is_busy = Rc::new(Cell::new(false));
    let reader = spawn_local(read(links.hub.clone(), address, pipes.stdout, Rc::clone(&is_busy)));
    let supervisor = Supervisor {
        hub: links.hub.clone(),
        address,
        child,
        stdin: stdin.clone(),
        reader,
        is_busy,
    };
    spawn_local(async move {
        supervisor.run(dismissed).await;
        drop(running);
    });
    Ok(Handle { stdin, stderr, _keep_running: keep_running })
}

struct Supervisor {
    hub: WeakHub,
    address: Address,
    child: Child,
    stdin: LineWriter,
    reader: JoinHandle<()>,
    /// The reader is held up by a client or a large frame, rather than waiting for output.
    is_busy: Rc<Cell<bool>>,
}

impl Supervisor {
    async fn run(mut self, mut dismissed: oneshot::Receiver<()>) {
        let ended = tokio::select! {
            _ = &mut dismissed => None,
            _ = &mut self.reader => Some(timeout(LAST_WORDS, self.child.wait()).await.ok().and_then(Result::ok)),
            status = self.child.wait() => {
                // A descendant may keep the pipe open, so its end cannot be waited for.
                while timeout(LAST_WORDS, &mut self.reader).await.is_err() && self.is_busy.get() && !dismissed.is_terminated() {
                    let _ = dismissed.try_recv();
                }
                Some(status.ok())
            }
        };
        if let Some(status) = ended {
            self.report_loss(status);
        }
        self.stdin.close();
        let status = self.child.shutdown().await;
        self.stdin.abort();
        self.reader.abort();
        if let (Some(hub), Ok(status)) = (self.hub.upgrade(), status) {
            hub.run(Blame::Everyone, |state| {
                state.links.note_exit(Exit::Status(exit_code(status)))
            });
        }
    }

    fn report_loss(&self, status: Option<ExitStatus>) {
        let Some(hub) =
            self.hub.upgrade().filter(|hub| hub.read(|state| state.links.is_current(self.address)))
        else {
            return;
        };
        let why = match status {
            Some(status) => format!("the server has exited with status {}", exit_code(status)),
            None => "the server has closed its output".to_owned(),
        };
        let session = self.address.session;
        hub.run(Blame::Session(session), |state| {
            state.board.with_session(session, |session, cx| session.handle_lost(cx, &why))
        });
        hub.flush();
    }
}

async fn read(hub: WeakHub, address: Address, stdout: Stream, is_busy: Rc<Cell<bool>>) {
    let limit = |hub: &Hub| hub.read(|state| state.current.policy.limits.message_bytes);
    let mut lines = LineReader::new(stdout, hub.upgrade().as_ref().map_or(0, limit));
    while let (Ok(true), Some(hub)) = (lines.fill().await, hub.upgrade()) {
        is_busy.set(true);
        while let Some(line) = lines.next_line() {
            match line {
                Line::Complete(bytes) if bytes.len() > LARGE_FRAME => {
                    hub.flush();
                    let prepared = Prepared::aside(
                        lines.take_last(),
                        Surrogates::Replace,
                        Arc::clone(&hub.current().policy),
                    )
                    .await;
                    hub.hand_over(address, None, prepared.received());
                }
                Line::Complete(bytes) if trim(bytes).is_empty() => {}
                Line::Complete(bytes) => hub.hand_over(address, None, Received::Bytes(bytes)),
                Line::Oversized { head, tail, .. } => hub.hand_over(
                    address,
                    None,
                    Received::Unreadable(Unreadable::Oversized { head, tail }),
                ),
            }
        }
        hub.flush();
        lines.set_limit(limit(&hub));
        if let Some(backlog) = hub.read(|state| {
            state.roster.backlog_of(address.session).filter(|_| state.links.is_current(address))
        }) {
            backlog.await;
        }
        if lines.unfinished_bytes() > LARGE_FRAME {
            // A server that keeps the pipe full must not keep the other sessions waiting.
            yield_now().await;
        }
        is_busy.set(false);
    }
}
