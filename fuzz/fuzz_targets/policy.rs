//! A policy loads or is refused with a reason, and means the same however its file was saved.

#![no_main]

use libfuzzer_sys::fuzz_target;
use ravelin::frame::{OwnedFrame, Surrogates};
use ravelin::policy::{Decision, Diagnostic, Effect, Policy};

fuzz_target!(|text: &str| {
    let policy = match Policy::parse(text) {
        Ok(policy) => policy,
        Err(diagnostics) => {
            let lines = text.split(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']).count();
            let is_placed = |it: &Diagnostic| it.origin.is_bundled() || it.origin.line <= lines + 1;
            assert!(diagnostics.0.iter().all(is_placed), "no such line: {diagnostics}");
            return assert!(!diagnostics.to_string().is_empty(), "refused without a reason");
        }
    };
    if !text.contains(['\r', '\u{feff}']) {
        let on_windows = Policy::parse(&format!("\u{feff}{}", text.replace('\n', "\r\n")))
            .expect("refused with a BOM and CRLF");
        assert_eq!(decisions(&on_windows), decisions(&policy), "a BOM and CRLF changed it");
    }
});

fn decisions(policy: &Policy) -> Vec<Decision> {
    let arguments = [
        r#"{}"#,
        r#"{"a":"x","path":"/tmp/a"}"#,
        r#"{"a":[1,{"b":null}],"url":"https://example.com"}"#,
    ];
    let mut decisions = Vec::new();
    for (tool, effect) in
        [("read_file", Effect::Read), ("a", Effect::Write), ("run_shell", Effect::Execute)]
    {
        let candidates = policy.candidates("a", "a", tool);
        for arguments in arguments {
            let frame = OwnedFrame::scan(arguments.into(), Surrogates::Refuse).expect("valid JSON");
            let decision = candidates
                .decide("a", effect, Some(frame.root()), &|value, folder| {
                    Some(value.starts_with(&*folder.to_string_lossy()))
                })
                .decision;
            // A tool that is left out of the list must be refused whatever it is called with.
            assert!(
                candidates.always_denied("a", effect).is_none() || decision == Decision::Deny,
                "hidden but callable"
            );
            decisions.push(decision);
        }
    }
    decisions
}
