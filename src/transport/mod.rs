//! Moves frames over stdio and HTTP.

#![forbid(unsafe_code)]

pub mod http;
pub mod lines;
