//! Deciding on a call that the gateway will not see run.

use std::sync::Arc;

use hashbrown::hash_map::{Entry, HashMap};

use super::case::Case;
use super::catalog::{Tool, canonical};
use super::journal::{Digest, JournalError};
use super::ledger::{Ledger, LedgerError, pinned_identity};
use super::outbound::{Parts, Request, called_name};
use super::prepared::{Callee, Prepared};
use super::recorder::Ending;
use super::{Catalog, Engine, Finding, Scope, Server, Ticket};
use crate::detect;
use crate::frame::{Json, quoted};
use crate::mcp::{Code, Message, Refusal};
use crate::policy::Effect;

/// Tools whose pins are kept in memory. The asker chooses the names.
const MAX_RECALLED: usize = 4096;

/// How a call comes to be decided.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unproxied {
    /// The process ends after this call, so the ledger keeps its rate counters.
    pub short_lived: bool,
    /// The tool is an agent's own, which has permission prompts for it. The bundled capability
    /// entries and server trust, which are meant for servers' tools, stand aside.
    pub built_in: bool,
}

pub struct Decided {
    /// Why the call must not run. It has an `approval` if a person can still allow it.
    pub refusal: Option<Refusal>,
    /// In audit mode, also what would have refused it.
    pub findings: Vec<Finding>,
    pub effect: Effect,
    /// A keyed digest of the server, the tool and the arguments, whatever the order of their keys.
    pub intent: Digest,
    pub record: Option<String>,
    /// For judging the result, should the caller come back with it.
    pub ticket: Ticket,
}

/// Pins by server and tool, kept until the ledger or the policy changes.
#[derive(Default)]
pub(super) struct Recalled {
    policy: Option<Arc<str>>,
    tools: HashMap<(Arc<str>, String), Known>,
}

/// What the ledger has on one tool, which may be nothing.
#[derive(Default)]
struct Known {
    tool: Option<Arc<Tool>>,
    /// The server with the package or URL that it was pinned under, which chooses its rule set.
    server: Option<Server>,
    /// For a tool without a pin.
    prepared: Prepared,
}

impl Engine {
    /// Judges a `tools/call` request against its tool's pin, if a gateway has made one. Its record
    /// is with the kernel when this returns, or else the call is refused.
    pub fn decide(&mut self, scope: &Scope<'_>, message: Message<'_>, how: Unproxied) -> Decided {
        let mut decided = self.try_unproxied(scope, message, how);
        if let Err(cause) = self.commit_decision() {
            decided.findings.insert(0, Finding::refusal(Code::AuditUnavailable, cause.to_string()));
            decided.refusal = Some(Refusal::new(
                Code::AuditUnavailable,
                format!("Ravelin blocked the call: {cause}."),
            ));
            decided.record = None;
        }
        decided
    }

    /// A commit out of turn. If it fails, the next [`Engine::commit`] fails too, because the records
    /// of proxied calls that were waiting for that one are lost with it.
    pub fn commit_decision(&mut self) -> Result<(), JournalError> {
        self.recorder.journal.commit().inspect_err(|_| self.records_lost = true)
    }

    fn try_unproxied(
        &mut self,
        scope: &Scope<'_>,
        message: Message<'_>,
        how: Unproxied,
    ) -> Decided {
        self.begin();
        let Self { world, reader, memory, recorder, recalled, .. } = self;
        let name = called_name(message).unwrap_or_default();
        let (shown, unpinned) = (detect::mask(name), Known::default());
        let found = recalled.find(scope, &*world.ledger, name);
        let Known { tool, server, prepared } = found.as_deref().unwrap_or(&unpinned);
        let callee = tool.as_deref().map_or(Callee { name, tool: None, prepared }, Callee::listed);
        // Recalling a pin is storage, so the budget starts here.
        let server = server
            .as_ref()
            .map(|pinned| Server { cwd: scope.server.cwd.clone(), ..pinned.clone() });
        let scope = &Scope {
            received: world.clock.now(),
            server: server.as_ref().unwrap_or(scope.server),
            ..*scope
        };
        let mut case = Case::new(world, scope, message, Some(&shown));
        case.findings.extend(found.as_ref().err().map(LedgerError::refusal));
        let mut request = Request { unproxied: Some(how), ..Request::new(message, Some(callee)) };
        let (ending, settled) =
            Parts { reader, memory, recorder }.try_request(&mut case, &mut request);

        let (passed, refusal) = match ending {
            Ending::Passed(record) => (record, None),
            Ending::Held(held) => (None, Some(held.refusal)),
            Ending::Refused(refusal) => (None, Some(refusal)),
        };
        Decided {
            record: passed
                .map(|record| record.to_string())
                .or_else(|| refusal.as_ref()?.record.clone()),
            intent: recorder.journal.keyed_digest(&intent(
                &scope.server.name,
                name,
                request.arguments,
            )),
            ticket: request.ticket(message, tool.as_ref(), passed, settled),
            effect: request.effect,
            findings: case.findings,
            refusal,
        }
    }
}

fn intent(server: &str, tool: &str, arguments: Option<Json<'_>>) -> Vec<u8> {
    let mut intent = (quoted(server) + &quoted(tool)).into_bytes();
    if let Some(arguments) = arguments.filter(|arguments| !arguments.is_empty()) {
        canonical(arguments, &mut intent);
    }
    intent
}

impl Recalled {
    pub(super) fn clear(&mut self) {
        self.tools.clear();
    }

    fn find(
        &mut self,
        scope: &Scope<'_>,
        ledger: &dyn Ledger,
        name: &str,
    ) -> Result<&Known, LedgerError> {
        let earlier = self.policy.replace(Arc::clone(&scope.policy.digest));
        if self.tools.len() >= MAX_RECALLED || earlier.as_ref() != Some(&scope.policy.digest) {
            self.clear();
        }
        Ok(match self.tools.entry((Arc::clone(&scope.server.identity), name.to_owned())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Known::recall(scope, ledger, name)?),
        })
    }
}

impl Known {
    fn recall(scope: &Scope<'_>, ledger: &dyn Ledger, name: &str) -> Result<Self, LedgerError> {
        let Some(tool) = Catalog::recall(scope, ledger, name)?.tool(name).cloned() else {
            return Ok(Self::default());
        };
        let pinned = ledger.entries(Some(&pinned_identity(ledger, scope)?))?.into_iter().next();
        let server = pinned.map(|entry| scope.server.clone().launched_as(&entry.endpoint));
        Ok(Self { tool: Some(tool), server, prepared: Prepared::default() })
    }
}
