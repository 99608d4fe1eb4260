//! `serve` and `login`, from the outside.

#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "test code")]

mod access;
mod lifecycle;
mod limits;
mod login;
mod panics;
mod scale;
mod servers;
mod sessions;
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod tls;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use support::http::{Response, request};
use support::{Client, Era, Mock, PATIENCE, Process, Scratch, TOKEN, Value, json, wait_until};

const ALLOW_ALL: &str = "capabilities: [{ tool: echo, decision: allow }]\n\
    rules: { rate_limit: { per_tool_per_min: 1000000 } }";

/// A running `serve` with two workers.
struct Served {
    process: Process,
    url: String,
}

impl Served {
    fn start(scratch: &Scratch, flags: &[&str]) -> Self {
        let policy = (!flags.contains(&"--policy")).then(|| scratch.policy(ALLOW_ALL));
        let policy: Vec<_> = policy.iter().flat_map(|path| ["--policy", path]).collect();
        let (process, url) = scratch.serve(&[&["--workers", "2"], &*policy, flags].concat());
        Self { process, url }
    }

    fn one(scratch: &Scratch, mock: &Mock, flags: &[&str]) -> Self {
        let server = mock.server_args();
        Self::start(
            scratch,
            &[flags, &server.iter().map(String::as_str).collect::<Vec<_>>()].concat(),
        )
    }

    fn config(scratch: &Scratch, config: Value) -> Self {
        Self::start(scratch, &["--config", &scratch.config(config)])
    }

    fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    #[track_caller]
    fn client(&self, path: &str, era: Era) -> Client {
        Client::http(&self.at(path), TOKEN).open(era)
    }

    fn get(&self, path: &str) -> Response {
        request("GET", &self.at(path), &[("authorization", format!("Bearer {TOKEN}"))], "")
    }

    /// A request to `/mcp` with `client`'s headers, of which `changes` replace or, if empty, remove some.
    fn send(
        &self,
        method: &str,
        client: &Client,
        message: &Value,
        changes: &[(&'static str, &str)],
    ) -> Response {
        let mut headers = client.headers(message);
        headers.retain(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        headers.extend(
            changes
                .iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(name, value)| (*name, value.to_string())),
        );
        request(
            method,
            &self.at("/mcp"),
            &headers,
            if message.is_null() { String::new() } else { message.to_string() },
        )
    }

    #[track_caller]
    fn metric(&self, name: &str) -> f64 {
        let text = self.get("/metrics").text();
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("ravelin_{name} ")));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    }

    #[track_caller]
    fn wait_for_metric(&self, name: &str, value: f64) {
        wait_until(&format!("{name} to be {value}"), || self.metric(name) == value);
    }

    fn connect(&self) -> Wire {
        let stream = TcpStream::connect(self.url.strip_prefix("http://").unwrap()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Wire(BufReader::new(stream))
    }
}

/// One connection, for tests about connections.
struct Wire(BufReader<TcpStream>);

impl Wire {
    fn post(&mut self, path: &str, headers: &[(&str, String)], message: &Value) {
        let body = message.to_string();
        self.send(path, headers, &format!("content-length: {}\r\n\r\n{body}", body.len()));
    }

    /// A POST whose last header and body are given as they travel.
    fn send(&mut self, path: &str, headers: &[(&str, String)], rest: &str) {
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let text = format!("POST {path} HTTP/1.1\r\nhost: localhost\r\n{headers}{rest}");
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
    }

    /// The last message of the next response, whether that is JSON or a stream.
    fn answer(&mut self) -> Value {
        let head: Vec<_> =
            std::iter::repeat_with(|| self.line()).take_while(|line| !line.is_empty()).collect();
        if let Some(length) = head.iter().find_map(|line| line.strip_prefix("content-length: ")) {
            return serde_json::from_str(&self.take(length.parse().unwrap())).unwrap();
        }
        let mut events = String::new();
        loop {
            let length = usize::from_str_radix(&self.line(), 16).unwrap();
            events += &self.take(length + 2)[..length];
            if length == 0 {
                return serde_json::from_str(events.rsplit_once("data: ").unwrap().1).unwrap();
            }
        }
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    fn take(&mut self, length: usize) -> String {
        std::io::read_to_string(self.0.by_ref().take(length as u64)).unwrap()
    }
}

fn call(client: &Client, tool: &str, arguments: Value) -> Value {
    client.compose(1.into(), "tools/call", json!({ "name": tool, "arguments": arguments }))
}

/// A call that takes `steps`, and can report progress.
fn scripted(client: &Client, steps: Value) -> Value {
    let mut call = call(client, "get_scripted", json!({ "steps": steps }));
    call["params"]["_meta"]["progressToken"] = "p".into();
    call
}

fn shared(mock: &Mock) -> Value {
    let mut entry = mock.entry();
    entry["share"] = true.into();
    entry
}

#[track_caller]
fn last_message(response: &mut Response) -> Value {
    serde_json::from_str(&response.messages().last().unwrap()).unwrap()
}
