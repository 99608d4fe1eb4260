//! `initialize` and `server/discover` for all servers at once.

use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};

use super::{Asker, Board, Errand, Mux};
use crate::frame::{Json, OwnedFrame, Splice, Surrogates};
use crate::mcp::{Era, Message, Method, Revision, compose, meta};
use crate::session::{Incoming, Parked, Route, SessionKey};

/// Instructions can be delivered only in the handshake, so it waits this long for them.
const PATIENCE: Duration = Duration::from_secs(2);

/// What one server has said of itself.
pub(super) enum State {
    Unasked,
    Asked(Instant),
    Failed,
    Known { capabilities: Value, instructions: Option<String> },
}

impl State {
    /// False only if the server is known to lack the capability.
    pub(super) fn may_offer(&self, capability: &str) -> bool {
        if let Self::Known { capabilities, .. } = self {
            capabilities.get(capability).is_some()
        } else {
            true
        }
    }
}

impl Mux {
    pub(super) fn take_greeting(&mut self, board: &mut Board<'_, '_>, request: Incoming<'_>) {
        let asked = request.message.param("protocolVersion").and_then(Json::as_str);
        let revision = match request.era {
            Era::Legacy => Revision::of_handshake(asked),
            Era::Modern => Revision::LATEST,
        };
        self.greetings.push((Asker::of(&request), revision));
        if request.era == Era::Legacy {
            self.hello = Some(request.park_as(without_tasks(request.message)));
            self.members.iter_mut().for_each(|member| member.greeting = State::Unasked);
            self.greet_newcomers(board);
        } else {
            let due = self.members.iter().filter(|member| member.starting_since().is_none());
            for session in due.map(|member| member.session).collect::<Vec<_>>() {
                let route = self.greeting_errand(session, board.cx.now);
                board.send(session, request.rerouted(route));
            }
        }
        self.settle_greetings(board);
    }

    /// Gives the legacy handshake to the servers that have not had it.
    pub(super) fn greet_newcomers(&mut self, board: &mut Board<'_, '_>) {
        let Some(hello) = self.hello.clone() else { return };
        let newcomers =
            self.members.iter().filter(|member| matches!(member.greeting, State::Unasked));
        for session in newcomers.map(|member| member.session).collect::<Vec<_>>() {
            let route = self.greeting_errand(session, board.cx.now);
            board.send_parked(
                session,
                Parked::own(
                    route,
                    Era::Legacy,
                    hello.id.clone(),
                    Method::Initialize,
                    hello.bytes.clone(),
                ),
            );
            if self.greetings.is_empty() {
                board.send_parked(
                    session,
                    Parked::own(
                        route,
                        Era::Legacy,
                        None,
                        Method::Initialized,
                        compose::notification(Method::Initialized, "{}"),
                    ),
                );
            }
        }
    }

    fn greeting_errand(&mut self, session: SessionKey, now: Instant) -> Route {
        if let Some(member) = self.member_mut(session) {
            member.greeting = State::Asked(now);
        }
        self.errand(session, Errand::Greeting)
    }

    /// A session's answer, which the engine has cleared.
    pub(super) fn note_greeting(
        &mut self,
        board: &mut Board<'_, '_>,
        session: SessionKey,
        reply: &[u8],
    ) {
        let frame = OwnedFrame::scan(reply.to_vec(), Surrogates::Replace).ok();
        let known = frame.as_ref().and_then(|frame| frame.root().get("result")).map(|result| {
            State::Known {
                capabilities: result.get("capabilities").map(Json::to_value).unwrap_or_default(),
                instructions: result
                    .str_at("instructions")
                    .filter(|text| !text.trim().is_empty())
                    .map(str::to_owned),
            }
        });
        if let Some(member) = self.member_mut(session) {
            member.greeting = known.unwrap_or(State::Failed);
        }
        self.settle_greetings(board);
    }

    pub(super) fn settle_greetings(&mut self, board: &mut Board<'_, '_>) {
        let mut starting = self.members.iter().filter_map(|member| member.starting_since());
        if self.greetings.is_empty() || starting.any(|since| board.cx.now < since + PATIENCE) {
            return;
        }
        for (asker, revision) in std::mem::take(&mut self.greetings) {
            asker.answer(board.cx, self.merged_greeting(revision));
        }
    }

    fn merged_greeting(&self, revision: Revision) -> Value {
        // A server that starts late may bring any of these.
        let declared = json!({
            "tools": { "listChanged": true },
            "prompts": { "listChanged": true },
            "resources": { "listChanged": true, "subscribe": true },
            "completions": {},
            "logging": {},
        });
        let mut capabilities = declared.as_object().cloned().unwrap_or_default();
        let (mut extensions, mut sections) = (Map::new(), Vec::new());
        for member in &self.members {
            let State::Known { capabilities: own, instructions } = &member.greeting else {
                continue;
            };
            capabilities.extend(own.get("tasks").map(|tasks| ("tasks".to_owned(), tasks.clone())));
            extensions.extend(
                own.get("extensions").and_then(Value::as_object).cloned().unwrap_or_default(),
            );
            let (name, prefix) = (&member.name, &member.prefix);
            sections.extend(
                instructions
                    .iter()
                    .map(|text| format!("## {name} (its tools start with {prefix}__)\n\n{text}")),
            );
        }
        // Other extensions have methods that cannot be routed by name.
        extensions.retain(|name, _| {
            matches!(name.as_str(), "io.modelcontextprotocol/tasks" | "io.modelcontextprotocol/ui")
        });
        capabilities
            .extend((!extensions.is_empty()).then(|| ("extensions".to_owned(), extensions.into())));
        let mut result = match revision.era() {
            Era::Legacy => {
                json!({ "protocolVersion": revision.name(), "capabilities": capabilities, "serverInfo": compose::own_info() })
            }
            Era::Modern => json!({
                "resultType": "complete",
                "supportedVersions": [revision.name()],
                "capabilities": capabilities,
                "ttlMs": 0,
                "cacheScope": "private",
                "_meta": { meta::SERVER_INFO: compose::own_info() },
            }),
        };
        if let Some(result) = result.as_object_mut().filter(|_| !sections.is_empty()) {
            result.insert("instructions".to_owned(), sections.join("\n\n").into());
        }
        result
    }
}

/// A client keeps its own tasks for what it takes to be one server, so each could list and read
/// the samplings and elicitations of the others.
fn without_tasks(hello: Message<'_>) -> Vec<u8> {
    let mut splice = Splice::default();
    if let Some(offer) = hello.param("capabilities").filter(|offer| offer.is_object()) {
        splice.retain_members(offer, |name, _| name != "tasks");
    }
    splice.apply(hello.root())
}
