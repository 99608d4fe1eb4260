//! Stored requests and remembered answers.

use std::time::Duration;

use rusqlite::{Connection, Row};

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
        let sql = "SELECT true FROM requests WHERE fingerprint = ? AND state = 'allowed'";
        let spends = self.database.run(|db| db.value::<bool>(sql, [&call.fingerprint]))?.is_some();
        let claim = |db: &Connection| claim(db, call, now);
        // An answer that came back after a power cut could be spent twice. A lost request is only asked again.
        if spends { self.database.write_durably(claim) } else { self.database.write(claim) }
    }

    pub(super) fn poll_request(&self, id: &str) -> Result<Approval, StoreError> {
        let sql = "SELECT state, approver FROM requests WHERE id = ? AND expires > ?";
        let found = self.database.run(|db| db.rows(sql, (id, self.now()), approval))?;
        Ok(found.into_iter().next().unwrap_or(Approval::Gone))
    }

    pub(super) fn write_resolution(
        &self,
        request: &Request,
        resolution: &Resolution<'_>,
    ) -> Result<bool, StoreError> {
        let state = if resolution.allow { "allowed" } else { "denied" };
        let run = resolution.stands.then_some(&request.run);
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

fn claim(db: &Connection, call: Request, now: i64) -> rusqlite::Result<Claim> {
    db.change("DELETE FROM requests WHERE expires <= ?", [now])?;
    let Some(Earlier { request, approval, approver }) = earlier(db, &call)? else {
        return open_request(db, &call).map(|()| Claim::Pending(Box::new(call)));
    };
    if approval == Approval::Pending {
        // "This session" then means the session that asked last.
        let request = Request { run: call.run, expires: call.expires, ..request };
        let sql = "UPDATE requests SET expires = ?, body = ? WHERE id = ?";
        db.change(sql, (request.expires.as_millisecond(), Body(&request), &request.id))?;
        return Ok(Claim::Pending(Box::new(request)));
    }
    db.change("DELETE FROM requests WHERE id = ?", [&request.id])?;
    Ok(if approval == Approval::Allowed {
        Claim::Allowed { approver }
    } else {
        Claim::Denied { approver }
    })
}

struct Earlier {
    request: Request,
    approval: Approval,
    approver: String,
}

/// The open or answered request that was made for this same call.
fn earlier(db: &Connection, call: &Request) -> rusqlite::Result<Option<Earlier>> {
    let sql = "SELECT state, approver, body FROM requests
               WHERE fingerprint = ? AND coalesce(run = ?, true) ORDER BY state = 'pending'";
    let found = db.rows(sql, (&call.fingerprint, &call.run), |row| {
        let Body(request) = row.get(2)?;
        Ok(Earlier { request, approval: approval(row)?, approver: row.get(1)? })
    })?;
    Ok(found.into_iter().find(|earlier| earlier.request.answers_for(call)))
}

/// From a row that starts with `state` and `approver`.
fn approval(row: &Row<'_>) -> rusqlite::Result<Approval> {
    Ok(match row.get_ref(0)?.as_str()? {
        "pending" => Approval::Pending,
        "allowed" => Approval::Allowed,
        _ => Approval::Denied { approver: row.get(1)? },
    })
}

fn open_request(db: &Connection, request: &Request) -> rusqlite::Result<()> {
    let expires = request.expires.as_millisecond();
    let sql = "INSERT INTO requests (id, client, fingerprint, state, expires, body) VALUES (?, ?, ?, 'pending', ?, ?)";
    db.change(sql, (&request.id, &request.client, &request.fingerprint, expires, Body(request)))?;
    let trim = "DELETE FROM requests WHERE rowid IN (SELECT rowid FROM requests
                  WHERE state = 'pending' AND coalesce(client = ?, true) ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
    db.change(trim, (&request.client, PENDING_PER_CLIENT))?;
    db.change(trim, (None::<&str>, PENDING)).map(drop)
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
