//! Taking secrets out of captured messages in such a way that a replay still finds one in their place.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::detect::{self, Detector, Wanted};
use crate::engine::name_of;
use crate::frame::{Json, Splice};

/// A message as one line, with a marker for each secret.
pub(super) fn without_secrets(detector: &mut Detector, message: Json<'_>) -> String {
    let mut splice = Splice::default();
    for (value, text) in message.strings() {
        let key = (!value.is_key()).then(|| name_of(value)).flatten();
        if let Some(marked) = marked(detector, key, text) {
            splice.replace_string(value, &marked);
        }
    }
    String::from_utf8_lossy(&splice.apply(message)).replace(['\n', '\r'], " ")
}

fn marked(detector: &mut Detector, key: Option<&str>, text: &str) -> Option<String> {
    let mut findings = Vec::new();
    detector.inspect(text, Wanted::SECRETS, &mut findings);
    let opening = if findings.is_empty() { NAMED } else { SECRET };
    // A mask that was there already must stay one, and not become a secret.
    let pieces = text.split(MASK).map(|piece| {
        let masked = match key {
            _ if is_dotenv(piece) => detect::mask_env(piece),
            Some(key) => detect::mask_member(key, piece),
            None => detect::mask(piece),
        };
        masked.replace(MASK, opening)
    });
    Some(pieces.collect::<Vec<_>>().join(MASK)).filter(|marked| marked != text)
}

fn is_dotenv(text: &str) -> bool {
    let is_name = |name: &str| {
        name.len() > 2 && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
    };
    let is_setting = |line: &str| {
        line.split_once('=').is_some_and(|(name, _)| is_name(name.trim_start_matches("export ")))
    };
    text.lines().any(is_setting)
}

/// A captured message with a made-up secret for each marker.
pub fn with_stand_ins(message: &str) -> Cow<'_, str> {
    ANY_MASK.replace_all(message, |found: &regex::Captures<'_>| match found.get_match().as_str() {
        marker if marker.starts_with(SECRET) => ["AKIA", "QV7TK2XN", "R5HB3WZM"].concat(),
        marker if marker.starts_with(NAMED) => ["k3Jx9Qm2", "Vt7Lp4Zr"].concat(),
        mask => mask.to_owned(),
    })
}

/// The start of `text` in a form that is the same whether a secret or its stand-in was masked.
pub(super) fn comparable(text: &str) -> String {
    let head = text.split_at(text.floor_char_boundary(16 * COMPARED_BYTES)).0;
    let mut alike = ANY_MASK.replace_all(&detect::mask(head), "***").replace(['\n', '\r'], " ");
    alike.truncate(alike.floor_char_boundary(COMPARED_BYTES));
    alike
}

/// What the detector calls the made-up secret.
pub const STAND_IN_LABEL: &str = "aws-access-key";
const MASK: &str = "[REDACTED:ravelin:";
/// Stands for a secret that is known by its form.
const SECRET: &str = "[SECRET:ravelin:";
/// Stands for a value that only its name shows to be a secret.
const NAMED: &str = "[NAMED-SECRET:ravelin:";
const COMPARED_BYTES: usize = 256;

#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static ANY_MASK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\[(?:REDACTED|SECRET|NAMED-SECRET):ravelin:[A-Za-z0-9_ -]{1,64}\]")
        .expect("a valid pattern")
});

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::frame::{OwnedFrame, Surrogates};

    #[test]
    fn secrets_are_gone_and_a_replay_finds_one_in_each_place() {
        let token = ["ghp_", "Zk8qW3nR7vT1yB5mC9xL2dF6hJ0sA4gP8eU3"].concat();
        let message = json!({
            "text": format!("use {token} now"), "password": "tr0ub4dor&3horse",
            "earlier": "[REDACTED:ravelin:jwt]", "plain": "hello",
            "argv": ["--password", "swordfish"], "headers": [{ "name": "X-Api-Key", "value": "opensesame" }],
        });
        let frame =
            OwnedFrame::scan(format!("{message:#}").into_bytes(), Surrogates::Refuse).unwrap();
        let captured = without_secrets(&mut Detector::default(), frame.root());
        assert!(
            !captured.contains(&token)
                && !["tr0ub4dor", "swordfish", "opensesame"]
                    .iter()
                    .any(|word| captured.contains(word))
                && !captured.contains('\n')
        );

        let replayed: serde_json::Value = serde_json::from_str(&with_stand_ins(&captured)).unwrap();
        let text = |key: &str| replayed[key].as_str().unwrap();
        assert_eq!(detect::mask(text("text")), format!("use {MASK}{STAND_IN_LABEL}] now"));
        assert!(detect::contains_mask(&detect::mask_member("password", text("password"))));
        assert_eq!(detect::mask(text("password")), text("password"));
        assert_eq!((text("earlier"), text("plain")), ("[REDACTED:ravelin:jwt]", "hello"));
    }
}
