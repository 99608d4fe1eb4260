//! Replacing secrets with a mask that names their format.

use std::borrow::Cow;
use std::ops::Range;

use super::secret::{assigned, name};
use super::{Detector, Finding, Kind, Wanted, finding};

/// `text` with every secret masked, for a log or a record. It errs on the side of masking:
/// `password=x` counts however weak `x` is.
pub fn mask(text: &str) -> Cow<'_, str> {
    mask_with(text, assigned::suspects(text.as_bytes()))
}

/// Like [`mask`], for a value whose key may show it to be a secret.
pub fn mask_member<'v>(key: &str, value: &'v str) -> Cow<'v, str> {
    let bytes = value.as_bytes();
    let whole =
        assigned::member(key, value).or_else(|| assigned::suspect(key, bytes, 0..bytes.len()));
    mask_with(value, whole.into_iter().chain(assigned::suspects(bytes)))
}

/// The text of a `.env` file, with every value masked that its name or its form marks as secret.
/// Settings such as `PORT=8080` stay readable.
pub fn mask_env(text: &str) -> Cow<'_, str> {
    let mut start = 0;
    let secrets = text.split_inclusive('\n').filter_map(|line| {
        let offset = start;
        start += line.len();
        let value = secret_setting(line)?;
        Some(Finding::new(offset + value.start..offset + value.end, Kind::Secret, "env-value"))
    });
    mask_with(text, secrets)
}

/// `text` with the secrets and personal data among `findings` masked.
pub fn mask_findings<'t>(text: &'t str, findings: &[Finding]) -> Cow<'t, str> {
    let mut private: Vec<_> = findings
        .iter()
        .filter(|found| matches!(found.kind, Kind::Secret | Kind::Personal))
        .collect();
    if private.is_empty() {
        return Cow::Borrowed(text);
    }
    private.sort_by_key(|found| found.span.start);
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for found in private {
        if let Some(between) = text.get(copied..found.span.start) {
            masked.extend([between, MASK_OPENING, found.label, "]"]);
        }
        copied = copied.max(found.span.end);
    }
    masked.push_str(text.get(copied..).unwrap_or_default());
    Cow::Owned(masked)
}

/// Whether `text` carries a mask, which would be written over the secret that it stands for.
pub fn contains_mask(text: &str) -> bool {
    text.len() > MASK_OPENING.len() && text.contains(MASK_OPENING)
}

/// Where a secret of a known format starts together with one of `others`, its label wins.
fn mask_with(text: &str, others: impl Iterator<Item = Finding>) -> Cow<'_, str> {
    let mut findings = Vec::new();
    Detector::default().inspect(text, Wanted::SECRETS, &mut findings);
    findings.extend(others);
    finding::tidy(&mut findings, 0);
    mask_findings(text, &findings)
}

/// Where the value of a `NAME=value` line is, if it should not be shown.
fn secret_setting(line: &str) -> Option<Range<usize>> {
    let (key, rest) = line.split_once('=')?;
    let padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\'');
    let start = line.len() - rest.trim_start_matches(padding).len();
    let value = rest.trim_matches(padding);
    let is_setting = matches!(value, "" | "true" | "false") || contains_mask(value);
    let is_secret = name::may_name_secret(key.trim()) || assigned::is_opaque(value.as_bytes());
    (is_secret && !is_setting).then_some(start..start + value.len())
}

/// Needs no escaping in JSON, so a masked document stays valid.
const MASK_OPENING: &str = "[REDACTED:ravelin:";
