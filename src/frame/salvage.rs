//! Finds the id of a message that was rejected, so that its request can fail at once.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::text::{string_end, trim};

/// How much of a message's end is searched for its last members.
const TAIL_BYTES: usize = 2048;

/// What can be told from a rejected message. It only ever leads to an error reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Salvage {
    /// The top-level `id` as it was written, if it is a string or a number.
    pub id: Option<String>,
    pub has_method: bool,
    pub has_outcome: bool,
}

impl Salvage {
    /// Searches a message, or the two ends of one that was too large to keep.
    pub fn of(head: &[u8], tail: &[u8]) -> Self {
        let mut salvage = Self::default();
        salvage.read_members(trim(head));
        if salvage.id.is_none() && trim(head).starts_with(b"{") {
            salvage.read_members(&last_members(tail).unwrap_or_default());
        }
        salvage
    }

    fn read_members(&mut self, object: &[u8]) {
        if !object.starts_with(b"{") {
            return;
        }
        let (mut at, mut depth) = (1, 1_usize);
        while let Some(byte) = object.get(at).filter(|_| depth > 0) {
            let end =
                if *byte == b'"' { string_end(object, at).unwrap_or(object.len()) } else { at + 1 };
            let (token, rest) = object.get(at..).unwrap_or_default().split_at(end - at);
            let value = (depth == 1 && *byte == b'"')
                .then(|| rest.trim_ascii_start().strip_prefix(b":"))
                .flatten();
            match (token, value) {
                (b"{" | b"[", _) => depth += 1,
                (b"}" | b"]", _) => depth -= 1,
                (br#""id""#, Some(value)) => self.id = leading_id(value),
                (br#""method""#, Some(_)) => self.has_method = true,
                (br#""result""# | br#""error""#, Some(_)) => self.has_outcome = true,
                _ => {}
            }
            at = end;
        }
    }
}

fn leading_id(bytes: &[u8]) -> Option<String> {
    let id = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(bytes)).ok()?.get();
    // A number at the very end may have been cut short.
    let whole = id.len() < bytes.trim_ascii().len() && id.len() <= TAIL_BYTES;
    (whole && id.starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit()))
        .then(|| id.to_owned())
}

/// The TypeScript SDK writes `id` last. If an `id` and what follows it close exactly one object,
/// that is the top-level one.
fn last_members(tail: &[u8]) -> Option<Vec<u8>> {
    let tail = tail.get(tail.len().saturating_sub(TAIL_BYTES)..)?;
    memchr::memmem::rfind_iter(tail, br#""id""#)
        .filter_map(|at| Some([b"{", tail.get(at..)?].concat()))
        .find(|object| serde_json::from_slice::<IgnoredAny>(object).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id_of(head: &str, tail: &str) -> Option<String> {
        Salvage::of(head.as_bytes(), tail.as_bytes()).id
    }

    #[test]
    fn the_id_is_found_at_either_end() {
        assert_eq!(
            id_of(r#"{"jsonrpc":"2.0","id":"a\"b","result":{"text":"cut"#, "").unwrap(),
            r#""a\"b""#
        );
        assert_eq!(
            id_of(r#"{"result":{"id":3,"text":"cut"#, r#"cut"},"jsonrpc":"2.0","id":17}"#).unwrap(),
            "17"
        );
    }

    #[test]
    fn a_nested_or_cut_id_is_not_taken() {
        assert_eq!(id_of(r#"{"result":{"id":3,"text":"cut"#, r#"cut","id":4}}"#), None);
        assert_eq!(id_of(r#"{"id":12"#, ""), None);
        assert_eq!(id_of(r#"log line "id":1}"#, r#"log line "id":1}"#), None);
    }
}
