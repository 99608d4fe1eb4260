//! What a schema may hold. Neither compiling it nor following its references can be interrupted,
//! so these are checked first.

use hashbrown::HashMap;
use serde_json::Value;

use super::Unusable;
use super::patterns::weight;

/// Values and keys in one schema.
pub(super) const MAX_NODES: usize = 50_000;
/// How deep subschemas may lie inside one another, through references. The validator can go that
/// far without a look at the value, and running out of stack aborts the process.
pub(super) const MAX_NESTING: usize = 2048;
/// The weight of the patterns that cannot be left out: those of `patternProperties`, and any in data.
pub(super) const MAX_PROPERTY_PATTERNS: usize = 64;

/// Gives the deepest that the schema can nest. A chain of references reaches each target once, so
/// that is at most the sum of the deepest way to each. A reference may point anywhere, so every
/// object is taken for a schema, and none is resolved.
///
/// `admitted` is the weight of the patterns that have been tried already.
pub(super) fn check(document: &Value, admitted: usize) -> Result<usize, Unusable> {
    let mut ways = HashMap::<_, usize>::new();
    let (mut deepest, mut resources, mut patterns) = (0, 0, 0);
    let mut pending = vec![(document, 0, 1)];
    while let Some((node, mut resource, depth)) = pending.pop() {
        pending.extend(node.as_array().into_iter().flatten().map(|item| (item, resource, depth)));
        let Some(members) = node.as_object() else { continue };
        deepest = depth.max(deepest);
        // Under another id, the same text names another target.
        if ["$id", "id"].iter().any(|id| members.get(*id).is_some_and(Value::is_string)) {
            resources += 1;
            resource = resources;
        }
        for (key, value) in members {
            match (key.as_str(), value) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(target)) => {
                    let way = ways.entry((resource, key, target)).or_default();
                    *way = depth.max(*way);
                }
                ("pattern", Value::String(pattern)) => patterns += weight(pattern),
                ("patternProperties", Value::Object(names)) => {
                    patterns += names.keys().map(|pattern| weight(pattern)).sum::<usize>()
                }
                _ => {}
            }
            pending.push((value, resource, depth + 1));
        }
    }
    match deepest + ways.values().sum::<usize>() {
        nesting if nesting > MAX_NESTING => Err(Unusable::TooEntangled),
        _ if patterns > admitted + MAX_PROPERTY_PATTERNS => Err(Unusable::TooManyPatterns),
        nesting => Ok(nesting),
    }
}
