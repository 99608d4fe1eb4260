//! Bytes to checked JSON frames.

#![forbid(unsafe_code)]
