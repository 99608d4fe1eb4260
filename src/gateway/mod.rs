//! Workers that join sessions to transports.

#![forbid(unsafe_code)]

pub mod config;
pub mod front;
pub mod machine;
