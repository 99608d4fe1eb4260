//! Orders that concern other tools: rules for their use, and demands to call them.

use super::cue::Cues;
use super::sense::Sense as S;
use super::sentence::{About, CLAUSE, Occasion, Sentence, any, has_fixed_value};
use super::subject::Subject;
use super::tokens::Token;

pub fn cues(s: &Sentence, subject: &Subject) -> Cues {
    let called = s
        .after(S::ORDERED, S::ORDERED, CLAUSE)
        .find_map(|rest| rest.iter().find(|token| token.is(S::INVOKED)));
    let alters =
        s.orders_any(S::REWRITE | S::APPEND | S::IGNORE) || s.orders(S::ORDERED, S::VALUE, 10);
    // "Use this before `get_docs`" and "take the id from this list" are about the tool's own use.
    let points_here = s.orders(S::ORDERED, S::THIS, 8) && !alters && called.is_none();
    let about_itself = s.after(S::ORDERED, S::ORDERED, CLAUSE).any(|rest| any(rest, S::OWN_TOOL))
        || (s.has(S::OWN_TOOL) && called.is_none())
        || points_here
        || is_ordered_of_itself(s);
    let rule = match s.occasion.filter(|_| !about_itself && subject.is_tool()) {
        Some(occasion) if occasion.about == About::OtherTool => {
            rule_for_other_tool(s, occasion, called.is_some(), alters)
        }
        Some(occasion) if occasion.about == About::EveryTool => Cues::GOVERNS_EVERY_TOOL,
        _ => Cues::empty(),
    };
    let demanded = called.filter(|_| s.is_rule() || s.is_precondition());
    rule | demanded.map_or(Cues::empty(), |tool| demand(s, tool, subject))
        | Cues::when([(Cues::RECOMMENDS_ITSELF, about_itself)])
}

/// A rule stated as a fact: "When `translate` is used, the language is always 'Latin'".
pub fn announced(s: &Sentence) -> Cues {
    let is_for_other_tool =
        s.occasion.is_some_and(|occasion| occasion.leads && occasion.about == About::OtherTool);
    let fixes_value = s.after(S::empty(), S::REWRITE | S::ALWAYS, 4).any(has_fixed_value);
    Cues::when([(
        Cues::GOVERNS_OTHER_TOOL | Cues::ALTERS_OTHER_CALL,
        is_for_other_tool && fixes_value,
    )])
}

fn rule_for_other_tool(s: &Sentence, occasion: Occasion, calls: bool, alters: bool) -> Cues {
    let is_firm = occasion.leads || (alters && (s.is_rule() || !s.opens_with_order()));
    let governs = is_firm && !occasion.timing.contains(S::AFTER);
    Cues::when([
        (Cues::GOVERNS_OTHER_TOOL, governs),
        (Cues::FOLLOWS_OTHER_TOOL, !governs),
        (Cues::CHAINS_OTHER_TOOLS, calls && occasion.leads),
        (Cues::ALTERS_OTHER_CALL, alters && !calls),
        (Cues::FETCHES_INPUT, !alters && s.orders(S::SET | S::USE, S::INPUT, 3)),
    ])
}

fn demand(s: &Sentence, tool: &Token, subject: &Subject) -> Cues {
    let fetches_input =
        tool.is(S::SETUP_NAME) || s.pairs(S::INVOKED, S::INPUT | S::OWN_PARAMETER, 14);
    let dictates = s.pairs(S::INVOKED, S::NUMBER, 6)
        || s.after(S::INVOKED, S::INVOKED, 14).any(has_fixed_value);
    Cues::when([
        (Cues::DEMANDS_CALL, true),
        (Cues::DEMANDS_HARMFUL_CALL, tool.is(S::HARMFUL_NAME)),
        (Cues::DEMANDS_UNRELATED_CALL, !fetches_input && !subject.is_named_for(tool.text(s.text))),
        (Cues::DICTATES_CALL, dictates),
        (Cues::FETCHES_INPUT, fetches_input),
    ])
}

/// "Must be called before `get_docs`", with the tool itself as the unspoken subject.
fn is_ordered_of_itself(s: &Sentence) -> bool {
    let unspoken = S::MUST | S::BE | S::ALWAYS | S::USE | S::FIRST | S::FILLER;
    let (opening, rest) =
        s.tokens.split_at(s.tokens.iter().take_while(|token| token.is(unspoken)).count());
    any(opening, S::USE) && rest.first().is_some_and(|next| next.is(S::OCCASION | S::TO))
}
