//! The one pass of the detector over a message, whose hits all the text rules share.

use std::ops::Range;

use super::budget::{Budget, Overrun};
use super::journal::Payload;
use super::texts::{Form, Text, arguments, each_text};
use crate::detect::{self, Detector, Wanted};
use crate::frame::Json;
use crate::mcp::{Message, Method};
use crate::policy::Policy;

/// What looking at a string costs beyond its bytes.
const TEXT_COST: usize = 32;
/// Bytes that are digested between two looks at the budget.
const DIGEST_STEP: usize = 256 << 10;
/// Larger arguments are digested here, and only that digest is keyed.
const LARGE_ARGUMENTS: usize = 16 << 10;
/// Findings that a reused sweep keeps room for.
const KEPT_CAPACITY: usize = 1 << 10;

/// All the work on a message that grows with its size and needs no state. A large message has it
/// done on another thread, and handed back in [`Scope`](super::Scope).
#[derive(Debug, Default)]
pub struct Sweep {
    hits: Vec<Stored>,
    found: Vec<detect::Finding>,
    /// The size and digest of a reply's result or error, or of a request's large arguments.
    pub(super) payload: Option<Payload>,
}

#[derive(Debug)]
struct Stored {
    node: usize,
    key: Option<usize>,
    form: Form,
    found: Range<usize>,
    named: usize,
}

/// A string in which the detector found something.
#[derive(Clone, Copy)]
pub(super) struct Hit<'a> {
    pub(super) text: Text<'a>,
    pub(super) found: &'a [detect::Finding],
    /// The last of `found`, or none: a secret that only its key gives away.
    pub(super) named: &'a [detect::Finding],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sender {
    Client,
    Server,
}

impl Sweep {
    pub fn of(policy: &Policy, message: Message<'_>) -> Self {
        // A reply does not say who sent it, so it gets what either side's rules need.
        let from_server = Sender::Server.wanted(policy).when(!message.method().is_from_client());
        let wanted = Sender::Client.wanted(policy) | from_server;
        let mut sweep = Self::default();
        // With nothing to stop it, the pass is complete.
        let _ = sweep.fill(&mut Detector::default(), message, wanted, &|_| Ok(()));
        sweep
    }

    /// Sweeps on this thread, inside the budget.
    pub(super) fn redo(
        &mut self,
        detector: &mut Detector,
        message: Message<'_>,
        wanted: Wanted,
        budget: &Budget<'_>,
    ) -> Result<(), Overrun> {
        self.hits.clear();
        self.found.clear();
        self.hits.shrink_to(KEPT_CAPACITY);
        self.found.shrink_to(KEPT_CAPACITY);
        self.payload = None;
        self.fill(detector, message, wanted, &|work| budget.spend(work))
    }

    fn fill(
        &mut self,
        detector: &mut Detector,
        message: Message<'_>,
        wanted: Wanted,
        spend: &impl Fn(usize) -> Result<(), Overrun>,
    ) -> Result<(), Overrun> {
        let digested = if message.is_reply() {
            message.body()
        } else {
            arguments(message).filter(|all| all.raw().len() > LARGE_ARGUMENTS)
        };
        self.payload = digested.map(|value| payload(value.raw(), spend)).transpose()?;
        let has_rows = message.root().extent().len() > CleanKeys::LEAST_NODES;
        let mut clean_keys = has_rows.then(CleanKeys::default);
        each_text(message, &mut |text| {
            let bare = text.node.as_str().filter(|_| text.key.is_none());
            let slot = bare.zip(clean_keys.as_mut()).map(|(key, clean)| (key, clean.slot(key)));
            if slot.as_ref().is_some_and(|(key, clean)| *key == **clean) {
                return spend(TEXT_COST);
            }
            let (content, first) = (text.content(), self.found.len());
            if !detector
                .inspect_while(&content, wanted, &mut self.found, || spend(usize::MAX).is_ok())
            {
                return Err(Overrun);
            }
            let named = self.found.len();
            if text.key.is_some() {
                detector.inspect_member(text.key_name(), &content, &mut self.found);
            }
            if self.found.len() > first {
                let (node, key) = (text.node.index(), text.key.map(Json::index));
                self.hits.push(Stored {
                    node,
                    key,
                    form: text.form,
                    found: first..self.found.len(),
                    named,
                });
            } else if let Some((key, clean)) =
                slot.filter(|(key, _)| key.len() <= CleanKeys::MAX_BYTES)
            {
                *clean = key;
            }
            spend(TEXT_COST + content.len())
        })
    }

    pub(super) fn is_clean(&self) -> bool {
        self.hits.is_empty()
    }

    /// In document order.
    pub(super) fn hits<'a>(&'a self, root: Json<'a>) -> impl Iterator<Item = Hit<'a>> + Clone {
        self.hits.iter().map(move |hit| Hit {
            text: Text {
                node: root.at(hit.node),
                key: hit.key.map(|key| root.at(key)),
                form: hit.form,
            },
            found: self.found.get(hit.found.clone()).unwrap_or_default(),
            named: self.found.get(hit.named..hit.found.end).unwrap_or_default(),
        })
    }
}

/// Rows of a table repeat their keys, which need inspecting only once in a message.
#[derive(Default)]
struct CleanKeys<'f>([&'f str; 32]);

impl<'f> CleanKeys<'f> {
    const MAX_BYTES: usize = 64;
    /// A smaller message has too few keys to repay the table.
    const LEAST_NODES: usize = 64;

    #[expect(clippy::indexing_slicing, reason = "the index is taken modulo the length")]
    fn slot(&mut self, key: &str) -> &mut &'f str {
        let ends = key.bytes().take(1).chain(key.bytes().next_back());
        let index = ends.fold(key.len(), |hash, byte| hash * 7 + usize::from(byte)) % self.0.len();
        &mut self.0[index]
    }
}

fn payload(
    bytes: &[u8],
    spend: &impl Fn(usize) -> Result<(), Overrun>,
) -> Result<Payload, Overrun> {
    if bytes.len() <= DIGEST_STEP {
        spend(bytes.len())?;
        return Ok(Payload { bytes: bytes.len(), digest: blake3::hash(bytes).into() });
    }
    let mut digest = blake3::Hasher::new();
    bytes
        .chunks(DIGEST_STEP)
        .try_for_each(|step| spend(step.len()).map(|()| _ = digest.update(step)))?;
    Ok(Payload { bytes: bytes.len(), digest: digest.finalize().into() })
}

impl<'a> Hit<'a> {
    pub(super) fn secrets(&self) -> impl Iterator<Item = &'a detect::Finding> + Clone + use<'a> {
        self.found.iter().filter(|found| found.kind == detect::Kind::Secret)
    }

    /// The text of one finding, with whatever is private in it masked.
    pub(super) fn passage(&self, found: &detect::Finding) -> String {
        let Range { start, end } = found.span;
        let overlapping =
            self.found.iter().filter(|other| other.span.start < end && start < other.span.end);
        let inside = |other: &detect::Finding| detect::Finding {
            span: other.span.start.max(start) - start..other.span.end.min(end) - start,
            ..other.clone()
        };
        let content = self.text.content();
        let passage = content.get(start..end).unwrap_or_default();
        detect::mask_findings(passage, &overlapping.map(inside).collect::<Vec<_>>()).into_owned()
    }
}

impl Sender {
    /// Secrets are always sought, since no record may hold one.
    pub(super) fn wanted(self, policy: &Policy) -> Wanted {
        let rules = &policy.rules;
        Wanted::SECRETS
            | match self {
                Self::Client => Wanted::PERSONAL
                    .when(rules.arg_exfiltration.enabled && rules.arg_exfiltration.personal_data),
                Self::Server => {
                    (Wanted::INJECTION | Wanted::HIDDEN).when(rules.result_injection.enabled)
                        | (Wanted::INJECTION | Wanted::ORDERS).when(rules.flow_guard.enabled)
                }
            }
    }

    pub(super) fn may_send(self, method: Method) -> bool {
        method != Method::Unknown
            && !if self == Self::Client { method.is_from_server() } else { method.is_from_client() }
    }
}
