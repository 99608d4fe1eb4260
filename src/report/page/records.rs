//! The list of records, each of which opens to its detail.

use maud::{Markup, html};
use serde_json::Value;
use serde_json::value::to_raw_value;

use super::charts::style;
use super::panels::nothing;
use super::text;
use crate::audit::{Reason, Record};
use crate::engine::journal::Kind;
use crate::frame::printable_lines;
use crate::report::fix::Fix;
use crate::report::summary::Class;
use crate::report::words::{counted, local, name_of, nanoseconds};

/// Cuts arguments that are too long for a page.
pub fn without_bulk(mut record: Record) -> Record {
    if let Some(json) =
        record.arguments.as_ref().map(|json| json.get()).filter(|json| json.len() > MAX_ARGUMENTS)
    {
        record.arguments =
            to_raw_value(&format!("{}…", json.split_at(json.floor_char_boundary(MAX_ARGUMENTS)).0))
                .ok();
    }
    record
}

pub fn list(records: &[Record]) -> Markup {
    html! {
        @if records.is_empty() { (nothing("No record matches.")) }
        @for record in records {
            details.record data-key=(record.id) {
                summary { (row(record)) }
                div.detail { (facts(record)) div { (arguments(record)) @for reason in &record.rules { (finding(record, reason)) } } }
            }
        }
    }
}

fn row(record: &Record) -> Markup {
    let (class, label) = (Class::of(record), Class::label_of(record));
    let note = match (record.kind, record.count, record.rules.first()) {
        (Kind::Gap, Some(count), _) => format!("{} could not be written", counted(count, "record")),
        (_, Some(count), _) => format!("repeated {}", counted(count, "more time")),
        (_, _, Some(reason)) => reason.why.clone(),
        _ => String::new(),
    };
    html! {
        time datetime=(record.time) { (local(record.time, "%b %d %H:%M:%S")) }
        span { span class={ "badge " (style(class)) } { (label) } }
        code { (text(&record.subject())) }
        span { (text(&record.client)) }
        span.muted { (text(&note)) }
        span.number.muted { @if record.evaluation_ns > 0 { (nanoseconds(record.evaluation_ns)) } }
    }
}

fn facts(record: &Record) -> Markup {
    let skipped: Vec<_> = record.not_inspected.iter().map(|rule| rule.name()).collect();
    let facts = [
        ("Record", Some(record.id.to_string())),
        ("Verdict", Some(name_of(record.verdict))),
        ("Outcome", Some(name_of(record.outcome))),
        ("Inspection", Some(name_of(record.inspection))),
        ("Not inspected by", Some(skipped.join(", "))),
        ("Mode", record.mode.map(name_of)),
        ("Effect", record.effect.map(name_of)),
        ("Client", record.client_id.clone()),
        ("Session", Some(record.session.clone())),
        ("Job", record.job.clone()),
        ("Server version", record.server_version.clone()),
        ("Approval", record.approval.clone()),
        ("Approver", record.approver.clone()),
        ("Repeats", record.repeats.map(|id| id.to_string())),
        ("Answered in", record.duration_us.map(|micros| nanoseconds(micros.saturating_mul(1000)))),
        ("Result", record.result_bytes.map(|bytes| counted(bytes, "byte"))),
        ("Result digest", record.result_digest.clone()),
        ("Arguments digest", record.arguments_digest.clone()),
        ("Definition", record.definition.clone()),
        ("Policy", record.policy.clone()),
    ];
    html! {
        dl {
            @for (name, value) in facts {
                @if let Some(value) = value.filter(|value| !value.is_empty()) { dt { (name) } dd { (text(&value)) } }
            }
        }
    }
}

fn arguments(record: &Record) -> Markup {
    let pretty = |json: &str| {
        serde_json::from_str::<Value>(json)
            .map_or_else(|_| json.to_owned(), |value| format!("{value:#}"))
    };
    html! {
        @if let Some(json) = &record.arguments { h3 { "Arguments" } pre { (printable_lines(&pretty(json.get()))) } }
    }
}

fn finding(record: &Record, reason: &Reason) -> Markup {
    let fix = Fix::of(record, reason);
    html! {
        h3 {
            (reason.name())
            @if let Some(threat) = &reason.threat { span.tag { (text(threat)) } }
            span.tag { (name_of(reason.provenance)) }
        }
        p {
            (text(&reason.why))
            @if !reason.field.is_empty() { " in " code { (text(&reason.field)) } }
            @if let Some(line) = &reason.policy_line { span.muted { " (" (text(line)) ")" } }
        }
        @if !reason.evidence.is_empty() { pre { (text(&reason.evidence)) } }
        p.muted { (fix.advice) }
        @for step in fix.command.iter().chain(&fix.policy) { pre { (printable_lines(step)) } }
    }
}

const MAX_ARGUMENTS: usize = 16 << 10;
