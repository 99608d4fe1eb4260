//! Text to findings with spans: secrets, personal data, hidden text and directives.
//!
//! One vectorised pass (`scan`) picks out the few places that deserve a closer look: a trigger
//! word, a long token, an escape, an unusual character. `pass` hands each to the code that knows
//! it, which reads a bounded stretch around it. Disguised text is decoded into scratch space and
//! goes through the same pass. The work is therefore linear in the input.

#![forbid(unsafe_code)]

mod bytes;
mod directive;
mod disguise;
mod finding;
mod mask;
mod pass;
mod personal;
pub mod poison;
mod scan;
mod secret;
mod stores;
mod trigger;

pub use directive::demand::{Act, Demand, Part, demands};
pub use directive::target::{Target, TargetKind, targets};
pub(crate) use disguise::encoded::LENIENT_BASE64;
pub use disguise::reveal;
pub use finding::{Certainty, Finding, Kind, Wanted};
pub use mask::{contains_mask, mask, mask_env, mask_findings, mask_member};
pub use secret::name::{is_credential_name, is_paging_name};
pub use stores::{CredentialPath, credential_path};

use disguise::Layer;
use pass::Pass;

/// Inspects text. Keep one and reuse it: once warm, it allocates nothing on clean text.
#[derive(Debug, Default)]
pub struct Detector {
    layers: [Layer; MAX_NESTING],
}

impl Detector {
    /// Appends what `text` holds of the `wanted` kinds to `out`, ordered by position.
    pub fn inspect(&mut self, text: &str, wanted: Wanted, out: &mut Vec<Finding>) {
        self.inspect_while(text, wanted, out, || true);
    }

    /// Like [`inspect`](Self::inspect), but asks `proceed` between steps of about 64 KiB.
    /// Returns false if it was told to stop, and the findings are then incomplete.
    pub fn inspect_while(
        &mut self,
        text: &str,
        wanted: Wanted,
        out: &mut Vec<Finding>,
        mut proceed: impl FnMut() -> bool,
    ) -> bool {
        is_too_short(text, wanted)
            || Pass::new(text, wanted, &mut self.layers, out).run(&mut proceed)
    }

    /// Appends a finding for a value that only its key shows to be a secret, as in
    /// `"api_key": "…"`. The span is within `value`.
    pub fn inspect_member(&self, key: &str, value: &str, out: &mut Vec<Finding>) {
        out.extend(secret::assigned::member(key, value));
    }
}

/// Most of a message's strings are keys and single words, in which nothing fits.
#[inline]
fn is_too_short(text: &str, wanted: Wanted) -> bool {
    text.len() < 12
        && !wanted.intersects(Wanted::PERSONAL)
        && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

/// How many disguises, one inside another, are undone.
const MAX_NESTING: usize = 3;

#[cfg(test)]
mod tests;
