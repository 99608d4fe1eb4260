//! A client's entry as the gateway would run it.

use std::ffi::OsString;

use clap::Parser;
use url::Url;

use crate::cli::server::ServerArgs;
use crate::clients::{ConfigFile, Entry, Launch, Places, Unresolved, Variables, Wrapper};
use crate::gateway::Servers;
use crate::gateway::config::{Endpoint, ServerConfig};
use crate::runtime::{self, Inherit, Sandbox};

#[derive(Debug, thiserror::Error)]
pub(super) enum Unstartable {
    #[error(transparent)]
    Unresolved(#[from] Unresolved),
    #[error("its URL is not valid: {0}")]
    Url(#[from] url::ParseError),
    #[error("it has neither a command nor a URL")]
    Empty,
    #[error("its --sandbox flags are not valid")]
    Sandbox,
}

/// The same server, and so the same pins, as when its client starts it.
pub(super) fn server(
    places: &Places,
    file: &ConfigFile,
    entry: &Entry,
) -> Result<ServerConfig, Unstartable> {
    let variables = Variables::new(places, file, entry);
    let expand = |text: &String| variables.expand(text).map(OsString::from);
    let wrapper = entry.wrapper();
    let name = wrapper.as_ref().map_or(Some(&*entry.name), |wrapper| wrapper.flag("--name"));
    match entry.server().ok_or(Unstartable::Empty)? {
        Launch::Command { command, args } => {
            let env = entry
                .env()
                .into_iter()
                .map(|(name, value)| Ok::<_, Unresolved>((name.into(), expand(&value)?)));
            let cwd = entry.setting("cwd").map(|cwd| variables.expand(cwd)).transpose()?;
            let launch = runtime::Launch {
                command: expand(&command)?,
                args: args.iter().map(expand).collect::<Result<_, _>>()?,
                inherit: Inherit::All,
                env: env.collect::<Result<_, _>>()?,
                cwd: Some(cwd.map_or_else(
                    || variables.project.to_owned(),
                    |cwd| variables.project.join(cwd),
                )),
                sandbox: sandbox(
                    wrapper
                        .iter()
                        .flat_map(Wrapper::sandbox_flags)
                        .map(expand)
                        .collect::<Result<_, _>>()?,
                )?,
                ..runtime::Launch::default()
            };
            Ok(ServerConfig::child(name, launch))
        }
        Launch::Url(url) => {
            let headers = entry
                .headers()
                .into_iter()
                .map(|(name, value)| Ok::<_, Unresolved>((name, variables.expand(&value)?.into())));
            Ok(ServerConfig::remote(
                name,
                Url::parse(&variables.expand(&url)?)?,
                headers.collect::<Result<_, _>>()?,
            ))
        }
    }
}

/// What `stdio` would make of these flags. A server that is confined in use must be confined here too.
fn sandbox(flags: Vec<OsString>) -> Result<Option<Sandbox>, Unstartable> {
    #[derive(Parser)]
    #[command(no_binary_name = true)]
    struct Flags {
        #[command(flatten)]
        server: ServerArgs,
    }
    let parsed =
        Flags::try_parse_from(flags.into_iter().chain(["--".into(), "server".into()])).ok();
    match &parsed.and_then(|parsed| parsed.server.required().ok()) {
        Some(Servers::One(config)) if let Ok(Endpoint::Child(launch)) = &config.endpoint => {
            Ok(launch.sandbox.clone())
        }
        _ => Err(Unstartable::Sandbox),
    }
}
