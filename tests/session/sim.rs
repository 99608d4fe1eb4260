//! A switchboard with everything around it simulated. The `session` fuzz target uses it too.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use ravelin::engine::journal::{Digest, Entry, Journal, JournalError, Kind, Outcome, RecordId};
use ravelin::engine::{Client, Clock, Engine, Lexical, Scope, Server, Services};
use ravelin::mcp::meta;
use ravelin::mux::{Binding, Received, Switchboard};
use ravelin::policy::Policy;
use ravelin::session::{
    Action, Arrival, ClientKey, Delivery, Peer, Post, Route, SessionKey, Settings, Stream,
    Transport,
};
use ravelin::store::Store;
use serde_json::{Value, json};

pub const ALLOW_ALL: &str =
    "name: test\nextends: default\ndefault_decision: allow\nlimits: { request_timeout_s: 60 }\n";
pub const ASK_FOR_WRITES: &str =
    "name: test\nextends: default\napprovals: { wait_s: 30 }\nlimits: { request_timeout_s: 60 }\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Legacy,
    Modern,
}

/// What the audit trail has been handed.
#[derive(Default)]
pub struct Trail {
    pub committed_calls: Cell<usize>,
    pub is_full: Cell<bool>,
    buffered_calls: Cell<usize>,
    records: Cell<u64>,
}

struct Writer(Rc<Trail>);

impl Journal for Writer {
    fn append(&mut self, _: &Scope<'_>, entry: &Entry<'_>) -> RecordId {
        self.0.buffered_calls.update(|calls| {
            calls + usize::from(entry.kind == Kind::Call && entry.outcome == Outcome::Forwarded)
        });
        self.0.records.update(|records| records + 1);
        RecordId { number: self.0.records.get(), ..RecordId::default() }
    }

    fn commit(&mut self) -> Result<(), JournalError> {
        let calls = self.0.buffered_calls.take();
        if self.0.is_full.get() {
            return Err(std::io::Error::from(std::io::ErrorKind::StorageFull).into());
        }
        self.0.committed_calls.update(|committed| committed + calls);
        Ok(())
    }

    fn keyed_digest(&self, bytes: &[u8]) -> Digest {
        <sha2::Sha256 as sha2::Digest>::digest(bytes).into()
    }
}

struct VirtualClock(Rc<Cell<Instant>>);

impl Clock for VirtualClock {
    fn now(&self) -> Instant {
        self.0.get()
    }

    fn wall(&self) -> SystemTime {
        SystemTime::now()
    }
}

/// A server that does its own handshake and lists, and leaves everything else to the test.
pub struct Mock {
    pub era: Era,
    pub tools: Vec<Value>,
    pub resources: Vec<Value>,
    /// It answers nothing by itself.
    pub is_mute: bool,
    pub received: Vec<Value>,
    /// What it has not answered by itself, and the test has not taken.
    pub inbox: Vec<Value>,
    pub posts: Vec<Post>,
}

pub struct Delivered {
    pub route: Route,
    pub delivery: Delivery,
    pub message: Value,
}

pub struct Sim {
    pub board: Switchboard,
    pub trail: Rc<Trail>,
    pub mocks: HashMap<SessionKey, Mock>,
    pub delivered: Vec<Delivered>,
    pub calls_sent: usize,
    pub noise: RefCell<Vec<String>>,
    clock: Rc<Cell<Instant>>,
    clients: u64,
}

pub fn tool(name: &str) -> Value {
    json!({ "name": name, "description": "A tool.", "inputSchema": { "type": "object" } })
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

pub fn reply(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

pub fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

pub fn call(id: impl Into<Value>, tool: &str) -> Value {
    request(id, "tools/call", json!({ "name": tool, "arguments": {} }))
}

/// The same request as a modern client with these capabilities sends it.
pub fn modern(mut request: Value, capabilities: Value) -> Value {
    request["params"]["_meta"][meta::PROTOCOL_VERSION] = "2026-07-28".into();
    request["params"]["_meta"][meta::CLIENT_CAPABILITIES] = capabilities;
    request
}

pub fn initialize(capabilities: Value) -> Value {
    let params = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": { "name": "test", "version": "1" } });
    request("hello", "initialize", params)
}

impl Mock {
    fn answer(&self, request: &Value) -> Option<Value> {
        let capabilities =
            json!({ "tools": {}, "resources": { "subscribe": true }, "logging": {} });
        let info = json!({ "name": "mock", "version": "1.0" });
        let error = |code: i64| {
            Some(
                json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": "no" } }),
            )
        };
        let result = match (request["method"].as_str()?, self.era) {
            _ if self.is_mute => return None,
            ("initialize", Era::Legacy) => {
                json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info, "instructions": "Paths are absolute." })
            }
            ("server/discover", Era::Modern) => json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": capabilities,
                "ttlMs": 0, "cacheScope": "public", "_meta": { meta::SERVER_INFO: info },
            }),
            ("initialize", Era::Modern) => return error(-32022),
            ("server/discover", Era::Legacy) => return error(-32601),
            ("tools/list", _) => json!({ "tools": self.tools }),
            ("resources/list", _) => json!({ "resources": self.resources }),
            ("resources/templates/list", _) => json!({ "resourceTemplates": [] }),
            _ => return None,
        };
        Some(reply(request, result))
    }
}

impl Sim {
    pub fn new(policy: &str) -> Self {
        let (clock, trail) = (Rc::new(Cell::new(Instant::now())), Rc::new(Trail::default()));
        let engine = Engine::new(Services {
            clock: Box::new(VirtualClock(Rc::clone(&clock))),
            resolver: Box::new(Lexical::default()),
            ledger: Box::new(Store::in_memory().unwrap()),
            journal: Box::new(Writer(Rc::clone(&trail))),
            shared: Arc::default(),
            protected: Vec::new(),
        });
        let board = Switchboard::new(engine, Arc::new(Policy::parse(policy).unwrap()));
        Self {
            board,
            trail,
            mocks: HashMap::new(),
            delivered: Vec::new(),
            calls_sent: 0,
            noise: RefCell::default(),
            clock,
            clients: 0,
        }
    }

    pub fn new_client(&mut self) -> (ClientKey, Peer) {
        self.clients += 1;
        let name = format!("client{}", self.clients);
        (
            ClientKey(self.clients),
            Peer {
                client: Client::named(&name, &name),
                session: name.into(),
                may_approve: true,
                stateless: false,
            },
        )
    }

    pub fn add_server(
        &mut self,
        name: &str,
        era: Era,
        shared: bool,
        transport: Transport,
        (client, peer): &(ClientKey, Peer),
    ) -> SessionKey {
        let server = Server::command(Some(name), name, &[], "/work".as_ref());
        let settings = Settings {
            server,
            shared,
            transport,
            project: None,
            working_directory: "/work".into(),
            secret: [7; 32],
            tap: None,
        };
        let key = self.board.add_session(settings, *client, peer.clone());
        let tools = ["read_note", "write_note", "run_shell"].map(tool).into();
        let (resources, received, inbox, posts) = Default::default();
        self.mocks
            .insert(key, Mock { era, tools, resources, is_mute: false, received, inbox, posts });
        key
    }

    /// One client, connected to one server of its own.
    pub fn pair(&mut self, era: Era, transport: Transport) -> (ClientKey, SessionKey) {
        let client = self.new_client();
        let server = self.add_server("notes", era, false, transport, &client);
        self.board.bind(client.0, client.1, Binding::One(server));
        (client.0, server)
    }

    pub fn shared<const N: usize>(&mut self, era: Era) -> ([ClientKey; N], SessionKey) {
        let clients = [(); N].map(|()| self.new_client());
        let server = self.add_server("notes", era, true, Transport::Stdio, &clients[0]);
        for (client, peer) in &clients[1..] {
            self.board.with_session(server, |session, _| session.attach(*client, peer.clone()));
        }
        clients.iter().for_each(|(client, peer)| {
            self.board.bind(*client, peer.clone(), Binding::One(server))
        });
        (clients.map(|(client, _)| client), server)
    }

    pub fn merged<const N: usize>(
        &mut self,
        servers: [(&str, Era); N],
    ) -> (ClientKey, [SessionKey; N]) {
        let client = self.new_client();
        let sessions =
            servers.map(|(name, era)| self.add_server(name, era, false, Transport::Stdio, &client));
        self.board.bind(client.0, client.1, Binding::Merged(sessions.into()));
        (client.0, sessions)
    }

    /// Does the legacy handshake, and gives its result.
    pub fn handshake(&mut self, client: ClientKey, capabilities: Value) -> Value {
        self.client_sends(client, &initialize(capabilities));
        self.client_sends(
            client,
            &json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        );
        self.client_gets(client)["result"].take()
    }

    pub fn client_sends(&mut self, client: ClientKey, message: &impl ToString) {
        self.post(Route::general(client), message.to_string().as_bytes());
    }

    pub fn post(&mut self, route: Route, bytes: &[u8]) {
        self.board.refresh();
        self.board.handle_client(route, Received::Bytes(bytes), Arrival::Stdio);
        self.settle();
    }

    pub fn server_sends(&mut self, server: SessionKey, message: &impl ToString) {
        self.board.handle_server(server, None, Received::Bytes(message.to_string().as_bytes()));
        self.settle();
    }

    pub fn crash(&mut self, server: SessionKey) {
        self.board.with_session(server, |session, cx| {
            session.handle_lost(cx, "the server has exited with status 1")
        });
        self.settle();
    }

    /// Lets time pass, with a tick at its end.
    pub fn wait(&mut self, seconds: f64) {
        self.clock.update(|now| now + Duration::from_secs_f64(seconds));
        self.board.refresh();
        self.board.handle_tick();
        self.settle();
    }

    /// Runs until nothing is left to do. A livelock fails.
    pub fn settle(&mut self) {
        for _ in 0..2000 {
            let mut answers = Vec::new();
            self.board.drain(|action, bytes| match action {
                Action::Deliver { route, delivery, .. } => {
                    let message =
                        if delivery == Delivery::Accepted { Value::Null } else { one_line(bytes) };
                    self.delivered.push(Delivered { route, delivery, message });
                }
                Action::Send(server, post) => {
                    let (mock, message) = (self.mocks.get_mut(&server).unwrap(), one_line(bytes));
                    self.calls_sent += usize::from(message["method"] == "tools/call");
                    assert!(
                        self.calls_sent <= self.trail.committed_calls.get(),
                        "a call was sent before its record"
                    );
                    match mock.answer(&message) {
                        Some(answer) => answers.push((server, answer.to_string())),
                        None if message["method"] == "notifications/initialized" => {}
                        None => mock.inbox.push(message.clone()),
                    }
                    mock.received.push(message);
                    mock.posts.push(post);
                }
                Action::Noise(_) => {
                    self.noise.borrow_mut().push(String::from_utf8_lossy(bytes).into_owned())
                }
                _ => {}
            });
            if answers.is_empty() {
                return;
            }
            answers.iter().for_each(|(server, answer)| {
                self.board.handle_server(*server, None, Received::Bytes(answer.as_bytes()))
            });
        }
        panic!("the gateway and a server keep answering each other");
    }

    pub fn mock(&mut self, server: SessionKey) -> &mut Mock {
        self.mocks.get_mut(&server).unwrap()
    }

    /// Takes all that the client has been sent.
    pub fn client_inbox(&mut self, client: ClientKey) -> Vec<Value> {
        let own = self.delivered.extract_if(.., |delivered| delivered.route.client == client);
        own.map(|delivered| delivered.message).filter(|message| !message.is_null()).collect()
    }

    #[track_caller]
    pub fn client_gets(&mut self, client: ClientKey) -> Value {
        only(self.client_inbox(client))
    }

    #[track_caller]
    pub fn server_gets(&mut self, server: SessionKey) -> Value {
        only(std::mem::take(&mut self.mock(server).inbox))
    }

    /// The methods of all that the server has received.
    pub fn methods_at(&mut self, server: SessionKey) -> Vec<String> {
        self.mock(server)
            .received
            .iter()
            .filter_map(|message| message["method"].as_str())
            .map(str::to_owned)
            .collect()
    }
}

pub fn stream(client: ClientKey, number: u64) -> Route {
    Route { client, stream: Stream(number) }
}

fn one_line(bytes: &[u8]) -> Value {
    assert!(!bytes.contains(&b'\n') && !bytes.contains(&b'\r'), "a line break was forwarded");
    serde_json::from_slice(bytes)
        .unwrap_or_else(|error| panic!("{error}: {}", String::from_utf8_lossy(bytes)))
}

#[track_caller]
fn only(mut messages: Vec<Value>) -> Value {
    assert_eq!(messages.len(), 1, "{messages:#?}");
    messages.remove(0)
}
