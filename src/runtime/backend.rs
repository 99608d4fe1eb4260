//! Choosing an I/O backend, and running a worker on it.

use std::cell::Cell;
use std::{fmt, io};

use serde::Serialize;

use super::os;

/// What the user asked for with `--io`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Choice {
    /// io_uring where it works, else readiness I/O
    #[default]
    #[value(alias = "")]
    Auto,
    /// io_uring, or an error
    Uring,
    /// Readiness I/O (epoll or kqueue)
    Poll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Uring,
    Poll,
}

#[derive(Debug)]
pub struct Selection {
    pub backend: Backend,
    /// Why `auto` did not choose io_uring.
    pub fallback: Option<io::Error>,
}

#[derive(Debug, thiserror::Error)]
#[error("io_uring is not available here: {0}. Use `--io auto` or `--io poll`")]
pub struct BackendError(io::Error);

thread_local! {
    static CURRENT: Cell<Option<Driver>> = const { Cell::new(None) };
}

/// What a running worker does its I/O with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Driver {
    Readiness,
    /// tokio-uring, which submits the operations of many connections together.
    Batched,
    Multishot,
}

impl Driver {
    pub fn is_current(self) -> bool {
        CURRENT.get() == Some(self)
    }
}

impl Backend {
    pub fn select(choice: Choice) -> Result<Selection, BackendError> {
        if choice == Choice::Poll {
            return Ok(Selection { backend: Self::Poll, fallback: None });
        }
        match os::ring::probe() {
            Ok(()) => Ok(Selection { backend: Self::Uring, fallback: None }),
            Err(cause) if choice == Choice::Uring => Err(BackendError(cause)),
            Err(cause) => Ok(Selection { backend: Self::Poll, fallback: Some(cause) }),
        }
    }

    /// The backend that this thread is running on, inside [`block_on`].
    pub fn current() -> Option<Self> {
        CURRENT
            .get()
            .map(|driver| if driver == Driver::Readiness { Self::Poll } else { Self::Uring })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uring => "uring",
            Self::Poll => "poll",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Runs `future` on this thread, with `tokio::task::spawn_local`, timers and signals. Tasks that
/// are still running when it ends are dropped.
pub fn block_on<F: Future>(backend: Backend, future: F) -> io::Result<F::Output> {
    if backend == Backend::Uring {
        // The probe's ring may have fitted a memory limit that this worker's does not.
        match os::ring::runtime() {
            Ok(runtime) => {
                let _running = Running::on(Driver::Batched);
                return Ok(runtime.block_on(future));
            }
            Err(error) => tracing::warn!(%error, "no ring for this worker; it uses readiness I/O"),
        }
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build_local(Default::default())?;
    let _running = Running::on(Driver::Readiness);
    Ok(runtime.block_on(future))
}

/// [`block_on`] for a worker with one client, whose messages mostly come one at a time.
pub fn block_on_lines<F: Future>(backend: Backend, future: F) -> io::Result<F::Output> {
    match (backend == Backend::Uring).then(os::multishot::Runtime::new) {
        Some(Ok(runtime)) => {
            let _running = Running::on(Driver::Multishot);
            runtime.block_on(future)
        }
        _ => block_on(backend, future),
    }
}

/// Lets other tasks run and their I/O proceed. Use it in place of `tokio::task::yield_now`, which
/// never submits the ring's queue.
pub async fn yield_now() {
    match Driver::Batched.is_current() {
        true => os::ring::round_trip().await,
        false => tokio::task::yield_now().await,
    }
}

/// Ends before the runtime does: streams dropped along with the runtime must not submit to it.
struct Running;

impl Running {
    fn on(driver: Driver) -> Self {
        CURRENT.set(Some(driver));
        Self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        CURRENT.set(None);
    }
}
