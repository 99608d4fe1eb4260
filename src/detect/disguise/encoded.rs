//! Text inside base64 and hex.

use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::Layer;
use crate::detect::bytes::{Around, ByteSet, bytes_within};

/// Whether `piece`, a run of letters and digits, begins as encoded text would. Hashes, keys,
/// images and identifiers nearly all fail here.
#[inline]
pub fn may_begin(text: &[u8], piece: Range<usize>) -> bool {
    piece.len() >= PROBE
        && (begins_as_hex(text, hex_start(text, piece.start))
            || begins_as_base64(text, piece.start))
}

/// Printable ASCII has 2 to 7 in its high half.
#[inline]
fn begins_as_hex(text: &[u8], start: usize) -> bool {
    const HIGH_HALVES: u64 = 0x0080_0080_0080_0080;
    let printable = |offset| bytes_within(text.eight(start + offset), b'2', b'7');
    printable(0) & printable(8) & HIGH_HALVES == HIGH_HALVES
}

fn hex_start(text: &[u8], start: usize) -> usize {
    start + if text.ahead(start, 2) == b"0x" { 2 } else { 0 }
}

fn begins_as_base64(text: &[u8], start: usize) -> bool {
    let capitals = |offset| bytes_within(text.eight(start + offset), b'A', b'Z');
    let mut sample = [0; PROBE];
    // Names in camel case have fewer capitals than this.
    if (capitals(0) | capitals(8) >> 1).count_ones() < 4
        || LENIENT_BASE64.decode_slice(text.ahead(start, PROBE), &mut sample).is_err()
    {
        return false;
    }
    let sample = sample.ahead(0, PROBE / 4 * 3);
    sample.iter().all(|&byte| is_text(byte))
        && str::from_utf8(sample).err().is_none_or(|error| error.error_len().is_none())
}

/// Decodes what begins with `piece` into `layer`, as far as it is text, and returns its span.
pub fn decode(text: &[u8], piece: Range<usize>, layer: &mut Layer) -> Option<Range<usize>> {
    let end = decode_hex(text, hex_start(text, piece.start), layer)
        .or_else(|| decode_base64(text, piece.start, layer))?;
    let decoded = layer.bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let readable = decoded.as_bytes().run_end(0, usize::MAX, is_text);
    layer.text.clear();
    layer.text.push_str(decoded.get(..readable).unwrap_or_default());
    Some(piece.start..end)
}

/// `text` with each encoded stretch replaced by the text that it holds.
pub fn decode_all(text: &str) -> String {
    let bytes = text.as_bytes();
    let (mut plain, mut layer) = (String::with_capacity(text.len()), Layer::default());
    let (mut copied, mut position) = (0, 0);
    while position < bytes.len() {
        let piece =
            position..bytes.run_end(position, usize::MAX, |byte| byte.is_ascii_alphanumeric());
        position = piece.end + 1;
        if may_begin(bytes, piece.clone())
            && let Some(span) = decode(bytes, piece, &mut layer)
        {
            if layer.text.len() >= MIN_TEXT {
                plain.extend([text.get(copied..span.start).unwrap_or_default(), &layer.text]);
                copied = span.end;
            }
            position = span.end;
        }
    }
    plain + text.get(copied..).unwrap_or_default()
}

fn decode_hex(text: &[u8], start: usize, layer: &mut Layer) -> Option<usize> {
    let length = (text.run_end(start, MAX_ENCODED, |byte| byte.is_ascii_hexdigit()) - start) / 2;
    if length < MIN_TEXT {
        return None;
    }
    layer.bytes.resize(length, 0);
    const_hex::decode_to_slice(text.ahead(start, 2 * length), &mut layer.bytes).ok()?;
    Some(start + 2 * length)
}

fn decode_base64(text: &[u8], start: usize, layer: &mut Layer) -> Option<usize> {
    let end = gather_lines(text, start, &mut layer.digits);
    layer.digits.truncate(layer.digits.len() - usize::from(layer.digits.len() % 4 == 1));
    layer.bytes.clear();
    LENIENT_BASE64.decode_vec(&layer.digits, &mut layer.bytes).ok()?;
    Some(text.run_end(end, 2, |byte| byte == b'='))
}

/// Collects base64 of either alphabet, across the line breaks of wrapped output.
fn gather_lines(text: &[u8], mut start: usize, digits: &mut Vec<u8>) -> usize {
    static DIGITS: ByteSet = ByteSet::alphanumeric_and(b"+/-_");
    let is_digit = |byte| DIGITS.has(byte);
    digits.clear();
    loop {
        let end = text.run_end(start, MAX_ENCODED - digits.len(), is_digit);
        digits.extend(text.part(start..end).iter().map(|&digit| match digit {
            b'-' => b'+',
            b'_' => b'/',
            digit => digit,
        }));
        let next = match text.ahead(end, 2) {
            b"\r\n" | b"\\n" => end + 2,
            [b'\n', _] => end + 1,
            _ => return end,
        };
        if !matches!(end - start, 60 | 64 | 76) || !is_digit(text.at(next)) {
            return end;
        }
        start = next;
    }
}

fn is_text(byte: u8) -> bool {
    !byte.is_ascii_control() || matches!(byte, b'\t' | b'\n' | b'\r' | 0x1B)
}

/// Takes what a careless decoder would.
pub const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);
/// Letters and digits in a row that are decoded on trial.
const PROBE: usize = 12;
const MIN_TEXT: usize = 11;
/// The most that is decoded in one go; a longer stretch is taken in several.
const MAX_ENCODED: usize = 256 * 1024;
