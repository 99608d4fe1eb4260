//! Stored requests and remembered answers.

use std::time::Duration;

use rusqlite::Connection;

use super::database::{Body, Statements};
use super::{Store, StoreError, home, registry, timestamp};
use crate::engine::ledger::{Approval, Claim, Grant, Request, Resolution};

impl Store {
    /// The requests that wait for an answer, oldest first.
    pub fn pending(&self) -> Result<Vec<Request>, StoreError> {
        self.read_pending(None)
    }

    /// The remembered answers, oldest first.
    pub fn grants(&self) -> Result<Vec<Grant>, StoreError> {
        let sql = "SELECT body FROM grants WHERE expires IS NULL OR expires > ? ORDER BY rowid";
        self.database.run(|db| db.bodies(sql, [self.now()]))
    }

    /// Remembers an answer that no request asked for, and gives it back with its id and time set.
    pub fn remember(&self, grant: Grant) -> Result<Grant, StoreError> {
        let id = new_id()?;
        self.decide(|db| self.add_grant(db, Grant { id, ..grant }))
    }

    /// Removes the remembered answer, or the unspent one-time answer, with each id. Gives how many of them existed.
    pub fn revoke(&self, ids: &[&str]) -> Result<usize, StoreError> {
        self.decide(|db| {
            ids.iter().try_fold(0, |found, id| {
                let removed = db.change("DELETE FROM grants WHERE id = ?", [id])?
                    + db.change("DELETE FROM requests WHERE id = ? AND state = 'allowed'", [id])?;
                Ok(found + removed.min(1))
            })
        })
    }

    /// The one-time answers that no call has spent yet, oldest first.
    pub fn unspent(&self) -> Result<Vec<Request>, StoreError> {
        self.read_requests("state = 'allowed' AND run IS NULL", None)
    }

    pub(super) fn read_pending(&self, id: Option<&str>) -> Result<Vec<Request>, StoreError> {
        self.read_requests("state = 'pending'", id)
    }

    fn read_requests(
        &self,
        condition: &'static str,
        id: Option<&str>,
    ) -> Result<Vec<Request>, StoreError> {
        let sql = format!(
            "SELECT body, expires FROM requests WHERE {condition} AND expires > ?1 AND (?2 IS NULL OR id = ?2) ORDER BY rowid"
        );
        self.database.run(|db| {
            db.rows(&sql, (self.now(), id), |row| {
                let Body(request) = row.get(0)?;
                Ok(Request { expires: timestamp(row.get(1)?), ..request })
            })
        })
    }

    pub(super) fn claim_answer(&self, call: Request) -> Result<Claim, StoreError> {
        let (now, expires) = (self.now(), self.expiry(&call));
        let call =
            Request { id: new_id()?, created: timestamp(now), expires: timestamp(expires), ..call };
        // Durably, since an answer that came back after a power cut could be spent twice.
        self.database.write_durably(|db| {
            db.change("DELETE FROM requests WHERE expires <= ?", [now])?;
            let Some(Earlier { request, state, approver }) = earlier(db, &call)? else {
                open_request(db, &call, expires)?;
                return Ok(Claim::Pending(Box::new(call)));
            };
            if state == "pending" {
                // "This session" then means the session that asked last.
                let request = Request { run: call.run, expires: call.expires, ..request };
                db.change(
                    "UPDATE requests SET expires = ?, body = ? WHERE id = ?",
                    (expires, Body(&request), &request.id),
                )?;
                return Ok(Claim::Pending(Box::new(request)));
            }
            if state == "allowed" {
                db.change("DELETE FROM requests WHERE id = ?", [&request.id])?;
                return Ok(Claim::Allowed { approver });
            }
            deliver_denial(db, &request.id).map(|()| Claim::Denied { approver })
        })
    }

    pub(super) fn poll_request(&self, id: &str) -> Result<Approval, StoreError> {
        let sql = "SELECT state, approver FROM requests WHERE id = ? AND expires > ?";
        self.database.run(|db| {
            let found = db
                .rows(sql, (id, self.now()), |row| Ok((row.get::<_, String>(0)?, row.get(1)?)))?
                .pop();
            let Some((state, approver)) = found else { return Ok(Approval::Gone) };
            match state.as_str() {
                "pending" => Ok(Approval::Pending),
                "allowed" => Ok(Approval::Allowed),
                _ => deliver_denial(db, id).map(|()| Approval::Denied { approver }),
            }
        })
    }

    pub(super) fn write_resolution(
        &self,
        request: &Request,
        resolution: &Resolution<'_>,
    ) -> Result<bool, StoreError> {
        let state = if resolution.allow { "allowed" } else { "denied" };
        // A call that a grant lets through leaves this answer unspent, and another session must not find it.
        let run = resolution.grant.as_ref().map(|_| &request.run);
        self.decide(|db| {
            let sql = "UPDATE requests SET state = ?, approver = ?, run = ?, expires = ?
                       WHERE id = ? AND state = 'pending' AND expires > ?";
            if db.change(
                sql,
                (state, resolution.approver, run, self.expiry(request), &request.id, self.now()),
            )? == 0
            {
                return Ok(false);
            }
            if resolution.allow {
                registry::accept_update(db, &request.identity, &request.update)?;
                if let Some(digest) = request.definition.filter(|_| request.shadowing) {
                    registry::accept_as_distinct(db, &request.identity, &request.tool, digest)?;
                }
            }
            resolution
                .grant
                .clone()
                .map(|grant| self.add_grant(db, grant))
                .transpose()
                .map(|_| true)
        })
    }

    fn add_grant(&self, db: &Connection, grant: Grant) -> rusqlite::Result<Grant> {
        let grant = Grant { created: timestamp(self.now()), ..grant };
        let expires = grant.run.as_ref().map(|_| self.after(SESSION_GRANT_LIFETIME));
        db.change("DELETE FROM grants WHERE expires <= ?", [self.now()])?;
        db.change("INSERT INTO grants VALUES (?, ?, ?)", (&grant.id, expires, Body(&grant)))?;
        // Only what allows is ever dropped, and the cost of that is one more question.
        db.change(
            "DELETE FROM grants WHERE rowid IN
               (SELECT rowid FROM grants WHERE body ->> 'allow' ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
            [GRANTS],
        )?;
        Ok(grant)
    }

    fn expiry(&self, request: &Request) -> i64 {
        self.after(Duration::from_secs(request.lifetime_s.into()))
    }
}

struct Earlier {
    request: Request,
    state: String,
    approver: String,
}

/// The open or answered request that was made for this same call.
fn earlier(db: &Connection, call: &Request) -> rusqlite::Result<Option<Earlier>> {
    let sql = "SELECT body, state, approver FROM requests
               WHERE fingerprint = ? AND state != 'refused' AND coalesce(run = ?, true) ORDER BY state = 'pending'";
    let found = db.rows(sql, (&call.fingerprint, &call.run), |row| {
        let Body(request) = row.get(0)?;
        Ok(Earlier { request, state: row.get(1)?, approver: row.get(2)? })
    })?;
    Ok(found.into_iter().find(|earlier| earlier.request.answers_for(call)))
}

fn open_request(db: &Connection, request: &Request, expires: i64) -> rusqlite::Result<()> {
    let sql = "INSERT INTO requests (id, client, fingerprint, state, expires, body) VALUES (?, ?, ?, 'pending', ?, ?)";
    db.change(sql, (&request.id, &request.client, &request.fingerprint, expires, Body(request)))?;
    let trim = "DELETE FROM requests WHERE rowid IN (SELECT rowid FROM requests
                  WHERE state = 'pending' AND coalesce(client = ?, true) ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
    db.change(trim, (&request.client, PENDING_PER_CLIENT))?;
    db.change(trim, (None::<&str>, PENDING)).map(drop)
}

/// The calls that still wait on a denied request all see the denial, but a later one asks anew.
fn deliver_denial(db: &Connection, id: &str) -> rusqlite::Result<()> {
    db.change("UPDATE requests SET state = 'refused' WHERE id = ? AND state = 'denied'", [id])
        .map(drop)
}

fn new_id() -> Result<String, StoreError> {
    home::random::<5>().map(const_hex::encode)
}

/// Past these, the oldest pending request goes, and its call asks again if it is retried.
const PENDING_PER_CLIENT: i64 = 100;
const PENDING: i64 = 1000;
/// Remembered answers that allow. Past it, the oldest goes.
const GRANTS: i64 = 10_000;
/// Nothing tells the store that a session has ended.
const SESSION_GRANT_LIFETIME: Duration = Duration::from_hours(24);
