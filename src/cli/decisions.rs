//! `evaluate`, `hook` and `verify`, and the flags of `serve`'s decision API.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use clap::{Args, Subcommand};

use super::output::Format;
use super::{Exit, Failure};
use crate::decide::http::{Api, VerdictStatus};
use crate::decide::{self, Adapter, Context, Once, Packs, Question, Settings, Verified, hook};
use crate::gateway::Gateway;
use crate::gateway::config::load_policy;
use crate::policy::{Decision, Mode};

/// Claude Code lets a call go on when its hook times out, so the hook gives up first.
const HOOK_DEADLINE: Duration = Duration::from_secs(20);
/// The one status with which a hook blocks a call without deciding on it.
const HOOK_FAILED: i32 = 2;
const MAX_SERVER_BYTES: u64 = 1 << 20;

#[derive(Subcommand)]
pub enum Command {
    /// Decide on one tool call without proxying it
    #[command(visible_alias = "bridge")]
    Evaluate(EvaluateArgs),
    /// Decide on a tool call as a PreToolUse hook of Claude Code
    Hook(JudgeArgs),
    /// Check a server against the policy's trust snapshot
    Verify(VerifyArgs),
}

#[derive(Args)]
pub struct JudgeArgs {
    /// minimal, default, strict or a file
    #[arg(long, default_value = "default")]
    policy: PathBuf,
    /// Override the policy's mode
    #[arg(long)]
    mode: Option<Mode>,
    /// The folder to which `strict` confines paths
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// The state folder, in place of RAVELIN_HOME
    #[arg(long, value_name = "DIR")]
    home: Option<PathBuf>,
    /// The caller's name, for `client` in a policy and in records
    #[arg(long, value_name = "NAME", default_value = "local")]
    client: String,
    /// Write an evidence pack here for a call that is not a read
    #[arg(long, value_name = "DIR")]
    pack_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct EvaluateArgs {
    /// The payload [default: stdin]
    file: Option<PathBuf>,
    /// Whose shape of a call the payload has
    #[arg(long, default_value = "mcp")]
    adapter: Adapter,
    /// The server that the tool belongs to
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// The caller's session, for records
    #[arg(long, alias = "session", value_name = "ID")]
    session_id: Option<String>,
    /// The caller's job, for `stop --job`
    #[arg(long, alias = "job", value_name = "ID")]
    job_id: Option<String>,
    #[command(flatten)]
    judge: JudgeArgs,
    #[arg(long, default_value = "json")]
    format: Format,
}

#[derive(Args)]
pub struct VerifyArgs {
    /// JSON with server_id, server_name, publisher and endpoint; `-` for stdin
    #[arg(long, value_name = "FILE")]
    server: PathBuf,
    /// The policy whose `rules.server_trust` names the snapshot
    #[arg(long, default_value = "default")]
    policy: PathBuf,
    #[arg(long, default_value = "json")]
    format: Format,
}

#[derive(Args)]
#[command(next_help_heading = "Decision API")]
pub struct ApiArgs {
    /// Which HTTP status a verdict gets
    #[arg(long, value_name = "STYLE", default_value = "compat")]
    http_verdict_status: VerdictStatus,
    /// Write an evidence pack here for each call decided that is not a read
    #[arg(long, value_name = "DIR")]
    pack_dir: Option<PathBuf>,
}

impl Command {
    pub fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Evaluate(args) => args.run(),
            Self::Hook(args) => run_hook(args),
            Self::Verify(args) => args.run(),
        }
    }
}

impl EvaluateArgs {
    fn run(self) -> Result<Exit, Failure> {
        let Self { file, adapter, server, session_id, job_id, judge, format } = self;
        let (input, once) = (open(file.as_deref())?, judge.open()?);
        let said = |flag: Option<String>| flag.filter(|value| !value.is_empty());
        let context =
            Context { server: said(server), session_id: said(session_id), job_id: said(job_id) };
        let question = once.read(input).and_then(|bytes| Question::read(bytes, adapter, context));
        let answer = once.decide(question);
        // The status is the verdict, so a reader that has gone away must not turn it into success.
        let printed = format.print(&answer, ToString::to_string);
        match answer.verdict {
            _ if answer.is_malformed() => {
                Err(Failure::bad_input(answer.message.unwrap_or_default()))
            }
            Decision::Allow => Ok(printed.map(|()| Exit::Success)?),
            Decision::RequireApproval => Ok(Exit::ApprovalRequired),
            Decision::Deny => Ok(Exit::Denied),
        }
    }
}

/// Claude Code lets a call go on after any status but 2, so every failure ends with that one.
fn run_hook(args: JudgeArgs) -> Result<Exit, Failure> {
    block_unless_decided(HOOK_DEADLINE).map_err(Failure::bad_input)?;
    let (settings, pack_dir) = args.settings();
    let answer = hook::decide(
        Once::open(&settings, pack_dir).map_err(Failure::bad_input)?,
        io::stdin().lock(),
    );
    if answer.is_malformed() {
        return Err(Failure::bad_input(answer.message.unwrap_or_default()));
    }
    if let Some(Err(cause)) =
        hook::objection(&answer).map(|objection| writeln!(io::stdout(), "{objection}"))
    {
        give_up(&format!("its objection could not be written: {cause}"));
    }
    Ok(Exit::Success)
}

/// From here on, a panic or the deadline ends the process as a block.
fn block_unless_decided(deadline: Duration) -> io::Result<()> {
    std::panic::set_hook(Box::new(|_| give_up("it failed unexpectedly")));
    let watchdog = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(deadline);
        give_up(&format!("it reached no decision within {} seconds", deadline.as_secs()))
    });
    watchdog.map(drop)
}

fn give_up(why: &str) -> ! {
    let _ = writeln!(io::stderr(), "ravelin: the hook blocked the call, because {why}");
    std::process::exit(HOOK_FAILED)
}

impl VerifyArgs {
    fn run(self) -> Result<Exit, Failure> {
        let policy = load_policy(&self.policy, None).map_err(Failure::bad_input)?.policy;
        let in_file = |cause: &dyn std::fmt::Display| {
            Failure::bad_input(format!("{}: {cause}", self.server.display()))
        };
        let mut server = Vec::new();
        if open(Some(&self.server))?
            .take(MAX_SERVER_BYTES + 1)
            .read_to_end(&mut server)
            .map_err(|cause| in_file(&cause))? as u64
            > MAX_SERVER_BYTES
        {
            return Err(in_file(&format!(
                "it is larger than the limit of {MAX_SERVER_BYTES} bytes"
            )));
        }
        let verified =
            Verified::check(&policy, server, SystemTime::now()).map_err(|cause| in_file(&cause))?;
        let printed = self.format.print(&verified, ToString::to_string);
        Ok(if verified.trusted { printed.map(|()| Exit::Success)? } else { Exit::Findings })
    }
}

impl ApiArgs {
    pub fn api(self, gateway: &Gateway) -> Result<Api, Failure> {
        let evidence = self.pack_dir.zip(gateway.home().zip(gateway.recorder()));
        let packs = evidence
            .map(|(folder, (home, recorder))| Packs::new(folder, home, recorder))
            .transpose();
        Ok(Api::new(
            self.http_verdict_status,
            packs.map_err(Failure::bad_input)?,
            gateway.project().map(Path::to_owned),
        ))
    }
}

impl JudgeArgs {
    fn settings(self) -> (Settings, Option<PathBuf>) {
        let Self { policy, mode, project, home, client, pack_dir } = self;
        (Settings { policy, mode, home, project, client }, pack_dir)
    }

    fn open(self) -> Result<Once, Failure> {
        let (settings, pack_dir) = self.settings();
        Once::open(&settings, pack_dir).map_err(|error| match error {
            decide::Error::Policy(_) | decide::Error::Folder { .. } => Failure::bad_input(error),
            _ => error.into(),
        })
    }
}

fn open(file: Option<&Path>) -> Result<Box<dyn Read>, Failure> {
    match file.filter(|file| *file != "-") {
        Some(file) => match File::open(file) {
            Ok(opened) => Ok(Box::new(opened)),
            Err(cause) => {
                Err(Failure::bad_input(format!("cannot read {}: {cause}", file.display())))
            }
        },
        None => Ok(Box::new(io::stdin().lock())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "a process for the test below, which it ends"]
    fn a_hook_that_panics() {
        block_unless_decided(HOOK_DEADLINE).unwrap();
        panic!("a fault");
    }

    #[test]
    #[ignore = "a process for the test below, which it ends"]
    fn a_hook_that_hangs() {
        block_unless_decided(Duration::ZERO).unwrap();
        std::thread::sleep(HOOK_DEADLINE);
    }

    #[test]
    fn a_hook_blocks_the_call_when_it_panics_or_hangs() {
        for (hook, why) in [("a_hook_that_panics", "failed"), ("a_hook_that_hangs", "no decision")]
        {
            let mut command = std::process::Command::new(std::env::current_exe().unwrap());
            let ended = command.args([hook, "--ignored"]).output().unwrap();
            assert_eq!(ended.status.code(), Some(2), "{ended:?}");
            assert!(String::from_utf8_lossy(&ended.stderr).contains(why), "{ended:?}");
        }
    }
}
