//! Real servers publish schemas with slips in them. Those that cannot let a wrong type or a missing
//! field through are mended; a reference never is.

use jsonschema::{Draft, ValidationError};
use serde_json::{Map, Value};

/// Patterns in one schema that are compiled. Any further ones are left to the server.
const MAX_PATTERNS: usize = 256;

const ANNOTATIONS: &[&str] = &[
    "$comment",
    "deprecated",
    "description",
    "example",
    "examples",
    "readOnly",
    "title",
    "writeOnly",
];
/// Keywords whose members are schemas, under names that are not keywords.
const SCHEMA_MAPS: &[&str] = &[
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];
/// Keywords whose value is data.
const DATA: &[&str] = &["const", "default", "enum"];
/// What an engine that runs in linear time cannot do.
const BACKTRACKING: &[&str] = &["(?=", "(?!", "(?<=", "(?<!"];

/// The draft that the schema names, or else the default and those to fall back on.
pub(super) fn drafts(document: &mut Value) -> (Draft, &'static [Draft]) {
    let named = document.as_object_mut().and_then(|keywords| keywords.remove("$schema"));
    let named = named.as_ref().and_then(Value::as_str).unwrap_or_default();
    let known = [
        ("draft-04", Draft::Draft4),
        ("draft-06", Draft::Draft6),
        ("draft-07", Draft::Draft7),
        ("2019-09", Draft::Draft201909),
    ];
    let first = known
        .iter()
        .find(|(mark, _)| named.contains(mark))
        .map_or(Draft::Draft202012, |(_, draft)| *draft);
    (first, &[Draft::Draft7, Draft::Draft4])
}

/// Removes what asserts nothing, and patterns that cannot be used. Returns the number of the latter.
pub(super) fn tidy(document: &mut Value) -> usize {
    let (mut patterns, mut skipped) = (0, 0);
    let mut pending = vec![document];
    while let Some(node) = pending.pop() {
        match node {
            Value::Array(items) => pending.extend(items),
            Value::Object(keywords) => {
                keywords.retain(|keyword, value| !is_idle(keyword, value));
                if let Some(pattern) = keywords.get("pattern").and_then(Value::as_str) {
                    patterns += 1;
                    if patterns > MAX_PATTERNS
                        || BACKTRACKING.iter().any(|syntax| pattern.contains(syntax))
                    {
                        keywords.remove("pattern");
                        skipped += 1;
                    }
                }
                push_subschemas(keywords, &mut pending);
            }
            _ => {}
        }
    }
    skipped
}

fn is_idle(keyword: &str, value: &Value) -> bool {
    match (keyword, value) {
        // These two say that a parameter is meant for a credential.
        ("writeOnly", Value::Bool(_)) | ("const" | "default", _) => false,
        (_, Value::Null) | ("required", Value::Bool(_)) => true,
        ("required" | "enum", Value::Array(items)) => items.is_empty(),
        (_, Value::Object(_)) => keyword.starts_with("example"),
        _ => ANNOTATIONS.contains(&keyword),
    }
}

fn push_subschemas<'a>(keywords: &'a mut Map<String, Value>, pending: &mut Vec<&'a mut Value>) {
    for (keyword, value) in keywords {
        if SCHEMA_MAPS.contains(&keyword.as_str()) {
            pending.extend(value.as_object_mut().into_iter().flat_map(Map::values_mut));
        } else if !DATA.contains(&keyword.as_str()) {
            pending.push(value);
        }
    }
}

/// Removes the pattern that `error` is about, if it is about one.
pub(super) fn drop_keyword(document: &mut Value, error: &ValidationError<'_>) -> bool {
    let Some(parent) = error.instance_path().as_str().strip_suffix("/pattern") else {
        return false;
    };
    let keywords = document.pointer_mut(parent).and_then(Value::as_object_mut);
    keywords.is_some_and(|keywords| {
        keywords.remove("pattern").is_some_and(|pattern| pattern.is_string())
    })
}
