//! `serve`: the gateway on Streamable HTTP.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::decisions::ApiArgs;
use super::flags::GatewayArgs;
use super::server::ServerArgs;
use super::{Exit, Failure};
use crate::gateway::config::{Address, ServeLimits, Tls};
use crate::gateway::front::{self, ServeError, Settings};
use crate::gateway::{CaptureTo, Gateway, log};
use crate::transport::http::server::Token;
use crate::transport::http::tls;

const DEFAULT_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8900));

#[derive(Args)]
#[command(override_usage = "ravelin serve [OPTIONS] [-- CMD...|--upstream URL|--config FILE]")]
pub struct ServeArgs {
    /// The address and port [default: the config's, else 127.0.0.1:8900]
    #[arg(long, value_name = "ADDR")]
    listen: Option<Address>,
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: Option<u16>,
    /// Whether clients need a bearer token
    #[arg(long, value_enum, default_value_t = Auth::Token)]
    auth: Auth,
    /// Write the traffic into this folder, with secrets masked, for `ravelin replay`
    #[arg(long, value_name = "DIR")]
    capture: Option<PathBuf>,
    /// The form of the log on stderr
    #[arg(long, value_enum, value_name = "FORM", default_value = "json")]
    log_format: log::Style,
    #[command(flatten)]
    gateway: GatewayArgs,
    #[command(flatten)]
    listener: ListenerArgs,
    #[command(flatten)]
    api: ApiArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Auth {
    /// RAVELIN_TOKEN, a client's own, or the one that `ravelin token` prints
    Token,
    /// Any local process may connect. Only on loopback
    Off,
}

#[derive(Args)]
#[command(next_help_heading = "Listener")]
struct ListenerArgs {
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A name under which clients reach the listener, beside localhost
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// A web origin whose pages may call the listener
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// Open connections [default: 10000]
    #[arg(long, value_name = "N")]
    max_connections: Option<NonZero<usize>>,
    /// Open sessions [default: 2048]
    #[arg(long, value_name = "N")]
    max_sessions: Option<NonZero<usize>>,
    /// How long an unused session is kept [default: 1800]
    #[arg(long, value_name = "SECONDS")]
    session_idle: Option<NonZero<u32>>,
    /// How often a quiet stream gets a comment [default: 10]
    #[arg(long, value_name = "SECONDS")]
    keep_alive: Option<NonZero<u32>>,
}

impl ServeArgs {
    pub fn run(self) -> Result<Exit, Failure> {
        let Self { listen, workers, auth, capture, log_format, gateway, listener, api, server } =
            self;
        let _logs = log::start(log_format);
        let gateway = gateway.open(server.optional()?, capture.map(CaptureTo::Folder))?;
        let api = api.api(&gateway)?;
        let config = &gateway.current().config;
        let files = listener
            .tls_cert
            .zip(listener.tls_key)
            .map(|(cert, key)| Tls { cert, key })
            .or(config.tls.clone());
        let seconds = |count: NonZero<u32>| Duration::from_secs(count.get().into());
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let settings = Settings {
            address: listen.map(|address| address.0).or(config.listen).unwrap_or(DEFAULT_ADDRESS),
            workers: workers.map_or_else(cores, usize::from),
            token: auth.token(&gateway)?,
            tls: files
                .map(|tls| tls::acceptor(&tls.cert, &tls.key))
                .transpose()
                .map_err(Failure::bad_input)?,
            allowed_hosts: listener.allow_host,
            allowed_origins: listener.allow_origin,
            limits: ServeLimits {
                connections: listener.max_connections,
                sessions: listener.max_sessions,
                session_idle: listener.session_idle.map(seconds),
                keep_alive: listener.keep_alive.map(seconds),
            },
            api: Box::new(move |hub, client, request| {
                Box::pin(api.clone().handle(hub, client, request))
            }),
        };
        front::serve(gateway, settings).map(|()| Exit::Success).map_err(|error| match error {
            ServeError::OpenToAll(_) => Failure::bad_input(error),
            error => error.into(),
        })
    }
}

impl Auth {
    fn token(self, gateway: &Gateway) -> Result<Option<Token>, Failure> {
        let Self::Token = self else { return Ok(None) };
        let home = gateway
            .home()
            .ok_or_else(|| Failure::could_not_run("there is no state folder for the token"))?;
        Ok(Some(Token::new(&home.listener_token()?)))
    }
}
