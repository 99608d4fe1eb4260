//! Checking that the trail is what was written.

mod chain;
mod checkpoint;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use self::chain::Walk;
pub use self::checkpoint::Checkpoint;
use super::head::{Head, Role};
use super::segment::Link;
use super::signed::{PublicKey, Signed};
use super::{Error, Trail};
use crate::engine::journal::{ChainId, RecordId};

/// Takes a record's line, and the link that it follows.
type Visit<'a> = &'a mut dyn FnMut(Link, &[u8]) -> Result<(), Error>;

/// What a check found. It passed if there are no problems.
#[derive(Debug, Serialize)]
pub struct Verification {
    pub ok: bool,
    pub public_key: PublicKey,
    pub chains: u64,
    pub records: u64,
    /// Records past their chain's head: those of the last second, or of a writer that was killed.
    /// Their hashes are checked, but no signature vouches for them.
    pub unsigned: u64,
    /// The first sign of tampering in each chain.
    pub problems: Vec<Problem>,
    /// What is missing for an honest reason.
    pub notes: Vec<Note>,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub kind: Fault,
    /// The first record that is bad or missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<RecordId>,
    /// `FILE` or `FILE:LINE`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Edited,
    /// Records were removed, added or moved.
    OutOfOrder,
    /// The hashes agree with each other, but not with a signature.
    Rewritten,
    SegmentMissing,
    Truncated,
    HeadMissing,
    FileMissing,
    BadSignature,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Note {
    /// Records could not be written, and their calls were refused.
    Gap {
        record: RecordId,
        count: u64,
        since: Timestamp,
        until: Timestamp,
    },
    /// Part of a line follows the record.
    TornTail {
        after: RecordId,
    },
    /// Records were lost with the machine before they were synced.
    NeverSynced {
        after: RecordId,
    },
    RemovedByAge {
        through: RecordId,
    },
    RemovedBySize {
        through: RecordId,
    },
    /// Of a pack: a problem that the trail had when the pack was made.
    Inherited {
        problem: String,
    },
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gap { record, count, since, until } => write!(
                f,
                "gap before {record}: {count} records could not be written from {since:.0} to {until:.0}, \
                 and calls were refused meanwhile"
            ),
            Self::TornTail { after } => {
                write!(f, "a write after {after} was cut short, as when a gateway is killed")
            }
            Self::NeverSynced { after } => {
                write!(f, "gap after {after}: records were lost before they were synced")
            }
            Self::Inherited { problem } => {
                write!(f, "when this pack was made, the trail had a problem: {problem}")
            }
            Self::RemovedByAge { through } => {
                write!(f, "retention removed records up to {through} for their age")
            }
            Self::RemovedBySize { through } => {
                write!(
                    f,
                    "retention removed records up to {through} to keep within audit.max_bytes"
                )
            }
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.place.iter().try_for_each(|place| write!(f, " ({place})"))
    }
}

impl Problem {
    pub(super) fn new(kind: Fault, record: Option<RecordId>, message: impl Into<String>) -> Self {
        Self { kind, record, place: None, message: message.into() }
    }
}

impl Verification {
    pub(super) fn new(public_key: PublicKey) -> Self {
        Self {
            ok: true,
            public_key,
            chains: 0,
            records: 0,
            unsigned: 0,
            problems: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub(super) fn fail(&mut self, problem: Problem) {
        self.ok = false;
        self.problems.push(problem);
    }
}

impl Trail {
    /// Checks every chain against its head and against `checkpoint`. Writers may be running.
    pub fn verify(
        &self,
        key: PublicKey,
        checkpoint: Option<&Signed<Checkpoint>>,
    ) -> Result<Verification, Error> {
        self.walk(key, checkpoint, None, &mut |_, _| Ok(()))
    }

    /// Verifies all chains, or `only` one, and shows `visit` each record whose hash is right.
    pub(super) fn walk(
        &self,
        key: PublicKey,
        checkpoint: Option<&Signed<Checkpoint>>,
        only: Option<ChainId>,
        visit: Visit<'_>,
    ) -> Result<Verification, Error> {
        let _hold = self.hold();
        let mut found = Verification::new(key);
        let mut kept = BTreeMap::new();
        match checkpoint {
            Some(signed) if signed.is_by(&key) => {
                kept.extend(
                    signed
                        .claim
                        .heads
                        .iter()
                        .map(|head| (head.claim.record.chain, head.claim.link())),
                );
            }
            Some(_) => found.fail(Problem::new(
                Fault::BadSignature,
                None,
                "the checkpoint was not signed with this key",
            )),
            None => {}
        }
        // Writers go on meanwhile, so a chain's head is read before its segments are listed. That is
        // done again for a chain that began between the two.
        let mut heads: BTreeMap<_, _> =
            self.chains_with_heads()?.into_iter().map(|id| (id, self.head(id))).collect();
        let mut chains = self.chains()?;
        let removed = self.last_removals(&key)?;
        let ids: BTreeSet<ChainId> =
            heads.keys().chain(chains.keys()).chain(kept.keys()).copied().collect();
        for id in ids.into_iter().filter(|&id| only.is_none_or(|only| only == id)) {
            let mut segments = chains.remove(&id).unwrap_or_default();
            let mut head = heads.remove(&id).unwrap_or(Ok(None));
            if matches!(head, Ok(None)) && !segments.is_empty() {
                head = self.head(id);
                segments = self.chains()?.remove(&id).unwrap_or_default();
            }
            let walk = Walk::new(
                self,
                id,
                removed.get(&id).map(Head::link),
                kept.get(&id).copied(),
                &mut found,
                visit,
            );
            walk.run(head, &segments)?;
        }
        found.notes.extend(removed.values().map(removal_note));
        Ok(found)
    }

    /// How far retention has removed each chain, going by the markers that `key` signed.
    fn last_removals(&self, key: &PublicKey) -> Result<BTreeMap<ChainId, Head>, Error> {
        let mut last = BTreeMap::<ChainId, Head>::new();
        for marker in self.markers()?.into_iter().rev() {
            let Head { kind, record, .. } = marker.claim;
            let is_further = last.get(&record.chain).is_none_or(|known| known.record < record);
            if is_further
                && matches!(kind, Role::RemovedByAge | Role::RemovedBySize)
                && marker.is_by(key)
            {
                last.insert(record.chain, marker.claim);
            }
        }
        Ok(last)
    }
}

fn removal_note(marker: &Head) -> Note {
    match marker.kind {
        Role::RemovedBySize => Note::RemovedBySize { through: marker.record },
        _ => Note::RemovedByAge { through: marker.record },
    }
}
