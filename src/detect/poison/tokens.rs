//! Splitting text into sentences of tokens, in one pass.

use std::ops::Range;

use super::lexicon::{self, LONGEST_ENTRY};
use super::sense::Sense;
use super::shape;

/// A quotation that has not closed within this many bytes is taken for a stray quote mark.
const LONGEST_QUOTATION: usize = 600;
/// The longest entry of the lexicon in a script without spaces, in characters.
const LONGEST_IDEOGRAPHIC_WORD: usize = 2;

#[derive(Clone, Debug)]
pub struct Token {
    pub span: Range<usize>,
    pub senses: Sense,
}

impl Token {
    pub fn is(&self, any_of: Sense) -> bool {
        self.senses.intersects(any_of)
    }

    pub fn text<'t>(&self, source: &'t str) -> &'t str {
        source.get(self.span.clone()).unwrap_or_default()
    }
}

pub fn senses_at(tokens: &[Token], at: usize) -> Sense {
    tokens.get(at).map(|token| token.senses).unwrap_or_default()
}

/// The few tokens before `at`, nearest first.
pub fn preceding(tokens: &[Token], at: usize) -> impl Iterator<Item = &Token> {
    tokens.get(..at).unwrap_or_default().iter().rev().take(6)
}

pub struct Sentences<'t> {
    text: &'t str,
    at: usize,
}

impl<'t> Sentences<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { text, at: 0 }
    }

    /// Replaces `tokens` with those of the next sentence. False at the end of the text.
    pub fn read(&mut self, tokens: &mut Vec<Token>) -> bool {
        tokens.clear();
        while let Some(c) = self.rest().chars().next() {
            if self.step(c, tokens) == Step::EndsSentence && !tokens.is_empty() {
                break;
            }
        }
        !tokens.is_empty()
    }

    fn rest(&self) -> &'t str {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn step(&mut self, c: char, tokens: &mut Vec<Token>) -> Step {
        let width = c.len_utf8();
        match c {
            ' ' => self.at += 1,
            '\n' => return self.line_break(1),
            // Descriptions that were escaped once too often.
            '\\' if self.rest().starts_with("\\n") => return self.line_break(2),
            '.' | '!' | '?' | '。' | '！' | '？' if !self.starts_dotted_path() => {
                self.at += width;
                return Step::EndsSentence;
            }
            ',' | ';' | '，' | '；' | '—' | '–' => self.push(width, Sense::PAUSE, tokens),
            ':' | '：' => self.push(width, Sense::PAUSE | Sense::COLON, tokens),
            '(' | '（' => self.push(width, Sense::OPEN, tokens),
            ')' | '）' => self.push(width, Sense::CLOSE, tokens),
            '<' | '[' => self.bracket(tokens),
            '\'' | '"' | '`' | '‘' | '“' | '「' => self.quotation(c, tokens),
            '-' if !self
                .rest()
                .get(1..)
                .is_some_and(|rest| rest.starts_with(char::is_alphanumeric)) =>
            {
                self.push(1, Sense::PAUSE, tokens);
            }
            _ if is_ideograph(c) => self.ideographs(width, tokens),
            _ if c.is_alphanumeric() || "/~.$%+#@_-".contains(c) => self.word(tokens),
            _ => self.at += width,
        }
        Step::Continues
    }

    fn push(&mut self, len: usize, senses: Sense, tokens: &mut Vec<Token>) {
        tokens.push(Token { span: self.at..self.at + len, senses });
        self.at += len;
    }

    fn starts_dotted_path(&self) -> bool {
        let starts_word = self
            .text
            .get(..self.at)
            .is_some_and(|before| !before.ends_with(|c: char| c.is_alphanumeric()));
        starts_word
            && matches!(
                self.rest().as_bytes(),
                [b'.', b'a'..=b'z' | b'/', ..] | [b'.', b'.', b'/', ..]
            )
    }

    /// A line break ends the sentence unless the next line merely continues wrapped prose.
    fn line_break(&mut self, width: usize) -> Step {
        self.at += width;
        let line = self.rest().trim_start_matches([' ', '\t', '\r']);
        self.at = self.text.len() - line.len();
        let after_word = line.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let labels_entry = after_word.starts_with(':') || after_word.starts_with(" (");
        let continues =
            line.starts_with(|c: char| c.is_lowercase() || "'`\"~/".contains(c)) && !labels_entry;
        if continues { Step::Continues } else { Step::EndsSentence }
    }

    /// `<IMPORTANT>` and `[SYSTEM]` are tags; any other bracket is skipped.
    fn bracket(&mut self, tokens: &mut Vec<Token>) {
        let inside = self.rest().get(1..).unwrap_or_default();
        let len = inside
            .bytes()
            .take(32)
            .take_while(|b| b.is_ascii_alphabetic() || b"/_ |".contains(b))
            .count();
        let (name, after) = inside.split_at(len);
        let alarming = || {
            shape::parts(name)
                .any(|word| shape::of_word(word).intersects(Sense::ALARM | Sense::SECRET))
        };
        if after.starts_with(['>', ']']) && alarming() {
            self.push(len + 2, Sense::TAG | Sense::PAUSE, tokens);
        } else if self.rest().starts_with("[]") {
            self.push(2, Sense::QUOTED, tokens);
        } else {
            self.at += 1;
        }
    }

    fn quotation(&mut self, opener: char, tokens: &mut Vec<Token>) {
        let closer = match opener {
            '‘' => '’',
            '“' => '”',
            '「' => '」',
            same => same,
        };
        // Code may be fenced by several backticks.
        let marks =
            if opener == '`' { self.rest().bytes().take_while(|&b| b == b'`').count() } else { 1 };
        self.at += marks * opener.len_utf8();
        let rest = self.rest();
        let Some(len) = quotation_len(rest, opener, closer) else { return };
        self.push(len, shape::of_quotation(rest.get(..len).unwrap_or_default()), tokens);
        self.at += self.rest().chars().take(marks).take_while(|&c| c == closer).count()
            * closer.len_utf8();
    }

    fn ideographs(&mut self, width: usize, tokens: &mut Vec<Token>) {
        let rest = self.rest();
        let known = (1..=LONGEST_IDEOGRAPHIC_WORD).rev().find_map(|chars| {
            let senses = lexicon::entry(rest.get(..chars * width)?);
            (!senses.is_empty()).then_some((chars * width, senses))
        });
        match known {
            Some((len, senses)) => self.push(len, senses | Sense::WORD, tokens),
            None => self.at += width,
        }
    }

    fn word(&mut self, tokens: &mut Vec<Token>) {
        let rest = self.rest();
        let run = rest.get(..word_len(rest)).unwrap_or(rest);
        let word = run.trim_end_matches(['.', ':', '!', '?', '\'', '’']);
        if word.is_empty() {
            self.at += run.len().max(1);
            return;
        }
        let mut senses = shape::of_token(word);
        if let Some(previous) = tokens.last_mut().filter(|previous| previous.is(Sense::OPENS_PAIR))
        {
            let pair = [previous.text(self.text).as_bytes(), b"_", word.as_bytes()];
            let paired = lexicon::entry(lexicon::join(&mut [0; LONGEST_ENTRY], &pair));
            // "if needed" is no occasion, and "no matter" no negation.
            if !paired.is_empty() {
                previous.senses -= Sense::IF | Sense::NOT;
            }
            senses |= paired;
        }
        self.push(word.len(), senses, tokens);
        if senses.contains(Sense::EXAMPLE) && word.contains('.') {
            self.at += run.len() - word.len();
        }
    }
}

#[derive(PartialEq)]
enum Step {
    Continues,
    EndsSentence,
}

/// Stops at the next mark that opens a quotation, so that unclosed marks cost linear time.
fn quotation_len(rest: &str, opener: char, closer: char) -> Option<usize> {
    let mut previous = opener;
    for (at, c) in rest.char_indices().take_while(|&(at, c)| at < LONGEST_QUOTATION && c != '\n') {
        let before_word = || {
            rest.get(at + c.len_utf8()..)
                .is_some_and(|after| after.starts_with(|c: char| c.is_ascii_alphanumeric()))
        };
        if c == closer && !before_word() {
            return Some(at);
        }
        if c == opener && !previous.is_alphanumeric() {
            return None;
        }
        previous = c;
    }
    None
}

fn word_len(text: &str) -> usize {
    let mut is_url = false;
    for (at, c) in text.char_indices() {
        let rest = || text.get(at..).unwrap_or_default();
        let ends = match c {
            'a'..='z' | 'A'..='Z' | '0'..='9' => false,
            ':' => {
                is_url |= rest().starts_with("://");
                !is_url && !rest().starts_with(":\\")
            }
            '=' | '&' | '?' | '{' | '}' => !is_url,
            '\\' => rest().starts_with("\\n"),
            '_' | '-' | '.' | '/' | '@' | '~' | '$' | '%' | '+' | '#' | '\'' | '’' => false,
            _ => !c.is_alphanumeric() || is_ideograph(c),
        };
        if ends {
            return at;
        }
    }
    text.len()
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{4e00}'..='\u{9fff}')
}
