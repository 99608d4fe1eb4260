//! Turning entries into lines.
//!
//! A record opens with what stays the same from call to call. That part is rendered and hashed
//! once, and only copied afterwards.

use std::hash::BuildHasher;
use std::io::Write;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};
use jiff::Timestamp;
use serde::Serialize;
use sha2::{Digest as _, Sha256};

use super::arguments;
use crate::audit::record::Reason;
use crate::audit::segment::{HASH_MEMBER, Link};
use crate::detect;
use crate::engine::Scope;
use crate::engine::journal::{Digest, Entry, Inspection, Kind, Outcome, RecordId};
use crate::policy::{Decision, Effect, Mode};

/// The start of a line, and a hasher that has seen it.
pub(super) struct Opening {
    text: Vec<u8>,
    hasher: Sha256,
}

impl Opening {
    pub fn of_gap() -> Self {
        Self::new(
            br#"{"kind":"gap","verdict":"deny","outcome":"refused","inspection":"failed","#
                .to_vec(),
        )
    }

    pub fn of_change() -> Self {
        Self::new(
            br#"{"kind":"change","verdict":"allow","outcome":"decided","inspection":"not_inspected","#
                .to_vec(),
        )
    }

    fn new(text: Vec<u8>) -> Self {
        Self { hasher: Sha256::new_with_prefix(&text), text }
    }
}

/// The openings under one policy.
#[derive(Default)]
pub(super) struct Openings {
    hasher: DefaultHashBuilder,
    known: HashTable<Known>,
}

struct Known {
    hash: u64,
    states: States,
    /// Held so that the next record can be matched by address.
    parties: [Option<Arc<str>>; 5],
    subject: [Box<str>; 5],
    opening: Opening,
}

type States = (Kind, Option<Effect>, Mode, Decision, Outcome, Inspection);

impl Openings {
    pub fn get(&mut self, scope: &Scope<'_>, entry: &Entry<'_>) -> &Opening {
        if self.known.len() >= MAX_OPENINGS {
            self.known.clear();
        }
        let (states, parties, subject) =
            (states(scope, entry), parties(scope, entry), subject(scope, entry));
        let [session, _, _, tool, _] = subject;
        let hash = self.hasher.hash_one((session, &scope.server.name, tool, entry.kind));
        let is_it = |known: &Known| {
            let same_party = |(known, party): (&Option<Arc<str>>, Option<&Arc<str>>)| {
                known.as_ref().map(Arc::as_ptr) == party.map(Arc::as_ptr) || known.as_ref() == party
            };
            known.states == states
                && known.parties.iter().zip(parties).all(same_party)
                && known.subject.iter().zip(subject).all(|(known, name)| {
                    known.len() == name.len() && (name.is_empty() || **known == *name)
                })
        };
        let render = || Known {
            hash,
            states,
            parties: parties.map(Option::<&_>::cloned),
            subject: subject.map(Box::from),
            opening: Self::render(scope, entry),
        };
        &self.known.entry(hash, is_it, |known| known.hash).or_insert_with(render).into_mut().opening
    }

    /// Whether so many are kept that most must be those of sessions that have ended.
    pub fn is_crowded(&self) -> bool {
        self.known.len() > MAX_OPENINGS / 8
    }

    pub fn render(scope: &Scope<'_>, entry: &Entry<'_>) -> Opening {
        let (kind, effect, mode, verdict, outcome, inspection) = states(scope, entry);
        let mut text = b"{".to_vec();
        member(&mut text, "kind", &kind);
        let [client, client_id, server, server_id, server_version] =
            parties(scope, entry).map(|name| name.map_or("", |name| head_of(name, MAX_READ_NAME)));
        let [session, job, method, tool, definition] = subject(scope, entry);
        let names = [
            ("client", client),
            ("client_id", client_id),
            ("session", session),
            ("job", job),
            ("server", server),
            ("server_id", server_id),
            ("server_version", server_version),
            ("method", method),
            ("tool", tool),
            ("definition", definition),
            ("policy", &scope.policy.digest),
        ];
        for (key, name) in names.into_iter().filter(|(_, name)| !name.is_empty()) {
            // Peers choose several of these. Masked first, since half a secret is not recognised.
            member(&mut text, key, &head_of(&detect::mask(name), MAX_NAME));
        }
        if let Some(effect) = effect {
            member(&mut text, "effect", &effect);
        }
        member(&mut text, "mode", &mode);
        member(&mut text, "verdict", &verdict);
        member(&mut text, "outcome", &outcome);
        member(&mut text, "inspection", &inspection);
        Opening::new(text)
    }
}

fn states(scope: &Scope<'_>, entry: &Entry<'_>) -> States {
    (entry.kind, entry.effect, scope.policy.mode, entry.verdict, entry.outcome, entry.inspection)
}

/// Here and in [`subject`], a result leaves out the details that its request's record has.
#[inline]
fn parties<'a>(scope: &Scope<'a>, entry: &Entry<'_>) -> [Option<&'a Arc<str>>; 5] {
    let (client, server) = (scope.client, scope.server);
    let detail = |name: Option<&'a Arc<str>>| name.filter(|_| entry.request.is_none());
    [
        Some(&client.name),
        detail(Some(&client.id)),
        Some(&server.name),
        detail(Some(&server.identity)),
        detail(server.version.as_ref()),
    ]
}

#[inline]
fn subject<'a>(scope: &Scope<'a>, entry: &Entry<'a>) -> [&'a str; 5] {
    let definition = entry.definition.filter(|_| entry.request.is_none());
    [Some(scope.session), scope.job, Some(entry.method), entry.tool, definition]
        .map(|name| head_of(name.unwrap_or_default(), MAX_READ_NAME))
}

#[inline]
fn head_of(text: &str, limit: usize) -> &str {
    text.split_at(text.floor_char_boundary(limit)).0
}

/// The lines that wait for the next commit.
#[derive(Default)]
pub(super) struct Batch {
    pub bytes: Vec<u8>,
    /// The last second that was stamped, and its text.
    second: Option<(i64, Vec<u8>)>,
}

impl Batch {
    /// Appends the record `id`, which follows `previous`. `details` appends members, each with its comma.
    pub fn push(
        &mut self,
        opening: &Opening,
        (id, time): (RecordId, Timestamp),
        previous: Link,
        details: impl FnOnce(&mut Vec<u8>),
    ) -> Link {
        self.bytes.extend_from_slice(&opening.text);
        let start = self.bytes.len();
        details(&mut self.bytes);
        self.stamp(time);
        let out = &mut self.bytes;
        out.extend_from_slice(br#"Z","id":"#);
        record_id(out, id);
        let hash = previous.next_hash(opening.hasher.clone().chain_update(out.split_at(start).1));
        out.extend_from_slice(HASH_MEMBER);
        hex(out, &hash);
        out.extend_from_slice(b"\"}\n");
        Link { id, hash }
    }

    fn stamp(&mut self, time: Timestamp) {
        let (second, text) = self.second.get_or_insert_with(|| (i64::MIN, Vec::new()));
        if std::mem::replace(second, time.as_second()) != time.as_second() {
            text.clear();
            let _ = write!(text, r#""time":"{}."#, time.strftime("%Y-%m-%dT%H:%M:%S"));
        }
        self.bytes.extend_from_slice(text);
        // The leading 1 keeps the zeros, and is left out.
        let mut digits = itoa::Buffer::new();
        self.bytes.extend_from_slice(
            digits.format(1_000_000 + time.subsec_microsecond().abs()).as_bytes().split_at(1).1,
        );
    }
}

/// Appends the members that differ from record to record.
pub(super) fn details(out: &mut Vec<u8>, scope: &Scope<'_>, entry: &Entry<'_>) {
    if !entry.findings.is_empty() {
        let mut findings: Vec<_> = entry.findings.iter().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.action));
        member(
            out,
            "rules",
            &findings.into_iter().take(MAX_REASONS).map(Reason::from).collect::<Vec<_>>(),
        );
        if entry.findings.len() > MAX_REASONS {
            member(out, "rules_omitted", &(entry.findings.len() - MAX_REASONS));
        }
    }
    if !entry.not_inspected.is_empty() {
        member(out, "not_inspected", &entry.not_inspected);
    }
    if let Some(given) = entry.arguments {
        arguments::write(given.masked, scope.policy.audit.record_arguments, out);
        digest(out, br#""arguments_digest":"hmac:"#, &given.digest);
    }
    if let Some(result) = entry.result {
        number(out, br#""result_bytes":"#, result.bytes as u64);
        digest(out, br#""result_digest":"blake3:"#, &result.digest);
    }
    if let Some(request) = entry.request {
        out.extend_from_slice(br#""request":"#);
        record_id(out, request);
        out.push(b',');
    }
    for (key, value) in [("approval", entry.approval), ("approver", entry.approver)] {
        if let Some(value) = value {
            member(out, key, &value);
        }
    }
    number(out, br#""evaluation_ns":"#, entry.evaluation.as_nanos().try_into().unwrap_or(u64::MAX));
}

pub(super) fn member(out: &mut Vec<u8>, key: &str, value: &impl Serialize) {
    // Writing to a vector cannot fail, and neither can serializing these values.
    let _ = write!(out, r#""{key}":"#);
    let _ = serde_json::to_writer(&mut *out, value);
    out.push(b',');
}

fn number<const N: usize>(out: &mut Vec<u8>, key: &[u8; N], value: u64) {
    out.extend_from_slice(key);
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    out.push(b',');
}

fn digest<const N: usize>(out: &mut Vec<u8>, key: &[u8; N], value: &Digest) {
    out.extend_from_slice(key);
    hex(out, value);
    out.extend_from_slice(b"\",");
}

fn record_id(out: &mut Vec<u8>, id: RecordId) {
    out.push(b'"');
    out.extend_from_slice(id.chain.digits());
    out.push(b'-');
    out.extend_from_slice(itoa::Buffer::new().format(id.number).as_bytes());
    out.push(b'"');
}

#[inline]
fn hex(out: &mut Vec<u8>, digest: &Digest) {
    out.extend_from_slice(const_hex::Buffer::<32>::new().format(digest).as_bytes());
}

/// Names longer than this are recorded by their start.
const MAX_NAME: usize = 256;
/// How much of a name is searched for secrets.
const MAX_READ_NAME: usize = 8 * MAX_NAME;
/// Findings in one record, the strictest first. The rest are counted.
const MAX_REASONS: usize = 256;
/// At about a kilobyte each. Past this all are forgotten, and rendered again as they are needed.
const MAX_OPENINGS: usize = 2048;
