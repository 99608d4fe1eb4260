//! The store's promises to the processes that share it.

mod approvals;
mod opening;
mod sharing;

use tempfile::TempDir;

use super::{Home, Store};

/// A state folder that goes when it is dropped.
struct Scratch {
    home: Home,
    _folder: TempDir,
}

impl Scratch {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { home: Home::at(folder.path().join("état du jour #1?")).unwrap(), _folder: folder }
    }

    fn store(&self) -> Store {
        Store::open(&self.home).unwrap()
    }

    fn database(&self) -> std::path::PathBuf {
        self.home.path().join("state.db")
    }
}

/// Runs `work` on many threads that start together.
fn race<T: Send>(work: impl Fn() -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(8);
    std::thread::scope(|threads| {
        let racer = || {
            start.wait();
            work()
        };
        let racers: Vec<_> = (0..8).map(|_| threads.spawn(racer)).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    })
}
