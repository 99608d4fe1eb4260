//! The audit trail and everything that reads it, through the binary.

#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod damage;
mod dashboard;
mod durability;
mod explain;
mod fixtures;
mod otlp;
mod records;
mod replay;
mod reports;
mod status;
#[path = "../support/mod.rs"]
mod support;
mod verify;

use support::*;

/// Ends a gateway as a client does, and waits until it has signed its chain.
fn finish(mut client: Client) {
    client.hang_up();
    client.process().wait();
}

/// One whole session with a server named `files`. Gives the replies.
fn session(scratch: &Scratch, flags: &[&str], calls: &[(&str, Value)]) -> Vec<Value> {
    let mock = files(scratch);
    let mut client =
        scratch.stdio(&[&["--name", "files"], flags].concat(), &mock).open(Era::Legacy);
    let replies =
        calls.iter().map(|(tool, arguments)| client.call(tool, arguments.clone())).collect();
    finish(client);
    replies
}

/// An allowed call, one that is held, one that is denied, and one whose result is masked.
fn mixed_calls() -> [(&'static str, Value); 4] {
    [
        ("read_text_file", json!({ "path": "/srv/notes.txt" })),
        (
            "write_file",
            json!({ "path": "/srv/out.txt", "content": "<script>alert(1)</script>\u{1b}[2J" }),
        ),
        ("run_shell", json!({ "command": "ls" })),
        ("get_text", json!({})),
    ]
}

/// A mock whose `get_text` gives away [`secret`].
fn files(scratch: &Scratch) -> Mock {
    let result =
        json!({ "content": [{ "type": "text", "text": format!("the token is {}", secret()) }] });
    scratch.mock("files", json!({ "calls": { "get_text": [{ "result": result }] } }))
}

fn secret() -> String {
    ["ghp_", "Zk8qW3nR7vT1yB5mC9xL2dF6hJ0sA4gP8eU3"].concat()
}

fn report(scratch: &Scratch, filters: &[&str]) -> Value {
    scratch.run(&[&["report", "--format", "json"], filters].concat()).expect(0).json()
}

/// The records of the calls that match.
fn calls(scratch: &Scratch, filters: &[&str]) -> Vec<Value> {
    let records = report(scratch, filters)["records"].as_array().unwrap().clone();
    records.into_iter().filter(|record| record["kind"] == "call").collect()
}

fn verification(scratch: &Scratch, args: &[&str], exit: i32) -> Value {
    scratch.run(&[&["audit", "verify", "--format", "json"], args].concat()).expect(exit).json()
}

fn segments(scratch: &Scratch) -> Vec<std::path::PathBuf> {
    scratch
        .state_files()
        .into_iter()
        .filter(|path| path.starts_with(scratch.path("state/audit")))
        .collect()
}

/// Answers the gateway's question as a person who allows this one call.
fn allow_once(client: &mut Client) {
    let question = client.expect("elicitation/create");
    client.answer(&question, json!({ "action": "accept", "content": {} }));
}
