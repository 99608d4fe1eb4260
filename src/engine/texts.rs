//! Every string and key of a message that someone may read.
//!
//! All are visited by default, unknown members too. The few opaque fields count as such only at
//! their place in the protocol, so a server cannot borrow their names.

use std::borrow::Cow;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::budget::Overrun;
use crate::detect::LENIENT_BASE64;
use crate::frame::{Json, Kind, Splice};
use crate::mcp::{Message, Method, meta};

/// Base64 characters that are decoded to tell text from an image or other binary data.
const PROBE: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Text<'f> {
    pub(super) node: Json<'f>,
    /// The key that it stands under, through any arrays. A key has none.
    pub(super) key: Option<Json<'f>>,
    pub(super) form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Plain,
    /// A cursor, a task's id or a login's URL, which works only if it comes back unchanged.
    Handle,
    /// The `blob` of a resource, or the `data` of an image or a sound.
    Base64,
}

impl<'f> Text<'f> {
    pub(super) fn key_name(self) -> &'f str {
        self.key.and_then(Json::as_str).unwrap_or_default()
    }

    /// What a reader gets. Binary data gives nothing.
    #[inline]
    pub(super) fn content(self) -> Cow<'f, str> {
        let written = self.node.as_str().unwrap_or_default();
        if self.form == Form::Base64 { decode_text(written).into() } else { written.into() }
    }

    pub(super) fn replace(self, content: &str, splice: &mut Splice) {
        if self.form == Form::Base64 {
            splice.replace_string(self.node, &STANDARD.encode(content));
        } else if self.node.is_key() {
            // Two keys must not become one.
            splice.replace_string(self.node, &format!("{content}#{}", self.node.index()));
        } else {
            splice.replace_string(self.node, content);
        }
    }
}

/// A call's arguments, and any other request's parameters.
pub(super) fn arguments(message: Message<'_>) -> Option<Json<'_>> {
    let is_call = message.method() == Method::CallTool;
    if is_call {
        message.param("arguments").filter(|given| !given.is_null())
    } else {
        message.params()
    }
}

pub(super) fn each_text<'f>(
    message: Message<'f>,
    visit: &mut impl FnMut(Text<'f>) -> Result<(), Overrun>,
) -> Result<(), Overrun> {
    let mut walk = Walk { visit, message };
    message.root().members().try_for_each(|(name, value)| match name {
        "jsonrpc" | "id" => Ok(()),
        "method" if message.method() != Method::Unknown => Ok(()),
        "params" | "result" => walk.protocol(value),
        _ => walk.member(value),
    })
}

struct Walk<'v, 'f, V> {
    visit: &'v mut V,
    message: Message<'f>,
}

impl<'f, V: FnMut(Text<'f>) -> Result<(), Overrun>> Walk<'_, 'f, V> {
    /// A value whose shape the protocol defines. Its own words need no inspection.
    fn protocol(&mut self, value: Json<'f>) -> Result<(), Overrun> {
        match value.kind() {
            Kind::Array => value.items().try_for_each(|item| self.protocol(item)),
            Kind::Object => {
                value.members().try_for_each(|(name, member)| self.field(value, name, member))
            }
            _ => self.free(value, None),
        }
    }

    fn field(&mut self, object: Json<'f>, name: &str, value: Json<'f>) -> Result<(), Overrun> {
        let is_body = || self.message.body().is_some_and(|body| body.index() == object.index());
        let text = |form| Text { node: value, key: Some(value.key()), form };
        match (name, value.as_str()) {
            ("type", Some("text")) | ("resultType", Some("complete")) => Ok(()),
            ("text" | "name" | "arguments" | "structuredContent" | "isError" | "_meta", _) => {
                self.free(value, None)
            }
            // The answers to a form are the user's own, and only look like a content block.
            ("content", None) if object.get("action").is_some() => self.free(value, None),
            (
                "content" | "contents" | "messages" | "resource" | "params" | "result" | "task"
                | "tasks",
                None,
            ) => self.protocol(value),
            ("inputRequests" | "inputResponses", None) if value.is_object() => {
                value.members().try_for_each(|(_, input)| {
                    self.free(input.key(), None)?;
                    self.protocol(input)
                })
            }
            ("requestState", Some(_)) if is_body() => Ok(()),
            ("cursor" | "nextCursor" | "taskId" | "elicitationId", Some(_)) => {
                (self.visit)(text(Form::Handle))
            }
            ("url", Some(_)) if object.str_at("mode") == Some("url") => {
                (self.visit)(text(Form::Handle))
            }
            ("blob", Some(data)) if is_base64(data) => (self.visit)(text(Form::Base64)),
            ("data", Some(data))
                if matches!(object.str_at("type"), Some("image" | "audio")) && is_base64(data) =>
            {
                (self.visit)(text(Form::Base64))
            }
            _ => self.member(value),
        }
    }

    fn member(&mut self, value: Json<'f>) -> Result<(), Overrun> {
        use meta::*;
        let key = value.key();
        if !matches!(
            key.as_str(),
            Some(PROTOCOL_VERSION | CLIENT_CAPABILITIES | CLIENT_INFO | SERVER_INFO)
        ) {
            self.free(key, None)?;
        }
        self.free(value, Some(key))
    }

    /// A value of any shape.
    fn free(&mut self, value: Json<'f>, key: Option<Json<'f>>) -> Result<(), Overrun> {
        match value.kind() {
            Kind::String => (self.visit)(Text { node: value, key, form: Form::Plain }),
            Kind::Array => value.items().try_for_each(|item| self.free(item, key)),
            Kind::Object => value.members().try_for_each(|(_, member)| self.member(member)),
            Kind::Null | Kind::Bool | Kind::Number => Ok(()),
        }
    }
}

/// Prose after a start that looks like base64 is still prose.
fn is_base64(data: &str) -> bool {
    let is_digit = |byte: u8| {
        byte.is_ascii_alphanumeric() | matches!(byte, b'+' | b'/' | b'=' | b'\r' | b'\n')
    };
    // Without an early exit inside a chunk, this compiles to vector instructions.
    data.as_bytes()
        .chunks(4096)
        .all(|chunk| chunk.iter().fold(true, |all, byte| all & is_digit(*byte)))
        && (data.len() > PROBE || data.len().is_multiple_of(4))
}

fn decode_text(data: &str) -> String {
    let digits = || data.bytes().filter(|byte| !matches!(byte, b'\r' | b'\n' | b'='));
    let (mut probe, mut start) = ([b'A'; PROBE], [0; PROBE]);
    let length = probe.iter_mut().zip(digits()).map(|(slot, digit)| *slot = digit).count();
    let decoded = LENIENT_BASE64.decode_slice(probe.split_at(length).0, &mut start).unwrap_or(0);
    let start = start.split_at(decoded).0;
    if start.contains(&0) || str::from_utf8(start).is_err_and(|error| error.error_len().is_some()) {
        return String::new();
    }
    String::from_utf8_lossy(
        &LENIENT_BASE64.decode(digits().collect::<Vec<_>>()).unwrap_or_default(),
    )
    .into_owned()
}
