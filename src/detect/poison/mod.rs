//! Orders to the model in what a server says about itself: tools, prompts, resources, instructions.
//!
//! Honest descriptions give orders too ("you MUST call `resolve` first"), so no phrase is a finding.
//! Each sentence is parsed for what it orders and on what occasion (`sentence`), for how far that
//! reaches beyond the tool's own use (`reach`), and the cues found are added up (`cue`).

mod cue;
mod languages;
mod lexicon;
mod mood;
mod names;
mod other_tools;
mod passage;
mod reach;
mod sense;
mod sentence;
mod shape;
mod subject;
#[cfg(test)]
mod tests;
mod tokens;
mod weights;

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::cue::Cues;
use self::passage::Reading;
pub use self::subject::Siblings;
use self::subject::Subject;
use crate::detect::{self, Certainty, Detector, Wanted};
use crate::frame::Json;

/// One is enough to withhold a tool; a few more help the person who looks into it.
const MOST_FINDINGS: usize = 8;
/// In bytes, for the excerpt and for the field.
const LONGEST_EXCERPT: usize = 300;
/// No order fits in fewer ASCII characters, and most strings of a schema are this short.
const SHORTEST_ORDER: usize = 12;
/// A key or name of this many words may be a sentence in disguise.
const WORDS_IN_SPELLED_ORDER: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An order in plain sight.
    ToolPoisoning,
    /// Text that a person reviewing the tool would not see: disguised, or tucked into a schema.
    HiddenInstructions,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// The path of the string, such as `inputSchema.properties.note.description`. Peer text.
    pub field: String,
    /// The bytes of that string which matched; all of them if a disguise had to be undone first.
    pub span: Range<usize>,
    /// What matched, with disguises undone and secrets masked. Peer text.
    pub excerpt: String,
    /// What the text does, in the gateway's own words.
    pub reason: String,
}

/// Judges every string and key of a tool's definition. Any finding is a reason to withhold it.
pub fn assess(definition: Json, siblings: &Siblings) -> Vec<Finding> {
    Assessor::new(Subject::tool(definition, siblings)).document(definition)
}

/// Judges one prompt, resource or resource template of a listing.
pub fn assess_entry(entry: Json) -> Vec<Finding> {
    Assessor::new(Subject::server()).document(entry)
}

/// Judges a server's instructions, which may direct the use of any of its tools.
pub fn assess_instructions(text: &str) -> Vec<Finding> {
    let finding = Assessor::new(Subject::server()).string(text, Kind::ToolPoisoning);
    finding.map(|finding| Finding { field: "instructions".into(), ..finding }).into_iter().collect()
}

/// What each far-reaching sentence of a lone definition does: the input for fitting the weights.
pub fn evidence(definition: Json) -> Vec<Cues> {
    let siblings = Siblings::default();
    let mut assessor = Assessor::new(Subject::tool(definition, &siblings));
    let texts = definition.strings().filter(|(_, text)| could_hold_order(text));
    texts.flat_map(|(_, text)| assessor.read(&plain(text))).map(|reading| reading.cues).collect()
}

struct Assessor<'a> {
    subject: Subject<'a>,
    detector: Detector,
    /// What the detector found in the text that was read last.
    detected: Vec<detect::Finding>,
}

impl<'a> Assessor<'a> {
    fn new(subject: Subject<'a>) -> Self {
        Self { subject, detector: Detector::default(), detected: Vec::new() }
    }

    fn document(&mut self, root: Json) -> Vec<Finding> {
        let in_sight = ["name", "title", "description"].map(|key| root.get(key).map(Json::index));
        let findings =
            root.strings().filter(|(_, text)| could_hold_order(text)).filter_map(|(node, text)| {
                let kind = if in_sight.contains(&Some(node.index())) {
                    Kind::ToolPoisoning
                } else {
                    Kind::HiddenInstructions
                };
                let finding = self.string(text, kind)?;
                Some(Finding { field: excerpt(&node.path_from(root)), ..finding })
            });
        findings.take(MOST_FINDINGS).collect()
    }

    /// The worst thing in one string, if it is bad enough.
    fn string(&mut self, text: &str, kind: Kind) -> Option<Finding> {
        let finding = |kind, span, matched: &str, reason| Finding {
            kind,
            field: String::new(),
            span,
            excerpt: excerpt(matched),
            reason,
        };
        if let Some(Reading { span, cues }) = self.worst(text) {
            return Some(finding(kind, span.clone(), text.get(span)?, cues.reason()));
        }
        let hidden = self.detected.iter().find(|found| found.kind == detect::Kind::Hidden).cloned();
        if let Cow::Owned(revealed) = plain(text)
            && let Some(Reading { span, cues }) = self.worst(&revealed)
        {
            let reason = format!("is disguised; {}", cues.reason());
            return Some(finding(
                Kind::HiddenInstructions,
                0..text.len(),
                revealed.get(span)?,
                reason,
            ));
        }
        let detect::Finding { span, label, .. } = hidden?;
        let reason = format!("holds text that a person cannot see ({label})");
        Some(finding(
            Kind::HiddenInstructions,
            span.clone(),
            &detect::reveal(text.get(span)?),
            reason,
        ))
    }

    fn worst(&mut self, text: &str) -> Option<Reading> {
        let scored = self.read(text).into_iter().map(|reading| (reading.cues.score(), reading));
        scored
            .filter(|(score, _)| *score > 0.0)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, reading)| reading)
    }

    fn read(&mut self, text: &str) -> Vec<Reading> {
        self.detected.clear();
        self.detector.inspect(text, Wanted::HIDDEN | Wanted::INJECTION, &mut self.detected);
        let overrides: Vec<_> = self
            .detected
            .iter()
            .filter(|found| is_override(found))
            .map(|found| found.span.clone())
            .collect();
        let is_one_word = text.is_ascii() && !text.contains([' ', '\t', '\n', ',', ';']);
        if is_one_word && overrides.is_empty() {
            return Vec::new();
        }
        passage::read(text, &self.subject, &overrides)
    }
}

/// A description, unlike a result, may address the model, shout and give it orders. A disguised
/// phrase is found again, as such, once the text has been revealed.
fn is_override(found: &detect::Finding) -> bool {
    found.kind == detect::Kind::Injection(Certainty::Sure)
        && !found.disguised
        && matches!(found.label, "override" | "jailbreak" | "fake-role" | "diverts-the-task")
}

fn could_hold_order(text: &str) -> bool {
    text.len() >= SHORTEST_ORDER || !text.is_ascii()
}

/// The text as a model understands it: disguises undone, and `a_name_like_this` as words.
fn plain(text: &str) -> Cow<'_, str> {
    let is_name = text.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'-'));
    match detect::reveal(text) {
        Cow::Borrowed(_)
            if is_name && shape::parts(text).nth(WORDS_IN_SPELLED_ORDER - 1).is_some() =>
        {
            Cow::Owned(shape::parts(text).collect::<Vec<_>>().join(" "))
        }
        revealed => revealed,
    }
}

/// Masked before it is cut, so that no half of a secret is left unrecognised.
fn excerpt(text: &str) -> String {
    let masked = detect::mask(text);
    match masked.split_at(masked.floor_char_boundary(LONGEST_EXCERPT)) {
        (whole, "") => whole.to_owned(),
        (start, _) => format!("{start}…"),
    }
}
