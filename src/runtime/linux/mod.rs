//! What only Linux has. `portable` offers the same names elsewhere.

mod confine;
pub(super) mod multishot;
pub(super) mod ring;
pub(super) mod tree;

use std::os::fd::BorrowedFd;

pub(super) use self::confine::confine;
use super::Parent;

/// `MSG_DONTWAIT` is honoured on sends, so sockets can keep their blocking mode.
pub(super) const SENDS_WITHOUT_WAITING: bool = true;

const WIDE_PIPE_BYTES: usize = 256 << 10;

/// Low enough to give way to the worker, high enough not to starve on a busy machine.
const ASIDE_NICENESS: i32 = 10;

pub(super) fn widen_pipe(pipe: BorrowedFd<'_>) {
    if rustix::pipe::fcntl_getpipe_size(pipe).is_ok_and(|size| size < WIDE_PIPE_BYTES) {
        // Refused once the user's quota is spent, which only costs speed.
        let _ = rustix::pipe::fcntl_setpipe_size(pipe, WIDE_PIPE_BYTES);
    }
}

/// Linux keeps a niceness for each thread.
pub(super) fn lower_thread_priority() {
    let _ = rustix::process::nice(ASIDE_NICENESS);
}

/// Looks through one `sh -c`, which clients start anew for each hook and each server.
pub(super) fn describe_parent(pid: u32) -> Option<Parent> {
    let mut process = Stat::of(pid)?;
    if process.is_shell_command() {
        process = Stat::of(process.parent).unwrap_or(process);
    }
    Some(Parent { run: format!("{}-{}", process.pid, process.started), name: Some(process.name) })
}

/// Fields of `/proc/PID/stat`.
struct Stat {
    pid: u32,
    name: String,
    zombie: bool,
    parent: u32,
    /// Clock ticks since boot.
    started: u64,
}

impl Stat {
    fn of(pid: u32) -> Option<Self> {
        let bytes = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let mut fields = rest.split(' ');
        Some(Self {
            pid,
            name: name.to_owned(),
            zombie: fields.next()? == "Z",
            parent: fields.next()?.parse().ok()?,
            started: fields.nth(17)?.parse().ok()?,
        })
    }

    fn is_shell_command(&self) -> bool {
        matches!(self.name.as_str(), "sh" | "dash" | "bash" | "zsh" | "fish")
            && std::fs::read(format!("/proc/{}/cmdline", self.pid)).is_ok_and(|line| {
                line.split(|&byte| byte == 0)
                    .skip(1)
                    .take(2)
                    .any(|arg| matches!(arg, b"-c" | b"-lc"))
            })
    }
}
