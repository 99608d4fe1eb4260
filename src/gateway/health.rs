//! What a running gateway says of itself, for `status` and `/healthz`.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::{Gateway, lock};
use crate::policy::Mode;
use crate::runtime::Backend;
use crate::store::{Presence, Role};

/// It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub pid: u32,
    /// `stdio` or `serve`.
    pub command: String,
    pub listen: Option<String>,
    pub mode: Mode,
    pub backend: String,
    /// Why io_uring is not in use.
    pub backend_note: Option<String>,
    pub policy: String,
    pub policy_digest: String,
    pub reload_error: Option<String>,
    pub servers: Vec<ServerHealth>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerHealth {
    pub name: String,
    pub state: ServerState,
    /// Why it failed, with the end of its stderr.
    pub detail: Option<String>,
    pub tools: usize,
    /// Tools that the policy denies whatever their arguments.
    pub hidden: Vec<HiddenTool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerState {
    /// No client has needed it yet.
    #[default]
    Idle,
    Starting,
    Ready,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HiddenTool {
    pub tool: String,
    pub policy_line: String,
}

#[derive(Default)]
pub(super) struct Monitor {
    listen: Option<SocketAddr>,
    servers: BTreeMap<String, ServerHealth>,
    presence: Option<Presence>,
    /// The generation of what was last published; `None` when a server has changed since.
    published: Option<u64>,
}

impl Gateway {
    /// Says where `serve` listens.
    pub fn listening_on(&self, address: SocketAddr) {
        let mut monitor = lock(&self.health);
        (monitor.listen, monitor.published) = (Some(address), None);
    }

    pub fn health(&self) -> Health {
        let (current, monitor) = (self.current(), lock(&self.health));
        let servers = current.config.servers.values().map(|config| {
            let unusable = config
                .endpoint
                .as_ref()
                .err()
                .map(|why| (ServerState::Failed, Some(why.to_string())));
            let known = monitor.servers.get(&config.name).cloned().unwrap_or_default();
            let (state, detail) = unusable.unwrap_or((known.state, known.detail));
            ServerHealth { name: config.name.clone(), state, detail, ..known }
        });
        let backend = Backend::current().unwrap_or(self.selection.backend);
        Health {
            pid: std::process::id(),
            command: if monitor.listen.is_some() { "serve" } else { "stdio" }.to_owned(),
            listen: monitor.listen.map(|address| address.to_string()),
            mode: current.policy.mode,
            backend: backend.to_string(),
            backend_note: self.selection.fallback.as_ref().map(ToString::to_string),
            policy: current.policy.name.to_string(),
            policy_digest: current.policy.digest.to_string(),
            reload_error: current.reload_error.clone(),
            servers: servers.collect(),
        }
    }

    pub(super) fn update_server(&self, name: &str, update: impl FnOnce(&mut ServerHealth)) {
        let mut monitor = lock(&self.health);
        update(monitor.servers.entry(name.to_owned()).or_default());
        monitor.published = None;
    }

    /// Makes the health known to other processes, if it has changed.
    pub(super) fn publish_health(&self) {
        let generation = Some(self.current().generation);
        let is_news =
            std::mem::replace(&mut lock(&self.health).published, generation) != generation;
        let Some(home) = self.home().filter(|_| is_news) else { return };
        let health = self.health();
        let mut monitor = lock(&self.health);
        let presence =
            monitor.presence.take().map_or_else(|| Presence::announce(home, Role::Gateway), Ok);
        if let Err(error) =
            presence.and_then(|presence| monitor.presence.insert(presence).publish(&health))
        {
            tracing::warn!("`ravelin status` will not show this gateway: {error}");
        }
    }
}
