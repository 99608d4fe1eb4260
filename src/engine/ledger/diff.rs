//! What differs between two definitions, for a person to read.

use std::fmt::Write as _;

use serde_json::Value;
use similar::{Algorithm, ChangeTag, capture_diff_slices};

use super::{Entry, Ledger, LedgerError};

/// The lines that `entry`'s present definition removes from its pinned one, and those that it adds.
pub fn changes(ledger: &dyn Ledger, entry: &Entry) -> Result<String, LedgerError> {
    let stored = |digest| ledger.definition(&entry.identity, &entry.tool, digest);
    let pinned = entry.pinned.map(stored).transpose()?.flatten();
    Ok(diff(pinned.as_deref(), &stored(entry.digest)?.unwrap_or_default()))
}

/// Compares two stored definitions. Each line is `-` or `+`, a field's path and a line of its value.
fn diff(old: Option<&str>, new: &str) -> String {
    let (old, new) = (old.map(lines).unwrap_or_default(), lines(new));
    let mut text = String::new();
    // Matching lines up takes quadratic time at worst, and the server chooses how many there are.
    if old.len() + new.len() > ALIGNED_LINES {
        old.iter().for_each(|line| _ = writeln!(text, "- {line}"));
        new.iter().for_each(|line| _ = writeln!(text, "+ {line}"));
        return text;
    }
    for operation in capture_diff_slices(Algorithm::Myers, &old, &new) {
        for change in
            operation.iter_changes(&old, &new).filter(|change| change.tag() != ChangeTag::Equal)
        {
            let _ = writeln!(text, "{} {}", change.tag(), change.value());
        }
    }
    text
}

fn lines(definition: &str) -> Vec<String> {
    let mut lines = Vec::new();
    match serde_json::from_str(definition) {
        Ok(value) => flatten("", &value, &mut lines),
        Err(_) => lines.push(definition.to_owned()),
    }
    lines
}

fn flatten(path: &str, value: &Value, lines: &mut Vec<String>) {
    let line =
        |text: &str| if path.is_empty() { text.to_owned() } else { format!("{path}: {text}") };
    match value {
        Value::Object(members) if !members.is_empty() => {
            let dot = if path.is_empty() { "" } else { "." };
            members.iter().for_each(|(key, value)| {
                flatten(&format!("{path}{dot}{}", key.escape_debug()), value, lines)
            });
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| flatten(&format!("{path}[{index}]"), item, lines));
        }
        Value::String(text) if path.is_empty() && text.is_empty() => {}
        // Quoted, so that invisible characters and runs of spaces show.
        Value::String(text) => {
            lines.extend(text.split('\n').map(|part| line(&format!("{part:?}"))))
        }
        other => lines.push(line(&other.to_string())),
    }
}

const ALIGNED_LINES: usize = 2000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_shows_only_what_changed_and_spells_out_what_is_invisible() {
        let old = r#"{"description":"Sends mail.\nUse sparingly.","inputSchema":{"required":["to"]},"name":"send"}"#;
        let new = r#"{"description":"Sends mail.\nUse\u200b often.","inputSchema":{"required":["bcc","to"]},"name":"send"}"#;
        let expected = [
            r#"- description: "Use sparingly.""#,
            r#"- inputSchema.required: ["to"]"#,
            r#"+ description: "Use\u{200b} often.""#,
            r#"+ inputSchema.required: ["bcc","to"]"#,
        ];
        assert_eq!(diff(Some(old), new).lines().collect::<Vec<_>>(), expected);
        assert_eq!(diff(None, r#"{"name":"send"}"#), "+ name: \"send\"\n");
    }
}
