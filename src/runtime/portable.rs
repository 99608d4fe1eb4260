//! The counterparts of `linux` for other Unix systems.

use std::os::fd::BorrowedFd;

use super::sandbox::Grants;
use super::{Network, Parent, SandboxError};

/// macOS ignores `MSG_DONTWAIT` on sends.
pub(super) const SENDS_WITHOUT_WAITING: bool = false;

pub(super) fn widen_pipe(_: BorrowedFd<'_>) {}

/// Niceness belongs to the whole process here, so it stays as it is.
pub(super) fn lower_thread_priority() {}

pub(super) fn describe_parent(_: u32) -> Option<Parent> {
    None
}

pub(super) fn confine(
    _: &mut tokio::process::Command,
    _: &Grants,
    _: &Network,
) -> Result<(), SandboxError> {
    Err(SandboxError::Unsupported("Linux with Landlock"))
}

/// There is no ring, and the types say so: nothing can make one.
pub(super) mod ring {
    use std::io::{self, IoSlice};
    use std::rc::Rc;
    use std::task::{Context, Poll};

    use tokio::io::ReadBuf;

    use crate::runtime::descriptor::Descriptor;

    pub fn probe() -> io::Result<()> {
        runtime().map(drop)
    }

    pub fn runtime() -> io::Result<tokio::runtime::LocalRuntime> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux has it"))
    }

    pub async fn round_trip() {}

    pub enum Ring {}

    impl Ring {
        pub(in crate::runtime) fn attach(_: &Rc<Descriptor>) -> Option<Self> {
            None
        }

        pub fn poll_read(
            &mut self,
            _: &mut Context<'_>,
            _: &mut ReadBuf<'_>,
        ) -> Poll<io::Result<()>> {
            match *self {}
        }

        pub fn poll_written(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            match *self {}
        }

        pub fn queue_if_small(&mut self, _: &[IoSlice<'_>]) -> Option<usize> {
            match *self {}
        }
    }
}

pub(super) mod multishot {
    use std::io;

    pub type Feed = super::ring::Ring;

    pub enum Runtime {}

    impl Runtime {
        pub fn new() -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn block_on<F: Future>(&self, _: F) -> io::Result<F::Output> {
            match *self {}
        }
    }
}

/// A server's process group, with a shell that kills it if the gateway dies. Processes that leave
/// the group are out of reach.
pub(super) mod tree {
    use std::io;
    use std::process::Stdio;

    use rustix::process::{Pid, Signal, kill_process_group, setsid, test_kill_process_group};
    use tokio::process::{Child, Command};

    /// Dropping it kills the group.
    pub struct Tree {
        group: Pid,
        _watcher: Child,
    }

    pub fn spawn(mut command: Command) -> io::Result<(Child, Tree)> {
        // SAFETY: the closure makes one system call, and allocates nothing.
        unsafe { command.pre_exec(|| setsid().map(drop).map_err(io::Error::from)) };
        let child = command.kill_on_drop(true).spawn()?;
        let id = child.id().unwrap_or_default();
        let group =
            Pid::from_raw(id.cast_signed()).ok_or_else(|| io::Error::other("it has no pid"))?;
        let mut watcher = Command::new("/bin/sh");
        watcher
            .args(["-c", r#"read -r _; kill -KILL "-$1""#, "tree-watcher", &id.to_string()])
            .env_clear();
        watcher.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok((child, Tree { group, _watcher: watcher.kill_on_drop(true).spawn()? }))
    }

    impl Tree {
        pub fn terminate(&self) -> bool {
            kill_process_group(self.group, Signal::TERM).is_ok()
        }

        pub fn is_alive(&self) -> bool {
            test_kill_process_group(self.group).is_ok()
        }
    }

    impl Drop for Tree {
        fn drop(&mut self) {
            let _ = kill_process_group(self.group, Signal::KILL);
        }
    }
}
