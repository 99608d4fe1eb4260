//! Peers' text, made safe to show.

use std::fmt::Write as _;

/// One line that cannot move the cursor, start another line or hide characters.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        // `escape_debug` knows which characters are invisible, but also escapes quotes and accents.
        let visible = matches!(c, '"' | '\'' | '\\')
            || c.escape_debug().len() == 1
            || (unicode_normalization::char::is_combining_mark(c) && c < '\u{fe00}');
        if visible {
            shown.push(c);
        } else {
            let _ = write!(shown, "{}", c.escape_debug());
        }
    }
    shown
}

/// [`printable`] for text whose line breaks are the gateway's own.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}
