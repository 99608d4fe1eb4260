//! Which gateways and watchers are running now.
//!
//! Each holds a lock on a file of its own, which the kernel releases however the process ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Home, StoreError, home};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Gateway,
    /// `ravelin approvals watch`.
    Watcher,
}

/// This process's entry among the running, until it is dropped.
#[derive(Debug)]
pub struct Presence {
    _lock: File,
    path: PathBuf,
}

impl Presence {
    pub fn announce(home: &Home, role: Role) -> Result<Self, StoreError> {
        // Clears away what killed processes left, so that the folder stays small.
        running(home, role);
        let name =
            format!("{}-{}.{LOCK}", std::process::id(), const_hex::encode(home::random::<4>()?));
        let path = folder(home, role).join(name);
        // Locked before it gets its name, so that nobody takes it for a leftover.
        let lock = home::stage(&path, b"").and_then(|staged| {
            staged.as_file().lock()?;
            Ok(staged.persist(&path)?)
        });
        Ok(Self { _lock: lock.map_err(StoreError::io(&path))?, path })
    }

    /// Replaces what this process says of itself. It must hold no secret.
    pub fn publish(&self, status: &impl Serialize) -> Result<(), StoreError> {
        let path = self.path.with_extension(STATUS);
        let publish = || -> io::Result<_> {
            Ok(home::stage(&path, &serde_json::to_vec(status)?)?.persist(&path)?)
        };
        publish().map(drop).map_err(StoreError::io(&path))
    }

    /// What each running process last published, leaving out what is not a `T`.
    pub fn published<T: DeserializeOwned>(home: &Home, role: Role) -> Vec<T> {
        let read = |lock: PathBuf| {
            serde_json::from_slice(&fs::read(lock.with_extension(STATUS)).ok()?).ok()
        };
        running(home, role).into_iter().filter_map(read).collect()
    }

    pub fn any(home: &Home, role: Role) -> bool {
        !running(home, role).is_empty()
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// The lock files that are held. The others are removed.
fn running(home: &Home, role: Role) -> Vec<PathBuf> {
    let is_held = |path: &PathBuf| match File::open(path).map(|lock| lock.try_lock_shared()) {
        Ok(Err(TryLockError::WouldBlock)) => true,
        Ok(Ok(())) => {
            remove(path);
            false
        }
        _ => false,
    };
    let paths =
        fs::read_dir(folder(home, role)).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut held: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|end| end == LOCK))
        .filter(is_held)
        .collect();
    held.sort();
    held
}

fn remove(lock: &Path) {
    let _ = fs::remove_file(lock.with_extension(STATUS));
    let _ = fs::remove_file(lock);
}

fn folder(home: &Home, role: Role) -> PathBuf {
    home.path().join(match role {
        Role::Gateway => "gateways",
        Role::Watcher => "watchers",
    })
}

const LOCK: &str = "lock";
const STATUS: &str = "json";
