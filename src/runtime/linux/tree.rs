//! Keeping hold of everything that a server starts, even if the gateway is killed.
//!
//! The server's process group is tied to a [`Lifeline`], which the kernel cuts. Processes that
//! leave the group are found by a [`Mark`] that they inherit: by the gateway while it lives, and
//! by one [`Watcher`] after its death.

use std::cell::OnceCell;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};
use std::time::Duration;

use rustix::process::{
    Pid, Resource, Rlimit, Signal, getpgid, getrlimit, kill_process, kill_process_group, setrlimit,
    setsid,
};
use tokio::process::{Child, Command};

use super::Stat;

/// The watcher starts once the server has had its turn, so that it adds nothing to start-up.
const WATCHER_DELAY: Duration = Duration::from_millis(20);

/// A process may fork while it is being killed, so killing takes a few rounds at most.
const KILL_ROUNDS: usize = 4;

/// Dropping it kills the tree.
pub struct Tree {
    group: Pid,
    mark: Mark,
    _lifeline: Lifeline,
    _watcher: Rc<OnceCell<Arc<Watcher>>>,
}

pub fn spawn(mut command: Command) -> io::Result<(Child, Tree)> {
    let lifeline = Lifeline::new()?;
    let (ends, mark) = (lifeline.ends(), Mark::next());
    // SAFETY: the closure makes only system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            let group = setsid()?;
            mark.wear();
            ends.into_iter().try_for_each(|end| Lifeline::tie(end, group))
        });
    }
    let child = command.spawn()?;
    let group = child
        .id()
        .and_then(|id| Pid::from_raw(id.cast_signed()))
        .ok_or_else(|| io::Error::other("it has no pid"))?;

    let watcher = Rc::new(OnceCell::new());
    let slot = Rc::downgrade(&watcher);
    tokio::task::spawn_local(async move {
        tokio::time::sleep(WATCHER_DELAY).await;
        let Some(slot) = slot.upgrade() else { return };
        match Watcher::shared() {
            Ok(watcher) => _ = slot.set(watcher),
            Err(error) => {
                tracing::debug!(%error, "no watcher for processes that leave their group")
            }
        }
    });
    Ok((child, Tree { group, mark, _lifeline: lifeline, _watcher: watcher }))
}

impl Tree {
    /// Sends SIGTERM to each process once, and says whether there was any.
    pub fn terminate(&self) -> bool {
        let strays = self
            .mark
            .wearers()
            .filter(|&pid| getpgid(Some(pid)).is_ok_and(|group| group != self.group));
        let reached = strays.filter(|&pid| kill_process(pid, Signal::TERM).is_ok()).count();
        kill_process_group(self.group, Signal::TERM).is_ok() || reached > 0
    }

    pub fn is_alive(&self) -> bool {
        self.mark.wearers().next().is_some()
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        for _ in 0..KILL_ROUNDS {
            if self.mark.wearers().filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).count()
                == 0
            {
                break;
            }
        }
    }
}

/// A pipe that carries nothing, with both ends here and set to signal on activity. When either is
/// closed, by drop or by this process's death, the other sends SIGKILL to the group that owns it.
struct Lifeline(PipeReader, PipeWriter);

impl Lifeline {
    /// From `<fcntl.h>`; the libc crate leaves it out.
    const F_SETSIG: libc::c_int = 10;

    fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        // Unused or not, its buffer counts against the user's quota.
        let _ = rustix::pipe::fcntl_setpipe_size(&reader, 1);
        Ok(Self(reader, writer))
    }

    fn ends(&self) -> [RawFd; 2] {
        [self.0.as_raw_fd(), self.1.as_raw_fd()]
    }

    /// Runs in the child before `exec` closes its copies, so the server is never loose.
    fn tie(end: RawFd, group: Pid) -> io::Result<()> {
        let steps = [
            (libc::F_SETOWN, -group.as_raw_pid()),
            (Self::F_SETSIG, libc::SIGKILL),
            (libc::F_SETFL, libc::O_ASYNC),
        ];
        for (step, value) in steps {
            // SAFETY: each of these commands takes an integer, and `end` is open.
            if unsafe { libc::fcntl(end, step, value) } == -1 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }
}

/// A number that one tree wears as its soft `RLIMIT_LOCKS`. Linux has not enforced that limit
/// since 2.4, and unlike a variable it survives `setsid`, `env -i` and a rewritten command line.
#[derive(Clone, Copy)]
struct Mark(u64);

/// The first eleven of a mark's nineteen digits, which stand for this process.
static MARK_PREFIX: LazyLock<u64> = LazyLock::new(|| {
    const FIRST: u64 = 10_u64.pow(10);
    FIRST + getrandom::u64().unwrap_or(std::process::id().into()) % (8 * FIRST)
});

impl Mark {
    fn next() -> Self {
        const SERIALS: u64 = 10_u64.pow(8);
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Self(*MARK_PREFIX * SERIALS + SERIAL.fetch_add(1, Ordering::Relaxed) % SERIALS)
    }

    /// Fails under a hard limit, which leaves the process group as the only hold.
    fn wear(self) {
        let _ = setrlimit(
            Resource::Locks,
            Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) },
        );
    }

    fn wearers(self) -> impl Iterator<Item = Pid> {
        let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        processes
            .filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok())
            .filter(move |&pid| {
                self.is_worn_by(pid) && Stat::of(pid).is_some_and(|process| !process.zombie)
            })
            .filter_map(|pid| Pid::from_raw(pid.cast_signed()))
    }

    fn is_worn_by(self, pid: u32) -> bool {
        let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: with no new limit given, this only writes to `limit`.
        let status = unsafe {
            libc::prlimit64(pid.cast_signed(), libc::RLIMIT_LOCKS, std::ptr::null(), &raw mut limit)
        };
        status == 0 && limit.rlim_cur == self.0
    }
}

/// A shell that waits for this process to die, then kills whatever wears one of its marks. It is a
/// shell because the library cannot re-run the program that embeds it. There is one while any
/// tree lives.
struct Watcher(std::process::Child);

impl Watcher {
    const SCRIPT: &str = r#"read -r _
for round in 1 2 3; do
  for file in $(grep -lsE "^Max file locks +$1[0-9]{8} " /proc/[0-9]*/limits); do
    pid=${file#/proc/}; kill -KILL "${pid%/limits}"
  done
done"#;

    fn shared() -> io::Result<Arc<Self>> {
        static SHARED: Mutex<Weak<Watcher>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(watcher) = shared.upgrade() {
            return Ok(watcher);
        }
        let mut command = std::process::Command::new("/bin/sh");
        command
            .args(["-c", Self::SCRIPT, "tree-watcher", &MARK_PREFIX.to_string()])
            .env_clear()
            .current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // It must outlast a kill aimed at this process's group, or at a gateway's tree around it.
        // SAFETY: the closure makes only system calls, and allocates nothing.
        unsafe {
            command.pre_exec(|| {
                Mark(u64::from(u32::MAX)).wear();
                setsid().map(drop).map_err(io::Error::from)
            });
        }
        let watcher = Arc::new(Self(command.spawn()?));
        *shared = Arc::downgrade(&watcher);
        Ok(watcher)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}
