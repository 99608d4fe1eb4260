//! Running a capture through a policy.
//!
//! The captured messages go through real sessions and a real engine, on the captured clock and with
//! an empty store. The engine runs in audit mode, which judges as enforce mode does but forwards
//! everything, so each captured result is judged whatever becomes of its call.

mod comparison;
mod script;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use hashbrown::HashMap;

use self::comparison::Comparison;
pub use self::comparison::{Replay, Row};
use self::script::Script;
use super::Error;
use crate::audit::capture::{Decided, Event, Line, Opened, with_stand_ins};
use crate::engine::journal::{Digest, Discard, Entry, Journal, JournalError, RecordId};
use crate::engine::{Client, Clock, Engine, Scope, Server, Services};
use crate::frame::{OwnedFrame, Surrogates};
use crate::gateway::machine::Disk;
use crate::policy::{Mode, Policy};
use crate::session::{
    Action, Arrival, ClientKey, Context, Incoming, Outbox, Peer, RESERVED, Route, Session,
    SessionKey, Settings, Transport,
};
use crate::store::{Home, Store};

pub fn run(
    lines: impl Iterator<Item = Result<Line, crate::audit::Error>>,
    policy: Policy,
) -> Result<Replay, Error> {
    let mut comparison = Comparison::new(&policy);
    let mut stage = Stage::new(policy)?;
    for line in lines {
        let Line { at_us, event } = line?;
        match event {
            Event::Decided(decided) => comparison.captured(decided),
            Event::Policy { name, .. } => comparison.captured_policy(name),
            Event::ToServer { link, message } => stage.expect(link, message.get()),
            event => {
                comparison.next_message();
                stage.play(Duration::from_micros(at_us), event);
            }
        }
        stage.decided.take().into_iter().for_each(|decided| comparison.replayed(decided));
    }
    Ok(comparison.finish())
}

struct Stage {
    engine: Engine,
    policy: Arc<Policy>,
    outbox: Outbox,
    clock: CapturedClock,
    decided: Rc<RefCell<Vec<Decided>>>,
    /// Sessions that have no client yet.
    opened: HashMap<u32, Settings>,
    links: HashMap<u32, (Session, Script)>,
}

impl Stage {
    fn new(policy: Policy) -> Result<Self, Error> {
        let clock =
            CapturedClock { start: (Instant::now(), SystemTime::now()), elapsed: Rc::default() };
        let decided = Rc::default();
        let engine = Engine::new(Services {
            clock: Box::new(clock.clone()),
            resolver: Box::new(Disk::default()),
            ledger: Box::new(Store::in_memory()?),
            journal: Box::new(Collector { ids: Discard::default(), decided: Rc::clone(&decided) }),
            shared: Arc::default(),
            protected: Home::locate().into_iter().collect(),
        });
        let policy = Arc::new(policy.with_mode(Mode::Audit));
        Ok(Self {
            engine,
            policy,
            outbox: Outbox::default(),
            clock,
            decided,
            opened: HashMap::new(),
            links: HashMap::new(),
        })
    }

    fn expect(&mut self, link: u32, request: &str) {
        if let (Some((_, script)), Some(request)) = (self.links.get_mut(&link), scan(request)) {
            script.captured_request(request.root());
        }
    }

    fn play(&mut self, at: Duration, event: Event) {
        self.clock.elapsed.set(at.clamp(self.clock.elapsed.get(), MAX_LENGTH));
        self.engine.refresh();
        match event {
            Event::Opened { link, server } => _ = self.opened.insert(link, settings(*server)),
            Event::Joined { link, client, id, name, run, session, stateless } => {
                let who = Client { id: id.into(), name: name.into(), run: run.into() };
                self.join(
                    link,
                    ClientKey(client),
                    Peer { client: who, session: session.into(), may_approve: false, stateless },
                );
            }
            Event::FromClient { link, client, message } => {
                self.with_session(link, |session, _, cx| {
                    let (frame, route) = (scan(message.get()), Route::general(ClientKey(client)));
                    let admitted = frame.as_ref().and_then(|frame| {
                        Incoming::admit(frame.root(), route, Arrival::Stdio).ok()
                    });
                    if let Some(incoming) =
                        admitted.filter(|incoming| !answers_the_gateway(incoming))
                    {
                        session.handle_client(cx, incoming);
                    }
                })
            }
            Event::FromServer { link, parent, message } => {
                self.with_session(link, |session, script, cx| {
                    let parent = parent.and_then(|id| script.replayed_id(id));
                    if let Some(frame) =
                        scan(message.get()).and_then(|frame| script.readdress(frame))
                    {
                        session.handle_server(cx, parent, frame.root());
                    }
                })
            }
            Event::Lost { link } => self.with_session(link, |session, script, cx| {
                *script = Script::default();
                session.handle_lost(cx, "the server was lost");
            }),
            Event::ToServer { .. } | Event::Policy { .. } | Event::Decided(_) => {}
        }
    }

    fn join(&mut self, link: u32, client: ClientKey, peer: Peer) {
        match (self.opened.remove(&link), self.links.get_mut(&link)) {
            (Some(settings), _) => {
                _ = self.links.insert(
                    link,
                    (Session::new(SessionKey(link), settings, client, peer), Script::default()),
                )
            }
            (None, Some((session, _))) => session.attach(client, peer),
            (None, None) => {}
        }
    }

    fn with_session(
        &mut self,
        link: u32,
        event: impl FnOnce(&mut Session, &mut Script, &mut Context<'_>),
    ) {
        let Some((session, script)) = self.links.get_mut(&link) else { return };
        let (now, engine, outbox, policy) =
            (self.clock.now(), &mut self.engine, &mut self.outbox, &self.policy);
        let cx = &mut Context { engine, outbox, policy, now, sweep: None };
        let note_requests = |script: &mut Script, outbox: &mut Outbox| {
            outbox.drain(|action, bytes| {
                match (action, OwnedFrame::scan(bytes.to_vec(), Surrogates::Replace)) {
                    (Action::Send(_, post), Ok(request)) if post.id != 0 => {
                        script.replayed_request(post.id, request.root())
                    }
                    _ => {}
                }
            });
        };
        session.handle_tick(cx);
        note_requests(script, cx.outbox);
        event(session, script, cx);
        note_requests(script, cx.outbox);
        while let Some(reply) = script.give_up() {
            session.handle_server(cx, None, reply.root());
        }
    }
}

/// A modern client repeats a call with its answer to the gateway's question. A replay asks none.
fn answers_the_gateway(incoming: &Incoming<'_>) -> bool {
    incoming
        .message
        .param("requestState")
        .and_then(|state| state.as_str())
        .is_some_and(|state| state.starts_with(RESERVED))
}

fn settings(opened: Opened) -> Settings {
    let Opened {
        name,
        identity,
        launch,
        endpoint,
        cwd,
        folders,
        http,
        shared,
        project,
        working_directory,
    } = opened;
    let [name, identity, launch, endpoint] = [name, identity, launch, endpoint].map(Arc::from);
    Settings {
        server: Server { name, identity, launch, endpoint, cwd, folders, version: None },
        shared,
        transport: if http { Transport::Http } else { Transport::Stdio },
        project,
        working_directory,
        secret: [0; 32],
        tap: None,
    }
}

fn scan(captured: &str) -> Option<OwnedFrame> {
    OwnedFrame::scan(with_stand_ins(captured).into_owned().into_bytes(), Surrogates::Replace).ok()
}

/// Stands still while a message is judged, so no replay runs out of budget.
#[derive(Clone)]
struct CapturedClock {
    start: (Instant, SystemTime),
    elapsed: Rc<Cell<Duration>>,
}

impl Clock for CapturedClock {
    fn now(&self) -> Instant {
        self.start.0 + self.elapsed.get()
    }

    fn wall(&self) -> SystemTime {
        self.start.1 + self.elapsed.get()
    }
}

struct Collector {
    ids: Discard,
    decided: Rc<RefCell<Vec<Decided>>>,
}

impl Journal for Collector {
    fn append(&mut self, scope: &Scope<'_>, entry: &Entry<'_>) -> RecordId {
        let id = self.ids.append(scope, entry);
        self.decided.borrow_mut().push(Decided::of(id, scope, entry));
        id
    }

    fn commit(&mut self) -> Result<(), JournalError> {
        Ok(())
    }

    fn keyed_digest(&self, bytes: &[u8]) -> Digest {
        self.ids.keyed_digest(bytes)
    }
}

/// Keeps a forged time from overflowing the clock.
const MAX_LENGTH: Duration = Duration::from_hours(24 * 3650);
