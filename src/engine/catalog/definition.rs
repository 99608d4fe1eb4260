//! One inspected definition. What is in it depends on no policy and on no pin.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use super::canonical;
use super::headers::{self, MirroredHeader};
use crate::detect;
use crate::detect::poison::{self, Siblings};
use crate::engine::ledger::{Digest, Flag, INSTRUCTIONS};
use crate::frame::{Json, OwnedFrame, Splice, Surrogates};
use crate::policy::{Hints, Rule};

/// A tool's definition, or a server's instructions.
pub struct Definition {
    pub name: Arc<str>,
    pub digest: Digest,
    pub hints: Hints,
    /// `None` if its `x-mcp-header` annotations are broken, so that it cannot be called over HTTP.
    pub headers: Option<Vec<MirroredHeader>>,
    /// What inspection found, whether or not the policy minds.
    pub flags: Vec<Flag>,
    /// Inspecting it took longer than the budget.
    pub(super) overran: bool,
    bytes: Box<[u8]>,
    /// Few of a catalog's tools are ever called, and a tape is several times the size of its text.
    frame: OnceLock<Option<OwnedFrame>>,
}

impl Definition {
    pub(super) fn new(name: &str, digest: Digest, json: Json<'_>, flags: Vec<Flag>) -> Self {
        Self {
            name: name.into(),
            digest,
            hints: Hints::of(json),
            headers: json.get("inputSchema").map_or(Some(Vec::new()), headers::mirrored),
            flags,
            overran: false,
            bytes: json.raw().into(),
            frame: OnceLock::new(),
        }
    }

    /// A definition from the ledger. One that was clean when it was stored is not inspected again.
    pub(super) fn restore(name: &str, digest: Digest, text: String, flagged: bool) -> Option<Self> {
        let frame = scan(text.into_bytes())?;
        let flags =
            if flagged { inspect(name, frame.root(), &Siblings::default()) } else { Vec::new() };
        Some(Self::new(name, digest, frame.root(), flags))
    }

    /// The JSON text as the server sent it.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn json(&self) -> Option<Json<'_>> {
        self.frame.get_or_init(|| scan(self.bytes.to_vec())).as_ref().map(OwnedFrame::root)
    }
}

pub(super) fn digest(json: Json<'_>) -> Digest {
    Digest::of(canonical::definition(json))
}

pub(super) fn inspect(name: &str, json: Json<'_>, siblings: &Siblings) -> Vec<Flag> {
    let findings = match json.as_str() {
        Some(text) if name == INSTRUCTIONS => poison::assess_instructions(text),
        _ => poison::assess(json, siblings),
    };
    let flag = |poison::Finding { kind, field, reason, excerpt, .. }| Flag {
        rule: Rule::from(kind).name().into(),
        field,
        reason,
        excerpt,
    };
    findings.into_iter().map(flag).collect()
}

/// What a pin holds: the canonical form, less any secret that the server has put in it.
pub(super) fn storable(json: Json<'_>) -> String {
    let mut masks = Splice::default();
    for (node, text) in json.strings() {
        if let Cow::Owned(masked) = detect::mask(text) {
            masks.replace_string(node, &masked);
        }
    }
    if masks.is_empty() {
        return canonical::definition(json);
    }
    // Two keys may have become the same mask, and then nothing is left that could be shown in its place.
    scan(masks.apply(json))
        .map_or_else(|| "null".into(), |masked| canonical::definition(masked.root()))
}

pub(super) fn scan(bytes: Vec<u8>) -> Option<OwnedFrame> {
    OwnedFrame::scan(bytes, Surrogates::Replace).ok()
}
