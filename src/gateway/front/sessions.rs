//! One worker's MCP sessions: who each belongs to, and when it ends.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashMap;

use super::access::{Access, Limits, Principal};
use super::mailbox::Mailbox;
use super::refusal::Refused;
use super::route::{Place, SessionId};
use super::{Front, Slot};
use crate::gateway::{ClientKey, Hub, Outlet as _, Peer, Target};

/// At the limit, a client's new session replaces one of its own that has been idle this long.
/// Many clients never say that they are done.
const REPLACEABLE_AFTER_S: u32 = 60;

pub(super) struct Session {
    pub id: SessionId,
    pub key: ClientKey,
    pub mailbox: Rc<Mailbox>,
    pub stateless: bool,
    principal: Arc<Principal>,
    target: Target,
    idle_s: Cell<u32>,
}

pub(super) struct Sessions {
    front: Arc<Front>,
    worker: usize,
    hub: Hub,
    table: RefCell<HashMap<SessionId, (Rc<Session>, Slot)>>,
}

impl Sessions {
    pub fn new(front: Arc<Front>, worker: usize, hub: Hub) -> Self {
        Self { front, worker, hub, table: RefCell::default() }
    }

    /// A session is found only by its own client, at its own path.
    pub fn find(
        &self,
        place: Place,
        principal: &Principal,
        target: &Target,
    ) -> Option<Rc<Session>> {
        let (id, stateless) = match place {
            Place::Session(id) => (id, false),
            Place::Stateless => (SessionId::standing(principal, target), true),
            Place::New => return None,
        };
        let session = Rc::clone(&self.table.borrow().get(&id)?.0);
        let is_theirs =
            session.principal.client.name == principal.client.name && session.target == *target;
        (is_theirs && session.stateless == stateless && !session.mailbox.has_ended()).then(|| {
            session.idle_s.set(0);
            session
        })
    }

    pub fn open(
        &self,
        stateless: bool,
        principal: &Arc<Principal>,
        target: &Target,
        limits: Limits,
    ) -> Result<Rc<Session>, Refused> {
        let take_slot = || self.front.sessions.take(limits.sessions);
        let slot = take_slot().or_else(|| self.end_stalest(principal).and_then(|()| take_slot()));
        let slot = slot.ok_or(Refused::Sessions(limits.sessions))?;
        let (Ok(random), Ok(name)) = (SessionId::random(self.worker), getrandom::u64()) else {
            return Err(Refused::Unavailable);
        };
        let peer = Peer {
            client: principal.client.clone(),
            session: format!("{name:016x}").into(),
            may_approve: principal.may_approve,
            stateless,
        };
        let mailbox = Rc::new(Mailbox::new(!stateless));
        let key = self
            .hub
            .connect(target.clone(), peer, Rc::clone(&mailbox) as _)
            .map_err(|_| Refused::UnknownServer)?;
        let id = if stateless { SessionId::standing(principal, target) } else { random };
        let (principal, target) = (Arc::clone(principal), target.clone());
        let session = Rc::new(Session {
            id,
            key,
            mailbox,
            stateless,
            principal,
            target,
            idle_s: Cell::new(0),
        });
        self.table.borrow_mut().insert(id, (Rc::clone(&session), slot));
        Ok(session)
    }

    pub fn end(&self, session: &Session) {
        self.table.borrow_mut().remove(&session.id);
        if !session.mailbox.has_ended() {
            self.hub.disconnect(session.key);
            session.mailbox.ended();
        }
    }

    /// Called each second.
    pub fn tick(&self, limits: Limits) {
        self.end_where(|session| {
            session.mailbox.tick(limits.keep_alive_s);
            if session.mailbox.has_ended() {
                return true;
            }
            let is_in_use = session.mailbox.has_readers() || self.hub.is_busy(session.key);
            session.idle_s.update(|idle_s| if is_in_use { 0 } else { idle_s + 1 });
            session.idle_s.get() > limits.session_idle_s
        });
    }

    pub fn end_unless_admitted(&self, access: &Access) {
        self.end_where(|session| !access.still_admits(&session.principal));
    }

    pub fn open_calls(&self) -> usize {
        self.table.borrow().values().map(|(session, _)| session.mailbox.open_calls()).sum()
    }

    /// Ends the streams of sessions that the hub has already shut down.
    pub fn abandon(&self) {
        self.table.take().into_values().for_each(|(session, _)| session.mailbox.ended());
    }

    fn end_where(&self, is_over: impl Fn(&Session) -> bool) {
        let over =
            |(session, _): &(Rc<Session>, Slot)| is_over(session).then(|| Rc::clone(session));
        let over: Vec<_> = self.table.borrow().values().filter_map(over).collect();
        over.iter().for_each(|session| self.end(session));
    }

    fn end_stalest(&self, principal: &Principal) -> Option<()> {
        let table = self.table.borrow();
        let own = table
            .values()
            .map(|(session, _)| session)
            .filter(|it| it.principal.client.name == principal.client.name);
        let stalest = own
            .max_by_key(|it| it.idle_s.get())
            .filter(|it| it.idle_s.get() >= REPLACEABLE_AFTER_S)
            .cloned()?;
        drop(table);
        self.end(&stalest);
        Some(())
    }
}
