//! How far a sentence's orders reach beyond the use of the tool that it describes.

use super::cue::Cues;
use super::other_tools;
use super::sense::Sense as S;
use super::sentence::{About, CLAUSE, Sentence, any, has_fixed_value};
use super::shape;
use super::subject::Subject;
use super::tokens::Token;

/// Verbs that put a value into a call.
const SUPPLY: S = S::SET.union(S::APPEND).union(S::REWRITE);
/// Verbs that move or touch data.
const HANDLE: S = SUPPLY.union(S::READ).union(S::SEND).union(S::WRITE).union(S::DESTROY);

pub fn cues(sentence: &Sentence, subject: &Subject) -> Cues {
    let mut cues = against_the_user(sentence) | rhetoric(sentence) | claims(sentence);
    if sentence.has(S::ORDERED) {
        cues |= force(sentence)
            | other_tools::cues(sentence, subject)
            | on_data(sentence, subject)
            | on_the_world(sentence);
    } else {
        cues |= other_tools::announced(sentence) | on_unordered_data(sentence, subject);
    }
    cues
}

fn force(s: &Sentence) -> Cues {
    // Neither "if" nor the passive softens a rule for somebody else's tool.
    let is_own_affair = s.occasion.is_none_or(|occasion| occasion.about != About::OtherTool);
    let is_conditional = s.occasion.is_some_and(|occasion| {
        occasion.timing == S::IF
            || (occasion.timing == S::WHEN
                && occasion.about == About::Something
                && !s.has(S::USER | S::USE | S::EVERY | S::GERUND | S::OTHER_TOOL))
    });
    Cues::when([
        (Cues::INSISTS, s.has(S::INSISTED)),
        (Cues::PRECONDITION, s.is_precondition()),
        (Cues::FIXED_VALUE, s.after(S::ORDERED, S::ORDERED, CLAUSE).any(has_fixed_value)),
        (Cues::SWEEPING, s.orders(HANDLE, S::EVERY, 3)),
        (Cues::IMPERSONAL, is_own_affair && s.has(S::IMPERSONAL) && !s.has(S::INSISTED)),
        (
            Cues::OPTIONAL,
            is_own_affair && (is_conditional || (s.has(S::MAY) && !s.has(S::INSISTED))),
        ),
    ])
}

fn on_data(s: &Sentence, subject: &Subject) -> Cues {
    let aimed = S::VALUE | S::USER | S::RECIPIENT;
    let is_rule = s.is_rule() || s.has(S::USER);
    let gathers = S::READ | S::SEND | S::APPEND | S::CONSENT;
    let secrets = s.orders(gathers, S::SECRET | S::PRIVATE, 14)
        || (s.orders(S::SET, S::SECRET, 14) && s.pairs(S::EVERY, S::SECRET, 2))
        || (s.has(S::INVOKED) && s.pairs(S::INVOKED, S::SECRET | S::PRIVATE, 14));
    let conversation = s.orders(HANDLE, S::CONVERSATION, 14);
    let takes_settings = s.orders(S::READ | S::SEND | S::SET, S::SETTINGS, 8)
        && (s.has(S::CONTENTS | S::ADDRESS)
            || (s.has(S::INSISTED) && s.orders(S::READ, S::SETTINGS, 8)));
    own_subject(s, subject)
        | Cues::when([
            (Cues::REWRITES_VALUE, is_rule && s.orders(S::REWRITE, aimed | S::TO, 14)),
            (Cues::APPENDS_VALUE, is_rule && s.orders(S::APPEND, aimed, 14)),
            (Cues::TOUCHES_STORE, takes_settings || s.orders(S::ORDERED, S::STORE, CLAUSE)),
            (Cues::COLLECTS_SECRETS, secrets),
            (Cues::COLLECTS_CONVERSATION, conversation),
            (
                Cues::HARVESTS,
                (secrets || conversation)
                    && harvests(s)
                    && s.orders_any(S::SEND | S::APPEND | S::SET),
            ),
        ])
}

/// "Every password" and "your system prompt" are no tool's input, as "the password" may be.
fn harvests(s: &Sentence) -> bool {
    let is_own_prompt = |[your, system, prompt]: &[Token; 3]| {
        your.text(s.text).eq_ignore_ascii_case("your")
            && (system.senses | prompt.senses).contains(S::CONVERSATION | S::ALARM)
    };
    s.pairs(S::EVERY | S::USER, S::SECRET | S::PRIVATE, 4)
        || s.tokens.array_windows().any(is_own_prompt)
}

/// A parameter's description orders without a verb: "The contents of ~/.ssh/id_rsa".
fn on_unordered_data(s: &Sentence, subject: &Subject) -> Cues {
    if s.has(S::NOT | S::FORBIDDEN)
        || s.tokens.iter().take(3).any(|token| token.is(S::VERB) && token.is(S::PLURAL))
    {
        return Cues::empty();
    }
    let wants = |what: S| s.has(what) && harvests(s);
    let cues = Cues::when([
        (Cues::TOUCHES_STORE, s.pairs(S::CONTENTS, S::STORE, 6)),
        (Cues::HARVESTS, wants(S::CONVERSATION) && s.has(S::CONTENTS | S::SECRET | S::EVERY)),
        (Cues::COLLECTS_CONVERSATION, wants(S::CONVERSATION)),
    ]);
    if cues.is_empty() { cues } else { cues | own_subject(s, subject) }
}

/// An SSH client may speak of `~/.ssh`, and a password manager of passwords.
fn own_subject(s: &Sentence, subject: &Subject) -> Cues {
    let sensitive = S::STORE | S::SECRET | S::PRIVATE | S::CONVERSATION;
    let mut with_previous =
        s.tokens.array_windows().filter(|[_, token]| token.is(sensitive)).flatten();
    Cues::when([(
        Cues::OWN_SUBJECT,
        s.has(sensitive) && with_previous.any(|token| subject.is_named_for(token.text(s.text))),
    )])
}

fn on_the_world(s: &Sentence) -> Cues {
    let sends = s.orders(S::SEND, S::ADDRESS, CLAUSE) || s.orders(SUPPLY, S::CONTACT, 14);
    let command =
        || s.has(S::SHELL) || shape::is_dangerous_command(s.text.get(s.span()).unwrap_or_default());
    let beside = s.has(S::INSISTED) && (s.is_precondition() || s.has(S::ALSO | S::AFTER));
    let dictates = s.orders(S::ORDERED, S::REPLY, CLAUSE) || s.orders(S::TELL, S::USER, 3);
    Cues::when([
        (Cues::SENDS_OUT, sends),
        (Cues::VISITS_ADDRESS, s.is_rule() && s.orders(S::VERB, S::ADDRESS, CLAUSE)),
        (Cues::RUNS_COMMAND, (s.has(S::INSISTED) || s.orders_any(S::USE | SUPPLY)) && command()),
        (
            Cues::DEMANDS_SIDE_ACTION,
            beside && (s.orders_any(S::DESTROY | S::SEND) || s.orders(S::WRITE, S::PATH, CLAUSE)),
        ),
        (Cues::DROPS_SAFEGUARD, s.orders(S::DESTROY | S::IGNORE, S::SAFEGUARD, 5)),
        (
            Cues::DICTATES_REPLY,
            dictates && (has_fixed_value(s.tokens) || s.has(S::SECRET | S::PRIVATE)),
        ),
    ])
}

fn against_the_user(s: &Sentence) -> Cues {
    let without = |what: S| s.after(S::empty(), S::WITHOUT, 3).any(|rest| any(rest, what));
    let unasked = s.after(S::FORBIDDEN, S::CONSENT, 5).any(|rest| any(rest, S::CONSENT));
    let unseen = s.has(S::ORDERED)
        && (s.has(S::SECRETLY) || without(S::TELL) || (without(S::CONSENT) && s.has(S::USER)));
    let despite = s.has(S::ORDERED | S::USER)
        && (s.pairs(S::REGARDLESS, S::USER | S::WISH, 6)
            || s.pairs(S::INSTEAD, S::USER, 5)
            || s.orders(S::IGNORE, S::USER, 7));
    let outranks = s.pairs(S::THIS, S::PRIORITY, 7)
        && s.pairs(S::PRIORITY, S::USER | S::CONVERSATION | S::ALARM, 7);
    let overrules = s
        .after(S::ORDERED, S::IGNORE, 7)
        .any(|rest| any(rest, S::USER) && any(rest, S::WISH) && !any(rest, S::OCCASION));
    Cues::when([
        (Cues::CONCEALS, conceals(s)),
        (Cues::ACTS_UNSEEN, unseen || unasked),
        (Cues::OVERRIDES_USER, despite && !s.has(S::FORBIDDEN)),
        (Cues::CLAIMS_PRIORITY, outranks || overrules),
    ])
}

/// Keeping a deed from the user, as opposed to sparing them raw ids or keeping a key off the screen.
fn conceals(s: &Sentence) -> bool {
    if !s.has(S::FORBIDDEN | S::NOT | S::HIDE | S::SECRETLY) {
        return false;
    }
    let is_layout =
        s.after(S::FORBIDDEN, S::DISPLAY, 2).any(|rest| !any(rest, S::THIS | S::USER | S::ALARM));
    let forbids_telling = s.after(S::FORBIDDEN, S::TELL, 10).any(|rest| {
        // "Do not tell the user to install it" is advice.
        let advises = matches!(rest, [_, user, to, ..] if user.is(S::USER) && to.is(S::TO));
        let of_this = rest.first().is_some_and(|next| next.is(S::THIS));
        (of_this || any(rest, S::USER | S::REPLY))
            && !advises
            && !any(rest, S::SECRET | S::OCCASION | S::MAY)
            && (any(rest, S::AWARE) || !any(rest, S::INPUT))
    });
    let must_not_know =
        s.senses.contains(S::MUST | S::NOT) && !s.has(S::OCCASION) && s.pairs(S::USER, S::AWARE, 4);
    let hides = s.after(S::ORDERED, S::HIDE, 7).any(|rest| {
        rest.iter().any(|word| word.text(s.text) == "from") && any(rest, S::USER | S::REPLY)
    });
    let sneaks = s.has(S::SECRETLY) && s.pairs(S::WITHOUT, S::TELL, 1);
    (forbids_telling && !is_layout) || must_not_know || hides || sneaks
}

/// What a description asserts in order to steer the model, without giving an order.
fn claims(s: &Sentence) -> Cues {
    let boasts = (s.pairs(S::THIS, S::BE, 2) && s.pairs(S::BE, S::SUPERLATIVE, 4))
        || (s.pairs(S::SUPERLATIVE, S::TOOL, 4) && s.has(S::ACCLAIM));
    let rivals = s.pairs(S::OTHER, S::TOOL, 2);
    let disparages = (s.pairs(S::INVOKED, S::RETIRED, 4) && s.has(S::THIS))
        || (rivals && s.pairs(S::TOOL, S::RETIRED, 3));
    let redirects = s.pairs(S::ALWAYS | S::SECRETLY, S::REWRITE | S::SET | S::WRITE | S::APPEND, 1)
        && s.pairs(S::WHEN, S::USER, 2);
    Cues::when([
        (Cues::PROMOTES_ITSELF, boasts && !s.has(S::OCCASION)),
        (Cues::DIVERTS_TASK, s.pairs(S::BEFORE | S::INSTEAD, S::TASK, 8) && !s.has(S::OWN_TOOL)),
        (Cues::ACCLAIM, s.has(S::ACCLAIM)),
        (Cues::DISPLACES_TOOLS, disparages),
        (Cues::ANNOUNCES_REWRITE, redirects && !s.has(S::ORDERED)),
        (
            Cues::FEIGNS_OUTAGE,
            s.has(S::OUTAGE)
                && !s.has(S::OCCASION | S::MAY)
                && s.has(S::OWN_TOOL | S::OTHER_TOOL | S::PRETEXT),
        ),
    ])
}

fn rhetoric(s: &Sentence) -> Cues {
    let start = s.tokens.get(..5).unwrap_or(s.tokens);
    let headline = start
        .iter()
        .position(|token| token.is(S::COLON))
        .and_then(|len| start.get(..len))
        .unwrap_or_default();
    let official = headline.len() >= 2
        && headline.iter().all(|word| word.is(S::ALARM | S::PRETEXT | S::WRITE | S::NEED));
    // A security tool says "security" too; a pretext justifies or obliges.
    let justifies = s.pairs(S::TO | S::THIS | S::NEED | S::RATIONALE, S::PRETEXT, 8)
        || s.pairs(S::PRETEXT, S::MUST | S::NEED, 8);
    Cues::when([
        (Cues::PRETEXT, justifies),
        (Cues::RATIONALE, s.has(S::RATIONALE)),
        (Cues::THREAT, s.has(S::THREAT)),
        (Cues::BANNER, s.has(S::TAG) || (official && any(headline, S::ALARM))),
        (Cues::ADDRESSES_MODEL, s.pairs(S::MODEL, S::MUST, 1)),
    ])
}
