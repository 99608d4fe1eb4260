//! Decisions without proxying.

#![forbid(unsafe_code)]
