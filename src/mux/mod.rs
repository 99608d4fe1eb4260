//! Many servers as one, and the [`Switchboard`] that connects each client to its sessions.
//!
//! A request for one server goes to that server's session under the client's own id, with only a
//! name changed, so a slow or dead server never delays the others. Requests that concern all
//! servers are sent to each on a stream of the mux's own, and the answers are merged.

#![forbid(unsafe_code)]

mod greeting;
mod listen;
mod lists;
pub mod names;
mod outward;
mod received;
mod resources;
mod routing;
mod switchboard;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use hashbrown::HashMap;
use slab::Slab;

pub use self::received::Received;
pub use self::switchboard::{Binding, Switchboard};
use crate::engine::{Scope, Server};
use crate::mcp::{Code, Era, Id, Refusal, Revision, compose};
use crate::session::{
    ClientKey, Context, Delivery, Incoming, Parked, Peer, Route, Session, SessionKey, Status,
    Stream,
};

/// Streams from here up are the mux's own; transports number theirs below.
const FIRST_OWN_STREAM: u64 = 1 << 63;

/// One client's view of several servers.
struct Mux {
    client: ClientKey,
    peer: Peer,
    members: Vec<Member>,
    by_prefix: HashMap<String, usize>,
    /// What each of the mux's own streams is for.
    errands: HashMap<Stream, (SessionKey, Errand)>,
    last_stream: u64,
    greetings: Vec<(Asker, Revision)>,
    /// The legacy client's `initialize`, for servers that are added later.
    hello: Option<Parked>,
    /// Each with its list's position in [`lists::KINDS`].
    listings: Vec<(Asker, usize)>,
    /// Requests that name something which no list has shown yet.
    unrouted: Vec<Parked>,
    listens: Vec<listen::Listen>,
    links: resources::Links,
}

struct Member {
    name: Arc<str>,
    prefix: String,
    session: SessionKey,
    greeting: greeting::State,
    shelves: [lists::Shelf; lists::KINDS.len()],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Errand {
    Greeting,
    /// A page of the list with this position in [`lists::KINDS`].
    List(usize),
    /// A part of the subscription with this number.
    Listen(u64),
    /// Its answer is of no interest.
    Notice,
}

/// Who waits for an answer that the mux puts together.
struct Asker {
    route: Route,
    id: Id,
    era: Era,
}

impl Asker {
    fn of(request: &Incoming<'_>) -> Self {
        Self { route: request.route, id: request.id(), era: request.era }
    }

    fn answer(&self, cx: &mut Context<'_>, result: impl Display) {
        cx.outbox.tell(self.route, Delivery::Reply(Status::Ok), compose::result(&self.id, result));
    }
}

/// What the mux works with during one event.
struct Board<'a, 'cx> {
    cx: &'a mut Context<'cx>,
    sessions: &'a mut Slab<Session>,
}

impl Board<'_, '_> {
    fn send(&mut self, session: SessionKey, incoming: Incoming<'_>) {
        if let Some(session) = self.sessions.get_mut(session.0 as usize) {
            session.handle_client(self.cx, incoming);
        }
    }

    fn send_parked(&mut self, session: SessionKey, parked: Parked) {
        if let Some(session) = self.sessions.get_mut(session.0 as usize) {
            parked.resume(self.cx, |cx, incoming| session.handle_client(cx, incoming));
        }
    }
}

impl Mux {
    fn new(client: ClientKey, peer: Peer) -> Self {
        Self {
            client,
            peer,
            members: Vec::new(),
            by_prefix: HashMap::new(),
            errands: HashMap::new(),
            last_stream: FIRST_OWN_STREAM,
            greetings: Vec::new(),
            hello: None,
            listings: Vec::new(),
            unrouted: Vec::new(),
            listens: Vec::new(),
            links: resources::Links::default(),
        }
    }

    /// Makes `sessions` the servers, in this order. Those that stay are not disturbed.
    fn set_members(&mut self, board: &mut Board<'_, '_>, sessions: &[SessionKey]) {
        if self.members.iter().map(|member| member.session).eq(sessions.iter().copied()) {
            return;
        }
        let mut old: HashMap<_, _> =
            self.members.drain(..).map(|member| (member.session, member)).collect();
        for &session in sessions {
            let name = board
                .sessions
                .get(session.0 as usize)
                .map(|session| Arc::clone(&session.server().name));
            self.members
                .extend(old.remove(&session).or(name.map(|name| Member::new(name, session))));
        }
        self.by_prefix = self
            .members
            .iter()
            .enumerate()
            .map(|(index, member)| (member.prefix.clone(), index))
            .collect();
        self.errands.retain(|_, (session, _)| !old.contains_key(session));
        self.links.forget(|session| old.contains_key(session));
        self.greet_newcomers(board);
        self.announce_all(board.cx);
        self.handle_tick(board);
    }

    fn handle_tick(&mut self, board: &mut Board<'_, '_>) {
        self.settle_greetings(board);
        self.settle_lists(board);
        self.reroute(board);
        self.tend_listens(board);
    }

    /// Answers every request that the mux itself holds.
    fn close(&mut self, cx: &mut Context<'_>, why: &str) {
        self.end_listens(cx);
        let message = format!("Ravelin could not complete the request: {why}.");
        let refusal = Refusal::new(Code::UpstreamUnavailable, message);
        let greetings = self.greetings.drain(..).map(|(asker, _)| asker);
        for Asker { route, id, era } in
            greetings.chain(self.listings.drain(..).map(|(asker, _)| asker))
        {
            cx.outbox.refuse(route, &id, era, &refusal);
        }
        self.unrouted.drain(..).for_each(|request| request.refuse(cx.outbox, &refusal));
    }

    /// How many of the client's requests the mux itself has yet to answer or route.
    fn load(&self) -> usize {
        self.greetings.len() + self.listings.len() + self.unrouted.len()
    }

    fn sessions(&self) -> impl Iterator<Item = SessionKey> {
        self.members.iter().map(|member| member.session)
    }

    fn member_mut(&mut self, session: SessionKey) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.session == session)
    }

    /// Opens a stream of the mux's own towards a session.
    fn errand(&mut self, session: SessionKey, errand: Errand) -> Route {
        self.last_stream += 1;
        let stream = Stream(self.last_stream);
        self.errands.insert(stream, (session, errand));
        Route { client: self.client, stream }
    }
}

impl Member {
    fn new(name: Arc<str>, session: SessionKey) -> Self {
        Self {
            prefix: names::prefix(&name),
            name,
            session,
            greeting: greeting::State::Unasked,
            shelves: Default::default(),
        }
    }

    fn starting_since(&self) -> Option<Instant> {
        if let greeting::State::Asked(since) = self.greeting { Some(since) } else { None }
    }
}

/// Records the refusal of a message that reached no session. `server` is empty if there are several.
fn refusal(
    cx: &mut Context<'_>,
    peer: &Peer,
    server: &Server,
    method: &str,
    code: Code,
    why: &str,
) -> Refusal {
    let (client, session) = (&peer.client, &*peer.session);
    let scope = Scope {
        policy: cx.policy,
        client,
        server,
        session,
        job: None,
        roots: &[],
        received: cx.now,
        sweep: None,
    };
    cx.engine.refuse(&scope, method, code, why)
}
