//! The test's side of the mock server. `tests/mock/script.rs` lists what a script can say.

use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Process, eventually, json_lines, replace};

pub struct Mock {
    pub script: String,
    /// A mock on HTTP is started here. One on stdio is started by the gateway.
    listening: Option<(Process, String)>,
}

/// A definition that takes any arguments.
pub fn tool(name: &str, description: &str) -> Value {
    json!({ "name": name, "description": description, "inputSchema": { "type": "object" } })
}

impl Mock {
    pub(super) fn new(path: String, script: Value) -> Self {
        let mut mock = Self { script: path, listening: None };
        mock.rewrite(&script);
        if script.get("http").is_some() {
            let process = Process::spawn(&mut mock.command());
            let url = eventually("the mock's port", || {
                mock.log().iter().find_map(|it| Some(it["url"].as_str()?.into()))
            });
            mock.listening = Some((process, url));
        }
        mock
    }

    pub fn program() -> String {
        let program = Path::new(env!("CARGO_BIN_EXE_ravelin")).with_file_name("examples/mock");
        assert!(program.exists(), "run `cargo build --example mock` first, or all of `cargo test`");
        program.to_str().unwrap().to_owned()
    }

    /// The mock alone, with no gateway.
    pub fn command(&self) -> Command {
        let mut command = Command::new(Self::program());
        command.arg(&self.script).env_clear();
        command
    }

    /// Changes the script, for running processes too.
    pub fn rewrite(&self, script: &Value) {
        replace(&self.script, script.to_string().as_bytes());
    }

    /// Lets the step `{"await": name}` go on.
    pub fn release(&self, name: &str) {
        std::fs::write(Path::new(&self.script).with_file_name(name), "").unwrap();
    }

    /// Runs `meanwhile` with the mock's first process frozen, so that it reads nothing.
    pub fn frozen<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        let pid = Pid::from_raw(self.pids()[0] as i32).unwrap();
        kill_process(pid, Signal::STOP).unwrap();
        let outcome = meanwhile();
        kill_process(pid, Signal::CONT).unwrap();
        outcome
    }

    /// How much its first process has written, once that is past `least` and stands still. Linux only.
    pub fn stalled_output(&self, least: usize) -> usize {
        let (path, mut seen) = (format!("/proc/{}/io", self.pids()[0]), Vec::new());
        eventually("the mock to stall", || {
            let counters = std::fs::read_to_string(&path).unwrap();
            let written = counters.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap();
            let written: usize = written.parse().unwrap();
            seen.push(written);
            (written > least && seen.ends_with(&[written; 30])).then_some(written)
        })
    }

    pub fn url(&self) -> &str {
        &self.listening.as_ref().expect("a script with `http`").1
    }

    /// `--upstream URL` or `-- CMD`.
    pub fn server_args(&self) -> Vec<String> {
        match &self.listening {
            Some((_, url)) => vec!["--upstream".into(), url.clone()],
            None => vec!["--".into(), Self::program(), self.script.clone()],
        }
    }

    /// Its entry in a config.
    pub fn entry(&self) -> Value {
        match &self.listening {
            Some((_, url)) => json!({ "url": url }),
            None => json!({ "command": Self::program(), "args": [self.script] }),
        }
    }

    /// Events with `pid`, and `started: {cwd, env}` or `line`. Over HTTP, also `http` and `headers`.
    pub fn log(&self) -> Vec<Value> {
        json_lines(
            &std::fs::read_to_string(Path::new(&self.script).with_extension("log"))
                .unwrap_or_default(),
        )
    }

    /// The event of each process that has started.
    pub fn starts(&self) -> Vec<Value> {
        self.log().into_iter().filter(|event| event.get("started").is_some()).collect()
    }

    pub fn pids(&self) -> Vec<u32> {
        self.starts().iter().map(|event| event["pid"].as_u64().unwrap() as u32).collect()
    }

    /// The text of each line or body that it received.
    pub fn lines(&self) -> Vec<String> {
        let lines =
            self.log().into_iter().filter_map(|event| event["line"].as_str().map(str::to_owned));
        lines.filter(|line| !line.is_empty()).collect()
    }

    /// The messages that it received with this method.
    pub fn received(&self, method: &str) -> Vec<Value> {
        let messages =
            self.lines().into_iter().map(|line| serde_json::from_str::<Value>(&line).unwrap());
        messages.filter(|message| message["method"] == method).collect()
    }

    /// The name of each tool that was called.
    pub fn calls(&self) -> Vec<String> {
        self.received("tools/call")
            .iter()
            .map(|call| call["params"]["name"].as_str().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    pub fn wait_for(&self, method: &str) -> Value {
        eventually(method, || self.received(method).pop())
    }
}
