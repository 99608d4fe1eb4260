//! The arguments that a tool wants repeated in `Mcp-Param-*` headers.

use crate::frame::Json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MirroredHeader {
    /// What follows `Mcp-Param-`.
    pub name: String,
    /// The keys that lead from the arguments to the value.
    pub path: Vec<String>,
}

/// `None` if an `x-mcp-header` breaks the protocol's rules. Such a tool cannot be called over HTTP.
pub(super) fn mirrored(schema: Json<'_>) -> Option<Vec<MirroredHeader>> {
    let mut headers = Vec::new();
    collect(schema, &mut Vec::new(), &mut headers)?;
    // One that `properties` alone does not lead to is an error too. A property may bear that name, but is no string.
    let declared = schema.strings().filter(|&(node, text)| {
        text == KEYWORD && node.is_key() && node.at(node.index() + 1).as_str().is_some()
    });
    (declared.count() == headers.len()).then_some(headers)
}

fn collect<'f>(
    schema: Json<'f>,
    path: &mut Vec<&'f str>,
    headers: &mut Vec<MirroredHeader>,
) -> Option<()> {
    for (key, property) in schema.get("properties").into_iter().flat_map(Json::members) {
        path.push(key);
        if let Some(name) = property.get(KEYWORD) {
            let name = name.as_str().filter(|name| http::HeaderName::try_from(*name).is_ok())?;
            let is_taken = headers.iter().any(|header| header.name.eq_ignore_ascii_case(name));
            if is_taken || headers.len() == HEADERS || !is_primitive(property.get("type")?) {
                return None;
            }
            headers.push(MirroredHeader {
                name: name.into(),
                path: path.iter().map(|&key| key.into()).collect(),
            });
        }
        collect(property, path, headers)?;
        path.pop();
    }
    Some(())
}

fn is_primitive(kind: Json<'_>) -> bool {
    matches!(kind.as_str(), Some("string" | "boolean" | "integer"))
        || (!kind.is_empty()
            && !kind.is_object()
            && kind.items().all(|kind| kind.as_str() == Some("null") || is_primitive(kind)))
}

const KEYWORD: &str = "x-mcp-header";
/// More than HTTP servers accept.
const HEADERS: usize = 100;

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::frame::{OwnedFrame, Surrogates};

    fn of(properties: &Value) -> Option<Vec<MirroredHeader>> {
        let schema = json!({"properties": properties}).to_string();
        mirrored(OwnedFrame::scan(schema.into(), Surrogates::Replace).unwrap().root())
    }

    #[test]
    fn nested_properties_are_found() {
        let found = of(
            &json!({"at": {"properties": {"region": {"type": ["string", "null"], KEYWORD: "Region"}}}}),
        );
        assert_eq!(
            found,
            Some(vec![MirroredHeader {
                name: "Region".into(),
                path: vec!["at".into(), "region".into()]
            }])
        );
    }

    #[test]
    fn annotations_that_break_the_rules_are_reported() {
        for broken in [
            json!({"a": {"type": "number", KEYWORD: "A"}}),
            json!({"a": {"type": "string", KEYWORD: "A B"}}),
            json!({"a": {"type": "string", KEYWORD: ""}}),
            json!({"a": {"type": "string", KEYWORD: "A"}, "b": {"type": "string", KEYWORD: "a"}}),
            json!({"a": {"items": {"type": "string", KEYWORD: "A"}}}),
        ] {
            assert_eq!(of(&broken), None, "{broken}");
        }
    }
}
