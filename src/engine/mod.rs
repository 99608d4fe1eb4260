//! A message and facts to a verdict.
//!
//! Every entry point judges through an [`Engine`], which also writes every record. `outbound` has
//! what clients send and `inbound` what servers send; each rule has a file under `rules`, except
//! those on definitions, which are the `catalog`'s.

#![forbid(unsafe_code)]

mod asking;
mod budget;
mod case;
pub mod catalog;
mod counters;
mod counts;
mod finding;
pub mod flow;
mod inbound;
pub mod journal;
pub mod ledger;
mod masking;
mod outbound;
mod prepared;
mod recorder;
mod rules;
mod schema;
mod scope;
mod server;
mod services;
mod sweep;
mod targets;
mod texts;
pub mod trust;
mod unproxied;
mod verdict;

use std::io;
use std::time::Instant;

use bumpalo::Bump;

use self::budget::Overrun;
use self::case::{Case, World};
pub use self::catalog::Catalog;
use self::counters::Counters;
pub use self::counters::Shared;
pub use self::counts::Counts;
pub use self::finding::{Action, Finding, Provenance};
use self::journal::{Entry, Inspection, JournalError, Kind, Outcome};
use self::ledger::{Answer, AnswerError, Approval, Ledger};
pub use self::masking::name_of;
pub use self::prepared::Prepared;
use self::recorder::Recorder;
pub use self::rules::capability_grant::hiding;
use self::rules::{flow_guard, secret_redaction, server_trust};
pub use self::scope::{Client, Scope};
pub use self::server::Server;
pub use self::services::{Clock, Lexical, Link, Resolver, Services};
use self::sweep::Sender;
pub use self::sweep::Sweep;
pub use self::unproxied::{Decided, Unproxied};
pub use self::verdict::{Abandoned, Cleared, Held, Ticket, Verdict};
use crate::detect::Detector;
use crate::mcp::{Code, Refusal};

/// The arena is given back once a message has made it larger than this.
const MAX_KEPT_ARENA: usize = 256 << 10;

/// One for each worker thread.
pub struct Engine {
    world: World,
    reader: Reader,
    memory: Memory,
    recorder: Recorder,
    recalled: unproxied::Recalled,
    records_lost: bool,
}

/// The detector and its results, reused from message to message.
#[derive(Default)]
struct Reader {
    detector: Detector,
    sweep: Sweep,
}

/// What rules carry from one message to the next.
struct Memory {
    counters: Counters,
    flow: flow_guard::Watch,
    trust: server_trust::Parsed,
    handles: secret_redaction::Handles,
}

impl Engine {
    pub fn new(services: Services) -> Self {
        let Services { clock, resolver, ledger, journal, shared, protected } = services;
        Self {
            world: World {
                clock,
                resolver,
                ledger,
                protected,
                guarded: Default::default(),
                arena: Bump::new(),
            },
            reader: Reader::default(),
            memory: Memory {
                counters: Counters::new(shared),
                flow: Default::default(),
                trust: Default::default(),
                handles: Default::default(),
            },
            recorder: Recorder::new(journal),
            recalled: Default::default(),
            records_lost: false,
        }
    }

    pub fn now(&self) -> Instant {
        self.world.clock.now()
    }

    pub fn ledger(&self) -> &dyn Ledger {
        &*self.world.ledger
    }

    pub fn counts(&self) -> &Counts {
        &self.recorder.counts
    }

    /// Hands the records so far to the kernel. No call may be forwarded before this has succeeded.
    pub fn commit(&mut self) -> Result<(), JournalError> {
        let committed = self.recorder.journal.commit();
        if std::mem::take(&mut self.records_lost) && committed.is_ok() {
            return Err(io::Error::other("a write has just failed").into());
        }
        committed
    }

    /// Catches up with other processes. True if a stop, grant, pin or answer may have changed.
    pub fn refresh(&mut self) -> bool {
        let changed = self.world.ledger.refresh();
        if changed {
            self.recalled.clear();
        }
        changed
    }

    /// Brings a catalog up to date with the ledger and the policy. True if its list would now differ.
    pub fn review(&mut self, scope: &Scope<'_>, catalog: &mut Catalog) -> bool {
        catalog.review(scope, self.ledger(), &|tool| hiding(scope, tool).is_some())
    }

    /// Takes a person's answer to a held request. The request is allowed when it is judged again.
    pub fn answer(&mut self, id: &str, answer: &Answer, approver: &str) -> Result<(), AnswerError> {
        ledger::answer(self.ledger(), id, answer, approver)
    }

    pub fn approval(&self, id: &str) -> Approval {
        self.ledger().approval(id).unwrap_or(Approval::Gone)
    }

    pub fn someone_is_watching(&self) -> bool {
        self.ledger().is_watched()
    }

    /// Records that a request which was forwarded will get no reply.
    pub fn abandon(&mut self, scope: &Scope<'_>, ticket: &Ticket, why: Abandoned) {
        if ticket.record.is_some() {
            let entry = Entry { inspection: Inspection::NotInspected, ..ticket.entry(why.into()) };
            self.recorder.journal.append(scope, &entry);
        }
    }

    /// Records that a forwarded request has failed, and gives its sender's answer. An outage blocks
    /// nothing, so only a reply that was rejected counts as a refusal.
    pub fn fail(
        &mut self,
        scope: &Scope<'_>,
        ticket: &Ticket,
        how: Abandoned,
        code: Code,
        why: &str,
    ) -> Refusal {
        let entry = Entry { inspection: Inspection::NotInspected, ..ticket.entry(how.into()) };
        self.recorder.turn_down(scope, entry, &[Finding::refusal(code, why.to_owned())])
    }

    /// Records a refusal that was decided without the rules: a malformed message, a limit, a server
    /// that is down. It stands in audit mode too. `why` is a clause, and holds no peer's text.
    pub fn refuse(&mut self, scope: &Scope<'_>, method: &str, code: Code, why: &str) -> Refusal {
        let (method, findings) =
            (recorder::label(method), [Finding::refusal(code, why.to_owned())]);
        let kind = match &*method {
            "" => Kind::ClientMessage,
            "tools/call" => Kind::Call,
            _ => Kind::Request,
        };
        let entry = Entry {
            inspection: Inspection::NotInspected,
            ..Entry::new(kind, &method, Outcome::Refused)
        };
        self.recorder.refuse(scope, entry, &findings)
    }

    /// Empties the arena of what the last message left.
    fn begin(&mut self) {
        let arena = &mut self.world.arena;
        if arena.allocated_bytes() > MAX_KEPT_ARENA {
            *arena = Bump::new();
        }
        arena.reset();
    }
}

impl Reader {
    fn sweep<'s>(&'s mut self, case: &Case<'s>, sender: Sender) -> Result<&'s Sweep, Overrun> {
        if let Some(done_aside) = case.scope.sweep {
            return Ok(done_aside);
        }
        self.sweep.redo(
            &mut self.detector,
            case.message,
            sender.wanted(case.scope.policy),
            &case.budget,
        )?;
        Ok(&self.sweep)
    }
}
