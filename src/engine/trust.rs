//! A local snapshot that says which servers are trusted.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::policy::ServerTrust;

/// How far ahead of this machine's clock an entry may be dated.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, Deserialize)]
pub struct Snapshot {
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Entry {
    #[serde(flatten)]
    pub server: Claim,
    pub status: Option<String>,
    pub score: Option<f64>,
    pub updated_at: Option<String>,
}

/// What is known or said of a server. An empty member counts as absent.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Claim {
    pub server_id: Option<String>,
    pub server_name: Option<String>,
    pub publisher: Option<String>,
    pub endpoint: Option<String>,
}

/// What an entry must meet besides being trusted. Each is unset by default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demands<'a> {
    pub min_score: Option<f64>,
    pub max_age: Option<Duration>,
    pub publishers: Option<&'a [String]>,
}

/// Each way in which trust can fail.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Distrust {
    #[error("the trust snapshot cannot be read ({0})")]
    SnapshotMissing(String),
    #[error("the trust snapshot is not valid ({0})")]
    SnapshotBroken(String),
    #[error("the trust snapshot has no entry for the server")]
    UnknownServer,
    #[error("the server's status in the trust snapshot is not `trusted`")]
    NotTrusted,
    #[error("the server's endpoint differs from the one in the trust snapshot")]
    EndpointDiffers,
    #[error("the server's publisher differs from the one in the trust snapshot")]
    PublisherDiffers,
    #[error("the server's publisher is not among the policy's `publishers`")]
    PublisherNotAllowed,
    #[error(
        "the server's entry in the trust snapshot is older than `max_age`, or has no usable date"
    )]
    Stale,
    #[error("the server's score in the trust snapshot is missing or below the `min_score` of {0}")]
    LowScore(f64),
}

impl<'a> Demands<'a> {
    pub fn of(settings: &'a ServerTrust) -> Self {
        let publishers = settings.publishers.as_ref().map(|publishers| &publishers[..]);
        Self { min_score: settings.min_score, max_age: settings.max_age, publishers }
    }
}

impl Distrust {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::SnapshotMissing(_) => "snapshot_missing",
            Self::SnapshotBroken(_) => "snapshot_invalid",
            Self::UnknownServer => "unknown_server",
            Self::NotTrusted => "status_not_trusted",
            Self::EndpointDiffers => "endpoint_mismatch",
            Self::PublisherDiffers => "publisher_mismatch",
            Self::PublisherNotAllowed => "publisher_not_allowed",
            Self::Stale => "stale_entry",
            Self::LowScore(_) => "low_score",
        }
    }
}

impl Snapshot {
    pub fn parse(text: &str) -> Result<Self, Distrust> {
        let broken = |cause: String| Distrust::SnapshotBroken(cause);
        let snapshot: Self =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
                let hint = if error.is_syntax() {
                    "; JSON has no comments or trailing commas"
                } else {
                    ""
                };
                broken(format!("{error}{hint}"))
            })?;
        let out_of_range =
            |entry: &Entry| entry.score.is_some_and(|score| !(0.0..=1.0).contains(&score));
        match snapshot.entries.iter().position(out_of_range) {
            Some(position) => {
                Err(broken(format!("the score of entry {} is not between 0 and 1", position + 1)))
            }
            None => Ok(snapshot),
        }
    }

    /// The entries for a server: those with its id, or, if there are none, those with its name
    /// whose id does not say that they are about another server.
    pub fn entries<'s>(&'s self, claim: &'s Claim) -> impl Iterator<Item = &'s Entry> {
        let by_id = |entry: &Entry| same(&entry.server.server_id, &claim.server_id);
        let any_by_id = self.entries.iter().any(by_id);
        let by_name = move |Entry { server, .. }: &Entry| match given(&claim.server_id) {
            Some(_) => {
                given(&server.server_id).is_none() && same(&server.server_name, &claim.server_name)
            }
            None => {
                same(&server.server_name, &claim.server_name)
                    || same(&server.server_id, &claim.server_name)
            }
        };
        self.entries
            .iter()
            .filter(move |entry| if any_by_id { by_id(entry) } else { by_name(entry) })
    }

    /// Every reason not to trust the server. Where it has several entries, all must vouch for it.
    pub fn objections(
        &self,
        claim: &Claim,
        demands: Demands<'_>,
        now: SystemTime,
    ) -> Vec<Distrust> {
        let mut entries = self.entries(claim).peekable();
        if entries.peek().is_none() {
            return vec![Distrust::UnknownServer];
        }
        entries.flat_map(|entry| entry.objections(claim, demands, now)).collect()
    }
}

impl Entry {
    fn objections(
        &self,
        claim: &Claim,
        demands: Demands<'_>,
        now: SystemTime,
    ) -> impl Iterator<Item = Distrust> {
        let listed = &self.server;
        let trusted =
            given(&self.status).is_some_and(|status| status.eq_ignore_ascii_case("trusted"));
        let endpoint_differs = given(&listed.endpoint).is_some_and(|listed| {
            given(&claim.endpoint).is_none_or(|claimed| !same_endpoint(listed, claimed))
        });
        let publisher_differs = given(&claim.publisher).and(given(&listed.publisher)).is_some()
            && !same(&listed.publisher, &claim.publisher);
        let is_allowed = |allowed: &String| {
            given(&listed.publisher).is_some_and(|name| name.eq_ignore_ascii_case(allowed))
        };
        let stale =
            demands.max_age.is_some_and(|max_age| self.age(now).is_none_or(|age| age > max_age));
        let low =
            demands.min_score.filter(|min_score| self.score.is_none_or(|score| score < *min_score));
        [
            (!trusted).then_some(Distrust::NotTrusted),
            endpoint_differs.then_some(Distrust::EndpointDiffers),
            publisher_differs.then_some(Distrust::PublisherDiffers),
            demands
                .publishers
                .filter(|allowed| !allowed.iter().any(is_allowed))
                .map(|_| Distrust::PublisherNotAllowed),
            stale.then_some(Distrust::Stale),
            low.map(Distrust::LowScore),
        ]
        .into_iter()
        .flatten()
    }

    fn age(&self, now: SystemTime) -> Option<Duration> {
        let text = given(&self.updated_at)?;
        let updated =
            text.parse::<Timestamp>().or_else(|_| format!("{text}T00:00:00Z").parse()).ok()?;
        match now.duration_since(updated.try_into().ok()?) {
            Ok(age) => Some(age),
            Err(ahead) => (ahead.duration() <= MAX_CLOCK_SKEW).then_some(Duration::ZERO),
        }
    }
}

fn given(member: &Option<String>) -> Option<&str> {
    member.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn same(one: &Option<String>, other: &Option<String>) -> bool {
    given(one).zip(given(other)).is_some_and(|(one, other)| one.eq_ignore_ascii_case(other))
}

/// URLs are compared as parsed, less a slash at the end. Commands are compared as written.
fn same_endpoint(one: &str, other: &str) -> bool {
    let normal =
        |endpoint: &str| Url::parse(endpoint).map_or_else(|_| endpoint.to_owned(), String::from);
    normal(one).trim_end_matches('/') == normal(other).trim_end_matches('/')
}
