//! `stdio` and `serve`.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::flags::GatewayArgs;
use super::serve::ServeArgs;
use super::server::ServerArgs;
use super::{Exit, Failure};
use crate::clients::is_gateway;
use crate::gateway::config::{Endpoint, ServerConfig};
use crate::gateway::stdio::{self, Ending};
use crate::gateway::{CaptureTo, Servers, log};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Guard a server on stdin and stdout, and exit with its status
    Stdio(Box<StdioArgs>),
    /// Guard servers on Streamable HTTP, with the decision API, /healthz and /metrics
    Serve(Box<ServeArgs>),
}

#[derive(Parser)]
#[command(override_usage = "ravelin stdio [OPTIONS] <-- CMD...|--upstream URL|--config FILE>")]
pub struct StdioArgs {
    #[command(flatten)]
    gateway: GatewayArgs,
    /// The client's name, for `client` in a policy and in records
    #[arg(long, value_name = "NAME", default_value = "local")]
    client: String,
    /// Write the session's traffic, with secrets masked, for `ravelin replay`
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,
    #[command(flatten)]
    server: ServerArgs,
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

/// The server itself, where `server` is `ravelin stdio` in front of one, as `wrap` leaves an entry.
pub(super) fn unwrapped(server: &ServerConfig) -> Result<ServerConfig, String> {
    let wrapper = match &server.endpoint {
        Ok(Endpoint::Child(launch))
            if is_gateway(&launch.command)
                && launch.args.first().is_some_and(|verb| verb == "stdio") =>
        {
            launch
        }
        _ => return Ok(server.clone()),
    };
    // The parser's own message quotes arguments, which may be secrets.
    let args = StdioArgs::try_parse_from(&wrapper.args)
        .map_err(|_| "its flags for `ravelin stdio` are not valid. Run its command to see why")?;
    match args.server.within(wrapper)? {
        Servers::One(inner) => Ok(*inner),
        _ => Err("it runs the gateway on many servers. Give their file to --config".into()),
    }
}
