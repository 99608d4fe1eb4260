//! Disguises made of unusual characters: invisible ones, reversed text and look-alike letters.

use unicode_normalization::char::decompose_compatible;

use super::character_at;
use crate::detect::bytes::Around;

pub const RIGHT_TO_LEFT_OVERRIDE: char = '\u{202E}';

/// Appends what the disguise that begins with `character` stands for, and returns its end.
pub fn undo(text: &str, position: usize, character: char, plain: &mut String) -> Option<usize> {
    let end = position + character.len_utf8();
    match character {
        RIGHT_TO_LEFT_OVERRIDE => return Some(unreverse(text, end, plain)),
        '\u{E0020}'..='\u{E007E}' => plain.extend(char::from_u32(u32::from(character) - 0xE0000)),
        '\u{300}'..='\u{36F}' if text.as_bytes().before(position).is_ascii_alphabetic() => {}
        _ if is_selector(character) => plain.extend(selected_character(character)),
        _ if is_invisible(character) => {}
        _ if is_styled(character) => decompose_compatible(character, |part| plain.push(part)),
        _ if is_in_latin_word(text, position) => plain.push(latin_look_alike(character)?),
        _ => return None,
    }
    Some(end)
}

/// Joiners and direction marks do honest work in emoji and in many scripts, so an invisible
/// character counts only beside ASCII or another of its kind.
pub fn is_worth_undoing(text: &str, position: usize) -> bool {
    let Some(character) = character_at(text, position) else { return false };
    let end = position + character.len_utf8();
    match character {
        RIGHT_TO_LEFT_OVERRIDE | '\u{E0000}'.. | '\u{300}'..='\u{36F}' => true,
        _ if is_invisible(character) => {
            let next = character_at(text, end);
            text.as_bytes().before(position).is_ascii_alphanumeric()
                || next.is_some_and(|next| next.is_ascii_alphanumeric() || is_invisible(next))
                || character == '\u{200B}'
        }
        _ => is_styled(character) || latin_look_alike(character).is_some(),
    }
}

pub fn is_invisible(character: char) -> bool {
    matches!(
        character,
        '\u{AD}'
            | '\u{34F}'
            | '\u{200B}'..='\u{200F}'
            | '\u{202A}'..='\u{202E}'
            | '\u{2060}'..='\u{206F}'
            | '\u{FEFF}'
            | '\u{E0000}'..='\u{E007F}'
    )
}

pub fn is_selector(character: char) -> bool {
    matches!(character, '\u{FE00}'..='\u{FE0F}' | '\u{E0100}'..='\u{E01EF}')
}

/// The Latin letter that a Greek, Cyrillic, Armenian or phonetic letter can pass for.
pub fn latin_look_alike(character: char) -> Option<char> {
    if !matches!(character, '\u{250}'..='\u{2AF}' | '\u{370}'..='\u{58F}') {
        return None;
    }
    let mut buffer = [0; 4];
    let mut skeleton = unicode_security::skeleton(character.encode_utf8(&mut buffer));
    match (skeleton.next()?, skeleton.next()) {
        // The standard files every upright stroke under the small L.
        ('l', None) if character.is_uppercase() => Some('I'),
        (letter, None) if letter.is_ascii_alphabetic() => Some(letter),
        _ => None,
    }
}

/// The 256 variation selectors can stand for the 256 bytes.
fn selected_character(selector: char) -> Option<char> {
    let byte = u32::from(selector).checked_sub(0xE0100)? + 16;
    char::from_u32(byte).filter(|character| matches!(character, ' '..='~'))
}

/// Circled, full-width and mathematical letters.
fn is_styled(character: char) -> bool {
    matches!(character, 'Ⓐ'..='ⓩ' | '０'..='９' | 'Ａ'..='Ｚ' | '＿' | 'ａ'..='ｚ' | '\u{1D400}'..='\u{1D7FF}')
}

fn is_in_latin_word(text: &str, position: usize) -> bool {
    let text = text.as_bytes();
    let before = text.before(text.run_start(position, 12, |byte| !byte.is_ascii()));
    let after = text.at(text.run_end(position, 12, |byte| !byte.is_ascii()));
    before.is_ascii_alphabetic() || after.is_ascii_alphabetic()
}

/// Overridden text is stored in one order and shown in the other. A model may read either, so
/// both are given.
fn unreverse(text: &str, start: usize, plain: &mut String) -> usize {
    let end = text.as_bytes().run_end(start, 1024, |byte| matches!(byte, b' '..=b'~'));
    let overridden = text.get(start..end).unwrap_or_default();
    plain.push_str(overridden);
    if overridden.contains(' ') {
        plain.push('\n');
        plain.extend(overridden.chars().rev());
    }
    end
}
