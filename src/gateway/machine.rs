//! The real clock and file system, as the engine is handed them.

use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use rustix::fs::CWD;
use rustix::io::Errno;

use crate::engine::{Clock, Link, Resolver};

#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn wall(&self) -> SystemTime {
        SystemTime::now()
    }
}

#[derive(Clone, Debug)]
pub struct Disk {
    pub home: Option<PathBuf>,
}

impl Default for Disk {
    fn default() -> Self {
        Self { home: std::env::home_dir() }
    }
}

impl Resolver for Disk {
    fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    fn read_link(&self, path: &Path, target: &mut [u8]) -> Link {
        match rustix::fs::readlinkat_raw(CWD, path, target) {
            Ok(length) => Link::Target(length),
            Err(Errno::INVAL) => Link::NotALink,
            Err(_) => Link::Missing,
        }
    }

    /// One walk by the kernel, which opens nothing: `PATH` only pins the name.
    #[cfg(target_os = "linux")]
    fn is_free_of_links(&self, path: &Path) -> bool {
        use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        matches!(
            openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS),
            Ok(_) | Err(Errno::NOENT)
        )
    }
}
