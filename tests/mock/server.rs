//! A scriptable MCP server for the black-box tests: `mock SCRIPT.json`.
//!
//! It appends all that it receives to `SCRIPT.log`. `script.rs` lists what a script can say.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a test fixture")]

mod calls;
mod http;
mod protocol;
mod script;

use std::io::Write;
use std::rc::Rc;
use std::time::Duration;

use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};

use self::protocol::{Output, Session};
use self::script::{log, script};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let script = script();
    let _caught = script.stubborn.then(|| signal(SignalKind::terminate()).unwrap());
    let env: serde_json::Map<_, _> =
        std::env::vars().map(|(name, value)| (name, value.into())).collect();
    log(json!({ "started": { "cwd": std::env::current_dir().unwrap(), "env": env } }));
    tokio::time::sleep(Duration::from_millis(script.start_delay_ms)).await;
    let tasks = LocalSet::new();
    match script.http {
        Some(style) => tasks.run_until(http::serve(style)).await,
        None => tasks.run_until(serve_stdio()).await,
    }
    // Open calls are answered after the end of input, as real servers do.
    tasks.await;
    if script.stubborn {
        std::future::pending::<()>().await;
    }
}

async fn serve_stdio() {
    let (sender, mut lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin().lines().try_for_each(|line| sender.send(line.unwrap()))
    });
    let print = |line: &str| _ = std::io::stdout().write_all(format!("{line}\n").as_bytes());
    let output: Output = Rc::new(print);
    let session = Rc::new(Session::default());
    session.general.replace(Some(output.clone()));
    let script = script();
    script.banner.iter().for_each(|line| print(line));
    while let Some(line) = lines.recv().await {
        log(json!({ "line": line }));
        script.junk.iter().for_each(|line| print(line));
        if let Ok(message) = serde_json::from_str(&line) {
            spawn_local(session.clone().handle(message, output.clone()));
        }
    }
}
