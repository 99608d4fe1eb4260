//! `rate_limit`: calls for each tool and minute, calls for each session, and output for each session.
//!
//! Only calls that go through are counted, so a refused client is not kept out by its own retries.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::engine::case::Case;
use crate::engine::counters::Counters;
use crate::engine::outbound::Request;
use crate::engine::{Action, Finding};
use crate::mcp::Code;
use crate::policy::Rule;

const RULE: Rule = Rule::RateLimit;
const MINUTE: Duration = Duration::from_secs(60);
/// How long a session of short-lived processes lasts, since none of them sees it end.
const STORED_SESSION: Duration = Duration::from_secs(24 * 60 * 60);

/// Refuses before a person is asked about a call that could not run anyway.
pub(in crate::engine) fn check_totals(case: &mut Case<'_>, counters: &mut Counters) {
    let limits = &case.scope.policy.rules.rate_limit;
    if limits.per_session.is_none() && limits.output_bytes_per_session.is_none() {
        return;
    }
    let totals = counters.totals(&case.scope.client.run);
    if let Some(limit) = limits.per_session.filter(|limit| totals.calls.load(Relaxed) >= *limit) {
        out_of_calls(case, limit);
    } else if let Some(limit) =
        limits.output_bytes_per_session.filter(|limit| totals.output_bytes.load(Relaxed) >= *limit)
    {
        let why =
            format!("this session has had the {limit} bytes of output that the policy allows");
        exceeded(case, "output_bytes_per_session", why);
    }
}

/// Counts a call that every other rule lets through, or refuses it.
pub(in crate::engine) fn count_call(
    case: &mut Case<'_>,
    request: &Request<'_>,
    counters: &mut Counters,
) {
    let (scope, ledger, now) = (case.scope, case.ledger(), case.now());
    let limits = &scope.policy.rules.rate_limit;
    if !limits.enabled {
        return;
    }
    // Whoever asks for a decision names the server, and must gain nothing by naming another.
    let server = if request.unproxied.is_some() { "" } else { &scope.server.identity };
    let (run, tool) = (&*scope.client.run, case.tool.unwrap_or_default());
    let stored = request.unproxied.is_some_and(|how| how.short_lived);
    let fits_stored = |key: String, window, limit| {
        ledger.count(&key, 1, window).is_ok_and(|count| count <= limit)
    };

    let mut fits_minute = |limit: &u64| match stored {
        true => fits_stored(format!("minute {} {tool}", scope.client.id), MINUTE, *limit),
        false => counters.take((run, server, tool), *limit, now),
    };
    if let Some(limit) = limits.per_tool_per_min.filter(|limit| !fits_minute(limit))
        && exceeded(
            case,
            "per_tool_per_min",
            format!(
                "it has been called {limit} times in a minute, which is all that the policy allows; wait before calling it again"
            ),
        )
    {
        return;
    }
    let mut fits_session = |limit: &u64| match stored {
        true => fits_stored(format!("session {run}"), STORED_SESSION, *limit),
        false => counters.totals(run).calls.fetch_add(1, Relaxed) < *limit,
    };
    if let Some(limit) = limits.per_session.filter(|limit| !fits_session(limit)) {
        out_of_calls(case, limit);
    }
}

pub(in crate::engine) fn count_output(case: &Case<'_>, counters: &mut Counters) {
    if case.scope.policy.rules.rate_limit.output_bytes_per_session.is_some() && case.applies(RULE) {
        let bytes = case.message.body().map_or(0, |body| body.raw().len());
        counters.totals(&case.scope.client.run).output_bytes.fetch_add(bytes as u64, Relaxed);
    }
}

/// Reports a limit once, and says whether it applies to this call.
fn exceeded(case: &mut Case<'_>, setting: &str, why: String) -> bool {
    let is_reported =
        |case: &Case<'_>| case.findings.iter().any(|finding| finding.rule == Some(RULE));
    if !is_reported(case) {
        let finding =
            Finding::new(RULE, Action::Deny, why).code(Code::ToolBudgetExceeded).field(setting);
        case.report(finding.origin(case.setting(RULE, setting)));
    }
    is_reported(case)
}

fn out_of_calls(case: &mut Case<'_>, limit: u64) {
    let why = format!("this session has made the {limit} calls that the policy allows");
    exceeded(case, "per_session", why);
}
