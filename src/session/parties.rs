//! The server and the clients of a session, and what each has declared.

use std::path::PathBuf;

use hashbrown::HashMap;
use url::Url;

use super::logs::Level;
use super::{ClientKey, Context, Incoming, Peer};
use crate::engine::{Scope, Server};
use crate::frame::Json;
use crate::mcp::{Era, compose, meta};

/// Further roots are ignored, which confines more.
const MAX_ROOTS: usize = 64;

pub(super) struct Parties {
    pub(super) server: Server,
    project: Option<PathBuf>,
    working_directory: PathBuf,
    /// The gateway's own requests are made in this client's name, even after it has left.
    founder: (ClientKey, Member),
    others: HashMap<ClientKey, Member>,
}

pub(super) struct Member {
    pub(super) peer: Peer,
    pub(super) declared: Declared,
    /// It has sent `initialize`, so it can be sent requests.
    pub(super) initialized: bool,
    /// Its requests that the server has yet to answer.
    pub(super) open: usize,
    /// From `logging/setLevel`.
    pub(super) level: Option<Level>,
    roots: Vec<PathBuf>,
}

/// What a client says of itself, as JSON text. No security decision rests on it.
#[derive(Clone)]
pub(super) struct Declared {
    pub(super) capabilities: String,
    pub(super) info: String,
    pub(super) shows_forms: bool,
    pub(super) has_roots: bool,
}

impl Declared {
    pub(super) fn by(request: &Incoming<'_>) -> Self {
        let message = &request.message;
        match request.era {
            Era::Legacy => Self::new(message.param("capabilities"), message.param("clientInfo")),
            Era::Modern => {
                Self::new(message.meta(meta::CLIENT_CAPABILITIES), message.meta(meta::CLIENT_INFO))
            }
        }
    }

    fn new(capabilities: Option<Json<'_>>, info: Option<Json<'_>>) -> Self {
        let text = |value: Option<Json<'_>>| {
            value.filter(|value| value.is_object()).map(|value| value.to_string())
        };
        let elicitation =
            capabilities.and_then(|all| all.get("elicitation")).filter(|value| value.is_object());
        Self {
            capabilities: text(capabilities).unwrap_or_else(|| "{}".to_owned()),
            info: text(info).unwrap_or_else(|| compose::own_info().to_string()),
            // An empty object means forms, from before there were other modes.
            shows_forms: elicitation
                .is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none()),
            has_roots: capabilities.and_then(|all| all.get("roots")).is_some_and(Json::is_object),
        }
    }
}

impl Parties {
    pub(super) fn new(
        server: Server,
        project: Option<PathBuf>,
        cwd: PathBuf,
        client: ClientKey,
        peer: Peer,
    ) -> Self {
        Self {
            server,
            project,
            working_directory: cwd,
            founder: (client, Member::new(peer)),
            others: HashMap::new(),
        }
    }

    pub(super) fn add(&mut self, client: ClientKey, peer: Peer) {
        self.others.insert(client, Member::new(peer));
    }

    pub(super) fn remove(&mut self, client: ClientKey) {
        self.founder.1.initialized &= client != self.founder.0;
        self.others.remove(&client);
    }

    pub(super) fn founder(&self) -> ClientKey {
        self.founder.0
    }

    #[inline]
    pub(super) fn member(&self, client: ClientKey) -> &Member {
        self.others.get(&client).unwrap_or(&self.founder.1)
    }

    #[inline]
    pub(super) fn member_mut(&mut self, client: ClientKey) -> &mut Member {
        self.others.get_mut(&client).unwrap_or(&mut self.founder.1)
    }

    pub(super) fn lowest_level(&self) -> Option<Level> {
        self.others.values().chain([&self.founder.1]).filter_map(|member| member.level).min()
    }

    pub(super) fn has_project(&self) -> bool {
        self.project.is_some()
    }

    #[inline]
    pub(super) fn scope<'a>(&'a self, cx: &Context<'a>, client: ClientKey) -> Scope<'a> {
        let member = self.member(client);
        let roots = match &self.project {
            Some(project) => std::slice::from_ref(project),
            None if member.roots.is_empty() => std::slice::from_ref(&self.working_directory),
            None => &member.roots,
        };
        Scope {
            policy: cx.policy,
            client: &member.peer.client,
            server: &self.server,
            session: &member.peer.session,
            job: None,
            roots,
            received: cx.now,
            sweep: cx.sweep,
        }
    }
}

impl Member {
    fn new(peer: Peer) -> Self {
        Self {
            peer,
            declared: Declared::new(None, None),
            initialized: false,
            open: 0,
            level: None,
            roots: Vec::new(),
        }
    }

    /// Takes note of the client's answer to `roots/list`.
    pub(super) fn learn_roots(&mut self, result: Json<'_>) {
        let uris = result
            .get("roots")
            .into_iter()
            .flat_map(Json::items)
            .filter_map(|root| root.str_at("uri"));
        self.roots = uris
            .filter_map(|uri| Url::parse(uri).ok()?.to_file_path().ok())
            .take(MAX_ROOTS)
            .collect();
    }
}
