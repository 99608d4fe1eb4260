//! Deciding on a call that the gateway will not see run.

use std::sync::Arc;

use hashbrown::HashMap;

use super::case::Case;
use super::catalog::{Tool, canonical};
use super::journal::Digest;
use super::ledger::{Ledger, LedgerError};
use super::outbound::{Bench, Request, called_name};
use super::prepared::{Callee, Prepared};
use super::recorder::{Ending, label};
use super::{Catalog, Engine, Finding, Scope};
use crate::mcp::{Message, Refusal};
use crate::policy::Effect;

/// Tools whose pins are kept in memory. The asker chooses the names.
const MAX_RECALLED: usize = 4096;

/// How a call comes to be decided.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unproxied {
    /// The process ends after this call, so the ledger keeps its rate counters.
    pub short_lived: bool,
    /// The tool is an agent's own, which has permission prompts for it. The bundled capability
    /// entries, which are written for servers' tools, stand aside.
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
}

/// Pins by server and tool, kept until the ledger or the policy changes.
#[derive(Default)]
pub(super) struct Recalled {
    policy: Option<Arc<str>>,
    tools: HashMap<(Arc<str>, String), (Option<Arc<Tool>>, Prepared)>,
}

impl Engine {
    /// Judges a `tools/call` request against its tool's pin, if a gateway has made one.
    pub fn decide(&mut self, scope: &Scope<'_>, message: Message<'_>, how: Unproxied) -> Decided {
        self.begin();
        let Self { world, reader, memory, recorder, recalled } = self;
        let name = called_name(message).unwrap_or_default();
        let (shown, unprepared) = (label(name), Prepared::default());
        let (callee, fault) = match recalled.find(scope, &*world.ledger, name) {
            Ok((Some(tool), _)) => (Callee::listed(tool), None),
            Ok((None, prepared)) => (Callee { name, tool: None, prepared }, None),
            Err(fault) => {
                (Callee { name, tool: None, prepared: &unprepared }, Some(fault.refusal()))
            }
        };
        // Recalling a pin is storage, so the budget starts here.
        let scope = &Scope { received: world.clock.now(), ..*scope };
        let mut case = Case::new(world, scope, message, Some(&shown));
        case.findings.extend(fault);
        let mut request = Request { unproxied: Some(how), ..Request::new(message, Some(callee)) };
        let (ending, _) = Bench { reader, memory, recorder }.try_request(&mut case, &mut request);

        let mut intent = [scope.server.name.as_bytes(), b"\0", name.as_bytes(), b"\0"].concat();
        request
            .arguments
            .filter(|arguments| !arguments.is_empty())
            .inspect(|arguments| canonical(*arguments, &mut intent));
        let (record, refusal) = match ending {
            Ending::Passed(record) => (record.map(|record| record.to_string()), None),
            Ending::Held(held) => (held.refusal.record.clone(), Some(held.refusal)),
            Ending::Refused(refusal) => (refusal.record.clone(), Some(refusal)),
        };
        let intent = recorder.journal.keyed_digest(&intent);
        Decided { refusal, findings: case.findings, effect: request.effect, intent, record }
    }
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
    ) -> Result<&(Option<Arc<Tool>>, Prepared), LedgerError> {
        let earlier = self.policy.replace(Arc::clone(&scope.policy.digest));
        if self.tools.len() >= MAX_RECALLED || earlier.as_ref() != Some(&scope.policy.digest) {
            self.clear();
        }
        Ok(match self.tools.entry((Arc::clone(&scope.server.identity), name.to_owned())) {
            hashbrown::hash_map::Entry::Occupied(known) => known.into_mut(),
            hashbrown::hash_map::Entry::Vacant(slot) => slot.insert((
                Catalog::recall(scope, ledger, name)?.tool(name).cloned(),
                Prepared::default(),
            )),
        })
    }
}
