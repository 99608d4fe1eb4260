//! What each client has used so far, counted across all the workers of a process.

use std::hash::{BuildHasher, Hash};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use hashbrown::{DefaultHashBuilder, HashMap};

/// Pairs of a client and a tool that are counted at once. Idle ones make room for new ones.
const MAX_WINDOWS: usize = 1 << 15;
/// Windows that one worker finds without the lock.
const MAX_CACHED: usize = 1 << 11;
/// One for each second that a minute can touch.
const BUCKETS: usize = 61;

/// The counters of a process. A worker takes the lock only the first time it needs each.
#[derive(Default)]
pub struct Shared {
    hasher: DefaultHashBuilder,
    epoch: OnceLock<Instant>,
    windows: Mutex<HashMap<u64, Arc<Window>>>,
    totals: Mutex<HashMap<u64, Arc<Totals>>>,
}

/// One worker's way to the [`Shared`] counters.
pub(super) struct Counters {
    shared: Arc<Shared>,
    windows: HashMap<u64, Arc<Window>>,
    totals: HashMap<u64, Arc<Totals>>,
}

/// All that one run of a client has used.
#[derive(Default)]
pub(super) struct Totals {
    pub(super) calls: AtomicU64,
    pub(super) output_bytes: AtomicU64,
}

struct Window {
    /// Calls in each recent second: the second in the high half, the count in the low one.
    buckets: [AtomicU64; BUCKETS],
    /// All calls ever, and how many of them are known to be in no bucket. While the difference is
    /// within the limit, nobody adds up the buckets.
    asked: AtomicU64,
    gone: AtomicU64,
}

impl Counters {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, windows: HashMap::new(), totals: HashMap::new() }
    }

    pub(super) fn totals(&mut self, run: &str) -> &Totals {
        let key = self.shared.hasher.hash_one(run);
        self.totals.entry(key).or_insert_with(|| {
            Arc::clone(
                self.shared
                    .totals
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .entry(key)
                    .or_default(),
            )
        })
    }

    /// Counts a call under `key`, unless the last minute already holds `limit` of them.
    pub(super) fn take(&mut self, key: impl Hash, limit: u64, now: Instant) -> bool {
        let second =
            now.saturating_duration_since(*self.shared.epoch.get_or_init(|| now)).as_secs();
        let key = self.shared.hasher.hash_one(key);
        if let Some(window) = self.windows.get(&key) {
            return window.take(second, limit);
        }
        if self.windows.len() >= MAX_CACHED {
            self.windows.clear();
        }
        let Some(window) = self.shared.window(key, second) else { return false };
        self.windows.entry(key).or_insert(window).take(second, limit)
    }
}

impl Shared {
    fn window(&self, key: u64, second: u64) -> Option<Arc<Window>> {
        let mut windows = self.windows.lock().unwrap_or_else(PoisonError::into_inner);
        if windows.len() >= MAX_WINDOWS && !windows.contains_key(&key) {
            windows.retain(|_, window| Arc::strong_count(window) > 1 || window.count(second) > 0);
            if windows.len() >= MAX_WINDOWS {
                return None;
            }
        }
        Some(Arc::clone(windows.entry(key).or_insert_with(|| Arc::new(Window::new()))))
    }
}

impl Window {
    fn new() -> Self {
        let (asked, gone) = Default::default();
        Self { buckets: [const { AtomicU64::new(0) }; BUCKETS], asked, gone }
    }

    fn count(&self, second: u64) -> u64 {
        let oldest = second.saturating_sub(BUCKETS as u64 - 1) << 32;
        let buckets = self.buckets.iter().map(|bucket| bucket.load(Relaxed));
        buckets.map(|bucket| if bucket >= oldest { bucket & u64::from(u32::MAX) } else { 0 }).sum()
    }

    /// Counts first and then looks, so that two workers cannot both take the last place.
    fn take(&self, second: u64, limit: u64) -> bool {
        let Some(bucket) = self.buckets.get((second % BUCKETS as u64) as usize) else {
            return false;
        };
        if bucket.load(Relaxed) >> 32 < second {
            bucket.fetch_max(second << 32, Relaxed);
        }
        bucket.fetch_add(1, Relaxed);
        // In this order, so that `gone` speaks of earlier calls only.
        let gone = self.gone.load(Acquire);
        let asked = self.asked.fetch_add(1, AcqRel) + 1;
        if asked - gone <= limit {
            return true;
        }
        let count = self.count(second);
        self.gone.fetch_max(asked.saturating_sub(count), AcqRel);
        let fits = count <= limit;
        if !fits {
            bucket.fetch_sub(1, Relaxed);
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn workers_share_one_window_that_slides() {
        let shared = Arc::<Shared>::default();
        let [mut one, mut other] = [(); 2].map(|()| Counters::new(Arc::clone(&shared)));
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);

        assert!(one.take("a", 2, at(0)) && other.take("a", 2, at(30)));
        assert!(!one.take("a", 2, at(59)) && !other.take("a", 2, at(60)));
        assert!(one.take("b", 2, at(59)), "another tool has a window of its own");
        assert!(
            one.take("a", 2, at(61)),
            "the first call has left the window, and refusals did not count"
        );
        assert!(!one.take("a", 2, at(62)));
    }
}
