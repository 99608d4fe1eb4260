//! Clients, servers and an operator that misbehave as a list of bytes dictates, under a witness.

mod clients;
mod servers;
mod witness;

use std::collections::HashMap;
use std::sync::Arc;

use ravelin::engine::ledger::Answer;
use ravelin::mux::Binding;
use ravelin::policy::{Decision, Policy};
use ravelin::session::{ClientKey, SessionKey, Transport};

use self::witness::Witness;
use crate::sim::*;

const OPEN_REQUESTS: usize = 8;
const MESSAGE_BYTES: usize = 8 << 10;
const TIMEOUT_S: f64 = 60.0;

struct Chaos<'a> {
    sim: Sim,
    witness: Witness,
    choices: std::slice::Iter<'a, u8>,
    clients: Vec<Caller>,
    /// The merged client's own on stdio, its own over HTTP, and the shared one.
    servers: [SessionKey; 3],
    /// The start of a line that a server has yet to end.
    unfinished: HashMap<SessionKey, String>,
    /// The ids of the tasks that servers have made, which are the marks of their calls.
    tasks: Vec<String>,
    streams: u64,
}

#[derive(Clone, Copy)]
struct Caller {
    key: ClientKey,
    era: Era,
    is_merged: bool,
}

pub fn run(choices: &[u8]) {
    let mut chaos = Chaos::new(choices);
    while chaos.choices.len() > 0 {
        chaos.step();
        chaos.check();
    }
    // Each stage of a request has the timeout, and a request passes through a few.
    chaos.sim.mocks.values_mut().for_each(|mock| mock.is_mute = true);
    for _ in 0..6 {
        chaos.sim.wait(TIMEOUT_S + 1.0);
        chaos.check();
    }
    chaos.witness.check_at_rest(&chaos.sim);
    chaos.sim.board.close("the test is over");
    chaos.check();
    chaos.witness.check_at_close();
}

fn policy(writes: Decision) -> String {
    format!(
        "name: test\nextends: default\ndefault_decision: {}\napprovals: {{ wait_s: 20 }}\n\
         methods: {{ sampling/createMessage: require_approval }}\n\
         limits: {{ request_timeout_s: {TIMEOUT_S}, open_requests: {OPEN_REQUESTS}, held_calls: 2, message_bytes: {MESSAGE_BYTES} }}",
        serde_json::json!(writes)
    )
}

impl<'a> Chaos<'a> {
    /// A shared server with three clients, of which one also has two servers of its own.
    fn new(choices: &'a [u8]) -> Self {
        let (mut sim, mut choices) = (Sim::new(&policy(Decision::RequireApproval)), choices.iter());
        let mut era =
            || if choices.next().is_some_and(|it| it % 2 == 1) { Era::Modern } else { Era::Legacy };
        let ([first, second], shared) = sim.shared(era());
        let third = sim.new_client();
        sim.board.with_session(shared, |session, _| session.attach(third.0, third.1.clone()));
        let own = sim.add_server("own", era(), false, Transport::Stdio, &third);
        let far = sim.add_server("far", era(), false, Transport::Http, &third);
        let servers = [own, far, shared];
        sim.board.bind(third.0, third.1, Binding::Merged(servers.into()));
        let callers = [first, second, third.0].map(|key| Caller {
            key,
            era: era(),
            is_merged: key == third.0,
        });
        let (clients, unfinished, tasks) = Default::default();
        let witness = Witness::new(Decision::RequireApproval);
        let mut chaos =
            Self { sim, witness, choices, clients, servers, unfinished, tasks, streams: 0 };
        callers.into_iter().for_each(|caller| chaos.client_arrives(caller));
        chaos
    }

    fn number(&mut self, below: usize) -> usize {
        usize::from(self.choices.next().copied().unwrap_or(0)) % below.max(1)
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.number(times) == times - 1
    }

    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.number(among.len())].clone()
    }

    fn step(&mut self) {
        let (server, client) = (self.pick(&self.servers.clone()), self.pick(&self.clients.clone()));
        match self.number(32) {
            0..=8 => self.client_requests(client),
            9..=14 => self.server_replies(server),
            15..=18 => self.server_speaks(server),
            19..=21 => self.client_answers(),
            22 => self.client_cancels(client.key),
            23 | 24 => self.client_continues(),
            25 => self.client_misspeaks(client),
            26 => self.server_fails(server),
            27 => {
                let seconds = self.pick(&[0.1, 0.5, 3.0, 25.0]);
                self.sim.wait(seconds);
            }
            28 => match self.number(4) {
                0 => self.client_floods(client),
                1 => self.server_floods(server),
                2 => self.server_changes_its_tools(server),
                _ => self.client_is_replaced(client),
            },
            _ => self.operator_acts(server),
        }
    }

    fn operator_acts(&mut self, server: SessionKey) {
        let rarely = self.one_in(4);
        match self.number(5) {
            0 => {
                let writes =
                    self.pick(&[Decision::Allow, Decision::RequireApproval, Decision::Deny]);
                self.witness.writes = writes;
                self.sim.board.set_policy(Arc::new(Policy::parse(&policy(writes)).unwrap()));
            }
            1 => self.sim.trail.is_full.set(rarely),
            2 => self.sim.mock(server).is_mute = rarely,
            _ => {
                let Some(id) = self.witness.approvals.pop() else { return };
                let answer = if rarely { Answer::Deny } else { Answer::Once };
                let is_taken = self.sim.board.engine.answer(&id, &answer, "test").is_ok();
                self.witness.consents += usize::from(is_taken && !rarely);
            }
        }
        self.sim.wait(0.1);
    }

    fn check(&mut self) {
        self.sim.settle();
        self.witness.check(&mut self.sim, &self.clients);
    }
}
