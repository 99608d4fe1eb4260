//! A config file as it is written, and the checks that need nothing else.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::foreign;
use super::server::Credentials;
use crate::policy::values::{
    Invalid, List, Spec, Time, from_text, given, suggest, timeout, web_url,
};
use crate::policy::{Diagnostic, Diagnostics, Origin, Source};
use crate::runtime::Sandbox;

/// Servers behind one Ravelin gateway, and the clients that may use them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Ravelin config")]
pub(super) struct Document {
    /// The address and port that `serve` listens on.
    pub listen: Option<Address>,
    /// `minimal`, `default`, `strict`, or a path from this file's folder.
    #[serde(deserialize_with = "given")]
    pub policy: Option<Spec>,
    #[serde(deserialize_with = "given")]
    pub tls: Option<Tls>,
    /// Values of the Host header to accept besides those of loopback.
    pub allowed_hosts: List<String>,
    /// Values of the Origin header to accept.
    pub allowed_origins: List<String>,
    pub limits: ServeLimits,
    pub servers: BTreeMap<String, ServerEntry>,
    pub clients: BTreeMap<String, ClientEntry>,
}

/// The listener's certificate chain and private key, as PEM files.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

/// Limits of the listener. Those on messages and requests are in the policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServeLimits {
    /// Open connections.
    pub connections: Option<NonZeroUsize>,
    /// Open sessions.
    pub sessions: Option<NonZeroUsize>,
    /// How long a session with nothing in flight is kept.
    #[serde(rename = "session_idle_s", deserialize_with = "given_timeout")]
    #[schemars(with = "Option<Time>")]
    pub session_idle: Option<Duration>,
    /// How often a quiet stream gets a comment.
    #[serde(rename = "keep_alive_s", deserialize_with = "given_timeout")]
    #[schemars(with = "Option<Time>")]
    pub keep_alive: Option<Duration>,
}

/// A child process (`command`) or a remote server (`url`). Text may hold `${VAR}`,
/// `${VAR:-default}` and `${file:PATH}`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ServerEntry {
    pub command: Option<String>,
    pub args: Vec<String>,
    /// Added to PATH, HOME and the locale, proxy and CA variables, which are all that a child inherits.
    pub env: BTreeMap<String, String>,
    /// The child's working directory, from this file's folder. By default it is the gateway's.
    pub cwd: Option<String>,
    #[serde(deserialize_with = "given")]
    pub sandbox: Option<Sandbox>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub oauth: Option<OAuthEntry>,
    /// One process or session for all clients, and so one state. The default is one for each.
    pub share: bool,
    /// Why a client's own entry cannot be used.
    #[serde(skip)]
    pub unsupported: Option<String>,
}

/// How `ravelin login` presents itself. With nothing set, it registers a client.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct OAuthEntry {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The URL of a client ID metadata document.
    pub client_metadata_url: Option<String>,
    /// In place of those that the server asks for.
    pub scopes: List<String>,
    /// The loopback port of the redirect.
    pub callback_port: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ClientEntry {
    /// The bearer token that it presents.
    pub token: String,
    /// The only servers that it may use.
    #[serde(default, deserialize_with = "given")]
    pub servers: Option<List<String>>,
    /// Ask this client about its own held calls.
    #[serde(default)]
    pub may_approve: bool,
    /// Its own `env` or `headers` for a server, by the server's name.
    #[serde(default)]
    pub credentials: BTreeMap<String, Credentials>,
    #[serde(skip)]
    pub origin: Origin,
}

/// The JSON Schema of a config file, for editors.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(Document).to_value()
}

pub(super) fn has_config_keys(text: &str) -> bool {
    const KEYS: [&str; 6] = ["servers", "clients", "listen", "policy", "tls", "mcpServers"];
    let keys =
        Source::new("", text).and_then(|source| source.parse::<BTreeMap<String, IgnoredAny>>());
    match keys {
        Ok(keys) => KEYS.iter().any(|key| keys.contains_key(*key)),
        // Either reader reports a mistake in YAML alike, but only this one reads JSON with comments.
        Err(_) => foreign::is_json(text),
    }
}

impl Document {
    pub fn read(name: &str, text: &str) -> Result<Self, Diagnostics> {
        if let Some(servers) = foreign::servers(name, text)? {
            return Ok(Self { servers, ..Self::default() });
        }
        let source = Source::new(name, text)?;
        let mut document: Self = source.parse()?;
        for (name, client) in &mut document.clients {
            client.origin = source.near(&["clients", name]);
        }
        let servers = document.servers.iter().filter_map(|(name, server)| {
            let (key, invalid) = server.check(name).err()?;
            Some(invalid.at(source.near(&["servers", name, key])))
        });
        let clients = document.clients.iter().filter_map(|(name, client)| {
            let (key, invalid) = client.check(&document.servers).err()?;
            Some(invalid.at(source.near(&["clients", name, key])))
        });
        let errors: Vec<Diagnostic> = servers.chain(clients).collect();
        Diagnostics::check(errors).map(|()| document)
    }
}

/// What is wrong, and under which key.
type Mistake = (&'static str, Invalid);

impl ServerEntry {
    pub fn check(&self, name: &str) -> Result<(), Mistake> {
        if name.is_empty() || name.contains(char::is_control) {
            return Err((
                "",
                Invalid::new("a server's name is empty or has a control character", "rename it"),
            ));
        }
        let of_child = [("args", !self.args.is_empty()), ("env", !self.env.is_empty())];
        let of_child = of_child
            .into_iter()
            .chain([("cwd", self.cwd.is_some()), ("sandbox", self.sandbox.is_some())]);
        let of_remote = [("headers", !self.headers.is_empty()), ("oauth", self.oauth.is_some())];
        let (misplaced, needs) = match (&self.command, &self.url) {
            (Some(command), None) => {
                check_command(command).map_err(|invalid| ("command", invalid))?;
                (of_remote.into_iter().find(|(_, given)| *given), "url")
            }
            (None, Some(url)) => {
                if !url.contains("${") {
                    web_url(url).map_err(|invalid| ("url", invalid))?;
                }
                (of_child.into_iter().find(|(_, given)| *given), "command")
            }
            _ => {
                let message = format!("server {name} needs either `command` or `url`");
                return Err(("url", Invalid::new(message, "write exactly one of them")));
            }
        };
        misplaced.map_or(Ok(()), |(key, _)| {
            Err((
                key,
                Invalid::new(format!("`{key}` is for a server with a `{needs}`"), "remove it"),
            ))
        })
    }
}

/// A path may have spaces in it, but a name to look up on the PATH has none.
fn check_command(command: &str) -> Result<(), Invalid> {
    let problem = match command.trim().split_once(' ') {
        None if command.trim().is_empty() => "`command` is blank",
        Some((first, _)) if !first.contains(['/', '$']) => "`command` is a whole command line",
        _ => return Ok(()),
    };
    let help = "name the program in `command`, and list its arguments in `args`; \
        start a relative path that has a space with `./`";
    Err(Invalid::new(problem, help))
}

impl ClientEntry {
    fn check(&self, servers: &BTreeMap<String, ServerEntry>) -> Result<(), Mistake> {
        let find = |key, name: &String| {
            servers.get(name).ok_or_else(|| {
                let names: Vec<_> = servers.keys().map(String::as_str).collect();
                (key, Invalid::new(format!("there is no server {name}"), suggest(name, &names)))
            })
        };
        self.servers.iter().flatten().try_for_each(|name| find("servers", name).map(drop))?;
        self.credentials.iter().try_for_each(|(name, credentials)| {
            let server = find("credentials", name)?;
            let (problem, suggestion) = match (&server.url, credentials) {
                _ if server.share => {
                    ("is shared, so all clients have the same credentials", "remove `share: true`")
                }
                (Some(_), own) if !own.env.is_empty() => {
                    ("is remote, so it has no `env`", "use `headers`")
                }
                (None, own) if !own.headers.is_empty() => {
                    ("is a child, so it has no `headers`", "use `env`")
                }
                _ => return Ok(()),
            };
            Err(("credentials", Invalid::new(format!("server {name} {problem}"), suggestion)))
        })
    }
}

/// Where to listen. A port alone is one on loopback.
#[derive(Clone, Copy, Debug)]
pub struct Address(pub SocketAddr);

from_text!(Address, ["string", "integer"]);

impl FromStr for Address {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let address = match text.strip_prefix("localhost:").unwrap_or(text).parse() {
            Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
            Err(_) => text.parse(),
        };
        address.map(Self).map_err(|_| {
            Invalid::new(
                format!("`{text}` is not an address and a port"),
                "write one like 127.0.0.1:8900",
            )
        })
    }
}

fn given_timeout<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    timeout(input).map(Some)
}
