//! The hash-chained log.

#![forbid(unsafe_code)]
