//! The store as the engine sees it.

use std::sync::Arc;
use std::time::Duration;

use super::{Backing, Presence, Role, Store};
use crate::engine::ledger::{
    Approval, Claim, Digest, Entry, Ledger, LedgerError, Mark, Neighbour, Pins, Request,
    Resolution, Sighting, Snapshot,
};

impl Ledger for Store {
    fn refresh(&mut self) -> bool {
        self.catch_up().unwrap_or_else(|fault| self.snapshot.fault.replace(fault.into()).is_none())
    }

    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn pins(&self, server: &str, tools: &[&str]) -> Result<Pins, LedgerError> {
        Ok(self.read_pins(server, tools)?)
    }

    fn definition(
        &self,
        server: &str,
        tool: &str,
        digest: Digest,
    ) -> Result<Option<String>, LedgerError> {
        Ok(self.read_definition(server, tool, digest)?)
    }

    fn record(&self, sighting: &Sighting<'_>) -> Result<(), LedgerError> {
        Ok(self.write_sighting(sighting)?)
    }

    fn entries(&self, server: Option<&str>) -> Result<Vec<Entry>, LedgerError> {
        Ok(self.read_entries(server)?)
    }

    fn identities(&self, name: &str) -> Result<Vec<String>, LedgerError> {
        Ok(self.read_identities(name)?)
    }

    fn neighbours(&self, runs: &[Arc<str>], server: &str) -> Result<Vec<Neighbour>, LedgerError> {
        Ok(self.read_neighbours(runs, server)?)
    }

    fn claim(&self, request: Request) -> Result<Claim, LedgerError> {
        Ok(self.claim_answer(request)?)
    }

    fn approval(&self, id: &str) -> Result<Approval, LedgerError> {
        Ok(self.poll_request(id)?)
    }

    fn request(&self, id: &str) -> Result<Option<Request>, LedgerError> {
        Ok(self.read_pending(Some(id))?.pop())
    }

    fn resolve(&self, request: &Request, resolution: &Resolution<'_>) -> Result<bool, LedgerError> {
        Ok(self.write_resolution(request, resolution)?)
    }

    fn is_watched(&self) -> bool {
        matches!(&self.backing, Backing::Folder(folder) if Presence::any(&folder.home, Role::Watcher))
    }

    fn count(&self, key: &str, amount: u64, window: Duration) -> Result<u64, LedgerError> {
        Ok(self.add_to_counter(key, amount, window)?)
    }

    fn add_marks(&self, run: &str, marks: &[Mark]) -> Result<(), LedgerError> {
        Ok(self.write_marks(run, marks)?)
    }

    fn latest_mark(&self) -> u64 {
        self.latest_mark.get()
    }

    fn marks_after(&self, run: &str, sequence: u64) -> Result<Vec<Mark>, LedgerError> {
        Ok(self.read_marks(run, sequence)?)
    }
}
