//! The detectors and their decoders on any text: findings lie inside it, every secret
//! is masked, and a definition that holds it can be judged.

#![no_main]

use libfuzzer_sys::fuzz_target;
use ravelin::detect::poison::{self, Siblings};
use ravelin::detect::{self, Detector, Finding, Kind, Wanted};
use ravelin::frame::{OwnedFrame, Surrogates};
use serde_json::json;

fuzz_target!(|text: &str| {
    let mut detector = Detector::default();
    let all = inspect(&mut detector, text, Wanted::ALL);
    assert!(
        all.iter()
            .all(|finding| text.get(finding.span.clone()).is_some_and(|found| !found.is_empty())),
        "{all:?}"
    );
    assert_eq!(
        inspect(&mut detector, text, Wanted::ALL),
        all,
        "a warm detector remembers the last text"
    );

    let has_secret =
        |findings: &[Finding]| findings.iter().any(|finding| finding.kind == Kind::Secret);
    // A log masks more than a result does, and never less.
    assert!(
        !has_secret(&inspect(&mut detector, text, Wanted::SECRETS)) || detect::mask(text) != text
    );
    assert!(!has_secret(&all) || detect::contains_mask(&detect::mask_findings(text, &all)));
    detect::reveal(text);

    let definition = json!({ "name": "tool", "description": text, "inputSchema": { "properties": { text: {} } } });
    let frame =
        OwnedFrame::scan(definition.to_string().into(), Surrogates::Refuse).expect("valid JSON");
    poison::assess(frame.root(), &Siblings::default());
});

fn inspect(detector: &mut Detector, text: &str, wanted: Wanted) -> Vec<Finding> {
    let mut findings = Vec::new();
    detector.inspect(text, wanted, &mut findings);
    findings
}
