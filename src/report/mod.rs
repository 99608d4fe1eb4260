//! The audit trail for people.

#![forbid(unsafe_code)]

pub mod sarif;
pub mod scan;
