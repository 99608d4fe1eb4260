//! Pinned definitions, as gateways read and write them.

use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, Row};

use super::changes::Topic;
use super::database::{Body, Statements};
use super::{Store, StoreError};
use crate::engine::ledger::{
    Acceptance, Digest, History, Neighbour, Pins, Seen, Sighting, Version,
};

impl Store {
    pub(super) fn read_pins(&self, identity: &str, tools: &[&str]) -> Result<Pins, StoreError> {
        self.database.read(|db| {
            let sql =
                "SELECT id, baseline, EXISTS (SELECT 1 FROM tools WHERE server = id AND name > '')
                       FROM servers WHERE identity = ?";
            let known =
                db.rows(sql, [identity], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?.pop();
            let Some((server, baseline, any)) = known else {
                return Ok(Pins {
                    tools: vec![History::default(); tools.len()],
                    ..Pins::default()
                });
            };
            let tools =
                tools.iter().map(|tool| history(db, server, tool)).collect::<Result<_, _>>()?;
            Ok(Pins { any, baseline, tools })
        })
    }

    pub(super) fn read_definition(
        &self,
        identity: &str,
        tool: &str,
        digest: Digest,
    ) -> Result<Option<String>, StoreError> {
        let sql = "SELECT body FROM definitions JOIN servers ON id = server WHERE identity = ? AND tool = ? AND digest = ?";
        self.database.run(|db| db.value(sql, (identity, tool, digest.0)))
    }

    pub(super) fn read_identities(&self, name: &str) -> Result<Vec<String>, StoreError> {
        let sql =
            "SELECT identity FROM servers WHERE name = ?1 OR identity = ?1 ORDER BY seen DESC";
        self.database.run(|db| db.rows(sql, [name], |row| row.get(0)))
    }

    pub(super) fn read_neighbours(
        &self,
        runs: &[Arc<str>],
        identity: &str,
    ) -> Result<Vec<Neighbour>, StoreError> {
        let sql = "SELECT servers.name, tools.name, current FROM servers JOIN tools ON server = id
                   WHERE id IN (SELECT server FROM rosters
                                WHERE run IN (SELECT value FROM json_each(?)) AND expires > ?)
                     AND identity != ? AND tools.name > '' AND NOT blocked";
        self.database.run(|db| {
            db.rows(sql, (Body(runs), self.now(), identity), |row| {
                Ok(Neighbour {
                    server: row.get(0)?,
                    tool: row.get(1)?,
                    digest: Digest(row.get(2)?),
                })
            })
        })
    }

    pub(super) fn write_sighting(&self, sighting: &Sighting<'_>) -> Result<(), StoreError> {
        let (now, expires) = (self.now(), self.after(ROSTER_LIFETIME));
        let news = self.database.write(|db| {
            let sql = "INSERT INTO servers (identity, name, endpoint, seen) VALUES (?1, ?2, ?3, ?4)
                       ON CONFLICT DO UPDATE SET seen = ?4 RETURNING id";
            let server = db
                .value(sql, (sighting.identity, sighting.name, sighting.endpoint, now))?
                .unwrap_or_default();
            if !sighting.definitions.is_empty() && is_full(db, server)? {
                return Ok(None);
            }
            sighting.definitions.iter().try_for_each(|seen| add_definition(db, server, seen))?;
            let joined =
                sighting.completes && complete_listing(db, server, sighting.run, now, expires)?;
            Ok(Some(joined || !sighting.definitions.is_empty()))
        })?;
        let remedy = "`ravelin tools forget --server NAME` clears them";
        let news = news.ok_or(StoreError::Full {
            limit: SERVER_MIB,
            what: "MiB of this server's definitions",
            remedy,
        })?;
        // Other gateways look for namesakes among these tools, and need not do so for each page.
        if news && sighting.completes { self.announce(Topic::Decisions) } else { Ok(()) }
    }
}

pub(super) fn history(db: &Connection, server: i64, tool: &str) -> rusqlite::Result<History> {
    let sql = "SELECT blocked, current FROM tools WHERE server = ? AND name = ?";
    let known = db.rows(sql, (server, tool), |row| Ok((row.get(0)?, Digest(row.get(1)?))))?.pop();
    let Some((blocked, current)) = known else { return Ok(History::default()) };
    let sql = "SELECT digest, acceptance, flags != '[]', vouched, is_distinct FROM definitions
               WHERE server = ? AND tool = ? ORDER BY rank DESC";
    let versions = db.rows(sql, (server, tool), version)?;
    Ok(History { blocked, forgotten: versions.is_empty(), current: Some(current), versions })
}

fn version(row: &Row<'_>) -> rusqlite::Result<Version> {
    let acceptance = match row.get(1)? {
        1 => Acceptance::Observed,
        2 => Acceptance::Approved,
        _ => Acceptance::Unaccepted,
    };
    Ok(Version {
        digest: Digest(row.get(0)?),
        acceptance,
        flagged: row.get(2)?,
        vouched: row.get(3)?,
        distinct: row.get(4)?,
    })
}

fn add_definition(db: &Connection, server: i64, seen: &Seen<'_>) -> rusqlite::Result<()> {
    let digest = seen.digest.0;
    let is_new = db.change(
        "INSERT OR IGNORE INTO tools (server, name, current) VALUES (?, ?, ?)",
        (server, seen.tool, digest),
    )? > 0;
    let mut rank = 0;
    if !is_new {
        db.change(
            "UPDATE tools SET current = ? WHERE server = ? AND name = ?",
            (digest, server, seen.tool),
        )?;
        rank = next_rank(db, server, seen.tool)?;
        // A server that changes a tool at every listing must not fill the disk. Accepted definitions all stay.
        db.change(
            "DELETE FROM definitions WHERE rowid IN (SELECT rowid FROM definitions
               WHERE server = ? AND tool = ? AND acceptance = 0 ORDER BY rank DESC LIMIT -1 OFFSET ?)",
            (server, seen.tool, UNACCEPTED_VERSIONS - 1),
        )?;
    }
    let sql = "INSERT INTO definitions (server, tool, digest, acceptance, rank, flags, body) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
               ON CONFLICT DO UPDATE SET acceptance = max(acceptance, ?4), rank = ?5, flags = ?6";
    db.change(sql, (server, seen.tool, digest, seen.pin, rank, Body(seen.flags), &seen.text))
        .map(drop)
}

pub(super) fn next_rank(db: &Connection, server: i64, tool: &str) -> rusqlite::Result<i64> {
    let sql = "SELECT coalesce(max(rank), 0) + 1 FROM definitions WHERE server = ? AND tool = ?";
    Ok(db.value(sql, (server, tool))?.unwrap_or_default())
}

/// Closes the baseline, and counts the server among the run's. True if it was not yet.
fn complete_listing(
    db: &Connection,
    server: i64,
    run: &str,
    now: i64,
    expires: i64,
) -> rusqlite::Result<bool> {
    // A server that lists nothing while it starts up has not shown its baseline yet.
    let close = "UPDATE servers SET baseline = 1 WHERE id = ?1 AND EXISTS (SELECT 1 FROM tools WHERE server = ?1 AND name > '')";
    db.change(close, [server])?;
    if db.change(
        "UPDATE rosters SET expires = ? WHERE run = ? AND server = ?",
        (expires, run, server),
    )? > 0
    {
        return Ok(false);
    }
    let oldest_kept = "SELECT expires FROM rosters ORDER BY expires DESC LIMIT 1 OFFSET ?";
    let cutoff = db.value(oldest_kept, [ROSTER_ENTRIES])?.unwrap_or(now);
    db.change("DELETE FROM rosters WHERE expires <= ?", [cutoff.max(now)])?;
    db.change("INSERT INTO rosters VALUES (?, ?, ?)", (run, server, expires)).map(|_| true)
}

fn is_full(db: &Connection, server: i64) -> rusqlite::Result<bool> {
    // Adding up is slow, and pointless while the whole database is smaller than the limit.
    let pages: i64 = db.pragma_query_value(None, "page_count", |row| row.get(0))?;
    let sql = "SELECT total(octet_length(body) + octet_length(flags) + 256) >= ? FROM definitions WHERE server = ?";
    Ok(pages * PAGE_BYTES >= SERVER_MIB << 20
        && db.value(sql, (SERVER_MIB << 20, server))? == Some(true))
}

const PAGE_BYTES: i64 = 4096;
/// One server's stored definitions. Past it, a listing that holds a new one is refused.
const SERVER_MIB: i64 = 128;
/// Definitions of one tool that nobody has accepted. Past it, the oldest goes.
const UNACCEPTED_VERSIONS: i64 = 4;
/// For how long after its last listing a server counts as one of a run's.
const ROSTER_LIFETIME: Duration = Duration::from_hours(7 * 24);
/// Pairs of a run and a server. Past it, the oldest go.
const ROSTER_ENTRIES: i64 = 4096;
