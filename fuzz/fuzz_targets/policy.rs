//! A policy loads or is refused with a reason, and means the same however its file was saved.

#![no_main]

use libfuzzer_sys::fuzz_target;
use ravelin::frame::{OwnedFrame, Surrogates};
use ravelin::policy::{Decision, Effect, Policy};

fuzz_target!(|text: &str| {
    let policy = match Policy::parse(text) {
        Ok(policy) => policy,
        Err(diagnostics) => {
            return assert!(!diagnostics.0.is_empty() && !diagnostics.to_string().is_empty());
        }
    };
    if !text.contains(['\r', '\u{feff}']) {
        let on_windows = Policy::parse(&format!("\u{feff}{}", text.replace('\n', "\r\n")))
            .expect("refused with a BOM and CRLF");
        assert_eq!(decisions(&on_windows), decisions(&policy));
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
            assert!(candidates.always_denied("a", effect).is_none() || decision == Decision::Deny);
            decisions.push(decision);
        }
    }
    decisions
}
