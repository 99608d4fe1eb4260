//! Figures for metrics.

use std::time::Duration;

use super::journal::Kind;
use super::{Action, Finding};
use crate::mcp::Code;
use crate::policy::{Decision, Rule};

/// The upper bounds of the buckets of judging time, in microseconds. A last one takes the rest.
const BOUNDS: [u64; 8] = [2, 5, 10, 50, 250, 1_000, 10_000, 100_000];

/// What one engine has decided since it was made. In audit mode, what it would have.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    calls: [u64; 3],
    findings: [[u64; Action::ALL.len()]; Rule::ALL.len()],
    times: [u64; BOUNDS.len() + 1],
    /// The judging time of all messages together.
    pub time: Duration,
    /// Messages that outran the budget.
    pub overruns: u64,
}

impl Counts {
    /// Tool calls with this verdict.
    pub fn calls(&self, verdict: Decision) -> u64 {
        self.calls.get(verdict as usize).copied().unwrap_or_default()
    }

    /// Each rule and action that has occurred, with how often.
    pub fn findings(&self) -> impl Iterator<Item = (Rule, Action, u64)> {
        let by_action = |(rule, counts): (Rule, [u64; Action::ALL.len()])| {
            Action::ALL.into_iter().zip(counts).map(move |(action, count)| (rule, action, count))
        };
        Rule::ALL
            .into_iter()
            .zip(self.findings)
            .flat_map(by_action)
            .filter(|(.., count)| *count > 0)
    }

    /// Messages by judging time: each bucket's upper bound, and its own count. The last has no bound.
    pub fn times(&self) -> impl Iterator<Item = (Option<Duration>, u64)> {
        BOUNDS
            .into_iter()
            .map(|bound| Some(Duration::from_micros(bound)))
            .chain([None])
            .zip(self.times)
    }

    pub(super) fn note_time(&mut self, time: Duration) {
        self.time += time;
        let bucket =
            BOUNDS.iter().take_while(|bound| Duration::from_micros(**bound) < time).count();
        if let Some(count) = self.times.get_mut(bucket) {
            *count += 1;
        }
    }

    pub(super) fn note(&mut self, kind: Kind, verdict: Decision, findings: &[Finding]) {
        if let Some(count) = self.calls.get_mut(verdict as usize) {
            *count += u64::from(kind == Kind::Call);
        }
        for finding in findings {
            self.overruns += u64::from(finding.code == Code::AnalysisTimeout);
            let by_action = finding.rule.and_then(|rule| self.findings.get_mut(rule as usize));
            if let Some(count) =
                by_action.and_then(|counts| counts.get_mut(finding.action as usize))
            {
                *count += 1;
            }
        }
    }
}
