//! A call and its result under the default policy: judged, and then also mediated.

use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion};
use ravelin::bench::sample::{Payload, Responder};
use ravelin::engine::journal::Discard;
use ravelin::engine::{Catalog, Client, Engine, Lexical, Scope, Server, Services, Verdict};
use ravelin::frame::{OwnedFrame, Surrogates};
use ravelin::gateway::machine::SystemClock;
use ravelin::mcp::Message;
use ravelin::mux::{Binding, Received, Switchboard};
use ravelin::policy::Policy;
use ravelin::session::{Action, Arrival, ClientKey, Peer, Route, SessionKey, Settings, Transport};
use ravelin::store::Store;

use crate::{SIZES, exchanges, reply, request, server};

const CLIENT: ClientKey = ClientKey(1);

fn parties() -> (Engine, Arc<Policy>, Client, Server) {
    let engine = Engine::new(Services {
        clock: Box::new(SystemClock),
        resolver: Box::new(Lexical::default()),
        ledger: Box::new(Store::in_memory().unwrap()),
        journal: Box::new(Discard::default()),
        shared: Arc::default(),
        protected: Vec::new(),
    });
    let policy =
        "name: bench\nextends: default\nrules: { rate_limit: { per_tool_per_min: 1000000000 } }";
    (
        engine,
        Arc::new(Policy::parse(policy).unwrap()),
        Client::named("bench", "run"),
        Server::command(None, "sample", &[], "/".as_ref()),
    )
}

pub fn engine(criterion: &mut Criterion) {
    let ((mut engine, policy, client, sample), mut catalog) = (parties(), Catalog::default());
    let mut judge = |(request, reply): &(OwnedFrame, OwnedFrame)| {
        let scope = Scope {
            policy: &policy,
            client: &client,
            server: &sample,
            session: "bench",
            job: None,
            roots: &[],
            received: engine.now(),
            sweep: None,
        };
        let (request, reply) =
            (Message::parse(request.root()).unwrap(), Message::parse(reply.root()).unwrap());
        let Verdict::Allow(_, ticket) = engine.client_request(&scope, &catalog, request, None)
        else {
            panic!("the request was not allowed")
        };
        assert!(matches!(
            engine.server_reply(&scope, &mut catalog, &ticket, reply),
            Verdict::Allow(..)
        ));
    };
    let scan = |bytes| OwnedFrame::scan(bytes, Surrogates::Refuse).unwrap();
    let list = request(1, "tools/list", "{}");
    judge(&(scan(list.clone()), scan(reply(&server(Payload::Mixed), &list))));

    for size in SIZES {
        let frames: Vec<_> = exchanges(Payload::Mixed, size)
            .into_iter()
            .map(|(call, result)| (scan(call), scan(result)))
            .collect();
        let mut frames = frames.iter().cycle();
        criterion
            .benchmark_group("engine")
            .bench_function(BenchmarkId::from_parameter(size), |bencher| {
                bencher.iter(|| judge(frames.next().unwrap()))
            });
    }
}

pub fn session(criterion: &mut Criterion) {
    let mut wire = Wire::new();
    wire.exchange(&request(1, "initialize", r#"{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}"#));
    wire.exchange(br#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
    for size in SIZES {
        let exchanges = exchanges(Payload::Mixed, size);
        let mut exchanges = exchanges.iter().cycle();
        let mut timed = |(call, result): &(Vec<u8>, Vec<u8>)| {
            let took = wire.exchange(call);
            assert!(wire.delivered == *result);
            took
        };
        criterion.benchmark_group("session").bench_function(
            BenchmarkId::from_parameter(size),
            |bencher| {
                bencher.iter_custom(|count| {
                    exchanges.by_ref().take(count as usize).map(&mut timed).sum()
                });
            },
        );
    }
}

/// A switchboard between one client and the sample server.
struct Wire {
    board: Switchboard,
    session: SessionKey,
    server: Responder,
    sent: Vec<u8>,
    answer: Vec<u8>,
    delivered: Vec<u8>,
}

impl Wire {
    fn new() -> Self {
        let (engine, policy, client, sample) = parties();
        let peer = Peer { client, session: "bench".into(), may_approve: false, stateless: false };
        let settings = Settings {
            server: sample,
            shared: false,
            transport: Transport::Stdio,
            project: None,
            working_directory: "/".into(),
            secret: [0; 32],
            tap: None,
        };
        let mut board = Switchboard::new(engine, policy);
        let session = board.add_session(settings, CLIENT, peer.clone());
        board.bind(CLIENT, peer, Binding::One(session));
        Self {
            board,
            session,
            server: server(Payload::Mixed),
            sent: Vec::new(),
            answer: Vec::new(),
            delivered: Vec::new(),
        }
    }

    /// Plays out all that follows from a client's message, and gives the time that was not the server's.
    fn exchange(&mut self, message: &[u8]) -> Duration {
        let (started, mut in_server) = (Instant::now(), Duration::ZERO);
        self.board.handle_client(Route::general(CLIENT), Received::Bytes(message), Arrival::Stdio);
        loop {
            self.sent.clear();
            self.board.commit();
            self.board.drain(|action, bytes| match action {
                Action::Send(..) => {
                    [bytes, b"\n"].iter().for_each(|part| self.sent.extend_from_slice(part))
                }
                Action::Deliver { .. } => bytes.clone_into(&mut self.delivered),
                _ => {}
            });
            if self.sent.is_empty() {
                return started.elapsed() - in_server;
            }
            for line in self.sent.split_inclusive(|&byte| byte == b'\n') {
                let asked = Instant::now();
                self.answer.clear();
                let answered = self.server.answer(line, &mut self.answer);
                in_server += asked.elapsed();
                if answered {
                    self.board.handle_server(self.session, None, Received::Bytes(&self.answer));
                }
            }
        }
    }
}
