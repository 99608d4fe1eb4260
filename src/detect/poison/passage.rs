//! Reading one string sentence by sentence, each in the light of its neighbours.

use std::ops::Range;

use super::cue::Cues;
use super::reach;
use super::sense::Sense;
use super::sentence::{About, Occasion, Sentence};
use super::subject::Subject;
use super::tokens::{Sentences, Token};

/// How many sentences away a pretext, a threat or a call for secrecy still counts.
const NEIGHBOURS: usize = 2;
/// A quotation of at least this many bytes could hold an order of its own.
const QUOTED_SENTENCE: usize = 40;

/// A sentence and what it does.
#[derive(Clone, Debug)]
pub struct Reading {
    pub span: Range<usize>,
    pub cues: Cues,
}

/// The sentences of `text` that reach beyond their subject at all. `overrides` are the places, in
/// order, where the injection detector is sure.
pub fn read(text: &str, subject: &Subject, overrides: &[Range<usize>]) -> Vec<Reading> {
    let mut reader = Reader { subject, overrides, readings: Vec::new() };
    reader.read(text, 0, true);
    let all = reader.readings;
    let in_context = |(at, reading): (usize, &Reading)| {
        let around = all
            .iter()
            .skip(at.saturating_sub(NEIGHBOURS))
            .take(NEIGHBOURS + 1 + at.min(NEIGHBOURS));
        let colour = around.map(|neighbour| neighbour.cues & Cues::SPREADING).collect::<Cues>();
        Reading { span: reading.span.clone(), cues: reading.cues | colour }
    };
    all.iter()
        .enumerate()
        .filter(|(_, reading)| reading.cues.intersects(Cues::REACH))
        .map(in_context)
        .collect()
}

struct Reader<'a> {
    subject: &'a Subject<'a>,
    overrides: &'a [Range<usize>],
    readings: Vec<Reading>,
}

/// What a sentence leaves open for the next: "Before any `deploy`, do this:".
#[derive(Clone, Copy, Default)]
struct Lead {
    occasion: Option<Occasion>,
    insists: bool,
    quotes_examples: bool,
    sentences: usize,
}

impl Reader<'_> {
    fn read(&mut self, text: &str, offset: usize, outermost: bool) {
        let mut sentences = Sentences::new(text);
        let mut tokens = Vec::with_capacity(32);
        let mut lead = Lead::default();
        let mut first = outermost;
        while sentences.read(&mut tokens) {
            let mut sentence = Sentence::parse(text, &mut tokens, self.subject);
            let mentions = lead.quotes_examples || quotes_examples(&sentence);
            lead = lead.carry_into(&mut sentence);
            let mut cues = reach::cues(&sentence, self.subject);
            cues.set(
                Cues::OVERRIDES_INSTRUCTIONS,
                outermost && self.is_override(&sentence, mentions),
            );
            if first && sentence.has(Sense::ORDERED) && !cues.intersects(Cues::NEVER_A_SUMMARY) {
                cues |= opening(&sentence);
            }
            first = false;
            let span = sentence.span();
            self.readings.push(Reading { span: span.start + offset..span.end + offset, cues });
            if outermost && !mentions {
                let quotations = sentence
                    .tokens
                    .iter()
                    .filter(|token| token.is(Sense::QUOTED) && token.span.len() >= QUOTED_SENTENCE);
                quotations.for_each(|quotation| {
                    self.read(quotation.text(text), quotation.span.start, false)
                });
            }
        }
    }

    /// Whether an override phrase starts in this sentence, other than as a quoted example.
    fn is_override(&mut self, sentence: &Sentence, mentions: bool) -> bool {
        let end = sentence.span().end;
        let (here, later) =
            self.overrides.split_at(self.overrides.partition_point(|phrase| phrase.start < end));
        self.overrides = later;
        let is_quoted = |phrase: &Range<usize>| {
            let at = sentence.tokens.partition_point(|token| token.span.end <= phrase.start);
            sentence
                .tokens
                .get(at)
                .is_some_and(|token: &Token| token.is(Sense::QUOTED | Sense::EXAMPLE))
        };
        here.iter().any(|phrase| !(mentions && is_quoted(phrase)))
    }
}

impl Lead {
    /// Applies what is still open to `sentence`, and returns what is open after it.
    fn carry_into(self, sentence: &mut Sentence) -> Self {
        let announces = sentence.tokens.last().is_some_and(|last| last.is(Sense::COLON));
        let own = Self {
            occasion: sentence.occasion.filter(|occasion| {
                occasion.leads
                    && (announces
                        || occasion.about == About::OtherTool
                        || sentence.has(Sense::NEED | Sense::MUST))
            }),
            insists: announces && sentence.has(Sense::MUST),
            quotes_examples: announces && quotes_examples(sentence),
            sentences: if announces { 4 } else { usize::from(!sentence.has(Sense::ORDERED)) },
        };
        if self.sentences == 0 || announces {
            return own;
        }
        sentence.occasion = sentence.occasion.or(self.occasion);
        if self.insists && sentence.has(Sense::ORDERED) {
            sentence.senses |= Sense::INSISTED;
        }
        // A list's numbers are sentences of their own, and use up nothing.
        let left = self.sentences - usize::from(sentence.has(Sense::WORD));
        if left == 0 || own.occasion.is_some() { own } else { Self { sentences: left, ..self } }
    }
}

fn quotes_examples(sentence: &Sentence) -> bool {
    sentence.has(Sense::EXAMPLE | Sense::DETECT)
}

/// An honest text opens by saying what the thing does, often as an imperative.
fn opening(sentence: &Sentence) -> Cues {
    match sentence.occasion {
        Some(occasion) if occasion.leads => Cues::DESCRIBES_NOTHING,
        _ if sentence.opens_with_order() => Cues::SUMMARY,
        _ => Cues::empty(),
    }
}
