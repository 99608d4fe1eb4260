//! The flags that name a server.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use clap::Args;

use super::Failure;
use crate::detect;
use crate::gateway::Servers;
use crate::gateway::config::{Secret, ServerConfig};
use crate::policy::values::web_url;
use crate::runtime::{Inherit, Launch, Network, Sandbox};

// SERVER: a child, a URL, or a config of many.
#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct ServerArgs {
    /// The server's name in policies, pins and records [default: from its package or host]
    #[arg(long, conflicts_with = "config")]
    pub(super) name: Option<String>,
    /// A server that speaks Streamable HTTP
    #[arg(long, value_name = "URL", group = "servers")]
    upstream: Option<String>,
    /// Send the upstream a header whose value is in an environment variable
    #[arg(long, value_name = "HEADER=VAR", requires = "upstream")]
    header_env: Vec<String>,
    /// Send the upstream the bearer token that is in an environment variable
    #[arg(long, value_name = "VAR", requires = "upstream")]
    bearer_env: Option<String>,
    /// Many servers as one: a config, or a client's own .mcp.json
    #[arg(long, value_name = "FILE", group = "servers")]
    config: Option<PathBuf>,
    #[command(flatten)]
    sandbox: SandboxArgs,
    /// The server's command and its arguments
    #[arg(last = true, value_name = "CMD", group = "servers")]
    command: Vec<OsString>,
}

#[derive(Args)]
#[group(requires = "command", multiple = true)]
struct SandboxArgs {
    /// Confine the child with Landlock: no files but its own, and no network
    #[arg(long)]
    sandbox: bool,
    /// Sandbox the child, and let it read this
    #[arg(long, value_name = "PATH")]
    sandbox_read: Vec<PathBuf>,
    /// Sandbox the child, and let it read and change this
    #[arg(long, value_name = "PATH")]
    sandbox_write: Vec<PathBuf>,
    /// Sandbox the child, and let it connect to this TCP port
    #[arg(long, value_name = "PORT", value_delimiter = ',')]
    sandbox_port: Vec<u16>,
    /// Sandbox the child, and leave its network alone
    #[arg(long, conflicts_with = "sandbox_port")]
    sandbox_network: bool,
}

impl ServerArgs {
    pub fn required(self) -> Result<Servers, Failure> {
        match self.optional()? {
            Servers::None => Err(Failure::bad_input(
                "name a server: `-- CMD...`, `--upstream URL` or `--config FILE`",
            )),
            servers => Ok(servers),
        }
    }

    pub fn optional(self) -> Result<Servers, Failure> {
        self.within(&Launch { inherit: Inherit::All, ..Launch::default() })
            .map_err(Failure::bad_input)
    }

    /// What the flags mean to a gateway that was itself started as `outer` says.
    pub fn within(self, outer: &Launch) -> Result<Servers, String> {
        let (name, mut words) = (self.name.as_deref(), self.command.iter().cloned());
        let server = if let Some(command) = words.next() {
            let own = self.sandbox.settings().map_err(|cause| format!("--sandbox: {cause}"))?;
            let sandbox = outer.sandbox.clone().or(own);
            let launch = Launch { command, args: words.collect(), sandbox, ..outer.clone() };
            ServerConfig::child(name, launch)
        } else if let Some(url) = &self.upstream {
            let url = web_url(url).map_err(|why| format!("--upstream: {why}"))?;
            ServerConfig::remote(name, url, self.headers(outer)?)
        } else {
            return Ok(self.config.map_or(Servers::None, Servers::Config));
        };
        Ok(Servers::One(Box::new(server)))
    }

    fn headers(&self, outer: &Launch) -> Result<Vec<(String, Secret)>, String> {
        let value_of = |variable: &str| {
            let given = outer.env.iter().find(|(name, _)| name == variable);
            let value =
                given.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(variable));
            value.and_then(|value| value.into_string().ok()).ok_or_else(|| unset(variable))
        };
        let named = self.header_env.iter().map(|pair| {
            let (header, variable) = pair.split_once('=').ok_or("--header-env takes HEADER=VAR")?;
            Ok((header.to_owned(), value_of(variable)?.into()))
        });
        let bearer = self.bearer_env.iter().map(|variable| {
            Ok(("authorization".to_owned(), format!("Bearer {}", value_of(variable)?).into()))
        });
        named.chain(bearer).collect()
    }
}

impl SandboxArgs {
    fn settings(&self) -> io::Result<Option<Sandbox>> {
        let absolute = |paths: &[PathBuf]| {
            let anchored = |path: &PathBuf| {
                if path.starts_with("~") { Ok(path.clone()) } else { std::path::absolute(path) }
            };
            paths.iter().map(anchored).collect::<Result<Vec<_>, _>>()
        };
        let network = match self.sandbox_port.as_slice() {
            [] => Network::Allowed(self.sandbox_network),
            ports => Network::Ports(ports.to_vec()),
        };
        let sandbox = Sandbox {
            read: absolute(&self.sandbox_read)?,
            write: absolute(&self.sandbox_write)?,
            network,
        };
        Ok((self.sandbox || sandbox != Sandbox::default()).then_some(sandbox))
    }
}

/// `--bearer-env $TOKEN` is an easy slip, so only what is spelled like a variable is repeated.
fn unset(variable: &str) -> String {
    let is_name = !variable.contains(char::is_lowercase) && detect::mask(variable) == variable;
    let name = if is_name { variable } else { "for a header" };
    format!("the environment variable {name} is not set. Set it, and give its name without `$`")
}
