//! The panels above the list of records.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{charts, text};
use crate::audit::{Tally, Verification};
use crate::engine::ledger::{self, Entry, INSTRUCTIONS, Standing};
use crate::frame::printable;
use crate::report::status::{Status, Topic, describe};
use crate::report::summary::Summary;
use crate::report::words::{counted, local_time, name_of, number};
use crate::store::{Home, Store};

/// `basis` says which records `summary` covers.
pub fn overview(
    home: &Home,
    status: &Status,
    summary: &Summary,
    totals: Tally,
    basis: &str,
) -> Markup {
    let Tally { ran, blocked, held, flagged, would_block, .. } = totals;
    let figures = [
        ("allowed", "Calls that ran", ran),
        ("flagged", "Flagged", flagged),
        ("held", "Held for approval", held),
        ("would-block", "Would be blocked", would_block),
        ("blocked", "Blocked", blocked),
    ];
    html! {
        div.figures {
            @for (class, label, count) in figures {
                div class={ "card figure " (class) } { span { (label) } b { (number(count)) } }
            }
        }
        (attention(status))
        div.columns {
            (card("Verdicts", basis, html! { div.padded { (charts::timeline(&summary.timeline)) } }))
            (card("Time to judge a call", "with its result", html! { div.padded { (charts::latency(&summary.evaluation)) } }))
            (card("Findings by threat", "records", findings(summary)))
            (card("Evidence chain", "", chain(status)))
        }
        (card("Servers and tools", "", servers(home, status, summary)))
    }
}

fn card(title: &str, note: &str, content: Markup) -> Markup {
    html! { section.card { header { h2 { (title) } span.muted { (note) } } (content) } }
}

pub(super) fn nothing(message: &str) -> Markup {
    html! { p.nothing { (message) } }
}

fn attention(status: &Status) -> Markup {
    let concerns: Vec<_> =
        status.attention.iter().filter(|concern| concern.kind < Topic::Blocked).collect();
    let list = html! {
        ul.concerns {
            @for concern in concerns.iter().take(MAX_CONCERNS) {
                li {
                    @let class = if matches!(concern.kind, Topic::Pending | Topic::Changed) { "held" } else { "blocked" };
                    span class={ "badge " (class) } { (name_of(concern.kind)) }
                    (text(&concern.message))
                    code { (text(&concern.next)) }
                }
            }
        }
    };
    let note = format!("{} of {}", concerns.len().min(MAX_CONCERNS), concerns.len());
    html! { @if !concerns.is_empty() { (card("Needs attention", &note, list)) } }
}

fn findings(summary: &Summary) -> Markup {
    let mut rules: Vec<_> = summary.findings.iter().collect();
    rules.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let Some(&(_, most)) = rules.first() else { return nothing("No rule has found anything.") };
    html! {
        table.findings {
            @for (rule, count) in rules {
                tr title=(rule.summary()) {
                    td { @if let Some(threat) = rule.threat() { span.tag { (threat) } } }
                    td { code { (rule) } }
                    td.wide { progress max=(most) value=(count) {} }
                    td.number { (number(*count)) }
                }
            }
        }
    }
}

fn chain(status: &Status) -> Markup {
    let trail = &status.trail;
    html! {
        dl.padded {
            dt { "Heads" }
            dd {
                @match trail.suspect.len() as u64 {
                    0 if trail.chains == 0 => "none yet",
                    0 => span.badge.allowed { "signed and reached" },
                    bad => span.badge.blocked { (counted(bad, "chain")) " damaged" },
                }
            }
            dt { "Size" } dd { (bytesize::ByteSize(trail.bytes)) " in " (counted(trail.chains, "chain")) }
            @if let Some(time) = trail.last_signed { dt { "Last signed" } dd { (local_time(time)) } }
            dt { "Not yet signed" } dd { (counted(trail.unsigned, "record")) }
            dt { "Lost in gaps" } dd { (counted(status.counts.lost, "record")) }
            @if let Some(key) = trail.public_key { dt { "Public key" } dd { code { (key) } } }
        }
    }
}

pub fn verification(found: &Verification) -> Markup {
    html! {
        p {
            @if found.ok { span.badge.allowed { "verified" } } @else { span.badge.blocked { "failed" } }
            " " (counted(found.records, "record")) " in " (counted(found.chains, "chain"))
        }
        @for problem in &found.problems { p { (text(&problem.to_string())) } }
        @for note in found.notes.iter().take(MAX_CONCERNS) { p.muted { (note) } }
    }
}

/// What the registry and the records know of one tool.
#[derive(Default)]
struct Tool<'a> {
    entries: Vec<&'a Entry>,
    tally: Tally,
}

fn servers(home: &Home, status: &Status, summary: &Summary) -> Markup {
    let mut servers = BTreeMap::<&str, BTreeMap<&str, Tool<'_>>>::new();
    for entry in status.tools.iter().filter(|entry| entry.tool != INSTRUCTIONS || is_notable(entry))
    {
        servers
            .entry(&entry.server)
            .or_default()
            .entry(entry.label())
            .or_default()
            .entries
            .push(entry);
    }
    for (server, tools) in &summary.tools {
        for (tool, tally) in tools {
            servers.entry(server).or_default().entry(tool).or_default().tally = *tally;
        }
    }
    let store = Store::open(home).ok();
    html! {
        @for gateway in &status.gateways { p.gateway { span.live {} (text(&describe(gateway))) } }
        @if servers.is_empty() { (nothing("No server has been seen yet.")) }
        @for (name, tools) in &servers { (server(name, tools, store.as_ref())) }
    }
}

fn server(name: &str, tools: &BTreeMap<&str, Tool<'_>>, store: Option<&Store>) -> Markup {
    let notable = |tool: &Tool<'_>| tool.entries.iter().any(|entry| is_notable(entry));
    let mut rows: Vec<_> = tools.iter().collect();
    rows.sort_by_key(|(_, tool)| {
        std::cmp::Reverse((notable(tool), tool.tally.blocked, tool.tally.ran))
    });
    let to_review = tools.values().filter(|tool| notable(tool)).count() as u64;
    html! {
        details.server data-key={ "server " (printable(name)) } {
            summary {
                b { (text(if name.is_empty() { "(no server named)" } else { name })) }
                span.muted { (counted(tools.len() as u64, "tool")) ", " (counted(tools.values().map(|tool| tool.tally.ran).sum(), "call")) }
                @if to_review > 0 { span.badge.held { (to_review) " to review" } }
            }
            table {
                tr { th { "Tool" } th { "Pin" } @for title in ["Ran", "Flagged", "Held", "Blocked"] { th.number { (title) } } }
                @for (name, tool) in rows.into_iter().take(MAX_TOOLS) {
                    tr {
                        td { code { (text(name)) } }
                        td { @for entry in &tool.entries { (standing(entry)) } }
                        @for count in [tool.tally.ran, tool.tally.flagged, tool.tally.held, tool.tally.blocked] { td.number { (number(count)) } }
                    }
                    @for entry in tool.entries.iter().filter(|entry| entry.state.is_change() || entry.is_suspect()) {
                        tr.review { td colspan="6" { (review(entry, store)) } }
                    }
                }
            }
        }
    }
}

fn is_notable(entry: &Entry) -> bool {
    entry.is_suspect() || entry.state.is_change()
}

fn standing(entry: &Entry) -> Markup {
    match entry.state {
        Standing::Blocked => html! { span.badge.blocked { "blocked" } },
        _ if entry.is_suspect() => html! { span.badge.blocked { "withheld" } },
        Standing::Approved => html! { span.badge.allowed { "approved" } },
        Standing::Observed => html! { span.tag { "observed" } },
        Standing::Changed | Standing::Added => html! { span.badge.held { "changed" } },
    }
}

/// A tool's findings, and how it differs from its pin.
fn review(entry: &Entry, store: Option<&Store>) -> Markup {
    let diff = store
        .filter(|_| entry.state.is_change())
        .and_then(|store| ledger::changes(store, entry).ok());
    html! {
        @for flag in &entry.findings {
            p { code { (flag.rule) } " " (text(&flag.reason)) " in " code { (text(&flag.field)) } }
            pre { (text(&flag.excerpt)) }
        }
        @if let Some(diff) = diff {
            pre.diff {
                @for line in diff.lines().take(MAX_DIFF_LINES) {
                    @if line.starts_with('+') { ins { (text(line)) } } @else { del { (text(line)) } }
                }
                @if diff.lines().nth(MAX_DIFF_LINES).is_some() { "… `ravelin tools diff` shows the rest" }
            }
        }
    }
}

const MAX_CONCERNS: usize = 12;
/// For each server, those that need review and the busiest first.
const MAX_TOOLS: usize = 200;
const MAX_DIFF_LINES: usize = 80;
