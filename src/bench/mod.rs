//! Measuring speed and detection.

#![forbid(unsafe_code)]

pub mod corpus;
pub mod latency;
