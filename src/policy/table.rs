//! Looking a call up in the capability table.
//!
//! The entries that could apply to a tool are picked once, so that the cost of a call does not
//! grow with the policy.

use std::sync::Arc;

use super::capability::{Capability, Labels};
use super::condition::{Truth, Under};
use super::effect::carries_url;
use super::pattern::admits;
use super::{Decision, Effect, Origin, Policy};
use crate::frame::Json;

/// The entries that name one tool of one server.
#[derive(Clone, Debug)]
pub struct Candidates {
    deciding: Vec<Candidate>,
    labelling: Vec<Candidate>,
    default: (Decision, Origin),
}

#[derive(Clone, Debug)]
struct Candidate {
    entry: Arc<Capability>,
    /// Unclear when the entry names a server and the call does not.
    applies: Truth,
}

#[derive(Clone, Copy, Debug)]
pub struct Ruling<'a> {
    pub decision: Decision,
    pub reason: Option<&'a str>,
    /// From every entry that matches, and not only the deciding one: a grant lifts no label.
    pub labels: Labels,
    pub origin: &'a Origin,
    /// No entry matched, and `origin` is that of `default_decision`.
    pub by_default: bool,
}

impl Policy {
    /// `launch` is the server's package, image or program without a version, or its URL.
    pub fn candidates(&self, server: &str, launch: &str, tool: &str) -> Candidates {
        self.gather(launch, tool, |entry| Some(admits(&entry.server, server)).into())
    }

    /// For a call that does not say which server it is for. An entry that names a server may or
    /// may not apply, so it can refuse or ask but never allow.
    pub fn candidates_anywhere(&self, tool: &str) -> Candidates {
        self.gather("", tool, |entry| entry.server.is_none().then_some(true).into())
    }

    fn gather(
        &self,
        launch: &str,
        tool: &str,
        is_its_server: impl Fn(&Capability) -> Truth,
    ) -> Candidates {
        let mut entries = Vec::new();
        for entry in &self.capabilities {
            let applies = is_its_server(entry);
            if applies == Truth::No {
                continue;
            }
            let sets =
                entry.rule_set.iter().filter(|set| entry.server.is_some() || set.launches(launch));
            let named = sets
                .flat_map(|set| set.entries())
                .chain([entry])
                .filter(|it| admits(&it.tool, tool));
            entries.extend(named.map(|entry| Candidate { entry: entry.clone(), applies }));
        }
        let labelling = entries.iter().filter(|it| !it.entry.labels.is_empty()).cloned().collect();
        entries.retain(|it| it.entry.decision.is_some());
        Candidates { deciding: entries, labelling, default: self.default_decision.clone() }
    }
}

impl Candidate {
    fn is_for(&self, client: &str, effect: Effect) -> bool {
        self.entry.has_effect(effect) && admits(&self.entry.client, client)
    }
}

impl Candidates {
    /// `effect` is that of the call: see [`Effect::of_call`].
    pub fn decide(
        &self,
        client: &str,
        effect: Effect,
        args: Option<Json<'_>>,
        under: Under<'_>,
    ) -> Ruling<'_> {
        let test = |candidate: &Candidate| match candidate.is_for(client, effect) {
            true => candidate.entry.test_arguments(args, under).min(candidate.applies),
            false => Truth::No,
        };
        let labelling = self.labelling.iter().filter(|candidate| test(candidate) != Truth::No);
        let chosen_url = Labels { outward: args.is_some_and(carries_url), ..Labels::default() };
        let labels = labelling.fold(chosen_url, |labels, it| labels | Labels::of(&it.entry.labels));

        // An entry that may or may not match counts only if it is stricter than what follows.
        let mut unclear = None;
        for candidate in &self.deciding {
            let Some(ruling) = Ruling::of(&candidate.entry) else { continue };
            match test(candidate) {
                Truth::Yes => return Ruling { labels, ..stricter(unclear, ruling) },
                Truth::Unclear if ruling.decision != Decision::Allow => {
                    unclear = Some(stricter(unclear, ruling))
                }
                Truth::Unclear | Truth::No => {}
            }
        }
        Ruling { labels, ..stricter(unclear, self.default_ruling()) }
    }

    /// The ruling that denies `client` every call of a tool with this effect, whatever the arguments.
    pub fn always_denied(&self, client: &str, effect: Effect) -> Option<Ruling<'_>> {
        let denial = |effect| {
            let mut entries =
                self.deciding.iter().filter(|it| it.is_for(client, effect)).map(|it| &*it.entry);
            let decisive = entries
                .find(|entry| entry.args.is_empty() || entry.decision != Some(Decision::Deny));
            let ruling = decisive.map_or(Some(self.default_ruling()), Ruling::of);
            ruling.filter(|ruling| ruling.decision == Decision::Deny)
        };
        denial(effect)
            .filter(|_| effect.possible().iter().all(|&possible| denial(possible).is_some()))
    }

    /// Whether a condition reads the argument at a JSON pointer such as `/edits/0/line`.
    pub fn reads(&self, pointer: &str) -> bool {
        let keys: Vec<_> = pointer
            .split('/')
            .skip(1)
            .map(|key| key.replace("~1", "/").replace("~0", "~"))
            .collect();
        let mut paths =
            self.deciding.iter().chain(&self.labelling).flat_map(|it| it.entry.args.keys());
        paths.any(|path| path.contains(keys.iter().map(String::as_str)))
    }

    fn default_ruling(&self) -> Ruling<'_> {
        let (decision, origin) = &self.default;
        Ruling {
            decision: *decision,
            reason: None,
            labels: Labels::default(),
            origin,
            by_default: true,
        }
    }
}

impl<'a> Ruling<'a> {
    fn of(entry: &'a Capability) -> Option<Self> {
        let (reason, origin) = (entry.reason.as_deref(), &entry.origin);
        Some(Self {
            decision: entry.decision?,
            reason,
            labels: Labels::default(),
            origin,
            by_default: false,
        })
    }
}

fn stricter<'a>(first: Option<Ruling<'a>>, next: Ruling<'a>) -> Ruling<'a> {
    first.filter(|first| first.decision >= next.decision).unwrap_or(next)
}
