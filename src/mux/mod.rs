//! Many servers as one.

#![forbid(unsafe_code)]
