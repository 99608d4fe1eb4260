//! Setting up the contenders: a scratch home, the server, and what stands in front of it.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use url::Url;

use super::plan::{Plan, Transport};
use crate::bench::Error;
use crate::bench::client::Process;
use crate::bench::sample::MESSAGE_BYTES;
use crate::policy::Bundled;
use crate::runtime::Choice;

const LISTEN_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) enum Contender {
    Direct,
    /// `cat | server | cat`: two more hops, and no work.
    Relay,
    Ravelin(Choice),
    Peer {
        name: String,
        command: String,
    },
}

impl Contender {
    pub fn all(plan: &Plan) -> Vec<Self> {
        let plain: &[_] = match (plan.transport, plan.server_transport()) {
            _ if plan.sample.server_era.is_some_and(|era| era != plan.era) => &[],
            (Transport::Stdio, Transport::Stdio) => &[Self::Direct, Self::Relay],
            (_, Transport::Http) if plan.in_flight.get() == 1 => &[Self::Direct],
            _ => &[],
        };
        let peers = plan.peer.iter().cloned().map(|(name, command)| Self::Peer { name, command });
        plain
            .iter()
            .cloned()
            .chain(peers)
            .chain(plan.io.iter().copied().map(Self::Ravelin))
            .collect()
    }

    pub fn name(&self) -> String {
        match self {
            Self::Direct => "direct".into(),
            Self::Relay => "cat relay".into(),
            Self::Ravelin(Choice::Auto) => "ravelin".into(),
            Self::Ravelin(io) => format!("ravelin ({})", flag_value(io)),
            Self::Peer { name, .. } => name.clone(),
        }
    }

    pub fn is_gateway(&self) -> bool {
        matches!(self, Self::Ravelin(_) | Self::Peer { .. })
    }
}

/// A contender that has been started.
pub(super) struct Running {
    pub process: Option<Process>,
    /// Without one, the client speaks over the process's pipes.
    pub url: Option<Url>,
    pub token: Option<String>,
}

enum Server {
    Command(Vec<OsString>),
    Url(Url),
}

pub(super) struct Stage<'a> {
    plan: &'a Plan,
    program: &'a Path,
    server: Server,
    _sample: Option<Process>,
    folder: TempDir,
}

impl<'a> Stage<'a> {
    /// `program` is the `ravelin` executable.
    pub fn set(plan: &'a Plan, program: &'a Path) -> Result<Self, Error> {
        let (server, sample) = match (&plan.own.upstream, plan.own.command.as_slice()) {
            (Some(url), _) => (Server::Url(url.clone()), None),
            (None, [_, ..]) => (Server::Command(plan.own.command.clone()), None),
            (None, []) => start_sample(plan, program)?,
        };
        let stage = Self { plan, program, server, _sample: sample, folder: tempfile::tempdir()? };
        fs::write(stage.file("policy.yaml"), stage.policy()?.to_string())?;
        fs::write(stage.file("config.yaml"), stage.config().to_string())?;
        Ok(stage)
    }

    pub fn start(&self, contender: &Contender) -> Result<Running, Error> {
        let on_pipes = |command: &mut Command| {
            Ok(Running { process: Some(Process::start(command)?), url: None, token: None })
        };
        match (contender, &self.server) {
            (Contender::Direct | Contender::Relay, Server::Url(url)) => {
                Ok(Running { process: None, url: Some(url.clone()), token: None })
            }
            (Contender::Direct, Server::Command(words)) => on_pipes(&mut command_of(words)),
            (Contender::Relay, Server::Command(words)) => {
                on_pipes(Command::new("sh").args(["-c", r#"cat | "$@" | cat"#, "sh"]).args(words))
            }
            (Contender::Ravelin(io), _) if self.plan.transport == Transport::Stdio => {
                on_pipes(&mut self.wrapper(*io))
            }
            (Contender::Ravelin(io), _) => self.start_serve(*io),
            (Contender::Peer { command, .. }, _) => self.start_peer(command),
        }
    }

    fn gateway(&self, subcommand: &str, io: Choice) -> Command {
        let mut command = self.pinned(self.program);
        command
            .args([subcommand, "--io", &flag_value(&io), "--policy"])
            .arg(self.file("policy.yaml"));
        command.env("RAVELIN_HOME", self.file("home"));
        command
    }

    fn wrapper(&self, io: Choice) -> Command {
        let mut command = self.gateway("stdio", io);
        match &self.server {
            _ if self.plan.sample.servers.get() > 1 => {
                command.arg("--config").arg(self.file("config.yaml"))
            }
            Server::Url(url) => command.args(["--upstream", url.as_str()]),
            Server::Command(words) => command.arg("--").args(words),
        };
        command
    }

    fn start_serve(&self, io: Choice) -> Result<Running, Error> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        let (token, address, mut command) =
            (const_hex::encode(secret), free_address()?, self.gateway("serve", io));
        command.args([
            "--listen",
            &address.to_string(),
            "--workers",
            &self.plan.workers.to_string(),
        ]);
        command.arg("--config").arg(self.file("config.yaml")).env("RAVELIN_TOKEN", &token);
        let path = if self.plan.sample.servers.get() == 1 { "mcp/server0" } else { "mcp" };
        Ok(Running {
            process: Some(listening(&mut command, address)?),
            url: Some(url_of(address, path)?),
            token: Some(token),
        })
    }

    fn start_peer(&self, script: &str) -> Result<Running, Error> {
        let (address, mut command) = (free_address()?, self.pinned(Path::new("sh")));
        command.args(["-c", &format!("exec {script}")]).env("PORT", address.port().to_string());
        match &self.server {
            Server::Url(url) => command.env("SERVER_URL", url.as_str()),
            Server::Command(words) => {
                let line = shlex::try_join(self.unpinned(words).iter().map(String::as_str))
                    .map_err(io::Error::other)?;
                fs::write(self.file("server.sh"), format!("exec {line}\n"))?;
                command.env("SERVER_SCRIPT", self.file("server.sh"))
            }
        };
        Ok(Running {
            process: Some(listening(&mut command, address)?),
            url: Some(url_of(address, "")?),
            token: None,
        })
    }

    fn pinned(&self, program: &Path) -> Command {
        let Some(cpus) = &self.plan.gateway_cpus else { return Command::new(program) };
        let mut command = Command::new("taskset");
        command.args(["-c", cpus]).arg(program);
        command
    }

    /// A server's command, moved back from the gateway's CPUs to this process's.
    fn unpinned(&self, words: &[OsString]) -> Vec<String> {
        let status = self
            .plan
            .gateway_cpus
            .as_ref()
            .and_then(|_| fs::read_to_string("/proc/self/status").ok());
        let own = status.as_ref().and_then(|status| {
            status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))
        });
        let prefix =
            own.into_iter().flat_map(|cpus| ["taskset", "-c", cpus.trim()]).map(String::from);
        prefix.chain(words.iter().map(|word| word.to_string_lossy().into_owned())).collect()
    }

    /// The chosen policy with every rule still on, but room for a benchmark's rate and sizes.
    fn policy(&self) -> io::Result<Value> {
        let chosen = &self.plan.policy;
        let is_bundled = chosen.to_str().and_then(Bundled::from_name).is_some();
        let allowed = self
            .plan
            .own
            .tool
            .iter()
            .map(|tool| json!({"tool": globset::escape(tool), "decision": "allow"}));
        Ok(json!({
            "name": "bench",
            "extends": if is_bundled { chosen.clone() } else { std::path::absolute(chosen)? }.to_string_lossy(),
            "capabilities": allowed.collect::<Value>(),
            "rules": {"rate_limit": {"per_tool_per_min": 1_000_000_000}},
            "limits": {"message_bytes": MESSAGE_BYTES},
        }))
    }

    fn config(&self) -> Value {
        let server = match &self.server {
            Server::Url(url) => json!({"url": url.as_str()}),
            Server::Command(words) => {
                let mut words = self.unpinned(words).into_iter();
                // Behind one process, a neighbour's results would hold up the others at the server.
                json!({"command": words.next(), "args": words.collect::<Value>(), "share": self.plan.neighbour.is_none()})
            }
        };
        let servers = (0..self.plan.sample.servers.get())
            .map(|number| (format!("server{number}"), server.clone()));
        json!({"servers": servers.collect::<Map<_, _>>(), "limits": {"connections": 100_000, "sessions": 100_000}})
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn start_sample(plan: &Plan, program: &Path) -> Result<(Server, Option<Process>), Error> {
    let sample = &plan.sample;
    let (era, payload, tools) = (
        flag_value(&sample.server_era.unwrap_or(plan.era)),
        flag_value(&sample.payload),
        sample.tools.to_string(),
    );
    let mut words = vec![program.into()];
    words.extend(
        ["sample-server", "--era", &era, "--payload", &payload, "--tools", &tools]
            .map(OsString::from),
    );
    if let Some(text) = &sample.text {
        words.extend(["--text".into(), std::path::absolute(text)?.into()]);
    }
    if plan.server_transport() == Transport::Stdio {
        return Ok((Server::Command(words), None));
    }
    let address = free_address()?;
    let process = listening(command_of(&words).args(["--listen", &address.to_string()]), address)?;
    Ok((Server::Url(url_of(address, "mcp")?), Some(process)))
}

fn listening(command: &mut Command, address: SocketAddr) -> Result<Process, Error> {
    let (mut process, started) = (Process::start_listener(command)?, Instant::now());
    while TcpStream::connect(address).is_err() {
        if process.has_ended() {
            return Err(Error::Ended.within("its listener", Some(&mut process)));
        }
        if started.elapsed() > LISTEN_PATIENCE {
            return Err(Error::Silent(LISTEN_PATIENCE).within("its listener", Some(&mut process)));
        }
        std::thread::sleep(Duration::from_micros(500));
    }
    Ok(process)
}

fn command_of(words: &[OsString]) -> Command {
    let mut command = Command::new(words.first().cloned().unwrap_or_default());
    command.args(words.iter().skip(1));
    command
}

fn free_address() -> io::Result<SocketAddr> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()
}

fn url_of(address: SocketAddr, path: &str) -> io::Result<Url> {
    Url::parse(&format!("http://{address}/{path}")).map_err(io::Error::other)
}

fn flag_value(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
