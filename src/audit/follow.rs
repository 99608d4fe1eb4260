//! Reading this process's own records as they are signed, at no cost to whoever writes them.

use hashbrown::HashMap;

use super::cursor::Cursor;
use super::record::Record;
use super::{Error, Recorder};
use crate::engine::journal::{ChainId, RecordId};

pub struct Follower {
    recorder: Recorder,
    places: HashMap<ChainId, Place>,
}

#[derive(Default)]
struct Place {
    /// The number of the last record that was yielded.
    done: u64,
    cursor: Option<Cursor>,
}

impl Follower {
    pub fn new(recorder: Recorder) -> Self {
        Self { recorder, places: HashMap::new() }
    }

    /// Up to `limit` records of each chain that it has not yielded before. It goes no further than
    /// the signed head, since a write past that could still be taken back.
    pub fn take(&mut self, limit: usize) -> Result<Vec<Record>, Error> {
        let (trail, mut records) = (self.recorder.trail(), Vec::new());
        for chain in self.recorder.chains() {
            let signed = trail.head(chain)?.map_or(0, |head| head.claim.record.number);
            let (place, end) = (self.places.entry(chain).or_default(), records.len() + limit);
            while place.done < signed && records.len() < end {
                let next = RecordId { chain, number: place.done + 1 };
                let is_fresh = place.cursor.is_none();
                let mut cursor =
                    place.cursor.take().map_or_else(|| Cursor::near(trail, next), Ok)?;
                match cursor.next_from(next.number)? {
                    Some(record) => {
                        (place.done, place.cursor) = (record.id.number, Some(cursor));
                        records.push(record);
                    }
                    // Retention was quicker.
                    None if is_fresh => place.done = signed,
                    // The chain has gone on in a segment that this cursor does not know.
                    None => {}
                }
            }
        }
        Ok(records)
    }
}
