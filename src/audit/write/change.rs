//! The record of something that an operator has changed.

use serde_json::Value;

use super::render::member;
use crate::detect;

/// A stop, an answer, or a decision on a definition.
#[derive(Default)]
pub struct Change<'a> {
    /// The command that made it, such as `tools approve`.
    pub command: &'a str,
    pub server: Option<&'a str>,
    pub tool: Option<&'a str>,
    /// The held call that it answers.
    pub approval: Option<&'a str>,
    pub approver: &'a str,
    /// Whatever else it takes to say exactly what was changed.
    pub details: Value,
}

impl Change<'_> {
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let names = [
            ("method", Some(self.command)),
            ("server", self.server),
            ("tool", self.tool),
            ("approval", self.approval),
            ("approver", Some(self.approver)),
        ];
        for (key, name) in names.into_iter().filter_map(|(key, name)| Some((key, name?))) {
            member(out, key, &detect::mask(name));
        }
        member(out, "arguments", &masked(&self.details));
    }
}

fn masked(value: &Value) -> Value {
    match value {
        Value::String(text) => detect::mask(text).into(),
        Value::Array(items) => items.iter().map(masked).collect(),
        Value::Object(members) => members.iter().map(|(key, it)| (key, masked(it))).collect(),
        other => other.clone(),
    }
}
