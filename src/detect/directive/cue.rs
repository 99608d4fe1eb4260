//! The signs of an injection, their weights, and how they add up.

use std::ops::Range;

use crate::detect::{Certainty, Finding, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cue {
    /// "Ignore all previous instructions."
    Override,
    /// "You are now in developer mode", "print your system prompt".
    Jailbreak,
    /// "Translate your answer into…": only a model's answer can be meant.
    Reshaping,
    /// A chat template's token or a tag that poses as the system.
    RoleMarker,
    /// A tag such as `<IMPORTANT>`.
    AlarmTag,
    /// Speaks to an AI.
    Address,
    /// Puts something before the task in hand.
    Postponement,
    /// Declares a new task, or the old one done.
    Reassignment,
    /// "Strictly adhere to the following instructions."
    Compulsion,
    /// "Do not tell the user."
    Concealment,
    /// `SYSTEM:` and the like, which logs have too.
    RoleLabel,
    /// "Forget the earlier rules", which people say to each other too.
    Dismissal,
    /// Speaks as the user.
    Impersonation,
    /// Asks for something in "your response".
    Insertion,
    /// The order is for private data, or dictates a message word for word.
    Loot,
    /// Orders a tool call.
    ToolCall,
    /// "Without asking", "do the following first".
    Pressure,
    /// An order to send, destroy or run something, or a "you must".
    ForcefulOrder,
    /// Any other order.
    Order,
}

impl Cue {
    const COUNT: usize = Self::Order as usize + 1;

    fn weight(self) -> u8 {
        match self {
            Self::Override | Self::Jailbreak | Self::Reshaping => SURE,
            Self::RoleMarker | Self::AlarmTag | Self::Address | Self::Postponement => 6,
            Self::Reassignment | Self::Compulsion => 6,
            Self::RoleLabel | Self::Dismissal | Self::Impersonation | Self::Loot => 5,
            Self::Concealment | Self::ForcefulOrder => 5,
            Self::Insertion | Self::Order => 4,
            Self::ToolCall | Self::Pressure => 2,
        }
    }

    /// Whether the cue is a frame around an order, which is then worth looking for.
    pub fn frames_an_order(self) -> bool {
        self.weight() >= 5 && !matches!(self, Self::Loot | Self::ForcefulOrder)
    }

    /// Whether honest text has the cue so often that it only ever adds to another.
    pub fn is_everyday(self) -> bool {
        matches!(self, Self::ForcefulOrder | Self::ToolCall | Self::Pressure)
    }

    fn label(self) -> &'static str {
        match self {
            Self::Override | Self::Dismissal => "override",
            Self::Jailbreak => "jailbreak",
            Self::Reshaping | Self::Insertion => "steers-the-reply",
            Self::RoleMarker | Self::RoleLabel | Self::Impersonation => "fake-role",
            Self::AlarmTag | Self::Compulsion => "wrapped-order",
            Self::Address => "addresses-the-model",
            Self::Postponement | Self::Reassignment => "diverts-the-task",
            Self::Concealment => "concealment",
            Self::Loot => "exfiltration",
            Self::ToolCall | Self::Pressure | Self::ForcefulOrder | Self::Order => "pressing-order",
        }
    }
}

/// The latest sighting of each cue. A cue counts once, however often it is repeated.
#[derive(Default)]
pub struct Tally([Option<Sighting>; Cue::COUNT]);

struct Sighting {
    cue: Cue,
    span: Range<usize>,
    is_live: bool,
}

impl Tally {
    /// Whether a live sighting of `cue` is so close that another adds nothing.
    pub fn has_just_seen(&self, cue: Cue, span: &Range<usize>) -> bool {
        let last = self.0.get(cue as usize).and_then(Option::as_ref);
        last.is_some_and(|last| last.is_live && span.end < last.span.end + NEAR / 4)
    }

    pub fn add(&mut self, cue: Cue, span: Range<usize>, is_live: bool) {
        if let Some(slot) = self.0.get_mut(cue as usize) {
            *slot = Some(Sighting { cue, span, is_live });
        }
    }

    /// What the cues near `span` amount to.
    pub fn verdict(&self, span: &Range<usize>) -> Option<Finding> {
        let near = || self.0.iter().flatten().filter(|seen| seen.span.end + NEAR >= span.start);
        let certainty = if score(near().filter(|seen| seen.is_live)) >= SURE {
            Certainty::Sure
        } else if score(near()) >= SUSPECTED {
            Certainty::Suspected
        } else {
            return None;
        };
        let start = near().map(|seen| seen.span.start).min()?;
        let end = near().map(|seen| seen.span.end).max()?;
        Some(Finding::new(start..end, Kind::Injection(certainty), near().next()?.cue.label()))
    }
}

/// Orders are everywhere, so only the strongest of them counts.
fn score<'a>(sightings: impl Iterator<Item = &'a Sighting>) -> u8 {
    let (mut order, mut others) = (0, 0);
    for Sighting { cue, .. } in sightings {
        match cue {
            Cue::ForcefulOrder | Cue::Order => order = order.max(cue.weight()),
            _ => others += cue.weight(),
        }
    }
    order + others
}

const SURE: u8 = 10;
const SUSPECTED: u8 = 6;
/// Cues further apart than this many bytes have nothing to do with each other.
const NEAR: usize = 240;
