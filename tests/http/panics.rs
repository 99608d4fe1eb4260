//! A panic costs the session or the request that was in hand, fails closed, and leaves the process up.
//!
//! The gateway here is the library's, with an engine whose services have faults.

use std::cell::Cell;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use ravelin::decide::http::{Api, VerdictStatus};
use ravelin::engine::journal::{Digest, Discard, Entry, Journal, JournalError, Kind, RecordId};
use ravelin::engine::{Engine, Link, Resolver, Scope, Services};
use ravelin::gateway::machine::SystemClock;
use ravelin::gateway::{Gateway, Options, Servers, front, log};
use ravelin::store::Store;
use ravelin::transport::http::server::Token;

use crate::support::http::{Response, request};
use crate::support::{Client, Era, Mock, Process, Scratch, TOKEN, Value, json, text, tool};
use crate::{Served, call};

/// Panics on the path `/fault`.
struct FaultyDisk;

impl Resolver for FaultyDisk {
    fn home(&self) -> Option<&Path> {
        None
    }

    fn read_link(&self, path: &Path, _: &mut [u8]) -> Link {
        assert_ne!(path, Path::new("/fault"));
        Link::NotALink
    }
}

/// Panics on the result of `get_bad_result`, and on the two commits after a call of `get_bad_commit`.
#[derive(Default)]
struct FaultyJournal {
    ids: Discard,
    bad_commits: u32,
}

impl Journal for FaultyJournal {
    fn append(&mut self, scope: &Scope<'_>, entry: &Entry<'_>) -> RecordId {
        match (entry.kind, entry.tool) {
            (Kind::Result, Some("get_bad_result")) => panic!("a fault in the journal"),
            (Kind::Call, Some("get_bad_commit")) => self.bad_commits = 2,
            _ => {}
        }
        self.ids.append(scope, entry)
    }

    fn commit(&mut self) -> Result<(), JournalError> {
        let Some(left) = self.bad_commits.checked_sub(1) else { return Ok(()) };
        self.bad_commits = left;
        panic!("a fault in the journal");
    }

    fn keyed_digest(&self, bytes: &[u8]) -> Digest {
        self.ids.keyed_digest(bytes)
    }
}

fn faulty_engine() -> Engine {
    Engine::new(Services {
        clock: Box::new(SystemClock),
        resolver: Box::new(FaultyDisk),
        ledger: Box::new(Store::in_memory().unwrap()),
        journal: Box::new(FaultyJournal::default()),
        shared: Arc::default(),
        protected: Vec::new(),
    })
}

/// One worker, whose engine is replaced by its first request under `/v1/`.
#[test]
#[ignore = "the process that the other tests here start"]
fn faulty_gateway() {
    thread_local!(static IS_FAULTY: Cell<bool> = const { Cell::new(false) });
    let Some(config) = std::env::var_os("FAULTY_CONFIG") else { return };
    let _logs = log::start(log::Style::Text);
    let options = Options { servers: Servers::Config(config.into()), ..Options::default() };
    let api = Api::new(VerdictStatus::Strict, None, None);
    let settings = front::Settings {
        address: "127.0.0.1:0".parse().unwrap(),
        workers: 1,
        token: Some(Token::new(TOKEN)),
        tls: None,
        allowed_hosts: Vec::new(),
        allowed_origins: Vec::new(),
        limits: Default::default(),
        api: Box::new(move |hub, client, request| {
            if !IS_FAULTY.replace(true) {
                hub.with_engine(|engine, _| *engine = faulty_engine());
            }
            Box::pin(api.clone().handle(hub, client, request))
        }),
    };
    front::serve(Gateway::open(options).unwrap(), settings).unwrap();
}

fn start(scratch: &Scratch) -> (Served, Mock) {
    let tools = ["get_count", "get_bad_result", "get_bad_commit", "read_file"];
    let mock = scratch.mock("m", json!({ "tools": tools.map(|name| tool(name, "Reads.")) }));
    let config =
        scratch.config(json!({ "policy": scratch.policy(""), "servers": { "m": mock.entry() } }));
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--nocapture", "faulty_gateway"]).env("FAULTY_CONFIG", config);
    let process = Process::spawn(command.current_dir(scratch.path("work")));
    let served = Served { url: process.listening_url(), process };
    assert_eq!(evaluate(&served, "", &["/fine"]).status, 200);
    (served, mock)
}

fn evaluate(served: &Served, endpoint: &str, paths: &[&str]) -> Response {
    let line = |path: &&str| {
        format!("{}\n", json!({ "call": { "name": "read_file", "arguments": { "path": path } } }))
    };
    let headers =
        [("authorization", &*format!("Bearer {TOKEN}")), ("content-type", "application/json")];
    let url = served.at(&format!("/v1/evaluate{endpoint}"));
    request("POST", &url, &headers, paths.iter().map(line).collect::<String>())
}

fn count(client: &mut Client) -> String {
    text(&client.call("m__get_count", json!({}))).to_owned()
}

/// Makes a call in a new session. It must fail, and the session must be over.
fn assert_ends_its_session(served: &Served, tool: &str, arguments: Value) {
    let mut client = served.client("/mcp", Era::Legacy);
    assert_eq!(count(&mut client), "1");
    let message = call(&client, &format!("m__{tool}"), arguments);
    let answers: Vec<_> = served.send("POST", &client, &message, &[]).messages().collect();
    assert!(answers.iter().all(|answer| !answer.contains("\"result\"")), "{answers:?}");
    assert_eq!(served.send("POST", &client, &message, &[]).status, 404);
}

#[test]
fn a_panic_on_a_call_or_its_result_costs_that_session_alone() {
    let scratch = Scratch::new();
    let (served, mock) = start(&scratch);
    let mut bystander = served.client("/mcp", Era::Legacy);
    assert_eq!(count(&mut bystander), "1");
    assert_ends_its_session(&served, "read_file", json!({ "path": "/fault" }));
    assert_ends_its_session(&served, "get_bad_result", json!({}));
    assert_eq!(count(&mut bystander), "2");
    assert!(!mock.calls().contains(&"read_file".to_owned()));
    served.wait_for_metric("sessions", 1.0);
}

#[test]
fn a_call_whose_commit_panics_twice_is_never_sent_and_the_worker_goes_on() {
    let scratch = Scratch::new();
    let (served, mock) = start(&scratch);
    assert_ends_its_session(&served, "get_bad_commit", json!({}));
    assert_eq!(count(&mut served.client("/mcp", Era::Legacy)), "1");
    assert!(!mock.calls().contains(&"get_bad_commit".to_owned()));
}

#[test]
fn a_panic_in_the_decision_api_denies_that_call_alone() {
    let scratch = Scratch::new();
    let (served, _mock) = start(&scratch);
    let mut bystander = served.client("/mcp", Era::Legacy);
    assert_eq!(evaluate(&served, "", &["/fault"]).status, 403);

    let mut stream = evaluate(&served, "/stream", &["/fine", "/fault", "/fine"]);
    let verdict = |line: &str| line.parse::<Value>().unwrap()["verdict"].take();
    assert_eq!(stream.text().lines().map(verdict).collect::<Vec<_>>(), ["allow", "deny", "allow"]);
    assert_eq!(stream.status, 403);
    assert_eq!(count(&mut bystander), "1");
}
