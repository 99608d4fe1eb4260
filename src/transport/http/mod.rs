//! HTTP/1.1 on one thread: a server layer, a pooled client, and MCP towards one server.

pub mod body;
pub mod client;
pub mod headers;
pub mod oauth;
pub mod server;
pub mod sse;
#[cfg(test)]
mod tests;
pub mod tls;
pub mod upstream;

use tokio::io::{AsyncRead, AsyncWrite};

/// A connection, with or without TLS.
trait Io: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Io for T {}
