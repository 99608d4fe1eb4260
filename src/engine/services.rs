//! Everything that the engine is handed, since it does no I/O of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use super::counters::Shared;
use super::journal::Journal;
use super::ledger::Ledger;

pub struct Services {
    pub clock: Box<dyn Clock>,
    pub resolver: Box<dyn Resolver>,
    pub ledger: Box<dyn Ledger>,
    pub journal: Box<dyn Journal>,
    /// The counters behind `rate_limit`, which all the engines of a process share.
    pub shared: Arc<Shared>,
    /// The gateway's state folder and config, which no call may touch. A policy's own files need
    /// not be listed.
    pub protected: Vec<PathBuf>,
}

pub trait Clock {
    fn now(&self) -> Instant;

    fn wall(&self) -> SystemTime;
}

/// What the engine needs to know of the file system in order to tell where a path leads.
pub trait Resolver {
    /// What `~` stands for.
    fn home(&self) -> Option<&Path>;

    /// Looks at the last component of `path`. If it is a symbolic link, writes its target to `target`.
    fn read_link(&self, path: &Path, target: &mut [u8]) -> Link;

    /// True if no component of `path` is a link, where that is quicker to learn than by reading each.
    fn is_free_of_links(&self, _path: &Path) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// A link, whose target has this many bytes.
    Target(usize),
    NotALink,
    /// Nothing is there, or nothing that this user can see.
    Missing,
}

/// A file system without links, for judging traffic that did not happen on this machine.
#[derive(Clone, Debug, Default)]
pub struct Lexical {
    pub home: Option<PathBuf>,
}

impl Resolver for Lexical {
    fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    fn read_link(&self, _: &Path, _: &mut [u8]) -> Link {
        Link::Missing
    }
}
