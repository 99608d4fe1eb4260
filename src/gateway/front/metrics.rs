//! `/healthz` and `/metrics`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use http::StatusCode;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde_json::json;

use super::Front;
use super::access::Principal;
use super::refusal::Refused;
use super::worker::Worker;
use crate::engine::Counts;
use crate::gateway::{ServerHealth, ServerState};
use crate::policy::Decision;
use crate::transport::http::headers::JSON;
use crate::transport::http::server::{self, Response};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels<Value, const N: usize> = [(&'static str, Value); N];

/// What the listener itself counts. The engines keep their own counts, which a scrape collects.
pub(super) struct Meters {
    refusals: Family<Labels<u16, 1>, Counter>,
    /// One for each worker, so that no two threads share its lock.
    durations: Family<Labels<usize, 1>, Histogram, fn() -> Histogram>,
}

pub(super) struct Stopwatch(Histogram);

impl Default for Meters {
    fn default() -> Self {
        // From 25 µs to 105 s.
        let durations = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(25e-6, 4.0, 12))) as _,
        );
        Self { refusals: Family::default(), durations }
    }
}

impl Meters {
    pub fn count(&self, refused: &Refused) {
        self.refusals.get_or_create(&[("status", refused.status().as_u16())]).inc();
    }

    pub fn stopwatch(&self, worker: usize) -> Stopwatch {
        Stopwatch(self.durations.get_or_create_owned(&[("worker", worker)]))
    }
}

impl Stopwatch {
    pub fn record(&self, began: Instant) {
        self.0.observe(began.elapsed().as_secs_f64());
    }
}

/// Always 200: a gateway with a broken file or a failed server still serves, and a restart would not help.
/// Names and causes are only for a client with a token.
pub(super) fn health(worker: &Worker, principal: Option<&Principal>) -> Response {
    let (mut health, config) = (worker.front.gateway.health(), &worker.hub.current().config);
    let has_failed = |server: &ServerHealth| server.state == ServerState::Failed;
    let status = if health.reload_error.is_some() || health.servers.iter().any(has_failed) {
        "degraded"
    } else {
        "ok"
    };
    let report = match principal {
        None => {
            let reload_error = health
                .reload_error
                .map(|_| "a changed policy or config is broken; run `ravelin status`");
            json!({ "status": status, "reload_error": reload_error })
        }
        Some(Principal { client, .. }) => {
            health.servers.retain(|server| config.server_for(&client.name, &server.name).is_some());
            // A failure's detail holds a server's stderr, which no rule has judged.
            let servers: Vec<_> = health
                .servers
                .iter()
                .map(|it| json!({ "name": it.name, "state": it.state, "tools": it.tools }))
                .collect();
            json!({
                "status": status,
                "reload_error": health.reload_error,
                "version": env!("CARGO_PKG_VERSION"),
                "mode": health.mode,
                "backend": health.backend,
                "policy": health.policy,
                "policy_digest": health.policy_digest,
                "servers": servers,
            })
        }
    };
    server::respond(StatusCode::OK, JSON, format!("{report}\n"))
}

pub(super) async fn scrape(front: &Front, principal: &Principal) -> Response {
    let of_worker = async |worker: Rc<Worker>| {
        (worker.hub.with_engine(|engine, _| engine.counts().clone()), worker.sessions.open_calls())
    };
    let (counts, open_calls): (Vec<_>, Vec<_>) = front.ask_all(of_worker).await.into_iter().unzip();
    let mut registry = Registry::with_prefix("ravelin");
    register_verdicts(&mut registry, &counts);
    registry.register(
        "http_refusals",
        "Requests that the listener turned away",
        front.meters.refusals.clone(),
    );
    registry.register(
        "request_duration_seconds",
        "From a POST's body to its answer",
        front.meters.durations.clone(),
    );

    let (health, config) = (front.gateway.health(), &front.gateway.current().config);
    let failed = Family::<Labels<String, 1>, Gauge>::default();
    for server in health
        .servers
        .iter()
        .filter(|it| config.server_for(&principal.client.name, &it.name).is_some())
    {
        failed
            .get_or_create(&[("server", server.name.clone())])
            .set((server.state == ServerState::Failed).into());
    }
    registry.register("server_failed", "1 while a server cannot be started or reached", failed);
    for (name, help, value) in [
        ("connections", "Open client connections", front.connections.count()),
        ("sessions", "Open sessions", front.sessions.count()),
        ("open_requests", "Requests that await their answer", open_calls.iter().sum()),
        (
            "reload_error",
            "1 while a changed policy or config is broken",
            health.reload_error.is_some().into(),
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value as u64));
    }
    let mut text = String::new();
    match prometheus_client::encoding::text::encode(&mut text, &registry) {
        Ok(()) => server::respond(StatusCode::OK, OPEN_METRICS, text),
        Err(_) => Refused::Unavailable.response(None),
    }
}

fn register_verdicts(registry: &mut Registry, workers: &[Counts]) {
    let calls = Family::<Labels<&str, 1>, Counter>::default();
    let findings = Family::<Labels<&str, 2>, Counter>::default();
    let overruns = Counter::<u64>::default();
    for counts in workers {
        for verdict in [Decision::Allow, Decision::RequireApproval, Decision::Deny] {
            calls.get_or_create(&[("verdict", verdict.name())]).inc_by(counts.calls(verdict));
        }
        for (rule, action, count) in counts.findings() {
            findings
                .get_or_create(&[("rule", rule.name()), ("verdict", action.name())])
                .inc_by(count);
        }
        overruns.inc_by(counts.overruns);
    }
    registry.register("calls", "Tool calls, by verdict", calls);
    registry.register("verdicts", "What each rule has found, by what was done about it", findings);
    registry.register(
        "budget_overruns",
        "Messages that were not judged within the budget",
        overruns,
    );
    registry.register(
        "judging_duration_seconds",
        "From a complete frame to its verdict",
        JudgingTimes::of(workers),
    );
}

/// The engines' histograms, added up.
#[derive(Debug, Default)]
struct JudgingTimes {
    sum: f64,
    buckets: Vec<(f64, u64)>,
}

impl JudgingTimes {
    fn of(workers: &[Counts]) -> Self {
        // The encoder writes the largest number as `+Inf`.
        let empty = |(bound, _): (Option<Duration>, _)| {
            (bound.map_or(f64::MAX, |bound| bound.as_secs_f64()), 0)
        };
        let mut total = Self { sum: 0.0, buckets: Counts::default().times().map(empty).collect() };
        for counts in workers {
            total.sum += counts.time.as_secs_f64();
            total
                .buckets
                .iter_mut()
                .zip(counts.times())
                .for_each(|(bucket, (_, count))| bucket.1 += count);
        }
        total
    }
}

impl EncodeMetric for JudgingTimes {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> std::fmt::Result {
        let count = self.buckets.iter().map(|(_, count)| count).sum();
        encoder.encode_histogram::<NoLabelSet>(self.sum, count, &self.buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
