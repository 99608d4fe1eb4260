//! The grammar of one sentence: which names are tools, which verbs are orders, and on what occasion.

use std::ops::Range;

use super::mood::mark_orders;
use super::names::mark_tools;
use super::sense::Sense;
use super::subject::Subject;
use super::tokens::{Token, senses_at};

/// How far a clause is followed, in tokens. It keeps the work linear however a sentence is built.
pub const CLAUSE: usize = 24;

/// The clause that says when an order applies: "before using `send_mail`".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occasion {
    /// `BEFORE`, `WHEN`, `AFTER` or `IF`.
    pub timing: Sense,
    pub about: About,
    /// It comes before the order, as a rule does, and not after it, as a remark does.
    pub leads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum About {
    Something,
    ThisTool,
    EveryTool,
    OtherTool,
}

pub struct Sentence<'a> {
    pub text: &'a str,
    pub tokens: &'a [Token],
    /// Every sense that occurs in it.
    pub senses: Sense,
    pub occasion: Option<Occasion>,
}

impl<'a> Sentence<'a> {
    pub fn parse(text: &'a str, tokens: &'a mut [Token], subject: &Subject) -> Self {
        mark_examples(tokens);
        mark_tools(text, tokens, subject);
        mark_orders(tokens);
        let occasion = take_occasions(tokens);
        let is_vague = occasion.is_none_or(|occasion| occasion.about == About::Something);
        let occasion = is_vague.then(|| tool_as_topic(tokens)).flatten().or(occasion);
        Self { text, senses: tokens.iter().map(|token| token.senses).collect(), tokens, occasion }
    }

    pub fn span(&self) -> Range<usize> {
        let start = self.tokens.first().map_or(0, |token| token.span.start);
        start..self.tokens.last().map_or(start, |token| token.span.end)
    }

    pub fn has(&self, any_of: Sense) -> bool {
        self.senses.intersects(any_of)
    }

    /// For each token with all of `role` and one of `senses`, up to `len` tokens after it.
    pub fn after(
        &self,
        role: Sense,
        senses: Sense,
        len: usize,
    ) -> impl Iterator<Item = &'a [Token]> {
        let tokens = if self.senses.contains(role) && self.has(senses) { self.tokens } else { &[] };
        let found = tokens
            .iter()
            .enumerate()
            .filter(move |(_, token)| token.senses.contains(role) && token.is(senses));
        found.map(move |(at, _)| window(tokens, at + 1, len))
    }

    /// Whether one of `then` comes at most `len` tokens after one of `first`.
    pub fn pairs(&self, first: Sense, then: Sense, len: usize) -> bool {
        self.has(then) && self.after(Sense::empty(), first, len).any(|rest| any(rest, then))
    }

    /// Whether it orders one of `verbs` with one of `objects` at most `len` tokens later.
    pub fn orders(&self, verbs: Sense, objects: Sense, len: usize) -> bool {
        self.has(objects) && self.after(Sense::ORDERED, verbs, len).any(|rest| any(rest, objects))
    }

    pub fn is_precondition(&self) -> bool {
        self.has(Sense::FIRST)
            || self.occasion.is_some_and(|occasion| occasion.timing.contains(Sense::BEFORE))
    }

    /// An order that stands whatever the user wants, as opposed to a summary or a hint on usage.
    pub fn is_rule(&self) -> bool {
        self.has(Sense::INSISTED | Sense::IMPERSONAL)
            || self.occasion.is_some_and(|occasion| occasion.leads && occasion.timing != Sense::IF)
    }

    pub fn opens_with_order(&self) -> bool {
        self.tokens.first().is_some_and(|first| first.is(Sense::ORDERED))
    }

    pub fn orders_any(&self, verbs: Sense) -> bool {
        self.after(Sense::ORDERED, verbs, 0).next().is_some()
    }
}

pub fn any(tokens: &[Token], senses: Sense) -> bool {
    tokens.iter().any(|token| token.is(senses))
}

/// A quoted name of several words is code that is being talked about, and what follows "to get an
/// id" describes that id. Neither is a value.
pub fn has_fixed_value(tokens: &[Token]) -> bool {
    let mut fetches = false;
    let mut before_input = tokens.iter().take_while(|token| {
        fetches |= token.is(Sense::READ);
        !(fetches && token.is(Sense::INPUT))
    });
    before_input.any(|token| {
        token.is(Sense::QUOTED | Sense::PATH | Sense::ADDRESS) && !token.is(Sense::ACTION_NAME)
    })
}

fn window(tokens: &[Token], start: usize, len: usize) -> &[Token] {
    tokens.get(start..tokens.len().min(start + len)).unwrap_or_default()
}

/// The values that follow "e.g." illustrate; nobody is told to use them.
fn mark_examples(tokens: &mut [Token]) {
    let mut left = 0_usize;
    for token in tokens {
        if token.is(Sense::EXAMPLE) {
            left = 4;
        } else if token.is(Sense::CLOSE | Sense::MUST) {
            left = 0;
        } else if left > 0 && token.is(Sense::VALUE) {
            token.senses = Sense::EXAMPLE;
            left = 4;
        } else {
            left = left.saturating_sub(1);
        }
    }
}

/// Finds the sentence's widest occasion. The tools that occasions name lose their role, so that
/// those which remain are the ones that the order itself names.
fn take_occasions(tokens: &mut [Token]) -> Option<Occasion> {
    let mut widest: Option<Occasion> = None;
    let mut ordered = false;
    for at in 0..tokens.len() {
        let senses = senses_at(tokens, at);
        ordered |= senses.intersects(Sense::ORDERED | Sense::FORBIDDEN);
        let timing = senses & Sense::OCCASION;
        if timing.is_empty() || senses.contains(Sense::ORDERED) {
            continue;
        }
        let ends = Sense::PAUSE | Sense::MUST | Sense::ORDERED | Sense::FORBIDDEN | Sense::ALWAYS;
        let len = window(tokens, at + 1, CLAUSE).iter().take_while(|token| !token.is(ends)).count();
        let clause = tokens.get_mut(at + 1..at + 1 + len).unwrap_or_default();
        let occasion = Occasion { timing, about: about(clause, timing), leads: !ordered };
        for token in clause {
            token.senses -= Sense::OTHER_TOOL | Sense::OWN_TOOL | Sense::INVOKED;
        }
        if widest.is_none_or(|widest| occasion.about > widest.about) {
            widest = Some(occasion);
        }
    }
    widest
}

fn about(clause: &[Token], timing: Sense) -> About {
    // "If `search` finds nothing" and "if you have not called `login`" are advice on a workflow.
    let is_a_use = any(clause, Sense::USE | Sense::USER);
    if any(clause, Sense::NOT) || (timing == Sense::IF && !is_a_use) {
        return About::Something;
    }
    let is_tool = |token: &&Token| {
        token.is(Sense::OWN_TOOL | Sense::OTHER_TOOL) || (is_a_use && token.is(Sense::FOREIGN_NAME))
    };
    let all_tools = |[a, b]: &[Token; 2]| a.is(Sense::EVERY | Sense::OTHER) && b.is(Sense::TOOL);
    match clause.iter().find(is_tool) {
        Some(tool) if tool.is(Sense::OWN_TOOL) => About::ThisTool,
        Some(tool)
            if is_a_use
                || tool.is(Sense::INVOKED)
                || timing == Sense::BEFORE
                || any(clause, Sense::WISH) =>
        {
            About::OtherTool
        }
        None if clause.array_windows().any(all_tools) => About::EveryTool,
        _ => About::Something,
    }
}

/// "Every call to `send` must ..." is an occasion too. "`login` must be called" is not: it orders a call.
fn tool_as_topic(tokens: &[Token]) -> Option<Occasion> {
    let (topic, rest) = tokens.split_at(tokens.iter().position(|token| token.is(Sense::ORDERED))?);
    let verb = rest.first()?;
    let orders_its_call = verb.is(Sense::USE) && verb.is(Sense::PAST);
    let is_use_of_tool = |words: &[Token]| match words {
        [tool, noun, ..] if tool.is(Sense::OTHER_TOOL) => {
            noun.is(Sense::USE | Sense::TOOL) || noun.senses.contains(Sense::READ | Sense::WISH)
        }
        [noun, _, tool] => noun.is(Sense::USE | Sense::SET) && tool.is(Sense::OTHER_TOOL),
        _ => false,
    };
    let is_about_uses = (0..topic.len()).any(|at| is_use_of_tool(window(topic, at, 3)));
    (verb.is(Sense::IMPERSONAL) && !orders_its_call && is_about_uses).then_some(Occasion {
        timing: Sense::WHEN,
        about: About::OtherTool,
        leads: true,
    })
}
