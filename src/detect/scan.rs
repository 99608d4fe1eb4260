//! The one pass over every byte: bit masks of character classes, and from them the places that
//! deserve a closer look.

use wide::i8x16;

use super::bytes::Around;
use super::trigger;

/// Receives the places. Within one window they come grouped by sort, not by position.
pub(super) trait Visitor {
    /// A word of ASCII letters that may be a trigger; `key` is as [`trigger::lookup`] takes it.
    fn word(&mut self, start: usize, key: u64);
    /// Characters of another script that may begin a trigger.
    fn foreign(&mut self, start: usize, key: u64);
    /// Somewhere in a token that is long enough to be a credential or an encoding.
    fn token(&mut self, inside: usize);
    fn at_sign(&mut self, position: usize);
    /// An escape or a character that may disguise text.
    fn oddity(&mut self, position: usize);
}

/// A window reports on its first `STRIDE` bytes; the rest is look-ahead.
pub(super) const STRIDE: usize = 48;
const WINDOW: usize = 64;
const OWNED: u64 = (1 << STRIDE) - 1;

type Window = [u8; WINDOW];

/// Visits `text[from..to]`. `from` must be a multiple of [`STRIDE`].
pub(super) fn scan(text: &[u8], from: usize, to: usize, visitor: &mut impl Visitor) {
    let mut padded = [0; WINDOW];
    let mut base = from;
    while base < to {
        let rest = text.get(base..).unwrap_or_default();
        let window = rest.first_chunk().unwrap_or_else(|| pad(rest, &mut padded));
        scan_window(text, base, window, visitor);
        base += STRIDE;
    }
}

#[inline]
fn pad<'a>(rest: &[u8], padded: &'a mut Window) -> &'a Window {
    *padded = [0; WINDOW];
    if let Some(head) = padded.get_mut(..rest.len()) {
        head.copy_from_slice(rest);
    }
    padded
}

#[inline(always)]
fn scan_window(text: &[u8], base: usize, window: &Window, visitor: &mut impl Visitor) {
    let lanes = Lanes::load(window);
    let letters = lanes.mask(is_letter);
    let digits = lanes.mask(|lane| within(lane, b'0', b'9'));
    let after_letter = letters << 1 | u64::from(text.before(base).is_ascii_alphabetic());
    let mut starts = letters & !after_letter & OWNED;

    if lanes.any(|lane| lane | is_escape(lane) | equals(lane, b'@') | equals(lane, ESC)) {
        let escapes = lanes.mask(is_escape) & OWNED;
        // In `\nWord` the word starts after the `n`.
        starts |= escapes << 2 & letters;
        let oddities = escapes & (digits >> 1 | digits >> 2) | lanes.mask(|lane| equals(lane, ESC));
        each(oddities & OWNED, |offset| visitor.oddity(base + offset));
        each(lanes.mask(|lane| equals(lane, b'@')) & OWNED, |offset| {
            visitor.at_sign(base + offset)
        });
        let high = lanes.mask(|lane| lane);
        if high != 0 {
            let after_high = high << 1 | u64::from(!text.before(base).is_ascii());
            scan_scripts(base, window, after_high, after_letter | letters >> 2, visitor);
        }
    }

    let joiners = lanes.mask(|lane| equals(lane, b'-') | equals(lane, b'_'));
    let tokens = long_tokens(letters, digits, joiners) & OWNED;
    each(tokens & !(tokens << 1), |offset| visitor.token(base + offset));

    each(starts & letters >> 1 & letters >> 2, |offset| {
        let length = (!(letters >> offset)).trailing_zeros();
        let key = trigger::word_key(eight_bytes(window, offset), length);
        if trigger::may_be(key) {
            visitor.word(base + offset, key);
        }
    });
}

/// The part of a window that is not ASCII.
#[inline]
fn scan_scripts(
    base: usize,
    window: &Window,
    after_high: u64,
    beside_letter: u64,
    visitor: &mut impl Visitor,
) {
    let lanes = Lanes::load(window);
    // Greek to Arabic put spaces between words. In the scripts after them any character may begin one.
    let spaced = lanes.mask(|lane| within(lane, 0xCE, 0xDB)) & !after_high;
    let unspaced = lanes.mask(|lane| within(lane, 0xE0, 0xED));
    each((spaced | unspaced) & OWNED, |offset| {
        let key = trigger::foreign_key(eight_bytes(window, offset));
        if trigger::may_be(key) {
            visitor.foreign(base + offset, key);
        }
    });

    // Look-alikes, combining marks and soft hyphens matter only where they touch a Latin letter.
    let intruders =
        lanes.mask(|lane| within(lane, 0xC9, 0xD6) | equals(lane, 0xC2)) & beside_letter;
    each(intruders & OWNED, |offset| visitor.oddity(base + offset));
    let symbols = lanes.mask(|lane| equals(lane, 0xE2) | within(lane, 0xEF, 0xF3));
    each(symbols & OWNED, |offset| {
        if may_disguise(eight_bytes(window, offset).to_le_bytes()) {
            visitor.oddity(base + offset);
        }
    });
}

/// Whether UTF-8 begins with a format character, a variation selector, a tag or a styled letter.
#[inline]
fn may_disguise(bytes: [u8; 8]) -> bool {
    matches!(
        bytes,
        [0xE2, 0x80, 0x8B..=0x8F | 0xAA..=0xAE, ..]
            | [0xE2, 0x81, 0xA0..=0xAF, ..]
            | [0xE2, 0x92 | 0x93, ..]
            | [0xEF, 0xB8, 0x80..=0x8E, ..]
            | [0xEF, 0xBB, 0xBF, ..]
            | [0xEF, 0xBC, 0xA1..=0xBA, ..]
            | [0xEF, 0xBD, 0x81..=0x9A, ..]
            | [0xF0, 0x9D, ..]
            | [0xF3, 0xA0, ..]
    )
}

/// Starts of 16 token characters that are no plain identifier: there is a digit or no joiner.
#[inline(always)]
fn long_tokens(letters: u64, digits: u64, joiners: u64) -> u64 {
    let long = sixteen(letters | digits | joiners);
    if long == 0 { 0 } else { long & (!sixteen(!digits) | sixteen(letters)) }
}

/// The bits that begin sixteen set bits in a row.
#[inline(always)]
fn sixteen(mut bits: u64) -> u64 {
    bits &= bits >> 1;
    bits &= bits >> 2;
    bits &= bits >> 4;
    bits & bits >> 8
}

#[inline(always)]
fn each(mut bits: u64, mut visit: impl FnMut(usize)) {
    while bits != 0 {
        visit(bits.trailing_zeros() as usize);
        bits &= bits - 1;
    }
}

#[inline(always)]
fn eight_bytes(window: &Window, offset: usize) -> u64 {
    let bytes = window.get(offset..).and_then(<[u8]>::first_chunk);
    bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

struct Lanes([i8x16; 4]);

impl Lanes {
    #[inline(always)]
    fn load(window: &Window) -> Self {
        Self(wide::bytemuck::cast(*window))
    }

    /// One bit for each byte in which `test` sets the top bit.
    #[inline(always)]
    fn mask(&self, test: impl Fn(i8x16) -> i8x16) -> u64 {
        let [a, b, c, d] = self.0;
        let bits = |lane| u64::from(test(lane).to_bitmask());
        bits(a) | bits(b) << 16 | bits(c) << 32 | bits(d) << 48
    }

    /// Whether `test` sets the top bit in any byte that the window owns.
    #[inline(always)]
    fn any(&self, test: impl Fn(i8x16) -> i8x16) -> bool {
        let [a, b, c, _] = self.0;
        (test(a) | test(b) | test(c)).to_bitmask() != 0
    }
}

#[inline(always)]
fn splat(byte: u8) -> i8x16 {
    i8x16::splat(byte.cast_signed())
}

#[inline(always)]
fn equals(lane: i8x16, byte: u8) -> i8x16 {
    lane.simd_eq(splat(byte))
}

/// Slides `low` down to the smallest signed value, so that one comparison checks both ends.
#[inline(always)]
fn within(lane: i8x16, low: u8, high: u8) -> i8x16 {
    (lane + splat(0x80u8.wrapping_sub(low))).simd_lt(splat(0x81 + (high - low)))
}

#[inline(always)]
fn is_letter(lane: i8x16) -> i8x16 {
    within(lane | splat(0x20), b'a', b'z')
}

#[inline(always)]
fn is_escape(lane: i8x16) -> i8x16 {
    equals(lane, b'\\') | equals(lane, b'%') | equals(lane, b'#')
}

const ESC: u8 = 0x1B;
