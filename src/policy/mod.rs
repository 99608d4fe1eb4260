//! YAML to a checked policy.

#![forbid(unsafe_code)]
