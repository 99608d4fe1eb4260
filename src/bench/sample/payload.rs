//! Results of any size that differ from call to call, at the cost of a copy.
//!
//! A pool of already escaped text is built once, and each call gets another window of it. The
//! client builds the same pool, so it knows what every reply must be.

use std::cell::OnceCell;

use base64::Engine as _;
use serde_json::json;

use crate::frame::quoted;

pub(super) const PROSE: &str = include_str!("prose.txt");
const SCRIPTS: &str = include_str!("scripts.txt");
const CODE: &str =
    concat!(include_str!("payload.rs"), include_str!("../../transport/lines/writer.rs"));

/// Larger windows wrap around.
const POOL_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Payload {
    /// Prose, code and JSON in turn
    #[default]
    Mixed,
    Prose,
    Code,
    /// JSON inside a text block
    Json,
    /// Text that is dense with quotes, backslashes, tabs and line breaks
    Escapes,
    /// Cyrillic, Greek, CJK, Arabic, Hebrew, Devanagari and Thai
    NonLatin,
    /// Objects in `structuredContent`
    Rows,
    /// A base64 image block
    Image,
}

pub struct Payloads {
    kind: Payload,
    own_text: Option<String>,
    pools: [OnceCell<Pool>; 3],
}

impl Payloads {
    /// `own_text` takes the place of the built-in prose.
    pub fn new(kind: Payload, own_text: Option<String>) -> Self {
        Self { kind, own_text: own_text.filter(|text| !text.is_empty()), pools: Default::default() }
    }

    /// Appends the members of call `number`'s result, with about `size` bytes of payload, and gives
    /// where in `out` the payload's JSON value lies.
    pub fn write_result(
        &self,
        number: u64,
        size: usize,
        out: &mut Vec<u8>,
    ) -> std::ops::Range<usize> {
        let (before, [open, close], after) = match self.kind {
            Payload::Rows => (r#""content":[],"structuredContent":{"rows":"#, ["[", "{}]"], "}"),
            Payload::Image => (
                r#""content":[{"type":"image","mimeType":"image/png","data":"#,
                ["\"iVBORw0KGgoA", "\""],
                "}]",
            ),
            _ => (r#""content":[{"type":"text","text":"#, ["\"", "\""], "}]"),
        };
        out.extend_from_slice(before.as_bytes());
        let start = out.len();
        out.extend_from_slice(open.as_bytes());
        self.write_window(number, size, out);
        out.extend_from_slice(close.as_bytes());
        let value = start..out.len();
        out.extend_from_slice(after.as_bytes());
        value
    }

    /// For the text kinds, this is the inside of a JSON string.
    pub fn write_window(&self, number: u64, size: usize, out: &mut Vec<u8>) {
        let [first, second, third] = &self.pools;
        let (kind, pool) = match (self.kind, number % 3) {
            (Payload::Mixed, 0) => (Payload::Prose, first),
            (Payload::Mixed, 1) => (Payload::Code, second),
            (Payload::Mixed, _) => (Payload::Json, third),
            (kind, _) => (kind, first),
        };
        pool.get_or_init(|| self.fill(kind)).write_window(number, size, out);
    }

    fn fill(&self, kind: Payload) -> Pool {
        let text = match kind {
            Payload::Mixed | Payload::Prose => self.own_text.as_deref().unwrap_or(PROSE),
            Payload::NonLatin => SCRIPTS,
            Payload::Code => CODE,
            _ => PROSE,
        };
        let (lines, mut pool, mut number) =
            (text.split_inclusive('\n').collect::<Vec<_>>(), Pool::default(), 0);
        while pool.bytes.len() < POOL_BYTES {
            number += 1;
            let line = pick(&lines, number).copied().unwrap_or_default();
            match kind {
                Payload::Json => pool.push_text(&format!("{:#},\n", row(number, line))),
                Payload::Escapes => {
                    pool.push_text(&text.replace(", ", "\",\t\"").replace(" the ", " \\ the\r\n\t"))
                }
                Payload::Rows => pool.push(&format!("{},", row(number, line))),
                Payload::Image => pool.push(
                    &base64::prelude::BASE64_STANDARD
                        .encode(scramble(number).to_le_bytes().split_at(6).0),
                ),
                Payload::Mixed | Payload::Prose | Payload::Code | Payload::NonLatin => {
                    pool.push_text(text)
                }
            }
        }
        pool
    }
}

/// Keys are in order, so a gateway that parses and prints again leaves the same bytes.
fn row(number: u64, line: &str) -> serde_json::Value {
    let random = scramble(number);
    json!({
        "commit": format!("{random:016x}"),
        "id": number,
        "open": random.is_multiple_of(3),
        "title": line.split_whitespace().take(6).collect::<Vec<_>>().join(" "),
        "updated": format!("2026-{:02}-{:02}T{:02}:15:00Z", random % 12 + 1, random % 28 + 1, random % 24),
    })
}

#[derive(Default)]
struct Pool {
    bytes: Vec<u8>,
    /// Where a window may start or end: never inside an escape, a character or a row.
    cuts: Vec<usize>,
}

impl Pool {
    fn push(&mut self, piece: &str) {
        self.cuts.push(self.bytes.len());
        self.bytes.extend_from_slice(piece.as_bytes());
    }

    fn push_text(&mut self, text: &str) {
        let escaped = quoted(text);
        escaped
            .get(1..escaped.len() - 1)
            .unwrap_or_default()
            .split_inclusive(' ')
            .for_each(|word| self.push(word));
    }

    fn write_window(&self, number: u64, mut size: usize, out: &mut Vec<u8>) {
        let mut start = pick(&self.cuts, number).copied().unwrap_or_default();
        while start + size > self.bytes.len() {
            out.extend_from_slice(self.bytes.split_at(start).1);
            size -= self.bytes.len() - start;
            start = 0;
        }
        let end = self
            .cuts
            .get(self.cuts.partition_point(|&cut| cut < start + size))
            .map_or(self.bytes.len(), |&cut| cut);
        out.extend_from_slice(self.bytes.get(start..end).unwrap_or_default());
    }
}

pub(super) fn pick<T>(choices: &[T], number: u64) -> Option<&T> {
    choices.get((scramble(number) as usize).checked_rem(choices.len())?)
}

/// The finaliser of SplitMix64.
fn scramble(number: u64) -> u64 {
    let mixed = [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb)]
        .into_iter()
        .fold(number, |bits, (shift, factor)| (bits ^ (bits >> shift)).wrapping_mul(factor));
    mixed ^ (mixed >> 31)
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn every_kind_is_valid_json_of_about_the_size_and_differs_between_calls() {
        for &kind in Payload::value_variants() {
            let payloads = Payloads::new(kind, None);
            for size in [200, 3 * POOL_BYTES] {
                let results = [1, 2, 3, 4].map(|number| {
                    let mut out = b"{".to_vec();
                    let value = payloads.write_result(number, size, &mut out);
                    assert!((size..size + 400).contains(&value.len()), "{kind:?}: {}", value.len());
                    out.push(b'}');
                    serde_json::from_slice::<serde_json::Value>(&out).unwrap()
                });
                assert!(results[0] != results[3], "{kind:?}");
            }
        }
    }
}
