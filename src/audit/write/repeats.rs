//! Counting refusals and notices that repeat, so that a flood cannot push evidence out of the trail.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use hashbrown::{DefaultHashBuilder, HashMap};

use super::render::{Opening, Openings};
use crate::audit::head::Tally;
use crate::engine::Scope;
use crate::engine::journal::{Entry, Inspection, Kind, Outcome, RecordId};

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
    pub tally: Tally,
    pub times: u64,
    latest: Instant,
}

/// The two runs that a refusal belongs to, each with its limit.
#[derive(Clone, Copy)]
pub(super) struct Sorts([(u64, u32); 2]);

impl Repeats {
    /// `None` for what must always be written: a request that was let through, its result, and
    /// whatever a person approved.
    pub fn sorts(&self, scope: &Scope<'_>, entry: &Entry<'_>) -> Option<Sorts> {
        let is_notice = matches!(entry.kind, Kind::ServerMessage | Kind::ClientMessage)
            && entry.arguments.is_none()
            && entry.approver.is_none();
        let (max_same, notice) = match entry.outcome {
            _ if entry.request.is_some() => return None,
            Outcome::Refused | Outcome::Held => (MAX_SAME, None),
            // Their content is not known here, so none is the very same as another.
            _ if is_notice => (MAX_ALIKE, Some((entry.kind, entry.method))),
            _ => return None,
        };
        let cause =
            entry.findings.iter().max_by_key(|finding| finding.action).map(|f| (f.rule, f.code));
        let parties = (&scope.client.run, &scope.server.identity);
        let alike = self.hasher.hash_one((parties, entry.outcome, cause, notice));
        let content = (entry.method, entry.tool, entry.arguments.map(|a| a.digest), entry.approval);
        let same = self.hasher.hash_one((alike, scope.session, &scope.policy.digest, content));
        Some(Sorts([(same, max_same), (alike, MAX_ALIKE)]))
    }

    /// If this refusal is one too many, counts it and gives the record that it repeats.
    pub fn absorb(
        &mut self,
        Sorts(sorts): Sorts,
        scope: &Scope<'_>,
        entry: &Entry<'_>,
    ) -> Option<RecordId> {
        let now = scope.received;
        let full = |(key, limit): (u64, u32)| {
            self.runs.get(&key).filter(|run| run.is_current(now) && run.written >= limit)
        };
        let repeated = sorts.into_iter().find_map(full)?.last;
        let count = self.counts.entry(repeated).or_insert_with(|| Count {
            opening: Openings::render(scope, &Entry { kind: Kind::Repeat, ..*entry }),
            tally: Tally::default(),
            times: 0,
            latest: now,
        });
        (count.times, count.latest) = (count.times + 1, now);
        let flagged = entry.inspection == Inspection::Flagged;
        count.tally += Tally::of(Kind::Repeat, entry.verdict, entry.outcome, flagged, 1);
        Some(repeated)
    }

    /// Notes that a refusal was written in full.
    pub fn written(&mut self, Sorts(sorts): Sorts, id: RecordId, now: Instant) {
        if self.runs.len() >= MAX_RUNS {
            self.runs.clear();
        }
        for (key, _) in sorts {
            let earlier = self.runs.get(&key).filter(|run| run.is_current(now));
            let (began, written) = earlier.map_or((now, 0), |run| (run.began, run.written));
            self.runs.insert(key, Run { began, written: written + 1, last: id });
        }
    }

    /// Whether there are counts, and none has been written in the last second.
    pub fn is_due(&self) -> bool {
        !self.counts.is_empty()
            && self.reported.is_none_or(|at| at.elapsed() >= Duration::from_secs(1))
    }

    /// The counts that have not been written, the most recently repeated last.
    pub fn take_counts(&mut self) -> Vec<(RecordId, Count)> {
        let mut counts: Vec<_> = self.counts.drain().collect();
        counts.sort_by_key(|(_, count)| count.latest);
        self.reported = counts.last().map(|_| Instant::now()).or(self.reported);
        counts
    }

    /// Records were lost, so no later refusal may be counted as a repeat of one of them.
    pub fn forget_runs(&mut self) {
        self.runs.clear();
    }
}

impl Run {
    fn is_current(&self, now: Instant) -> bool {
        now.duration_since(self.began) < WINDOW
    }
}

const WINDOW: Duration = Duration::from_mins(1);
/// Refusals of the very same request that are written in full in each window.
const MAX_SAME: u32 = 5;
/// Refusals for one client, server and cause that are written in full in each window.
const MAX_ALIKE: u32 = 200;
const MAX_RUNS: usize = 16_384;
