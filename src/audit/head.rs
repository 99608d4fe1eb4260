//! Signed statements of how far a chain has come.

use std::fs::File;
use std::io::{self, Read};
use std::ops::AddAssign;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::segment::Link;
use super::signed::{Signed, Statement, hex};
use super::{Error, Trail, if_present, list};
use crate::engine::journal::{ChainId, Digest, Kind, Outcome, RecordId};
use crate::policy::Decision;

/// "At `time`, this chain's `record` had this `hash`." Record 0 stands for the start of a chain.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub kind: Role,
    pub record: RecordId,
    #[serde(with = "hex")]
    pub hash: Digest,
    pub time: Timestamp,
    /// Of the whole chain, so that nobody has to read it to count.
    #[serde(default, skip_serializing_if = "Tally::is_empty")]
    pub tally: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The chain goes at least this far.
    Head,
    /// A segment continues the chain from here.
    Segment,
    /// Retention removed the chain up to here, because it was old.
    RemovedByAge,
    /// Retention removed the chain up to here, because the trail was too large.
    RemovedBySize,
}

impl Statement for Head {
    const NAME: &'static str = "a signed head";
}

impl Head {
    pub(super) fn new(kind: Role, link: Link) -> Self {
        Self {
            kind,
            record: link.id,
            hash: link.hash,
            time: Timestamp::now(),
            tally: Tally::default(),
        }
    }

    pub(super) fn link(&self) -> Link {
        Link { id: self.record, hash: self.hash }
    }
}

/// How many records there are of each sort that people ask about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Tool calls that were let through.
    pub ran: u64,
    /// Messages that were refused.
    pub blocked: u64,
    /// Requests that had to wait for approval.
    pub held: u64,
    /// Messages that were let through with a finding.
    pub flagged: u64,
    /// Messages that audit mode let through, and that enforce mode would have refused or held.
    pub would_block: u64,
    /// Records that could not be written.
    pub lost: u64,
}

impl Tally {
    /// What one record adds. `times` is the count of a repeat or a gap, and otherwise 1.
    pub(super) fn of(
        kind: Kind,
        verdict: Decision,
        outcome: Outcome,
        flagged: bool,
        times: u64,
    ) -> Self {
        let mut tally = Self::default();
        match outcome {
            _ if kind == Kind::Gap => tally.lost = times,
            Outcome::Refused => tally.blocked = times,
            Outcome::Held => tally.held = times,
            Outcome::Forwarded | Outcome::Decided | Outcome::Succeeded | Outcome::Failed => {
                tally.ran = u64::from(kind == Kind::Call);
                tally.would_block = times * u64::from(verdict != Decision::Allow);
                tally.flagged = times * u64::from(flagged && verdict == Decision::Allow);
            }
            Outcome::Cancelled | Outcome::TimedOut | Outcome::UpstreamLost => {
                tally.would_block = u64::from(verdict != Decision::Allow);
            }
        }
        tally
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.ran = self.ran.saturating_add(other.ran);
        self.blocked = self.blocked.saturating_add(other.blocked);
        self.held = self.held.saturating_add(other.held);
        self.flagged = self.flagged.saturating_add(other.flagged);
        self.would_block = self.would_block.saturating_add(other.would_block);
        self.lost = self.lost.saturating_add(other.lost);
    }
}

impl Trail {
    pub(super) fn head_path(&self, chain: ChainId) -> PathBuf {
        self.heads_folder().join(format!("{chain}.json"))
    }

    pub(super) fn chains_with_heads(&self) -> Result<Vec<ChainId>, Error> {
        list(&self.heads_folder(), |name| name.strip_suffix(".json")?.parse().ok())
    }

    /// A chain's head, unchecked. A writer that was killed as it began leaves none.
    pub(super) fn head(&self, chain: ChainId) -> Result<Option<Signed<Head>>, Error> {
        let path = self.head_path(chain);
        let bytes = if_present(File::open(&path).and_then(read_head)).map_err(Error::at(&path))?;
        bytes
            .filter(|bytes| !bytes.is_empty())
            .map(|bytes| Signed::parse(&bytes, &path))
            .transpose()
    }
}

fn read_head(file: File) -> io::Result<Vec<u8>> {
    file.lock_shared()?;
    let mut bytes = Vec::with_capacity(SECTOR);
    file.take(2 * SECTOR as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Overwrites one sector in place, which neither a crash nor a full disk can leave half done.
pub(super) fn write_head(file: &File, head: &Signed<Head>) -> io::Result<()> {
    let mut sector = serde_json::to_vec(head)?;
    sector.resize(sector.len().max(SECTOR - 1), b' ');
    sector.push(b'\n');
    file.lock()?;
    let written = file.write_all_at(&sector, 0);
    file.unlock().and(written)
}

const SECTOR: usize = 512;
