//! Sending decisions to an OpenTelemetry collector, as log records over OTLP/HTTP.
//!
//! A thread of its own reads the records back from the trail. So a call never waits for the
//! collector, and while that is away the trail is the queue.

mod collector;
mod logs;

use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use url::Url;

use self::collector::{Collector, Failure};
use crate::audit::{Follower, Recorder};
use crate::policy::Policy;
use crate::runtime::{self, Backend};

/// Dropping it sends what is left, for at most [`LAST_CALL`]. Drop the writers first.
pub struct Exporter {
    closing: watch::Sender<()>,
    /// Disconnects when the thread has ended.
    ended: Mutex<mpsc::Receiver<()>>,
}

/// Starts exporting this process's records, if the policy names a collector.
pub fn start(recorder: &Recorder, policy: &Policy) -> Option<Exporter> {
    let url = policy.audit.otlp.as_ref()?.endpoint.clone();
    let follower = Follower::new(recorder.clone());
    let ((closing, closed), (running, ended)) = (watch::channel(()), mpsc::channel());
    let started = thread::Builder::new().name("otlp".into()).spawn(move || {
        let _running = running;
        if let Err(error) = runtime::block_on(Backend::Poll, export(&url, follower, closed)) {
            tracing::warn!("the OTLP exporter has stopped: {error}");
        }
    });
    started.inspect_err(|error| tracing::warn!("cannot start the OTLP exporter: {error}")).ok()?;
    Some(Exporter { closing, ended: Mutex::new(ended) })
}

impl Drop for Exporter {
    fn drop(&mut self) {
        self.closing.send_replace(());
        let _ = super::lock(&self.ended).recv_timeout(LAST_CALL);
    }
}

async fn export(url: &Url, mut follower: Follower, mut closed: watch::Receiver<()>) {
    let collector = match Collector::new(url) {
        Ok(collector) => collector,
        Err(error) => return tracing::warn!("cannot export to `audit.otlp.endpoint`: {error}"),
    };
    let (mut unsent, mut failures, mut pause) = (None, 0, INTERVAL);
    loop {
        let closing = tokio::time::timeout(pause, closed.changed()).await.is_ok();
        match drain(&collector, &mut follower, &mut unsent).await {
            Ok(()) => (failures, pause) = (0, INTERVAL),
            Err(failure) => {
                if failures == 0 {
                    tracing::warn!("cannot export to the OTLP collector: {failure}");
                }
                failures += 1;
                pause = backoff(failures).max(failure.retry_after().unwrap_or_default());
            }
        }
        if closing {
            return;
        }
    }
}

/// Sends batches until none is left. One that is worth sending again stays in `unsent`.
async fn drain(
    collector: &Collector,
    follower: &mut Follower,
    unsent: &mut Option<Bytes>,
) -> Result<(), Failure> {
    loop {
        let batch = match unsent.take() {
            Some(batch) => batch,
            None => match follower.take(BATCH)?.as_slice() {
                [] => return Ok(()),
                records => logs::request(records).to_string().into(),
            },
        };
        let sent = collector.send(batch.clone()).await;
        *unsent = sent.as_ref().is_err_and(Failure::is_passing).then_some(batch);
        sent?;
    }
}

/// It doubles, and is up to half shorter at random, so that gateways do not all come back at once.
fn backoff(failures: u32) -> Duration {
    let longest = INTERVAL.saturating_mul(2_u32.saturating_pow(failures)).min(MAX_PAUSE);
    let chance = f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX);
    longest.mul_f64(1.0 - chance / 2.0)
}

const INTERVAL: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
const LAST_CALL: Duration = Duration::from_secs(2);
/// Records of each chain in one request.
const BATCH: usize = 512;
