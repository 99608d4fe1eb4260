//! Held calls, pinned definitions and stops, through the binary and against running gateways.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test code")]

mod approvals;
mod authority;
mod changes;
mod elicitation;
mod stops;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod tools;

use ravelin::store::Home;

use self::support::{Client, Era, Mock, Output, Scratch, Value, json, refusal};
use self::terminal::{Terminal, headless};

/// A server named `files`, the policy in front of it, and an operator.
struct Desk {
    scratch: Scratch,
    mock: Mock,
    policy: String,
}

impl Desk {
    fn new(script: Value, policy: &str) -> Self {
        let scratch = Scratch::new();
        Self { mock: scratch.mock("files", script), policy: scratch.policy(policy), scratch }
    }

    /// A gateway that has not been greeted yet.
    fn start(&self, flags: &[&str]) -> Client {
        self.scratch
            .stdio(&[&["--name", "files", "--policy", &self.policy], flags].concat(), &self.mock)
    }

    fn connect(&self) -> Client {
        self.start(&[]).open(Era::Legacy)
    }

    /// With neither a terminal nor the admin token.
    fn run(&self, line: &str) -> Output {
        headless(self.scratch.ravelin(&words(line)))
    }

    fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --format json")).expect(0).json()
    }

    fn admin(&self, line: &str) -> Output {
        let mut command = self.scratch.ravelin(&words(line));
        command.env(
            "RAVELIN_ADMIN_TOKEN",
            Home::at(self.scratch.path("state")).unwrap().new_admin_token().unwrap(),
        );
        headless(command)
    }

    fn terminal(&self, line: &str) -> Terminal {
        Terminal::spawn(self.scratch.ravelin(&words(line)))
    }

    /// The records of tool calls.
    fn records(&self) -> Vec<Value> {
        self.scratch
            .audit_lines()
            .into_iter()
            .filter(|record| record["method"] == "tools/call")
            .collect()
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn write(client: &mut Client, path: &str) -> Value {
    client.call("write_file", json!({ "path": path, "content": "hello" }))
}

/// The id of the request that a refusal names.
#[track_caller]
fn held(reply: &Value) -> String {
    assert_eq!(refusal(reply), "APPROVAL_REQUIRED");
    reply["error"]["data"]["approval"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_ran(reply: &Value) {
    assert!(reply["result"]["content"].is_array() && reply["result"]["isError"] != true, "{reply}");
}

#[test]
fn every_command_in_the_manual_runs() {
    let desk = Desk::new(
        json!({ "tools": [support::tool("write_file", "Writes."), support::tool("move_file", "Moves.")] }),
        "",
    );
    let mut client = desk.connect();
    let commands = terminal::documented(include_str!("../../docs/approvals.md"));
    assert!(commands.len() > 10);
    for (number, mut args) in commands.into_iter().enumerate() {
        if let Some(id) = args.iter_mut().find(|arg| *arg == "3fa81c07d2") {
            *id = held(&write(&mut client, &format!("{number}.txt")));
        }
        let mut terminal = Terminal::spawn(
            desk.scratch.ravelin(&args.iter().map(String::as_str).collect::<Vec<_>>()),
        );
        if args.iter().any(|arg| arg == "watch") {
            terminal.wait_for("Watching");
        } else {
            terminal.answer("", "y");
            terminal.finish(0);
        }
    }
}
