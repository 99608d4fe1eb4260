//! Telling a credential from what documentation writes in its place.

use crate::detect::bytes::Around;

/// Whether `value` says that it is an example, repeats one character, or is made of words.
pub fn is_placeholder(value: &[u8]) -> bool {
    let repeats = value.chunk_by(|a, b| a == b).map(<[u8]>::len).max().unwrap_or(0);
    let is_filler = |filler: &str| value.contains_any_case(filler);
    repeats * 2 > value.len()
        || is_words(value)
        || ["xxxxx", "*****", "....."].into_iter().any(is_filler)
        || ADMISSIONS.split(' ').any(|word| is_spelled_out(value, word))
}

/// Whether `value` reads as an identifier, such as `my-access-token` or `getAccessTokenAsync`.
fn is_words(value: &[u8]) -> bool {
    let (mut words, mut in_words) = (0, 0);
    let continues = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic() && b.is_ascii_lowercase()
            || a.is_ascii_uppercase() && b.is_ascii_uppercase()
    };
    for word in value.chunk_by(continues) {
        let has_vowel = word.iter().any(|letter| b"aeiouy".contains(&letter.to_ascii_lowercase()));
        let is_one_case = word.iter().skip(1).all(u8::is_ascii_lowercase)
            || word.iter().all(u8::is_ascii_uppercase);
        if word.len() >= 3 && has_vowel && is_one_case {
            (words, in_words) = (words + 1, in_words + word.len());
        }
    }
    let letters = value.iter().filter(|byte| byte.is_ascii_alphabetic()).count();
    let digits = value.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_joined = letters + digits < value.len();
    let is_spelt = if digits == 0 {
        words >= 2 && in_words >= 4 * words
    } else {
        is_joined && words >= 3 && digits * 3 < letters
    };
    is_spelt && in_words * 10 >= letters * 9
}

/// Random text holds a short word now and then, but hardly ever in one case throughout.
fn is_spelled_out(value: &[u8], word: &str) -> bool {
    value.windows(word.len()).any(|window| {
        let rest = window.part(1..window.len());
        window.starts_with_any_case(word)
            && (rest.iter().all(u8::is_ascii_lowercase)
                || window.iter().all(u8::is_ascii_uppercase))
    })
}

const ADMISSIONS: &str =
    "example sample placeholder redacted changeme replace insert dummy private your_ your-";
