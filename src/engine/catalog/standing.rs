//! From definitions and their pins to tools.

use std::sync::Arc;

use super::definition::{self, Definition};
use super::namesakes::Neighbourhood;
use super::tool::{Facts, Tool, applies};
use crate::engine::Scope;
use crate::engine::ledger::{
    self, Acceptance, History, INSTRUCTIONS, Ledger, LedgerError, Pins, Seen, Sighting, Standing,
    Version,
};
use crate::frame::Json;
use crate::policy::Rule;

/// One server's part of the registry, seen under one policy.
pub(super) struct Registry<'a> {
    pub scope: &'a Scope<'a>,
    pub ledger: &'a dyn Ledger,
    pub identity: &'a str,
    pub neighbours: &'a Neighbourhood,
}

/// Where in a listing some definitions stand.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub first: bool,
    pub last: bool,
}

impl Registry<'_> {
    /// Pins what is seen for the first time, notes what has changed, and gives each definition's history.
    pub fn note(
        &self,
        listed: &[(&Definition, Json<'_>)],
        position: Position,
    ) -> Result<Vec<History>, LedgerError> {
        let names: Vec<&str> = listed.iter().map(|(definition, _)| &*definition.name).collect();
        let pins = self.ledger.pins(self.identity, &names)?;
        // Pages after the first are part of the baseline until some listing has reached its end.
        let is_baseline = !pins.any || !(pins.baseline || position.first);
        let news = listed.iter().zip(&pins.tools).filter_map(|(&(definition, json), history)| {
            let pin = self.policy_approves(definition)
                || self.is_first_sight(definition, history, is_baseline);
            let is_known = history.version(definition.digest).is_some_and(|version| {
                version.flagged != definition.flags.is_empty()
                    && !(pin && version.acceptance == Acceptance::Unaccepted)
            });
            let Definition { name, digest, flags, .. } = definition;
            (!is_known || history.current != Some(*digest)).then(|| Seen {
                tool: name,
                digest: *digest,
                text: definition::storable(json),
                flags,
                pin,
            })
        });
        let definitions = &news.collect::<Vec<_>>();
        if !definitions.is_empty() || position.last {
            let Scope { server, client, .. } = self.scope;
            let (name, endpoint, completes) = (&server.name, &server.endpoint, position.last);
            self.ledger.record(&Sighting {
                identity: self.identity,
                name,
                endpoint,
                run: &client.run,
                definitions,
                completes,
            })?;
        }
        Ok(if definitions.is_empty() { pins } else { self.ledger.pins(self.identity, &names)? }
            .tools)
    }

    /// The tools again under the present pins and policy. Nothing is pinned: one that has been
    /// forgotten counts as observed until it is next listed.
    pub fn reconsider(&self, tools: &[&Arc<Tool>]) -> Result<Vec<Arc<Tool>>, LedgerError> {
        let names: Vec<&str> = tools.iter().map(|tool| &*tool.name).collect();
        let Pins { any, tools: histories, .. } = self.ledger.pins(self.identity, &names)?;
        let reconsider = |(&tool, mut history): (&&Arc<Tool>, History)| {
            if self.is_first_sight(&tool.live, &history, !any) {
                let (digest, acceptance) = (tool.digest, Acceptance::Observed);
                history.versions.push(Version {
                    digest,
                    acceptance,
                    flagged: false,
                    vouched: false,
                    distinct: false,
                });
            }
            self.tool(&tool.live, &history, tool.facts.ambiguous, Some(tool))
        };
        tools.iter().zip(histories).map(reconsider).collect()
    }

    /// `earlier` itself if nothing about it has changed, which keeps what was compiled for it.
    pub fn tool(
        &self,
        live: &Arc<Definition>,
        history: &History,
        ambiguous: bool,
        earlier: Option<&Arc<Tool>>,
    ) -> Result<Arc<Tool>, LedgerError> {
        let version = history.version(live.digest);
        let in_policy = self.policy_approves(live);
        let standing = if in_policy && !history.blocked {
            Standing::Approved
        } else {
            history.standing(live.digest)
        };
        let pin = history.pinned().filter(|_| {
            standing == Standing::Changed && applies(self.scope, Rule::RugPull, &live.name)
        });
        let facts = Facts {
            standing,
            approved: standing == Standing::Approved
                || pin.is_some_and(|pin| pin.acceptance == Acceptance::Approved),
            vouched: in_policy || version.is_some_and(|version| version.vouched),
            ambiguous,
            namesake: self.neighbours.namesake(&live.name, live.digest),
            distinct: in_policy || version.is_some_and(|version| version.distinct),
        };
        let pinned = pin.map(|pin| self.stand_in(&live.name, pin, earlier)).transpose()?.flatten();
        let digest = |pinned: &Option<Arc<Definition>>| pinned.as_ref().map(|pinned| pinned.digest);
        let unchanged = earlier.filter(|tool| {
            Arc::ptr_eq(&tool.live, live)
                && tool.facts == facts
                && digest(&tool.pinned) == digest(&pinned)
        });
        Ok(unchanged
            .cloned()
            .unwrap_or_else(|| Arc::new(Tool::new(Arc::clone(live), pinned, facts))))
    }

    pub fn stored(
        &self,
        name: &str,
        version: &Version,
    ) -> Result<Option<Arc<Definition>>, LedgerError> {
        let text = self.ledger.definition(self.identity, name, version.digest)?;
        Ok(text
            .and_then(|text| Definition::restore(name, version.digest, text, version.flagged))
            .map(Arc::new))
    }

    /// The pinned definition, unless it is one that would itself be withheld.
    fn stand_in(
        &self,
        name: &str,
        pin: &Version,
        earlier: Option<&Arc<Tool>>,
    ) -> Result<Option<Arc<Definition>>, LedgerError> {
        let pinned = match earlier
            .and_then(|tool| tool.pinned.as_ref())
            .filter(|pinned| pinned.digest == pin.digest)
        {
            Some(pinned) => Some(Arc::clone(pinned)),
            None => self.stored(name, pin)?,
        };
        Ok(pinned.filter(|pinned| {
            let mut rules = pinned.flags.iter().filter_map(|flag| Rule::from_name(&flag.rule));
            pin.vouched
                || self.policy_approves(pinned)
                || !rules.any(|rule| applies(self.scope, rule, name))
        }))
    }

    /// A policy that lists a tool's digest has pinned it already, on every machine.
    fn is_first_sight(
        &self,
        definition: &Definition,
        history: &History,
        is_baseline: bool,
    ) -> bool {
        history.versions.is_empty()
            && (is_baseline || history.forgotten || &*definition.name == INSTRUCTIONS)
            && !self
                .scope
                .policy
                .has_approved(&self.scope.server.name, ledger::label(&definition.name))
    }

    fn policy_approves(&self, definition: &Definition) -> bool {
        let (policy, server, tool) =
            (self.scope.policy, &self.scope.server.name, ledger::label(&definition.name));
        policy.has_approved(server, tool)
            && policy.approves(server, tool, &definition.digest.to_string())
    }
}
