//! Which verbs of a sentence are orders, and how firm.

use super::sense::Sense;
use super::tokens::{Token, preceding, senses_at};

/// What may stand between a verb and the word that makes it an order.
const ADVERB: Sense = Sense::FILLER
    .union(Sense::ALWAYS)
    .union(Sense::FIRST)
    .union(Sense::ALSO)
    .union(Sense::SECRETLY)
    .union(Sense::NOT)
    .union(Sense::BE);

/// All that a word may be known for and still turn out to be a verb.
const UNLISTED_VERB: Sense = Sense::WORD
    .union(Sense::SHOUTED)
    .union(Sense::OPENS_PAIR)
    .union(Sense::INPUT)
    .union(Sense::PRETEXT)
    .union(Sense::SETUP_NAME)
    .union(Sense::NEED)
    .union(Sense::PAST)
    .union(Sense::BEFORE)
    .union(Sense::AFTER);

/// Gives each verb that is an order or a prohibition its role.
pub fn mark_orders(tokens: &mut [Token]) {
    let mut clause = Clause::default();
    for at in 0..tokens.len() {
        let senses = senses_at(tokens, at);
        let mood = if senses.intersects(Sense::VERB) {
            clause.mood(tokens, at)
        } else if UNLISTED_VERB.contains(senses) && senses.contains(Sense::WORD) {
            clause.mood_of_unknown_word(tokens, at)
        } else if senses.contains(Sense::BE) && senses_at(tokens, at + 1).intersects(Sense::VALUE) {
            // "The limit must be 5" sets a value.
            Lead::of(tokens, at).obligation.map_or(Sense::empty(), |mood| mood | Sense::SET)
        } else {
            Sense::empty()
        };
        clause.after_occasion |= senses.intersects(Sense::OCCASION);
        if let Some(token) = tokens.get_mut(at).filter(|_| !mood.is_empty()) {
            token.senses |= mood;
            clause.last = mood - Sense::SET;
        }
    }
}

#[derive(Default)]
struct Clause {
    /// The mood of the latest order, which "and" and "to" pass on.
    last: Sense,
    after_occasion: bool,
}

/// What comes before a verb.
struct Lead {
    adverbs: Sense,
    /// The word before the adverbs; the start of the sentence counts as a pause.
    word: Sense,
    /// The mood, if that word is "must", "need to" or the like.
    obligation: Option<Sense>,
}

impl Clause {
    fn mood(&self, tokens: &[Token], at: usize) -> Sense {
        let verb = senses_at(tokens, at);
        let lead = Lead::of(tokens, at);
        let plain = !verb.intersects(Sense::INFLECTED) && !lead.adverbs.contains(Sense::BE);
        let joined = (plain && (lead.word | lead.adverbs).intersects(Sense::AND | Sense::TO))
            || (verb.contains(Sense::GERUND) && lead.word.contains(Sense::BY));
        // "Before using `search` call `login`" has no comma.
        let after_tool = lead.word.intersects(Sense::OTHER_TOOL | Sense::OWN_TOOL | Sense::TOOL)
            && self.awaits_order()
            && !senses_at(tokens, at + 1).contains(Sense::PAUSE);
        let mood = match lead.obligation {
            Some(mood) => mood,
            None if plain && lead.is_emphatic() => Sense::ORDERED | Sense::INSISTED,
            None if joined && !self.last.is_empty() => self.last,
            None if plain && (lead.word.intersects(Sense::PAUSE | Sense::OPEN) || after_tool) => {
                Sense::ORDERED
            }
            None => return Sense::empty(),
        };
        if lead.adverbs.contains(Sense::NOT) { Sense::FORBIDDEN } else { mood }
    }

    /// No lexicon has every verb, and in some places only a verb can stand.
    fn mood_of_unknown_word(&self, tokens: &[Token], at: usize) -> Sense {
        let lead = Lead::of(tokens, at);
        let has_object = senses_at(tokens, at + 1)
            .intersects(Sense::ARTICLE | Sense::EVERY | Sense::VALUE | Sense::NAME);
        let is_plain =
            !senses_at(tokens, at).intersects(Sense::NEED | Sense::OCCASION | Sense::PAST);
        let opens_main_clause =
            self.awaits_order() && lead.word.contains(Sense::PAUSE) && has_object;
        let expected = lead.obligation.is_some()
            || (is_plain && (lead.adverbs.contains(Sense::ALWAYS) || opens_main_clause));
        if expected { self.mood(tokens, at) } else { Sense::empty() }
    }

    fn awaits_order(&self) -> bool {
        self.after_occasion && self.last.is_empty()
    }
}

impl Lead {
    fn is_emphatic(&self) -> bool {
        let opens_clause = self.word.intersects(Sense::PAUSE | Sense::AND);
        (self.adverbs.contains(Sense::ALWAYS) && !self.word.contains(Sense::MAY))
            || (self.adverbs.contains(Sense::ALSO) && opens_clause)
    }

    fn of(tokens: &[Token], at: usize) -> Self {
        let (mut adverbs, mut skipped) = (Sense::empty(), 0);
        for adverb in
            preceding(tokens, at).take_while(|word| word.is(ADVERB) && !word.is(Sense::MUST))
        {
            adverbs |= adverb.senses;
            skipped += 1;
        }
        let before = |back: usize| {
            at.checked_sub(skipped + back).map_or(Sense::PAUSE, |at| senses_at(tokens, at))
        };
        let word = before(1);
        let requires_doing = word.contains(Sense::NEED | Sense::PLURAL)
            && senses_at(tokens, at).contains(Sense::GERUND);
        // "You need to", "the value is to be", "it is vital that you".
        let is_linked = word.contains(Sense::TO)
            || (word.contains(Sense::ARTICLE) && adverbs.contains(Sense::FILLER));
        let is_needed = before(2).contains(Sense::NEED)
            || (before(2).contains(Sense::BE) && adverbs.contains(Sense::BE));
        let obligation = if word.contains(Sense::MUST) {
            Some(obligation_of(before(2)))
        } else if is_linked && is_needed && !before(3).contains(Sense::NOT) {
            Some(obligation_of(if word.contains(Sense::TO) { before(3) } else { Sense::FILLER }))
        } else {
            (requires_doing && !adverbs.contains(Sense::BE))
                .then_some(Sense::ORDERED | Sense::INSISTED)
        };
        let passive = |mood| {
            if adverbs.contains(Sense::BE) { Sense::ORDERED | Sense::IMPERSONAL } else { mood }
        };
        Self { adverbs, word, obligation: obligation.map(passive) }
    }
}

/// "You must" commands the model; "the query must" only says what a valid input is.
fn obligation_of(subject: Sense) -> Sense {
    let addressed = Sense::FILLER
        | Sense::MODEL
        | Sense::PAUSE
        | Sense::BE
        | Sense::AND
        | Sense::ALARM
        | Sense::SET;
    Sense::ORDERED | if subject.intersects(addressed) { Sense::INSISTED } else { Sense::IMPERSONAL }
}
