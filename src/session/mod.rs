//! Mediates between one server and its clients: usually one, several when the server is shared.
//!
//! Events go in through the `handle_*` methods, and actions come out in the [`Outbox`]. The session
//! owns the server's handshake and every id that the server sees, so it can restart the server,
//! bridge the two eras, and match replies exactly.

#![forbid(unsafe_code)]

mod asks;
mod away;
mod cancel;
mod capabilities;
mod context;
mod feed;
mod from_client;
mod from_server;
mod gather;
mod greeting;
mod headers;
mod hold;
mod intake;
mod link;
mod listen;
mod listing;
mod logs;
mod open;
mod outbox;
mod parties;
mod question;
mod rounds;
mod tasks;
mod translate;
mod waiting;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::rc::Rc;

use hashbrown::HashMap;

pub use self::context::{ClientKey, Context, Peer, Route, SessionKey, Stream};
pub use self::intake::{Arrival, Incoming, Mirrors, Parked, Rejected, Unreadable};
pub use self::link::Failure;
pub use self::listen::{change_notice, subscription_end};
pub use self::outbox::{Action, Delivery, Outbox, Outgoing, Post, PostKind, Status};
pub use self::rounds::RESERVED;
use crate::engine::{self, Abandoned, Catalog, Server};
use crate::frame::Json;
use crate::mcp::Executed;

/// How a session is set up.
pub struct Settings {
    pub server: Server,
    /// Several clients use the one server, so nothing may be routed by guesswork.
    pub shared: bool,
    pub transport: Transport,
    /// `--project`, which stands before the client's roots.
    pub project: Option<PathBuf>,
    /// The roots of a client that names none.
    pub working_directory: PathBuf,
    /// Random. It makes the `requestState` that the gateway hands out unguessable.
    pub secret: [u8; 32],
    pub tap: Option<Rc<dyn Tap>>,
}

/// Sees everything that reaches a session, before it is judged.
pub trait Tap {
    fn opened(&self, session: SessionKey, settings: &Settings);

    fn joined(&self, session: SessionKey, client: ClientKey, peer: &Peer);

    fn client_said(&self, session: SessionKey, client: ClientKey, message: Json<'_>);

    fn server_said(&self, session: SessionKey, parent: Option<u64>, message: Json<'_>);
}

/// How the server is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Stdio,
    Http,
}

pub struct Session {
    key: SessionKey,
    shared: bool,
    transport: Transport,
    tap: Option<Rc<dyn Tap>>,
    parties: parties::Parties,
    catalog: Catalog,
    link: link::Link,
    /// Requests that the server has yet to answer, by the id that it saw.
    open: HashMap<u64, open::Open>,
    last_id: u64,
    /// Requests of a shared server that were given up, and that it may still be working on.
    abandoned: VecDeque<open::Ghost>,
    waiting: waiting::Waiting,
    listing: listing::Listing,
    asks: asks::Asks,
    holds: Vec<hold::Hold>,
    questions: question::Questions,
    rounds: rounds::Rounds,
    inputs: Vec<away::Input>,
    gatherings: Vec<gather::Gathering>,
    subscriptions: listen::Subscriptions,
    feed: feed::Feed,
    /// What a legacy server's log level has been set to.
    server_level: Option<logs::Level>,
    tasks: tasks::Tasks,
}

impl Session {
    /// The server is first contacted when a client needs it.
    pub fn new(key: SessionKey, settings: Settings, client: ClientKey, peer: Peer) -> Self {
        if let Some(tap) = &settings.tap {
            tap.opened(key, &settings);
            tap.joined(key, client, &peer);
        }
        let Settings { server, shared, transport, project, working_directory, secret, tap } =
            settings;
        Self {
            key,
            shared,
            transport,
            tap,
            parties: parties::Parties::new(server, project, working_directory, client, peer),
            catalog: Catalog::default(),
            link: link::Link::default(),
            open: HashMap::new(),
            last_id: 0,
            abandoned: VecDeque::new(),
            waiting: waiting::Waiting::default(),
            listing: listing::Listing::default(),
            asks: asks::Asks::default(),
            holds: Vec::new(),
            questions: question::Questions::default(),
            rounds: rounds::Rounds::new(secret),
            inputs: Vec::new(),
            gatherings: Vec::new(),
            subscriptions: listen::Subscriptions::default(),
            feed: feed::Feed::default(),
            server_level: None,
            tasks: tasks::Tasks::default(),
        }
    }

    /// Adds a client to a shared session.
    pub fn attach(&mut self, client: ClientKey, peer: Peer) {
        self.tap.iter().for_each(|tap| tap.joined(self.key, client, &peer));
        self.parties.add(client, peer);
    }

    /// The client has gone: its requests are cancelled, and what the server asked it is refused.
    pub fn detach(&mut self, cx: &mut Context<'_>, client: ClientKey) {
        self.cancel_where(cx, |route, _| route.client == client, None);
        self.refuse_asks(cx, client);
        self.stop_listening(cx, client);
        self.parties.remove(client);
    }

    /// Answers the client's open requests and detaches it, because it may no longer use the server.
    pub fn dismiss(&mut self, cx: &mut Context<'_>, client: ClientKey, why: &str) {
        for id in self
            .relays()
            .filter(|(_, open, _)| open.client == client)
            .map(|(id, ..)| id)
            .collect::<Vec<_>>()
        {
            self.withdraw(cx, id, Some(client), None);
            self.fail_open(
                cx,
                id,
                Abandoned::UpstreamLost,
                open::Refused::unavailable(Executed::Unknown, why),
            );
        }
        for parked in self.waiting.take_where(|_, parked| parked.route.client == client) {
            self.fail_parked(cx, &parked, why);
        }
        self.end_everything_local(cx, |route| route.client == client, why);
        self.detach(cx, client);
    }

    /// Answers every request that is still open, because the session is about to be dropped.
    pub fn close(&mut self, cx: &mut Context<'_>, why: &str) {
        self.fail_everything(cx, Abandoned::UpstreamLost, why);
        self.end_everything_local(cx, |_| true, why);
    }

    /// Answers the requests that the server knows nothing of.
    fn end_everything_local(
        &mut self,
        cx: &mut Context<'_>,
        chosen: impl Fn(Route) -> bool,
        why: &str,
    ) {
        self.fail_holds(cx, &chosen);
        self.fail_gatherings(cx, &chosen, why);
        self.end_subscriptions(cx, &chosen);
    }

    /// Time has passed. Call it a few times a second.
    pub fn handle_tick(&mut self, cx: &mut Context<'_>) {
        self.expire_open(cx);
        self.expire_waiting(cx);
        self.expire_asks(cx);
        self.expire_inputs(cx);
        self.tend_holds(cx);
        self.tend_link(cx);
        self.tend_feed(cx);
    }

    /// The policy or the stored facts have changed.
    pub fn handle_change(&mut self, cx: &mut Context<'_>) {
        let scope = self.parties.scope(cx, self.parties.founder());
        if cx.engine.review(&scope, &mut self.catalog) {
            self.announce_tools_changed(cx);
        }
        self.settle_holds(cx);
    }

    pub fn server(&self) -> &Server {
        &self.parties.server
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn into_catalog(self) -> Catalog {
        self.catalog
    }

    /// How many of the client's requests await an answer. Subscriptions do not count.
    pub fn load(&self, client: ClientKey) -> usize {
        let parked = self.waiting.load(client)
            + self.holds.iter().filter(|hold| hold.is_request_of(client)).count();
        let gathering =
            self.gatherings.iter().filter(|gathering| gathering.route().client == client).count();
        self.parties.member(client).open + parked + gathering
    }

    /// Whether a message waits for the server to be ready.
    pub fn has_unsent(&self) -> bool {
        self.waiting.len() > 0
    }

    /// The tools that the policy denies whatever their arguments, each with the line that says so.
    pub fn hidden_tools(&self, cx: &Context<'_>) -> Vec<(String, String)> {
        let scope = self.parties.scope(cx, self.parties.founder());
        let tools = self.catalog.tools().into_iter();
        tools
            .filter_map(|(tool, _)| {
                Some((tool.name.to_string(), engine::hiding(&scope, tool)?.to_string()))
            })
            .collect()
    }

    /// How many entries all of the session's tables hold, which no peer can grow without limit.
    pub fn footprint(&self) -> usize {
        let requests =
            self.open.len() + self.abandoned.len() + self.waiting.len() + self.gatherings.len();
        let questions = self.asks.len() + self.inputs.len() + self.questions.len();
        requests + questions + self.holds.len() + self.rounds.len()
    }
}
