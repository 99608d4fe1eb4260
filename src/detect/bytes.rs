//! Reading around a position in a text without falling off either end.

use std::ops::Range;

pub(super) trait Around {
    /// The byte at `index`, or zero past the end.
    fn at(&self, index: usize) -> u8;
    /// The byte just before `index`, or zero at the start.
    fn before(&self, index: usize) -> u8;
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

pub(super) fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}
