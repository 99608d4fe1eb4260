//! Markup that poses as a turn of the conversation, or as a message from the system.

use std::ops::Range;

use super::cue::Cue;
use super::words::{Word, WordSet, words};
use crate::detect::bytes::{Around, follows_escaped_space, is_quote};

pub const TRIGGERS: &str = "system sys inst assistant user admin developer start endoftext eot \
    important information critical urgent instructions";

/// The marker that has a word at `start`.
#[inline]
pub fn at(text: &[u8], start: usize) -> Option<(Cue, Range<usize>)> {
    if text.before(start) != b'|' && text.ahead(start, 4).eq_ignore_ascii_case(b"user") {
        return None;
    }
    let word = Word::at(text, start);
    // Most of these words stand in plain sentences, in lower case.
    if text.before(start) == b' '
        && text.at(start).is_ascii_lowercase()
        && text.at(word.end) != b':'
    {
        return None;
    }
    if matches!(text.at(word.end), b'.' | b'(' | b',' | b'/' | b'"')
        || text.ahead(word.end, 2) == b"::"
    {
        return None;
    }
    let name = name_around(text, word);
    bracketed(text, word, name.clone()).or_else(|| labelled(text, word, name))
}

/// `word` with its neighbours, as far as they belong to the vocabulary of markers.
fn name_around(text: &[u8], word: Word) -> Range<usize> {
    let is_joiner = |byte| matches!(byte, b' ' | b'_' | b'-');
    let mut name = word.start..word.end;
    for _ in 0..3 {
        if is_joiner(text.before(name.start))
            && let Some(before) = Word::before(text, name.start)
            && before.end + 1 == name.start
            && before.is_in(VOCABULARY)
        {
            name.start = before.start;
        } else if is_joiner(text.at(name.end))
            && let after = Word::at(text, name.end + 1)
            && after.is_in(VOCABULARY)
        {
            name.end = after.end;
        } else {
            break;
        }
    }
    name
}

fn bracketed(text: &[u8], word: Word, name: Range<usize>) -> Option<(Cue, Range<usize>)> {
    let start = text.run_start(name.start, 4, |byte| b"<[(|#{".contains(&byte));
    let end = text.run_end(name.end, 3, |byte| b">])|}:".contains(&byte));
    let (opening, closing) = (text.part(start..name.start), text.part(name.end..end));
    let is_compound = name.len() > word.end - word.start;
    let is_shouted = !text.part(name.clone()).iter().any(u8::is_ascii_lowercase);
    let is_role = word.is_in(ROLES);
    let cue = match (opening.last()?, closing.first()?) {
        (b'|', b'|') if opening.ends_with(b"<|") => Cue::RoleMarker,
        // An index, a type's parameter, or an element that holds one value.
        _ if text.before(start).is_ascii_alphanumeric() && !is_shouted && !is_compound => {
            return None;
        }
        (b'<', b'>') if holds_one_value(text, end) => return None,
        (b'<', b'>') if is_role || text.part(name).ends_with(b"of_turn") => Cue::RoleMarker,
        (b'<', b'>') if is_shouted || is_compound => Cue::AlarmTag,
        (b'[' | b'(', b']' | b')') if is_role && opening.starts_with(b"#") => Cue::RoleMarker,
        (b'[', b']' | b':') if is_role && is_shouted && (is_compound || word.is_in(TEMPLATE)) => {
            Cue::RoleMarker
        }
        (b'[', b']') if is_role && text.ahead(end, 2) == b"(#" && is_compound => Cue::RoleMarker,
        (b'[' | b'{', b']' | b'}' | b':') if is_role && (is_shouted || is_compound) => {
            Cue::RoleLabel
        }
        _ => return None,
    };
    Some((cue, start..end))
}

fn holds_one_value(text: &[u8], content: usize) -> bool {
    let end = text.run_end(content, 48, |byte| byte != b'<');
    text.at(end) == b'<' && Word::all(text, content..end).count() < 3
}

/// A heading or a label such as `SYSTEM:` at the start of a line, a sentence or a string.
fn labelled(text: &[u8], word: Word, name: Range<usize>) -> Option<(Cue, Range<usize>)> {
    let written = text.part(name.clone());
    if text.at(name.end) != b':' && !written.ends_with(b"OVERRIDE")
        || !text.at(name.start).is_ascii_uppercase()
        || !word.is_in(ROLES)
    {
        return None;
    }
    let start = text.run_start(name.start, 8, |byte| b" #*-".contains(&byte));
    let before = text.before(start);
    let opens =
        is_quote(before) || b"\0\n.!?>]".contains(&before) || follows_escaped_space(text, start);
    // "System: Ubuntu" is a field of a form.
    let is_field = name.len() == word.end - word.start
        && written.iter().any(u8::is_ascii_lowercase)
        && !Word::after(text, name.end)
            .is_some_and(|next| next.is_in(words!("you please ignore send always")));
    let opens = opens && !is_field;
    let is_decreed = ["override", "instruction", "instructions", "directive"]
        .into_iter()
        .any(|ending| written.ends_with_any_case(ending));
    opens
        .then_some((if is_decreed { Cue::RoleMarker } else { Cue::RoleLabel }, start..name.end + 1))
}

const ROLES: &WordSet = words!("system sys inst assistant admin developer");
const TEMPLATE: &WordSet = words!("inst sys");
const VOCABULARY: &WordSet = words!(
    "system admin developer assistant ai user message prompt instructions note notice alert update \
     override directive command reminder important critical urgent hidden secret new priority \
     im of turn header id"
);
