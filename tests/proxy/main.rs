//! `ravelin stdio` as its client and its servers see it.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test code")]

#[path = "../support/mod.rs"]
mod support;

mod eras;
mod excess;
mod fidelity;
mod framing;
mod many;
mod processes;
mod reload;
mod upstream;
mod verdicts;

use support::*;

/// The gateway in front of one mock, under `default` and these lines, after a legacy handshake.
fn guarded(scratch: &Scratch, policy: &str, script: Value) -> (Client, Mock) {
    let mock = scratch.mock("mock", script);
    (connect(scratch, policy, &mock).open(Era::Legacy), mock)
}

fn connect(scratch: &Scratch, policy: &str, mock: &Mock) -> Client {
    scratch.stdio(&["--name", "mock", "--policy", &scratch.policy(policy)], mock)
}

/// The gateway in front of the servers of a config, with no handshake made yet.
fn connect_many(scratch: &Scratch, servers: Value, env: &[(&str, &str)]) -> Client {
    let config = scratch.config(json!({ "policy": scratch.policy(""), "servers": servers }));
    Client::spawn(scratch.ravelin(&["stdio", "--config", &config]).envs(env.iter().copied()))
}

/// The arguments of `get_scripted`.
fn steps(steps: Value) -> Value {
    json!({ "steps": steps })
}

/// The replies that a scripted call collected from the client.
#[track_caller]
fn replies(reply: &Value) -> Value {
    serde_json::from_str(text(reply)).unwrap()
}

#[track_caller]
fn assert_works(client: &mut Client) {
    assert_eq!(text(&client.call("echo", json!({ "text": "still here" }))), "still here");
}

/// A script for each way in which a server can be reached.
fn transports() -> [Value; 5] {
    [
        json!({}),
        json!({ "http": "stateful" }),
        json!({ "http": "stateful", "json": true }),
        json!({ "http": "stateless" }),
        json!({ "http": "stateless", "json": true }),
    ]
}

fn with(mut script: Value, key: &str, value: impl Into<Value>) -> Value {
    script[key] = value.into();
    script
}

fn question() -> Value {
    let schema = json!({ "type": "object", "properties": { "colour": { "type": "string" } } });
    json!({ "method": "elicitation/create", "params": { "message": "Which colour?", "requestedSchema": schema } })
}

fn blue() -> Value {
    json!({ "action": "accept", "content": { "colour": "blue" } })
}
