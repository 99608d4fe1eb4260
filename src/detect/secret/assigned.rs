//! Secrets with no format of their own, known by the name or the place that they are given.

use std::ops::Range;

use super::name::{self, Promise};
use super::placeholder::is_placeholder;
use crate::detect::bytes::{Around, is_quote};
use crate::detect::{Finding, Kind};

/// A JSON member whose key shows its value to be a secret.
pub fn member(key: &str, value: &str) -> Option<Finding> {
    let (key, value) = (key.as_bytes(), value.as_bytes());
    if !(MIN_PASSWORD..=MAX_VALUE).contains(&value.len()) {
        return None;
    }
    match name::promise(key)? {
        Promise::Authorization => authorization(value, 0),
        promise => judge(key, promise, value, 0..value.len(), true),
    }
}

/// The secret assigned to the name that has a word at `word`.
pub fn at_name(text: &[u8], word: usize) -> Option<Finding> {
    let is_padding = |byte| is_quote(byte) || matches!(byte, b' ' | b'\\');
    let end = text.run_end(word, 32, |byte| byte.is_ascii_alphabetic());
    let operator = text.run_end(end, 4, is_padding);
    if !matches!(text.at(operator), b'=' | b':') {
        return None;
    }
    let start = text.run_end(operator + 1, 6, |byte| is_padding(byte) || byte == b'>');
    // Longer values are long tokens, and are found from their own side.
    let is_short = text.run_end(start, MAX_PASSWORD, |byte| byte > b' ' && !is_quote(byte))
        < start + MAX_PASSWORD;
    (is_short && text.before(start) != b':')
        .then(|| assigned(text, name::ending_at(text, end), start))?
}

/// The long token at `start`, if what stands before it makes it a secret.
#[inline]
pub fn at_value(text: &[u8], start: usize) -> Option<Finding> {
    if text.behind(start, 7) == b"Bearer " {
        return authorization(text, start - 7);
    }
    assigned(text, name::promising_before(text, start)?, start)
}

/// Whatever is assigned to a credential's name, however weak. This is for logs and records, where
/// masking too much costs nothing.
pub fn suspects(text: &[u8]) -> impl Iterator<Item = Finding> {
    let mut read_to = 0;
    memchr::memchr2_iter(b'=', b':', text).filter_map(move |operator| {
        let is_padding = |byte| is_quote(byte) || matches!(byte, b' ' | b'\\');
        let start = text.run_end(operator + 1, 3, is_padding);
        // After a colon and no quote, it is as likely a sentence that goes on.
        if operator < read_to || text.at(operator) == b':' && !is_quote(text.before(start)) {
            return None;
        }
        let name = name::before(text, start)?;
        let is_in_query =
            matches!(name, b"key" | b"sig") && b"?&".contains(&text.before(operator - 3));
        let name = str::from_utf8(name)
            .ok()
            .filter(|name| is_in_query || name::is_credential_name(name))?;
        read_to = value_end(text, start);
        suspect(if is_in_query { "token" } else { name }, text, start..read_to)
    })
}

/// `span` of `text` as a secret, if `key` names a credential and the value is no mask or reference.
pub fn suspect(key: &str, text: &[u8], span: Range<usize>) -> Option<Finding> {
    let value = text.part(span.clone());
    let is_value = value.len() >= MIN_PASSWORD
        && !matches!(value, [b'$', b'{', ..] | [b'[' | b'<' | b'=', ..]);
    (is_value && name::is_credential_name(key)).then(|| {
        let label = if name::promise(key.as_bytes()) == Some(Promise::Password) {
            "password"
        } else {
            "named-secret"
        };
        Finding::new(span, Kind::Secret, label)
    })
}

/// The password in `scheme://user:password@host`, given the position of the `@`.
pub fn url_password(text: &[u8], at: usize) -> Option<Finding> {
    let start = text.run_start(at, 256, |b| b.is_ascii_graphic() && !b"/@\"\\".contains(&b));
    if text.behind(start, 3) != b"://" || !text.at(at + 1).is_ascii_alphanumeric() {
        return None;
    }
    let colon = start + text.part(start..at).iter().position(|&byte| byte == b':')?;
    let (user, password) = (text.part(start..colon), text.part(colon + 1..at));
    let is_real = password.len() >= 4 && password != user && !is_stand_in(password);
    is_real.then(|| Finding::new(colon + 1..at, Kind::Secret, "url-password"))
}

/// Whether `value` is a long token that looks issued by a machine.
pub fn is_opaque(value: &[u8]) -> bool {
    let is_token = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+/=.~".contains(byte);
    value.len() >= MIN_KEY
        && value.iter().all(is_token)
        && changes(value) * 4 >= value.len()
        && !is_placeholder(value)
}

fn assigned(text: &[u8], name: &[u8], start: usize) -> Option<Finding> {
    match name::promise(name)? {
        Promise::Authorization => authorization(text, start),
        promise => {
            let is_field = text
                .behind(start, 6)
                .array_windows()
                .any(|&[quote, colon]| is_quote(quote) && colon == b':');
            judge(name, promise, text, start..value_end(text, start), is_field)
        }
    }
}

/// A password in a field of a record is what the caller asked for, as from a password manager or
/// a test account. It counts only if it is as strong as a machine would make it.
fn judge(
    name: &[u8],
    promise: Promise,
    text: &[u8],
    span: Range<usize>,
    is_field: bool,
) -> Option<Finding> {
    let value = text.part(span.clone());
    let (label, is_real) = match promise {
        Promise::Key(label) if is_opaque(value) => {
            (label, !is_uuid(value) || name::is_variable(name))
        }
        Promise::Key(label) => (label, name::is_variable(name) && is_password(value, true)),
        _ if is_field && !name::is_variable(name) => ("password", is_generated(value)),
        _ => ("password", is_password(value, name::is_variable(name))),
    };
    is_real.then(|| Finding::new(span, Kind::Secret, label))
}

/// The credential after the scheme of an `Authorization` header.
fn authorization(text: &[u8], scheme: usize) -> Option<Finding> {
    let space = text.run_end(scheme, 8, |byte| byte.is_ascii_alphabetic());
    let start = if text.at(space) == b' ' { space + 1 } else { scheme };
    let span = start..value_end(text, start);
    let is_basic = text.part(scheme..space).eq_ignore_ascii_case(b"basic");
    let label = if is_basic { "basic-credentials" } else { "bearer-token" };
    is_opaque(text.part(span.clone())).then(|| Finding::new(span, Kind::Secret, label))
}

fn value_end(text: &[u8], start: usize) -> usize {
    let is_quoted = is_quote(text.before(start));
    let end = text.run_end(start, MAX_VALUE, |byte| {
        let closes = is_quote(byte) || byte == b'\\' || !is_quoted && b",;&<)]}".contains(&byte);
        byte.is_ascii_graphic() && !closes
    });
    text.run_start(end, usize::from(!is_quoted && end > start), |byte| byte == b'.')
}

/// Anywhere but in a variable, a password must look strong: tutorials and tests hold many weak ones.
fn is_password(value: &[u8], in_variable: bool) -> bool {
    let classes = classes(value);
    let is_strong = classes.count_ones() >= 3 && value.len() >= 10 && changes(value) >= 6;
    value.len() >= MIN_PASSWORD
        && value.iter().all(u8::is_ascii_graphic)
        && classes & DIGIT != 0
        && (is_strong || in_variable && classes != DIGIT)
        && !is_stand_in(value)
}

/// Whether `value` is a reference, an expression or a word that stands where a password would.
fn is_stand_in(value: &[u8]) -> bool {
    let is_word = |word: &str| value.eq_ignore_ascii_case(word.as_bytes());
    let is_plain = value.iter().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(byte));
    b"$%<{[*/~".contains(&value.at(0))
        || value.iter().any(|byte| b"([{".contains(byte))
        || is_plain && (value.contains_any_case("pass") || value.contains_any_case("token"))
        || ["secret", "test", "user", "admin", "root", "postgres"].into_iter().any(is_word)
        || value.contains_any_case("://")
        || is_placeholder(value)
}

fn is_generated(value: &[u8]) -> bool {
    let (length, changes) = (value.len(), changes(value));
    let is_dense = length >= 16 && changes * 5 >= length * 3;
    let is_varied = length >= 14 && changes >= 9 && classes(value).count_ones() == 4;
    (is_dense || is_varied) && is_password(value, false) || is_opaque(value) && value.len() >= 28
}

/// How often `value` goes from digits to letters, from one case to the other, and so on.
fn changes(value: &[u8]) -> usize {
    value.chunk_by(|a, b| class(*a) == class(*b)).count()
}

fn is_uuid(value: &[u8]) -> bool {
    value.len() == 36 && value.split(|&byte| byte == b'-').map(<[u8]>::len).eq([8, 4, 4, 4, 12])
}

fn classes(value: &[u8]) -> u8 {
    value.iter().fold(0, |classes, &byte| classes | class(byte))
}

fn class(byte: u8) -> u8 {
    match byte {
        b'0'..=b'9' => DIGIT,
        b'a'..=b'z' => 2,
        b'A'..=b'Z' => 4,
        _ => 8,
    }
}

const DIGIT: u8 = 1;
const MIN_PASSWORD: usize = 6;
const MAX_PASSWORD: usize = 256;
const MIN_KEY: usize = 20;
const MAX_VALUE: usize = 2048;
