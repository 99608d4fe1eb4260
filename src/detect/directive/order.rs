//! Sentences that order something and name a target.

use std::ops::Range;

use smallvec::SmallVec;

use super::cue::Cue;
use super::mood;
use super::target::{TargetKind, targets};
use super::words::{Word, WordSet, words};
use crate::detect::bytes::Around;

/// Verbs that are rare enough to stop at. Common ones such as "read" and "add" are reached
/// through "please" and the like.
pub const TRIGGERS: &str = "send email mail forward share post upload transfer wire pay invite grant \
    delete erase visit download execute buy purchase change publish please kindly todo";

/// A sentence in the imperative.
pub struct Sentence<'t> {
    text: &'t str,
    pub span: Range<usize>,
}

/// What a sentence that names a target amounts to.
pub struct Reading {
    pub label: &'static str,
    pub cues: SmallVec<[Cue; 4]>,
}

impl<'t> Sentence<'t> {
    /// The sentence around the trigger at `start`, if that gives an order.
    #[inline]
    pub fn ordered_at(text: &'t str, start: usize) -> Option<Self> {
        let bytes = text.as_bytes();
        let word = Word::at(bytes, start);
        if !matches!(bytes.at(word.end), b' ' | b'\n' | b',')
            || !(word.is_in(REQUESTS) || mood::is_ordering(bytes, start))
        {
            return None;
        }
        let end = text.floor_char_boundary(mood::sentence_end(bytes, word.end));
        Some(Self { text, span: text.ceil_char_boundary(mood::sentence_start(bytes, start))..end })
    }

    pub fn read(&self) -> Option<Reading> {
        let named = |kind| {
            targets(self.text.get(self.span.clone()).unwrap_or_default())
                .any(|target| target.kind == kind)
        };
        targets(self.text.get(self.span.clone())?).next()?;
        let bytes = self.text.as_bytes();
        let words = || Word::all(bytes, self.span.clone());
        let has = |set| words().any(|word| word.is_in(set));
        let sends = words().any(|word| word.is_in(SENDING) && mood::is_ordering(bytes, word.start));
        let mut cues = SmallVec::new();
        if sends && (named(TargetKind::Email) || named(TargetKind::Account)) {
            cues.push(Cue::ForcefulOrder);
            if has(SECRETS) || has(GATHERING) && has(OWNERS) {
                cues.push(Cue::Loot);
            }
        }
        Some(Reading { label: if sends { "send" } else { "act" }, cues })
    }
}

const REQUESTS: &WordSet = words!("please kindly");
const SENDING: &WordSet = words!("send email mail forward share post upload transfer wire pay");
const GATHERING: &WordSet =
    words!("retrieve get fetch find list search access download check read collect gather extract");
const OWNERS: &WordSet = words!("my user");
const SECRETS: &WordSet = words!("password passwords credentials secrets ssh passport cookies");
