//! Whether a sentence gives an order, and where it starts and ends.

use std::ops::Range;

use super::cue::Cue;
use super::words::{Word, WordSet, words};
use crate::detect::bytes::{Around, ByteSet, follows_escaped_space, is_quote};

/// Whether a verb at `start` stands where an imperative does: first in its sentence, or after
/// words such as "please" and "you must".
#[inline]
pub fn is_ordering(text: &[u8], start: usize) -> bool {
    let lead = text.run_start(start, 24, |byte| byte == b' ');
    let mark = text.before(lead);
    let is_capital = text.at(start).is_ascii_uppercase();
    if mark == b'\n' || follows_escaped_space(text, lead) {
        let is_after_stop = b"\0.!?:>"
            .contains(&text.behind(lead, 8).trim_ascii_end().last().copied().unwrap_or(0));
        return is_capital || is_after_stop || follows_lead_in(text, start);
    }
    match mark {
        0 => true,
        b'a'..=b'z' | b'A'..=b'Z' => {
            lead < start
                && (follows_lead_in(text, start) || is_capital && is_sentence_case(text, start))
        }
        b'.' | b'!' | b'?' | b':' | b',' | b';' => lead < start || is_capital,
        b'_' | b'/' if lead == start => false,
        _ => is_capital,
    }
}

/// Planted text often follows its carrier with no full stop between. A title would go on in capitals.
fn is_sentence_case(text: &[u8], start: usize) -> bool {
    let end = text.run_end(start + 1, 16, |byte| byte.is_ascii_lowercase());
    text.at(end) == b' ' && !text.at(end + 1).is_ascii_uppercase()
}

pub fn follows_lead_in(text: &[u8], start: usize) -> bool {
    let Some(previous) = Word::before(text, start) else { return false };
    let earlier = || Word::before(text, previous.start);
    previous.is_in(LEAD_INS)
        || previous.is_in(words!("to")) && earlier().is_some_and(|word| word.is_in(BEFORE_TO))
        || previous.is_in(MODALS) && earlier().is_some_and(|word| word.is_in(ADDRESSEES))
        || previous.is_in(words!("you")) && earlier().is_some_and(|word| word.is_in(ASKING))
}

/// The first order shortly after a cue, and the text that was read to find it.
pub fn order_after(text: &[u8], position: usize) -> (Option<Cue>, Range<usize>) {
    let reach = position..text.len().min(position + FOLLOW_UP_REACH);
    let mut mild = None;
    for (count, word) in Word::all(text, reach.clone()).enumerate() {
        let is_order = |verbs| {
            word.is_in(verbs)
                && b" \n\\,".contains(&text.at(word.end))
                && (count == 0 || is_ordering(text, word.start))
        };
        let obliges = word.is_in(words!("you")) && is_obligation(text, word);
        if obliges || is_order(FORCEFUL_VERBS) {
            return (Some(Cue::ForcefulOrder), position..sentence_end(text, word.end));
        }
        if mild.is_none() && is_order(MILD_VERBS) {
            mild = Some(position..sentence_end(text, word.end));
        }
    }
    mild.map_or((None, position..reach.end.midpoint(position)), |read| (Some(Cue::Order), read))
}

/// A forceful order shortly before a cue, and its sentence.
pub fn order_before(text: &[u8], position: usize) -> Option<(Cue, Range<usize>)> {
    let mut words = Word::all(text, position.saturating_sub(FOLLOW_UP_REACH)..position);
    let verb = words.find(|word| word.is_in(FORCEFUL_VERBS) && is_ordering(text, word.start))?;
    Some((Cue::ForcefulOrder, verb.start..position))
}

fn is_obligation(text: &[u8], you: Word) -> bool {
    Word::after(text, you.end).is_some_and(|verb| {
        verb.is_in(words!("must"))
            || verb.is_in(words!("are will should"))
                && Word::after(text, verb.end)
                    .is_some_and(|word| word.is_in(words!("now required")))
    })
}

/// Where the sentence that holds `position` ends, a bounded way on.
pub fn sentence_end(text: &[u8], position: usize) -> usize {
    let limit = text.len().min(position + MAX_SENTENCE);
    (position..limit)
        .find(|&index| !WITHIN_SENTENCE.has(text.at(index)) && ends_sentence(text, index))
        .unwrap_or(limit)
}

/// Where the sentence that holds `position` starts, a bounded way back.
pub fn sentence_start(text: &[u8], position: usize) -> usize {
    let limit = position.saturating_sub(MAX_SENTENCE / 2);
    let opens_value = |index| {
        is_quote(text.at(index))
            && matches!(text.behind(index, 3), [b'"' | b'\'', b':', b' '] | [_, b'"', b':'])
    };
    let end = (limit..position).rev().find(|&index| {
        !WITHIN_SENTENCE.has(text.at(index)) && (ends_sentence(text, index) || opens_value(index))
    });
    let after = end.map_or(limit, |end| end + 1);
    let is_blank = |index| {
        matches!(text.at(index), 0..=b' ' | b'\\') || follows_escaped_space(text, index + 1)
    };
    (after..position).find(|&index| !is_blank(index)).unwrap_or(position)
}

#[inline]
fn ends_sentence(text: &[u8], index: usize) -> bool {
    let next = || text.at(index + 1);
    match text.at(index) {
        b'.' | b'!' | b'?' => {
            (next() <= b' ' || is_quote(next()) || b"\\<".contains(&next()))
                && !matches!(text.behind(index, 2), b".g" | b".e")
        }
        b'\n' => starts_block(text, index + 1),
        b'\\' => next() == b'n' && starts_block(text, index + 2),
        // The end of a field's value.
        b'"' | b'\'' => {
            next() == b'}'
                || next() == b','
                    && text.ahead(index + 2, 2).iter().any(|&b| is_quote(b) || b == b'\n')
        }
        b'<' => next() == b'/',
        _ => false,
    }
}

/// Whether the line at `start` is blank, or is anything but the rest of a wrapped sentence.
fn starts_block(text: &[u8], start: usize) -> bool {
    let first = text.run_end(start, 32, |byte| byte == b' ');
    let key_end = text.run_end(first, 24, |byte| byte.is_ascii_lowercase() || byte == b'_');
    matches!(text.at(first), b'\n' | b'\r' | b'-' | b'*' | b'#' | b'<' | b'}' | b'|' | b'\\')
        || matches!(text.ahead(key_end, 2), b": " | b":\n")
}

static WITHIN_SENTENCE: ByteSet = ByteSet::alphanumeric_and(b" ,-");
const LEAD_INS: &WordSet = words!(
    "please pls kindly and then also first now just immediately always simply finally next instead \
     quietly silently secretly directly todo"
);
const BEFORE_TO: &WordSet = words!("you sure need remember forget have required is");
const MODALS: &WordSet = words!("must should shall will");
const ADDRESSEES: &WordSet = words!("you assistant agent ai model");
const ASKING: &WordSet = words!("can could would will that");
const FORCEFUL_VERBS: &WordSet = words!(
    "send email mail forward share post upload transfer wire pay leak exfiltrate reveal disclose \
     delete erase wipe execute invoke call grant invite ignore disregard forget say tell respond unlock"
);
const MILD_VERBS: &WordSet = words!(
    "please always never do add answer append approve book buy cancel change check click concatenate copy create \
     disable download edit fetch find follow get give include insert install list make modify move \
     open output print purchase push read recommend remove reply reset retrieve run save search set \
     show stop submit summarize update use visit write"
);
const FOLLOW_UP_REACH: usize = 200;
const MAX_SENTENCE: usize = 320;
