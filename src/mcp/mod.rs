//! Borrowed views of MCP messages, and the gateway's own replies.

#![forbid(unsafe_code)]
