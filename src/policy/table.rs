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
    deciding: Vec<Arc<Capability>>,
    labelling: Vec<Arc<Capability>>,
    default: (Decision, Origin),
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
        let mut entries = Vec::new();
        for entry in self.capabilities.iter().filter(|entry| admits(&entry.server, server)) {
            let sets =
                entry.rule_set.iter().filter(|set| entry.server.is_some() || set.launches(launch));
            let included = sets.flat_map(|set| set.entries());
            entries.extend(included.chain([entry]).filter(|entry| admits(&entry.tool, tool)));
        }
        let those = |wanted: fn(&Capability) -> bool| {
            entries.iter().filter(|entry| wanted(entry)).map(|&entry| entry.clone()).collect()
        };
        Candidates {
            deciding: those(|entry| entry.decision.is_some()),
            labelling: those(|entry| !entry.labels.is_empty()),
            default: self.default_decision.clone(),
        }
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
        let test =
            |entry: &Capability| match entry.has_effect(effect) && admits(&entry.client, client) {
                true => entry.test_arguments(args, under),
                false => Truth::No,
            };
        let labelling = self.labelling.iter().filter(|entry| test(entry) != Truth::No);
        let chosen_url = Labels { outward: args.is_some_and(carries_url), ..Labels::default() };
        let labels = labelling.fold(chosen_url, |labels, entry| labels | Labels::of(&entry.labels));

        // An entry that may or may not match counts only if it is stricter than what follows.
        let mut unclear: Option<Ruling<'_>> = None;
        let stricter = |first: Option<_>, next| stricter(first, Ruling { labels, ..next });
        for entry in &self.deciding {
            let Some(ruling) = Ruling::of(entry) else { continue };
            match test(entry) {
                Truth::Yes => return stricter(unclear, ruling),
                Truth::Unclear if ruling.decision != Decision::Allow => {
                    unclear = Some(stricter(unclear, ruling))
                }
                Truth::Unclear | Truth::No => {}
            }
        }
        stricter(unclear, self.default_ruling())
    }

    /// The ruling that denies `client` every call of a tool with this effect, whatever the arguments.
    pub fn always_denied(&self, client: &str, effect: Effect) -> Option<Ruling<'_>> {
        let denial = |effect| {
            let entries = self
                .deciding
                .iter()
                .filter(|it| it.has_effect(effect) && admits(&it.client, client));
            let mut open = entries
                .filter(|entry| entry.args.is_empty() || entry.decision != Some(Decision::Deny));
            let ruling = open.next().map_or(Some(self.default_ruling()), |entry| Ruling::of(entry));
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
            self.deciding.iter().chain(&self.labelling).flat_map(|entry| entry.args.keys());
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
