//! The tools of one connection to a server: inspected once, pinned, and kept up with the ledger.

mod canonical;
mod definition;
mod headers;
mod instructions;
mod namesakes;
mod page;
mod standing;
#[cfg(test)]
mod tests;
mod tool;

use std::sync::Arc;

use hashbrown::HashMap;

pub use self::canonical::canonical;
pub use self::definition::Definition;
pub use self::headers::MirroredHeader;
pub use self::instructions::check_instructions;
pub use self::namesakes::Namesake;
use self::namesakes::Neighbourhood;
use self::standing::Registry;
pub use self::tool::{Facts, Tool, check_call};
use super::ledger::{self, Digest, Ledger, LedgerError};
use super::{Clock, Scope};
use crate::detect::poison::Siblings;
use crate::frame::Json;

#[derive(Default)]
pub struct Catalog {
    tools: HashMap<Arc<str>, Slot>,
    neighbours: Neighbours,
    /// Counts the listings that have been started.
    listing: u64,
    /// The first listing to start since one was finished.
    open_since: Option<u64>,
    pages: usize,
    complete: bool,
}

struct Slot {
    tool: Arc<Tool>,
    /// The definition that the list shows, if any.
    shown: Option<Digest>,
    /// The last listing that held the tool.
    listing: u64,
}

/// What it takes to inspect and pin definitions.
#[derive(Clone, Copy)]
pub struct Inspection<'a> {
    pub scope: &'a Scope<'a>,
    pub ledger: &'a dyn Ledger,
    pub clock: &'a dyn Clock,
}

impl Catalog {
    /// A catalog of one tool as a gateway last saw it, for deciding on a call without its server.
    /// Empty if the tool has no pin.
    pub fn recall(scope: &Scope<'_>, ledger: &dyn Ledger, name: &str) -> Result<Self, LedgerError> {
        let mut catalog = Self::default();
        let identity = &ledger::pinned_identity(ledger, scope)?;
        let registry = Registry { scope, ledger, identity, neighbours: &Neighbourhood::default() };
        let history = ledger.pins(identity, &[name])?.tools.pop().unwrap_or_default();
        if let Some(version) = history.current.and_then(|current| history.version(current))
            && let Some(definition) = registry.stored(name, version)?
        {
            let tool = registry.tool(&definition, &history, false, None)?;
            catalog.tools.insert(name.into(), Slot { tool, shown: None, listing: 0 });
        }
        Ok(catalog)
    }

    #[inline]
    pub fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.get(name).map(|slot| &slot.tool)
    }

    /// Every tool by name, and whether the list that was last made shows it.
    pub fn tools(&self) -> Vec<(&Arc<Tool>, bool)> {
        let mut tools: Vec<_> =
            self.tools.values().map(|slot| (&slot.tool, slot.shown.is_some())).collect();
        tools.sort_by_key(|(tool, _)| &tool.name);
        tools
    }

    /// The size of all definitions as the server sent them.
    pub fn bytes(&self) -> usize {
        self.tools.values().map(|slot| slot.tool.live.bytes().len()).sum()
    }

    /// Whether some listing has reached its last page.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Catches up with a change to the ledger or the policy. True if the list would now differ.
    pub fn review(
        &mut self,
        scope: &Scope<'_>,
        ledger: &dyn Ledger,
        hidden: &dyn Fn(&Tool) -> bool,
    ) -> bool {
        if self.tools.is_empty() {
            return false;
        }
        let tools: Vec<_> = self.tools.values().map(|slot| &slot.tool).collect();
        let reviewed = self
            .neighbours
            .look_around(scope, ledger)
            .and_then(|()| self.neighbours.registry(scope, ledger).reconsider(&tools));
        let Ok(reviewed) = reviewed else {
            // Any of them may have been blocked. With none left, none can be called until it is listed again.
            *self = Self::default();
            return true;
        };
        let mut differs = false;
        for (slot, tool) in self.tools.values_mut().zip(reviewed) {
            let shown = page::shown(scope, &tool, hidden);
            differs |= shown != slot.shown;
            *slot = Slot { tool, shown, listing: slot.listing };
        }
        differs
    }

    fn start_listing(&mut self) {
        self.listing += 1;
        self.open_since.get_or_insert(self.listing);
        self.pages = 0;
    }

    /// Drops the tools that the server no longer lists. Clients may be paging at the same time, and a
    /// page does not say whose it is, so a tool stays if any of the overlapping listings held it.
    fn finish_listing(&mut self) {
        if let Some(since) = self.open_since.take() {
            self.tools.retain(|_, slot| slot.listing >= since);
        }
        self.complete = true;
    }
}

impl Inspection<'_> {
    /// Each definition has the whole budget. The first try may have paid for building the detector's
    /// tables, and the outcome is kept, so one that overruns is tried once more.
    fn definition(
        &self,
        name: &str,
        digest: Digest,
        json: Json<'_>,
        siblings: &Siblings,
    ) -> Arc<Definition> {
        let timed = || {
            let started = self.clock.now();
            let flags = definition::inspect(name, json, siblings);
            (flags, self.clock.now().saturating_duration_since(started) > self.scope.policy.budget)
        };
        let (flags, overran) = timed();
        let mut definition = Definition::new(name, digest, json, flags);
        definition.overran = overran && timed().1;
        Arc::new(definition)
    }
}

/// The other servers of the clients that use this catalog. A shared server has several such clients,
/// and one's listing must not clear what is known of another's.
#[derive(Default)]
struct Neighbours {
    runs: Vec<Arc<str>>,
    tools: Neighbourhood,
}

impl Neighbours {
    fn look_around(&mut self, scope: &Scope<'_>, ledger: &dyn Ledger) -> Result<(), LedgerError> {
        self.runs.retain(|run| *run != scope.client.run);
        self.runs.insert(0, Arc::clone(&scope.client.run));
        self.runs.truncate(RUNS);
        self.tools = Neighbourhood::new(ledger.neighbours(&self.runs, &scope.server.identity)?);
        Ok(())
    }

    fn registry<'a>(&'a self, scope: &'a Scope<'a>, ledger: &'a dyn Ledger) -> Registry<'a> {
        Registry { scope, ledger, identity: &scope.server.identity, neighbours: &self.tools }
    }
}

/// The clients of a shared server whose other servers are searched for namesakes: those seen last.
const RUNS: usize = 256;
