//! The flow guard: asks before a call acts on something that untrusted content planted.
//!
//! A sentence that orders something and names a target is a weak sign, and honest text has many.
//! A later call that acts on that very target is the second witness. Marks travel through the
//! ledger, so that they hold across servers, workers and processes.

mod call;
mod mark;
mod own;
mod run;

use std::time::{Duration, SystemTime};

use hashbrown::HashMap;

use self::run::Run;
use super::ledger::{Ledger, LedgerError};
use crate::detect::{Finding, Kind};
use crate::frame::Json;
use crate::policy::{Effect, Labels, Policy};

/// What one engine remembers of each client's run.
#[derive(Default)]
pub struct Guard {
    runs: Runs,
    scratch: String,
}

/// The circumstances of one message.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub ledger: &'a dyn Ledger,
    pub policy: &'a Policy,
    pub run: &'a str,
    pub now: SystemTime,
    pub server: &'a str,
    /// The tool, or the method of a request that is no tool call.
    pub tool: &'a str,
}

/// Why a call must wait for a person.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Concern {
    /// For the refusal, which the model reads: it repeats nothing that was planted.
    pub summary: &'static str,
    /// For the person and the record: the passage, and the tool that it came from.
    pub evidence: String,
    /// The argument that acts on the target. May be empty.
    pub field: String,
    /// Whether it follows from the policy's labels, and not from a reading of text.
    pub is_labelled: bool,
}

impl Guard {
    /// Judges a call before it is allowed.
    pub fn check(
        &mut self,
        cx: Context<'_>,
        arguments: Option<Json<'_>>,
        effect: Effect,
        labels: Labels,
    ) -> Result<Option<Concern>, LedgerError> {
        let run = self.runs.of(cx);
        run.catch_up(cx)?;
        let planted = call::acts_on_mark(run, cx, arguments, effect, &mut self.scratch);
        Ok(planted.or_else(|| call::completes_leak(run, cx, arguments, labels)))
    }

    /// Notes a call that was allowed: its values are the client's own, and its labels stick.
    pub fn called(
        &mut self,
        cx: Context<'_>,
        arguments: Option<Json<'_>>,
        labels: Labels,
    ) -> Result<(), LedgerError> {
        let run = self.runs.of(cx);
        if let Some(arguments) = arguments {
            run.own.remember(arguments);
        }
        if cx.policy.rules.flow_guard.labels {
            run.label(cx, labels);
        }
        run.publish(cx)
    }

    /// Marks what the orders among the `findings` of a server's `text` name.
    pub fn observe(&mut self, cx: Context<'_>, text: &str, findings: &[Finding]) {
        let orders =
            findings.iter().filter(|found| matches!(found.kind, Kind::Order | Kind::Injection(_)));
        for order in orders {
            self.runs.of(cx).observe(cx, text, order);
        }
    }

    /// Makes new marks visible to the other gateways of the run. Call it before the observed
    /// message is delivered.
    pub fn publish(&mut self, cx: Context<'_>) -> Result<(), LedgerError> {
        self.runs.0.get_mut(cx.run).map_or(Ok(()), |run| run.publish(cx))
    }
}

#[derive(Default)]
struct Runs(HashMap<String, Run>);

impl Runs {
    fn of(&mut self, cx: Context<'_>) -> &mut Run {
        if self.0.len() >= MAX_RUNS && !self.0.contains_key(cx.run) {
            let idlest = self.0.values().map(|run| run.used).min();
            self.0.retain(|_, run| Some(run.used) > idlest);
        }
        let run = self.0.entry_ref(cx.run).or_default();
        run.used = Some(cx.now);
        run
    }
}

impl Context<'_> {
    fn remember(&self) -> Duration {
        self.policy.rules.flow_guard.remember
    }
}

/// Runs held in memory. One that is dropped gets its marks back from the ledger.
const MAX_RUNS: usize = 256;

#[cfg(test)]
mod tests;
