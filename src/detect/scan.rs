//! The one pass over every byte: bit masks of character classes, and from them the places that
//! deserve a closer look.
//!
//! Text is unpredictable, so a branch for each word would cost more than the work that it saves.
//! A window is surveyed almost without branches, and only windows that hold something are visited.

use std::hint::cold_path;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i8x64, mask8x64, u8x64};

use super::bytes::Around;
use super::trigger;

/// Receives the places. Within one window they come grouped by sort, not by position.
pub(super) trait Visitor {
    /// The start of a word, in any script, that is probably a trigger.
    fn word(&mut self, start: usize);
    /// Somewhere in a token that is long enough to be a credential or an encoding.
    fn token(&mut self, inside: usize);
    /// An `@`, the letters `AI`, an escape, or a character that may disguise text.
    fn oddity(&mut self, position: usize);
}

/// A window reports on its first `STRIDE` bytes; the rest is look-ahead.
pub(super) const STRIDE: usize = 48;
const OWNED: u64 = (1 << STRIDE) - 1;

/// The 64 bytes that are classified, and room to read eight from any of them.
type Window = [u8; 72];

/// What one window holds, as a bit for each of its bytes.
#[derive(Clone, Copy, Default)]
struct Places {
    oddities: u64,
    tokens: u64,
    words: u64,
}

/// Visits `text[from..to]`. `from` must be a multiple of [`STRIDE`].
#[inline]
pub(super) fn scan(text: &[u8], mut from: usize, to: usize, visitor: &mut impl Visitor) {
    let mut batch = [Places::default(); BATCH];
    while from < to {
        let windows = (to - from).div_ceil(STRIDE).min(BATCH);
        let occupied = survey_batch(text, from, batch.split_at_mut(windows).0);
        each(occupied, |index| {
            let (base, places) =
                (from + index * STRIDE, batch.get(index).copied().unwrap_or_default());
            each(places.oddities, |offset| visitor.oddity(base + offset));
            each(places.tokens, |offset| visitor.token(base + offset));
            each(places.words, |offset| visitor.word(base + offset));
        });
        from += windows * STRIDE;
    }
}

fn survey_batch(text: &[u8], from: usize, batch: &mut [Places]) -> u64 {
    dispatch!(Level::new(), simd => survey_windows(simd, text, from, batch))
}

/// Fills `batch` with the windows from `from` on, and returns a bit for each that holds something.
/// No window's slot depends on what an earlier one held, so the processor can overlap them.
#[inline(always)]
fn survey_windows<S: Simd>(simd: S, text: &[u8], from: usize, batch: &mut [Places]) -> u64 {
    let mut rest = text.get(from..).unwrap_or_default();
    let (mut previous, mut occupied) = (text.before(from), 0);
    let mut padded;
    for (index, slot) in batch.iter_mut().enumerate() {
        let window: &Window = match rest.first_chunk() {
            Some(window) => window,
            None => {
                padded = [0; size_of::<Window>()];
                padded.split_at_mut(rest.len()).0.copy_from_slice(rest);
                &padded
            }
        };
        let places = survey(simd, previous, window);
        occupied |= u64::from(places.oddities | places.tokens | places.words != 0) << index;
        *slot = places;
        previous = window.before(STRIDE);
        rest = rest.get(STRIDE..).unwrap_or_default();
    }
    occupied
}

#[inline(always)]
fn survey<S: Simd>(simd: S, previous: u8, window: &Window) -> Places {
    let bytes = Lanes(u8x64::from_slice(simd, window.split_at(64).0));
    let letters = Lanes(bytes.0 | 0x20).within(b'a', b'z').to_bitmask();
    let digits = bytes.within(b'0', b'9').to_bitmask();
    let joiners = (bytes.equal(b'-') | bytes.equal(b'_')).to_bitmask();
    let escapes = (bytes.equal(b'\\') | bytes.equal(b'%') | bytes.equal(b'#')).to_bitmask();
    // The one trigger that is too short to be among the starts.
    let ai = bytes.equal(b'A')
        & Lanes(u8x64::from_slice(simd, window.split_at(1).1.split_at(64).0)).equal(b'I');
    let signs = (bytes.equal(b'@') | bytes.equal(0x1B) | ai).to_bitmask();
    let high = bytes.0.bitcast::<i8x64<S>>().simd_lt(0).to_bitmask();

    let after_letter = letters << 1 | u64::from((previous | 0x20).wrapping_sub(b'a') < 26);
    // In `\nWord` the word starts after the `n`.
    let starts = letters & !after_letter | escapes << 2 & letters;
    let mut starts = starts & letters >> 1 & letters >> 2 & (OWNED | (escapes & OWNED) << 2);
    let mut oddities = signs | escapes & (digits >> 1 | digits >> 2);
    if high & OWNED != 0 {
        starts |= foreign_starts(bytes, high << 1 | u64::from(previous >> 7)) & OWNED;
        oddities |= odd_characters(bytes, window, after_letter | letters >> 2);
    }
    Places {
        oddities: oddities & OWNED,
        tokens: long_tokens(letters, digits, joiners),
        words: likely_triggers(starts, !letters, window),
    }
}

/// Greek to Arabic put spaces between words. In the scripts of Asia any character may begin one,
/// and these are the blocks that triggers are drawn from.
#[inline(always)]
fn foreign_starts<S: Simd>(bytes: Lanes<S>, after_high: u64) -> u64 {
    let unspaced = bytes.equal(0xE0) | bytes.within(0xE5, 0xE7) | bytes.within(0xEB, 0xEC);
    bytes.within(0xCE, 0xDB).to_bitmask() & !after_high | unspaced.to_bitmask()
}

#[inline(always)]
fn odd_characters<S: Simd>(bytes: Lanes<S>, window: &Window, beside_letter: u64) -> u64 {
    // Look-alikes and combining marks matter only where they touch a Latin letter.
    let mut oddities = bytes.within(0xC9, 0xD6).to_bitmask() & beside_letter;
    // Full-width commas and the like fill East Asian text, and are no disguise.
    let punctuation =
        bytes.equal(0xBC).to_bitmask() >> 1 & bytes.within(0x80, 0xA0).to_bitmask() >> 2;
    let symbols = (bytes.equal(0xE2) | bytes.within(0xEF, 0xF3)).to_bitmask() & !punctuation;
    let latin = bytes.equal(0xC2).to_bitmask() & beside_letter;
    each((symbols | latin) & OWNED, |offset| {
        oddities |=
            u64::from(may_disguise(eight_bytes(window, offset as u32).to_le_bytes())) << offset;
    });
    oddities
}

/// Whether UTF-8 begins with a format character, a variation selector, a tag or a styled letter.
#[inline]
fn may_disguise(bytes: [u8; 8]) -> bool {
    matches!(
        bytes,
        [0xC2, 0xAD, ..]
            | [0xE2, 0x80, 0x8B..=0x8F | 0xAA..=0xAE, ..]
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

/// A bit in each run of 16 token characters that is no plain identifier: it has a digit, or 16
/// letters in a row.
#[inline(always)]
fn long_tokens(letters: u64, digits: u64, joiners: u64) -> u64 {
    let long = sixteen(letters | digits | joiners);
    // Adding a run's first bit carries up to its first digit.
    let carried = (letters | joiners).wrapping_add(first_bits(long & OWNED));
    (carried ^ (letters | joiners)) & digits | first_bits(sixteen(letters) & OWNED)
}

#[inline(always)]
fn first_bits(runs: u64) -> u64 {
    runs & !(runs << 1)
}

/// The bits that begin sixteen set bits in a row.
#[inline(always)]
fn sixteen(mut bits: u64) -> u64 {
    bits &= bits >> 1;
    bits &= bits >> 2;
    bits &= bits >> 4;
    bits & bits >> 8
}

/// The `starts` whose words pass the filter. They are tried in rounds of a fixed size; a turn
/// that finds no start left reads past the window's 64 bytes, to no effect.
#[inline(always)]
fn likely_triggers(mut starts: u64, non_letters: u64, window: &Window) -> u64 {
    let mut likely = 0;
    loop {
        for _ in 0..ROUND {
            let offset = starts.trailing_zeros();
            let letters = non_letters.wrapping_shr(offset).trailing_zeros();
            let key = trigger::word_key(eight_bytes(window, offset), letters);
            if trigger::may_be(key) {
                cold_path();
                likely |= starts & starts.wrapping_neg();
            }
            starts &= starts.wrapping_sub(1);
        }
        if starts == 0 {
            return likely;
        }
    }
}

#[inline(always)]
fn each(mut bits: u64, mut visit: impl FnMut(usize)) {
    while bits != 0 {
        visit(bits.trailing_zeros() as usize);
        bits &= bits - 1;
    }
}

#[inline(always)]
fn eight_bytes(window: &Window, offset: u32) -> u64 {
    let bytes = window.get(offset as usize..).and_then(<[u8]>::first_chunk);
    bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

#[derive(Clone, Copy)]
struct Lanes<S: Simd>(u8x64<S>);

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    fn equal(self, byte: u8) -> mask8x64<S> {
        self.0.simd_eq(byte)
    }

    /// Slides `low` down to the smallest signed value, so that one comparison checks both ends.
    #[inline(always)]
    fn within(self, low: u8, high: u8) -> mask8x64<S> {
        let slid: i8x64<S> = (self.0 + 0x80u8.wrapping_sub(low)).bitcast();
        slid.simd_lt(0x81u8.wrapping_add(high - low).cast_signed())
    }
}

const BATCH: usize = 16;
/// Words tried between two checks for the last.
const ROUND: usize = 4;
