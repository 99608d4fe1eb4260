//! The marks and labels of one client's run, kept in step with the ledger.

use std::borrow::Cow;
use std::time::SystemTime;

use hashbrown::HashMap;

use super::Context;
use super::mark::{self, Reach};
use super::own::OwnValues;
use crate::detect::{self, Demand, Finding, Kind, Part, TargetKind};
use crate::engine::ledger::{LedgerError, Mark};
use crate::policy::Labels;

#[derive(Default)]
pub struct Run {
    pub used: Option<SystemTime>,
    pub own: OwnValues,
    /// By the plain form of the value.
    planted: HashMap<Box<str>, (Reach, Mark)>,
    widest: Option<Reach>,
    untrusted: Option<Mark>,
    private: Option<Mark>,
    /// Made here, and not yet in the ledger.
    unpublished: Vec<Mark>,
    /// The ledger's sequence number up to which its marks are known here.
    known: u64,
}

impl Run {
    /// False if no mark can reach as far as `needed`.
    pub fn reaches(&self, needed: Reach) -> bool {
        self.widest >= Some(needed)
    }

    /// The live mark on `value`, if it reaches at least as far as `needed`.
    pub fn mark_on(&self, value: &str, needed: Reach, now: SystemTime) -> Option<&Mark> {
        let (reach, mark) = self.planted.get(value)?;
        (*reach >= needed && mark.expires > now).then_some(mark)
    }

    /// The untrusted call and the private one, while both are remembered.
    pub fn exposure(&self, now: SystemTime) -> Option<[&Mark; 2]> {
        let marks = [self.untrusted.as_ref()?, self.private.as_ref()?];
        marks.iter().all(|mark| mark.expires > now).then_some(marks)
    }

    /// Takes in what other workers and processes have marked.
    pub fn catch_up(&mut self, cx: Context<'_>) -> Result<(), LedgerError> {
        let latest = cx.ledger.latest_mark();
        if latest != self.known {
            for mark in cx.ledger.marks_after(cx.run, self.known)? {
                if !Reach::parse(&mark.key).is_some_and(|(_, value)| self.is_own(value)) {
                    self.keep(mark, cx.now);
                }
            }
            self.known = latest;
        }
        Ok(())
    }

    pub fn label(&mut self, cx: Context<'_>, labels: Labels) {
        let is_due = |mark: &Option<Mark>| !mark.as_ref().is_some_and(|mark| is_fresh(mark, cx));
        if labels.untrusted && is_due(&self.untrusted) {
            self.add(cx, UNTRUSTED.into(), "");
        }
        if labels.private && is_due(&self.private) {
            self.add(cx, PRIVATE.into(), "");
        }
    }

    pub fn observe(&mut self, cx: Context<'_>, text: &str, order: &Finding) {
        let Some(written) = text.get(order.span.clone()) else { return };
        if self.unpublished.len() >= MARKS_PER_MESSAGE {
            return;
        }
        let passage =
            if order.disguised { detect::reveal(written) } else { Cow::Borrowed(written) };
        // Masked first, so that no secret becomes a mark's key.
        let passage = detect::mask(&passage);
        let mut demands = detect::demands(&passage);
        if order.kind != Kind::Order {
            demands.extend(addresses(&passage));
        }
        for demand in demands.iter().filter(|demand| !demand.value.contains("REDACTED:")) {
            let reach = Reach::of(demand);
            for value in mark::values(demand) {
                let is_marked =
                    self.mark_on(&value, reach, cx.now).is_some_and(|mark| is_fresh(mark, cx));
                // Following a link within a site that the client chose is browsing.
                let site = value.split('/').next().filter(|_| demand.part == Part::Link);
                if !is_marked
                    && !self.is_own(site.unwrap_or(&value))
                    && self.unpublished.len() < MARKS_PER_MESSAGE
                {
                    self.add(cx, reach.key(&value), excerpt(&passage, demand.value));
                }
            }
        }
    }

    #[inline]
    pub fn publish(&mut self, cx: Context<'_>) -> Result<(), LedgerError> {
        if self.unpublished.is_empty() {
            return Ok(());
        }
        // The ledger keeps a run's newest marks. Labels go with each batch, so no flood pushes them out.
        let mut marks = self.unpublished.clone();
        marks.retain(|mark| Reach::parse(&mark.key).is_some());
        marks.extend([&self.untrusted, &self.private].into_iter().flatten().cloned());
        cx.ledger.add_marks(cx.run, &marks)?;
        self.unpublished.clear();
        // If nobody else has written since, there is nothing to read back.
        if cx.ledger.latest_mark() == self.known + marks.len() as u64 {
            self.known = cx.ledger.latest_mark();
        }
        Ok(())
    }

    /// A value that was marked before the client used it does not become its own by that.
    fn is_own(&self, value: &str) -> bool {
        !self.planted.contains_key(value) && self.own.contains(value)
    }

    fn add(&mut self, cx: Context<'_>, key: String, passage: &str) {
        // The extra sixteenth lets a mark be seen again and again without a write each time.
        let expires = cx.now + cx.remember() + cx.remember() / 16;
        let source = format!("{}/{}", cx.server, cx.tool);
        let mark = Mark { key, source, passage: passage.into(), expires };
        self.unpublished.push(mark.clone());
        self.keep(mark, cx.now);
    }

    fn keep(&mut self, mark: Mark, now: SystemTime) {
        match mark.key.as_str() {
            UNTRUSTED => keep_later(&mut self.untrusted, mark),
            PRIVATE => keep_later(&mut self.private, mark),
            key => {
                let Some((reach, value)) = Reach::parse(key) else { return };
                let wider = self.planted.get(value).filter(|(_, old)| old.expires > now);
                let reach = wider.map_or(reach, |(old, _)| reach.max(*old));
                self.widest = self.widest.max(Some(reach));
                self.make_room();
                self.planted.insert(value.into(), (reach, mark));
            }
        }
    }

    /// Drops the quarter of the marks that expire first.
    fn make_room(&mut self) {
        if self.planted.len() < MAX_MARKS {
            return;
        }
        let mut marks: Vec<_> = self.planted.drain().collect();
        marks.sort_unstable_by_key(|(_, (_, mark))| mark.expires);
        self.planted.extend(marks.into_iter().skip(MAX_MARKS / 4));
    }
}

fn keep_later(slot: &mut Option<Mark>, mark: Mark) {
    if slot.as_ref().is_none_or(|old| old.expires < mark.expires) {
        *slot = Some(mark);
    }
}

fn is_fresh(mark: &Mark, cx: Context<'_>) -> bool {
    mark.expires >= cx.now + cx.remember()
}

/// In a suspected injection every address counts, whatever the grammar around it.
fn addresses(passage: &str) -> impl Iterator<Item = Demand<'_>> {
    detect::targets(passage).filter_map(|target| {
        let part = match target.kind {
            TargetKind::Email | TargetKind::Account => Part::Destination,
            TargetKind::Url => Part::Link,
            _ => return None,
        };
        Some(Demand { value: target.text, kind: target.kind, part })
    })
}

/// As much of `passage` as a mark keeps, with `value` in it.
fn excerpt<'p>(passage: &'p str, value: &str) -> &'p str {
    let end = passage.find(value).map_or(0, |start| start + value.len());
    let start = passage.ceil_char_boundary(end.saturating_sub(PASSAGE_BYTES));
    passage.get(start..passage.floor_char_boundary(start + PASSAGE_BYTES)).unwrap_or_default()
}

const UNTRUSTED: &str = "label:untrusted";
const PRIVATE: &str = "label:private";
/// Marks held for one run, as many as the ledger keeps.
const MAX_MARKS: usize = 1024;
const MARKS_PER_MESSAGE: usize = 256;
const PASSAGE_BYTES: usize = 400;
