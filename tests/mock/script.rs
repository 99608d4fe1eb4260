//! What a script can say. It is read again for each request, so a test may change it meanwhile.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Script {
    pub era: Era,
    /// Serve HTTP on a free loopback port, and not stdio.
    pub http: Option<Style>,
    /// Answer each POST with one JSON body, and not with a stream.
    pub json: bool,
    /// In place of the built-in tools.
    pub tools: Option<Vec<Value>>,
    /// What a tool does when it is called, by its name. Any other tool echoes its arguments.
    pub calls: BTreeMap<String, Vec<Step>>,
    /// Results by method, in place of the built-in ones.
    pub results: BTreeMap<String, Value>,
    pub instructions: Option<String>,
    pub page_size: Option<usize>,
    pub start_delay_ms: u64,
    pub list_delay_ms: u64,
    /// Never answer `server/discover`.
    pub ignore_probe: bool,
    /// Refuse a second `initialize`.
    pub one_handshake: bool,
    /// Printed at the start.
    pub banner: Option<String>,
    /// Printed for each line read.
    pub junk: Option<String>,
    /// Outlive SIGTERM and the end of input.
    pub stubborn: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Era {
    Legacy,
    Modern,
    #[default]
    Dual,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    Stateful,
    Stateless,
}

/// One step of a call, such as `{"sleep": 50}` or `"hang"`. `get_scripted` takes them as `steps`.
/// A call whose steps give no answer returns the replies that `ask` collected.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Milliseconds.
    Sleep(u64),
    /// Wait until a file of this name exists beside the script.
    Await(String),
    /// Report this progress under the call's token.
    Progress(u64),
    /// Send `{method, params}` as a notification on the call's stream.
    Notify(Value),
    /// The same on the general stream, and to subscribers.
    Broadcast(Value),
    /// Send `{method, params}` to the client as its era prescribes, and wait for the reply.
    Ask(Value),
    /// Send this text as it is, with the call's id for `$ID`.
    Print(String),
    /// Send this text so many times.
    Repeat(String, usize),
    /// On stdio: write this text, with the call's id for `$ID`, then so many KiB and no line end.
    Spill(String, usize),
    /// Write this many bytes to stderr, with no line end.
    Stderr(usize),
    Exit(i32),
    Result(Value),
    Error(Value),
    /// Answer with a task that has this result.
    Task(Value),
    /// Never answer.
    Hang,
    /// Over HTTP, as the only step: answer with this status and an error whose id is null.
    Status(u16),
    /// Over HTTP, as the first step: forget every session, and then go on.
    Forget,
}

pub fn path() -> PathBuf {
    std::env::args_os().nth(1).unwrap().into()
}

pub fn script() -> Script {
    serde_json::from_slice(&fs::read(path()).unwrap()).unwrap()
}

pub fn log(mut event: Value) {
    event["pid"] = std::process::id().into();
    let file = OpenOptions::new().create(true).append(true).open(path().with_extension("log"));
    // Without its folder the test is over, and nobody is left to end this process.
    let Ok(mut file) = file else { std::process::exit(1) };
    file.write_all(format!("{event}\n").as_bytes()).unwrap();
}
