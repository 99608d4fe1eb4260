//! Private keys in PEM, OpenPGP and PuTTY armour.

use memchr::memmem;

use crate::detect::bytes::Around;
use crate::detect::{Finding, Kind};

/// The private key whose header has a word at `word`. A header with no key under it is only
/// documentation, and a key that is cut off before its footer is still a key.
pub fn at(text: &[u8], word: usize) -> Option<Finding> {
    let (start, body) = if text.behind(word, 5) == b"-----" && text.ahead(word, 6) == b"BEGIN " {
        let dashes = text.run_end(word, 48, |byte| byte != b'-');
        memmem::find(text.part(word..dashes), b"PRIVATE KEY")?;
        (word - 5, text.run_end(dashes, 5, |byte| byte == b'-'))
    } else if text.ahead(word, PUTTY.len()) == PUTTY {
        (word, word + PUTTY.len())
    } else {
        return None;
    };
    let end = body_end(text, body)?;
    Some(Finding::new(start..end, Kind::Secret, "private-key"))
}

/// The end of the footer, or of the last line of key material if there is none.
fn body_end(text: &[u8], body: usize) -> Option<usize> {
    let is_material = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    let (mut position, mut material_end) = (body, None);
    while position < text.len().min(material_end.unwrap_or(body) + MAX_GAP)
        && position - body < MAX_KEY
    {
        if text.ahead(position, 8) == b"-----END" {
            let dashes = text.run_end(position + 8, 48, |byte| matches!(byte, b' ' | b'A'..=b'Z'));
            return material_end.map(|_| text.run_end(dashes, 5, |byte| byte == b'-'));
        }
        let end = text.run_end(position, MAX_KEY, is_material);
        if end - position >= MIN_LINE {
            material_end = Some(end);
        }
        position = end.max(position + 1);
    }
    material_end
}

const PUTTY: &[u8] = b"PuTTY-User-Key-File-";
const MIN_LINE: usize = 32;
/// Room for headers such as `DEK-Info`, and for a short last line.
const MAX_GAP: usize = 160;
const MAX_KEY: usize = 32 * 1024;
