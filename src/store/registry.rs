//! Pinned definitions, as people look at them and decide on them.

use rusqlite::Connection;
use serde::Serialize;
use serde_json::Value;

use super::database::{Body, Statements};
use super::pins::{history, next_rank};
use super::{Store, StoreError};
use crate::engine::ledger::{Acceptance, Digest, Entry, INSTRUCTIONS};

/// A definition that a server has listed, at present or earlier.
#[derive(Clone, Debug, Serialize)]
pub struct StoredDefinition {
    pub server: String,
    pub identity: String,
    pub tool: String,
    pub digest: Digest,
    pub accepted: bool,
    pub definition: Value,
}

impl Store {
    /// Every stored definition of the server with this name or identity, or of all; each tool's oldest first.
    pub fn definitions(&self, server: Option<&str>) -> Result<Vec<StoredDefinition>, StoreError> {
        let sql = "SELECT name, identity, tool, digest, acceptance > 0, body FROM definitions JOIN servers ON id = server
                   WHERE ?1 IS NULL OR ?1 IN (name, identity) ORDER BY identity, tool, rank";
        self.database.run(|db| {
            db.rows(sql, [server], |row| {
                let (digest, Body(definition)) = (Digest(row.get(3)?), row.get(5)?);
                let (server, identity, tool) = (row.get(0)?, row.get(1)?, row.get(2)?);
                Ok(StoredDefinition {
                    server,
                    identity,
                    tool,
                    digest,
                    accepted: row.get(4)?,
                    definition,
                })
            })
        })
    }

    /// Approves exactly the definitions that `entries` show, whatever the server has listed since, and unblocks
    /// their tools. `named` says that the person named each tool, and so accepts its findings and namesakes too.
    pub fn approve(&self, entries: &[Entry], named: bool) -> Result<(), StoreError> {
        self.decide(|db| {
            entries.iter().try_for_each(|entry| {
                let Some(server) = server_id(db, &entry.identity)? else { return Ok(()) };
                accept(db, server, &entry.tool, entry.digest, Acceptance::Approved)?;
                let vouch = "UPDATE definitions SET vouched = 1, is_distinct = 1 WHERE server = ? AND tool = ? AND digest = ? AND ?";
                db.change(vouch, (server, &entry.tool, entry.digest.0, named))?;
                set_blocked(db, &entry.identity, &entry.tool, false)
            })
        })
    }

    /// Blocks tools under any definition, present or future.
    pub fn block(&self, entries: &[Entry]) -> Result<(), StoreError> {
        self.decide(|db| {
            entries.iter().try_for_each(|entry| set_blocked(db, &entry.identity, &entry.tool, true))
        })
    }

    /// Removes the pins and blocks of a server, or of one tool, so that what is listed next is a first sight again.
    pub fn forget(&self, identity: &str, tool: Option<&str>) -> Result<(), StoreError> {
        self.decide(|db| {
            let Some(tool) = tool else {
                return db.change("DELETE FROM servers WHERE identity = ?", [identity]).map(drop);
            };
            // The tool's own row stays, or it would come back as an addition.
            db.change(
                "DELETE FROM definitions WHERE server = ? AND tool = ?",
                (server_id(db, identity)?, tool),
            )?;
            set_blocked(db, identity, tool, false)
        })
    }

    pub(super) fn read_entries(&self, server: Option<&str>) -> Result<Vec<Entry>, StoreError> {
        // A server without instructions has the empty text pinned, which is nothing to show.
        let sql = "SELECT id, servers.name, identity, endpoint, tool, digest, flags, vouched, tool = '' AND body = '\"\"'
                   FROM servers JOIN tools ON tools.server = id
                   JOIN definitions ON definitions.server = id AND tool = tools.name AND digest = current
                   WHERE ?1 IS NULL OR ?1 IN (servers.name, identity) ORDER BY identity, tool";
        let entries = self.database.read(|db| {
            db.rows(sql, [server], |row| {
                let (tool, digest, Body(findings)): (String, _, _) =
                    (row.get(4)?, Digest(row.get(5)?), row.get(6)?);
                let history = history(db, row.get(0)?, &tool)?;
                let entry = Entry {
                    server: row.get(1)?,
                    identity: row.get(2)?,
                    endpoint: row.get(3)?,
                    tool,
                    state: history.standing(digest),
                    digest,
                    pinned: history.pinned().map(|version| version.digest),
                    findings,
                    findings_accepted: row.get(7)?,
                };
                let is_blank =
                    entry.tool == INSTRUCTIONS && row.get(8)? && !entry.state.is_change();
                Ok((!is_blank).then_some(entry))
            })
        })?;
        Ok(entries.into_iter().flatten().collect())
    }
}

/// Accepts the definitions of an update. Each takes the standing of the one that it replaces.
pub(super) fn accept_update(
    db: &Connection,
    identity: &str,
    update: &[(String, Digest)],
) -> rusqlite::Result<()> {
    let Some(server) = server_id(db, identity)? else { return Ok(()) };
    update.iter().try_for_each(|(tool, digest)| {
        let replaced = history(db, server, tool)?.pinned().map(|version| version.acceptance);
        accept(db, server, tool, *digest, replaced.unwrap_or(Acceptance::Observed))
    })
}

/// Accepts a tool despite its namesakes.
pub(super) fn accept_as_distinct(
    db: &Connection,
    identity: &str,
    tool: &str,
    digest: Digest,
) -> rusqlite::Result<()> {
    let sql = "UPDATE definitions SET is_distinct = 1 WHERE server = ? AND tool = ? AND digest = ?";
    db.change(sql, (server_id(db, identity)?, tool, digest.0)).map(drop)
}

fn accept(
    db: &Connection,
    server: i64,
    tool: &str,
    digest: Digest,
    acceptance: Acceptance,
) -> rusqlite::Result<()> {
    let sql = "UPDATE definitions SET acceptance = max(acceptance, ?), rank = ? WHERE server = ? AND tool = ? AND digest = ?";
    db.change(sql, (acceptance as i64, next_rank(db, server, tool)?, server, tool, digest.0))
        .map(drop)
}

fn set_blocked(db: &Connection, identity: &str, tool: &str, blocked: bool) -> rusqlite::Result<()> {
    let sql = "UPDATE tools SET blocked = ? WHERE server = ? AND name = ?";
    db.change(sql, (blocked, server_id(db, identity)?, tool)).map(drop)
}

fn server_id(db: &Connection, identity: &str) -> rusqlite::Result<Option<i64>> {
    db.value("SELECT id FROM servers WHERE identity = ?", [identity])
}
