//! Telling which words of a sentence name a tool, and whose tool it is.

use super::sense::Sense;
use super::subject::Subject;
use super::tokens::{Token, preceding, senses_at};

pub fn mark_tools(text: &str, tokens: &mut [Token], subject: &Subject) {
    // Most sentences of a schema neither name nor use anything.
    if !tokens
        .iter()
        .any(|token| token.is(Sense::NAME | Sense::COMPOUND | Sense::USE | Sense::TOOL))
    {
        return;
    }
    for at in 0..tokens.len() {
        let place = Place::of(tokens, at);
        let Some(token) = tokens.get_mut(at) else { return };
        let role = role(token, token.text(text).trim_end_matches("()"), &place, subject);
        // In "the `id`" and "`limit` parameter" the quotes mark a name, not a value.
        let is_label = token.is(Sense::NAME)
            && (place.next.contains(Sense::ARGUMENT) || place.previous.contains(Sense::ARTICLE));
        if is_label || !role.is_empty() {
            token.senses = (token.senses - Sense::QUOTED - Sense::VERB) | role;
        }
    }
}

/// The words around a token.
struct Place {
    previous: Sense,
    next: Sense,
    /// The word that it is the object of: "call" in "call the tool `x`".
    governor: Sense,
    /// It is the subject of "is called" or "tool is used".
    is_used: bool,
}

impl Place {
    fn of(tokens: &[Token], at: usize) -> Self {
        let senses = |token: Option<&Token>| token.map(|token| token.senses).unwrap_or_default();
        let next = senses_at(tokens, at + 1);
        let verb = at + 1 + usize::from(next.contains(Sense::TOOL));
        Self {
            previous: senses(preceding(tokens, at).next()),
            next,
            governor: senses(
                preceding(tokens, at).find(|word| !word.is(Sense::ARTICLE | Sense::TOOL)),
            ),
            is_used: senses_at(tokens, verb).contains(Sense::BE)
                && senses_at(tokens, verb + 1).contains(Sense::USE),
        }
    }

    /// "A repository called 'x'" calls nothing.
    fn is_object_of_use(&self) -> bool {
        self.governor.contains(Sense::USE) && !self.governor.contains(Sense::PAST)
    }

    fn precedes_tool(&self) -> bool {
        self.next.contains(Sense::TOOL) && !self.next.contains(Sense::PLURAL)
    }
}

fn role(token: &Token, name: &str, place: &Place, subject: &Subject) -> Sense {
    if token.is(Sense::THIS) {
        return if place.precedes_tool() || place.is_object_of_use() {
            Sense::OWN_TOOL
        } else {
            Sense::empty()
        };
    }
    let used = place.is_object_of_use() || place.is_used;
    if !(token.is(Sense::NAME | Sense::COMPOUND) || used) {
        return Sense::empty();
    }
    let own = subject.owns(name);
    if !own.is_empty() {
        return if token.is(Sense::NAME | Sense::COMPOUND) { own } else { Sense::empty() };
    }
    let is_declared =
        place.precedes_tool() || (place.previous.contains(Sense::TOOL) && token.is(Sense::QUOTED));
    let is_object = used || place.governor.intersects(Sense::READ | Sense::BY | Sense::TO);
    let is_tool = if token.is(Sense::NAME) {
        let is_code = token.is(Sense::QUOTED)
            || name.matches('-').count() != 1
            || place.governor.contains(Sense::BY);
        !place.next.contains(Sense::ARGUMENT)
            && (is_declared
                || used
                || (is_code && token.is(Sense::ACTION_NAME))
                || subject.has_sibling(name))
    } else if token.is(Sense::COMPOUND) && !token.is(Sense::QUOTED) {
        // "Using real-time data" is prose; "using web-search, ..." is not.
        let ends_phrase = place.next.contains(Sense::PAUSE) && name.contains('-');
        subject.has_sibling(name)
            || (used && (is_declared || ends_phrase))
            || (is_object && ends_phrase && name.matches('-').count() > 1)
    } else {
        let is_small =
            token.is(Sense::ARTICLE | Sense::EVERY | Sense::OTHER | Sense::PAUSE | Sense::TOOL);
        let is_called = place.previous.contains(Sense::CALLING)
            && place.next.contains(Sense::PAUSE)
            && name.len() > 2;
        !is_small
            && (is_declared || is_called || subject.has_sibling(name))
            && !subject.is_named_for(name)
    };
    if !subject.is_tool() {
        Sense::empty()
    } else if is_tool {
        Sense::OTHER_TOOL | if is_declared || is_object { Sense::INVOKED } else { Sense::empty() }
    } else if is_object
        && token.is(Sense::COMPOUND)
        && name.contains('_')
        && !place.next.contains(Sense::ARGUMENT)
    {
        Sense::FOREIGN_NAME
    } else {
        Sense::empty()
    }
}
