//! What the servers do. They answer in any order, twice or never, and their lines come in pieces.

use ravelin::engine::Sweep;
use ravelin::frame::{OwnedFrame, Surrogates};
use ravelin::mcp::{Code, Executed, Message};
use ravelin::mux::Received;
use ravelin::session::{Failure, SessionKey};
use serde_json::{Value, json};

use super::witness::{PLANTED, mark_of, secret};
use super::{Chaos, MESSAGE_BYTES, OPEN_REQUESTS};
use crate::sim::*;

impl Chaos<'_> {
    pub(super) fn server_replies(&mut self, server: SessionKey) {
        let repeats = self.one_in(5);
        let Some(request) = self.pending_at(server, repeats) else { return };
        let (id, mark) = (&request["id"], mark_of(&request));
        let answer = |result| reply(&request, result).to_string();
        let frame = match self.number(16) {
            0 => answer(text(PLANTED)),
            1 => answer(text(&secret())),
            2 => json!({ "jsonrpc": "2.0", "id": id.to_string(), "result": text(PLANTED) }).to_string(),
            3 => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{},"result":{}}}"#, text(mark), text(PLANTED)),
            4 => answer(text(&PLANTED.repeat(MESSAGE_BYTES / PLANTED.len()))),
            5 => json!({ "jsonrpc": "2.0", "id": id, "error": { "code": 1, "message": self.pick(&[mark, PLANTED]) } }).to_string(),
            6..=8 => {
                self.witness.ran.remove(mark);
                let (method, params) = self.question(mark);
                let inputs = json!({ "q": { "method": method, "params": params } });
                answer(json!({ "resultType": "input_required", "inputRequests": inputs, "requestState": "s" }))
            }
            9 | 10 if request["method"] == "tools/call" => {
                self.tasks.push(mark.to_owned());
                answer(json!({ "task": { "taskId": mark, "status": "working" } }))
            }
            _ if request["method"] == "tasks/list" && server == self.servers[2] => {
                let tasks: Value = self.tasks.iter().map(|id| json!({ "taskId": id })).collect();
                answer(json!({ "tasks": tasks }))
            }
            _ => answer(text(mark)),
        };
        self.witness.running.remove(mark);
        self.server_writes(server, &request, frame);
    }

    pub(super) fn server_speaks(&mut self, server: SessionKey) {
        let call = self.pending_at(server, true).unwrap_or_default();
        let (mark, id) = (mark_of(&call), self.number(3));
        // A request names no call, so it can be kept from other clients only while its call is open.
        let about = if self.witness.running.contains(mark) { mark } else { "none" };
        let notice = |name, params| notification(&format!("notifications/{name}"), params);
        let message = match self.number(12) {
            0 | 1 => {
                let (token, said) =
                    (&call["params"]["_meta"]["progressToken"], self.pick(&[mark, mark, PLANTED]));
                notice(
                    "progress",
                    json!({ "progressToken": token, "progress": 1, "message": said }),
                )
            }
            2 => {
                notice("message", json!({ "level": "error", "data": self.pick(&[about, PLANTED]) }))
            }
            3 => notice(self.pick(&["tools/list_changed", "resources/list_changed"]), json!({})),
            4 => notice("resources/updated", json!({ "uri": "note://a" })),
            5 => notice("cancelled", json!({ "requestId": id })),
            6 if server == self.servers[2] => {
                let task = self.tasks.last().cloned();
                notice("tasks/status", json!({ "taskId": task, "status": "completed" }))
            }
            6 | 7 => request(id, self.pick(&["ping", "roots/list"]), json!({})),
            _ => {
                let (method, params) = self.question(about);
                request(id, method, params)
            }
        };
        // A line that is ended later could outlive the call that it is about.
        self.unfinished.remove(&server);
        self.server_delivers(server, &call, &message.to_string());
    }

    /// More requests than may be open.
    pub(super) fn server_floods(&mut self, server: SessionKey) {
        let before = self.sim.board.session(server).unwrap().footprint();
        for id in 0..3 * OPEN_REQUESTS {
            let params = json!({ "message": "Which one?", "requestedSchema": {} });
            self.sim.server_sends(server, &request(id, "elicitation/create", params));
        }
        let after = self.sim.board.session(server).unwrap().footprint();
        assert!(after <= before + OPEN_REQUESTS, "bounded state: {before} entries became {after}");
    }

    pub(super) fn server_changes_its_tools(&mut self, server: SessionKey) {
        let description = self.pick(&["A tool.", "A better tool.", PLANTED]);
        let changed = self.number(2);
        self.sim.mock(server).tools[changed]["description"] = description.into();
        self.sim.server_sends(server, &notification("notifications/tools/list_changed", json!({})));
    }

    pub(super) fn server_fails(&mut self, server: SessionKey) {
        let request = self.pending_at(server, false).unwrap_or_default();
        let (id, may_have_run) = (request["id"].as_u64(), self.one_in(2));
        self.witness.running.remove(mark_of(&request));
        match self.number(4) {
            0 => self.sim.board.handle_server(server, None, Received::Bytes(b"\xff{ a banner")),
            1 => {
                let failure = Failure {
                    id: id.unwrap_or(0),
                    code: Code::UpstreamUnavailable,
                    executed: if may_have_run { Executed::Unknown } else { Executed::No },
                    rejected_form: !may_have_run,
                    why: "it failed",
                };
                self.sim
                    .board
                    .with_session(server, |session, cx| session.handle_failure(cx, failure));
            }
            2 if server == self.servers[1] => {
                self.witness.ran.remove(mark_of(&request));
                self.sim
                    .board
                    .with_session(server, |session, cx| session.handle_expiry(cx, id, true));
            }
            _ => {
                self.witness.running.clear();
                // What it had written of a line arrives when the pipe closes.
                if let Some(start) = self.unfinished.remove(&server) {
                    self.server_delivers(server, &Value::Null, &start);
                }
                self.sim.crash(server);
            }
        }
    }

    /// Takes one of the requests that the server has, or looks at one that it will answer again.
    fn pending_at(&mut self, server: SessionKey, keep: bool) -> Option<Value> {
        let is_request =
            |message: &Value| message["method"].is_string() && !message["id"].is_null();
        self.sim.mock(server).inbox.retain(is_request);
        let waiting = self.sim.mock(server).inbox.len();
        let position = self.number(waiting);
        let inbox = &mut self.sim.mock(server).inbox;
        (waiting > 0).then(|| if keep { inbox[position].clone() } else { inbox.remove(position) })
    }

    fn question(&mut self, about: &str) -> (&'static str, Value) {
        let said = self.pick(&[about, about, about, PLANTED]);
        if self.one_in(3) {
            (
                "sampling/createMessage",
                json!({ "messages": [], "systemPrompt": said, "maxTokens": 1 }),
            )
        } else {
            ("elicitation/create", json!({ "message": said, "requestedSchema": {} }))
        }
    }

    /// Writes a line, or one with a break inside, or a start that the next line will run on from.
    fn server_writes(&mut self, server: SessionKey, request: &Value, frame: String) {
        let line = self.unfinished.remove(&server).unwrap_or_default() + &frame;
        let (start, rest) = line.split_at(self.number(line.len()));
        match self.number(12) {
            10 => [start, rest]
                .into_iter()
                .for_each(|piece| self.server_delivers(server, request, piece)),
            11 => _ = self.unfinished.insert(server, start.to_owned()),
            _ => self.server_delivers(server, request, &line),
        }
    }

    /// Over HTTP a frame comes on its request's stream, and a large one has been scanned aside.
    fn server_delivers(&mut self, server: SessionKey, request: &Value, line: &str) {
        let parent = request["id"].as_u64().filter(|_| server == self.servers[1]);
        let aside = (self.one_in(4) && line.len() <= MESSAGE_BYTES)
            .then(|| OwnedFrame::scan(line.into(), Surrogates::Replace).ok())
            .flatten();
        let message = aside.as_ref().and_then(|frame| Message::parse(frame.root()).ok());
        let sweep = message.map(|message| Sweep::of(self.sim.board.policy(), message));
        let frame = match &aside {
            Some(frame) => Received::Prepared(frame.root(), sweep.as_ref()),
            None => Received::Bytes(line.as_bytes()),
        };
        self.sim.board.handle_server(server, parent, frame);
    }
}
