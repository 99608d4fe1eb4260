//! Streams, children, the sandbox and the measuring commands, on both backends.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "tests"
)]

mod children;
#[cfg(target_os = "linux")]
mod fallback;
mod measuring;
#[cfg(target_os = "linux")]
mod sandbox;
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod wrapper;

use std::time::Duration;

use ravelin::runtime::{Backend, Choice, Launch, block_on};

/// Only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(60);

/// Readiness I/O, and io_uring where this machine allows it.
fn backends() -> Vec<Backend> {
    let mut backends = vec![Backend::Poll, Backend::select(Choice::Auto).unwrap().backend];
    backends.dedup();
    backends
}

fn on_each_backend(test: impl AsyncFn()) {
    for backend in backends() {
        let outcome = block_on(backend, async { tokio::time::timeout(PATIENCE, test()).await });
        outcome.unwrap().unwrap_or_else(|_| panic!("it hung on {backend}"));
    }
}

fn shell(script: &str) -> Launch {
    Launch { command: "sh".into(), args: vec!["-c".into(), script.into()], ..Launch::default() }
}
