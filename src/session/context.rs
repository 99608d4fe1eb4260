//! Who and what surrounds a session.

use std::sync::Arc;
use std::time::Instant;

use super::Outbox;
use crate::engine::{Client, Engine, Sweep};
use crate::policy::Policy;

/// What a worker lends to a session for one event.
pub struct Context<'a> {
    pub engine: &'a mut Engine,
    pub outbox: &'a mut Outbox,
    pub policy: &'a Arc<Policy>,
    /// When the event happened. The budget of its message starts here.
    pub now: Instant,
    /// The per-byte work on the event's message, if that was done aside.
    pub sweep: Option<&'a Sweep>,
}

impl Context<'_> {
    /// Turns to another message than the event's, which gets a budget of its own.
    pub fn restart(&mut self) {
        self.now = self.engine.now();
        self.sweep = None;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ClientKey(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey(pub u32);

impl SessionKey {
    /// The session that sent a client the request with this id.
    pub fn of_ask(id: u64) -> Option<Self> {
        (id >> 32).try_into().ok().map(Self)
    }

    pub(super) fn ask_id(self, count: u32) -> u64 {
        u64::from(self.0) << 32 | u64::from(count)
    }
}

/// One of a client's channels: over HTTP, each POST is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(pub u64);

impl Stream {
    /// For messages that belong to no request, and for everything on stdio.
    pub const GENERAL: Self = Self(0);
}

/// Where a client's message came from, and where its answer goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    pub client: ClientKey,
    pub stream: Stream,
}

impl Route {
    pub fn general(client: ClientKey) -> Self {
        Self { client, stream: Stream::GENERAL }
    }
}

/// A connected client.
#[derive(Clone, Debug)]
pub struct Peer {
    pub client: Client,
    /// Names the connection in records.
    pub session: Arc<str>,
    /// Whether it may be asked to approve its own calls.
    pub may_approve: bool,
    /// It stands for all of one client's modern HTTP requests, which belong to no session.
    pub stateless: bool,
}
