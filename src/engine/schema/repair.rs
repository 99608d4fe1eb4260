//! Real servers publish schemas with slips in them. Those that cannot let a wrong type or a missing
//! field through are mended; a reference never is.

use jsonschema::Draft;
use serde_json::{Map, Value};

use super::patterns::Patterns;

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

/// Removes what asserts nothing, and patterns that cannot be used.
pub(super) fn tidy(document: &mut Value) -> Patterns {
    let mut patterns = Patterns::default();
    let mut pending = vec![document];
    while let Some(node) = pending.pop() {
        match node {
            Value::Array(items) => pending.extend(items),
            Value::Object(keywords) => {
                keywords.retain(|keyword, value| !is_idle(keyword, value));
                let pattern = keywords.get("pattern").and_then(Value::as_str);
                if pattern.is_some_and(|pattern| !patterns.admit(pattern)) {
                    keywords.remove("pattern");
                }
                push_subschemas(keywords, &mut pending);
            }
            _ => {}
        }
    }
    patterns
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
