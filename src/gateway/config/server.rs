//! One server: how to reach it, and what may be shown of that.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::document::{OAuthEntry, ServerEntry};
use super::references::{Missing, References, Secret};
use crate::engine::Server;
use crate::policy::values::web_url;
use crate::runtime::{Inherit, Launch, Sandbox};

/// Two are equal when a reload may leave the running server alone.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerConfig {
    pub name: String,
    /// One process or session for all clients.
    pub share: bool,
    /// An error stops this server and no other.
    pub endpoint: Result<Endpoint, Unusable>,
    /// What the engine knows it by. It holds no secret, and rotating one does not change it.
    pub server: Server,
}

#[derive(Clone, PartialEq)]
pub enum Endpoint {
    /// The gateway has still to add what is `protected`.
    Child(Launch),
    Remote(Remote),
}

#[derive(Clone, PartialEq)]
pub struct Remote {
    pub url: Url,
    pub headers: Vec<(String, Secret)>,
    pub oauth: OAuth,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    pub client_metadata_url: Option<Url>,
    pub scopes: Vec<String>,
    pub callback_port: Option<u16>,
}

/// Why a server cannot start or a client cannot connect, naming it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(String);

impl Unusable {
    pub(super) fn new(subject: String, why: &Missing) -> Self {
        Self(format!("{subject}: {why}"))
    }
}

/// What one client adds to a server's `env` or `headers`, or puts in their place.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Credentials {
    pub env: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
}

impl ServerConfig {
    /// Without a name, the server is named after its package.
    pub fn child(name: Option<&str>, launch: Launch) -> Self {
        let args: Vec<_> =
            launch.args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
        let server = Server::command(
            name,
            &launch.command.to_string_lossy(),
            &args,
            &working_directory(&launch),
        );
        Self::of(server, Endpoint::Child(launch))
    }

    /// Without a name, the server is named after its host.
    pub fn remote(name: Option<&str>, url: Url, headers: Vec<(String, Secret)>) -> Self {
        Self::of(
            Server::url(name, &url),
            Endpoint::Remote(Remote { url, headers, oauth: OAuth::default() }),
        )
    }

    fn of(server: Server, endpoint: Endpoint) -> Self {
        Self { name: server.name.to_string(), share: false, endpoint: Ok(endpoint), server }
    }

    pub(super) fn resolve(
        name: &str,
        entry: &ServerEntry,
        own: &Credentials,
        references: &References<'_>,
    ) -> Self {
        let resolved = match (&entry.unsupported, &entry.url) {
            (Some(why), _) => Err(Missing::Invalid(why.clone())),
            (None, Some(url)) => remote(name, url, entry, own, references),
            (None, None) => child(name, entry, own, references),
        };
        let (server, endpoint) = match resolved {
            Ok((server, endpoint)) => (server, Ok(endpoint)),
            Err(why) => (
                Server::named(name),
                Err(Unusable::new(format!("server {name} cannot start"), &why)),
            ),
        };
        Self { name: name.to_owned(), share: entry.share, endpoint, server }
    }
}

/// Arguments, variables, URLs and headers may all hold secrets.
impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Child(_)) { "Child" } else { "Remote" })
    }
}

type Resolved = Result<(Server, Endpoint), Missing>;

fn child(
    name: &str,
    entry: &ServerEntry,
    own: &Credentials,
    references: &References<'_>,
) -> Resolved {
    let command = entry.command.as_deref().unwrap_or_default();
    let env: BTreeMap<_, _> = entry.env.iter().chain(&own.env).collect();
    let env =
        env.into_iter().map(|(name, value)| Ok((name.into(), references.fill(value)?.into())));
    let launch = Launch {
        command: references.fill(command)?.into(),
        args: entry
            .args
            .iter()
            .map(|arg| references.fill(arg).map(Into::into))
            .collect::<Result<_, _>>()?,
        inherit: Inherit::Basics,
        env: env.collect::<Result<_, Missing>>()?,
        cwd: entry.cwd.as_deref().map(|cwd| references.path(cwd)).transpose()?,
        sandbox: entry.sandbox.as_ref().map(|it| sandbox(it, references)).transpose()?,
        ..Launch::default()
    };
    let folder = working_directory(&launch);
    if let [verb, flags @ ..] = launch.args.as_slice()
        && verb == "stdio"
        && flags
            .array_windows()
            .any(|[flag, file]| flag == "--config" && references.is_config(&folder.join(file)))
    {
        return Err(Missing::Circular);
    }
    let args =
        entry.args.iter().map(|arg| references.fill_public(arg)).collect::<Result<Vec<_>, _>>()?;
    let server = Server::command(Some(name), &references.fill_public(command)?, &args, &folder);
    Ok((server, Endpoint::Child(launch)))
}

fn working_directory(launch: &Launch) -> PathBuf {
    std::path::absolute(launch.cwd.as_deref().unwrap_or(Path::new("."))).unwrap_or_default()
}

fn sandbox(written: &Sandbox, references: &References<'_>) -> Result<Sandbox, Missing> {
    let paths =
        |paths: &[PathBuf]| paths.iter().map(|it| references.path(&it.to_string_lossy())).collect();
    let (read, write): (Result<_, _>, Result<_, _>) = (paths(&written.read), paths(&written.write));
    Ok(Sandbox { read: read?, write: write?, network: written.network.clone() })
}

fn remote(
    name: &str,
    written: &str,
    entry: &ServerEntry,
    own: &Credentials,
    references: &References<'_>,
) -> Resolved {
    let url = filled_url(written, references)?;
    // The origin says which server this is, even when the whole URL is a secret.
    let public = references.fill_public(written)?;
    let path = public.split_once("://").and_then(|(_, rest)| rest.get(rest.find(['/', '?'])?..));
    let public = web_url(&(url.origin().ascii_serialization() + path.unwrap_or_default()));
    let server =
        public.map_or_else(|_| Server::named(name), |public| Server::url(Some(name), &public));
    let headers = entry
        .headers
        .iter()
        .chain(&own.headers)
        .map(|(name, value)| (name.to_ascii_lowercase(), value));
    let headers = headers.collect::<BTreeMap<_, _>>().into_iter();
    let headers = headers.map(|(name, value)| Ok((name, references.fill(value)?.into())));
    let remote = Remote {
        url,
        headers: headers.collect::<Result<_, Missing>>()?,
        oauth: entry
            .oauth
            .as_ref()
            .map(|it| oauth(it, references))
            .transpose()?
            .unwrap_or_default(),
    };
    Ok((server, Endpoint::Remote(remote)))
}

fn oauth(entry: &OAuthEntry, references: &References<'_>) -> Result<OAuth, Missing> {
    let fill =
        |text: &Option<String>| text.as_deref().map(|text| references.fill(text)).transpose();
    Ok(OAuth {
        client_id: fill(&entry.client_id)?,
        client_secret: fill(&entry.client_secret)?.map(Secret::from),
        client_metadata_url: entry
            .client_metadata_url
            .as_deref()
            .map(|it| filled_url(it, references))
            .transpose()?,
        scopes: entry.scopes.to_vec(),
        callback_port: entry.callback_port,
    })
}

fn filled_url(text: &str, references: &References<'_>) -> Result<Url, Missing> {
    web_url(&references.fill(text)?).map_err(|invalid| Missing::Invalid(invalid.to_string()))
}
