//! `evaluate`, `hook` and `verify`, and the flags of `serve`'s decision API.

mod hook;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::{Args, Subcommand};

use super::flags::EngineArgs;
use super::output::Format;
use super::{Exit, Failure, input};
use crate::decide::http::{Api, VerdictStatus};
use crate::decide::{self, Adapter, Context, Once, Packs, Question, Verified};
use crate::gateway::Gateway;
use crate::gateway::config::load_policy;
use crate::policy::Decision;

#[derive(Subcommand)]
#[command(defer = true)]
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
    #[command(flatten)]
    engine: EngineArgs,
    /// The caller's name, for `client` in a policy and in records
    #[arg(long, value_name = "NAME", default_value = "local")]
    client: String,
    /// Write an evidence pack here for a call that is not a read
    #[arg(long, value_name = "DIR")]
    pack_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct EvaluateArgs {
    /// The payload; - is stdin
    #[arg(default_value = input::STDIN)]
    file: PathBuf,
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
            Self::Hook(args) => hook::run(args),
            Self::Verify(args) => args.run(),
        }
    }
}

impl EvaluateArgs {
    fn run(self) -> Result<Exit, Failure> {
        let Self { file, adapter, server, session_id, job_id, judge, format } = self;
        let input = input::open(&file)?;
        let once = judge.open().map_err(|error| match error {
            decide::Error::Policy(_) | decide::Error::Folder { .. } => Failure::bad_input(error),
            _ => error.into(),
        })?;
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

impl VerifyArgs {
    fn run(self) -> Result<Exit, Failure> {
        let policy = load_policy(&self.policy, None).map_err(Failure::bad_input)?.policy;
        let server = input::text(&self.server)?.into_bytes();
        let verified = Verified::check(&policy, server, SystemTime::now())
            .map_err(|cause| Failure::bad_input(format!("{}: {cause}", self.server.display())))?;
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
    fn open(self) -> Result<Once, decide::Error> {
        Once::open(&self.engine.settings(self.client), self.pack_dir)
    }
}
