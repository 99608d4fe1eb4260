//! Claude Code's PreToolUse hook.

use std::io::Read;

use serde_json::{Value, json};

use super::{Adapter, Answer, Once, Question};
use crate::policy::Decision;

/// The server that Claude Code's own tools belong to, in policies, stops and records.
pub const BUILT_IN_SERVER: &str = "claude_code";

pub fn decide(once: Once, input: impl Read) -> Answer {
    let mut question =
        once.read(input).and_then(|bytes| Question::from_payload(bytes, Adapter::ClaudeCode));
    let mut built_in = false;
    if let Ok(Question { context, .. }) = &mut question {
        built_in = context.server.is_none();
        context.server.get_or_insert_with(|| BUILT_IN_SERVER.to_owned());
        // A session is the only job that the hook knows of, and a stop of another job must pass it by.
        context.job_id.clone_from(&context.session_id);
    }
    once.decide_as(question, built_in)
}

/// What the hook prints. With no objection that is nothing, since `allow` would skip the user's own
/// permission prompt.
pub fn objection(answer: &Answer) -> Option<Value> {
    let (decision, reason) = match answer.verdict {
        Decision::Allow => return None,
        Decision::Deny => ("deny", answer.message.clone()?),
        // The user reads this one in a prompt that they can answer on the spot.
        Decision::RequireApproval => {
            let reasons: Vec<_> =
                answer.reasons.iter().map(|reason| reason.message.as_str()).collect();
            ("ask", format!("Ravelin asks because {}.", reasons.join(", and ")))
        }
    };
    let output = json!({ "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason });
    Some(json!({ "hookSpecificOutput": output }))
}
