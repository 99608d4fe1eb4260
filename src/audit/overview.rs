//! The state of the trail at a glance, from the heads and without reading it all.

use std::fs;

use jiff::Timestamp;
use serde::Serialize;

use super::cursor::{Cursor, Order};
use super::head::{Head, Tally};
use super::signed::PublicKey;
use super::{Error, Trail};
use crate::engine::journal::ChainId;

#[derive(Debug, Default, Serialize)]
pub struct Overview {
    pub chains: u64,
    pub bytes: u64,
    /// Of the chains that still have records, from their start.
    #[serde(skip)]
    pub tally: Tally,
    pub public_key: Option<PublicKey>,
    pub last_signed: Option<Timestamp>,
    /// Records that are newer than their chain's head.
    pub unsigned: u64,
    /// Chains that end before their head, or whose head is not signed with the key.
    pub suspect: Vec<ChainId>,
}

impl Trail {
    pub fn overview(&self) -> Result<Overview, Error> {
        let _hold = self.hold();
        let public_key = PublicKey::read(&self.public_key_path()).ok();
        let mut overview = Overview { public_key, ..Overview::default() };
        // Heads first, so that none is ahead of the listing.
        let heads: Vec<_> =
            self.chains_with_heads()?.into_iter().map(|id| (id, self.head(id))).collect();
        let mut chains = self.chains()?;
        for (chain, head) in heads {
            let Some(segments) = chains.remove(&chain) else { continue };
            let sizes = segments
                .iter()
                .filter_map(|&segment| fs::metadata(self.segment_path(segment)).ok());
            overview.chains += 1;
            overview.bytes += sizes.map(|file| file.len()).sum::<u64>();
            let is_sound = match head {
                Ok(Some(head)) if public_key.is_some_and(|key| head.is_by(&key)) => {
                    overview.add(&head.claim, Cursor::new(self, Order::NewestFirst, segments))?
                }
                Ok(None) => true,
                _ => false,
            };
            overview.suspect.extend((!is_sound).then_some(chain));
        }
        Ok(overview)
    }

    /// What retention has removed, oldest first.
    pub fn removals(&self) -> Result<Vec<Head>, Error> {
        Ok(self.markers()?.into_iter().map(|marker| marker.claim).collect())
    }
}

impl Overview {
    /// Counts a chain, given its records from the newest. False if it does not reach its head.
    fn add(&mut self, head: &Head, mut records: Cursor) -> Result<bool, Error> {
        self.tally += head.tally;
        self.last_signed = self.last_signed.max(Some(head.time));
        let mut reaches_head = head.record.number == 0;
        for _ in 0..MAX_UNSIGNED {
            let Some(record) = records.next()? else { break };
            reaches_head |= record.id >= head.record;
            if record.id <= head.record {
                break;
            }
            self.unsigned += 1;
            self.tally += record.tally();
        }
        Ok(reaches_head)
    }
}

/// Under heavy load, the counts may lag by the rest of the last second.
const MAX_UNSIGNED: usize = 10_000;
