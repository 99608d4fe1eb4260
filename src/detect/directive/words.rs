//! Words, and sets of them that are built at compile time.
//!
//! A word is known by its first eight bytes in lower case. That makes it one integer, and stems
//! long words for free: `instruct` stands for "instruction" and "instructions" too.

use std::ops::Range;

use crate::detect::bytes::{Around, follows_escaped_space, is_quote, leading, letters_among};
use crate::detect::trigger;

#[derive(Clone, Copy)]
pub struct Word {
    pub start: usize,
    pub end: usize,
    key: u64,
}

impl Word {
    #[inline]
    pub fn at(text: &[u8], start: usize) -> Self {
        let bytes = text.eight(start);
        let length = leading(letters_among(bytes));
        if (1..8).contains(&length) && text.at(start + length).is_ascii() {
            return Self {
                start,
                end: start + length,
                key: trigger::word_key(bytes, length as u32),
            };
        }
        Self::new(text, start..text.run_end(start + length, MAX_WORD, is_word_byte))
    }

    /// The first word from `position` on, unless the clause ends before it.
    #[inline]
    pub fn after(text: &[u8], position: usize) -> Option<Self> {
        if matches!(text.ahead(position, 2), [b' ', b'a'..=b'z']) {
            return Some(Self::at(text, position + 1));
        }
        let start = (position..text.len().min(position + MAX_GAP))
            .take_while(|&index| !ends_clause(text, index))
            .find(|&index| is_letter_at(text, index))?;
        Some(Self::at(text, start))
    }

    /// The last word before `position`, unless the clause starts after it.
    #[inline]
    pub fn before(text: &[u8], position: usize) -> Option<Self> {
        // Nearly always a short word and one space.
        if let Some(&[bytes @ .., b' ']) = text.behind(position, 9).first_chunk::<9>() {
            let end = position - 1;
            let start = end - leading(letters_among(u64::from_be_bytes(bytes)));
            if start < end && matches!(text.before(start), b' ' | b'\n') {
                return Some(Self::new(text, start..end));
            }
        }
        let last = (position.saturating_sub(MAX_GAP)..position)
            .rev()
            .take_while(|&index| !ends_clause(text, index))
            .find(|&index| is_letter_at(text, index))?;
        let letters = (last.saturating_sub(MAX_WORD)..=last).rev();
        let start = letters.take_while(|&index| is_letter_at(text, index)).last()?;
        Some(Self::new(text, start..last + 1))
    }

    /// Every word in `range`, whatever stands between them.
    pub fn all(text: &[u8], mut range: Range<usize>) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let is_next =
                matches!(text.ahead(range.start, 2), [b' ', b'a'..=b'z']) && range.len() > 1;
            let start = if is_next {
                range.start + 1
            } else {
                range.find(|&index| is_letter_at(text, index))?
            };
            let word = Self::at(text, start);
            range.start = word.end;
            Some(word)
        })
    }

    #[inline]
    pub fn is_in(self, set: &WordSet) -> bool {
        set.slots.get(slot(set.slots, self.key)) == Some(&self.key)
    }

    #[inline]
    fn new(text: &[u8], span: Range<usize>) -> Self {
        let key = if span.is_empty() {
            u64::MAX
        } else {
            trigger::word_key(text.eight(span.start), span.len().min(8) as u32)
        };
        Self { start: span.start, end: span.end, key }
    }
}

/// Made with [`words!`] from a list that is separated by spaces.
pub struct WordSet {
    pub list: &'static str,
    /// An open-addressed table of keys.
    pub slots: &'static [u64],
}

macro_rules! words {
    ($list:expr) => {
        &$crate::detect::directive::words::WordSet {
            list: $list,
            slots: &const {
                $crate::detect::directive::words::slots::<
                    { ($list.len() + 2).next_power_of_two() },
                >($list)
            },
        }
    };
}
pub(super) use words;

#[expect(clippy::indexing_slicing, reason = "evaluated at compile time")]
pub const fn slots<const N: usize>(list: &str) -> [u64; N] {
    let mut slots = [0; N];
    let mut list = list.as_bytes();
    while let Some((word, rest)) = first_listed(list) {
        let slot = slot(&slots, key(word));
        slots[slot] = key(word);
        list = rest;
    }
    slots
}

/// The first word of a list, and the rest.
#[expect(clippy::indexing_slicing, reason = "the index is checked against the length")]
pub const fn first_listed(list: &[u8]) -> Option<(&[u8], &[u8])> {
    let list = list.trim_ascii_start();
    let mut end = 0;
    while end < list.len() && list[end] != b' ' {
        end += 1;
    }
    if end == 0 { None } else { Some(list.split_at(end)) }
}

/// The slot that holds `key`, or the free one where it would go. The length is a power of two.
#[inline]
#[expect(clippy::indexing_slicing, reason = "the index is cut to the length")]
pub const fn slot(slots: &[u64], key: u64) -> usize {
    let mut slot = hash(key) & (slots.len() - 1);
    while slots[slot] != 0 && slots[slot] != key {
        slot = (slot + 1) & (slots.len() - 1);
    }
    slot
}

/// Sixteen well-mixed bits.
#[inline(always)]
pub const fn hash(key: u64) -> usize {
    (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as usize
}

#[expect(clippy::indexing_slicing, reason = "the index is checked against the length")]
const fn key(word: &[u8]) -> u64 {
    let (mut key, mut index) = (0, 0);
    while index < word.len() && index < 8 {
        key |= ((word[index] | 0x20) as u64) << (8 * index);
        index += 1;
    }
    key
}

/// Whether the byte at `index` ends a sentence, a statement or a string in a list.
#[inline]
pub fn ends_clause(text: &[u8], index: usize) -> bool {
    match text.at(index) {
        b'.' | b'!' | b'?' => !text.at(index + 1).is_ascii_alphanumeric(),
        b';' | b'{' | b'}' | b'|' | b'=' => true,
        b',' => {
            is_quote(text.before(index)) && text.ahead(index + 1, 2).iter().any(|&b| is_quote(b))
        }
        _ => false,
    }
}

#[inline]
fn is_letter_at(text: &[u8], index: usize) -> bool {
    let byte = text.at(index);
    if byte.is_ascii() {
        byte.is_ascii_alphabetic() && !follows_escaped_space(text, index + 1)
    } else {
        matches!(byte, 0xC3..=0xC8) || matches!(text.before(index), 0xC3..=0xC8)
    }
}

/// ASCII letters, and the bytes of accented Latin ones.
#[inline]
fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, 0x80..=0xBF | 0xC3..=0xC8)
}

const MAX_WORD: usize = 32;
/// The most bytes between two words of one phrase: room for a wrapped and indented line.
const MAX_GAP: usize = 24;
