//! `stdio`, and the flags that every proxying command shares.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};
use url::Url;

use super::serve::ServeArgs;
use super::{Exit, Failure};
use crate::gateway::config::{Secret, ServerConfig};
use crate::gateway::stdio::{self, Ending};
use crate::gateway::{self, CaptureTo, Gateway, Options, Servers, log};
use crate::policy::Mode;
use crate::policy::values::web_url;
use crate::runtime::{Choice, Inherit, Launch, Network, Sandbox};
use crate::store::Home;

#[derive(Subcommand)]
pub enum Command {
    /// Guard a server on stdin and stdout, and exit with its status
    Stdio(Box<StdioArgs>),
    /// Guard servers on Streamable HTTP, with the decision API, /healthz and /metrics
    Serve(Box<ServeArgs>),
}

#[derive(Args)]
#[command(override_usage = "ravelin stdio [OPTIONS] <-- CMD...|--upstream URL|--config FILE>")]
pub struct StdioArgs {
    #[command(flatten)]
    gateway: GatewayArgs,
    #[command(flatten)]
    server: ServerArgs,
    /// The client's name, for `client` in a policy and in records
    #[arg(long, value_name = "NAME", default_value = "local")]
    client: String,
    /// Write the session's traffic, with secrets masked, for `ravelin replay`
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,
}

#[derive(Args)]
pub struct GatewayArgs {
    /// minimal, default, strict or a file [default: the config's, else default]
    #[arg(long, value_name = "POLICY")]
    policy: Option<PathBuf>,
    /// Override the policy's mode
    #[arg(long)]
    mode: Option<Mode>,
    /// The folder to which `strict` confines paths
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// The state folder, in place of RAVELIN_HOME
    #[arg(long, value_name = "DIR")]
    home: Option<PathBuf>,
    /// The I/O backend
    #[arg(long, env = "RAVELIN_IO", default_value = "auto")]
    io: Choice,
}

/// SERVER: a child, a URL, or a config of many.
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

impl Command {
    pub fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Stdio(args) => args.run(),
            Self::Serve(args) => args.run(),
        }
    }
}

impl StdioArgs {
    fn run(self) -> Result<Exit, Failure> {
        let _logs = log::start(log::Style::Text);
        let servers = self.server.required()?;
        let gateway = self.gateway.open(servers, self.capture.map(CaptureTo::File))?;
        match stdio::run(gateway, &self.client)? {
            Ending::Done => Ok(Exit::Success),
            Ending::Child(status) => Ok(Exit::Child(status)),
            Ending::Failed(why) => Err(Failure::could_not_run(why)),
        }
    }
}

impl GatewayArgs {
    pub fn open(
        self,
        servers: Servers,
        capture: Option<CaptureTo>,
    ) -> Result<Arc<Gateway>, Failure> {
        let Self { policy, mode, project, home, io } = self;
        let in_project = |dir: PathBuf| {
            dir.canonicalize().map_err(|error| {
                Failure::bad_input(format!("--project {}: {error}", dir.display()))
            })
        };
        let (project, home) =
            (project.map(in_project).transpose()?, Some(home.map_or_else(Home::open, Home::at)?));
        Gateway::open(Options { servers, policy, mode, io, home, project, capture }).map_err(
            |error| match error {
                gateway::Error::Invalid(diagnostics) => Failure::bad_input(diagnostics),
                error => error.into(),
            },
        )
    }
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
        let (name, mut words) = (self.name.as_deref(), self.command.iter().cloned());
        let server = if let Some(command) = words.next() {
            let launch = Launch {
                command,
                args: words.collect(),
                inherit: Inherit::All,
                sandbox: self.sandbox.settings()?,
                ..Launch::default()
            };
            ServerConfig::child(name, launch)
        } else if let Some(url) = &self.upstream {
            let url: Url =
                web_url(url).map_err(|why| Failure::bad_input(format!("--upstream: {why}")))?;
            ServerConfig::remote(name, url, self.headers()?)
        } else {
            return Ok(self.config.map_or(Servers::None, Servers::Config));
        };
        Ok(Servers::One(Box::new(server)))
    }

    fn headers(&self) -> Result<Vec<(String, Secret)>, Failure> {
        let value_of = |variable: &str| {
            std::env::var(variable).map_err(|_| {
                Failure::bad_input(format!("the environment variable {variable} is not set"))
            })
        };
        let named = self.header_env.iter().map(|pair| {
            let (header, variable) = pair
                .split_once('=')
                .ok_or_else(|| Failure::bad_input("--header-env takes HEADER=VAR"))?;
            Ok((header.to_owned(), value_of(variable)?.into()))
        });
        let bearer = self.bearer_env.iter().map(|variable| {
            Ok(("authorization".to_owned(), format!("Bearer {}", value_of(variable)?).into()))
        });
        named.chain(bearer).collect()
    }
}

impl SandboxArgs {
    fn settings(&self) -> Result<Option<Sandbox>, Failure> {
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
