//! How processes tell each other that the database has changed, for the price of a look at memory.
//!
//! The file holds one word for each [`Topic`]. A writer commits and then puts a fresh random value in its
//! topic's word, so no lock is needed: whatever order writes land in, the word differs from any seen before.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{StoreError, home};
use crate::runtime::SharedWords;

#[derive(Clone, Copy)]
pub(super) enum Topic {
    /// Stops, grants, answers and pins.
    Decisions,
    Marks,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Versions {
    pub decisions: u64,
    pub marks: u64,
}

pub(super) struct ChangeFile {
    file: File,
    words: SharedWords<2>,
    path: PathBuf,
}

impl ChangeFile {
    pub fn open(path: PathBuf) -> Result<Self, StoreError> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&path)
            .map_err(StoreError::io(&path))?;
        let length = file.metadata().map_err(StoreError::io(&path))?.len();
        let words = SharedWords::map(&file).map_err(StoreError::io(&path))?;
        let changes = Self { file, words, path };
        if length < size_of::<Versions>() as u64 {
            changes.announce(Topic::Marks)?;
        }
        Ok(changes)
    }

    pub fn read(&self) -> Versions {
        let [decisions, marks] = self.words.load();
        Versions { decisions, marks }
    }

    pub fn announce(&self, topic: Topic) -> Result<(), StoreError> {
        self.file
            .write_all_at(&home::random::<8>()?, 8 * topic as u64)
            .map_err(StoreError::io(&self.path))
    }

    /// Runs `work` while no other process does.
    pub fn exclusively(
        &self,
        work: impl FnOnce() -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.file.lock().map_err(StoreError::io(&self.path))?;
        let outcome = work();
        self.file.unlock().map_err(StoreError::io(&self.path)).and(outcome)
    }
}

/// Notices what no process announces: the state's files being removed, replaced or overwritten.
/// A gateway that went on with files that no longer have a name would never hear of a stop.
pub(super) struct Tripwire {
    files: [(PathBuf, Metadata); 2],
    checked: Instant,
}

impl Tripwire {
    pub fn set(database: &Path, changes: &ChangeFile) -> Result<Self, StoreError> {
        let stamp =
            |path: &Path| Ok((path.to_owned(), fs::metadata(path).map_err(StoreError::io(path))?));
        Ok(Self { files: [stamp(database)?, stamp(&changes.path)?], checked: Instant::now() })
    }

    pub fn is_due(&self) -> bool {
        self.checked.elapsed() >= CHECK_EVERY
    }

    #[cfg(test)]
    pub fn make_due(&mut self) {
        self.checked -= CHECK_EVERY;
    }

    /// True if the database has been written to since the last check.
    pub fn check(&mut self) -> Result<bool, StoreError> {
        self.checked = Instant::now();
        let [database, changes] = &mut self.files;
        restamp(changes)?;
        // A look at the mapping of an emptied file would end the process.
        if changes.1.len() < size_of::<Versions>() as u64 {
            return Err(StoreError::Replaced(changes.0.clone()));
        }
        restamp(database)
    }
}

fn restamp((path, before): &mut (PathBuf, Metadata)) -> Result<bool, StoreError> {
    let same_file = |now: &Metadata| (now.dev(), now.ino()) == (before.dev(), before.ino());
    let now = fs::metadata(&path)
        .ok()
        .filter(same_file)
        .ok_or_else(|| StoreError::Replaced(path.clone()))?;
    let written = (now.len(), now.ctime(), now.ctime_nsec())
        != (before.len(), before.ctime(), before.ctime_nsec());
    *before = now;
    Ok(written)
}

const CHECK_EVERY: Duration = Duration::from_millis(50);
