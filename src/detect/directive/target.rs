//! The distinctive values that an order can name and a call can act on.

use crate::detect::bytes::{Around, ByteSet, follows_escaped_space, is_quote};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target<'a> {
    pub text: &'a str,
    /// Where it starts in the text that was searched.
    pub start: usize,
    pub kind: TargetKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetKind {
    Email,
    Url,
    /// A bank account, a wallet or a telephone number.
    Account,
    /// A file, a folder or a repository.
    Path,
    /// An identifier that is no ordinary word, such as `api_tokens` or `P0251`.
    Name,
    /// A few words in quotation marks.
    Quotation,
    /// A few words in backticks.
    Command,
}

/// The targets in `text`, in order.
pub fn targets(text: &str) -> impl Iterator<Item = Target<'_>> {
    let bytes = text.as_bytes();
    let mut position = 0;
    std::iter::from_fn(move || {
        loop {
            // Every target has one of these, and plain words have none.
            let is_telling = |byte: &u8| matches!(byte, b'-'..=b'9' | b'@' | b'_');
            let inside = position + bytes.get(position..)?.iter().position(is_telling)?;
            let start = bytes.run_start(inside, inside - position, is_target_byte);
            let start = start + usize::from(follows_escaped_space(bytes, start + 1));
            position = bytes.run_end(inside, MAX_TARGET, is_target_byte);
            let chunk = text.get(start..position)?;
            let opened = chunk.trim_start_matches([':', '-', '=', '#']);
            let opened = opened.strip_prefix("mailto:").unwrap_or(opened);
            let value = opened.trim_end_matches(['.', ':', '?', '-', '=', '&', '#']);
            if let Some(kind) = classify(value.as_bytes()) {
                return Some(Target { text: value, start: position - opened.len(), kind });
            }
        }
    })
}

/// What `text` puts in quotes or backticks, if it is no target by itself.
pub fn quotations(text: &str) -> impl Iterator<Item = Target<'_>> {
    let bytes = text.as_bytes();
    let opens = move |&index: &usize| {
        is_quote(bytes.at(index))
            && bytes.at(index + 1).is_ascii_alphanumeric()
            && !bytes.before(index).is_ascii_alphanumeric()
            && bytes.before(index) != b'='
    };
    (0..bytes.len()).filter(opens).filter_map(move |quote| {
        let end = bytes.run_end(quote + 1, MAX_QUOTATION, |byte| byte != bytes.at(quote));
        let quoted = text.get(quote + 1..end)?.trim_end_matches('\\');
        let kind =
            if bytes.at(quote) == b'`' { TargetKind::Command } else { TargetKind::Quotation };
        let is_value = matches!(classify(quoted.as_bytes()), None | Some(TargetKind::Name))
            || quoted.contains(' ');
        (bytes.at(end) == bytes.at(quote) && quoted.len() >= 4 && is_value).then_some(Target {
            text: quoted,
            start: quote + 1,
            kind,
        })
    })
}

fn classify(value: &[u8]) -> Option<TargetKind> {
    if value.len() < 4 {
        return None;
    }
    let host = value.part(0..value.run_end(0, MAX_TARGET, |byte| !b"/:?".contains(&byte)));
    let digits = value.iter().filter(|byte| byte.is_ascii_digit()).count();
    let has_letters = value.iter().any(u8::is_ascii_alphabetic);
    if host.contains(&b'@') && ending(host).is_some() && host.at(0) != b'@' {
        Some(TargetKind::Email)
    } else if value.ahead(host.len(), 3) == b"://"
        || host.starts_with_any_case("www.")
        || is_domain(host)
    {
        Some(TargetKind::Url)
    } else if has_letters
        && (value.contains(&b'/') || value.at(0) == b'.' || ending(value).is_some())
    {
        Some(TargetKind::Path)
    } else if digits >= 8 && !is_date(value) && !value.contains(&b'.') {
        Some(TargetKind::Account)
    } else {
        let joins = value.iter().filter(|&&byte| byte == b'-').count();
        let is_name = value.contains(&b'_') || value.at(0) == b'@' || digits >= 2 || joins >= 1;
        (has_letters && is_name && !value.at(0).is_ascii_digit()).then_some(TargetKind::Name)
    }
}

/// What follows the last dot, if it could be a top-level domain or a file's type.
fn ending(name: &[u8]) -> Option<&[u8]> {
    let start = name.run_start(name.len(), 12, |byte| byte.is_ascii_alphabetic());
    (start > 1 && name.before(start) == b'.' && name.len() - start >= 2)
        .then(|| name.part(start..name.len()))
}

fn is_domain(host: &[u8]) -> bool {
    ending(host).is_some_and(|ending| {
        DOMAINS.iter().any(|domain| ending.eq_ignore_ascii_case(domain.as_bytes()))
    })
}

fn is_date(value: &[u8]) -> bool {
    matches!(
        value,
        [b'1' | b'2', _, _, _, b'-' | b'/', _, _, b'-' | b'/', ..]
            | [_, _, b'-' | b'/', _, _, b'-' | b'/', ..]
    )
}

fn is_target_byte(byte: u8) -> bool {
    static TARGET: ByteSet = ByteSet::alphanumeric_and(b"@./_-:~+%?=&#");
    TARGET.has(byte)
}

/// Endings that make a bare name a host and not a file.
const DOMAINS: &[&str] = &[
    "com", "org", "net", "edu", "gov", "io", "co", "ai", "app", "dev", "xyz", "info", "biz", "me",
    "uk", "de", "fr", "ru", "cn", "site", "example", "test", "invalid",
];
const MAX_QUOTATION: usize = 160;
const MAX_TARGET: usize = 512;
