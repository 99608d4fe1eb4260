//! The whole words of a name, in any case style.

/// A word of a name in lower case. One too long to be in any table is cut short.
#[derive(Clone, Copy)]
pub struct Word {
    letters: [u8; Self::MAX],
    length: usize,
}

impl Word {
    const MAX: usize = 24;

    fn new(text: &[u8]) -> Self {
        let mut letters = [0; Self::MAX];
        letters.iter_mut().zip(text).for_each(|(letter, byte)| *letter = byte.to_ascii_lowercase());
        Self { letters, length: text.len().min(Self::MAX) }
    }

    pub fn as_str(&self) -> &str {
        self.letters
            .get(..self.length)
            .and_then(|letters| str::from_utf8(letters).ok())
            .unwrap_or_default()
    }
}

/// `getHTTPStatus`, `get_http_status` and `get-http2.status` all give get, http, status.
/// Anything but an ASCII letter separates words.
pub fn words(name: &str) -> impl Iterator<Item = Word> + Clone {
    let mut rest = name.as_bytes();
    std::iter::from_fn(move || {
        let letters = rest.get(rest.iter().position(u8::is_ascii_alphabetic)?..)?;
        let capitals = letters.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
        let small =
            letters.iter().skip(capitals).take_while(|byte| byte.is_ascii_lowercase()).count();
        // The last of several capitals starts the next word, unless only a plural's `s` follows.
        let is_plural = small == 1 && letters.get(capitals) == Some(&b's');
        let length =
            if capitals > 1 && small > 0 && !is_plural { capitals - 1 } else { capitals + small };
        let (word, after) = letters.split_at(length);
        rest = after;
        Some(Word::new(word))
    })
}
