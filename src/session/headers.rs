//! Arguments that a tool's schema has mirrored in `Mcp-Param-*` headers.

use crate::engine::catalog::{Catalog, MirroredHeader, Tool};
use crate::frame::{Json, Kind, OwnedFrame, Splice, Surrogates};

/// The headers for a call, each named without its prefix.
pub(super) fn for_call(tool: &Tool, arguments: Option<Json<'_>>) -> Vec<(String, String)> {
    declared(tool)
        .filter_map(|mirrored| {
            Some((mirrored.name.clone(), text_of(value_of(mirrored, arguments)?)?))
        })
        .collect()
}

pub(super) fn is_declared(tool: &Tool, header: &str) -> bool {
    declared(tool).any(|mirrored| mirrored.name.eq_ignore_ascii_case(header))
}

/// Whether each declared header is sent exactly when its argument is, once, and with the same value.
pub(super) fn agree(tool: &Tool, arguments: Option<Json<'_>>, sent: &[(String, String)]) -> bool {
    declared(tool).all(|mirrored| {
        let mut headers = sent.iter().filter(|(name, _)| name.eq_ignore_ascii_case(&mirrored.name));
        let value = value_of(mirrored, arguments);
        match (headers.next(), value.and_then(text_of)) {
            (None, None) => true,
            (Some((_, header)), Some(text)) if headers.next().is_none() => {
                if value.is_some_and(|value| value.kind() == Kind::Number) {
                    whole(header) == text
                } else {
                    *header == text
                }
            }
            _ => false,
        }
    })
}

/// A tool whose annotations break the rules cannot be called over modern HTTP, so it is not listed.
pub(super) fn without_uncallable(catalog: &Catalog, list: Vec<u8>) -> Vec<u8> {
    let is_callable = |tool: Json<'_>| {
        tool.str_at("name")
            .and_then(|name| catalog.tool(name))
            .is_none_or(|tool| tool.live.headers.is_some())
    };
    OwnedFrame::scan_or_return(list, Surrogates::Replace).map_or_else(
        |(_, list)| list,
        |frame| {
            let mut splice = Splice::default();
            frame
                .root()
                .dig(&["result", "tools"])
                .into_iter()
                .for_each(|tools| splice.retain_items(tools, is_callable));
            splice.apply(frame.root())
        },
    )
}

fn declared(tool: &Tool) -> impl Iterator<Item = &MirroredHeader> {
    tool.live.headers.iter().flatten()
}

fn value_of<'f>(mirrored: &MirroredHeader, arguments: Option<Json<'f>>) -> Option<Json<'f>> {
    mirrored.path.iter().try_fold(arguments?, |value, key| value.get(key))
}

fn text_of(value: Json<'_>) -> Option<String> {
    match value.kind() {
        Kind::String => value.as_str().map(str::to_owned),
        Kind::Number | Kind::Bool => Some(whole(&value.to_string()).to_owned()),
        Kind::Null | Kind::Array | Kind::Object => None,
    }
}

/// Integers are compared as numbers, so `42.0` is `42`.
fn whole(number: &str) -> &str {
    number
        .split_once('.')
        .filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'))
        .map_or(number, |(whole, _)| whole)
}
