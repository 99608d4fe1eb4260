//! Processes that end with the test that started them.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::Value;

use super::eventually;

/// A running process whose stderr is collected. Dropping it kills it.
pub struct Process {
    pub child: Child,
    stderr: Arc<Mutex<Vec<u8>>>,
    collector: JoinHandle<()>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let (mut pipe, stderr) = (child.stderr.take().unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let collected = stderr.clone();
        let collector = thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                collected.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { child, stderr, collector }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// All that it has logged so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr.lock().unwrap()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// A line of Linux's `/proc/PID/status`, such as `VmRSS`.
    pub fn memory_kib(&self, line: &str) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        status.split(line).nth(1).unwrap().split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// From now on, taking this much more memory aborts the process.
    #[cfg(target_os = "linux")]
    pub fn cap_memory(&self, more_mib: u64) {
        use rustix::process::{Resource, Rlimit, prlimit};
        let cap = Some(((self.memory_kib("VmData") as u64) << 10) + (more_mib << 20));
        let limit = Rlimit { current: cap, maximum: cap };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Data, limit).unwrap();
    }

    /// Linux only.
    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().count()
    }

    /// Its exit status, once it has ended and its stderr is complete.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        eventually("the process to end", || {
            self.child.try_wait().unwrap().filter(|_| self.collector.is_finished())
        })
        .code()
    }

    /// Where `serve` says that it listens.
    pub fn listening_url(&self) -> String {
        let url = regex::Regex::new(r"(https?://127\.0\.0\.1:[1-9][0-9]*)[^0-9]").unwrap();
        eventually("the listener", || {
            let found = url.captures(&self.stderr()).map(|found| found[1].to_owned());
            assert!(found.is_some() || !self.collector.is_finished(), "it ended without listening");
            found
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            println!("stderr of process {}:\n{:.4000}", self.pid(), self.stderr());
        }
    }
}

/// A zombie counts as gone: in a container, nothing may be there to reap it.
pub fn is_alive(pid: u32) -> bool {
    let is_zombie = std::fs::read_to_string(format!("/proc/{pid}/stat"))
        .is_ok_and(|stat| stat.contains(") Z "));
    test_kill_process(Pid::from_raw(pid as i32).unwrap()).is_ok() && !is_zombie
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut process = Process::spawn(command);
        let (mut stdin, stdout) =
            (process.child.stdin.take().unwrap(), process.child.stdout.take().unwrap());
        let input = input.to_owned();
        thread::spawn(move || stdin.write_all(input.as_bytes()));
        let stdout = thread::spawn(|| std::io::read_to_string(stdout).unwrap());
        Self { code: process.wait(), stdout: stdout.join().unwrap(), stderr: process.stderr() }
    }

    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
