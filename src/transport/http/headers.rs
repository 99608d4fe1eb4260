//! MCP's header names, and reading the headers that describe a body.

use std::borrow::Cow;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use http::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};

pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
pub const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
pub const PARAM_PREFIX: &str = "mcp-param-";

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";
pub const JSON_OR_EVENTS: &str = "application/json, text/event-stream";

/// A body that its recipient could read differently from the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodingError {
    #[error("the body's charset is not UTF-8")]
    Charset,
    #[error("the body has a Content-Encoding; it must be sent uncompressed")]
    Compressed,
}

/// Accepts only plain UTF-8: another charset or a compression would change what the bytes say.
pub fn check_encoding(headers: &HeaderMap) -> Result<(), EncodingError> {
    if headers
        .get_all(CONTENT_ENCODING)
        .iter()
        .any(|value| !value.as_bytes().eq_ignore_ascii_case(b"identity"))
    {
        return Err(EncodingError::Compressed);
    }
    let parameters = headers
        .get_all(CONTENT_TYPE)
        .into_iter()
        .flat_map(|value| split(value.as_bytes(), b';').skip(1));
    for parameter in parameters {
        let mut parts = split(parameter, b'=');
        if parts.next().is_some_and(|name| name.eq_ignore_ascii_case(b"charset")) {
            let charset = parts.next().unwrap_or_default();
            if !["utf-8", "utf8", "\"utf-8\""]
                .iter()
                .any(|utf8| charset.eq_ignore_ascii_case(utf8.as_bytes()))
            {
                return Err(EncodingError::Charset);
            }
        }
    }
    Ok(())
}

/// Whether `Content-Type` names `media_type`.
pub fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    headers
        .get(CONTENT_TYPE)
        .is_some_and(|value| essence(value.as_bytes()).eq_ignore_ascii_case(media_type.as_bytes()))
}

/// Whether `Accept` admits `media_type`. Without the header, anything goes.
pub fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    let media_type = media_type.as_bytes();
    let admits = |range: &[u8]| match range.strip_suffix(b"*") {
        Some(prefix) => prefix == b"*/" || media_type.starts_with(prefix),
        None => range.eq_ignore_ascii_case(media_type),
    };
    let mut values = headers.get_all(ACCEPT).into_iter().peekable();
    values.peek().is_none()
        || values.flat_map(|value| split(value.as_bytes(), b',')).map(essence).any(admits)
}

/// Whether `Accept` names `media_type` first, or does not admit the `other`.
pub fn prefers(headers: &HeaderMap, media_type: &str, other: &str) -> bool {
    let is_first = headers
        .get(ACCEPT)
        .is_some_and(|value| value.as_bytes().starts_with(media_type.as_bytes()));
    is_first || !accepts(headers, other)
}

fn essence(media_type: &[u8]) -> &[u8] {
    split(media_type, b';').next().unwrap_or_default()
}

fn split(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    text.split(move |&byte| byte == separator).map(<[u8]>::trim_ascii)
}

/// The value of a header that mirrors `text` from a body, wrapped in base64 unless it is plain.
pub fn encode_mirrored(text: &str) -> Option<HeaderValue> {
    let plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && wrapped(text).is_none();
    if plain {
        text.try_into().ok()
    } else {
        format!("=?base64?{}?=", STANDARD.encode(text)).try_into().ok()
    }
}

/// The text that a mirrored header stands for, unless the header is malformed.
pub fn decode_mirrored(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    match wrapped(text) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(Cow::Borrowed(text)),
    }
}

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(name: HeaderName, value: &'static str) -> HeaderMap {
        HeaderMap::from_iter([(name, HeaderValue::from_static(value))])
    }

    #[test]
    fn only_plain_utf8_bodies_pass() {
        for value in [
            "application/json",
            "Application/JSON ; Charset=UTF-8",
            "application/json;charset=\"utf-8\"",
        ] {
            let headers = one(CONTENT_TYPE, value);
            assert!(has_type(&headers, JSON) && check_encoding(&headers).is_ok(), "{value}");
        }
        for value in [
            "application/json; charset=utf-7",
            "application/json; charset=utf-8; CHARSET = utf-16le",
        ] {
            assert_eq!(check_encoding(&one(CONTENT_TYPE, value)), Err(EncodingError::Charset));
        }
        assert_eq!(check_encoding(&one(CONTENT_ENCODING, "gzip")), Err(EncodingError::Compressed));
    }

    #[test]
    fn accept_ranges_are_understood() {
        for value in ["*/*", "text/*", "application/json, Text/Event-Stream;q=0.5"] {
            assert!(accepts(&one(ACCEPT, value), EVENT_STREAM), "{value}");
        }
        assert!(!accepts(&one(ACCEPT, "application/json"), EVENT_STREAM));
    }

    #[test]
    fn mirrored_values_survive_the_trip() {
        for text in [
            "read_file",
            "two words",
            " padded",
            "na\u{ef}ve",
            "a\r\nX-Evil: 1",
            "=?base64?eA==?=",
            "",
        ] {
            let value = encode_mirrored(text).unwrap();
            assert_eq!(decode_mirrored(&value).as_deref(), Some(text));
        }
        assert_eq!(encode_mirrored("two words").unwrap(), "two words");
        assert_eq!(decode_mirrored(&HeaderValue::from_static("=?base64?!?=")), None);
    }
}
