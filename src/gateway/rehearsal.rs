//! The engine with nobody on either side: it is handed recorded messages, and keeps no state.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use crate::engine::catalog::Tool;
use crate::engine::journal::{Digest, Discard, Entry, Journal, JournalError, RecordId};
use crate::engine::{
    self, Catalog, Client, Clock, Engine, Finding, Resolver, Scope, Server, Services, Ticket,
    Verdict,
};
use crate::mcp::Message;
use crate::policy::Policy;
use crate::store::{Store, StoreError};

/// One client's run. Its clock stands still, so a verdict does not depend on how busy the machine is.
pub struct Rehearsal {
    engine: Engine,
    stage: Stage,
    findings: Rc<RefCell<Vec<Finding>>>,
}

/// A server, and the tools that it has listed.
pub struct Role {
    pub server: Server,
    pub catalog: Catalog,
}

struct Stage {
    policy: Arc<Policy>,
    client: Client,
    roots: Vec<PathBuf>,
    now: Instant,
}

impl Rehearsal {
    pub fn new(policy: Arc<Policy>, resolver: Box<dyn Resolver>) -> Result<Self, StoreError> {
        let (now, findings) = (Instant::now(), Rc::default());
        let engine = Engine::new(Services {
            clock: Box::new(Stopped(now)),
            resolver,
            ledger: Box::new(Store::in_memory()?),
            journal: Box::new(Notes { findings: Rc::clone(&findings), ids: Discard::default() }),
            shared: Arc::default(),
            protected: Vec::new(),
        });
        let stage =
            Stage { policy, client: Client::named("local", "rehearsal"), roots: Vec::new(), now };
        Ok(Self { engine, stage, findings })
    }

    /// The ticket for its reply, if the request would have been forwarded.
    pub fn client_request(&mut self, role: &mut Role, message: Message<'_>) -> Option<Ticket> {
        let scope = self.stage.scope(&role.server);
        if self.engine.refresh() {
            self.engine.review(&scope, &mut role.catalog);
        }
        match self.engine.client_request(&scope, &role.catalog, message, None) {
            Verdict::Allow(_, ticket) => Some(ticket),
            Verdict::Ask(_) | Verdict::Deny(_) => None,
        }
    }

    pub fn server_reply(&mut self, role: &mut Role, ticket: &Ticket, message: Message<'_>) {
        self.engine.refresh();
        let _ = self.engine.server_reply(
            &self.stage.scope(&role.server),
            &mut role.catalog,
            ticket,
            message,
        );
    }

    /// Whether the server's request or notification would have been forwarded.
    pub fn server_message(&mut self, role: &Role, message: Message<'_>) -> bool {
        matches!(
            self.engine.server_message(&self.stage.scope(&role.server), message),
            Verdict::Allow(..)
        )
    }

    pub fn client_message(&mut self, role: &Role, message: Message<'_>) {
        let _ = self.engine.client_message(&self.stage.scope(&role.server), message);
    }

    /// Whether the capability table denies the tool whatever its arguments.
    pub fn hides(&self, role: &Role, tool: &Tool) -> bool {
        engine::hiding(&self.stage.scope(&role.server), tool).is_some()
    }

    /// What the rules have found since this was last called.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        self.findings.take()
    }
}

impl Role {
    pub fn new(server: Server) -> Self {
        Self { server, catalog: Catalog::default() }
    }
}

impl Stage {
    fn scope<'a>(&'a self, server: &'a Server) -> Scope<'a> {
        let Self { policy, client, roots, now } = self;
        Scope {
            policy,
            client,
            server,
            session: "rehearsal",
            job: None,
            roots,
            received: *now,
            sweep: None,
        }
    }
}

struct Stopped(Instant);

impl Clock for Stopped {
    fn now(&self) -> Instant {
        self.0
    }

    fn wall(&self) -> SystemTime {
        SystemTime::now()
    }
}

/// A journal that keeps the findings and nothing else.
struct Notes {
    findings: Rc<RefCell<Vec<Finding>>>,
    ids: Discard,
}

impl Journal for Notes {
    fn append(&mut self, scope: &Scope<'_>, entry: &Entry<'_>) -> RecordId {
        self.findings.borrow_mut().extend_from_slice(entry.findings);
        self.ids.append(scope, entry)
    }

    fn commit(&mut self) -> Result<(), JournalError> {
        Ok(())
    }

    fn keyed_digest(&self, bytes: &[u8]) -> Digest {
        self.ids.keyed_digest(bytes)
    }
}
