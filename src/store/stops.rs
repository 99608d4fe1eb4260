//! Stored emergency stops.

use jiff::Timestamp;
use serde::Serialize;

use super::database::{Body, Statements};
use super::{Store, StoreError, timestamp};
use crate::engine::ledger::Stop;

#[derive(Clone, Debug, Serialize)]
pub struct ActiveStop {
    #[serde(flatten)]
    pub stop: Stop,
    pub since: Timestamp,
    pub reason: Option<String>,
}

impl Store {
    /// Oldest first.
    pub fn stops(&self) -> Result<Vec<ActiveStop>, StoreError> {
        self.database.run(|db| {
            db.rows("SELECT body, since, reason FROM stops ORDER BY since", [], |row| {
                let Body(stop) = row.get(0)?;
                Ok(ActiveStop { stop, since: timestamp(row.get(1)?), reason: row.get(2)? })
            })
        })
    }

    pub fn stop(&self, stop: &Stop, reason: Option<&str>) -> Result<(), StoreError> {
        let sql =
            "INSERT INTO stops SELECT ?1, ?2, ?3 WHERE ?4 OR (SELECT count(*) FROM stops) < ?5
                   ON CONFLICT DO UPDATE SET reason = coalesce(?3, reason)";
        let everything = *stop == Stop::default();
        match self
            .decide(|db| db.change(sql, (Body(stop), self.now(), reason, everything, STOPS)))?
        {
            0 => Err(StoreError::Full {
                limit: STOPS,
                what: "stops",
                remedy: "`ravelin stop` alone stops everything",
            }),
            _ => Ok(()),
        }
    }

    pub fn resume<'a>(&self, stops: impl IntoIterator<Item = &'a Stop>) -> Result<(), StoreError> {
        let lift = "DELETE FROM stops WHERE body = ?";
        self.decide(|db| {
            stops.into_iter().try_for_each(|stop| db.change(lift, [Body(stop)]).map(drop))
        })
    }
}

/// Every call is compared with every stop. Stopping everything is possible even past this.
const STOPS: i64 = 1024;
