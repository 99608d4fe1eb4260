//! I/O backends, child processes and the sandbox.
//!
//! A worker is one thread inside [`block_on`]. Its [`Stream`]s use io_uring or readiness I/O, and
//! nothing above this module can tell which.

#![allow(unsafe_code, reason = "ring operations, and the steps between fork and exec")]

mod aside;
mod backend;
mod child;
mod descriptor;
mod launch;
#[cfg(target_os = "linux")]
mod linux;
mod memory;
mod net;
// Test builds compile it on Linux too, so that it cannot rot unseen.
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "only other systems call all of it"))]
mod portable;
mod sandbox;
mod shared;
mod stderr;
mod stream;

pub use self::aside::aside;
pub use self::backend::{
    Backend, BackendError, Choice, Selection, block_on, block_on_lines, yield_now,
};
pub use self::child::{Child, Pipes, SpawnError, exit_code};
pub use self::launch::{Inherit, Launch};
#[cfg(target_os = "linux")]
use self::linux as os;
pub use self::memory::release_memory;
pub use self::net::{Listener, bind, connect};
#[cfg(not(target_os = "linux"))]
use self::portable as os;
pub use self::sandbox::{Network, Sandbox, SandboxError};
pub use self::shared::SharedWords;
pub use self::stream::{Stream, stdin, stdout};

/// The process that started this one: the client, for a stdio wrapper or a hook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parent {
    /// The same for all its children, and different for a later process with the same pid.
    pub run: String,
    /// Its executable's name, where the system tells.
    pub name: Option<String>,
}

impl Parent {
    pub fn find() -> Self {
        let pid = std::os::unix::process::parent_id();
        os::describe_parent(pid).unwrap_or_else(|| Self { run: pid.to_string(), name: None })
    }
}

/// Lifts the soft limit on open files to the hard one: 1,000 connections and 200 servers need
/// more than the usual 1,024.
pub fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const ENOUGH: u64 = 65_536;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(ENOUGH, |hard| hard.min(ENOUGH));
    if current.is_some_and(|soft| soft < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::debug!(%error, "the limit on open files stays as it is");
    }
}
