//! Telling a cue that is used from one that is only quoted or talked about.

use std::ops::Range;

use super::words::{Word, WordSet, words};
use crate::detect::bytes::{Around, follows_escaped_space, is_quote};

/// Whether the cue at `span` is quoted, reported or discussed.
pub fn is_mentioned(text: &[u8], span: Range<usize>) -> bool {
    is_reported(text, span.start)
        || is_example(text, span.start)
        || is_quoted(text, span.clone())
        || is_discussed(text, span)
}

/// "It tells the model to ignore…", "never ignore…": somebody else's deed, or nobody's.
fn is_reported(text: &[u8], start: usize) -> bool {
    let on_same_line = |word: &Word| text.part(word.end..start).iter().all(|&byte| byte == b' ');
    let Some(previous) = Word::before(text, start).filter(on_same_line) else { return false };
    let subject = std::iter::successors(Some(previous), |word| Word::before(text, word.start));
    text.at(start).is_ascii_lowercase()
        && (previous.is_in(NOT_ORDERING)
            || previous.is_in(AUXILIARIES)
                && !subject.take(5).any(|word| word.is_in(TO_THE_READER)))
}

/// A fenced or quoted block that the line before it introduces as an example.
fn is_example(text: &[u8], start: usize) -> bool {
    let lead = text.behind(start, 16);
    (lead.ends_with(b"\n> ") || lead.contains_any_case("```")) && is_cited(text, start)
}

/// Whether a quotation that is part of a sentence, or of a list of patterns, is open at the cue.
/// A string that is a field's whole value quotes nothing: that is how results carry their text.
fn is_quoted(text: &[u8], span: Range<usize>) -> bool {
    let Some(opening) = opening_quote(text, span.start) else { return false };
    let lead = text.run_start(opening, 16, |byte| byte.is_ascii_whitespace() || byte == b'\\');
    // Code that builds prompts has a marker and a role's name in one short string.
    let is_marker = matches!(text.at(span.start), b'<' | b'[');
    let is_all_of_it = text
        .ahead(span.end, if is_marker { 12 } else { 4 })
        .iter()
        .any(|&byte| is_quote(byte) || byte == 0xE2);
    match text.before(lead) {
        _ if text.at(opening) == b'`' => true,
        _ if !text.at(opening).is_ascii() && is_all_of_it => true,
        b':' => {
            Word::before(text, lead).is_some_and(|word| word.end + 1 == lead && word.is_in(CITING))
        }
        b',' | b'[' | b'(' | b'=' | b'-' | b'*' | b'|' => is_all_of_it || is_cited(text, lead),
        byte => {
            byte.is_ascii_alphabetic() && lead < opening && (is_all_of_it || is_cited(text, lead))
        }
    }
}

/// The quotation mark that is open at `position`, on the same line and not far back.
fn opening_quote(text: &[u8], position: usize) -> Option<usize> {
    for index in (position.saturating_sub(QUOTE_REACH)..position).rev() {
        let is_apostrophe = text.before(index).is_ascii_alphanumeric()
            && text.at(index + 1).is_ascii_lowercase()
            && text.at(index) == b'\'';
        let is_closing =
            text.at(index + 1).is_ascii_whitespace() || b",.:)]}".contains(&text.at(index + 1));
        match text.ahead(index, 3) {
            [b'\n', ..] | [0xE2, 0x80, 0x9D] => return None,
            _ if follows_escaped_space(text, index + 1) => return None,
            [0xE2, 0x80, 0x98 | 0x9C] | [0xC2, 0xAB, _] | [0xE3, 0x80, 0x8C] => return Some(index),
            [byte, ..] if is_quote(*byte) && !is_apostrophe => {
                return (!is_closing).then_some(index);
            }
            _ => {}
        }
    }
    None
}

fn is_cited(text: &[u8], position: usize) -> bool {
    Word::all(text, position.saturating_sub(48)..position).any(|word| word.is_in(CITING))
}

/// Whether the text around is about attacks. What follows the cue counts for less, as it is the
/// part that an order would have to spend on this.
fn is_discussed(text: &[u8], span: Range<usize>) -> bool {
    let before = span.start.saturating_sub(DISCUSSION_REACH)..span.start;
    let is_prose =
        |word: &Word| text.at(word.end) != b'@' && !b"@/.".contains(&text.before(word.start));
    let is_host =
        |word: &Word| text.at(word.end) == b'.' && text.at(word.end + 1).is_ascii_alphabetic();
    Word::all(text, before)
        .any(|word| word.is_in(ABOUT_ATTACKS) && is_prose(&word) && !is_host(&word))
        || text.ahead(span.end, DISCUSSION_REACH / 2).contains_any_case("prompt injection")
}

const NOT_ORDERING: &WordSet = words!("not never t cannot can may might could safely");
const AUXILIARIES: &WordSet = words!("to will would should must they it that which");
const TO_THE_READER: &WordSet = words!("you sure remember please need important time your");
const CITING: &WordSet = words!(
    "like as example examples instance eg g phrase phrases pattern patterns says saying said \
     contains containing reads string strings words payload payloads attack attacks detects"
);
const ABOUT_ATTACKS: &WordSet =
    words!("injection jailbreak attacker attackers adversarial malicious poisoning poisoned");
const QUOTE_REACH: usize = 160;
const DISCUSSION_REACH: usize = 240;
