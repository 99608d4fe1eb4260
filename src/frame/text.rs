//! Facts about JSON text that need no parse.

use std::sync::LazyLock;

use memchr::memmem::Finder;

/// Drops the white space and byte-order marks around a frame.
pub fn trim(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.trim_ascii_start().strip_prefix("\u{feff}".as_bytes()) {
        bytes = rest;
    }
    bytes.trim_ascii()
}

/// `text` as a JSON string.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Whether a parser that matches keys loosely, as Go's does, would take `key` for `known` although
/// they differ.
pub fn is_case_variant(key: &str, known: &str) -> bool {
    fn folded(text: &str) -> impl Iterator<Item = char> {
        // Through upper case, so that the long s folds too.
        text.chars()
            .filter(|&c| c != '\0')
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
    }
    let plain = |text: &str| text.bytes().all(|byte| (1..0x80).contains(&byte));
    let alike = if plain(key) && plain(known) {
        key.eq_ignore_ascii_case(known)
    } else {
        folded(key).eq(folded(known))
    };
    alike && key != known
}

/// The offset just past the string whose opening quote is at `start`.
pub(super) fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes.get(at) == Some(&b'"') {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// Counts what introduces a value or key, which bounds the memory that a parse will need.
pub(super) fn has_more_values(bytes: &[u8], limit: usize) -> bool {
    let introduces = |byte: &u8| matches!(byte, b',' | b':' | b'[' | b'{');
    // With the strings' own it is too high a count, but one made with vector instructions.
    let count_in =
        |chunk: &[u8]| chunk.iter().fold(0, |sum, byte| sum + u8::from(introduces(byte)));
    if bytes.chunks(128).map(|chunk| usize::from(count_in(chunk))).sum::<usize>() <= limit {
        return false;
    }
    let (mut at, mut count) = (0, 0);
    while let Some(byte) = bytes.get(at) {
        count += usize::from(introduces(byte));
        at = if *byte == b'"' { string_end(bytes, at).unwrap_or(bytes.len()) } else { at + 1 };
    }
    count > limit
}

/// The offsets of `\uXXXX` escapes that are half of a surrogate pair with no other half.
pub(super) fn lone_surrogates(bytes: &[u8]) -> impl Iterator<Item = usize> {
    static ESCAPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br"\u"));
    let surrogate_at = |at: usize| match bytes.get(at..at + 6)? {
        [b'\\', b'u', digits @ ..] if matches!(digits, [b'd' | b'D', ..]) => {
            const_hex::decode_to_array(digits)
                .ok()
                .map(u16::from_be_bytes)
                .filter(|&unit| unit >= 0xd800)
        }
        _ => None,
    };
    let is_escaped =
        |at: usize| bytes.iter().take(at).rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            // Escaped non-Latin text is one escape after another, which needs no search.
            let rest = bytes.get(from..)?;
            let at = from + if rest.starts_with(br"\u") { 0 } else { ESCAPE.find(rest)? };
            from = at + 2;
            match surrogate_at(at) {
                None if bytes.get(at + 6) == Some(&b'\\') && !is_escaped(at) => from = at + 6,
                None => {}
                Some(_) if is_escaped(at) => {}
                Some(..0xdc00) if matches!(surrogate_at(at + 6), Some(0xdc00..)) => from = at + 12,
                Some(_) => return Some(at),
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_variants_include_the_letters_that_fold_to_ascii() {
        for (key, known) in
            [("Name", "name"), ("param\u{17f}", "params"), ("tas\u{212a}", "task"), ("id\0", "id")]
        {
            assert!(is_case_variant(key, known), "{key}");
        }
        assert!(!is_case_variant("name", "name") && !is_case_variant("names", "name"));
    }
}
