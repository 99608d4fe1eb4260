//! Writes the messages that the gateway sends in its own name. Each body is JSON text.

use std::fmt::Display;

use serde_json::json;

use super::{Id, Method};

pub fn request(id: &Id, method: Method, params: impl Display) -> Vec<u8> {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{}","params":{params}}}"#, method.name())
        .into()
}

pub fn notification(method: Method, params: impl Display) -> Vec<u8> {
    format!(r#"{{"jsonrpc":"2.0","method":"{}","params":{params}}}"#, method.name()).into()
}

pub fn result(id: &Id, result: impl Display) -> Vec<u8> {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#).into()
}

pub fn error(id: &Id, error: impl Display) -> Vec<u8> {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#).into()
}

pub fn plain_error(id: &Id, code: i64, message: &str) -> Vec<u8> {
    error(id, json!({ "code": code, "message": message }))
}

pub fn cancellation(id: &Id, reason: &str) -> Vec<u8> {
    notification(
        Method::Cancelled,
        format_args!(r#"{{"requestId":{id},"reason":{}}}"#, json!(reason)),
    )
}

/// How the gateway names itself where the protocol asks for an implementation.
pub fn own_info() -> serde_json::Value {
    json!({ "name": "ravelin", "version": env!("CARGO_PKG_VERSION") })
}
