//! The connections to servers, each made when its session first has something to send.

use std::future::Future;
use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashMap;
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_local;

use super::config::{Endpoint, ServerConfig};
use super::hub::WeakHub;
use super::screen::Screen;
use super::stderr::Stderr;
use super::{Gateway, ServerState, child, remote};
use crate::audit::capture::Capture;
use crate::detect;
use crate::frame::printable;
use crate::mcp::{Code, Executed};
use crate::mux::Switchboard;
use crate::policy::Policy;
use crate::session::{Action, Failure, Post, SessionKey};
use crate::transport::http::upstream::Upstream;
use crate::transport::lines::LineWriter;

/// A child may be this many times `limits.message_bytes` behind with its stdin. Then it is sent nothing.
const MAX_MESSAGES_BEHIND: usize = 4;
/// Above this, a child's client is not read for a while.
const LAGGING_BYTES: usize = 256 << 10;

pub(super) struct Links {
    pub(super) hub: WeakHub,
    pub(super) gateway: Arc<Gateway>,
    capture: Option<Rc<Capture>>,
    links: HashMap<SessionKey, Link>,
    pub(super) targets: remote::Targets,
    connections_made: u64,
    /// The inputs of children that have been sent something since the last flush.
    unflushed: Vec<LineWriter>,
    /// What could not be sent. Sessions hear of it once the switchboard is free.
    failures: Vec<(SessionKey, Unsent)>,
    /// Each task that is ending a server holds a sender, so the receiver tells when all are done.
    running: Option<(mpsc::Sender<()>, mpsc::Receiver<()>)>,
    /// How the last child to end did so.
    pub(super) exit: Option<child::Exit>,
    pub(super) exited: Rc<Notify>,
}

struct Link {
    config: Arc<ServerConfig>,
    /// The client whose login the server is reached with, if each has its own.
    owner: Option<Arc<str>>,
    connection: Option<(Address, Connection)>,
    /// For what the server writes that is no message.
    screen: Screen,
}

/// Names one life of one session's connection, so that a late event from an earlier one is ignored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Address {
    pub(super) session: SessionKey,
    life: u64,
}

enum Connection {
    Child(child::Handle),
    Remote(Upstream),
}

enum Unsent {
    CannotStart(String),
    Backlog(u64),
}

impl Links {
    pub(super) fn new(hub: WeakHub, gateway: Arc<Gateway>, capture: Option<Rc<Capture>>) -> Self {
        let (links, targets, failures, exited) = Default::default();
        Self {
            hub,
            gateway,
            capture,
            links,
            targets,
            connections_made: 0,
            unflushed: Vec::new(),
            failures,
            running: Some(mpsc::channel(1)),
            exit: None,
            exited,
        }
    }

    pub(super) fn add(
        &mut self,
        session: SessionKey,
        config: Arc<ServerConfig>,
        owner: Option<Arc<str>>,
    ) {
        self.links
            .insert(session, Link { config, owner, connection: None, screen: Screen::default() });
    }

    pub(super) fn remove(&mut self, session: SessionKey) {
        self.close(session);
        self.links.remove(&session);
    }

    #[inline]
    pub(super) fn is_current(&self, address: Address) -> bool {
        self.links
            .get(&address.session)
            .and_then(|link| link.connection.as_ref())
            .is_some_and(|(current, _)| *current == address)
    }

    #[inline]
    pub(super) fn perform(&mut self, action: Action, bytes: &[u8], policy: &Policy) {
        match action {
            Action::Send(session, post) => self.send(session, &post, bytes, policy),
            Action::Finish(session, id) => {
                self.upstream(session).into_iter().for_each(|upstream| upstream.finish(id))
            }
            Action::Abort(session, id) => {
                self.upstream(session).into_iter().for_each(|upstream| upstream.cancel(id))
            }
            Action::Listen(session) => {
                self.upstream(session).into_iter().for_each(Upstream::listen)
            }
            Action::Ready(session) => self.report(session, ServerState::Ready, None),
            Action::Disconnect(session) => {
                self.disconnect(session, &String::from_utf8_lossy(bytes))
            }
            Action::Noise(session) => self.log_noise(session, &String::from_utf8_lossy(bytes)),
            Action::Deliver { .. } => {}
        }
    }

    #[inline]
    fn send(&mut self, session: SessionKey, post: &Post, bytes: &[u8], policy: &Policy) {
        // Only a request is worth starting a server for.
        if self.connection(session).is_none() && post.id != 0 {
            self.connect(session, policy);
        }
        if let Some(capture) = &self.capture {
            capture.sent(session, bytes);
        }
        match self.connection(session) {
            Some(Connection::Child(child))
                if child.stdin.backlog() > MAX_MESSAGES_BEHIND * policy.limits.message_bytes =>
            {
                self.failures.push((session, Unsent::Backlog(post.id)));
            }
            Some(Connection::Child(child)) => {
                let unlisted = child.stdin.is_flushed().then(|| child.stdin.clone());
                child.stdin.send(bytes);
                self.unflushed.extend(unlisted);
            }
            Some(Connection::Remote(upstream)) => remote::send(upstream, post, bytes),
            None => {}
        }
    }

    /// Writes to each child what it has been sent, in one piece.
    #[inline]
    pub(super) fn flush(&mut self) {
        self.unflushed.drain(..).for_each(|stdin| stdin.flush());
    }

    /// Starts a session's server now, unless it runs.
    pub(super) fn connect(&mut self, session: SessionKey, policy: &Policy) {
        let Some(Link { config, owner, connection: None, .. }) = self.links.get(&session) else {
            return;
        };
        let (config, owner) = (Arc::clone(config), owner.clone());
        let Some(running) = self.running.as_ref().map(|(running, _)| running.clone()) else {
            return;
        };
        self.connections_made += 1;
        let address = Address { session, life: self.connections_made };
        let screen = config.endpoint.as_ref().map(Screen::of).unwrap_or_default();
        let connection = match &config.endpoint {
            Ok(Endpoint::Child(launch)) => child::start(
                self,
                address,
                Stderr::new(launch, &config.name, screen.clone()),
                launch,
                running,
            )
            .map(Connection::Child)
            .map_err(|error| error.to_string()),
            Ok(Endpoint::Remote(remote)) => {
                let upstream =
                    remote::open(self, address, remote, owner, policy.limits.message_bytes);
                upstream.map(Connection::Remote).map_err(|error| error.to_string())
            }
            Err(unusable) => Err(unusable.to_string()),
        };
        match (connection, self.links.get_mut(&session)) {
            (Ok(connection), Some(link)) => {
                (link.connection, link.screen) = (Some((address, connection)), screen);
                self.report(session, ServerState::Starting, None);
            }
            (Ok(_), None) => {}
            (Err(why), _) => {
                let why = detect::mask(&why).into_owned();
                self.note_exit(child::Exit::NotStarted(why.clone()));
                self.failures.push((session, Unsent::CannotStart(why)));
            }
        }
    }

    pub(super) fn note_exit(&mut self, exit: child::Exit) {
        self.exit = Some(exit);
        self.exited.notify_one();
    }

    /// Tells the sessions what could not be sent.
    #[inline]
    pub(super) fn report_failures(&mut self, board: &mut Switchboard) {
        for (session, unsent) in self.failures.drain(..) {
            board.with_session(session, |session, cx| match unsent {
                Unsent::CannotStart(why) => session.handle_lost(cx, &why),
                Unsent::Backlog(id) => {
                    let why = "the server has stopped reading its input";
                    session.handle_failure(
                        cx,
                        Failure {
                            id,
                            code: Code::UpstreamUnavailable,
                            executed: Executed::No,
                            rejected_form: false,
                            why,
                        },
                    );
                }
            });
        }
    }

    #[inline]
    pub(super) fn lagging_stdin(&self, session: SessionKey) -> Option<LineWriter> {
        match self.connection(session) {
            Some(Connection::Child(child)) if child.stdin.backlog() > LAGGING_BYTES => {
                Some(child.stdin.clone())
            }
            _ => None,
        }
    }

    /// Tells every child that nothing more will come.
    pub(super) fn close_stdins(&self) {
        for (_, connection) in self.links.values().filter_map(|link| link.connection.as_ref()) {
            if let Connection::Child(child) = connection {
                child.stdin.close();
            }
        }
    }

    /// Ends every server, and starts no more. The future resolves when all are gone.
    pub(super) fn close_all(&mut self) -> impl Future<Output = ()> + use<> {
        self.links
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|session| self.close(session));
        let done = self.running.take().map(|(_, done)| done);
        async move {
            if let Some(mut done) = done {
                done.recv().await;
            }
        }
    }

    fn log_noise(&mut self, session: SessionKey, line: &str) {
        let Some(Link { config, screen, .. }) = self.links.get_mut(&session) else { return };
        if let Some(line) = screen.line(line) {
            tracing::warn!(server = config.name, "not a message, so dropped: {line}");
        }
    }

    fn disconnect(&mut self, session: SessionKey, why: &str) {
        let server = self.links.get(&session).map(|link| link.config.name.as_str());
        tracing::warn!(server, "{}", printable(why));
        let last_words = if let Some(Connection::Child(child)) = self.connection(session) {
            child.last_words()
        } else {
            String::new()
        };
        self.report(
            session,
            ServerState::Failed,
            Some(format!("{why}\n{last_words}").trim_end().to_owned()),
        );
        self.close(session);
    }

    fn close(&mut self, session: SessionKey) {
        let Some((_, connection)) =
            self.links.get_mut(&session).and_then(|link| link.connection.take())
        else {
            return;
        };
        if let Some(capture) = &self.capture {
            capture.lost(session);
        }
        // Dropping a child's handle tells its supervisor to end it.
        if let Connection::Remote(upstream) = connection {
            let running = self.running.as_ref().map(|(running, _)| running.clone());
            spawn_local(async move {
                upstream.close().await;
                drop(running);
            });
        }
    }

    fn report(&self, session: SessionKey, state: ServerState, detail: Option<String>) {
        let Some(link) = self.links.get(&session) else { return };
        self.gateway.update_server(&link.config.name, |health| {
            // Another attempt, or another client's process, says nothing new until it has come up.
            if state != ServerState::Starting || health.state == ServerState::Idle {
                (health.state, health.detail) = (state, detail);
            }
        });
    }

    #[inline]
    fn connection(&self, session: SessionKey) -> Option<&Connection> {
        self.links.get(&session)?.connection.as_ref().map(|(_, connection)| connection)
    }

    fn upstream(&self, session: SessionKey) -> Option<&Upstream> {
        if let Some(Connection::Remote(upstream)) = self.connection(session) {
            Some(upstream)
        } else {
            None
        }
    }
}
