//! Choosing records.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};
use regex::{Regex, RegexBuilder};
use serde::{Serialize, Serializer};

use crate::audit::{Order, Record, Trail};
use crate::engine::journal::Kind;
use crate::policy::{Decision, Rule};

// A record must meet every condition that is set.
#[derive(Clone, Debug, Default, Serialize, clap::Args)]
pub struct Filter {
    /// From this time on: 2026-03-01, 2026-03-01T09:30:00Z, or an age such as 90m or 7d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Timestamp>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub until: Option<Timestamp>,
    /// Only this session
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Only this server, by name or identity
    #[arg(long, value_name = "NAME")]
    pub server: Option<String>,
    /// Only this tool
    #[arg(long, value_name = "NAME")]
    pub tool: Option<String>,
    /// Only this client, by name or id
    #[arg(long, value_name = "NAME")]
    pub client: Option<String>,
    /// Only records with a finding of this rule, by name or threat code
    #[arg(long, value_parser = parse_rule)]
    pub rule: Option<Rule>,
    /// Only this verdict: allow, require_approval or deny
    #[arg(long, value_parser = parse_verdict)]
    pub verdict: Option<Decision>,
    /// Only records that contain this text, in any case
    #[arg(long, value_parser = Text::new)]
    pub text: Option<Text>,
}

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error("expected a date (2026-03-01), a time (2026-03-01T09:30:00Z) or an age (90m, 7d)")]
    Time,
    #[error("there is no such rule; `ravelin rules` lists them")]
    Rule,
    #[error("expected allow, require_approval or deny")]
    Verdict,
    #[error("the text to look for is too long")]
    Text,
}

impl Filter {
    /// Visits the records that match, oldest first, and gives the number of unreadable lines.
    pub(super) fn each(
        &self,
        trail: &Trail,
        mut visit: impl FnMut(Box<Record>) -> std::io::Result<()>,
    ) -> Result<u64, super::Error> {
        let mut records = trail.records(Order::OldestFirst, self.since)?;
        for record in records.by_ref() {
            let record = record?;
            if self.matches(&record) {
                visit(record)?;
            }
        }
        Ok(records.unreadable())
    }

    pub fn matches(&self, record: &Record) -> bool {
        let is = |wanted: &Option<String>, name: &str, id: &Option<String>| {
            wanted.as_deref().is_none_or(|wanted| wanted == name) || wanted == id
        };
        self.since.is_none_or(|since| record.time >= since)
            && self.until.is_none_or(|until| record.time <= until)
            && is(&self.session, &record.session, &None)
            && is(&self.server, &record.server, &record.server_id)
            && is(&self.client, &record.client, &record.client_id)
            && (self.tool.is_none() || self.tool == record.tool)
            && (self.rule.is_none() || record.rules.iter().any(|reason| reason.rule == self.rule))
            && self.verdict.is_none_or(|it| it == record.verdict && record.kind != Kind::Change)
            && self.text.as_ref().is_none_or(|text| text.occurs_in(record))
    }
}

/// Literal text to look for.
#[derive(Clone, Debug)]
pub struct Text {
    given: String,
    pattern: Regex,
}

impl Text {
    pub fn new(given: &str) -> Result<Self, FilterError> {
        // Arguments are kept as JSON, where a quote or a backslash is escaped.
        let quoted = crate::frame::quoted(given);
        let escaped = quoted.get(1..quoted.len() - 1).unwrap_or(given);
        let either = format!("{}|{}", regex::escape(given), regex::escape(escaped));
        let pattern = RegexBuilder::new(&either)
            .case_insensitive(true)
            .build()
            .map_err(|_| FilterError::Text)?;
        Ok(Self { given: given.to_owned(), pattern })
    }

    fn occurs_in(&self, record: &Record) -> bool {
        let names =
            [&record.server, &record.method, &record.client, &record.session].map(String::as_str);
        let optional =
            [&record.tool, &record.job, &record.approval, &record.approver].map(Option::as_deref);
        let arguments = record.arguments.as_ref().map(|arguments| arguments.get());
        let reasons = record.rules.iter().flat_map(|reason| {
            let threat = reason.threat.as_deref().unwrap_or_default();
            [
                reason.name(),
                reason.code.name(),
                threat,
                &reason.why,
                &reason.field,
                &reason.evidence,
            ]
        });
        let mut texts =
            names.into_iter().chain(optional.into_iter().flatten()).chain(arguments).chain(reasons);
        texts.any(|text| self.pattern.is_match(text))
            || self.given.parse().is_ok_and(|id| record.id == id || record.result == Some(id))
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.given)
    }
}

/// A time without an offset is local, and a date stands for the start of that day.
pub fn parse_time(text: &str) -> Result<Timestamp, FilterError> {
    let local = || text.parse::<civil::DateTime>()?.to_zoned_datetime(TimeZone::system());
    let ago = || ZonedDateTime::now().checked_sub(text.parse::<Span>()?.abs());
    text.parse()
        .or_else(|_| local().or_else(|_| ago()).map(|time| time.timestamp()))
        .map_err(|_| FilterError::Time)
}

pub(super) fn parse_rule(text: &str) -> Result<Rule, FilterError> {
    let has_code = |rule: &Rule| rule.threat().is_some_and(|code| code.eq_ignore_ascii_case(text));
    Rule::from_name(text).or_else(|| Rule::ALL.into_iter().find(has_code)).ok_or(FilterError::Rule)
}

pub(super) fn parse_verdict(text: &str) -> Result<Decision, FilterError> {
    let all = [Decision::Allow, Decision::RequireApproval, Decision::Deny];
    all.into_iter().find(|verdict| verdict.name() == text).ok_or(FilterError::Verdict)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_can_be_instants_dates_or_ages() {
        assert_eq!(
            parse_time("2026-03-01T10:30:00+01:00").unwrap().to_string(),
            "2026-03-01T09:30:00Z"
        );
        assert!(parse_time("2026-03-01").unwrap() < parse_time("2026-03-01 00:01").unwrap());
        assert!(parse_time("7d").unwrap() < parse_time("90m").unwrap());
        assert!(parse_time("90m").unwrap() < Timestamp::now());
        assert!(parse_time("yesterday").is_err());
    }
}
