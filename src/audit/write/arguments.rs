//! How much of a call's arguments goes into its record.

use crate::policy::RecordArguments;

/// Appends the `arguments` member, given one JSON value whose secrets are already masked.
pub(super) fn write(json: &[u8], setting: RecordArguments, out: &mut Vec<u8>) {
    let limit = match setting {
        RecordArguments::Hashed => return,
        RecordArguments::Redacted => MAX_REDACTED,
        RecordArguments::Full => MAX_FULL,
    };
    let member = out.len();
    out.extend_from_slice(br#""arguments":"#);
    let start = out.len();
    if setting == RecordArguments::Redacted && json.len() > MAX_STRING {
        shorten_strings(json, start + limit, out);
    } else if json.len() <= limit {
        out.extend_from_slice(json);
    }
    if !(1..=limit).contains(&(out.len() - start)) {
        out.truncate(member);
        out.extend_from_slice(format!(r#""arguments":"[{} bytes]""#, json.len()).as_bytes());
    }
    // In JSON these can only be white space, and a record is one line.
    let mut rest = out.get_mut(start..).unwrap_or_default();
    while let Some(at) = memchr::memchr2(b'\n', b'\r', rest) {
        let Some((byte, after)) = rest.get_mut(at..).and_then(<[u8]>::split_first_mut) else {
            break;
        };
        *byte = b' ';
        rest = after;
    }
    out.push(b',');
}

/// Copies `json` with each long string cut, and gives up once `out` is longer than `limit`.
fn shorten_strings(mut json: &[u8], limit: usize, out: &mut Vec<u8>) {
    while let Some(quote) = memchr::memchr(b'"', json) {
        let (before, rest) = json.split_at(quote + 1);
        let (text, after) = rest.split_at(string_len(rest));
        out.extend_from_slice(before);
        if out.len() > limit {
            return;
        }
        let (kept, cut) = text.split_at(cut_point(text));
        out.extend_from_slice(kept);
        if !cut.is_empty() {
            out.extend_from_slice("… [".as_bytes());
            out.extend_from_slice(itoa::Buffer::new().format(cut.len()).as_bytes());
            out.extend_from_slice(b" more bytes]");
        }
        out.push(b'"');
        json = after.get(1..).unwrap_or_default();
    }
    out.extend_from_slice(json);
}

/// Where the string that `text` is the inside of ends.
fn string_len(text: &[u8]) -> usize {
    let is_escaped =
        |at: usize| text.iter().take(at).rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    memchr::memchr_iter(b'"', text).find(|&at| !is_escaped(at)).unwrap_or(text.len())
}

/// The first place past [`MAX_STRING`] that is inside no character, escape or surrogate pair.
fn cut_point(text: &[u8]) -> usize {
    if text.len() <= MAX_STRING {
        return text.len();
    }
    let mut at = 0;
    while at < MAX_STRING {
        at += match text.get(at..).unwrap_or_default() {
            [
                b'\\',
                b'u',
                b'd' | b'D',
                b'8' | b'9' | b'a' | b'b' | b'A' | b'B',
                _,
                _,
                b'\\',
                b'u',
                ..,
            ] => 12,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            [first, ..] => first.leading_ones().max(1) as usize,
            [] => break,
        };
    }
    at.min(text.len())
}

/// Under `redacted`, how much of each string is kept.
const MAX_STRING: usize = 512;
/// Arguments that are still longer than this are recorded by their size and digest alone.
const MAX_REDACTED: usize = 16 << 10;
const MAX_FULL: usize = 64 << 20;

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn recorded(json: &str, setting: RecordArguments) -> Value {
        let mut out = b"{".to_vec();
        write(json.as_bytes(), setting, &mut out);
        assert!(!out.contains(&b'\n') && !out.contains(&b'\r'));
        out.extend_from_slice(br#""end":0}"#);
        serde_json::from_slice::<Value>(&out).unwrap()["arguments"].clone()
    }

    #[test]
    fn long_strings_are_cut_between_characters() {
        for unit in ["a", "é", "😀", r"\\", r#"\""#, r"\u00e9", r"\ud83d\ude00"] {
            for shift in 0..12 {
                let json = format!(
                    r#"{{"body":"{}{}","n":[1,"two"]}}"#,
                    "x".repeat(shift),
                    unit.repeat(2000)
                );
                let arguments = recorded(&json, RecordArguments::Redacted);
                let body = arguments["body"].as_str().unwrap();
                assert!(body.ends_with("more bytes]") && body.len() < 600, "{body}");
                assert_eq!(arguments["n"], json!([1, "two"]));
            }
        }
    }

    #[test]
    fn each_setting_keeps_what_it_says() {
        let value = json!({ "rows": vec![7; 20_000] });
        let pretty = serde_json::to_string_pretty(&value).unwrap().replace('\n', "\r\n");
        assert_eq!(recorded(&pretty, RecordArguments::Full), value);
        assert_eq!(
            recorded(&pretty, RecordArguments::Redacted),
            format!("[{} bytes]", pretty.len())
        );
        assert_eq!(recorded(&pretty, RecordArguments::Hashed), Value::Null);
    }
}
