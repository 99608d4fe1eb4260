//! One request to a collector, and what OTLP/HTTP makes of its answer.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use crate::audit;
use crate::transport::http::client::{ClientError, Endpoint};
use crate::transport::http::headers::JSON;

const LOGS_PATH: &str = "/v1/logs";
/// The first that is set counts.
const HEADER_VARIABLES: [&str; 2] =
    ["OTEL_EXPORTER_OTLP_LOGS_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"];
const MAX_REPLY_BYTES: usize = 64 << 10;

pub(super) struct Collector {
    endpoint: Endpoint,
    headers: HeaderMap,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}. Run `ravelin audit verify`")]
    Trail(#[from] audit::Error),
    #[error("{0}. The records will be sent again")]
    Unreachable(#[from] ClientError),
    #[error("it answered {0}. The records will be sent again")]
    Busy(StatusCode, Option<Duration>),
    #[error(
        "it answered {0}, so those records are only in the trail. Check `audit.otlp.endpoint` and OTEL_EXPORTER_OTLP_HEADERS"
    )]
    Refused(StatusCode),
    #[error("it rejected {0} records, which are only in the trail. Its log should say why")]
    PartlyRefused(u64),
}

impl Collector {
    pub fn new(base: &Url) -> Result<Self, ClientError> {
        let mut lists = HEADER_VARIABLES.into_iter().filter_map(|name| std::env::var(name).ok());
        let mut headers = headers(&lists.find(|list| !list.is_empty()).unwrap_or_default());
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        Ok(Self { endpoint: Endpoint::new(&logs_url(base))?, headers })
    }

    pub async fn send(&self, batch: Bytes) -> Result<(), Failure> {
        outcome(&self.endpoint.fetch(Method::POST, &self.headers, batch, MAX_REPLY_BYTES).await?)
    }
}

impl Failure {
    /// After any other failure, OTLP forbids sending the batch again.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Busy(..))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Busy(_, wait) = self { *wait } else { None }
    }
}

/// The path for logs goes below a collector's base address, unless it is already there.
fn logs_url(base: &Url) -> Url {
    let mut url = base.clone();
    let path = base.path().trim_end_matches('/').trim_end_matches(LOGS_PATH);
    url.set_path(&format!("{path}{LOGS_PATH}"));
    url
}

/// Reads OpenTelemetry's `name=value,name=value`, in which values are percent-encoded.
fn headers(list: &str) -> HeaderMap {
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value =
            HeaderValue::from_bytes(&percent_decode_str(value.trim()).collect::<Vec<_>>()).ok()?;
        Some((name.trim().parse::<HeaderName>().ok()?, value))
    };
    list.split(',').filter_map(header).collect()
}

fn outcome(answer: &Response<Bytes>) -> Result<(), Failure> {
    match answer.status().as_u16() {
        200..=299 => rejected(answer.body()).map(Failure::PartlyRefused).map_or(Ok(()), Err),
        429 | 502..=504 => {
            let wait = answer.headers().get(RETRY_AFTER);
            let seconds = wait.and_then(|wait| wait.to_str().ok()?.parse().ok());
            Err(Failure::Busy(answer.status(), seconds.map(Duration::from_secs)))
        }
        _ => Err(Failure::Refused(answer.status())),
    }
}

/// How many records a partial success left out. A 64-bit integer may come as a string or a number.
fn rejected(reply: &[u8]) -> Option<u64> {
    let reply: Value = serde_json::from_slice(reply).ok()?;
    let count = reply.pointer("/partialSuccess/rejectedLogRecords")?;
    count.as_u64().or_else(|| count.as_str()?.parse().ok()).filter(|count| *count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_go_below_the_base_address() {
        for (base, path) in [
            ("", "/v1/logs"),
            ("/otlp", "/otlp/v1/logs"),
            ("/otlp/", "/otlp/v1/logs"),
            ("/otlp/v1/logs", "/otlp/v1/logs"),
        ] {
            let base = format!("https://collector.example{base}").parse().unwrap();
            assert_eq!(logs_url(&base).path(), path);
        }
    }

    #[test]
    fn only_a_busy_collector_is_tried_again_and_only_when_it_says() {
        let failure = |status: u16, body: &'static str| {
            let answer = Response::builder().status(status).header(RETRY_AFTER, 90);
            outcome(&answer.body(body.into()).unwrap()).err()
        };
        let busy = failure(429, "").unwrap();
        assert!(busy.is_passing() && busy.retry_after() == Some(Duration::from_secs(90)));
        assert!(!failure(500, "").unwrap().is_passing());
        let partial = failure(200, r#"{"partialSuccess":{"rejectedLogRecords":"3"}}"#).unwrap();
        assert!(!partial.is_passing() && partial.to_string().contains("rejected 3"));
        assert!(failure(200, r#"{"partialSuccess":{}}"#).is_none());
    }
}
