//! The time that one message may take, checked between bounded steps.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::Clock;

/// Work between two looks at the clock, in bytes scanned or their equivalent: a few microseconds.
const STEP: usize = 16 << 10;

pub(super) struct Budget<'a> {
    clock: &'a dyn Clock,
    /// Moves forward by the time spent outside the budget.
    started: Cell<Instant>,
    allowed: Duration,
    unchecked: Cell<usize>,
}

/// The budget ran out before the message was judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Overrun;

impl<'a> Budget<'a> {
    pub(super) fn new(clock: &'a dyn Clock, started: Instant, allowed: Duration) -> Self {
        Self { clock, started: Cell::new(started), allowed, unchecked: Cell::new(0) }
    }

    /// Accounts for `work`. An ordinary message is over before this reads the clock once.
    #[inline]
    pub(super) fn spend(&self, work: usize) -> Result<(), Overrun> {
        self.unchecked.update(|unchecked| unchecked.saturating_add(work));
        if self.unchecked.get() < STEP {
            return Ok(());
        }
        self.check(self.elapsed())?;
        self.unchecked.set(0);
        Ok(())
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.clock.now().saturating_duration_since(self.started.get())
    }

    pub(super) fn check(&self, elapsed: Duration) -> Result<(), Overrun> {
        if elapsed > self.allowed { Err(Overrun) } else { Ok(()) }
    }

    /// Gives the message the whole budget once more for each of `entries`.
    pub(super) fn extend(&mut self, entries: usize) {
        self.allowed = self.allowed.saturating_mul(u32::try_from(entries + 1).unwrap_or(u32::MAX));
    }

    /// Runs storage, or work that is done once for many messages, without charging for it.
    pub(super) fn outside<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.clock.now();
        let result = work();
        self.started.update(|started| started + self.clock.now().saturating_duration_since(before));
        result
    }
}
