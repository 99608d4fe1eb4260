//! The config of many servers, checked and with its references filled in.

mod document;
mod files;
mod foreign;
mod references;
mod server;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::document::{Address, ServeLimits, Tls, schema};
use self::document::{ClientEntry, Document};
use self::files::file_beside;
pub use self::files::{load_policy, read_all, read_text};
pub use self::foreign::{URL_KEYS, is_disabled};
use self::references::References;
pub use self::references::{Environment, Secret};
use self::server::Credentials;
pub use self::server::{Endpoint, OAuth, Remote, ServerConfig, Unusable};
use crate::policy::values::Spec;
use crate::policy::{Bundled, Diagnostic, Diagnostics, Origin, Read};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub listen: Option<SocketAddr>,
    /// A bundled name or an absolute path, for [`load_policy`].
    pub policy: Option<PathBuf>,
    pub tls: Option<Tls>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub limits: ServeLimits,
    pub servers: BTreeMap<String, Arc<ServerConfig>>,
    pub clients: BTreeMap<String, ClientConfig>,
    /// The config and each file that it refers to. A change to one calls for a reload.
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClientConfig {
    /// A client whose token is missing cannot connect, and the others are unaffected.
    pub token: Result<Secret, Unusable>,
    /// The only servers that it may use. Without a list it may use all.
    pub servers: Option<Vec<String>>,
    /// Whether it is asked about its own held calls.
    pub may_approve: bool,
    /// The servers for which it has credentials of its own, with those applied.
    own: BTreeMap<String, Arc<ServerConfig>>,
}

impl Config {
    /// Reads a config, or a client's own `.mcp.json`, with the variables of this process.
    pub fn open(path: &Path) -> Result<Self, Diagnostics> {
        Self::load(path, &read_text, &|name| std::env::var(name).ok())
    }

    pub fn load(
        path: &Path,
        read: Read<'_>,
        environment: Environment<'_>,
    ) -> Result<Self, Diagnostics> {
        let name = path.display().to_string();
        let text = read(path).map_err(|error| {
            let origin = Origin { file: name.as_str().into(), line: 0 };
            Diagnostic::new(
                origin,
                format!("cannot read the config: {error}"),
                "name a YAML or JSON file",
            )
        })?;
        let document = Document::read(&name, &text)?;
        let references = References::new(path, read, environment);
        let config = Self::resolve(document, path, &references)?;
        Ok(Self { files: references.into_files(), ..config })
    }

    /// The config of a gateway in front of one server.
    pub fn single(server: ServerConfig) -> Self {
        Self { servers: [(server.name.clone(), Arc::new(server))].into(), ..Self::default() }
    }

    /// Whether a file's text is that of a config rather than a policy.
    pub fn recognises(text: &str) -> bool {
        document::has_config_keys(text)
    }

    /// A server as `client` reaches it, with that client's credentials, unless it may not.
    /// A client that the config does not name may use every server.
    pub fn server_for(&self, client: &str, server: &str) -> Option<&Arc<ServerConfig>> {
        match self.clients.get(client) {
            Some(client)
                if client
                    .servers
                    .as_ref()
                    .is_some_and(|names| !names.iter().any(|it| it == server)) =>
            {
                None
            }
            client => client.and_then(|client| client.own.get(server)).or(self.servers.get(server)),
        }
    }

    pub fn servers_for<'a>(
        &'a self,
        client: &'a str,
    ) -> impl Iterator<Item = &'a Arc<ServerConfig>> {
        self.servers.keys().filter_map(move |server| self.server_for(client, server))
    }

    /// What keeps a server from starting or a client from connecting, though the file loads.
    pub fn problems(&self) -> Vec<&Unusable> {
        let own = self.clients.values().flat_map(|client| client.own.values());
        let servers =
            self.servers.values().chain(own).filter_map(|server| server.endpoint.as_ref().err());
        servers
            .chain(self.clients.values().filter_map(|client| client.token.as_ref().err()))
            .collect()
    }

    fn resolve(
        document: Document,
        file: &Path,
        references: &References<'_>,
    ) -> Result<Self, Diagnostic> {
        let servers = document.servers.iter().map(|(name, entry)| {
            (
                name.clone(),
                Arc::new(ServerConfig::resolve(name, entry, &Credentials::default(), references)),
            )
        });
        let clients = document.clients.iter().map(|(name, entry)| {
            (name.clone(), ClientConfig::resolve(name, entry, &document, references))
        });
        let (servers, clients) = (servers.collect(), clients.collect());
        check_tokens_differ(&clients, &document)?;
        let anchor = |path: &Path| file_beside(file, path);
        Ok(Self {
            listen: document.listen.map(|address| address.0),
            policy: document.policy.map(|Spec(spec)| match Bundled::from_name(&spec) {
                Some(_) => spec.into(),
                None => anchor(spec.as_ref()),
            }),
            tls: document.tls.map(|tls| Tls { cert: anchor(&tls.cert), key: anchor(&tls.key) }),
            allowed_hosts: document.allowed_hosts.0,
            allowed_origins: document.allowed_origins.0,
            limits: document.limits,
            servers,
            clients,
            files: Vec::new(),
        })
    }
}

impl ClientConfig {
    fn resolve(
        name: &str,
        entry: &ClientEntry,
        document: &Document,
        references: &References<'_>,
    ) -> Self {
        let token = references.fill(&entry.token).and_then(|token| match token.trim() {
            "" => Err(references::Missing::Empty),
            token => Ok(Secret::from(token.to_owned())),
        });
        let own = entry.credentials.iter().filter_map(|(server, credentials)| {
            let resolved = ServerConfig::resolve(
                server,
                document.servers.get(server)?,
                credentials,
                references,
            );
            Some((server.clone(), Arc::new(resolved)))
        });
        Self {
            token: token
                .map_err(|why| Unusable::new(format!("client {name} cannot connect"), &why)),
            servers: entry.servers.as_ref().map(|names| names.to_vec()),
            may_approve: entry.may_approve,
            own: own.collect(),
        }
    }
}

/// A token is all that tells clients apart.
fn check_tokens_differ(
    clients: &BTreeMap<String, ClientConfig>,
    document: &Document,
) -> Result<(), Diagnostic> {
    let mut owners = BTreeMap::new();
    for (name, client) in clients {
        let Ok(token) = &client.token else { continue };
        if let (Some(other), Some(entry)) =
            (owners.insert(token.expose(), name), document.clients.get(name))
        {
            let message = format!("clients {other} and {name} have the same token");
            return Err(Diagnostic::new(entry.origin.clone(), message, "give each its own"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
