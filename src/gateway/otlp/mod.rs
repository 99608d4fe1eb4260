//! Sending decisions to an OpenTelemetry collector, as log records over OTLP/HTTP.
//!
//! A thread of its own reads the records back from the trail. So a call never waits for the
//! collector, and while that is away the trail is the queue.

mod logs;

use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::percent_decode_str;
use tokio::sync::watch;
use url::Url;

use crate::audit::{Follower, Recorder};
use crate::policy::Policy;
use crate::runtime::{self, Backend};
use crate::transport::http::client::Endpoint;

/// Dropping it sends what is left, for at most [`LAST_CALL`]. Drop the writers first.
pub struct Exporter {
    closing: watch::Sender<()>,
    /// Disconnects when the thread has ended.
    ended: Mutex<mpsc::Receiver<()>>,
}

/// Starts exporting this process's records, if the policy names a collector.
pub fn start(recorder: &Recorder, policy: &Policy) -> Option<Exporter> {
    let url = logs_url(policy.audit.otlp.as_ref()?.endpoint.clone());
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

/// A collector's base address stands for its path for logs, as in every OpenTelemetry SDK.
fn logs_url(mut url: Url) -> Url {
    if url.path() == "/" {
        url.set_path("/v1/logs");
    }
    url
}

async fn export(url: &Url, mut follower: Follower, mut closed: watch::Receiver<()>) {
    let endpoint = match Endpoint::new(url) {
        Ok(endpoint) => endpoint,
        Err(error) => return tracing::warn!("cannot export to the OTLP collector: {error}"),
    };
    let headers = headers(&std::env::var("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default());
    let (mut unsent, mut pause) = (None, INTERVAL);
    loop {
        let closing = tokio::time::timeout(pause, closed.changed()).await.is_ok();
        match drain(&endpoint, &headers, &mut follower, &mut unsent).await {
            Ok(()) => pause = INTERVAL,
            Err(cause) => {
                if pause == INTERVAL {
                    tracing::warn!(
                        "cannot export to the OTLP collector, and will try again: {cause}"
                    );
                }
                pause = (2 * pause).min(MAX_PAUSE);
            }
        }
        if closing {
            return;
        }
    }
}

/// Sends batches until none is left. One that is worth sending again stays in `unsent`.
async fn drain(
    endpoint: &Endpoint,
    headers: &HeaderMap,
    follower: &mut Follower,
    unsent: &mut Option<Bytes>,
) -> Result<(), Box<dyn std::error::Error>> {
    loop {
        let body = match unsent {
            Some(body) => body.clone(),
            None => match follower.take(BATCH)?.as_slice() {
                [] => return Ok(()),
                records => unsent.insert(logs::request(records).to_string().into()).clone(),
            },
        };
        let status = endpoint.fetch(Method::POST, headers, body, MAX_REPLY).await?.status();
        // The statuses that OTLP calls retryable. After any other, the batch must not be sent again.
        if !matches!(status.as_u16(), 429 | 502..=504) {
            *unsent = None;
        }
        if !status.is_success() {
            return Err(format!("it answered {status}").into());
        }
    }
}

/// Reads OpenTelemetry's `name=value,name=value`, in which values are percent-encoded.
fn headers(list: &str) -> HeaderMap {
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value =
            HeaderValue::from_bytes(&percent_decode_str(value.trim()).collect::<Vec<_>>()).ok()?;
        Some((name.trim().parse::<HeaderName>().ok()?, value))
    };
    let mut headers: HeaderMap = list.split(',').filter_map(header).collect();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers
}

const INTERVAL: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
const LAST_CALL: Duration = Duration::from_secs(2);
/// Records of each chain in one request.
const BATCH: usize = 512;
const MAX_REPLY: usize = 64 << 10;
