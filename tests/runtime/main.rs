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

use ravelin::runtime::{Backend, Choice, Launch, block_on, block_on_lines};

/// Only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(60);

/// Readiness I/O, and io_uring where this machine allows it.
fn backends() -> Vec<Backend> {
    let mut backends = vec![Backend::Poll, Backend::select(Choice::Auto).unwrap().backend];
    backends.dedup();
    backends
}

fn on_each_backend(test: impl AsyncFn()) {
    let patient = async || tokio::time::timeout(PATIENCE, test()).await;
    for backend in backends() {
        block_on(backend, patient()).unwrap().unwrap_or_else(|_| panic!("it hung on {backend}"));
    }
    if backends().contains(&Backend::Uring) {
        block_on_lines(Backend::Uring, patient()).unwrap().expect("it hung on multishot reads");
    }
}

fn shell(script: &str) -> Launch {
    Launch { command: "sh".into(), args: vec!["-c".into(), script.into()], ..Launch::default() }
}
