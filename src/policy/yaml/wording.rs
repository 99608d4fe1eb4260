//! serde's errors in the author's words.

use crate::policy::diagnostic::{Invalid, suggest};

/// Takes serde's `PATH: PROBLEM, expected WHAT` apart.
pub fn reword(text: &str) -> Invalid {
    let quotes_value = text.contains("invalid type: ") || text.contains("invalid value: ");
    if !quotes_value && let Some((message, suggestion)) = text.rsplit_once(Invalid::SEPARATOR) {
        return Invalid::new(message, suggestion);
    }
    let (problem, expected) = text.rsplit_once(", expected ").unwrap_or((text, ""));
    let first_quoted = problem.split('`').nth(1).unwrap_or_default();
    let choices: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    if problem.contains("unknown field `") || problem.contains("unknown variant `") {
        let message = problem
            .replace("unknown field", "unknown key")
            .replace("unknown variant", "unknown value");
        Invalid::new(message, suggest(first_quoted, &choices))
    } else if problem.contains("missing field `") {
        Invalid::new(
            problem.replace("missing field", "missing key"),
            format!("add `{first_quoted}`"),
        )
    } else if let Some((path, found)) = problem.split_once("invalid ") {
        // The value itself is left out: it may be a secret in the wrong place.
        let found = found.split(['"', '`']).next().unwrap_or_default().trim_end();
        let found = found.replace("sequence", "list").replace("unit value", "nothing");
        Invalid::new(format!("{path}wrong {found}"), format!("write {}", plain_type(expected)))
    } else {
        Invalid::new(text, SYNTAX)
    }
}

fn plain_type(expected: &str) -> &str {
    match expected {
        "u16" => "a whole number up to 65535",
        "u32" | "u64" | "usize" => "a whole number that is not negative",
        "f64" => "a number",
        "a boolean" => "true or false",
        "struct Switch" => "`{ enabled: false }` to turn a rule off",
        "a sequence" => "a list, such as [a, b]",
        _ if expected.starts_with("a nonzero") => "a whole number above zero",
        _ if expected.starts_with("struct ") || expected == "a map" => {
            "a mapping, such as { key: value }"
        }
        _ if expected.contains("YAML tag") => "a single word",
        _ => expected,
    }
}

pub const SYNTAX: &str = "use plain spaces and no tabs, close every bracket, and quote text that starts with `*`, `@` or `{`";
