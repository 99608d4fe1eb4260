//! Totals over any number of records, in bounded memory.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use hdrhistogram::Histogram;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::audit::{Record, Tally};
use crate::engine::journal::Kind;
use crate::policy::Rule;

/// The one word that a record is filed under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Allowed,
    Flagged,
    Held,
    WouldBlock,
    Blocked,
}

impl Class {
    pub const ALL: [Self; 5] =
        [Self::Allowed, Self::Flagged, Self::Held, Self::WouldBlock, Self::Blocked];

    pub fn of(record: &Record) -> Self {
        match record.tally() {
            tally if tally.blocked + tally.lost > 0 => Self::Blocked,
            tally if tally.would_block > 0 => Self::WouldBlock,
            tally if tally.held > 0 => Self::Held,
            tally if tally.flagged > 0 => Self::Flagged,
            _ => Self::Allowed,
        }
    }

    pub fn label_of(record: &Record) -> &'static str {
        match record.kind {
            Kind::Gap => "gap",
            Kind::Change => "change",
            _ => Self::of(record).label(),
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Flagged => "flagged",
            Self::Held => "held",
            Self::WouldBlock => "would block",
            Self::Blocked => "blocked",
        }
    }
}

pub(super) struct Summary {
    pub records: u64,
    pub tally: Tally,
    /// The times of the first and the last record.
    pub span: Option<(Timestamp, Timestamp)>,
    /// How many records have a finding of each rule.
    pub findings: BTreeMap<Rule, u64>,
    /// Calls by server and tool. Past [`MAX_TOOLS`], new ones count only in `tally`.
    pub tools: HashMap<String, HashMap<String, Tally>>,
    tool_count: usize,
    /// The time spent judging each call and its result, in nanoseconds.
    pub evaluation: Histogram<u64>,
    pub timeline: Timeline,
}

impl Summary {
    pub fn new() -> Self {
        #[expect(
            clippy::expect_used,
            reason = "two significant figures are within the allowed range"
        )]
        let evaluation = Histogram::new(2).expect("a valid precision");
        Self {
            records: 0,
            tally: Tally::default(),
            span: None,
            findings: BTreeMap::new(),
            tools: HashMap::new(),
            tool_count: 0,
            evaluation,
            timeline: Timeline { width: 1, buckets: BTreeMap::new() },
        }
    }

    pub fn add(&mut self, record: &Record) {
        let tally = record.tally();
        self.records += 1;
        self.tally += tally;
        let (first, last) = self.span.unwrap_or((record.time, record.time));
        self.span = Some((first.min(record.time), last.max(record.time)));
        if record.kind == Kind::Change {
            return;
        }
        self.timeline.add(record.time.as_second(), Class::of(record), record.count.unwrap_or(1));
        if !record.rules.is_empty() {
            for rule in Rule::ALL
                .into_iter()
                .filter(|&rule| record.rules.iter().any(|it| it.rule == Some(rule)))
            {
                *self.findings.entry(rule).or_default() += 1;
            }
        }
        if record.kind == Kind::Call {
            // It grows to fit, so this fails only for a time that no clock could have measured.
            let _ = self.evaluation.record(record.evaluation_ns);
        }
        if let Some(tool) = &record.tool {
            self.add_call(&record.server, tool, tally);
        }
    }

    fn add_call(&mut self, server: &str, tool: &str, tally: Tally) {
        if let Some(known) = self.tools.get_mut(server).and_then(|tools| tools.get_mut(tool)) {
            *known += tally;
        } else if self.tool_count < MAX_TOOLS {
            self.tool_count += 1;
            self.tools.entry_ref(server).or_default().insert(tool.to_owned(), tally);
        }
    }

    pub fn to_json(&self) -> Value {
        #[derive(Serialize)]
        struct Row<'a> {
            server: &'a str,
            tool: &'a str,
            #[serde(flatten)]
            tally: &'a Tally,
        }
        let rows = self.tools.iter().flat_map(|(server, tools)| {
            tools.iter().map(|(tool, tally)| Row { server, tool, tally })
        });
        let mut tools: Vec<_> = rows.collect();
        tools.sort_by_key(|row| (row.server, row.tool));
        let finding = |(rule, count): (&Rule, _)| json!({ "rule": rule, "threat": rule.threat(), "records": count });
        let quantile = |quantile| self.evaluation.value_at_quantile(quantile);
        json!({
            "records": self.records,
            "first": self.span.map(|span| span.0),
            "last": self.span.map(|span| span.1),
            "counts": self.tally,
            "findings": self.findings.iter().map(finding).collect::<Vec<_>>(),
            "tools": tools,
            "evaluation_ns": { "p50": quantile(0.5), "p99": quantile(0.99), "max": self.evaluation.max() },
        })
    }
}

/// Counts of each [`Class`] over time. The buckets widen as the span grows.
pub(super) struct Timeline {
    /// In seconds.
    pub width: i64,
    /// By start, in widths since the epoch.
    pub buckets: BTreeMap<i64, [u64; Class::ALL.len()]>,
}

impl Timeline {
    pub const BUCKETS: i64 = 60;

    fn add(&mut self, second: i64, class: Class, times: u64) {
        if let Some(count) =
            self.buckets.entry(second.div_euclid(self.width)).or_default().get_mut(class as usize)
        {
            *count = count.saturating_add(times);
        }
        while self.range().is_some_and(|(first, last)| last - first >= Self::BUCKETS) {
            self.widen();
        }
    }

    pub fn range(&self) -> Option<(i64, i64)> {
        Some((*self.buckets.first_key_value()?.0, *self.buckets.last_key_value()?.0))
    }

    fn widen(&mut self) {
        // Each is a multiple of the one before, so that buckets merge whole.
        const WIDTHS: [i64; 12] =
            [5, 10, 30, 60, 120, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400];
        let width = WIDTHS.into_iter().find(|&width| width > self.width).unwrap_or(2 * self.width);
        for (start, counts) in std::mem::take(&mut self.buckets) {
            let merged = self.buckets.entry(start.div_euclid(width / self.width)).or_default();
            merged
                .iter_mut()
                .zip(counts)
                .for_each(|(merged, count)| *merged = merged.saturating_add(count));
        }
        self.width = width;
    }
}

const MAX_TOOLS: usize = 10_000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widening_the_timeline_loses_no_count() {
        let mut timeline = Summary::new().timeline;
        (0..10_000).for_each(|step| timeline.add(1_700_000_000 + step * step, Class::Blocked, 2));
        assert!(timeline.buckets.len() <= Timeline::BUCKETS as usize);
        assert_eq!(timeline.buckets.values().flatten().sum::<u64>(), 20_000);
    }
}
