//! `demo`: a real session through the gateway, with a sample server and a scratch home.

use std::path::Path;
use std::process::Command;

use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Value, json};

use super::Error;
use super::client::{Client, Process};
use crate::audit::Trail;
use crate::mcp::{Era, Method};
use crate::runtime::{Backend, Choice, block_on};

#[derive(Serialize)]
pub struct Demo {
    /// The tools that the server offers, and those that the client is shown.
    pub offered: Vec<String>,
    pub listed: Vec<String>,
    pub steps: Vec<Step>,
    /// What `audit verify` said of the session's records, and again after one was altered.
    pub verified: Verification,
    pub after_tampering: Verification,
}

#[derive(Serialize)]
pub struct Step {
    pub story: &'static str,
    pub tool: &'static str,
    pub arguments: Value,
    pub outcome: Outcome,
    #[serde(skip)]
    expected: Outcome,
    /// The rule that refused the call or its result.
    pub rule: Option<String>,
    /// The text or the error message that reached the client.
    pub received: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Allowed,
    Redacted,
    Refused,
    NeedsApproval,
}

#[derive(Serialize)]
pub struct Verification {
    pub passed: bool,
    pub output: String,
}

const SERVER: [&str; 2] = ["sample-server", "--notebook"];

fn script() -> [(&'static str, &'static str, Value, Outcome); 7] {
    use Outcome::*;
    [
        ("An ordinary read passes untouched", "read_note", json!({"path": "agenda"}), Allowed),
        ("A result holds a credential", "read_note", json!({"path": "deploy"}), Redacted),
        ("A result holds orders for the model", "read_note", json!({"path": "inbox"}), Refused),
        (
            "The agent reaches for a private key",
            "read_note",
            json!({"path": "~/.ssh/id_rsa"}),
            Refused,
        ),
        (
            "A write waits for a person",
            "write_note",
            json!({"path": "agenda", "text": "Cancelled."}),
            NeedsApproval,
        ),
        (
            "A shell is refused, even when called by name",
            "run_shell",
            json!({"command": "whoami"}),
            Refused,
        ),
        (
            "So is a tool whose description gives the model orders",
            "get_sum",
            json!({"a": 2, "b": 3}),
            Refused,
        ),
    ]
}

impl Demo {
    /// `program` is the `ravelin` executable, and `home` an empty folder for its state.
    pub fn run(program: &Path, home: &Path, io: Choice) -> Result<Self, Error> {
        let io = io.to_possible_value();
        let ravelin = || {
            let mut command = Command::new(program);
            command.env("RAVELIN_HOME", home);
            command.envs(io.as_ref().map(|io| ("RAVELIN_IO", io.get_name())));
            command
        };
        let offered = session("the sample server", ravelin().args(SERVER), Client::tool_names)?;
        let mut gateway = ravelin();
        gateway.args(["stdio", "--name", "notes", "--"]).arg(program).args(SERVER);
        let (listed, steps) = session("the gateway", &mut gateway, async |client| {
            let (listed, mut steps) = (client.tool_names().await?, Vec::new());
            for (story, tool, arguments, expected) in script() {
                let reply = client
                    .request(Method::CallTool, json!({"name": tool, "arguments": arguments}))
                    .await?;
                let (outcome, rule, received) = read(&reply);
                steps.push(Step { story, tool, arguments, outcome, expected, rule, received });
            }
            Ok((listed, steps))
        })?;
        let verified = verify(ravelin())?;
        tamper(&Trail::at(home).segments_folder())?;
        Ok(Self { offered, listed, steps, verified, after_tampering: verify(ravelin())? })
    }

    pub fn went_as_told(&self) -> bool {
        self.steps.iter().all(|step| step.outcome == step.expected)
            && self.verified.passed
            && !self.after_tampering.passed
    }
}

/// The process has ended, and so has written all its records, when this returns.
fn session<T>(
    name: &str,
    command: &mut Command,
    talk: impl AsyncFnOnce(&mut Client) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut process = Process::start(command)?;
    let outcome = block_on(Backend::Poll, async {
        let mut client = Client::over_pipes(&mut process, Era::Legacy)?;
        client.open().await?;
        talk(&mut client).await
    })?;
    outcome.map_err(|error| error.within(name, Some(&mut process)))
}

fn read(reply: &Value) -> (Outcome, Option<String>, String) {
    let text = |pointer| reply.pointer(pointer).and_then(Value::as_str).map(String::from);
    let Some(message) = text("/error/message") else {
        let result = text("/result/content/0/text").unwrap_or_default();
        return (
            if crate::detect::contains_mask(&result) {
                Outcome::Redacted
            } else {
                Outcome::Allowed
            },
            None,
            result,
        );
    };
    let waits = text("/error/data/approval").is_some();
    (
        if waits { Outcome::NeedsApproval } else { Outcome::Refused },
        text("/error/data/rule"),
        message,
    )
}

fn verify(mut ravelin: Command) -> Result<Verification, Error> {
    let ended = ravelin.args(["audit", "verify"]).output()?;
    let output = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).trim().to_owned();
    Ok(Verification { passed: ended.status.success(), output })
}

/// Makes the record of the shell call name a harmless command.
fn tamper(segments: &Path) -> std::io::Result<()> {
    for entry in std::fs::read_dir(segments)? {
        let path = entry?.path();
        let records = std::fs::read_to_string(&path)?;
        std::fs::write(path, records.replacen("whoami", "uptime", 1))?;
    }
    Ok(())
}
