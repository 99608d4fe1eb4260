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
/// References in a row that are resolved, to tell a wide schema from a deep one.
const MAX_FOLLOWED: usize = 64;
/// The weight of the patterns that cannot be left out: those of `patternProperties`, and any in data.
pub(super) const MAX_PROPERTY_PATTERNS: usize = 64;

/// Gives the deepest that the schema can nest. A chain of references reaches each target once, so
/// that is at most the sum of the deepest way to each. A reference may point anywhere, so every
/// object is taken for a schema, and none is resolved unless that sum is too high.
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
    let is_plain = ways.keys().all(|(_, key, _)| *key == "$ref")
        && resources == usize::from(document.get("$id").is_some_and(Value::is_string));
    let mut nesting = deepest + ways.values().sum::<usize>();
    if nesting > MAX_NESTING && is_plain {
        nesting = longest_way(document, "#", 0, &mut HashMap::new()).unwrap_or(nesting);
    }
    match nesting {
        nesting if nesting > MAX_NESTING => Err(Unusable::TooEntangled),
        _ if patterns > admitted + MAX_PROPERTY_PATTERNS => Err(Unusable::TooManyPatterns),
        nesting => Ok(nesting),
    }
}

/// How deep the schema at `target` nests, if its references are plain pointers and form no cycle.
fn longest_way<'d>(
    document: &'d Value,
    target: &'d str,
    above: usize,
    known: &mut HashMap<&'d str, Option<usize>>,
) -> Option<usize> {
    if let Some(way) = known.get(target) {
        return *way;
    }
    let pointer =
        target.strip_prefix('#').filter(|it| !it.contains('%') && above < MAX_FOLLOWED)?;
    // Meeting it again before its length is known is a cycle.
    known.insert(target, None);
    let (mut longest, mut pending) = (0, vec![(document.pointer(pointer)?, 1)]);
    while let Some((node, depth)) = pending.pop() {
        pending.extend(node.as_array().into_iter().flatten().map(|item| (item, depth)));
        let Some(members) = node.as_object() else { continue };
        pending.extend(members.values().map(|value| (value, depth + 1)));
        let next = members.get("$ref").and_then(Value::as_str);
        let below = next.map_or(Some(0), |next| longest_way(document, next, above + 1, known))?;
        longest = longest.max(depth + below);
    }
    known.insert(target, Some(longest));
    Some(longest)
}
