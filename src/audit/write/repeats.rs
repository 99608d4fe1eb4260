//! Counting refusals that repeat, so that a flood of them cannot push evidence out of the trail.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use hashbrown::{DefaultHashBuilder, HashMap};

use super::render::{Opening, Openings};
use crate::engine::Scope;
use crate::engine::journal::{Entry, Kind, Outcome, RecordId};

#[derive(Default)]
pub(super) struct Repeats {
    hasher: DefaultHashBuilder,
    runs: HashMap<u64, Run>,
    /// Counts that have not been written, by the record that they repeat.
    counts: HashMap<RecordId, Count>,
    reported: Option<Instant>,
}

/// Refusals of one sort within one [`WINDOW`].
struct Run {
    began: Instant,
    written: u32,
    last: RecordId,
}

pub(super) struct Count {
    pub opening: Opening,
    pub outcome: Outcome,
    pub times: u64,
}

impl Repeats {
    /// If this refusal is one too many, counts it and gives the record that it repeats. Otherwise
    /// it is about to be written as `next`.
    pub fn absorb(
        &mut self,
        scope: &Scope<'_>,
        entry: &Entry<'_>,
        next: RecordId,
    ) -> Option<RecordId> {
        if !matches!(entry.outcome, Outcome::Refused | Outcome::Held) || entry.request.is_some() {
            return None;
        }
        let now = scope.received;
        let cause =
            entry.findings.iter().max_by_key(|finding| finding.action).map(|f| (f.rule, f.code));
        let alike =
            self.hasher.hash_one((&scope.client.run, &scope.server.identity, entry.outcome, cause));
        let content = (entry.method, entry.tool, entry.arguments.map(|a| a.digest), entry.approval);
        let same = self.hasher.hash_one((alike, scope.session, &scope.policy.digest, content));
        let sorts = [(same, MAX_SAME), (alike, MAX_ALIKE)];

        let current =
            |key| self.runs.get(key).filter(|run: &&Run| now.duration_since(run.began) < WINDOW);
        let full =
            sorts.iter().find_map(|(key, limit)| current(key).filter(|run| run.written >= *limit));
        if let Some(&Run { last, .. }) = full {
            let count = self.counts.entry(last).or_insert_with(|| Count {
                opening: Openings::render(scope, &Entry { kind: Kind::Repeat, ..*entry }),
                outcome: entry.outcome,
                times: 0,
            });
            count.times += 1;
            return Some(last);
        }
        if self.runs.len() >= MAX_RUNS {
            self.runs.clear();
        }
        for (key, _) in sorts {
            let run = self.runs.entry(key).or_insert(Run { began: now, written: 0, last: next });
            if now.duration_since(run.began) >= WINDOW {
                (run.began, run.written) = (now, 0);
            }
            run.written += 1;
            run.last = next;
        }
        None
    }

    /// The counts to write now: all of them, at most once a second unless the writer is closing.
    pub fn take_due(&mut self, closing: bool) -> Vec<(RecordId, Count)> {
        let is_early = || self.reported.is_some_and(|at| at.elapsed() < Duration::from_secs(1));
        if self.counts.is_empty() || (!closing && is_early()) {
            return Vec::new();
        }
        self.reported = Some(Instant::now());
        self.counts.drain().collect()
    }

    /// Records were lost, so no later refusal may be counted as a repeat of one of them.
    pub fn forget_runs(&mut self) {
        self.runs.clear();
    }
}

const WINDOW: Duration = Duration::from_mins(1);
/// Refusals of the very same request that are written in full in each window.
const MAX_SAME: u32 = 5;
/// Refusals for one client, server and cause that are written in full in each window.
const MAX_ALIKE: u32 = 200;
const MAX_RUNS: usize = 16_384;
