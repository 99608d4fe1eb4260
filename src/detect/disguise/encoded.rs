//! Text inside base64 and hex.

use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::Layer;
use crate::detect::bytes::Around;

/// Letters and digits in a row that are decoded on trial.
pub const PROBE: usize = 12;

/// If encoded text begins with `piece`, a run of letters and digits, decodes it into `layer` and
/// returns its span. Hashes, keys and images fail within their first few bytes.
pub fn decode(text: &[u8], piece: Range<usize>, layer: &mut Layer) -> Option<Range<usize>> {
    let start = piece.start + if text.ahead(piece.start, 2) == b"0x" { 2 } else { 0 };
    let end = decode_hex(text, start, layer).or_else(|| decode_base64(text, piece.start, layer))?;
    let decoded = layer.bytes.utf8_chunks().next()?.valid();
    let readable = decoded.as_bytes().run_end(0, usize::MAX, is_text);
    layer.text.clear();
    layer.text.push_str(decoded.get(..readable)?);
    (readable >= MIN_TEXT).then_some(piece.start..end)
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
        if piece.len() >= PROBE
            && let Some(span) = decode(bytes, piece, &mut layer)
        {
            plain.extend([text.get(copied..span.start).unwrap_or_default(), &layer.text]);
            (copied, position) = (span.end, span.end);
        }
    }
    plain + text.get(copied..).unwrap_or_default()
}

fn decode_hex(text: &[u8], start: usize, layer: &mut Layer) -> Option<usize> {
    // Printable ASCII has 2 to 7 in its high half, which settles most tokens at once.
    let (pairs, _) = text.ahead(start, 2 * MIN_TEXT).as_chunks::<2>();
    let is_printable = |pair: &[u8; 2]| matches!(pair, [b'2'..=b'7', _] | [b'0', b'a' | b'A']);
    if pairs.len() < MIN_TEXT || !pairs.iter().all(is_printable) {
        return None;
    }
    let length = (text.run_end(start, MAX_ENCODED, |byte| byte.is_ascii_hexdigit()) - start) / 2;
    layer.bytes.resize(length, 0);
    const_hex::decode_to_slice(text.ahead(start, 2 * length), &mut layer.bytes).ok()?;
    Some(start + 2 * length)
}

fn decode_base64(text: &[u8], start: usize, layer: &mut Layer) -> Option<usize> {
    let probe = text.ahead(start, PROBE);
    if probe.iter().filter(|byte| byte.is_ascii_uppercase()).count() < 2 {
        return None;
    }
    let mut sample = [0; PROBE];
    let length = BASE64.decode_slice(probe, &mut sample).ok()?;
    let sample = sample.get(..length)?;
    let is_utf8 = str::from_utf8(sample).map_or_else(|error| error.error_len().is_none(), |_| true);
    if !is_utf8 || !sample.iter().all(|&byte| is_text(byte)) {
        return None;
    }
    let end = gather_lines(text, start, &mut layer.digits);
    layer.digits.truncate(layer.digits.len() - usize::from(layer.digits.len() % 4 == 1));
    layer.bytes.clear();
    BASE64.decode_vec(&layer.digits, &mut layer.bytes).ok()?;
    Some(text.run_end(end, 2, |byte| byte == b'='))
}

/// Collects base64 of either alphabet, across the line breaks of wrapped output.
fn gather_lines(text: &[u8], mut start: usize, digits: &mut Vec<u8>) -> usize {
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte);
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

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);
const MIN_TEXT: usize = 11;
/// The most that is decoded in one go; a longer stretch is taken in several.
const MAX_ENCODED: usize = 256 * 1024;
