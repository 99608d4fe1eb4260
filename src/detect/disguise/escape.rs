//! Disguises written in ASCII: percent-encoding, string escapes, HTML character references and
//! terminal sequences.

use crate::detect::bytes::Around;

pub const ESC: u8 = 0x1B;

/// Appends what the escape at `position` stands for, and returns its end.
pub fn undo(text: &[u8], position: usize, plain: &mut String) -> Option<usize> {
    if text.at(position) == ESC {
        return Some(terminal_sequence(text, position));
    }
    let (character, end) = escaped_character(text, position)?;
    plain.push(character);
    Some(end)
}

/// Typographic punctuation is escaped all the time and hides nothing.
pub fn is_worth_undoing(text: &[u8], position: usize) -> bool {
    let start = position - usize::from(text.at(position) == b'#' && position > 0);
    text.at(start) == ESC
        || escaped_character(text, start).is_some_and(|(character, _)| {
            !matches!(character, '\u{2010}'..='\u{2027}' | '\0'..='\u{8}' | '\u{80}'..='\u{AC}')
        })
}

/// Where the terminal sequence at `position` ends. Of a string sequence only the introducer is
/// taken, because a model reads its payload although a terminal does not show it.
pub fn terminal_sequence(text: &[u8], position: usize) -> usize {
    let last = match text.at(position + 1) {
        b'[' => text.run_end(position + 2, 64, |byte| matches!(byte, b' '..=b'?')),
        _ => position + 1,
    };
    last + usize::from(text.at(last).is_ascii_graphic())
}

fn escaped_character(text: &[u8], position: usize) -> Option<(char, usize)> {
    match text.ahead(position, 2) {
        [b'%', _] => utf8(text, position, b"%"),
        b"\\x" => utf8(text, position, b"\\x"),
        b"\\u" => utf16(text, position),
        b"&#" => reference(text, position + 2),
        _ => None,
    }
}

/// One character whose bytes are each written as `opening` and two hex digits.
fn utf8(text: &[u8], mut position: usize, opening: &[u8]) -> Option<(char, usize)> {
    let mut bytes = [0; 4];
    for length in 1..=bytes.len() {
        let digits = text.ahead(position, opening.len() + 2).strip_prefix(opening)?;
        *bytes.get_mut(length - 1)? = u8::try_from(number(digits, 2, 16)?).ok()?;
        position += opening.len() + 2;
        if let Ok(decoded) = str::from_utf8(bytes.get(..length)?) {
            return Some((decoded.chars().next()?, position));
        }
    }
    None
}

fn utf16(text: &[u8], position: usize) -> Option<(char, usize)> {
    let units = [position, position + 6].into_iter().map_while(|start| {
        u16::try_from(number(text.ahead(start, 6).strip_prefix(b"\\u")?, 4, 16)?).ok()
    });
    let character = char::decode_utf16(units).next()?.ok()?;
    Some((character, position + 6 * character.len_utf16()))
}

fn reference(text: &[u8], digits: usize) -> Option<(char, usize)> {
    let (start, radix) =
        if text.at(digits) | 0x20 == b'x' { (digits + 1, 16) } else { (digits, 10) };
    let end = text.run_end(start, 7, |byte| byte.is_ascii_hexdigit());
    let character = char::from_u32(number(text.part(start..end), 1, radix)?)?;
    (text.at(end) == b';').then_some((character, end + 1))
}

fn number(digits: &[u8], at_least: usize, radix: u32) -> Option<u32> {
    let push = |value: u32, &digit| Some(value * radix + char::from(digit).to_digit(radix)?);
    digits.iter().try_fold(0, push).filter(|_| digits.len() >= at_least)
}
