//! Arguments as a record or a question shows them: masked, whatever the policy says.
//!
//! The rules leave weak passwords alone, since honest text is full of them. A record has no such
//! reason to keep one, so here a credential's name is enough.

use std::borrow::Cow;

use super::sweep::Sweep;
use crate::detect::{self, Finding, Kind};
use crate::frame::{Json, Splice};

/// A shorter value under a name such as `token` or `auth` is a setting.
const MIN_CREDENTIAL_BYTES: usize = 6;
/// A list under a credential's name is a header's few values, as in `"Cookie": ["…"]`.
const MAX_NAMED_ITEMS: usize = 4;
/// Longer text is content, not a command line or a URL.
const MAX_LINE_BYTES: usize = 512;

/// `value` as JSON with its secrets masked.
pub(super) fn for_record<'f>(value: Json<'f>, sweep: &Sweep) -> Cow<'f, [u8]> {
    let (mut masks, mut done) = (Splice::default(), Vec::new());
    for hit in sweep.hits(value).filter(|hit| value.extent().contains(&hit.text.node.index())) {
        if let Cow::Owned(masked) = detect::mask_findings(&hit.text.content(), hit.found) {
            hit.text.replace(&masked, &mut masks);
            done.push(hit.text.node.index());
        }
    }
    for (node, text) in value.strings() {
        if !node.is_key()
            && done.binary_search(&node.index()).is_err()
            && let Cow::Owned(masked) = mask_named(name_of(node).unwrap_or_default(), text)
        {
            masks.replace_string(node, &masked);
        }
    }
    if masks.is_empty() { value.raw().into() } else { masks.apply(value).into() }
}

fn mask_named<'t>(name: &str, text: &'t str) -> Cow<'t, str> {
    let is_credential = !text.is_empty()
        && detect::is_credential_name(name)
        && (text.len() >= MIN_CREDENTIAL_BYTES || name.to_ascii_lowercase().contains("pass"));
    // A mask must not hide from the person who is asked what a command would run.
    let is_inert = || !text.contains(['\n', '$', '`', '|', ';', '>']);
    if is_credential {
        let whole = Finding {
            span: 0..text.len(),
            kind: Kind::Secret,
            label: "named-secret",
            disguised: false,
        };
        detect::mask_findings(text, &[whole])
    } else if text.len() <= MAX_LINE_BYTES && text.contains('=') && is_inert() {
        detect::mask(text)
    } else {
        text.into()
    }
}

/// A string's key or that of its list, the flag before it, or the first half of `"name": …, "value": …`.
pub fn name_of(node: Json<'_>) -> Option<&str> {
    let back = |steps: usize| Some(node.at(node.index().checked_sub(steps)?));
    let before = back(1)?;
    match before.as_str() {
        Some("value") if before.is_key() => back(2)?.as_str(),
        Some(name) if before.is_key() || name.starts_with("--") => Some(name),
        _ => {
            let list = (1..=MAX_NAMED_ITEMS).map_while(back).find(|it| it.as_str().is_none())?;
            let key = list.at(list.index().checked_sub(1)?);
            key.as_str().filter(|_| key.is_key() && list.extent().contains(&node.index()))
        }
    }
}
