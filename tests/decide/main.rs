//! Decisions without proxying: `evaluate`, the endpoints, `hook`, `verify` and the library.

#![cfg(test)]

mod endpoints;
mod evaluate;
mod hook;
mod library;
mod parity;
mod rmcp_client;
#[path = "../support/mod.rs"]
mod support;
mod trust;

use support::{Output, Scratch, TOKEN, Value, http, json};

fn github_token() -> String {
    ["ghp", "_", "q7Lw2ZrT9xKd4VbN8mYc", "1HsE6uJfA3oPgR5i"].concat()
}

fn call(name: &str, arguments: Value) -> Value {
    json!({ "name": name, "arguments": arguments })
}

/// Runs the binary with `input` on its stdin.
fn feed(scratch: &Scratch, args: &[&str], input: impl ToString) -> Output {
    Output::of(&mut scratch.ravelin(args), &input.to_string())
}

fn post(url: &str, body: impl ToString) -> http::Response {
    let headers = [
        ("authorization", format!("Bearer {TOKEN}")),
        ("content-type", "application/json".to_owned()),
    ];
    http::request("POST", url, &headers, body.to_string())
}

/// The verdict, and the rule or else the code of the gravest reason.
fn brief(answer: &Value) -> String {
    let reason = &answer["reasons"][0];
    let cause = reason["rule"].as_str().or(reason["code"].as_str());
    [answer["verdict"].as_str(), cause].into_iter().flatten().collect::<Vec<_>>().join(" ")
}
