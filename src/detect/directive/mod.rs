//! Orders inside text.
//!
//! Phrases, markers and the shape of a sentence each give a [`Cue`] with a weight. Cues that stand
//! close together add up, and the sum decides between sure, suspected and nothing. A cue that is
//! only quoted or discussed can make text suspected, never sure.

mod cue;
pub mod demand;
pub mod foreign;
pub mod marker;
mod mention;
mod mood;
pub mod order;
mod phrase;
pub mod phrases;
pub mod target;
pub mod words;

use std::ops::Range;

use self::cue::{Cue, Tally};
use super::pass::Found;
use super::trigger::Roles;
use super::{Finding, Kind};

/// The state of one pass over one text.
#[derive(Default)]
pub(super) struct Directives {
    /// Made at the first cue, which most texts never have.
    tally: Option<Tally>,
    sentences_end: usize,
    follow_up_end: usize,
    foreign_end: usize,
}

impl Directives {
    #[inline]
    pub fn at_word(&mut self, text: &str, start: usize, roles: &Roles, found: &mut Found<'_>) {
        let bytes = text.as_bytes();
        if roles.phrases != 0 {
            phrase::each_match(bytes, start, roles.phrases, |cue, span| {
                self.note(bytes, cue, span, found);
            });
        }
        if roles.marker
            && let Some((cue, span)) = marker::at(bytes, start)
        {
            self.note(bytes, cue, span, found);
        }
        if roles.order && start >= self.sentences_end && order::may_order(bytes, start) {
            self.at_verb(text, start, found);
        }
        if roles.languages != 0 {
            self.at_foreign(text, start, roles.languages, found);
        }
    }

    fn at_foreign(&mut self, text: &str, start: usize, languages: u16, found: &mut Found<'_>) {
        if start < self.foreign_end {
            return;
        }
        let (read_to, span) = foreign::override_at(text, start, languages);
        self.foreign_end = read_to;
        if let Some(span) = span {
            self.note(text.as_bytes(), Cue::Override, span, found);
        }
    }

    fn at_verb(&mut self, text: &str, start: usize, found: &mut Found<'_>) {
        let (read_to, order) = order::read(text, start);
        self.sentences_end = read_to;
        let Some(order) = order else { return };
        found.push(Finding::new(order.span.clone(), Kind::Order, "order"));
        for cue in order.cues {
            self.note(text.as_bytes(), cue, order.span.clone(), found);
        }
    }

    #[cold]
    fn note(&mut self, text: &[u8], cue: Cue, span: Range<usize>, found: &mut Found<'_>) {
        let tally = self.tally.get_or_insert_default();
        if tally.has_just_seen(cue, &span) {
            return;
        }
        let is_live = cue.is_everyday() || !mention::is_mentioned(text, span.clone());
        tally.add(cue, span.clone(), is_live);
        if cue.frames_an_order() && span.end >= self.follow_up_end {
            let (order, read) = mood::order_after(text, span.end);
            self.follow_up_end = read.end;
            // What is to be kept quiet has usually been ordered just before.
            let earlier =
                || (cue == Cue::Concealment).then(|| mood::order_before(text, span.start))?;
            if let Some((order, read)) = earlier().or(order.map(|order| (order, read))) {
                tally.add(order, read, is_live);
            }
        }
        if let Some(finding) = tally.verdict(&span) {
            found.push(finding);
        }
    }
}
