//! Who may use the listener, and how much: the flags and one version of the config, combined.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use http::HeaderMap;

use super::Front;
use crate::engine::Client;
use crate::gateway::Current;
use crate::transport::http::server::{Guard, Token};

/// The client that the listener's own token stands for.
const DEFAULT_CLIENT: &str = "default";

/// Each takes a descriptor and some 20 KiB. One more gets 503.
const CONNECTIONS: usize = 10_000;
/// Each may run a process for every unshared server. One more replaces an idle one, or gets 503.
const SESSIONS: usize = 2048;
const SESSION_IDLE_S: u32 = 1800;
const KEEP_ALIVE_S: u32 = 10;

pub(super) struct Access {
    pub generation: u64,
    pub guard: Guard,
    pub limits: Limits,
    by_token: HashMap<Token, Arc<Principal>>,
    /// With `--auth off`.
    anyone: Option<Arc<Principal>>,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub message_bytes: usize,
    pub connections: usize,
    pub sessions: usize,
    pub session_idle_s: u32,
    pub keep_alive_s: u32,
}

/// An authenticated client.
#[derive(PartialEq)]
pub(super) struct Principal {
    pub client: Client,
    pub may_approve: bool,
    token: Option<Token>,
}

impl Access {
    pub fn new(front: &Front, current: &Current) -> Self {
        let (flags, config) = (&front.settings, &current.config);
        let principal = |name: &str, token| {
            let may_approve = config.clients.get(name).is_some_and(|client| client.may_approve);
            Arc::new(Principal {
                client: Client::named(name, &format!("{}/{name}", front.run)),
                may_approve,
                token,
            })
        };
        let ticks = |time: Duration| time.as_secs_f64().ceil() as u32;
        // The clients come last, so one that was given the listener's token keeps its restrictions.
        let clients = config.clients.iter().filter_map(|(name, client)| {
            Some((name.as_str(), Token::new(client.token.as_ref().ok()?.expose())))
        });
        let tokens =
            front.settings.token.map(|token| (DEFAULT_CLIENT, token)).into_iter().chain(clients);
        Self {
            generation: current.generation,
            guard: Guard {
                hosts: [&flags.allowed_hosts[..], &config.allowed_hosts].concat(),
                origins: [&flags.allowed_origins[..], &config.allowed_origins].concat(),
                ..Guard::for_listener(front.settings.address)
            },
            limits: Limits {
                message_bytes: current.policy.limits.message_bytes,
                connections: flags
                    .limits
                    .connections
                    .or(config.limits.connections)
                    .map_or(CONNECTIONS, usize::from),
                sessions: flags
                    .limits
                    .sessions
                    .or(config.limits.sessions)
                    .map_or(SESSIONS, usize::from),
                session_idle_s: flags
                    .limits
                    .session_idle
                    .or(config.limits.session_idle)
                    .map_or(SESSION_IDLE_S, ticks),
                keep_alive_s: flags
                    .limits
                    .keep_alive
                    .or(config.limits.keep_alive)
                    .map_or(KEEP_ALIVE_S, ticks),
            },
            by_token: tokens.map(|(name, token)| (token, principal(name, Some(token)))).collect(),
            anyone: front.settings.token.is_none().then(|| principal(DEFAULT_CLIENT, None)),
        }
    }

    pub fn authenticate(&self, headers: &HeaderMap) -> Option<Arc<Principal>> {
        self.holder_of(Token::presented(headers)).cloned()
    }

    /// Whether the client is still there, with the same token and rights.
    pub fn still_admits(&self, principal: &Principal) -> bool {
        self.holder_of(principal.token).is_some_and(|now| **now == *principal)
    }

    fn holder_of(&self, token: Option<Token>) -> Option<&Arc<Principal>> {
        token.and_then(|token| self.by_token.get(&token)).or(self.anyone.as_ref())
    }
}
