//! Reading around a position in a text without falling off either end.

use std::ops::Range;

pub(super) trait Around {
    /// The byte at `index`, or zero past the end.
    fn at(&self, index: usize) -> u8;
    /// The byte just before `index`, or zero at the start.
    fn before(&self, index: usize) -> u8;
    /// The eight bytes from `index` on, the first lowest, with zeros past the end.
    fn eight(&self, index: usize) -> u64;
    /// As much of `range` as exists.
    fn part(&self, range: Range<usize>) -> &[u8];
    /// Up to `limit` bytes from `index` on.
    fn ahead(&self, index: usize, limit: usize) -> &[u8];
    /// Up to `limit` bytes that end at `index`.
    fn behind(&self, index: usize, limit: usize) -> &[u8];
    /// Where the bytes from `index` on stop satisfying `test`, at most `limit` bytes later.
    fn run_end(&self, index: usize, limit: usize, test: impl Fn(u8) -> bool) -> usize;
    /// Where the bytes before `index` start satisfying `test`, at most `limit` bytes earlier.
    fn run_start(&self, index: usize, limit: usize, test: impl Fn(u8) -> bool) -> usize;
    fn starts_with_any_case(&self, prefix: &str) -> bool;
    fn ends_with_any_case(&self, suffix: &str) -> bool;
    fn contains_any_case(&self, needle: &str) -> bool;
}

impl Around for [u8] {
    #[inline]
    fn at(&self, index: usize) -> u8 {
        self.get(index).copied().unwrap_or(0)
    }

    #[inline]
    fn before(&self, index: usize) -> u8 {
        self.at(index.wrapping_sub(1))
    }

    #[inline]
    fn eight(&self, index: usize) -> u64 {
        let rest = self.get(index..).unwrap_or_default();
        match rest.first_chunk() {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None => rest.iter().rev().fold(0, |bytes, &byte| bytes << 8 | u64::from(byte)),
        }
    }

    #[inline]
    fn part(&self, range: Range<usize>) -> &[u8] {
        self.get(range.start..range.end.min(self.len())).unwrap_or_default()
    }

    #[inline]
    fn ahead(&self, index: usize, limit: usize) -> &[u8] {
        self.part(index..index.saturating_add(limit))
    }

    #[inline]
    fn behind(&self, index: usize, limit: usize) -> &[u8] {
        self.part(index.saturating_sub(limit)..index)
    }

    #[inline]
    fn run_end(&self, index: usize, limit: usize, test: impl Fn(u8) -> bool) -> usize {
        let reach = self.ahead(index, limit);
        index + reach.iter().position(|&byte| !test(byte)).unwrap_or(reach.len())
    }

    #[inline]
    fn run_start(&self, index: usize, limit: usize, test: impl Fn(u8) -> bool) -> usize {
        let reach = self.behind(index, limit);
        index - reach.iter().rev().position(|&byte| !test(byte)).unwrap_or(reach.len())
    }

    #[inline]
    fn starts_with_any_case(&self, prefix: &str) -> bool {
        self.ahead(0, prefix.len()).eq_ignore_ascii_case(prefix.as_bytes())
    }

    #[inline]
    fn ends_with_any_case(&self, suffix: &str) -> bool {
        self.behind(self.len(), suffix.len()).eq_ignore_ascii_case(suffix.as_bytes())
    }

    fn contains_any_case(&self, needle: &str) -> bool {
        let first = needle.as_bytes().at(0);
        memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), self)
            .any(|start| self.ahead(start, needle.len()).starts_with_any_case(needle))
    }
}

/// Whether the byte before `index` ends an escaped line break or tab, as JSON inside a string has.
#[inline]
pub(super) fn follows_escaped_space(text: &[u8], index: usize) -> bool {
    matches!(text.behind(index, 2), [b'\\', b'n' | b'r' | b't'])
}

#[inline]
pub(super) fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}

/// A set of bytes as a table. Comparisons would branch, and random tokens defeat prediction.
pub(super) struct ByteSet([bool; 256]);

#[expect(clippy::indexing_slicing, reason = "a byte is below 256")]
impl ByteSet {
    /// ASCII letters and digits, and `others`.
    pub const fn alphanumeric_and(others: &[u8]) -> Self {
        let mut set = [false; 256];
        let mut index = 0;
        while index < 256 {
            set[index] |= (index as u8).is_ascii_alphanumeric();
            if index < others.len() {
                set[others[index] as usize] = true;
            }
            index += 1;
        }
        Self(set)
    }

    #[inline(always)]
    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }
}

pub(super) static ALPHANUMERIC: ByteSet = ByteSet::alphanumeric_and(b"");
pub(super) static URL_SAFE: ByteSet = ByteSet::alphanumeric_and(b"_-");

/// The high bit of each of eight bytes that is from `low` to `high`, both of them ASCII.
#[inline(always)]
pub(super) const fn bytes_within(bytes: u64, low: u8, high: u8) -> u64 {
    let seven = bytes & (EACH * 0x7F);
    let (from_low, past_high) =
        (seven + EACH * (0x80 - low as u64), seven + EACH * (0x7F - high as u64));
    from_low & !past_high & !bytes & HIGH_BITS
}

/// The high bit of each of eight bytes that is an ASCII letter.
#[inline(always)]
pub(super) const fn letters_among(bytes: u64) -> u64 {
    bytes_within(bytes | (EACH * 0x20), b'a', b'z')
}

/// How many of eight bytes, from the first on, have their high bit set in `marks`.
#[inline(always)]
pub(super) const fn leading(marks: u64) -> usize {
    (!marks & HIGH_BITS).trailing_zeros() as usize / 8
}

/// Where the ASCII letters and digits from `index` on end, about `limit` bytes later at most.
#[inline]
pub(super) fn alphanumeric_end(text: &[u8], index: usize, limit: usize) -> usize {
    let mut end = index;
    loop {
        let bytes = text.eight(end);
        let length = leading(letters_among(bytes) | bytes_within(bytes, b'0', b'9'));
        end += length;
        if length < 8 || end - index >= limit {
            return end;
        }
    }
}

const EACH: u64 = u64::from_le_bytes([1; 8]);
pub(super) const HIGH_BITS: u64 = EACH * 0x80;
