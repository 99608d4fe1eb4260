//! `scan`.

use std::fmt::Write as _;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, Subcommand, ValueEnum};

use super::flags::{BackendArgs, PolicyArgs};
use super::output::{print_json, print_text, printable};
use super::proxy::unwrapped;
use super::server::ServerArgs;
use super::{Exit, Failure, input};
use crate::engine::Server;
use crate::gateway::config::{Config, ServerConfig};
use crate::gateway::{Servers, probe};
use crate::policy::{Bundled, Policy};
use crate::report::scan::{Issue, Offer, Reply, Scan, Size};
use crate::report::{counted, sarif};
use crate::runtime::Choice;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Audit a server's tools, prompts, resources and instructions once, changing no state
    Scan(Box<ScanArgs>),
}

#[derive(Args)]
#[command(
    override_usage = "ravelin scan [OPTIONS] <-- CMD...|--upstream URL|--config FILE|--tools FILE>"
)]
pub struct ScanArgs {
    /// A saved catalog in place of a server: a JSON array of tools, or `tools/list` results; - is stdin
    #[arg(long, value_name = "FILE", group = "servers")]
    tools: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    backend: BackendArgs,
    /// How long each server may take to start and list everything
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Sarif,
}

/// What is to be scanned.
#[derive(Default)]
struct Targets {
    saved: Option<Offer>,
    servers: Vec<Arc<ServerConfig>>,
    /// The saved catalog or the config, where a SARIF viewer shows the findings.
    file: Option<PathBuf>,
    /// The policy that the config names.
    policy: Option<PathBuf>,
}

impl Command {
    pub fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Scan(args) => args.run(),
        }
    }
}

impl ScanArgs {
    fn run(self) -> Result<Exit, Failure> {
        let targets = Targets::of(self.tools, self.server)?;
        let policy = self.policy.load(targets.policy)?;
        let (mut offers, mut unreached) = (Vec::from_iter(targets.saved), Vec::new());
        for server in &targets.servers {
            match visit(server, self.backend.io, Duration::from_secs(self.timeout.into())) {
                Ok(offer) => offers.push(offer),
                Err(why) => unreached.push(format!("cannot scan {}: {why}", server.name)),
            }
        }
        let scan = Scan::of(offers, Arc::new(policy))?;
        if !scan.servers.is_empty() {
            match self.format {
                Format::Text => print_text(&text(&scan))?,
                Format::Json => print_json(&scan)?,
                Format::Sarif => sarif::write(
                    io::stdout().lock(),
                    scan.findings.iter().map(|issue| issue.to_sarif(targets.file.as_deref())),
                )?,
            }
        }
        if !unreached.is_empty() {
            return Err(Failure::could_not_run(unreached.join("\n")));
        }
        Ok(if scan.has_failed() { Exit::Findings } else { Exit::Success })
    }
}

impl Targets {
    fn of(tools: Option<PathBuf>, server: ServerArgs) -> Result<Self, Failure> {
        let name = server.name.clone();
        match (server.optional()?, tools) {
            (Servers::One(server), _) => {
                Ok(Self { servers: vec![server.into()], ..Self::default() })
            }
            (Servers::Config(path), _) => {
                let config = Config::open(&path).map_err(Failure::bad_input)?;
                if config.servers.is_empty() {
                    return Err(Failure::bad_input(format!("{} names no server", path.display())));
                }
                Ok(Self {
                    saved: None,
                    servers: config.servers.into_values().collect(),
                    file: Some(path),
                    policy: config.policy,
                })
            }
            (Servers::None, Some(path)) => Ok(Self {
                saved: Some(read_saved(&path, name)?),
                file: Some(path).filter(|path| path != input::STDIN),
                ..Self::default()
            }),
            (Servers::None, None) => Err(Failure::bad_input(
                "name what to scan: `-- CMD...`, `--upstream URL`, `--config FILE` or `--tools FILE`",
            )),
        }
    }
}

fn read_saved(path: &Path, name: Option<String>) -> Result<Offer, Failure> {
    let stem =
        if path == input::STDIN { "stdin".as_ref() } else { path.file_stem().unwrap_or_default() };
    let name = name.unwrap_or_else(|| stem.to_string_lossy().into_owned());
    Offer::parse(Server::named(&name), &input::text(path)?)
        .map_err(|cause| Failure::bad_input(format!("cannot scan {}: {cause}", path.display())))
}

/// Lists in audit mode and behind any wrapper, so that what a policy would withhold is there to be judged.
fn visit(server: &ServerConfig, io: Choice, patience: Duration) -> Result<Offer, String> {
    let audit = Arc::new(Policy::bundled(Bundled::Minimal));
    let probed =
        probe(&unwrapped(server)?, audit, None, io, patience).map_err(|cause| cause.to_string())?;
    let replies = probed.replies.into_iter().map(|(method, frame)| Reply {
        method,
        frame,
        lines: Vec::new(),
    });
    Ok(Offer { server: probed.server, replies: replies.collect() })
}

fn text(scan: &Scan) -> String {
    let findings = scan.findings.iter().map(finding);
    let count = match scan.findings.len() {
        0 => "No findings.".to_owned(),
        count => format!("{}.", counted(count as u64, "finding")),
    };
    let summary = scan.servers.iter().map(size).chain([count]).collect::<Vec<_>>().join("\n");
    findings.chain([summary]).collect::<Vec<_>>().join("\n")
}

fn finding(issue: &Issue) -> String {
    let level = format!("{:?}", issue.level).to_lowercase();
    let rule = issue.rule.map_or("gateway", |rule| rule.name());
    let threat = issue.threat.map(|threat| format!(" ({threat})")).unwrap_or_default();
    let span =
        issue.span.map(|span| format!(", bytes {}..{}", span.start, span.end)).unwrap_or_default();
    let mut text = format!(
        "{level}: {rule}{threat} in {}/{}\n",
        printable(&issue.server),
        printable(&issue.name)
    );
    for (label, value) in [
        ("field", &format!("{}{span}", issue.field)),
        ("match", &issue.excerpt),
        ("why", &issue.reason),
    ] {
        if !value.is_empty() {
            let _ = writeln!(text, "  {label:<5}  {}", printable(value));
        }
    }
    text
}

fn size(size: &Size) -> String {
    let mut line = format!(
        "{}: {} ({} in {}), {} shown to a client; {}, {}",
        printable(&size.name),
        counted(size.tools as u64, "tool"),
        ByteSize(size.bytes as u64),
        counted(size.pages as u64, "page"),
        size.shown,
        counted(size.prompts as u64, "prompt"),
        counted(size.resources as u64, "resource"),
    );
    if !size.hidden.is_empty() {
        let _ = write!(
            line,
            "\n  denied by the policy's capabilities: {}",
            printable(&size.hidden.join(", "))
        );
    }
    line
}
