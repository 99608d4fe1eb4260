//! Detection as its user meets it: `bench corpus` and `scan`.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test code")]

#[path = "../support/mod.rs"]
mod support;

mod measure;
mod scan;
