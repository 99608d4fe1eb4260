//! What the black-box tests share: a scratch home, the binary, a mock server and a client.

#![allow(dead_code, unused_imports, reason = "each test binary uses a part of this")]
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "test code"
)]

mod client;
pub mod http;
mod mock;
mod process;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

pub use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::client::{Client, Era, refusal, text};
pub use self::mock::{Mock, tool};
pub use self::process::{Output, Process, is_alive};

/// How long anything may take before a test fails. No test asserts on speed.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// What `Scratch::serve` makes the listener's token.
pub const TOKEN: &str = "the-word-that-lets-tests-in-0123456789";

/// A folder that holds the state, the home and the working directory of all that a test starts.
pub struct Scratch {
    folder: TempDir,
    backend: &'static str,
}

/// Runs a test on readiness I/O, and on io_uring where the machine allows it.
pub fn on_both_backends(test: impl Fn(&Scratch)) {
    for backend in ["poll", "auto"] {
        println!("with RAVELIN_IO={backend}");
        test(&Scratch { backend, ..Scratch::new() });
    }
}

/// Waits until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap();
        for name in ["home", "work"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        Self { folder, backend: "auto" }
    }

    /// `state` is `RAVELIN_HOME`, `home` is `HOME` and `work` is the working directory.
    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    /// Replaces a file in one step, and gives its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        replace(&path, contents.as_ref());
        path
    }

    /// `default` with these lines added, and a budget that a debug build on a busy machine meets.
    pub fn policy(&self, lines: &str) -> String {
        let budget = if lines.contains("budget_ms") { "" } else { "budget_ms: 60000\n" };
        self.write("policy.yaml", format!("extends: default\n{budget}{lines}\n"))
    }

    /// A config. JSON is YAML too.
    pub fn config(&self, config: Value) -> String {
        self.write("config.yaml", format!("# A config.\n{config:#}"))
    }

    pub fn mock(&self, name: &str, script: Value) -> Mock {
        Mock::new(self.path(&format!("mocks/{name}.json")), script)
    }

    /// The binary, with nothing of the developer's environment but PATH.
    pub fn ravelin(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ravelin"));
        command.args(args).current_dir(self.path("work")).env_clear();
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
            .env("HOME", self.path("home"))
            .env("RAVELIN_HOME", self.path("state"))
            .env("RAVELIN_IO", self.backend);
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        Output::of(&mut self.ravelin(args), "")
    }

    /// `ravelin stdio FLAGS` in front of a mock, with no handshake made yet.
    pub fn stdio(&self, flags: &[&str], mock: &Mock) -> Client {
        Client::spawn(self.ravelin(&["stdio"]).args(flags).args(mock.server_args()))
    }

    /// `ravelin serve ARGS` on a free port with [`TOKEN`], and its URL without a path.
    pub fn serve(&self, args: &[&str]) -> (Process, String) {
        let mut command = self.ravelin(&["serve", "--listen", "127.0.0.1:0"]);
        let process = Process::spawn(command.args(args).env("RAVELIN_TOKEN", TOKEN));
        let url = process.listening_url();
        (process, url)
    }

    /// Every line of every audit segment.
    pub fn audit_lines(&self) -> Vec<Value> {
        let segments = self.state_files().into_iter().filter(|path| {
            path.starts_with(self.path("state/audit"))
                && path.extension().is_some_and(|it| it == "jsonl")
        });
        segments.flat_map(|path| json_lines(&fs::read_to_string(path).unwrap())).collect()
    }

    pub fn state_files(&self) -> Vec<PathBuf> {
        let (mut files, mut pending) = (Vec::new(), vec![PathBuf::from(self.path("state"))]);
        while let Some(path) = pending.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => files.extend(path.is_file().then_some(path)),
            }
        }
        files.sort();
        files
    }
}

fn replace(path: &str, contents: &[u8]) {
    fs::create_dir_all(std::path::Path::new(path).parent().unwrap()).unwrap();
    fs::write(format!("{path}.new"), contents).unwrap();
    fs::rename(format!("{path}.new"), path).unwrap();
}

/// A last line that is still being written is left out.
fn json_lines(text: &str) -> Vec<Value> {
    let complete = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    complete.map(|line| serde_json::from_str(line).unwrap()).collect()
}
