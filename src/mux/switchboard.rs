//! All of one worker's clients and sessions, with no I/O. The gateway, the simulation and the fuzzer
//! all drive this.

use std::mem;
use std::sync::Arc;

use hashbrown::HashMap;
use slab::Slab;

use super::outward::Outward;
use super::received::{Received, read};
use super::{Board, Mux, refusal};
use crate::engine::{Engine, Server, Sweep};
use crate::frame::{Scanner, Surrogates};
use crate::mcp::{Code, Refusal, Shape};
use crate::policy::Policy;
use crate::session::{
    Action, Arrival, ClientKey, Context, Incoming, Outbox, Peer, PostKind, Rejected, Route,
    Session, SessionKey, Settings,
};

/// What a client is connected to.
pub enum Binding {
    /// One server, with its names unchanged.
    One(SessionKey),
    /// Several as one.
    Merged(Vec<SessionKey>),
}

pub struct Switchboard {
    pub engine: Engine,
    policy: Arc<Policy>,
    scanner: Scanner,
    outbox: Outbox,
    /// The outbox that is being emptied while the other one fills.
    spare: Outbox,
    /// Why the records of the calls in the outbox were lost.
    unrecorded: Option<String>,
    sessions: Slab<Session>,
    clients: HashMap<ClientKey, Client>,
}

struct Parts<'a> {
    scanner: &'a mut Scanner,
    sessions: &'a mut Slab<Session>,
    clients: &'a mut HashMap<ClientKey, Client>,
}

enum Client {
    Direct(Peer, SessionKey),
    Merged(Box<Mux>),
}

impl Client {
    fn sessions(&self) -> impl Iterator<Item = SessionKey> {
        let (one, mux) = match self {
            Self::Direct(_, session) => (Some(*session), None),
            Self::Merged(mux) => (None, Some(mux)),
        };
        one.into_iter().chain(mux.into_iter().flat_map(|mux| mux.sessions()))
    }
}

impl Switchboard {
    pub fn new(engine: Engine, policy: Arc<Policy>) -> Self {
        let (scanner, outbox, spare) = Default::default();
        Self {
            engine,
            policy,
            scanner,
            outbox,
            spare,
            unrecorded: None,
            sessions: Slab::new(),
            clients: HashMap::new(),
        }
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub fn session(&self, key: SessionKey) -> Option<&Session> {
        self.sessions.get(key.0 as usize)
    }

    /// Makes a session for its first client, to which it is then bound.
    pub fn add_session(&mut self, settings: Settings, client: ClientKey, peer: Peer) -> SessionKey {
        let entry = self.sessions.vacant_entry();
        let key = SessionKey(entry.key() as u32);
        entry.insert(Session::new(key, settings, client, peer));
        key
    }

    /// Drain the switchboard first: the key will be used again.
    pub fn remove_session(&mut self, key: SessionKey) -> Option<Session> {
        self.sessions.try_remove(key.0 as usize)
    }

    /// Runs an event of one session's, such as the loss of its server.
    pub fn with_session(
        &mut self,
        key: SessionKey,
        event: impl FnOnce(&mut Session, &mut Context<'_>),
    ) {
        self.with_board(|board, _| {
            board.sessions.get_mut(key.0 as usize).map(|session| event(session, board.cx))
        });
    }

    /// Connects a client, or changes what it is connected to.
    pub fn bind(&mut self, client: ClientKey, peer: Peer, binding: Binding) {
        self.with_board(|board, clients| match binding {
            Binding::One(session) => _ = clients.insert(client, Client::Direct(peer, session)),
            Binding::Merged(sessions) => {
                if let Client::Merged(mux) = clients
                    .entry(client)
                    .or_insert_with(|| Client::Merged(Box::new(Mux::new(client, peer))))
                {
                    mux.set_members(board, &sessions);
                }
            }
        });
    }

    /// The client has gone.
    pub fn unbind(&mut self, client: ClientKey) {
        for session in self.clients.remove(&client).iter().flat_map(Client::sessions) {
            self.with_session(session, |session, cx| session.detach(cx, client));
        }
    }

    /// How many of the client's requests await an answer.
    pub fn load(&self, key: ClientKey) -> usize {
        let Some(client) = self.clients.get(&key) else { return 0 };
        let own = if let Client::Merged(mux) = client { mux.load() } else { 0 };
        own + client
            .sessions()
            .filter_map(|session| self.session(session))
            .map(|session| session.load(key))
            .sum::<usize>()
    }

    /// Whether the next request of a client with one server would be refused as one too many.
    #[inline]
    pub fn is_saturated(&self, key: ClientKey) -> bool {
        let Some(Client::Direct(_, session)) = self.clients.get(&key) else { return false };
        self.session(*session).is_some_and(|it| it.load(key) >= self.policy.limits.open_requests)
    }

    /// Whether any of the client's messages still waits for a server to be ready.
    pub fn has_unsent(&self, key: ClientKey) -> bool {
        let mut sessions = self.clients.get(&key).into_iter().flat_map(Client::sessions);
        sessions.any(|session| self.session(session).is_some_and(Session::has_unsent))
    }

    /// Whether there is nothing to [drain](Self::drain).
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.outbox.is_empty()
    }

    /// Records the refusal of a client's message that a transport has turned away.
    pub fn refuse(&mut self, client: ClientKey, code: Code, why: &str) -> Refusal {
        let recorded = self.with_board(|board, clients| {
            clients.get(&client).map(|client| record(board, client, code, why))
        });
        recorded.unwrap_or_else(|| Refusal::new(code, why))
    }

    #[inline]
    pub fn handle_client(&mut self, route: Route, frame: Received<'_>, arrival: Arrival<'_>) {
        let (cx, Parts { scanner, sessions, clients }) = &mut self.lend(frame.sweep());
        let Some(client) = clients.get_mut(&route.client) else { return };
        let limit = cx.policy.limits.message_bytes;
        let board = &mut Board { cx, sessions };
        read(scanner, frame, Surrogates::Refuse, limit, |root| {
            let admitted = root
                .map_err(|frame| Rejected::unreadable(frame, limit))
                .and_then(|root| Incoming::admit(root, route, arrival));
            match (admitted, client) {
                (Ok(incoming), client) => {
                    match client {
                        Client::Direct(_, session) => board.send(*session, incoming),
                        Client::Merged(mux) => mux.handle_client(board, incoming),
                    }
                    if incoming.message.shape() != Shape::Request {
                        board.cx.outbox.accept(route);
                    }
                }
                (Err(rejected), client) => reject(board, client, route, rejected),
            }
        });
    }

    /// Takes a server's frame. Over HTTP, `parent` is the request on whose stream it came.
    #[inline]
    pub fn handle_server(&mut self, session: SessionKey, parent: Option<u64>, frame: Received<'_>) {
        let (cx, Parts { scanner, sessions, .. }) = &mut self.lend(frame.sweep());
        let Some(session) = sessions.get_mut(session.0 as usize) else { return };
        let limit = cx.policy.limits.message_bytes;
        read(scanner, frame, Surrogates::Replace, limit, |root| match root {
            Ok(root) => session.handle_server(cx, parent, root),
            Err(frame) => session.handle_unreadable(cx, parent, frame),
        });
    }

    /// A modern POST has gone away, which cancels its request.
    pub fn handle_hang_up(&mut self, route: Route) {
        self.with_board(|board, clients| {
            if let Some(Client::Merged(mux)) = clients.get_mut(&route.client) {
                mux.cancel_where(board, |open, _| open == route);
            }
        });
        self.each_session_of(route.client, |session, cx| session.handle_hang_up(cx, route));
    }

    /// The client will send nothing more, though it may still read.
    pub fn handle_silence(&mut self, client: ClientKey) {
        self.each_session_of(client, |session, cx| session.handle_client_silence(cx, client));
    }

    /// Time has passed. Call it a few times a second.
    pub fn handle_tick(&mut self) {
        self.with_board(|board, clients| {
            board.sessions.iter_mut().for_each(|(_, session)| session.handle_tick(board.cx));
            for client in clients.values_mut() {
                if let Client::Merged(mux) = client {
                    mux.handle_tick(board);
                }
            }
        });
    }

    /// Looks whether the stored facts have changed. It is cheap enough for each batch of frames.
    #[inline]
    pub fn refresh(&mut self) {
        if self.engine.refresh() {
            self.review();
        }
    }

    pub fn set_policy(&mut self, policy: Arc<Policy>) {
        if !Arc::ptr_eq(&mem::replace(&mut self.policy, policy), &self.policy) {
            self.review();
        }
    }

    /// Answers every request that is still open, because the gateway is about to stop.
    pub fn close(&mut self, why: &str) {
        self.with_board(|board, clients| {
            board.sessions.iter_mut().for_each(|(_, session)| session.close(board.cx, why));
            for client in clients.values_mut() {
                if let Client::Merged(mux) = client {
                    mux.close(board.cx, why);
                }
            }
        });
    }

    /// Hands the buffered records to the kernel. If that fails, the calls among them will be refused.
    #[inline]
    pub fn commit(&mut self) {
        if let Err(error) = self.engine.commit()
            && self.outbox.holds_a_call()
        {
            self.unrecorded = Some(error.to_string());
        }
    }

    /// Hands over everything that is to be done. No call comes out before its record is committed;
    /// if that fails, the call is refused instead.
    #[inline]
    pub fn drain(&mut self, mut perform: impl FnMut(Action, &[u8])) {
        while !self.outbox.is_empty() {
            if self.outbox.holds_a_call() {
                self.commit();
            }
            let unrecorded = self.unrecorded.take();
            let mut ready = mem::replace(&mut self.outbox, mem::take(&mut self.spare));
            ready.drain(|action, bytes| match (action, &unrecorded) {
                (Action::Send(session, post), Some(cause)) if post.kind == PostKind::Call => {
                    self.with_session(session, |session, cx| {
                        session.handle_unrecorded(cx, post.id, cause)
                    });
                }
                (Action::Deliver { route, delivery, method, from }, _)
                    if matches!(self.clients.get(&route.client), Some(Client::Merged(_))) =>
                {
                    let passed =
                        self.with_board(|board, clients| match clients.get_mut(&route.client) {
                            Some(Client::Merged(mux)) => mux.handle_outward(
                                board,
                                Outward { route, delivery, method, from, bytes },
                            ),
                            _ => None,
                        });
                    if let Some((route, bytes)) = passed {
                        perform(Action::Deliver { route, delivery, method, from }, &bytes);
                    }
                }
                (action, _) => perform(action, bytes),
            });
            self.spare = ready;
        }
    }

    /// Drops what was to be done, after a panic that keeps it from being drained.
    pub fn clear(&mut self) {
        self.outbox = Outbox::default();
    }

    fn review(&mut self) {
        self.with_board(|board, _| {
            board.sessions.iter_mut().for_each(|(_, session)| session.handle_change(board.cx))
        });
    }

    fn each_session_of(
        &mut self,
        client: ClientKey,
        mut event: impl FnMut(&mut Session, &mut Context<'_>),
    ) {
        self.with_board(|board, clients| {
            for key in clients.get(&client).into_iter().flat_map(Client::sessions) {
                board
                    .sessions
                    .get_mut(key.0 as usize)
                    .into_iter()
                    .for_each(|session| event(session, board.cx));
            }
        });
    }

    fn with_board<T>(
        &mut self,
        event: impl FnOnce(&mut Board<'_, '_>, &mut HashMap<ClientKey, Client>) -> T,
    ) -> T {
        let (cx, Parts { sessions, clients, .. }) = &mut self.lend(None);
        event(&mut Board { cx, sessions }, clients)
    }

    /// The context of an event that happens now, and what is not in it.
    #[inline]
    fn lend<'a>(&'a mut self, sweep: Option<&'a Sweep>) -> (Context<'a>, Parts<'a>) {
        let Self { engine, outbox, policy, scanner, sessions, clients, .. } = self;
        let cx = Context { now: engine.now(), engine, outbox, policy, sweep };
        (cx, Parts { scanner, sessions, clients })
    }
}

fn record(board: &mut Board<'_, '_>, client: &Client, code: Code, why: &str) -> Refusal {
    let several = Server::named("");
    let (peer, server) = match client {
        Client::Direct(peer, session) => {
            (peer, board.sessions.get(session.0 as usize).map_or(&several, Session::server))
        }
        Client::Merged(mux) => (&mux.peer, &several),
    };
    refusal(board.cx, peer, server, "", code, why)
}

/// Records and answers a client's frame that goes no further.
fn reject(board: &mut Board<'_, '_>, client: &Client, route: Route, rejected: Rejected) {
    let refusal = record(board, client, rejected.code, &rejected.why);
    let asker = rejected
        .answered
        .and_then(|id| Some((id, board.sessions.get_mut(SessionKey::of_ask(id)?.0 as usize)?)));
    if let Some((id, session)) = asker {
        session.handle_rejected_answer(board.cx, route.client, id, &refusal);
    }
    rejected.answer(board.cx.outbox, route, refusal);
}
