//! Reading one chain's records, from either end.

use std::collections::VecDeque;
use std::fs::File;
use std::path::PathBuf;

use super::head::Head;
use super::lines::{Backward, Forward};
use super::record::Record;
use super::segment::{Link, SegmentId};
use super::signed::Signed;
use super::{Error, Trail, if_present};
use crate::engine::journal::RecordId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

pub(super) struct Cursor {
    trail: Trail,
    order: Order,
    segments: VecDeque<SegmentId>,
    open: Option<(PathBuf, Lines)>,
    /// How many lines were skipped because they are not records.
    pub unreadable: u64,
}

enum Lines {
    Forward(Forward<File>),
    Backward(Backward),
}

impl Cursor {
    pub fn new(trail: &Trail, order: Order, segments: Vec<SegmentId>) -> Self {
        Self { trail: trail.clone(), order, segments: segments.into(), open: None, unreadable: 0 }
    }

    /// Reads forwards from the start of the segment that would hold `id`.
    pub fn near(trail: &Trail, id: RecordId) -> Result<Self, Error> {
        let mut segments = trail.chains()?.remove(&id.chain).unwrap_or_default();
        segments.drain(..segments.partition_point(|segment| segment.0 <= id).saturating_sub(1));
        Ok(Self::new(trail, Order::OldestFirst, segments))
    }

    pub fn next(&mut self) -> Result<Option<Record>, Error> {
        self.next_from(0)
    }

    /// Skips, without parsing them, the records before `number`.
    pub fn next_from(&mut self, number: u64) -> Result<Option<Record>, Error> {
        loop {
            let Some((path, lines)) = &mut self.open else {
                if self.open_next()? { continue } else { return Ok(None) }
            };
            let line = match lines {
                Lines::Forward(lines) => lines.next(),
                Lines::Backward(lines) => lines.next(),
            };
            let Some(line) = line.map_err(Error::at(path))? else {
                self.open = None;
                continue;
            };
            if number > 0 && Link::of(line).is_some_and(|(link, _)| link.id.number < number) {
                continue;
            }
            if let Some(record) = Record::parse(line) {
                return Ok(Some(record));
            }
            match Signed::<Head>::parse(line, path) {
                Ok(_header) => {}
                Err(newer @ Error::Newer { .. }) => return Err(newer),
                Err(_) => self.unreadable += 1,
            }
        }
    }

    fn open_next(&mut self) -> Result<bool, Error> {
        let next = match self.order {
            Order::OldestFirst => self.segments.pop_front(),
            Order::NewestFirst => self.segments.pop_back(),
        };
        let Some(segment) = next else { return Ok(false) };
        let path = self.trail.segment_path(segment);
        let lines = File::open(&path).and_then(|file| match self.order {
            Order::OldestFirst => Ok(Lines::Forward(Forward::new(file))),
            Order::NewestFirst => Backward::new(file).map(Lines::Backward),
        });
        self.open = if_present(lines).map_err(Error::at(&path))?.map(|lines| (path, lines));
        Ok(true)
    }
}
