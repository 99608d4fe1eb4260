//! The rules on a call, with their readers of paths, hosts and shell commands: the verdict does not
//! depend on how the JSON is spelled, and an argument that must be refused is, whatever stands beside it.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use ravelin::engine::journal::Discard;
use ravelin::engine::{Client, Clock, Engine, Lexical, Scope, Server, Services, Unproxied};
use ravelin::frame::{OwnedFrame, Surrogates};
use ravelin::mcp::{Code, Message};
use ravelin::policy::Policy;
use ravelin::store::Store;
use serde_json::Value;

/// Nothing in it asks or counts, so that one input leaves nothing behind for the next.
const POLICY: &str = "extends: default
default_decision: allow
capabilities: [{ effect: execute, decision: allow }]
rules:
  rate_limit: { enabled: false }
  flow_guard: { enabled: false }
  resource_guard: { fs_allow: [/work], net_allow: ['*.example.com'] }";

thread_local! {
    static JUDGE: RefCell<(Engine, Arc<Policy>)> = RefCell::new(judge());
}

pub fn check(params: &[u8]) {
    let Ok(mut value @ Value::Object(_)) = serde_json::from_slice(params) else { return };
    let Some(refusal) = decide(params) else { return };
    let respelled = value.to_string().replace('/', "\\u002f");
    assert_eq!(decide(respelled.as_bytes()), Some(refusal), "its spelling changed the verdict");

    if let Some(arguments) = value["arguments"].as_object_mut() {
        arguments.insert("output_path".into(), "/srv/elsewhere.txt".into());
        assert_ne!(decide(value.to_string().as_bytes()), Some(None), "a path outside was allowed");
    }
}

/// The code of the refusal, if there is one. `None` for what is no call.
fn decide(params: &[u8]) -> Option<Option<Code>> {
    let request = [br#"{"jsonrpc":"2.0","id":0,"method":"tools/call","params":"#, params, b"}"];
    let frame = OwnedFrame::scan(request.concat(), Surrogates::Refuse).ok()?;
    let message = Message::parse(frame.root()).ok()?;
    JUDGE.with_borrow_mut(|(engine, policy)| {
        let scope = Scope {
            policy,
            client: &Client::named("a", "a"),
            server: &Server::named("a"),
            session: "a",
            job: None,
            roots: &["/work".into()],
            received: engine.now(),
            sweep: None,
        };
        let decided = engine.decide(&scope, message, Unproxied::default());
        Some(decided.refusal.map(|refusal| refusal.code))
    })
}

fn judge() -> (Engine, Arc<Policy>) {
    let engine = Engine::new(Services {
        clock: Box::new(Stopped(Instant::now())),
        resolver: Box::new(Lexical { home: Some("/home/a".into()) }),
        ledger: Box::new(Store::in_memory().expect("a store")),
        journal: Box::new(Discard::default()),
        shared: Arc::default(),
        protected: vec!["/work/state".into()],
    });
    (engine, Arc::new(Policy::parse(POLICY).expect("a valid policy")))
}

struct Stopped(Instant);

impl Clock for Stopped {
    fn now(&self) -> Instant {
        self.0
    }

    fn wall(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }
}
