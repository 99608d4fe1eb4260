//! Which clients a worker has, and which sessions serve each of them.

mod containment;

use std::future::Future;
use std::path::PathBuf;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use sha2::{Digest, Sha256};

use super::config::{Config, Endpoint, ServerConfig};
use super::hub::{Outlet, State};
use super::{Current, Error, HiddenTool};
use crate::audit::capture::Capture;
use crate::mux::Binding;
use crate::session::{ClientKey, Delivery, Peer, Route, SessionKey, Settings, Transport};
use crate::transport::lines::LineWriter;

/// A shared server outlives its last client by this long, or by `limits.session_idle_s` if less.
const SHARED_LINGER: Duration = Duration::from_secs(30);

/// What a client connects to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// Every server that it may use.
    All,
    Server(String),
}

#[derive(Debug, thiserror::Error)]
#[error("there is no such server, or this client may not use it")]
pub struct UnknownServer;

impl Target {
    pub(super) fn servers(&self, config: &Config, client: &str) -> Vec<Arc<ServerConfig>> {
        match self {
            Self::All => config.servers_for(client).cloned().collect(),
            Self::Server(name) => config.server_for(client, name).cloned().into_iter().collect(),
        }
    }
}

pub(super) struct Roster {
    clients: HashMap<ClientKey, Client>,
    sessions: HashMap<SessionKey, Seat>,
    /// Shared sessions by their server's name. Clients with other credentials get another one.
    shared: HashMap<String, Vec<SessionKey>>,
    /// No second client will ever come, as on stdio.
    pub(super) is_private: bool,
    last_client: u64,
    sessions_made: u64,
    seed: [u8; 32],
    working_directory: PathBuf,
    capture: Option<Rc<Capture>>,
}

struct Client {
    peer: Peer,
    target: Target,
    outlet: Rc<dyn Outlet>,
    sessions: Vec<SessionKey>,
    merged: bool,
}

struct Seat {
    config: Arc<ServerConfig>,
    clients: Vec<ClientKey>,
    vacated: Option<Instant>,
    /// The catalog's size and the policy's generation when its health was last reported.
    reported: (usize, u64),
}

impl Roster {
    pub(super) fn new(capture: Option<Rc<Capture>>) -> Result<Self, Error> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(Error::Random)?;
        let (clients, sessions, shared) = Default::default();
        let working_directory = std::env::current_dir()?;
        Ok(Self {
            clients,
            sessions,
            shared,
            is_private: false,
            last_client: 0,
            sessions_made: 0,
            seed,
            working_directory,
            capture,
        })
    }

    pub(super) fn capture(&self) -> Option<Rc<Capture>> {
        self.capture.clone()
    }

    #[inline]
    pub(super) fn deliver(&self, route: Route, delivery: Delivery, bytes: &[u8]) {
        if let Some(client) = self.clients.get(&route.client) {
            client.outlet.deliver(route.stream, delivery, bytes);
        }
    }

    pub(super) fn is_stateless(&self, client: ClientKey) -> bool {
        self.clients.get(&client).is_some_and(|client| client.peer.stateless)
    }

    pub(super) fn sessions_of(&self, client: ClientKey) -> &[SessionKey] {
        self.clients.get(&client).map_or(&[], |client| &client.sessions)
    }

    /// What to wait for before reading more from a server. One slow client never holds up a shared one.
    #[inline]
    pub(super) fn backlog_of(
        &self,
        session: SessionKey,
    ) -> Option<Pin<Box<dyn Future<Output = ()>>>> {
        let seat =
            self.sessions.get(&session).filter(|seat| !seat.config.share || self.is_private)?;
        self.clients.get(seat.clients.first()?)?.outlet.backlog()
    }
}

impl State {
    pub(super) fn connect(
        &mut self,
        target: Target,
        peer: Peer,
        outlet: Rc<dyn Outlet>,
    ) -> Result<ClientKey, UnknownServer> {
        let servers = target.servers(&self.current.config, &peer.client.name);
        let merged = target == Target::All && self.gateway.merges();
        if servers.is_empty() && !merged {
            return Err(UnknownServer);
        }
        self.roster.last_client += 1;
        let key = ClientKey(self.roster.last_client);
        self.roster
            .clients
            .insert(key, Client { peer, target, outlet, sessions: Vec::new(), merged });
        self.seat(key, &servers);
        Ok(key)
    }

    pub(super) fn disconnect(&mut self, key: ClientKey) {
        let Some(client) = self.roster.clients.remove(&key) else { return };
        self.board.unbind(key);
        client.sessions.into_iter().for_each(|session| self.vacate(session, key));
        self.flush();
    }

    /// Starts the client's servers before it has asked them anything.
    pub(super) fn start_servers_of(&mut self, client: ClientKey) {
        for session in self.roster.sessions_of(client) {
            self.links.connect(*session, &self.current.policy);
        }
    }

    /// Binds a client to exactly `servers`, keeping the sessions that it already has with them.
    fn seat(&mut self, key: ClientKey, servers: &[Arc<ServerConfig>]) {
        let Some(Client { peer, sessions: before, merged, .. }) = self.roster.clients.get(&key)
        else {
            return;
        };
        let (peer, before, merged) = (peer.clone(), before.clone(), *merged);
        let sessions: Vec<SessionKey> = servers
            .iter()
            .map(|config| {
                self.find_seat(&before, config).unwrap_or_else(|| self.join(key, &peer, config))
            })
            .collect();
        let leaving: Vec<SessionKey> =
            before.into_iter().filter(|session| !sessions.contains(session)).collect();
        leaving.iter().for_each(|session| self.withdraw(*session, key));
        let binding = sessions
            .first()
            .filter(|_| !merged)
            .map_or_else(|| Binding::Merged(sessions.clone()), |only| Binding::One(*only));
        self.board.bind(key, peer, binding);
        if let Some(client) = self.roster.clients.get_mut(&key) {
            client.sessions = sessions;
        }
        leaving.into_iter().for_each(|session| self.vacate(session, key));
    }

    fn find_seat(&self, among: &[SessionKey], config: &ServerConfig) -> Option<SessionKey> {
        among.iter().copied().find(|session| {
            self.roster.sessions.get(session).is_some_and(|seat| *seat.config == *config)
        })
    }

    /// Gives a client a session with the server: the shared one, or a new one.
    fn join(&mut self, client: ClientKey, peer: &Peer, config: &Arc<ServerConfig>) -> SessionKey {
        let shared = self
            .roster
            .shared
            .get(&config.name)
            .and_then(|sessions| self.find_seat(sessions, config));
        let key = match shared {
            Some(key) => {
                self.board.with_session(key, |session, _| session.attach(client, peer.clone()));
                key
            }
            None => self.open_session(client, peer, config),
        };
        let seat = self.roster.sessions.entry(key);
        let seat = seat.or_insert_with(|| Seat {
            config: Arc::clone(config),
            clients: Vec::new(),
            vacated: None,
            reported: (0, 0),
        });
        seat.clients.push(client);
        seat.vacated = None;
        key
    }

    fn open_session(
        &mut self,
        client: ClientKey,
        peer: &Peer,
        config: &Arc<ServerConfig>,
    ) -> SessionKey {
        let roster = &mut self.roster;
        roster.sessions_made += 1;
        let settings = Settings {
            server: config.server.clone(),
            shared: config.share,
            transport: if matches!(config.endpoint, Ok(Endpoint::Remote(_))) {
                Transport::Http
            } else {
                Transport::Stdio
            },
            project: self.gateway.options.project.clone(),
            working_directory: roster.working_directory.clone(),
            secret: Sha256::new()
                .chain_update(roster.seed)
                .chain_update(roster.sessions_made.to_le_bytes())
                .finalize()
                .into(),
            tap: roster.capture().map(|capture| capture as _),
        };
        let key = self.board.add_session(settings, client, peer.clone());
        if config.share {
            roster.shared.entry_ref(&config.name).or_default().push(key);
        }
        let has_clients = !self.current.config.clients.is_empty();
        self.links.add(
            key,
            Arc::clone(config),
            (has_clients && !config.share).then(|| Arc::clone(&peer.client.name)),
        );
        key
    }

    /// Answers the client's open requests to a server that it is about to lose.
    fn withdraw(&mut self, session: SessionKey, client: ClientKey) {
        self.board.with_session(session, |session, cx| {
            session.dismiss(cx, client, "the server was changed or removed in the config")
        });
        self.flush();
    }

    fn vacate(&mut self, session: SessionKey, client: ClientKey) {
        let Some(seat) = self.roster.sessions.get_mut(&session) else { return };
        seat.clients.retain(|other| *other != client);
        let is_current = self
            .current
            .config
            .servers
            .get(&seat.config.name)
            .is_some_and(|config| *config == seat.config);
        match (seat.clients.is_empty(), seat.config.share && is_current) {
            (true, true) => seat.vacated = Some(self.board.engine.now()),
            (true, false) => self.retire(session),
            (false, _) => {}
        }
    }

    fn retire(&mut self, session: SessionKey) {
        self.flush();
        self.board.remove_session(session);
        self.links.remove(session);
        if let Some(sessions) = self
            .roster
            .sessions
            .remove(&session)
            .and_then(|seat| self.roster.shared.get_mut(&seat.config.name))
        {
            sessions.retain(|other| *other != session);
        }
    }

    /// Puts a reloaded policy and config in force. Only servers that have changed are touched.
    pub(super) fn adopt(&mut self, current: Arc<Current>) {
        let old = std::mem::replace(&mut self.current, current);
        self.board.set_policy(Arc::clone(&self.current.policy));
        if Arc::ptr_eq(&old.config, &self.current.config) {
            return;
        }
        for key in self.roster.clients.keys().copied().collect::<Vec<_>>() {
            let Some(client) = self.roster.clients.get(&key) else { continue };
            let servers = client.target.servers(&self.current.config, &client.peer.client.name);
            if client.merged {
                self.seat(key, &servers);
            } else if servers
                .first()
                .and_then(|config| self.find_seat(&client.sessions, config))
                .is_none()
            {
                // It shook hands with the old server, so it has to start over.
                client.sessions.clone().into_iter().for_each(|session| self.withdraw(session, key));
                self.end_client(key);
            }
        }
    }

    /// Ends shared servers that nobody has come back to, and reports on the catalogs.
    pub(super) fn tend_sessions(&mut self) {
        let (now, config) = (self.board.engine.now(), &self.current.config);
        let linger =
            config.limits.session_idle.map_or(SHARED_LINGER, |idle| idle.min(SHARED_LINGER));
        let mut idle = Vec::new();
        for (key, seat) in &mut self.roster.sessions {
            idle.extend(seat.vacated.filter(|since| *since + linger <= now).map(|_| *key));
            let Some(catalog) = self
                .board
                .session(*key)
                .map(|session| session.catalog())
                .filter(|catalog| catalog.is_complete())
            else {
                continue;
            };
            let (tools, stamp) =
                (catalog.tools().len(), (catalog.bytes(), self.current.generation));
            if std::mem::replace(&mut seat.reported, stamp) != stamp {
                let mut hidden = Vec::new();
                self.board.with_session(*key, |session, cx| hidden = session.hidden_tools(cx));
                let hidden = hidden
                    .into_iter()
                    .map(|(tool, policy_line)| HiddenTool { tool, policy_line })
                    .collect();
                self.gateway.update_server(&seat.config.name, |health| {
                    (health.tools, health.hidden) = (tools, hidden)
                });
            }
        }
        idle.into_iter().for_each(|session| self.retire(session));
    }

    /// The stdin of the client's one server, if that is behind with reading it.
    #[inline]
    pub(super) fn lagging_stdin(&self, client: ClientKey) -> Option<LineWriter> {
        let client = self.roster.clients.get(&client).filter(|client| !client.merged)?;
        self.links.lagging_stdin(*client.sessions.first()?)
    }

    fn end_client(&mut self, key: ClientKey) {
        let outlet = self.roster.clients.get(&key).map(|client| Rc::clone(&client.outlet));
        self.disconnect(key);
        outlet.into_iter().for_each(|outlet| outlet.ended());
    }
}
