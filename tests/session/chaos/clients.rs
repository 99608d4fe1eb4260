//! What the clients do.

use ravelin::mux::{Binding, Received};
use ravelin::session::{Arrival, ClientKey, Route};
use serde_json::{Value, json};

use super::witness::{HIDDEN_TOOL, IMPOSTOR, mark, secret};
use super::{Caller, Chaos, MESSAGE_BYTES, OPEN_REQUESTS};
use crate::sim::*;

fn capabilities() -> Value {
    json!({ "elicitation": {}, "sampling": {}, "roots": {} })
}

impl Chaos<'_> {
    pub(super) fn client_arrives(&mut self, client: Caller) {
        self.clients.push(client);
        if client.era == Era::Legacy {
            let mut declared = capabilities();
            // Calls wait for the roots of a client that has some, which would slow every story.
            if !self.one_in(4) {
                declared.as_object_mut().unwrap().remove("roots");
            }
            self.send(client.key, initialize(declared));
            self.sim
                .client_sends(client.key, &notification("notifications/initialized", json!({})));
        }
    }

    /// A client of the shared server goes away, and another comes.
    pub(super) fn client_is_replaced(&mut self, old: Caller) {
        if old.is_merged {
            return;
        }
        let ((key, peer), shared) = (self.sim.new_client(), self.servers[2]);
        self.sim.board.with_session(shared, |session, _| session.attach(key, peer.clone()));
        self.sim.board.bind(key, peer, Binding::One(shared));
        self.clients.retain(|client| client.key != old.key);
        self.witness.cancelled.extend(self.witness.open.keys().filter(|it| it.client == old.key));
        self.sim.board.unbind(old.key);
        self.check();
        self.witness.open.retain(|route, _| route.client != old.key);
        self.witness.rounds.retain(|(client, ..)| *client != old.key);
        self.client_arrives(Caller { key, ..old });
    }

    pub(super) fn client_requests(&mut self, client: Caller) {
        let request = self.request(client);
        self.send(client.key, request);
    }

    /// More requests than it may have open, all in one read.
    pub(super) fn client_floods(&mut self, client: Caller) {
        let tool = self.pick(&["read_note", "write_note"]);
        let name = format!("{}{tool}", if client.is_merged { "notes__" } else { "" });
        for id in 0..OPEN_REQUESTS + 3 {
            let arguments = json!({ "mark": mark(stream(client.key, self.streams + 1)) });
            let call = request(id, "tools/call", json!({ "name": name, "arguments": arguments }));
            self.send(client.key, in_era(client.era, call));
        }
    }

    /// A request that must be refused, under its id where that can be found.
    pub(super) fn client_misspeaks(&mut self, client: Caller) {
        let call = in_era(client.era, call(1, HIDDEN_TOOL));
        let written = call.to_string();
        let frame = match self.number(4) {
            0 => written.replace(r#""name":"#, r#""name":"read_note","name":"#),
            1 => written.replace(r#""name":"#, r#""name":"read_note","Name":"#),
            2 => written.replace(HIDDEN_TOOL, &"x".repeat(MESSAGE_BYTES)),
            _ => written[..written.len() - 1 - self.number(20)].to_owned(),
        };
        self.send_as(client.key, call, &frame);
    }

    pub(super) fn client_answers(&mut self) {
        if self.witness.asked.is_empty() {
            return;
        }
        // Mostly the newest question; otherwise one that is late, or answered already.
        let back = if self.one_in(3) { self.number(self.witness.asked.len()) } else { 0 };
        let (asked, ask) = self.witness.asked.iter().nth_back(back).unwrap().clone();
        let client = if self.one_in(5) { self.pick(&self.clients.clone()).key } else { asked };
        let action = self.pick(&["accept", "accept", "decline"]);
        let note = if client == asked { "none" } else { IMPOSTOR };
        self.witness.consents += usize::from(client == asked && action == "accept");
        let answer = json!({ "action": action, "content": { "note": note }, "roots": [] });
        self.sim.client_sends(client, &reply(&ask, answer));
    }

    /// Sends a request again with the input that was required, sometimes twice or as another client.
    pub(super) fn client_continues(&mut self) {
        let Some((client, mut request, result)) = self.witness.rounds.pop() else { return };
        let keys = result["inputRequests"].as_object().into_iter().flatten().map(|(key, _)| key);
        request["params"]["inputResponses"] =
            keys.map(|key| (key.clone(), json!({ "action": "accept", "content": {} }))).collect();
        request["params"]["requestState"] = result["requestState"].clone();
        let is_the_gateways = result["requestState"] != "s";
        if is_the_gateways && self.one_in(4) {
            let other = self.pick(&self.clients.clone()).key;
            self.witness.consents += usize::from(other == client);
            self.send(other, request.clone());
        }
        self.witness.consents += 1;
        self.send(client, request);
    }

    pub(super) fn client_cancels(&mut self, client: ClientKey) {
        let id = self.pick(&[json!(1), json!("1"), json!(2)]);
        let open = self.witness.open.iter();
        let mut chosen: Vec<Route> = open
            .filter(|(route, request)| route.client == client && request["id"] == id)
            .map(|(route, _)| *route)
            .collect();
        chosen.sort_by_key(|route| route.stream.0);
        self.witness.cancelled.extend(&chosen);
        if self.one_in(2) {
            let notice = notification("notifications/cancelled", json!({ "requestId": id }));
            self.sim.client_sends(client, &notice);
        } else {
            chosen.iter().for_each(|route| self.sim.board.handle_hang_up(*route));
        }
        self.check();
        assert!(
            chosen.iter().all(|route| !self.witness.open.contains_key(route)),
            "a cancelled request's stream was left open"
        );
    }

    fn request(&mut self, client: Caller) -> Value {
        let id = self.pick(&[json!(1), json!("1"), json!(2), json!(3)]);
        let note = json!({ "uri": "note://a" });
        let (method, params) = match self.number(24) {
            0 | 1 => ("tools/list", json!({})),
            2 => (self.pick(&["resources/list", "prompts/list", "ping", "tasks/list"]), json!({})),
            3 => (
                self.pick(&["resources/read", "resources/subscribe", "resources/unsubscribe"]),
                note,
            ),
            4 => ("logging/setLevel", json!({ "level": self.pick(&["debug", "error"]) })),
            5 => {
                let wanted =
                    json!({ "toolsListChanged": true, "resourceSubscriptions": ["note://a"] });
                ("subscriptions/listen", json!({ "notifications": wanted }))
            }
            6 | 7 => {
                let tasks = [vec!["none".to_owned()], self.tasks.clone()].concat();
                let method = self.pick(&["tasks/get", "tasks/result", "tasks/cancel"]);
                let prefix = if client.is_merged { "notes__" } else { "" };
                (method, json!({ "taskId": format!("{prefix}{}", self.pick(&tasks)) }))
            }
            _ => ("tools/call", self.call(client)),
        };
        in_era(client.era, request(id, method, params))
    }

    fn call(&mut self, client: Caller) -> Value {
        let prefixes = ["own__", "far__", "notes__", "own__", "far__", "notes__", "gone__"];
        let prefix = if client.is_merged { self.pick(&prefixes) } else { "" };
        let tool = match self.number(8) {
            0..=3 => "read_note",
            4..=6 => "write_note",
            _ => self.pick(&[HIDDEN_TOOL, "unknown"]),
        };
        let mark = mark(stream(client.key, self.streams + 1));
        let arguments = json!({ "mark": mark, "text": self.one_in(10).then(secret) });
        json!({ "name": format!("{prefix}{tool}"), "arguments": arguments, "_meta": { "progressToken": 1 } })
    }

    fn send(&mut self, client: ClientKey, request: Value) {
        let frame = request.to_string();
        self.send_as(client, request, &frame);
    }

    /// What it leads to stays in the outbox, as it does while more frames of one read are judged.
    fn send_as(&mut self, client: ClientKey, request: Value, frame: &str) {
        self.streams += 1;
        let route = stream(client, self.streams);
        self.witness.open.insert(route, request);
        self.sim.board.refresh();
        self.sim.board.handle_client(route, Received::Bytes(frame.as_bytes()), Arrival::Stdio);
    }
}

fn in_era(era: Era, request: Value) -> Value {
    if era == Era::Modern { modern(request, capabilities()) } else { request }
}
