//! Credentials: by their issuer's format, or by the name that they are given.

pub mod assigned;
mod formats;
pub mod name;
mod placeholder;
mod private_key;

use std::ops::Range;

use super::bytes::Around;
use super::{Finding, Kind};

/// Words that announce a secret which may be too short to stand out as a long token.
pub const TRIGGERS: &str = "begin putty password passwd passphrase pgpassword dbpassword \
    userpassword adminpassword rootpassword secret authorization";

/// The secret that the trigger word at `start` announces.
pub fn at_trigger(text: &[u8], start: usize) -> Option<Finding> {
    private_key::at(text, start).or_else(|| assigned::at_name(text, start))
}

/// The credential in an issuer's format that begins with `piece`, a run of letters and digits.
#[inline]
pub fn known_format(text: &[u8], piece: Range<usize>) -> Option<Finding> {
    let (span, label) = formats::at(text, piece)?;
    let is_meant_to_travel = name::before(text, span.start).is_some_and(|name| {
        // A signed URL names its key's id in the clear, and stops working without it.
        name::is_paging(name) || [&b"X-Amz-Credential"[..], b"AWSAccessKeyId"].contains(&name)
    });
    let is_cut_short = text.ahead(span.end, 3) == b"...";
    (!is_meant_to_travel && !is_cut_short).then(|| Finding::new(span, Kind::Secret, label))
}
