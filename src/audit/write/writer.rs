//! The journal that keeps its records.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hmac::Mac;
use jiff::Timestamp;

use super::chain::{Chain, Tip};
use super::keeper::Keeper;
use super::render::{Batch, Opening, Openings, details, member};
use super::repeats::Repeats;
use super::{Change, Recorder};
use crate::audit::head::Tally;
use crate::audit::private_file;
use crate::audit::retention::Retention;
use crate::audit::segment::SegmentId;
use crate::engine::Scope;
use crate::engine::journal::{Digest, Entry, Inspection, Journal, JournalError, RecordId};
use crate::policy::Policy;

/// Appends to one hash chain. Dropping it commits, syncs and signs what is left.
pub struct Writer {
    recorder: Recorder,
    pending: Pending,
    chain: Chain,
    openings: Openings,
    repeats: Repeats,
    /// The policy of the last record, whose text has been archived.
    policy: Option<Arc<Policy>>,
    retention: Retention,
    /// Records that were lost, until that has been written down.
    gap: Option<Gap>,
    upkeep: Upkeep,
}

enum Upkeep {
    /// Started by the first commit.
    Background(Option<Keeper>),
    /// Done in each commit. The file is the lock of the shared chain, held from a batch's first
    /// record until its commit.
    Inline(Option<File>),
}

/// The records since the last commit.
struct Pending {
    batch: Batch,
    tip: Tip,
    /// The last id given out. Ids of lost records are not given out again.
    last: RecordId,
    time: Timestamp,
    /// How many messages the batch speaks of.
    messages: u64,
}

#[derive(Clone, Copy)]
struct Gap {
    count: u64,
    since: Timestamp,
}

impl Writer {
    pub(super) fn own(recorder: Recorder) -> Self {
        Self::new(recorder, Upkeep::Background(None))
    }

    pub(super) fn shared(recorder: Recorder) -> Self {
        Self::new(recorder, Upkeep::Inline(None))
    }

    fn new(recorder: Recorder, upkeep: Upkeep) -> Self {
        let chain = Chain::new();
        let (tip, last) = (chain.tip, chain.tip.link.id);
        Self {
            recorder,
            pending: Pending {
                batch: Batch::default(),
                tip,
                last,
                time: Timestamp::now(),
                messages: 0,
            },
            chain,
            openings: Openings::default(),
            repeats: Repeats::default(),
            policy: None,
            retention: Retention { max_age: Duration::MAX, max_bytes: u64::MAX },
            gap: None,
            upkeep,
        }
    }

    /// Records what an operator has changed, and commits it.
    pub fn record_change(&mut self, change: &Change<'_>) -> io::Result<()> {
        self.begin();
        self.pending.messages += 1;
        self.pending.push(&Opening::of_change(), Tally::default(), |out| change.write(out));
        self.flush(false)
    }

    fn follow_policy(&mut self, policy: &Arc<Policy>) {
        if self.policy.as_ref().is_some_and(|last| Arc::ptr_eq(last, policy)) {
            return;
        }
        (self.retention, self.openings) = (Retention::of(policy), Openings::default());
        if let Err(error) = self.recorder.trail().archive(policy) {
            tracing::warn!("cannot keep a copy of the policy for evidence packs: {error}");
        }
        self.policy = Some(Arc::clone(policy));
    }

    /// Gets ready for a batch's first record.
    fn begin(&mut self) {
        if !self.pending.batch.bytes.is_empty() {
            return;
        }
        if let Upkeep::Inline(lock @ None) = &mut self.upkeep {
            let resumed;
            (*lock, resumed) = take_turn(&self.recorder);
            let has_room =
                |chain: &Chain| !chain.is_due(self.retention.segment_bytes(), Timestamp::now());
            self.chain = resumed.filter(has_room).unwrap_or_else(Chain::new);
            (self.pending.tip, self.pending.last) = (self.chain.tip, self.chain.tip.link.id);
        }
        if let Some(Gap { count, since }) = self.gap {
            let tally = Tally { lost: count, ..Tally::default() };
            self.pending.push(&Opening::of_gap(), tally, |out| {
                member(out, "count", &count);
                member(out, "since", &since);
            });
        }
    }

    fn push_counts(&mut self) {
        for (repeated, count) in self.repeats.take_counts() {
            self.begin();
            self.pending.messages += count.times;
            self.pending.push(&count.opening, count.tally, |out| {
                member(out, "repeats", &repeated);
                member(out, "count", &count.times);
            });
        }
    }

    fn flush(&mut self, closing: bool) -> io::Result<()> {
        if closing || self.repeats.is_due() {
            self.push_counts();
        }
        if closing && self.gap.is_some() {
            self.begin();
        }
        let written = if self.pending.batch.bytes.is_empty() {
            self.rest();
            Ok(())
        } else {
            self.write()
        };
        if written.is_err() {
            let gap = self.gap.get_or_insert(Gap { count: 0, since: self.pending.time });
            gap.count += self.pending.messages;
            self.repeats.forget_runs();
        }
        self.pending.restart(self.chain.tip);
        if let Upkeep::Inline(lock) = &mut self.upkeep {
            *lock = None;
        }
        written
    }

    /// Openings made under load lie all over the heap, and each keeps a page from being given back.
    fn rest(&mut self) {
        let quiet = || Timestamp::now().duration_since(self.pending.time).unsigned_abs();
        if self.openings.is_crowded() && quiet() > AT_REST_AFTER {
            self.openings = Openings::default();
        }
    }

    fn write(&mut self) -> io::Result<()> {
        let Self { recorder, pending, chain, retention, .. } = self;
        let rotated = chain.is_due(retention.segment_bytes(), pending.time);
        if rotated {
            chain.start_segment(recorder)?;
        }
        match &mut self.upkeep {
            Upkeep::Background(keeper) => {
                let keeper = match keeper {
                    Some(keeper) => keeper,
                    None => keeper.insert(Keeper::start(recorder.clone(), *retention)?),
                };
                let files = chain.write(recorder, &pending.batch.bytes, pending.tip)?;
                keeper.note(files, pending.tip, *retention, rotated);
            }
            Upkeep::Inline(lock) => {
                if let Some(lock) = lock.as_ref().filter(|_| rotated) {
                    lock.write_all_at(pending.last.chain.to_string().as_bytes(), 0)?;
                }
                chain
                    .write(recorder, &pending.batch.bytes, pending.tip)?
                    .seal(recorder, pending.tip)?;
                if rotated {
                    recorder.apply_retention(*retention);
                }
            }
        }
        self.gap = None;
        Ok(())
    }
}

impl Journal for Writer {
    fn append(&mut self, scope: &Scope<'_>, entry: &Entry<'_>) -> RecordId {
        self.follow_policy(scope.policy);
        self.begin();
        let sorts = self.repeats.sorts(scope, entry);
        if let Some(sorts) = sorts {
            if let Some(repeated) = self.repeats.absorb(sorts, scope, entry) {
                return repeated;
            }
            // Refusals stay in order, so that the last one in the trail is the last one made.
            self.push_counts();
        }
        let flagged = entry.inspection == Inspection::Flagged;
        let tally = Tally::of(entry.kind, entry.verdict, entry.outcome, flagged, 1);
        self.pending.messages += 1;
        let id = self
            .pending
            .push(self.openings.get(scope, entry), tally, |out| details(out, scope, entry));
        if let Some(sorts) = sorts {
            self.repeats.written(sorts, id, scope.received);
        }
        id
    }

    fn commit(&mut self) -> Result<(), JournalError> {
        Ok(self.flush(false)?)
    }

    fn keyed_digest(&self, bytes: &[u8]) -> Digest {
        self.recorder.0.digesting.clone().chain_update(bytes).finalize().into_bytes().into()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Err(error) = self.flush(true) {
            tracing::error!("the last audit records are lost: {error}");
        }
    }
}

impl Pending {
    fn push(
        &mut self,
        opening: &Opening,
        tally: Tally,
        details: impl FnOnce(&mut Vec<u8>),
    ) -> RecordId {
        self.last.number += 1;
        self.time = Timestamp::now();
        self.tip.link = self.batch.push(opening, (self.last, self.time), self.tip.link, details);
        self.tip.tally += tally;
        self.last
    }

    fn restart(&mut self, tip: Tip) {
        self.batch.bytes.clear();
        self.batch.bytes.shrink_to(KEPT_BATCH_BYTES);
        (self.tip, self.messages) = (tip, 0);
    }
}

/// Locks the shared chain, whose id the lock file holds, and takes it up. The shared chain is one
/// segment long: when that is full, another chain becomes the shared one. A process that cannot
/// have the lock goes without, and writes a chain of its own.
fn take_turn(recorder: &Recorder) -> (Option<File>, Option<Chain>) {
    let Ok(mut lock) = private_file().create(true).open(recorder.trail().root.join("audit.lock"))
    else {
        return (None, None);
    };
    let asked = Instant::now();
    while lock.try_lock().is_err() {
        if asked.elapsed() > MAX_LOCK_WAIT {
            return (None, None);
        }
        std::thread::sleep(Duration::from_micros(250));
    }
    let mut id = String::new();
    let chain = lock.read_to_string(&mut id).ok().and_then(|_| id.parse().ok());
    let resumed =
        chain.and_then(|chain| Chain::resume(recorder, SegmentId(RecordId { chain, number: 1 })));
    (Some(lock), resumed)
}

const AT_REST_AFTER: Duration = Duration::from_secs(1);
const MAX_LOCK_WAIT: Duration = Duration::from_secs(1);
const KEPT_BATCH_BYTES: usize = 1 << 20;
