//! A frame seen as exactly one kind of JSON-RPC message.

use std::fmt;

use smallvec::SmallVec;

use super::Method;
use crate::frame::{Json, Kind, is_case_variant, quoted};

/// Ids are kept while their request is open.
const MAX_ID_BYTES: usize = 512;

/// Members that decide what a peer does, and so must mean the same to every parser.
const ENVELOPE: &[&str] = &["jsonrpc", "id", "method", "params", "result", "error"];
#[rustfmt::skip]
const PARAMS: &[&str] = &[
    "name", "arguments", "_meta", "uri", "cursor", "task", "taskId", "inputResponses", "requestState",
    "requestId", "progressToken", "capabilities", "protocolVersion", "notifications",
];
#[rustfmt::skip]
const RESULT: &[&str] = &[
    "content", "isError", "structuredContent", "resultType", "_meta", "tools", "nextCursor", "instructions",
    "capabilities", "inputRequests", "requestState", "task", "taskId",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Request,
    Notification,
    Result,
    Error,
}

/// Why valid JSON is not a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("batches are not accepted; send each message on its own")]
    Batch,
    #[error("it is not a JSON-RPC 2.0 object")]
    NotJsonRpc,
    #[error("it must have exactly one of `method`, `result` and `error`")]
    Ambiguous,
    #[error("a key differs from `{0}` only by case, and parsers disagree on such keys")]
    CaseVariant(&'static str),
    #[error("its id must be an integer or a string of at most {MAX_ID_BYTES} bytes")]
    BadId,
    #[error("`{0}` is a request and needs an id")]
    MissingId(&'static str),
    #[error("`{0}` is a notification and takes no id")]
    UnexpectedId(&'static str),
    #[error("`{0}` must be an object")]
    NotAnObject(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub struct Message<'f> {
    root: Json<'f>,
    shape: Shape,
    method: Method,
    method_name: &'f str,
    id: Option<Json<'f>>,
    body: Option<Json<'f>>,
}

impl<'f> Message<'f> {
    pub fn parse(root: Json<'f>) -> Result<Self, Violation> {
        if root.kind() == Kind::Array {
            return Err(Violation::Batch);
        }
        let [mut version, mut id, mut method, mut params, mut result, mut error] = [None; 6];
        for (key, value) in root.members() {
            match key {
                "jsonrpc" => version = Some(value),
                "id" => id = Some(value),
                "method" => method = Some(value),
                "params" => params = Some(value),
                "result" => result = Some(value),
                "error" => error = Some(value),
                _ => refuse_variant(key, ENVELOPE)?,
            }
        }
        if version.and_then(Json::as_str) != Some("2.0") {
            return Err(Violation::NotJsonRpc);
        }
        let (shape, body) = match (method, result, error) {
            (Some(_), None, None) if id.is_some() => {
                (Shape::Request, params.filter(|params| !params.is_null()))
            }
            (Some(_), None, None) => {
                (Shape::Notification, params.filter(|params| !params.is_null()))
            }
            (None, Some(_), None) => (Shape::Result, result),
            (None, None, Some(_)) => (Shape::Error, error),
            _ => return Err(Violation::Ambiguous),
        };
        let method_name = method.map_or(Some(""), Json::as_str).ok_or(Violation::NotJsonRpc)?;
        // A peer that could not read a request's id says so with an error whose id is null.
        let id = id.filter(|id| shape != Shape::Error || !id.is_null());
        let message =
            Self { root, shape, method: Method::from_name(method_name), method_name, id, body };
        message.check_id()?;
        message.check_body()?;
        Ok(message)
    }

    fn check_id(&self) -> Result<(), Violation> {
        let known = self.method != Method::Unknown;
        match (self.shape, self.id) {
            (_, Some(id)) if Id::bytes_of(id).is_none() => Err(Violation::BadId),
            (Shape::Result, None) => Err(Violation::BadId),
            (Shape::Request, _) if self.method.is_notification() => {
                Err(Violation::UnexpectedId(self.method.name()))
            }
            (Shape::Notification, _) if known && !self.method.is_notification() => {
                Err(Violation::MissingId(self.method.name()))
            }
            _ => Ok(()),
        }
    }

    fn check_body(&self) -> Result<(), Violation> {
        let Some(body) = self.body else { return Ok(()) };
        let known = match self.shape {
            Shape::Result => RESULT,
            Shape::Error if body.is_object() => return Ok(()),
            Shape::Error => return Err(Violation::NotAnObject("error")),
            _ if body.is_object() => PARAMS,
            _ => return Err(Violation::NotAnObject("params")),
        };
        body.members()
            .filter(|(key, _)| !known.contains(key))
            .try_for_each(|(key, _)| refuse_variant(key, known))
    }

    pub fn root(&self) -> Json<'f> {
        self.root
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    pub fn is_reply(&self) -> bool {
        matches!(self.shape, Shape::Result | Shape::Error)
    }

    pub fn method(&self) -> Method {
        self.method
    }

    /// The method as the peer wrote it; empty for a reply.
    pub fn method_name(&self) -> &'f str {
        self.method_name
    }

    pub fn id(&self) -> Option<Json<'f>> {
        self.id
    }

    /// Whichever of `params`, `result` and `error` the message has.
    pub fn body(&self) -> Option<Json<'f>> {
        self.body
    }

    pub fn params(&self) -> Option<Json<'f>> {
        self.body.filter(|_| !self.is_reply())
    }

    pub fn result(&self) -> Option<Json<'f>> {
        self.body.filter(|_| self.shape == Shape::Result)
    }

    pub fn error(&self) -> Option<Json<'f>> {
        self.body.filter(|_| self.shape == Shape::Error)
    }

    pub fn error_code(&self) -> Option<i64> {
        self.error()?.get("code")?.as_i64()
    }

    #[inline]
    pub fn param(&self, key: &str) -> Option<Json<'f>> {
        self.params()?.get(key)
    }

    /// The tool, prompt, resource or task that the request is about.
    pub fn subject(&self) -> Option<&'f str> {
        self.param(self.method.subject_member()?)?.as_str()
    }

    /// A member of the `_meta` of the parameters or the result.
    #[inline]
    pub fn meta(&self, key: &str) -> Option<Json<'f>> {
        self.body?.get("_meta")?.get(key)
    }

    /// `complete`, `input_required` or an extension's word; `None` unless this is a result.
    pub fn result_type(&self) -> Option<&'f str> {
        Some(self.result()?.str_at("resultType").unwrap_or("complete"))
    }
}

fn refuse_variant(key: &str, known: &[&'static str]) -> Result<(), Violation> {
    known
        .iter()
        .find(|known| is_case_variant(key, known))
        .map_or(Ok(()), |known| Err(Violation::CaseVariant(known)))
}

/// A request id or progress token as JSON text, so `7` and `"7"` differ.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Id(SmallVec<[u8; 40]>);

impl Id {
    /// `None` unless the value is a short string or is written as an integer.
    #[inline]
    pub fn of(value: Json<'_>) -> Option<Self> {
        let bytes = Self::bytes_of(value)?;
        // A peer that echoes a string escapes it in its own way.
        let escaped = value.as_str().filter(|_| bytes.contains(&b'\\'));
        Some(escaped.map_or_else(|| Self(SmallVec::from_slice(bytes)), Self::string))
    }

    #[inline]
    fn bytes_of(value: Json<'_>) -> Option<&[u8]> {
        let raw = value.raw();
        let is_integer = || raw.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'-'));
        (raw.len() <= MAX_ID_BYTES && (value.kind() == Kind::String || is_integer())).then_some(raw)
    }

    /// For an error about a message whose id could not be read.
    pub fn null() -> Self {
        Self::written("null")
    }

    /// An id from its JSON text.
    pub fn written(json: &str) -> Self {
        Self(SmallVec::from_slice(json.as_bytes()))
    }

    #[inline]
    pub fn number(number: u64) -> Self {
        Self::written(itoa::Buffer::new().format(number))
    }

    pub fn string(text: &str) -> Self {
        Self::written(&quoted(text))
    }

    pub fn as_number(&self) -> Option<u64> {
        str::from_utf8(&self.0).ok()?.parse().ok()
    }

    /// The JSON text.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{OwnedFrame, Surrogates};

    fn shape_of(members: &str) -> Result<Shape, Violation> {
        let text = format!(r#"{{"jsonrpc":"2.0",{members}}}"#);
        Message::parse(OwnedFrame::scan(text.into(), Surrogates::Refuse).unwrap().root())
            .map(|message| message.shape())
    }

    #[test]
    fn each_shape_is_recognised() {
        assert_eq!(
            shape_of(r#""id":"a","method":"ping","params":null,"extra":1"#),
            Ok(Shape::Request)
        );
        assert_eq!(
            shape_of(r#""id":1234567890123456789012345678901,"method":"ping""#),
            Ok(Shape::Request)
        );
        assert_eq!(shape_of(r#""method":"notifications/initialized""#), Ok(Shape::Notification));
        assert_eq!(shape_of(r#""id":1,"result":{}"#), Ok(Shape::Result));
        assert_eq!(shape_of(r#""id":null,"error":{"code":-32700}"#), Ok(Shape::Error));
    }

    #[test]
    fn what_peers_would_read_differently_is_refused() {
        for (members, violation) in [
            (r#""id":1,"method":"ping","result":{}"#, Violation::Ambiguous),
            (r#""id":1,"method":"ping","Method":"tools/call""#, Violation::CaseVariant("method")),
            (r#""id":1,"method":"ping","paramſ":{}"#, Violation::CaseVariant("params")),
            (
                r#""id":1,"method":"tools/call","params":{"name":"a","NAME":"b"}"#,
                Violation::CaseVariant("name"),
            ),
            (r#""id":1,"result":{"tools":[],"Tools":[]}"#, Violation::CaseVariant("tools")),
            (r#""method":"tools/call""#, Violation::MissingId("tools/call")),
            (
                r#""id":1,"method":"notifications/progress""#,
                Violation::UnexpectedId("notifications/progress"),
            ),
            (r#""id":7.0,"method":"ping""#, Violation::BadId),
            (r#""id":null,"method":"ping""#, Violation::BadId),
            (r#""id":1,"method":"tools/call","params":["a"]"#, Violation::NotAnObject("params")),
        ] {
            assert_eq!(shape_of(members), Err(violation), "{members}");
        }
    }
}
