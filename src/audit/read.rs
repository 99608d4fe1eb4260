//! Reading the records of all chains as one stream, in bounded memory.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::fs;

use hashbrown::HashMap;
use jiff::Timestamp;

use super::cursor::{Cursor, Order};
use super::record::Record;
use super::segment::SegmentId;
use super::{Error, Trail};
use crate::engine::journal::{Kind, RecordId};

impl Trail {
    /// Every record in order of time, each request joined with its result. Segments that ended
    /// before `since` are not read. Lines that cannot be read are counted and skipped.
    pub fn records(&self, order: Order, since: Option<Timestamp>) -> Result<Records, Error> {
        let mut records = Records {
            order,
            cursors: Vec::new(),
            due: BinaryHeap::new(),
            window: VecDeque::new(),
            released: 0,
            window_bytes: 0,
            unmatched: HashMap::new(),
        };
        for mut segments in self.chains()?.into_values() {
            segments.retain(|&segment| since.is_none_or(|since| self.may_reach(segment, since)));
            // Only the chains that overlap in time are open at once.
            let mut scout = Cursor::new(self, order, segments.clone());
            if let Some(first) = scout.next()? {
                records.due.push((rank(order, first.time), records.cursors.len()));
                records.cursors.push((Cursor::new(self, order, segments), None));
            } else if scout.unreadable > 0 {
                records.cursors.push((scout, None));
            }
        }
        Ok(records)
    }

    fn may_reach(&self, segment: SegmentId, time: Timestamp) -> bool {
        // A file's date comes from a coarser clock than a record's time.
        let modified =
            fs::metadata(self.segment_path(segment)).and_then(|metadata| metadata.modified());
        let modified = modified.ok().and_then(|modified| Timestamp::try_from(modified).ok());
        modified.is_none_or(|modified| modified.as_second() + 2 >= time.as_second())
    }

    /// The record `id`, joined with its request or its result if that is near.
    pub fn find(&self, id: RecordId) -> Result<Option<Record>, Error> {
        let Some((mut record, mut rest)) = self.seek(id)? else { return Ok(None) };
        if let Some(request) = record.request.filter(|_| record.kind == Kind::Result)
            && let Some((mut request, _)) = self.seek(request)?
        {
            request.join(record);
            return Ok(Some(request));
        }
        for _ in 0..if record.awaits_result() { WINDOW } else { 0 } {
            let Some(later) = rest.next()? else { break };
            if later.request == Some(id) {
                record.join(later);
                break;
            }
        }
        Ok(Some(record))
    }

    fn seek(&self, id: RecordId) -> Result<Option<(Record, Cursor)>, Error> {
        let mut cursor = Cursor::near(self, id)?;
        let found = cursor.next_from(id.number)?;
        Ok(found.filter(|record| record.id == id).map(|record| (record, cursor)))
    }
}

/// See [`Trail::records`].
pub struct Records {
    order: Order,
    /// Each with its next record, once it has been opened.
    cursors: Vec<(Cursor, Option<Box<Record>>)>,
    /// Each cursor that has records left, by the time of the next.
    due: BinaryHeap<(Reverse<i64>, usize)>,
    /// Records that were read and not yet yielded. A result that joined its request leaves a hole.
    window: VecDeque<Option<Box<Record>>>,
    /// How many places have left the window's front.
    released: usize,
    window_bytes: usize,
    /// The places of the records whose other half has not been read, by the request's id.
    unmatched: HashMap<RecordId, usize>,
}

impl Records {
    /// How many lines were skipped so far because they are not records.
    pub fn unreadable(&self) -> u64 {
        self.cursors.iter().map(|(cursor, _)| cursor.unreadable).sum()
    }

    /// The next line of any chain, in order of time.
    fn next_line(&mut self) -> Result<Option<Box<Record>>, Error> {
        while let Some((_, index)) = self.due.pop() {
            let Some((cursor, ahead)) = self.cursors.get_mut(index) else { continue };
            let record = match ahead.take() {
                None => cursor.next()?.map(Box::new),
                ahead => ahead,
            };
            *ahead = cursor.next()?.map(Box::new);
            self.due.extend(ahead.as_ref().map(|ahead| (rank(self.order, ahead.time), index)));
            if record.is_some() {
                return Ok(record);
            }
        }
        Ok(None)
    }

    /// The request's id, if `record` is the half of a pair that is read first.
    fn awaited(&self, record: &Record) -> Option<RecordId> {
        match self.order {
            Order::OldestFirst => record.awaits_result().then_some(record.id),
            Order::NewestFirst => record.request.filter(|_| record.kind == Kind::Result),
        }
    }

    fn admit(&mut self, mut record: Box<Record>) {
        let pair = match self.order {
            Order::OldestFirst => record.request.filter(|_| record.kind == Kind::Result),
            Order::NewestFirst => Some(record.id),
        };
        let place = pair.and_then(|id| self.unmatched.remove(&id));
        let other = place.and_then(|place| self.window.get_mut(place - self.released));
        match (self.order, other) {
            (Order::OldestFirst, Some(Some(request))) => return request.join(*record),
            (Order::NewestFirst, Some(result)) => {
                result.take().into_iter().for_each(|result| record.join(*result))
            }
            _ => {}
        }
        if let Some(id) = self.awaited(&record) {
            self.unmatched.insert(id, self.released + self.window.len());
        }
        self.window_bytes += weight(&record);
        self.window.push_back(Some(record));
    }

    fn front_is_ready(&self) -> bool {
        let is_full = self.window.len() >= WINDOW || self.window_bytes >= WINDOW_BYTES;
        self.window.front().is_some_and(|front| {
            let awaited = front.as_ref().and_then(|record| self.awaited(record));
            is_full || awaited.is_none_or(|id| self.unmatched.get(&id) != Some(&self.released))
        })
    }
}

impl Iterator for Records {
    type Item = Result<Box<Record>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            while !self.front_is_ready() {
                match self.next_line() {
                    Ok(Some(record)) => self.admit(record),
                    Ok(None) => break,
                    Err(error) => return Some(Err(error)),
                }
            }
            let front = self.window.pop_front()?;
            self.released += 1;
            if let Some(record) = front {
                if let Some(id) =
                    self.awaited(&record).filter(|id| self.unmatched.get(id) < Some(&self.released))
                {
                    self.unmatched.remove(&id);
                }
                self.window_bytes -= weight(&record);
                return Some(Ok(record));
            }
        }
    }
}

fn rank(order: Order, time: Timestamp) -> Reverse<i64> {
    Reverse(if order == Order::OldestFirst {
        time.as_microsecond()
    } else {
        -time.as_microsecond()
    })
}

fn weight(record: &Record) -> usize {
    record.arguments.as_ref().map_or(0, |arguments| arguments.get().len())
}

/// A request and its result are joined if fewer records than this lie between them.
const WINDOW: usize = 8192;
const WINDOW_BYTES: usize = 32 << 20;
