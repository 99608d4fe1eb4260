//! A worker's side thread, for work that would stall its other sessions.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Duration;
use std::{io, iter};

use tokio::sync::oneshot;

use super::{memory, os};

/// Jobs that are less than this apart reuse each other's memory.
const RUN_GAP: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    static QUEUE: OnceCell<mpsc::Sender<Job>> = const { OnceCell::new() };
}

/// Runs `work` on this worker's low-priority thread, after the work already given to it. The
/// thread starts on first use and ends with the worker.
///
/// Fails if the thread cannot be started or `work` panics.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let (done, outcome) = oneshot::channel();
    enqueue(Box::new(move || {
        if !done.is_closed() {
            let _ = done.send(work());
        }
    }))?;
    outcome.await.map_err(|_| io::Error::other("the work on the side thread panicked"))
}

fn enqueue(job: Job) -> io::Result<()> {
    QUEUE.with(|slot| {
        let queue = match slot.get() {
            Some(queue) => queue,
            None => start().map(|queue| slot.get_or_init(|| queue))?,
        };
        queue.send(job).map_err(|_| io::Error::other("the side thread has ended"))
    })
}

fn start() -> io::Result<mpsc::Sender<Job>> {
    let (queue, jobs) = mpsc::channel::<Job>();
    std::thread::Builder::new().name("ravelin-aside".into()).spawn(move || {
        os::lower_thread_priority();
        while let Ok(first) = jobs.recv() {
            let _reuse = memory::Reuse::begin();
            let run = iter::once(first).chain(iter::from_fn(|| jobs.recv_timeout(RUN_GAP).ok()));
            run.for_each(|job| _ = catch_unwind(AssertUnwindSafe(job)));
        }
    })?;
    Ok(queue)
}
