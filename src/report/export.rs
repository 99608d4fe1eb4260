//! The trail as text, JSON and SARIF. All are streamed, so their size is not limited by memory.

use std::io::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::sarif::{self, Item, Level};
use super::summary::{Class, Summary};
use super::words::counted;
use super::{Error, Filter};
use crate::audit::{Order, Reason, Record, Trail};
use crate::engine::Action;
use crate::engine::journal::Kind;
use crate::frame::printable;

/// One line for each record, oldest first.
pub fn write_text(trail: &Trail, filter: &Filter, mut out: impl Write) -> Result<(), Error> {
    let (zone, mut count) = (TimeZone::system(), 0);
    let unreadable = filter.each(trail, |record| {
        count += 1;
        let why = record.rules.first().map(|reason| format!("  {}: {}", reason.name(), reason.why));
        let times = record.count.map(|count| format!("  ({count} times)"));
        let (subject, Record { id, client, session, .. }) = (record.subject(), &*record);
        let who = match (record.kind, &record.approver) {
            (Kind::Change, Some(approver)) => approver.clone(),
            _ => format!("{client} ({session})"),
        };
        let what =
            format!("{who}  {subject}{}{}", why.unwrap_or_default(), times.unwrap_or_default());
        let time = zone.to_datetime(record.time);
        writeln!(out, "{time:.0}  {id}  {:<11}  {}", Class::label_of(&record), printable(&what))
    })?;
    writeln!(out, "{}", counted(count, "record"))?;
    if unreadable > 0 {
        writeln!(
            out,
            "{} could not be read; run `ravelin audit verify`",
            counted(unreadable, "line")
        )?;
    }
    Ok(out.flush()?)
}

/// One object with `filter`, `records` (one a line, oldest first) and `summary`.
pub fn write_json(trail: &Trail, filter: &Filter, mut out: impl Write) -> Result<(), Error> {
    write!(
        out,
        r#"{{"format":1,"generated":"{:.0}","filter":{},"records":["#,
        Timestamp::now(),
        json!(filter)
    )?;
    let mut summary = Summary::new();
    let unreadable = filter.each(trail, |record| {
        out.write_all(if summary.records == 0 { b"\n" } else { b",\n" })?;
        summary.add(&record);
        Ok(serde_json::to_writer(&mut out, &record)?)
    })?;
    writeln!(out, "\n],\"unreadable_lines\":{unreadable},\"summary\":{:#}}}", summary.to_json())?;
    Ok(out.flush()?)
}

/// One result for each finding.
pub fn write_sarif(trail: &Trail, filter: &Filter, out: impl Write) -> Result<(), Error> {
    let mut failure = None;
    let mut records = trail.records(Order::OldestFirst, filter.since)?;
    let items = records
        .by_ref()
        .map_while(|record| record.map_err(|error| failure = Some(error)).ok())
        .filter(|record| !record.rules.is_empty() && filter.matches(record))
        .flat_map(|record| {
            let reasons = record
                .rules
                .iter()
                .filter(|reason| filter.rule.is_none() || filter.rule == reason.rule);
            reasons.map(|reason| item(trail, &record, reason)).collect::<Vec<_>>()
        });
    sarif::write(out, items)?;
    failure.map_or_else(|| Error::unless_whole(records.unreadable()), |error| Err(error.into()))
}

fn item(trail: &Trail, record: &Record, reason: &Reason) -> Item {
    let policy_line = reason.policy_line.as_deref().filter(|place| !place.starts_with("bundled:"));
    let policy_line = policy_line.and_then(|place| place.rsplit_once(':'));
    Item {
        rule: reason.rule,
        level: match reason.action {
            Action::Deny | Action::Drop => Level::Error,
            Action::Ask | Action::Mask => Level::Warning,
            Action::Flag => Level::Note,
        },
        message: format!("{}: {}", record.subject(), reason.why),
        // Code scanning services want a file for every result.
        file: Some(policy_line.map_or_else(
            || (trail.segments_folder(), None),
            |(file, line)| (file.into(), line.parse().ok()),
        )),
        subject: record.subject(),
        properties: json!({
            "record": record.id, "time": record.time, "client": record.client, "session": record.session,
            "mode": record.mode, "verdict": record.verdict, "outcome": record.outcome, "code": reason.code,
            "threat": reason.threat, "provenance": reason.provenance, "field": reason.field, "evidence": reason.evidence,
        }),
    }
}
