//! MCP clients' own config files.

#![forbid(unsafe_code)]
