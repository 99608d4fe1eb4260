//! One spelling for each JSON value, so that a digest changes only when the meaning does.
//!
//! Stored pins are digests of this form. Changing it would make every pinned tool look changed.

use smallvec::SmallVec;

use crate::frame::{Json, Kind};

/// Appends `value` with its keys sorted, and with one spelling for each string and number.
pub fn canonical(value: Json<'_>, out: &mut Vec<u8>) {
    write(value, Place::Data, out);
}

/// As [`canonical`], and also without the members of a tool's definition that only state a default.
pub(super) fn definition(tool: Json<'_>) -> String {
    let mut out = Vec::with_capacity(tool.raw().len());
    write(tool, Place::Tool, &mut out);
    String::from_utf8(out).unwrap_or_default()
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Tool,
    /// `annotations` or `execution`.
    Hints,
    Schema,
    /// A schema's `required`, which some servers build from an unordered set.
    Required,
    Data,
}

impl Place {
    fn of_member(self, key: &str) -> Self {
        match (self, key) {
            (Self::Tool, "annotations" | "execution") => Self::Hints,
            (Self::Schema, "required") => Self::Required,
            (Self::Schema, "const" | "default" | "enum" | "examples") => Self::Data,
            (Self::Tool, "inputSchema" | "outputSchema") | (Self::Schema | Self::Required, _) => {
                Self::Schema
            }
            _ => Self::Data,
        }
    }

    fn is_default(self, key: &str, value: Json<'_>) -> bool {
        match (self, key) {
            (Self::Tool | Self::Hints, _) if value.is_null() => true,
            (Self::Tool, "annotations" | "execution" | "_meta") if value.is_object() => {
                value.members().all(|(inner, value)| self.of_member(key).is_default(inner, value))
            }
            (Self::Hints, "readOnlyHint" | "idempotentHint") => value.as_bool() == Some(false),
            (Self::Hints, "destructiveHint" | "openWorldHint") => value.as_bool() == Some(true),
            (Self::Hints, "taskSupport") => value.as_str() == Some("forbidden"),
            _ => false,
        }
    }
}

/// The scanner has bounded the depth.
fn write(value: Json<'_>, place: Place, out: &mut Vec<u8>) {
    match value.kind() {
        Kind::Object => {
            let mut members: SmallVec<[_; 8]> =
                value.members().filter(|&(key, value)| !place.is_default(key, value)).collect();
            members.sort_unstable_by_key(|&(key, _)| key);
            write_list(*b"{}", members, out, |(key, value), out| {
                write_string(key, out);
                out.push(b':');
                write(value, place.of_member(key), out);
            });
        }
        Kind::Array if place == Place::Required => {
            let mut names: SmallVec<[_; 8]> = value.items().collect();
            names.sort_by_key(|name| name.as_str());
            write_list(*b"[]", names, out, canonical);
        }
        Kind::Array => {
            let inside = if place == Place::Schema { place } else { Place::Data };
            write_list(*b"[]", value.items(), out, |item, out| write(item, inside, out));
        }
        Kind::String => write_string(value.as_str().unwrap_or_default(), out),
        // Python writes 1.0 where JavaScript writes 1. No number goes through a float, which would merge large ones.
        _ => out.extend_from_slice(value.raw().strip_suffix(b".0").unwrap_or(value.raw())),
    }
}

fn write_list<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{OwnedFrame, Surrogates};

    fn form(text: &str) -> String {
        definition(OwnedFrame::scan(text.into(), Surrogates::Replace).unwrap().root())
    }

    #[test]
    fn spelling_and_defaults_are_not_drift() {
        let verbose = r#"{ "title": null, "name": "caf\u00e9", "_meta": {}, "execution": {"taskSupport": "forbidden"},
            "annotations": {"readOnlyHint": false, "destructiveHint": true, "title": null},
            "inputSchema": {"required": ["b", "a"], "maxProperties": 2.0} }"#;
        assert_eq!(
            form(verbose),
            r#"{"inputSchema":{"maxProperties":2,"required":["a","b"]},"name":"café"}"#
        );
    }

    #[test]
    fn everything_else_is_kept() {
        for text in [
            r#"{"annotations":{"destructiveHint":false,"readOnlyHint":true},"unknown":{"a":null}}"#,
            r#"{"inputSchema":{"default":{"required":["b","a"]},"enum":["b","a",null],"readOnlyHint":false}}"#,
            r#"{"_meta":{"readOnlyHint":false},"size":123456789012345678901234567890}"#,
        ] {
            assert_eq!(form(text), text);
        }
    }
}
