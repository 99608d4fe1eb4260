//! Giving back the memory that a large message needed.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Sleep, sleep};

/// What a buffer shrinks back to.
pub(super) const RESTING_BYTES: usize = 32 << 10;

/// Long enough that a run of large messages reuses one buffer.
const KEPT_FOR: Duration = Duration::from_secs(1);

/// A timer that runs only while a buffer is oversized.
#[derive(Default)]
pub(super) struct Slack(Option<Pin<Box<Sleep>>>);

impl Slack {
    /// Waits for `next`, or gives `None` when it is time to shrink instead.
    pub async fn before_shrinking<T>(
        &mut self,
        oversized: bool,
        next: impl Future<Output = T>,
    ) -> Option<T> {
        let mut next = pin!(next);
        if !oversized {
            return Some(next.await);
        }
        let timer = self.0.get_or_insert_with(|| Box::pin(sleep(KEPT_FOR)));
        let outcome = poll_fn(|cx| match next.as_mut().poll(cx) {
            Poll::Ready(value) => Poll::Ready(Some(value)),
            Poll::Pending => timer.as_mut().poll(cx).map(|()| None),
        })
        .await;
        if outcome.is_none() {
            self.0 = None;
        }
        outcome
    }
}
