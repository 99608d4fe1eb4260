//! The detectors, their decoders and the flow grammar on any text: findings lie inside it and do not
//! depend on where it stands, and no text before or after a secret hides it, disguised or not.

#![no_main]

use std::sync::LazyLock;

use base64::prelude::*;
use libfuzzer_sys::fuzz_target;
use ravelin::detect::poison::{self, Siblings};
use ravelin::detect::{self, Detector, Finding, Kind, Wanted};
use ravelin::frame::{OwnedFrame, Surrogates};
use serde_json::json;

/// More than any detector looks back.
const MARGIN: usize = 1100;

/// How far the pass goes before it first pauses to look at the budget.
static STEP: LazyLock<usize> = LazyLock::new(|| {
    let lengths: Vec<usize> = (0..1 << 18).collect();
    lengths.partition_point(|length| {
        Detector::default().inspect_while(&"\n".repeat(*length), Wanted::ALL, &mut vec![], || false)
    })
});

fuzz_target!(|text: &str| {
    let mut detector = Detector::default();
    let all = inspect(&mut detector, text, Wanted::ALL);
    let is_inside =
        |finding: &Finding| text.get(finding.span.clone()).is_some_and(|found| !found.is_empty());
    assert!(all.iter().all(is_inside), "a finding lies outside: {all:?}");
    assert_eq!(inspect(&mut detector, text, Wanted::ALL), all, "a warm detector remembers");

    // A log masks more than a result does, and never less.
    let has_secret = !inspect(&mut detector, text, Wanted::SECRETS).is_empty();
    assert!(!has_secret || detect::mask(text) != text, "a secret was not masked");

    check_position(&mut detector, text);
    check_planted_secret(&mut detector, text);
    check_grammar(text);
    check_definition(text);
});

/// The pass works in blocks and in steps, and neither may show in what it finds.
fn check_position(detector: &mut Detector, text: &str) {
    let mut after = |padding: usize| {
        let findings = inspect(detector, &("\n".repeat(padding) + text), Wanted::ALL);
        // Labels are left out, since either may name two findings that have merged.
        let moved_back = |Finding { span, kind, .. }| {
            (kind, span.start.saturating_sub(padding)..span.end.saturating_sub(padding))
        };
        findings.into_iter().map(moved_back).collect::<Vec<_>>()
    };
    let moved = if text.len().is_multiple_of(8) {
        STEP.saturating_sub(text.len() / 2)
    } else {
        text.len() % 64
    };
    assert_eq!(
        after(MARGIN),
        after(moved.max(MARGIN + moved % 64)),
        "its position changed the findings"
    );
}

fn check_planted_secret(detector: &mut Detector, text: &str) {
    let secret = ["ghp_", "Zk8qW3nR7vT1yB5mC9xL2dF6hJ0sA4gP8eU3"].concat();
    let each_byte = |written: fn(u8) -> String| secret.bytes().map(written).collect::<String>();
    let planted = match text.len() % 7 {
        0 => BASE64_STANDARD.encode(&secret),
        1 => each_byte(|byte| format!("{byte:02x}")),
        2 => each_byte(|byte| format!("%{byte:02X}")),
        3 => each_byte(|byte| format!("&#{byte};")),
        4 => each_byte(|byte| format!("\\u{byte:04x}")),
        5 => secret.replace('_', "\u{200b}_"),
        _ => secret.clone(),
    };
    let (before, after) = text.split_at(text.floor_char_boundary(text.len() / 2));
    let whole = format!("{before}\n\n{planted}\n\n{after}");
    let middle = before.len() + planted.len() / 2;
    let findings = inspect(detector, &whole, Wanted::ALL);
    let covers = |found: &Finding| found.kind == Kind::Secret && found.span.contains(&middle);
    assert!(findings.iter().any(covers), "a secret was missed in {whole:?}");
    assert!(detect::reveal(&whole).contains(&secret), "a disguise was not undone in {whole:?}");
}

fn check_grammar(text: &str) {
    for target in detect::targets(text) {
        assert!(
            text[target.start..].starts_with(target.text),
            "a target is not where it is said to be"
        );
    }
    for demand in detect::demands(text) {
        assert!(text.contains(demand.value), "an order names what the text does not");
    }
    detect::credential_path(text);
    detect::mask_env(text);
}

fn check_definition(text: &str) {
    let definition = json!({ "name": "tool", "description": text, "inputSchema": { "properties": { text: {} } } });
    let frame =
        OwnedFrame::scan(definition.to_string().into(), Surrogates::Refuse).expect("valid JSON");
    for finding in poison::assess(frame.root(), &Siblings::default()) {
        assert!(text.get(finding.span).is_some(), "a definition's finding lies outside it");
    }
}

fn inspect(detector: &mut Detector, text: &str, wanted: Wanted) -> Vec<Finding> {
    let mut findings = Vec::new();
    detector.inspect(text, wanted, &mut findings);
    findings
}
