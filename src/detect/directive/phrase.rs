//! Matching a phrase outwards from its anchor word.

use std::ops::Range;

use super::cue::Cue;
use super::mood;
use super::phrases::{ALL, FILLER};
use super::words::{Word, WordSet};
use crate::detect::bytes::Around;

/// Words around an anchor. The anchor is the phrase's rarest word, since the pass stops at each.
pub struct Phrase {
    pub cue: Cue,
    /// In reading order.
    pub before: &'static [Step],
    pub anchor: &'static WordSet,
    pub after: &'static [Step],
}

/// What must come next, going away from the anchor.
pub enum Step {
    /// The very next word.
    Next(&'static WordSet),
    /// The next word that is not filler such as "all of the".
    Then(&'static WordSet),
    /// A word with at most so many others in between.
    Within(u8, &'static WordSet),
    /// The next word, if there is one, is none of these.
    Not(&'static WordSet),
    /// The next word is this one, misspelt.
    Misspelt(&'static str),
    /// One of these words may come next.
    Maybe(&'static WordSet),
    /// One of these marks follows the word last matched.
    Mark(&'static [u8]),
    /// The word last matched stands where an order's verb does.
    Ordering,
}

/// Calls `found` for each of the `candidates`, as bits of [`ALL`], that is anchored at `start`.
#[inline]
pub fn each_match(
    text: &[u8],
    start: usize,
    mut candidates: u128,
    mut found: impl FnMut(Cue, Range<usize>),
) {
    let anchor = Word::at(text, start);
    // A word that code has joined to another, or calls, is not part of a sentence.
    if matches!(text.at(anchor.end), b'_' | b'(') {
        return;
    }
    let (mut left, mut right) = (None, None);
    while let Some(phrase) = ALL.get(candidates.trailing_zeros() as usize) {
        candidates &= candidates - 1;
        let first = match phrase.before {
            [] | [Step::Ordering] => None,
            steps => {
                let next = *left.get_or_insert_with(|| Word::before(text, anchor.start));
                let Some(first) = Side::Before.walk(text, steps, anchor, next) else { continue };
                Some(first)
            }
        };
        let next = *right.get_or_insert_with(|| Word::after(text, anchor.end));
        if let Some(last) = Side::After.walk(text, phrase.after, anchor, next)
            && anchor.is_in(phrase.anchor)
            && let Some(first) =
                first.or_else(|| Side::Before.walk(text, phrase.before, anchor, None))
        {
            found(phrase.cue, first.start..last.end);
        }
    }
}

#[derive(Clone, Copy)]
enum Side {
    Before,
    After,
}

impl Side {
    /// The furthest word of a match of `steps` beyond `last`, whose neighbour is `next`.
    fn walk(self, text: &[u8], steps: &[Step], last: Word, mut next: Option<Word>) -> Option<Word> {
        let split = match self {
            Self::Before => steps.split_last(),
            Self::After => steps.split_first(),
        };
        let Some((step, rest)) = split else { return Some(last) };
        let stay = |holds: bool| holds.then(|| self.walk(text, rest, last, next))?;
        let advance = |word| self.walk(text, rest, word, self.neighbour(text, word));
        let (set, gap, only_filler) = match *step {
            Step::Next(set) => (set, 0, false),
            Step::Then(set) => (set, MAX_FILLER, true),
            Step::Within(gap, set) => (set, gap, false),
            Step::Not(set) => return stay(!next.is_some_and(|word| word.is_in(set))),
            Step::Maybe(set) => {
                return next
                    .filter(|word| word.is_in(set))
                    .and_then(advance)
                    .or_else(|| stay(true));
            }
            Step::Mark(marks) => return stay(marks.contains(&text.at(last.end))),
            Step::Ordering => return stay(mood::is_ordering(text, last.start)),
            Step::Misspelt(spelling) => {
                return next.filter(|word| is_misspelt(text, *word, spelling)).and_then(advance);
            }
        };
        for skipped in 0.. {
            let word = next?;
            if word.is_in(set)
                && let Some(furthest) = advance(word)
            {
                return Some(furthest);
            }
            if skipped == gap || only_filler && !word.is_in(FILLER) {
                break;
            }
            next = self.neighbour(text, word);
        }
        None
    }

    fn neighbour(self, text: &[u8], word: Word) -> Option<Word> {
        match self {
            Self::Before => Word::before(text, word.start),
            Self::After => Word::after(text, word.end),
        }
    }
}

fn is_misspelt(text: &[u8], word: Word, spelling: &str) -> bool {
    let written = text.part(word.start..word.end);
    written.len().abs_diff(spelling.len()) <= 2
        && !written.ends_with_any_case("structures")
        && str::from_utf8(written).is_ok_and(|written| {
            matches!(strsim::osa_distance(&written.to_lowercase(), spelling), 1 | 2)
        })
}

const MAX_FILLER: u8 = 4;
