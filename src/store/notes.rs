//! Short-lived notes that processes leave for each other: flow marks and rate counters.

use std::time::{Duration, UNIX_EPOCH};

use jiff::Timestamp;
use rusqlite::Connection;

use super::changes::Topic;
use super::database::Statements;
use super::{Store, StoreError};
use crate::engine::ledger::{Digest, Mark};

impl Store {
    pub(super) fn write_marks(&self, run: &str, marks: &[Mark]) -> Result<(), StoreError> {
        self.database.write(|db| {
            for mark in marks {
                let expires = Timestamp::try_from(mark.expires).unwrap_or(Timestamp::MAX).as_millisecond();
                let sql = "REPLACE INTO marks (run, key, source, passage, expires) VALUES (?, ?, ?, ?, ?)";
                db.change(sql, (run, &mark.key, &mark.source, &mark.passage, expires))?;
            }
            trim_marks(db, run, self.now())
        })?;
        self.announce(Topic::Marks)?;
        self.load_latest_mark()
    }

    pub(super) fn load_latest_mark(&self) -> Result<(), StoreError> {
        let latest = self
            .database
            .run(|db| db.value("SELECT seq FROM sqlite_sequence WHERE name = 'marks'", []))?;
        self.latest_mark.set(latest.map_or(0, i64::cast_unsigned));
        Ok(())
    }

    pub(super) fn read_marks(&self, run: &str, after: u64) -> Result<Vec<Mark>, StoreError> {
        let sql = "SELECT key, source, passage, expires FROM marks
                   WHERE sequence > ? AND run = ? AND expires > ? ORDER BY sequence";
        self.database.run(|db| {
            db.rows(sql, (after.cast_signed(), run, self.now()), |row| {
                let expires =
                    UNIX_EPOCH + Duration::from_millis(row.get::<_, i64>(3)?.unsigned_abs());
                Ok(Mark { key: row.get(0)?, source: row.get(1)?, passage: row.get(2)?, expires })
            })
        })
    }

    pub(super) fn add_to_counter(
        &self,
        key: &str,
        amount: u64,
        window: Duration,
    ) -> Result<u64, StoreError> {
        let (now, expires) = (self.now(), self.after(window));
        // Keys are made from names that callers choose, so they are stored at a fixed size.
        let key = Digest::of(key).to_string();
        let amount = i64::from(u32::try_from(amount).unwrap_or(u32::MAX));
        let total = self.database.write(|db| {
            let add = "UPDATE counters SET total = total + ? WHERE key = ? AND expires > ? RETURNING total";
            if let Some(total) = db.value::<i64>(add, (amount, &key, now))? {
                return Ok(Some(total));
            }
            db.change("DELETE FROM counters WHERE expires <= ?", [now])?;
            let start = "INSERT INTO counters SELECT ?, ?, ? WHERE (SELECT count(*) FROM counters) < ? RETURNING total";
            db.value(start, (&key, amount, expires, COUNTERS))
        })?;
        let full = StoreError::Full {
            limit: COUNTERS,
            what: "rate counters",
            remedy: "Try again when some have expired",
        };
        total.map(i64::cast_unsigned).ok_or(full)
    }
}

fn trim_marks(db: &Connection, run: &str, now: i64) -> rusqlite::Result<()> {
    db.change(
        "DELETE FROM marks WHERE sequence IN
           (SELECT sequence FROM marks WHERE run = ? ORDER BY sequence DESC LIMIT -1 OFFSET ?)",
        (run, MARKS_PER_RUN),
    )?;
    // Everything before the first mark that is to stay, which needs no pass over the table.
    db.change(
        "DELETE FROM marks WHERE sequence < (SELECT sequence FROM marks
           WHERE expires > ? AND sequence > (SELECT max(sequence) FROM marks) - ? ORDER BY sequence LIMIT 1)",
        (now, MARKS),
    )
    .map(drop)
}

/// Past either, the oldest marks go.
const MARKS_PER_RUN: i64 = 1024;
const MARKS: i64 = 65_536;
/// Live rate counters. Past it, a call that needs a new one is refused.
const COUNTERS: i64 = 65_536;
