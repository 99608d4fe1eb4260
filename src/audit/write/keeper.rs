//! The thread that does a writer's slow work: syncing, signing and retention.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Recorder;
use super::chain::{Files, Tip};
use crate::audit::retention::Retention;

pub(super) struct Keeper {
    desk: Arc<Desk>,
    thread: Option<JoinHandle<()>>,
}

/// Shared by one worker and its keeper, which takes the lock twice a second and never does I/O
/// while it holds it.
struct Desk {
    work: Mutex<Work>,
    bell: Condvar,
}

struct Work {
    /// Segments with records that are not synced, in order.
    unsealed: Vec<(Arc<Files>, Tip)>,
    retention: Retention,
    sweep: bool,
    closing: bool,
}

impl Keeper {
    pub fn start(recorder: Recorder, retention: Retention) -> io::Result<Self> {
        let work =
            Work { unsealed: Vec::with_capacity(4), retention, sweep: false, closing: false };
        let desk = Arc::new(Desk { work: Mutex::new(work), bell: Condvar::new() });
        let shared = Arc::clone(&desk);
        let thread =
            thread::Builder::new().name("audit".into()).spawn(move || keep(&shared, &recorder))?;
        Ok(Self { desk, thread: Some(thread) })
    }

    /// Tells the keeper that `files` now reaches `tip`.
    pub fn note(&self, files: &Arc<Files>, tip: Tip, retention: Retention, rotated: bool) {
        let mut work = self.desk.lock();
        work.sweep |= rotated || work.retention != retention;
        work.retention = retention;
        match work.unsealed.last_mut() {
            Some((last, last_tip)) if Arc::ptr_eq(last, files) => *last_tip = tip,
            _ => {
                work.unsealed.push((Arc::clone(files), tip));
                self.desk.bell.notify_one();
            }
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.desk.lock().closing = true;
        self.desk.bell.notify_one();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Desk {
    fn lock(&self) -> MutexGuard<'_, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(&self, limit: Duration, idle: impl Fn(&Work) -> bool) -> MutexGuard<'_, Work> {
        let waited =
            self.bell.wait_timeout_while(self.lock(), limit, |work| !work.closing && idle(work));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

fn keep(desk: &Desk, recorder: &Recorder) {
    let mut taken = Vec::with_capacity(4);
    let mut swept = Instant::now();
    loop {
        drop(desk.wait_while(SWEEP_EVERY, |work| work.unsealed.is_empty()));
        // A closed segment is not left waiting, so that retention keeps up with a flood.
        let mut work = desk.wait_while(GATHER, |work| work.unsealed.len() < 2);
        std::mem::swap(&mut work.unsealed, &mut taken);
        let (closing, retention) = (work.closing, work.retention);
        let sweep = std::mem::take(&mut work.sweep) || closing || swept.elapsed() >= SWEEP_EVERY;
        drop(work);

        for (files, tip) in taken.drain(..) {
            if let Err(error) = files.seal(recorder, tip) {
                tracing::error!(
                    "cannot sync the audit trail, so it goes on in a new segment: {error}"
                );
            }
        }
        if sweep {
            recorder.apply_retention(retention);
            swept = Instant::now();
        }
        if closing {
            return;
        }
    }
}

/// How long records gather before they are synced. The other half of the second is for the sync.
const GATHER: Duration = Duration::from_millis(500);
const SWEEP_EVERY: Duration = Duration::from_hours(1);
