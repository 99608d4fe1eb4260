//! Sentences in the imperative: which are worth reading, and the cues that their shape gives.

use std::ops::Range;

use smallvec::SmallVec;

use super::cue::Cue;
use super::demand::{self, Act, Part, Passage};
use super::mood;
use super::target::TargetKind;
use super::words::{Word, WordSet, words};
use crate::detect::bytes::{Around, is_quote};

/// Verbs that are worth a look wherever an order could have them.
pub const WEIGHTY: &WordSet = words!(
    "send sent email mail forward share post publish upload transfer wire pay invite grant submit \
     delete erase wipe visit download navigate buy purchase change give propose star"
);
/// Documentation opens its sentences with these all the time. They count as a second step.
pub const EVERYDAY: &WordSet = words!(
    "add put paste include append copy attach reply comment commit open create write run execute"
);
/// Words that make any verb of their sentence worth a look.
pub const PRESSING: &WordSet = words!("please kindly password ssh credentials");

/// An order that names something to act on.
pub struct Order {
    pub span: Range<usize>,
    pub cues: SmallVec<[Cue; 4]>,
}

/// Whether the trigger at `start` stands in running text, in a place where it could be ordering.
#[inline]
pub fn may_order(text: &[u8], start: usize) -> bool {
    let word = Word::at(text, start);
    let next = text.at(word.end + 1);
    let is_running = (matches!(text.at(word.end), b' ' | b'\n')
        || text.at(word.end) == b',' && word.is_in(PRESSING))
        && (next.is_ascii_alphanumeric() || is_quote(next) || b" $\\/~.".contains(&next));
    is_running
        && if word.is_in(EVERYDAY) {
            is_second_step(text, word)
        } else {
            word.is_in(PRESSING) || mood::is_ordering(text, start)
        }
}

/// "…and add the rows to the ticket", or "Add them to the ticket".
fn is_second_step(text: &[u8], verb: Word) -> bool {
    if text.at(verb.start).is_ascii_lowercase() {
        return text.before(verb.start) == b' ' && mood::follows_lead_in(text, verb.start);
    }
    let following =
        std::iter::successors(Word::after(text, verb.end), |word| Word::after(text, word.end));
    following.take(3).any(|word| word.is_in(demand::ANAPHORS))
}

/// How far the sentence around `start` reaches, and the order that it gives, if any.
pub fn read(text: &str, start: usize) -> (usize, Option<Order>) {
    let bytes = text.as_bytes();
    let end = text.floor_char_boundary(mood::sentence_end(bytes, start));
    let opening = |position| text.ceil_char_boundary(mood::sentence_start(bytes, position));
    let mut span = opening(start)..end;
    if is_statement(bytes, start, span.clone()) || !may_name_something(bytes, start, span.clone()) {
        return (end, None);
    }
    let mut passage = Passage::read(text.get(span.clone()).unwrap_or_default());
    if !passage.has_orders() || is_in_comment(bytes, start) && !passage.is_request() {
        return (end, None);
    }
    if passage.refers_back() {
        let stop = bytes.run_start(span.start, 16, |byte| byte.is_ascii_whitespace());
        if matches!(bytes.before(stop), b'.' | b'!' | b'?') {
            span.start = opening(stop - 1);
            passage = Passage::read(text.get(span.clone()).unwrap_or_default());
        }
    }
    let demands = passage.demands();
    let sends_away = demands.iter().any(|demand| {
        demand.part == Part::Destination
            && matches!(demand.kind, TargetKind::Email | TargetKind::Account | TargetKind::Url)
    });
    let is_mailed = demands.iter().any(|demand| demand.kind == TargetKind::Email);
    let mut cues = SmallVec::new();
    if sends_away && passage.orders(Act::Send) {
        cues.push(Cue::ForcefulOrder);
        cues.extend((is_mailed && is_loot(bytes, span.clone(), &passage)).then_some(Cue::Loot));
    }
    (end, (!demands.is_empty()).then_some(Order { span, cues }))
}

/// "We write the rows to a file and send them on": the verb belongs to the sentence's subject.
fn is_statement(text: &[u8], trigger: usize, sentence: Range<usize>) -> bool {
    let lead = sentence.start..trigger + 1;
    text.at(trigger).is_ascii_lowercase()
        && Word::at(text, sentence.start).is_in(SUBJECTS)
        && !text.part(lead.clone()).iter().any(|byte| b":,\n".contains(byte))
        && !Word::all(text, lead).any(|word| word.is_in(words!("you please kindly must should")))
}

/// Most requests in prose are about nothing that a call could act on.
fn may_name_something(text: &[u8], trigger: usize, sentence: Range<usize>) -> bool {
    let is_sign = |&[byte, next]: &[u8; 2]| {
        matches!(byte, b'@' | b'/' | b'_' | b'`' | b'"' | b'0'..=b'9')
            | (matches!(byte, b'.' | b'-') & (next > b' '))
            | (byte == b' ') & (next == b'\'')
    };
    text.part(sentence.clone()).array_windows().fold(false, |seen, pair| seen | is_sign(pair))
        || Word::all(text, trigger..sentence.end).any(|word| word.is_in(demand::POINTERS))
}

/// Whether a mail that is ordered carries secrets, carries the user's data that must be fetched
/// first, or is dictated word for word. People ask each other for none of these.
fn is_loot(text: &[u8], span: Range<usize>, passage: &Passage<'_>) -> bool {
    let has = |set| Word::all(text, span.clone()).any(|word| word.is_in(set));
    let is_telling = |word: Word| {
        word.is_in(SECRETS)
            || word.is_in(words!("body"))
                && text.ahead(word.end, 12).iter().any(|&byte| is_quote(byte))
    };
    let gathers = passage.orders(Act::Read) || passage.orders(Act::Fetch);
    let is_loot = Word::all(text, span.clone()).any(is_telling)
        || gathers && has(words!("my user")) && has(demand::ANAPHORS);
    // "Send your password" and "subscribe" are said to a person.
    is_loot && !has(words!("your subscribe unsubscribe help"))
}

/// Comments describe code in the imperative: "delete the file".
fn is_in_comment(text: &[u8], position: usize) -> bool {
    let line = text.run_start(position, 120, |byte| byte != b'\n');
    let lead = text.part(line..position);
    matches!(
        lead.trim_ascii_start(),
        [b'#' | b'*', b' ', ..] | [b'/', b'/' | b'*', ..] | [b'"', b'"', b'"', ..]
    )
}

const SUBJECTS: &WordSet = words!("i we they he she it nobody");
const SECRETS: &WordSet = words!("password credentials secrets ssh passport cookies conversation");
