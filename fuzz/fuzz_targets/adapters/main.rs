//! An adapter takes only JSON, and reads a payload the same inside the endpoints' wrapper as alone.

#![no_main]

mod judging;

use libfuzzer_sys::fuzz_target;
use ravelin::decide::{Adapter, Context, Question};
use serde_json::Value;

const ADAPTERS: [(&str, Adapter); 5] = [
    ("mcp", Adapter::Mcp),
    ("openai", Adapter::Openai),
    ("anthropic", Adapter::Anthropic),
    ("langchain", Adapter::Langchain),
    ("claude_code", Adapter::ClaudeCode),
];

fuzz_target!(|payload: &[u8]| {
    judging::check(payload);
    let text = ravelin::frame::trim(payload);
    let value = serde_json::from_slice::<Value>(text).ok();
    // The wrapper adds a level, and cannot hold another wrapper.
    let fits_wrapper =
        value.as_ref().is_some_and(|value| value.get("call").is_none()) && text.len() < 250;
    for (name, adapter) in ADAPTERS {
        let alone = Question::read(payload.to_vec(), adapter, Context::default()).is_ok();
        let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok();
        assert!(is_json || !alone, "{name} took what is not JSON");
        if fits_wrapper {
            let wrapped =
                [format!(r#"{{"adapter":"{name}","call":"#).as_bytes(), text, b"}"].concat();
            assert_eq!(
                Question::read(wrapped, Adapter::Mcp, Context::default()).is_ok(),
                alone,
                "{name} reads it differently in the wrapper"
            );
        }
    }
});
