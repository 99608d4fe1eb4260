//! Asking the client's user whether to allow a held request.

use std::collections::VecDeque;

use serde_json::json;

use super::rounds::{self, RESERVED};
use super::{ClientKey, Context, Incoming, Peer, Session};
use crate::engine::Held;
use crate::engine::ledger::{Answer, Remember, Span};
use crate::frame::Json;
use crate::mcp::Method;

/// The oldest unanswered question is forgotten for a new one; its request stays pending.
const MAX_QUESTIONS: usize = 256;
const ANY_ARGUMENTS: &str = "(any arguments)";

/// Questions put to modern clients, which answer by sending the request again.
#[derive(Default)]
pub(super) struct Questions(VecDeque<Question>);

struct Question {
    state: String,
    client: ClientKey,
    held: Box<Held>,
    /// The request's own `inputResponses` and `requestState`, which the retry will have replaced.
    displaced: [Option<Vec<u8>>; 2],
}

impl Questions {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}

/// The parameters of the elicitation. Accepting it untouched allows this call alone.
pub(super) fn form(held: &Held) -> String {
    let mut properties = json!({
        "answer": {
            "type": "string",
            "title": "Allow",
            "enum": ["once", "session", "always", "deny"],
            "enumNames": ["This call", "For this session", "Always, while the tool stays the same", "Deny"],
            "default": "once",
        },
    });
    if let Some(properties) = properties.as_object_mut().filter(|_| !held.arguments.is_empty()) {
        let choices: Vec<&str> =
            [ANY_ARGUMENTS].into_iter().chain(held.arguments.iter().map(String::as_str)).collect();
        let title = "If remembered, only with the same value of";
        properties.insert(
            "same".into(),
            json!({ "type": "string", "title": title, "enum": choices, "default": ANY_ARGUMENTS }),
        );
    }
    json!({ "message": held.question, "requestedSchema": { "type": "object", "properties": properties } }).to_string()
}

/// Records the answer in an elicitation's result, and says whether there was one. Declining is none:
/// clients decline without asking anybody, so the request stays open to other approvers.
pub(super) fn record_answer(
    cx: &mut Context<'_>,
    peer: &Peer,
    held: &Held,
    result: Option<Json<'_>>,
) -> bool {
    let Some(result) = result.filter(|result| result.str_at("action") == Some("accept")) else {
        return false;
    };
    let field = |name| result.dig(&["content", name]).filter(|value| !value.is_null());
    let remember = |span| {
        let same = field("same")
            .and_then(Json::as_str)
            .filter(|name| *name != ANY_ARGUMENTS)
            .map(str::to_owned);
        Answer::Remember(Remember { span, same: same.into_iter().collect(), all_clients: false })
    };
    let answer = match field("answer").map_or(Some("once"), Json::as_str) {
        Some("once") => Answer::Once,
        Some("session") => remember(Span::Session),
        Some("always") => remember(Span::Always),
        Some("deny") => Answer::Deny,
        _ => return false,
    };
    cx.engine.answer(&held.approval, &answer, &format!("elicitation:{}", peer.client.name)).is_ok()
}

impl Session {
    /// Answers a modern request with `input_required`. The state is unguessable and the key is
    /// reserved, so a server can neither put this question nor see its answer.
    pub(super) fn put_question(
        &mut self,
        cx: &mut Context<'_>,
        request: &Incoming<'_>,
        held: Box<Held>,
    ) {
        let state = self.rounds.new_state();
        let input = format!(
            r#""{RESERVED}approval":{{"method":"{}","params":{}}}"#,
            Method::Elicit.name(),
            form(&held)
        );
        rounds::require_input(cx, request.route, &request.id(), &input, &state, None);
        let displaced = rounds::MEMBERS
            .map(|member| request.message.param(member).map(|value| value.raw().to_vec()));
        self.questions.0.truncate(MAX_QUESTIONS - 1);
        self.questions.0.push_front(Question {
            state,
            client: request.route.client,
            held,
            displaced,
        });
    }

    /// Takes a retry that answers a question, and says whether it was one. It is judged afresh, so
    /// an approval covers it only if its arguments are the ones that were shown.
    pub(super) fn take_questioned(
        &mut self,
        cx: &mut Context<'_>,
        retry: &Incoming<'_>,
        state: &str,
    ) -> bool {
        let asked =
            self.questions.0.iter().position(|question| {
                question.state == state && question.client == retry.route.client
            });
        let Some(question) = asked.and_then(|position| self.questions.0.remove(position)) else {
            return false;
        };
        let result = retry
            .message
            .param("inputResponses")
            .and_then(|all| all.get(&format!("{RESERVED}approval")));
        record_answer(cx, &self.parties.member(question.client).peer, &question.held, result);
        let [responses, state] = question.displaced.each_ref().map(Option::as_deref);
        let mut parked = retry.park_as(rounds::with_round(&retry.message, responses, state));
        parked.history.questioned = true;
        self.resume(cx, parked);
        true
    }
}
