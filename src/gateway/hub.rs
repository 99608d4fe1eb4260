//! One worker: its switchboard, and the I/O that feeds it and carries out what it decides.

use std::cell::RefCell;
use std::future::Future;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::links::{Address, Links};
use super::remote::mirrors_of;
use super::roster::Roster;
use super::{Current, Error, Gateway, Target, UnknownServer, lock};
use crate::engine::{Engine, Sweep};
use crate::frame::{OwnedFrame, ScanError, Surrogates};
use crate::mcp::{Code, Message, Refusal};
use crate::mux::{Received, Switchboard};
use crate::policy::Policy;
use crate::runtime::aside;
use crate::session::{
    Action, Arrival, ClientKey, Delivery, Peer, Route, SessionKey, Stream, Unreadable,
};
use crate::transport::lines::{END_BYTES, LineWriter};

/// A larger frame is scanned on the worker's side thread, so that it stalls no other session.
pub const LARGE_FRAME: usize = 256 << 10;
/// How often timeouts, files and the stored facts are looked at.
const TICK: Duration = Duration::from_millis(100);
/// This many times in each tick, records are committed before anything is sent. Under more load
/// only calls wait for that, and the records of results go with the next call or tick.
const PROMPT_COMMITS: u32 = 32;
/// How long a client is left unread for a server that is behind. After that its requests are
/// refused as they pass the limits, and its cancellations and answers get through.
const BACK_PRESSURE: Duration = Duration::from_secs(1);

/// Where a client's messages go. It is called from inside the hub, so it must not call back.
pub trait Outlet {
    fn deliver(&self, stream: Stream, delivery: Delivery, bytes: &[u8]);

    /// While the client reads too slowly, what to wait for. Its own servers are not read meanwhile.
    fn backlog(&self) -> Option<Pin<Box<dyn Future<Output = ()>>>>;

    /// The hub has ended this client.
    fn ended(&self);
}

#[derive(Clone)]
pub struct Hub(Rc<Worker>);

#[derive(Clone)]
pub(super) struct WeakHub(Weak<Worker>);

struct Worker {
    state: RefCell<State>,
    /// Wakes the task that flushes, once the requests that arrived together have all been judged.
    dirty: Rc<Notify>,
    /// Something has been delivered or sent.
    progress: Notify,
}

pub(super) struct State {
    pub(super) gateway: Arc<Gateway>,
    pub(super) current: Arc<Current>,
    pub(super) board: Switchboard,
    pub(super) roster: Roster,
    pub(super) links: Links,
    /// The one client's, on stdio.
    pub(super) stdout: Option<LineWriter>,
    prompt_commits: u32,
}

/// Whose work was under way, should it panic.
#[derive(Clone, Copy)]
pub(super) enum Blame {
    Client(ClientKey),
    Session(SessionKey),
    Everyone,
}

/// A large frame that has been scanned and swept.
pub(super) struct Prepared(Result<(OwnedFrame, Option<Sweep>), (ScanError, Vec<u8>)>);

impl Prepared {
    pub(super) async fn aside(bytes: Vec<u8>, surrogates: Surrogates, policy: Arc<Policy>) -> Self {
        // Enough to answer its request, should the side thread fail.
        let ends = [bytes.first_chunk::<END_BYTES>(), bytes.last_chunk()];
        let ends = ends.map(|end| end.map_or(&[][..], |end| end)).concat();
        let work = move || {
            let frame = OwnedFrame::scan_or_return(bytes, surrogates)?;
            let sweep =
                Message::parse(frame.root()).ok().map(|message| Sweep::of(&policy, message));
            Ok((frame, sweep))
        };
        Self(aside(work).await.unwrap_or(Err((ScanError::Syntax(0), ends))))
    }

    pub(super) fn received(&self) -> Received<'_> {
        match &self.0 {
            Ok((frame, sweep)) => Received::Prepared(frame.root(), sweep.as_ref()),
            Err((error, bytes)) => Received::Unreadable(Unreadable::Invalid(bytes, *error)),
        }
    }
}

impl Hub {
    /// Call it on the worker's thread, inside its runtime.
    pub fn start(gateway: Arc<Gateway>) -> Result<Self, Error> {
        let ((engine, capture), current) = (gateway.equip_worker()?, gateway.current());
        let (roster, dirty) = (Roster::new(capture.map(Rc::new))?, Rc::new(Notify::new()));
        let worker = Rc::new_cyclic(|worker| {
            let board = Switchboard::new(engine, Arc::clone(&current.policy));
            let links = Links::new(WeakHub(worker.clone()), Arc::clone(&gateway), roster.capture());
            let state = State {
                gateway,
                current,
                board,
                roster,
                links,
                stdout: None,
                prompt_commits: PROMPT_COMMITS,
            };
            Worker { state: RefCell::new(state), dirty: Rc::clone(&dirty), progress: Notify::new() }
        });
        let hub = Self(worker);
        let (flusher, ticker) = (hub.downgrade(), hub.downgrade());
        spawn_local(async move {
            while let ((), Some(hub)) = (dirty.notified().await, flusher.upgrade()) {
                hub.flush();
            }
        });
        spawn_local(async move {
            while let ((), Some(hub)) = (sleep(TICK).await, ticker.upgrade()) {
                hub.tick();
            }
        });
        Ok(hub)
    }

    pub fn current(&self) -> Arc<Current> {
        Arc::clone(&self.0.state.borrow().current)
    }

    /// Connects a client to its servers, which start when it first needs them.
    pub fn connect(
        &self,
        target: Target,
        peer: Peer,
        outlet: Rc<dyn Outlet>,
    ) -> Result<ClientKey, UnknownServer> {
        self.0.state.borrow_mut().connect(target, peer, outlet)
    }

    pub fn disconnect(&self, client: ClientKey) {
        self.run(Blame::Client(client), |state| state.disconnect(client));
    }

    /// Takes the body of a POST. Its stream gets exactly one `Reply` or `Accepted`.
    pub fn receive(
        &self,
        client: ClientKey,
        stream: Stream,
        body: &[u8],
        headers: Option<&HeaderMap>,
    ) {
        self.receive_post(Route { client, stream }, Received::Bytes(body), headers);
    }

    /// [`Hub::receive`] for a body over [`LARGE_FRAME`].
    pub async fn receive_large(
        &self,
        client: ClientKey,
        stream: Stream,
        body: Vec<u8>,
        headers: Option<&HeaderMap>,
    ) {
        let prepared =
            Prepared::aside(body, Surrogates::Refuse, Arc::clone(&self.current().policy)).await;
        self.receive_post(Route { client, stream }, prepared.received(), headers);
    }

    fn receive_post(&self, route: Route, frame: Received<'_>, headers: Option<&HeaderMap>) {
        self.run(Blame::Client(route.client), |state| {
            let mirrors =
                headers.filter(|_| state.roster.is_stateless(route.client)).map(mirrors_of);
            let arrival = mirrors
                .as_ref()
                .map_or(Arrival::Session, |mirrors| Arrival::Stateless(mirrors.as_ref()));
            if state.board.is_idle() {
                state.board.refresh();
            }
            state.board.handle_client(route, frame, arrival);
        });
        self.0.dirty.notify_one();
    }

    /// A modern POST has gone away, which cancels its request.
    pub fn stream_closed(&self, client: ClientKey, stream: Stream) {
        self.run(Blame::Client(client), |state| {
            state.board.handle_hang_up(Route { client, stream })
        });
        self.0.dirty.notify_one();
    }

    /// Records the refusal of a message that never reached the hub, such as an oversized body.
    pub fn refuse(&self, client: ClientKey, code: Code, why: &str) -> Refusal {
        let mut refusal = Refusal::new(code, why);
        self.run(Blame::Client(client), |state| refusal = state.board.refuse(client, code, why));
        refusal
    }

    /// Whether one of the client's requests awaits its answer.
    pub fn is_busy(&self, client: ClientKey) -> bool {
        self.0.state.borrow().board.load(client) > 0
    }

    /// Waits, for a while, until the client's one server has taken what it has been sent.
    pub async fn ready(&self, client: ClientKey) {
        let behind = self.0.state.borrow().lagging_stdin(client);
        if let Some(stdin) = behind {
            let _ = timeout(BACK_PRESSURE, stdin.drained()).await;
        }
    }

    /// Waits until the client may open another request, and says whether that came about in time.
    pub(super) async fn room_for(&self, client: ClientKey) -> bool {
        timeout(BACK_PRESSURE, self.until(|state| !state.board.is_saturated(client))).await.is_ok()
    }

    pub(super) async fn until(&self, done: impl Fn(&State) -> bool) {
        while !done(&self.0.state.borrow()) {
            self.0.progress.notified().await;
        }
    }

    pub fn with_engine<T>(&self, work: impl FnOnce(&mut Engine, &Arc<Policy>) -> T) -> T {
        self.run(Blame::Everyone, |state| state.board.refresh());
        // `work` may commit, and a failure there must not lose the record of a call that is yet to be sent.
        self.flush();
        let State { board, current, .. } = &mut *self.0.state.borrow_mut();
        work(&mut board.engine, &current.policy)
    }

    /// Answers what is still open, ends the servers, and commits the audit log.
    pub async fn shutdown(&self) {
        self.run(Blame::Everyone, |state| state.board.close("the gateway is stopping"));
        self.flush();
        let closing = self.0.state.borrow_mut().links.close_all();
        closing.await;
        self.0.state.borrow_mut().board.commit();
    }

    /// Runs an event. A panic costs the sessions that were involved, and not the process.
    #[inline]
    pub(super) fn run(&self, blame: Blame, event: impl FnOnce(&mut State)) {
        let state = &mut *self.0.state.borrow_mut();
        if catch_unwind(AssertUnwindSafe(|| event(state))).is_err() {
            state.end_after_panic(blame);
        }
    }

    /// Gives a session its server's frame, unless that server has since been replaced.
    #[inline]
    pub(super) fn hand_over(&self, address: Address, parent: Option<u64>, frame: Received<'_>) {
        self.run(Blame::Session(address.session), |state| {
            if state.links.is_current(address) {
                state.board.handle_server(address.session, parent, frame);
            }
        });
    }

    /// Resolves once a child has ended or failed to start.
    pub(super) async fn child_exit(&self) {
        let ended = self.read(|state| Rc::clone(&state.links.exited));
        ended.notified().await;
    }

    #[inline]
    pub(super) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.0.state.borrow())
    }

    /// Carries out what the events since the last flush have led to.
    #[inline]
    pub(super) fn flush(&self) {
        self.run(Blame::Everyone, State::flush);
        self.0.progress.notify_waiters();
    }

    pub(super) fn downgrade(&self) -> WeakHub {
        WeakHub(Rc::downgrade(&self.0))
    }

    fn tick(&self) {
        self.run(Blame::Everyone, |state| {
            lock(&state.gateway.loader).refresh(&state.gateway.options);
            state.adopt(state.gateway.current());
            state.board.refresh();
            state.board.handle_tick();
            state.tend_sessions();
            state.prompt_commits = PROMPT_COMMITS;
            state.board.commit();
            state.gateway.publish_health();
        });
        self.flush();
    }
}

impl WeakHub {
    #[inline]
    pub(super) fn upgrade(&self) -> Option<Hub> {
        self.0.upgrade().map(Hub)
    }
}

impl State {
    pub(super) fn flush(&mut self) {
        if self.prompt_commits > 0 && !self.board.is_idle() {
            self.prompt_commits -= 1;
            self.board.commit();
        }
        let Self { board, roster, links, current, .. } = self;
        while !board.is_idle() {
            board.drain(|action, bytes| match action {
                Action::Deliver { route, delivery, .. } => roster.deliver(route, delivery, bytes),
                action => links.perform(action, bytes, &current.policy),
            });
            links.report_failures(board);
        }
        links.flush();
        self.stdout.iter().for_each(LineWriter::flush);
    }
}
