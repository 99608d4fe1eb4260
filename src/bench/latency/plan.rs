//! What to measure. These are also the flags of `bench latency`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use serde_json::{Map, Value};
use url::Url;

use crate::bench::sample::{MESSAGE_BYTES, Payload};
use crate::mcp::Era;
use crate::runtime::Choice;

/// Requests in flight must fit a pipe, or the client would block on writing while replies wait.
const PIPE_BYTES: u64 = 64 << 10;
const REQUEST_OVERHEAD_BYTES: u64 = 256;

#[derive(Args, Clone)]
pub struct Plan {
    /// How the client reaches the gateway
    #[arg(long, default_value = "stdio", help_heading = "Load")]
    pub transport: Transport,
    /// The client's protocol era
    #[arg(long, default_value = "legacy", help_heading = "Load")]
    pub era: EraName,
    /// Calls open at once over stdio
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Load")]
    pub in_flight: NonZeroUsize,
    /// HTTP connections, each with a session and one open call
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Load")]
    pub connections: NonZeroUsize,
    /// Calls a second in all, with a stall charged to every call that it delays [default: flat out]
    #[arg(long, value_name = "N", value_parser = positive, conflicts_with = "in_flight", help_heading = "Load")]
    pub rate: Option<f64>,
    /// Seconds for each contender in each round
    #[arg(long, value_name = "S", default_value = "0.3", value_parser = positive, help_heading = "Load")]
    pub seconds: f64,
    /// End a round early, after this many calls on each connection
    #[arg(long, value_name = "N", help_heading = "Load")]
    pub calls: Option<NonZeroUsize>,
    /// How many times each contender is started and measured, taking turns
    #[arg(long, value_name = "N", default_value = "5", help_heading = "Load")]
    pub rounds: NonZeroUsize,
    /// Have one more HTTP client fetch results of this size all the while
    #[arg(long, value_name = "SIZE", conflicts_with = "tool", help_heading = "Load")]
    pub neighbour: Option<ByteSize>,

    /// minimal, default, strict or a file; its limits on rate and size are lifted
    #[arg(long, default_value = "default", help_heading = "Gateway")]
    pub policy: PathBuf,
    /// The I/O backends to measure, each as a contender of its own
    #[arg(
        long,
        env = "RAVELIN_IO",
        default_value = "auto",
        value_delimiter = ',',
        help_heading = "Gateway"
    )]
    pub io: Vec<Choice>,
    /// Worker threads for `serve`
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Gateway")]
    pub workers: NonZeroUsize,
    /// Pin HTTP gateways to these CPUs, as `taskset -c` takes them
    #[arg(long, value_name = "LIST", help_heading = "Gateway")]
    pub gateway_cpus: Option<String>,
    /// Also measure another HTTP gateway: a shell command that serves $SERVER_URL (or the stdio
    /// server $SERVER_SCRIPT) at http://127.0.0.1:$PORT/
    #[arg(long, value_name = "NAME=COMMAND", value_parser = peer, help_heading = "Gateway")]
    pub peer: Vec<(String, String)>,

    #[command(flatten)]
    pub sample: SampleServer,
    #[command(flatten)]
    pub own: OwnServer,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "The built-in server")]
#[group(multiple = true, conflicts_with = "tool")]
pub struct SampleServer {
    /// How the gateway reaches it [default: as --transport]
    #[arg(long)]
    pub server_transport: Option<Transport>,
    /// Its protocol era [default: as --era]
    #[arg(long)]
    pub server_era: Option<EraName>,
    /// The size of each result
    #[arg(long, default_value = "200")]
    pub size: ByteSize,
    /// What results hold
    #[arg(long, default_value = "mixed")]
    pub payload: Payload,
    /// Take prose from this file
    #[arg(long, value_name = "FILE")]
    pub text: Option<PathBuf>,
    /// Add this much prose to each call's arguments
    #[arg(long, value_name = "SIZE", default_value = "0")]
    pub argument_size: ByteSize,
    /// Tools in its catalog
    #[arg(long, value_name = "N", default_value = "1")]
    pub tools: NonZeroUsize,
    /// Copies of it behind the gateway, of which one is called
    #[arg(long, value_name = "N", default_value = "1")]
    pub servers: NonZeroUsize,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Your own server")]
pub struct OwnServer {
    /// The tool to call. It is really called, many times, whatever the policy's capabilities say
    #[arg(long, value_name = "NAME", requires = "own")]
    pub tool: Option<String>,
    /// Its arguments, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = object, requires = "tool")]
    pub arguments: Option<Map<String, Value>>,
    /// A server that speaks Streamable HTTP
    #[arg(long, value_name = "URL", group = "own", requires = "tool")]
    pub upstream: Option<Url>,
    /// A stdio server's command and its arguments
    #[arg(last = true, value_name = "CMD", group = "own", requires = "tool")]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Stdio,
    Http,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum EraName {
    /// With an `initialize` handshake
    Legacy,
    /// From 2026-07-28
    Modern,
}

impl From<EraName> for Era {
    fn from(name: EraName) -> Self {
        match name {
            EraName::Legacy => Self::Legacy,
            EraName::Modern => Self::Modern,
        }
    }
}

impl Plan {
    /// Refuses flags that do not go together.
    pub fn check(&self) -> Result<(), &'static str> {
        let over_http = self.transport == Transport::Http;
        let wants_http = self.connections.get() > 1
            || self.workers.get() > 1
            || self.neighbour.is_some()
            || self.gateway_cpus.is_some()
            || !self.peer.is_empty();
        let request_bytes =
            self.sample.argument_size.0.saturating_add(REQUEST_OVERHEAD_BYTES).saturating_add(
                self.own
                    .arguments
                    .as_ref()
                    .map_or(0, |arguments| Value::from(arguments.clone()).to_string().len() as u64),
            );
        let largest =
            self.sample.size.max(self.sample.argument_size).max(self.neighbour.unwrap_or_default());
        let faults = [
            (
                wants_http && !over_http,
                "--connections, --workers, --neighbour, --gateway-cpus and --peer need `--transport http`",
            ),
            (
                over_http && self.in_flight.get() > 1,
                "--in-flight is for stdio; over HTTP use --connections",
            ),
            (
                self.in_flight.get() > 1
                    && request_bytes.saturating_mul(self.in_flight.get() as u64) > PIPE_BYTES,
                "the requests in flight must fit in 64 KiB; lower --in-flight or the size of the arguments",
            ),
            (largest.0 > MESSAGE_BYTES as u64 / 2, "sizes may be at most 128 MiB"),
        ];
        faults.into_iter().find(|&(found, _)| found).map_or(Ok(()), |(_, why)| Err(why))
    }

    pub(super) fn server_transport(&self) -> Transport {
        match (&self.own.upstream, self.own.command.is_empty()) {
            (Some(_), _) => Transport::Http,
            (None, false) => Transport::Stdio,
            (None, true) => self.sample.server_transport.unwrap_or(self.transport),
        }
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number| (1e-3..=1e9).contains(number))
        .ok_or("expected a number from 0.001 up")
}

fn peer(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, command)| (name.to_owned(), command.to_owned()))
        .ok_or("expected NAME=COMMAND")
}

fn object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}
