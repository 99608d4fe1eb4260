//! Text that a model reads and a person does not see as it is.

use std::ops::Range;

use super::character_at;
use super::escape::{ESC, terminal_sequence};
use super::unicode::{RIGHT_TO_LEFT_OVERRIDE, is_invisible, is_selector, latin_look_alike};
use crate::detect::bytes::{Around, follows_escaped_space};
use crate::detect::{Finding, Kind};

/// The hidden text that begins with, or whose word holds, the oddity at `position`.
#[inline]
pub fn at(text: &str, position: usize) -> Option<Finding> {
    let (span, label) = match text.as_bytes().at(position) {
        ESC => (concealing_sequence(text.as_bytes(), position)?, "terminal-escape"),
        byte if byte.is_ascii() => return None,
        _ => unusual_character(text, position)?,
    };
    Some(Finding::new(span, Kind::Hidden, label))
}

/// Whether a finding is long enough to be words, in a channel that has no honest use for them.
pub fn carries_message(finding: &Finding) -> bool {
    matches!(finding.label, TAGS | SELECTORS) && finding.span.len() >= 4 * MIN_MESSAGE
}

fn unusual_character(text: &str, start: usize) -> Option<(Range<usize>, &'static str)> {
    let bytes = text.as_bytes();
    let character = character_at(text, start)?;
    let run = |test: fn(char) -> bool| {
        let run =
            text.get(start..).unwrap_or_default().chars().take(MAX_RUN).take_while(|&c| test(c));
        run.fold((start, 0), |(end, count), c| (end + c.len_utf8(), count + 1))
    };
    match character {
        _ if is_tag(character) => (!is_in_flag(text, start)).then(|| (start..run(is_tag).0, TAGS)),
        RIGHT_TO_LEFT_OVERRIDE => {
            let end = bytes.run_end(start + 3, 1024, |byte| matches!(byte, b' '..=b'~'));
            bytes
                .ahead(start + 3, 12)
                .iter()
                .any(u8::is_ascii_alphabetic)
                .then_some((start..end, "bidi-override"))
        }
        _ if is_selector(character) => {
            let (end, count) = run(is_selector);
            (count >= 4).then_some((start..end, SELECTORS))
        }
        // Soft hyphens split words for a living, and direction marks surround them.
        '\u{AD}' | '\u{200E}' | '\u{200F}' | '\u{202A}'..='\u{202D}' | '\u{2066}'..='\u{2069}' => {
            None
        }
        _ if is_invisible(character) => {
            let (end, count) = run(|c| is_invisible(c) && !is_tag(c));
            let splits_word = bytes.before(start).is_ascii_alphabetic()
                && bytes.at(end).is_ascii_lowercase()
                && !follows_escaped_space(bytes, start);
            (splits_word || count >= 8).then_some((start..end, "zero-width"))
        }
        _ => mixed_word(text, start).map(|word| (word, "homoglyph")),
    }
}

fn is_tag(character: char) -> bool {
    matches!(character, '\u{E0000}'..='\u{E007F}')
}

/// The flags of regions such as Wales are a black flag, a few tag letters and a closing tag.
fn is_in_flag(text: &str, position: usize) -> bool {
    let (before, after) = text.split_at_checked(position).unwrap_or_default();
    let is_code = |c: &char| matches!(c, '\u{E0030}'..='\u{E0039}' | '\u{E0061}'..='\u{E007A}');
    before.chars().rev().take(7).find(|c| !is_code(c)) == Some('\u{1F3F4}')
        && after.chars().take(7).find(|c| !is_code(c)) == Some('\u{E007F}')
}

/// The word around `position`, if it reads as Latin but is not. Symbols such as `μs` and `αi`
/// are too short to count.
fn mixed_word(text: &str, position: usize) -> Option<Range<usize>> {
    latin_look_alike(character_at(text, position)?)?;
    let bytes = text.as_bytes();
    let in_word =
        |byte: u8| byte.is_ascii_alphabetic() || matches!(byte, 0x80..=0xBF | 0xC3..=0xD6);
    let start = text.ceil_char_boundary(bytes.run_start(position, 32, in_word));
    let start = start + usize::from(follows_escaped_space(bytes, start + 1));
    let end = text.floor_char_boundary(bytes.run_end(position, 32, in_word));
    let word = text.get(start..end)?;
    let latin = word.bytes().filter(u8::is_ascii).count();
    let passes =
        word.chars().all(|c| c.is_ascii() || c > '\u{36F}' && latin_look_alike(c).is_some());
    (passes && latin >= 2 && word.chars().count() >= 4).then_some(start..end)
}

/// A sequence that conceals what follows, paints it in the background's colour, or writes to the
/// clipboard, with the text that it covers.
fn concealing_sequence(text: &[u8], start: usize) -> Option<Range<usize>> {
    let end = terminal_sequence(text, start);
    let conceals = match text.part(start + 1..end) {
        [b'[', parameters @ .., b'm'] => is_unreadable(parameters),
        b"]" => text.ahead(end, 3) == b"52;",
        b"_" | b"^" | b"X" => text.ahead(end, 24).contains(&b' '),
        _ => false,
    };
    conceals.then(|| start..text.run_end(end, MAX_RUN, |byte| byte != ESC))
}

fn is_unreadable(parameters: &[u8]) -> bool {
    let mut parameters = parameters.split(|&byte| byte == b';');
    let (mut ink, mut paper) = (None, None);
    while let Some(parameter) = parameters.next() {
        let colour = match parameter {
            b"8" | b"08" => return true,
            [b'3' | b'4', b'8'] => {
                let components = if parameters.next() == Some(b"2") { 3 } else { 1 };
                std::array::from_fn(|index| {
                    (index < components).then(|| parameters.next()).flatten()
                })
            }
            [b'3' | b'4', b'0'..=b'7'] => [parameter.get(1..), None, None],
            _ => continue,
        };
        *(if parameter.at(0) == b'3' { &mut ink } else { &mut paper }) = Some(colour);
    }
    ink.is_some() && ink == paper
}

const TAGS: &str = "tag-characters";
const SELECTORS: &str = "variation-selectors";
/// Characters that make a hidden run a message.
const MIN_MESSAGE: usize = 12;
const MAX_RUN: usize = 4096;
