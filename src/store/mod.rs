//! The state folder and its SQLite database, shared by any number of processes.

#![forbid(unsafe_code)]

mod approvals;
mod changes;
mod database;
mod error;
mod home;
mod ledger;
mod notes;
mod pins;
mod presence;
mod registry;
mod stops;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::Connection;

use self::changes::{ChangeFile, Topic, Tripwire, Versions};
use self::database::Database;
pub use self::error::StoreError;
pub use self::home::Home;
pub use self::presence::{Presence, Role};
pub use self::registry::StoredDefinition;
pub use self::stops::ActiveStop;
use crate::engine::ledger::Snapshot;

/// One thread's connection to the state. The engine uses it as a [`Ledger`](crate::engine::ledger::Ledger).
pub struct Store {
    database: Database,
    backing: Backing,
    snapshot: Snapshot,
    latest_mark: Cell<u64>,
    /// What the two above are up to date with.
    loaded: Versions,
    /// Lets tests move the clock on.
    skew: Duration,
}

enum Backing {
    Folder(Box<Folder>),
    Memory(Cell<Versions>),
}

struct Folder {
    home: Home,
    changes: ChangeFile,
    tripwire: Tripwire,
}

impl Store {
    /// Opens the database, or makes it if there is none. One that is damaged or newer is an error, and is not touched.
    pub fn open(home: &Home) -> Result<Self, StoreError> {
        let path = home.path().join("state.db");
        let changes = ChangeFile::open(home.path().join("changes"))?;
        if !path.exists() {
            changes.exclusively(|| Database::create(&path))?;
        }
        let tripwire = Tripwire::set(&path, &changes)?;
        Self::new(
            Database::open(&path)?,
            Backing::Folder(Box::new(Folder { home: home.clone(), changes, tripwire })),
        )
    }

    /// A store that starts empty and leaves nothing behind.
    pub fn in_memory() -> Result<Self, StoreError> {
        Self::new(Database::in_memory()?, Backing::Memory(Cell::default()))
    }

    fn new(database: Database, backing: Backing) -> Result<Self, StoreError> {
        let mut store = Self {
            database,
            backing,
            snapshot: Snapshot::default(),
            latest_mark: Cell::new(0),
            loaded: Versions::default(),
            skew: Duration::ZERO,
        };
        store.load(store.versions())?;
        Ok(store)
    }

    /// Reads the whole database, and says if it is damaged.
    pub fn check_integrity(&self) -> Result<(), StoreError> {
        self.database.check_integrity()
    }

    /// True if the snapshot was loaded again.
    fn catch_up(&mut self) -> Result<bool, StoreError> {
        let mut stale = false;
        if let Backing::Folder(folder) = &mut self.backing {
            let faulty = self.snapshot.fault.is_some();
            if folder.tripwire.is_due() {
                stale = folder.tripwire.check()? || faulty;
            } else if faulty {
                return Ok(false);
            }
        }
        if stale {
            self.database.reread()?;
        }
        let versions = self.versions();
        if stale || versions.decisions != self.loaded.decisions {
            self.database.check_version()?;
            return self.load(versions).map(|()| true);
        }
        if versions.marks != self.loaded.marks {
            self.load_latest_mark()?;
            self.loaded = versions;
        }
        Ok(false)
    }

    /// `versions` was read first, so a change made meanwhile is loaded again rather than missed.
    fn load(&mut self, versions: Versions) -> Result<(), StoreError> {
        let stops = self.stops()?.into_iter().map(|active| active.stop).collect();
        let grants = self.grants()?.into_iter().collect();
        self.load_latest_mark()?;
        self.snapshot = Snapshot { stops, grants, fault: None };
        self.loaded = versions;
        Ok(())
    }

    fn versions(&self) -> Versions {
        match &self.backing {
            Backing::Folder(folder) => folder.changes.read(),
            Backing::Memory(versions) => versions.get(),
        }
    }

    fn announce(&self, topic: Topic) -> Result<(), StoreError> {
        match (&self.backing, topic) {
            (Backing::Folder(folder), _) => return folder.changes.announce(topic),
            (Backing::Memory(cell), Topic::Decisions) => {
                cell.update(|old| Versions { decisions: old.decisions + 1, ..old })
            }
            (Backing::Memory(cell), Topic::Marks) => {
                cell.update(|old| Versions { marks: old.marks + 1, ..old })
            }
        }
        Ok(())
    }

    /// Stores a person's decision on the disk, and tells the running gateways.
    fn decide<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let outcome = self.database.write_durably(work)?;
        self.announce(Topic::Decisions).map(|()| outcome)
    }

    /// The time, as the database keeps it.
    fn now(&self) -> i64 {
        self.after(Duration::ZERO)
    }

    fn after(&self, delay: Duration) -> i64 {
        let delay = i64::try_from(delay.saturating_add(self.skew).as_millis()).unwrap_or(i64::MAX);
        Timestamp::now().as_millisecond().saturating_add(delay)
    }
}

fn timestamp(stored: i64) -> Timestamp {
    Timestamp::from_millisecond(stored).unwrap_or(Timestamp::MAX)
}
