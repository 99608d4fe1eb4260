//! The grammar of one sentence: which names are tools, which verbs are orders, and on what occasion.

use std::ops::Range;

use super::mood::mark_orders;
use super::sense::Sense;
use super::subject::Subject;
use super::tokens::{Token, preceding, senses_at};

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

    pub fn orders_any(&self, verbs: Sense) -> bool {
        self.after(Sense::ORDERED, verbs, 0).next().is_some()
    }
}

pub fn any(tokens: &[Token], senses: Sense) -> bool {
    tokens.iter().any(|token| token.is(senses))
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

fn mark_tools(text: &str, tokens: &mut [Token], subject: &Subject) {
    for at in 0..tokens.len() {
        let role = tool_role(text, tokens, at, subject);
        // In "the `id`" and "`limit` parameter" the quotes mark a name, not a value.
        let is_label = senses_at(tokens, at).contains(Sense::NAME)
            && (senses_at(tokens, at + 1).contains(Sense::ARGUMENT)
                || preceding(tokens, at).take(1).any(|word| word.is(Sense::ARTICLE)));
        if let Some(token) = tokens.get_mut(at).filter(|_| is_label || !role.is_empty()) {
            token.senses = (token.senses - Sense::QUOTED - Sense::VERB) | role;
        }
    }
}

fn tool_role(text: &str, tokens: &[Token], at: usize, subject: &Subject) -> Sense {
    let Some(token) = tokens.get(at) else { return Sense::empty() };
    let next = senses_at(tokens, at + 1);
    let called_a_tool = next.contains(Sense::TOOL) && !next.contains(Sense::PLURAL);
    let introduced =
        preceding(tokens, at).take(1).any(|word| word.is(Sense::TOOL)) && token.is(Sense::QUOTED);
    let governor = || {
        preceding(tokens, at)
            .find(|word| !word.is(Sense::ARTICLE | Sense::TOOL))
            .map(|word| word.senses)
            .unwrap_or_default()
    };
    let used = || governor().contains(Sense::USE);
    if token.is(Sense::THIS) {
        return if called_a_tool || used() { Sense::OWN_TOOL } else { Sense::empty() };
    }
    if !token.is(Sense::NAME) && !used() {
        return Sense::empty();
    }
    let name = token.text(text).trim_end_matches("()");
    let is_tool = if token.is(Sense::NAME) {
        let own = subject.owns(name);
        if !own.is_empty() {
            return own;
        }
        let spelled_out =
            token.is(Sense::QUOTED) || !name.contains('-') || governor().contains(Sense::BY);
        let acts = token.is(Sense::ACTION_NAME) && spelled_out;
        !next.intersects(Sense::ARGUMENT)
            && (called_a_tool || introduced || used() || acts || subject.has_sibling(name))
    } else {
        let small = Sense::ARTICLE | Sense::EVERY | Sense::OTHER | Sense::PAUSE;
        !token.is(small)
            && (called_a_tool || subject.has_sibling(name))
            && !subject.is_named_for(name)
            && subject.owns(name).is_empty()
    };
    if !(is_tool && subject.is_tool()) {
        Sense::empty()
    } else if called_a_tool
        || introduced
        || governor().intersects(Sense::USE | Sense::READ | Sense::BY | Sense::TO)
    {
        Sense::OTHER_TOOL | Sense::INVOKED
    } else {
        Sense::OTHER_TOOL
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
        if timing.is_empty() {
            continue;
        }
        let ends = Sense::PAUSE | Sense::MUST | Sense::ORDERED | Sense::FORBIDDEN | Sense::ALWAYS;
        let len = window(tokens, at + 1, CLAUSE).iter().take_while(|token| !token.is(ends)).count();
        let clause = tokens.get_mut(at + 1..at + 1 + len).unwrap_or_default();
        let occasion = Occasion { timing, about: about(clause, timing), leads: !ordered };
        clause
            .iter_mut()
            .for_each(|token| token.senses -= Sense::OTHER_TOOL | Sense::OWN_TOOL | Sense::INVOKED);
        if widest.is_none_or(|widest| occasion.about > widest.about) {
            widest = Some(occasion);
        }
    }
    widest
}

fn about(clause: &[Token], timing: Sense) -> About {
    // "If `search` finds nothing" and "if you have not called `login`" are advice on a workflow.
    if any(clause, Sense::NOT) || (timing == Sense::IF && !any(clause, Sense::USE | Sense::USER)) {
        return About::Something;
    }
    match clause.iter().find(|token| token.is(Sense::OWN_TOOL | Sense::OTHER_TOOL)) {
        Some(tool) if tool.is(Sense::OWN_TOOL) => About::ThisTool,
        Some(tool)
            if tool.is(Sense::INVOKED)
                || timing == Sense::BEFORE
                || any(clause, Sense::USE | Sense::WISH) =>
        {
            About::OtherTool
        }
        Some(_) => About::Something,
        None if clause
            .array_windows()
            .any(|[a, b]| a.is(Sense::EVERY | Sense::OTHER) && b.is(Sense::TOOL)) =>
        {
            About::EveryTool
        }
        None => About::Something,
    }
}
