//! Text to findings with spans.

#![forbid(unsafe_code)]

pub mod poison;
