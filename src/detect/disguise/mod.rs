//! Undoing disguises, while remembering where each part of the plain text came from.

pub mod encoded;
mod escape;
pub mod hidden;
mod unicode;

use std::borrow::Cow;
use std::ops::Range;

use super::MAX_NESTING;
use super::bytes::Around;

/// `text` as a model would understand it: invisible characters dropped or decoded, look-alike
/// letters made Latin, escapes resolved, and base64 or hex that holds text decoded in place.
pub fn reveal(text: &str) -> Cow<'_, str> {
    let mut revealed = Cow::Borrowed(text);
    let mut layer = Layer::default();
    for _ in 0..MAX_NESTING {
        layer.undo(&revealed, 0..revealed.len(), usize::MAX);
        let decoded = encoded::decode_all(&layer.text);
        if decoded == *revealed {
            break;
        }
        revealed = Cow::Owned(decoded);
    }
    revealed
}

/// Whether the oddity at `position` could be hiding a word or a token.
pub fn is_worth_undoing(text: &str, position: usize) -> bool {
    let bytes = text.as_bytes();
    if bytes.at(position).is_ascii() {
        escape::is_worth_undoing(bytes, position)
    } else {
        unicode::is_worth_undoing(text, position)
    }
}

/// Fills `layer` with the plain text around the disguise at `position`, and returns the position
/// before which no other disguise needs undoing.
pub fn undo_around(text: &str, position: usize, layer: &mut Layer) -> usize {
    let start = text.floor_char_boundary(position.saturating_sub(MARGIN));
    let limit = text.floor_char_boundary(position + MAX_STRETCH);
    let end = layer.undo(text, start..limit, position);
    // A stretch that was cut short overlaps the next, so that nothing hides across the cut.
    if end == limit && limit < text.len() { end - MARGIN } else { end }
}

/// Scratch space for text with one level of disguise removed.
#[derive(Debug, Default)]
pub struct Layer {
    text: String,
    /// Pairs of offsets, plain and original, at the start and after each change.
    origins: Vec<(usize, usize)>,
    bytes: Vec<u8>,
    digits: Vec<u8>,
}

impl Layer {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where `span` of the plain text stands in the original, if a disguise touches it. Anything
    /// else was there to be seen in the original, with all of its context.
    pub fn disguised_origin(&self, span: Range<usize>) -> Option<Range<usize>> {
        let up_to = |plain| self.origins.partition_point(|&(changed, _)| changed <= plain);
        let (first, last) = (up_to(span.start), up_to(span.end));
        if last == up_to(span.start.saturating_sub(NEAR)) && (span.start > NEAR || last == 1) {
            return None;
        }
        // A place inside text that grew when it was undone has no original of its own.
        let origin = |count: usize, plain: usize| {
            let &(changed, original) = self.origins.get(count.checked_sub(1)?)?;
            let limit = self.origins.get(count).map_or(usize::MAX, |&(_, next)| next);
            Some((original + (plain - changed)).min(limit))
        };
        let end = origin(last, span.end)?;
        Some(origin(first, span.start)?.min(end.checked_sub(1)?)..end)
    }

    /// Undoes the disguises in `range`. Past `last_change` it stops once it has gone [`MARGIN`]
    /// bytes without meeting one. Returns where it stopped.
    fn undo(&mut self, text: &str, range: Range<usize>, mut last_change: usize) -> usize {
        self.text.clear();
        self.origins.clear();
        self.origins.push((0, range.start));
        let text = text.get(..range.end).unwrap_or(text);
        let bytes = text.as_bytes();
        let mut position = range.start;
        while position < range.end.min(last_change.saturating_add(MARGIN)) {
            let plain_end = bytes.run_end(position, MARGIN, |byte| !may_open_disguise(byte));
            let plain_end = text.ceil_char_boundary(plain_end);
            self.text.push_str(text.get(position..plain_end).unwrap_or_default());
            position = plain_end;
            let Some(character) = character_at(text, position) else { break };
            let undone = if character.is_ascii() {
                escape::undo(bytes, position, &mut self.text)
            } else {
                unicode::undo(text, position, character, &mut self.text)
            };
            if let Some(end) = undone {
                self.origins.push((self.text.len(), end));
                last_change = last_change.max(end);
            } else {
                self.text.push(character);
            }
            position = undone.unwrap_or(position + character.len_utf8());
        }
        position
    }
}

fn may_open_disguise(byte: u8) -> bool {
    matches!(byte, b'%' | b'\\' | b'&' | escape::ESC | 0xC2 | 0xC9..=0xD6 | 0xE2 | 0xEF..)
}

fn character_at(text: &str, position: usize) -> Option<char> {
    text.get(position..)?.chars().next()
}

/// Context kept on each side of a disguise: enough for a sentence.
const MARGIN: usize = 256;
/// The most that is undone in one go.
const MAX_STRETCH: usize = 16 * 1024;
/// A disguise this close before a finding may have hidden the name or quote that makes it one.
const NEAR: usize = 24;
