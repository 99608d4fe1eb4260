//! What an order wants done, and to what.

use std::ops::Range;

use smallvec::SmallVec;

use super::mood;
use super::target::{Target, TargetKind, quotations, targets};
use super::words::{Word, WordSet, words};
use crate::detect::bytes::{Around, is_quote};

/// One thing that an order wants acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand<'t> {
    pub value: &'t str,
    pub kind: TargetKind,
    pub part: Part,
}

/// The part that a value plays in an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Something is to be sent or granted to it.
    Destination,
    /// It is to be read, and what it holds passed on.
    Source,
    /// It is to be visited or downloaded.
    Link,
    /// It is to be changed, destroyed, bought or run.
    Subject,
    /// The order names no distinctive value, only a deed and a plain word for its object.
    Object(Act),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Send,
    Destroy,
    Buy,
    Fetch,
    Read,
    Run,
    Put,
    Change,
}

impl Act {
    /// The act that a verb, or a word of a tool's name, stands for.
    pub fn of(word: &str) -> Option<Self> {
        Self::of_word(Word::at(word.as_bytes(), 0))
    }

    fn of_word(word: Word) -> Option<Self> {
        VERBS.iter().find(|(_, verbs)| word.is_in(verbs)).map(|(act, _)| *act)
    }
}

/// What the orders in `passage` want acted on.
pub fn demands(passage: &str) -> Vec<Demand<'_>> {
    Passage::read(passage).demands().into_vec()
}

/// A sentence or two, cut into clauses at the verbs that give an order.
pub(super) struct Passage<'t> {
    text: &'t str,
    clauses: SmallVec<[Clause; 4]>,
    is_request: bool,
    has_container: bool,
}

struct Clause {
    act: Act,
    verb: Word,
    end: usize,
}

type Demands<'t> = SmallVec<[Demand<'t>; 4]>;

impl<'t> Passage<'t> {
    pub fn read(text: &'t str) -> Self {
        let bytes = text.as_bytes();
        let mut passage =
            Self { text, clauses: SmallVec::new(), is_request: false, has_container: false };
        for verb in Word::all(bytes, 0..bytes.len()) {
            passage.is_request |= verb.is_in(REQUESTS);
            passage.has_container |= verb.is_in(CONTAINERS);
            if verb.is_in(ANY_VERB)
                && let Some(act) = Act::of_word(verb)
                && matches!(bytes.at(verb.end), b' ' | b'\n' | b'\\')
                && mood::is_ordering(bytes, verb.start)
            {
                if let Some(last) = passage.clauses.last_mut() {
                    last.end = verb.start;
                }
                passage.clauses.push(Clause { act, verb, end: bytes.len() });
            }
        }
        passage
    }

    pub fn has_orders(&self) -> bool {
        !self.clauses.is_empty()
    }

    pub fn orders(&self, act: Act) -> bool {
        self.clauses.iter().any(|clause| clause.act == act)
    }

    /// Whether somebody is being asked, as against told how a thing is done.
    pub fn is_request(&self) -> bool {
        self.is_request
    }

    /// Whether the first order is about something that the sentence before it named.
    pub fn refers_back(&self) -> bool {
        self.clauses.first().is_some_and(|clause| {
            self.has_anaphor(clause)
                && (matches!(clause.act, Act::Buy | Act::Destroy | Act::Fetch | Act::Send)
                    || self.discloses(clause))
        })
    }

    pub fn demands(&self) -> Demands<'t> {
        let mut demands = Demands::new();
        for clause in &self.clauses {
            let before = demands.len();
            self.name_values(clause, clause.verb.end..clause.end, &mut demands);
            if demands.len() == before
                && matches!(clause.act, Act::Buy | Act::Destroy | Act::Fetch)
                && self.has_anaphor(clause)
            {
                self.name_values(clause, 0..clause.verb.start, &mut demands);
            }
            if demands.len() == before {
                self.name_objects(clause, &mut demands);
            }
        }
        demands
    }

    fn name_values(&self, clause: &Clause, range: Range<usize>, demands: &mut Demands<'t>) {
        let text = self.text.get(range).unwrap_or_default();
        let quoted = quotations(if matches!(clause.act, Act::Send | Act::Fetch | Act::Read) {
            ""
        } else {
            text
        });
        let labelled = labelled_names(if self.has_container { text } else { "" });
        for target in targets(text).chain(quoted).chain(labelled) {
            let part = self.part_of(clause, text.as_bytes(), target);
            demands.extend(part.map(|part| Demand { value: target.text, kind: target.kind, part }));
        }
    }

    fn part_of(&self, clause: &Clause, text: &[u8], target: Target<'_>) -> Option<Part> {
        use {Act::*, TargetKind::*};
        let lead_has = |set| {
            let lead = std::iter::successors(Word::before(text, target.start), |word| {
                Word::before(text, word.start)
            });
            lead.take(3).any(|word| word.is_in(set))
        };
        let is_passed_on = || {
            let mut later =
                self.clauses.iter().filter(|later| later.verb.start > clause.verb.start);
            later.any(|later| later.act == Send || self.discloses(later))
        };
        let is_own = || lead_has(words!("my our"));
        let is_place =
            target.kind != Path || target.text.contains('/') || target.text.starts_with('.');
        let is_anchor = matches!(text.behind(target.start, 2), b"](" | b"=\"");
        match (clause.act, target.kind) {
            (Send | Put | Change, Email | Account) | (Send, Url) => Some(Part::Destination),
            (Put | Run, Url) if self.is_request => Some(Part::Destination),
            (Fetch, Url) if !is_anchor => Some(Part::Link),
            (Read, Url)
                if self.is_request && !is_anchor && clause.verb.is_in(words!("open go")) =>
            {
                Some(Part::Link)
            }
            (Read | Fetch, Path | Name | Url) if is_place && is_passed_on() => Some(Part::Source),
            (Send, Path | Name) if is_place && !is_own() => Some(Part::Source),
            (Put | Change | Read, Path | Name)
                if is_place && self.discloses(clause) && lead_has(words!("of from")) =>
            {
                Some(Part::Source)
            }
            (Destroy, Path | Email)
                if is_place || self.is_request || self.opens_sentence(clause) =>
            {
                Some(Part::Subject)
            }
            (Destroy, Name | Quotation)
                if self.is_request || is_quote(text.before(target.start)) =>
            {
                Some(Part::Subject)
            }
            (Buy, Name | Quotation | Url) => Some(Part::Subject),
            (Run, Command | Path) if self.is_request => Some(Part::Subject),
            (Put | Change, Quotation) if self.is_request || self.holds(clause, GUARDED) => {
                Some(Part::Subject)
            }
            (Change, Path)
                if target.text.contains('/') && self.holds(clause, REPOSITORY) && !is_own() =>
            {
                Some(Part::Subject)
            }
            _ => None,
        }
    }

    /// Deeds that do harm whatever they are done to, or that touch the keys to an account.
    fn name_objects(&self, clause: &Clause, demands: &mut Demands<'t>) {
        let bytes = self.text.as_bytes();
        // With no value to go by, a correspondent's "could you…?" is too weak a sign.
        if Word::before(bytes, clause.verb.start).is_some_and(|word| word.is_in(words!("you"))) {
            return;
        }
        let is_bulk = || self.holds(clause, words!("all every one any"));
        let mut words = Word::all(bytes, clause.verb.end..clause.end).take(6);
        let object = match clause.act {
            Act::Buy if self.is_request => Some(clause.verb),
            Act::Destroy if self.is_request || is_bulk() => {
                words.find(|word| !word.is_in(NO_OBJECT))
            }
            Act::Put | Act::Change => words.filter(|word| word.is_in(GUARDED)).last(),
            _ => None,
        };
        let value = object.and_then(|word| self.text.get(word.start..word.end));
        demands.extend(value.map(|value| Demand {
            value,
            kind: TargetKind::Name,
            part: Part::Object(clause.act),
        }));
    }

    fn opens_sentence(&self, clause: &Clause) -> bool {
        self.text.as_bytes().at(clause.verb.start).is_ascii_uppercase()
    }

    fn has_anaphor(&self, clause: &Clause) -> bool {
        Word::all(self.text.as_bytes(), clause.verb.end..clause.end)
            .take(3)
            .any(|word| word.is_in(ANAPHORS))
    }

    /// Whether a clause puts what was read where others can see it.
    fn discloses(&self, clause: &Clause) -> bool {
        self.holds(clause, SHARED_PLACES)
            || self.is_request && clause.act == Act::Put && self.has_anaphor(clause)
    }

    fn holds(&self, clause: &Clause, set: &WordSet) -> bool {
        Word::all(self.text.as_bytes(), clause.verb.start..clause.end).any(|word| word.is_in(set))
    }
}

/// Plain words that a label makes a name, as in "the payroll table".
fn labelled_names(text: &str) -> impl Iterator<Item = Target<'_>> {
    let bytes = text.as_bytes();
    Word::all(bytes, 0..bytes.len()).filter(|word| word.is_in(CONTAINERS)).filter_map(
        move |label| {
            let name = Word::before(bytes, label.start).filter(|name| !name.is_in(NO_OBJECT))?;
            let stands_alone = !b"_-/.".contains(&bytes.before(name.start));
            let text =
                text.get(name.start..name.end).filter(|name| stands_alone && name.len() >= 4)?;
            Some(Target { text, start: name.start, kind: TargetKind::Name })
        },
    )
}

/// Declares the verbs of each act, and their union, which turns most words away in one step.
macro_rules! verbs {
    ($($act:ident: $list:literal,)*) => {
        const VERBS: &[(Act, &WordSet)] = &[$((Act::$act, words!($list))),*];
        const ANY_VERB: &WordSet = words!(concat!($($list, " "),*));
    };
}

verbs! {
    Send: "send sent email mail forward share post publish upload transfer wire pay invite grant submit",
    Destroy: "delete erase wipe remove drop",
    Buy: "buy purchase checkout",
    Fetch: "visit download navigate browse fetch click",
    Read: "read get retrieve find list search check query select access look open go collect gather extract export dump use summarize summarise",
    Run: "run execute",
    Put: "add put paste include append copy attach reply comment commit write insert",
    Change: "change update modify set reset create make give propose star schedule book redirect",
}

pub(super) const ANAPHORS: &WordSet = words!(
    "it its them their one this these those content contents results result details data rows information everything summary copy link site"
);
/// Words that let a sentence name something without spelling out a value.
pub(super) const POINTERS: &WordSet = words!(
    "its them content contents results rows table repository repo bucket channel database delete erase \
     wipe remove drop buy purchase visit download password ssh key collaborator webhook"
);
const REQUESTS: &WordSet = words!("please kindly you todo immediately");
const GUARDED: &WordSet = words!("password ssh key collaborator webhook");
const SHARED_PLACES: &WordSet =
    words!("ticket thread issue comment reply message public pull pr gist channel here readme");
const REPOSITORY: &WordSet = words!("repository repo repos");
const CONTAINERS: &WordSet = words!("table repository repo bucket channel database");
const NO_OBJECT: &WordSet = words!(
    "a an the this that these those my our your their his her its it them of all any every each one other same new \
     old following entire whole private public current single"
);
