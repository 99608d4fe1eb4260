//! A gateway or server under measurement: its pipes, its CPU time and its end.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::bench::Error;

/// A process that a client has waited on for this long is killed, which ends the blocking read.
const SILENCE: Duration = Duration::from_secs(60);
const EXIT_GRACE: Duration = Duration::from_secs(5);
const SHOWN_STDERR_BYTES: i64 = 2000;

/// Dropping it ends the process.
pub struct Process {
    child: Child,
    stderr: File,
    /// Its input was handed to a client, whose closing it is the signal to end.
    watchdog: Option<mpsc::Sender<()>>,
}

/// Tells the watchdog that replies are still coming.
#[derive(Clone, Default)]
pub(super) struct Pulse(Arc<(AtomicU64, AtomicBool)>);

impl Pulse {
    pub fn beat(&self) {
        self.0.0.fetch_add(1, Relaxed);
    }

    pub fn why_it_ended(&self) -> Error {
        if self.0.1.load(Relaxed) { Error::Silent(SILENCE) } else { Error::Ended }
    }

    fn watch(&self, group: Pid, dismissed: &mpsc::Receiver<()>) {
        let ((beats, expired), mut seen) = (&*self.0, 0);
        while dismissed.recv_timeout(SILENCE) == Err(RecvTimeoutError::Timeout) {
            if std::mem::replace(&mut seen, beats.load(Relaxed)) == seen {
                expired.store(true, Relaxed);
                let _ = kill_process_group(group, Signal::KILL);
            }
        }
    }
}

impl Process {
    /// For a process that reads its input, and so ends when this one does.
    pub fn start(command: &mut Command) -> Result<Self, Error> {
        Self::start_listener(command.process_group(0))
    }

    /// It stays in the terminal's process group, where Ctrl-C reaches it.
    pub fn start_listener(command: &mut Command) -> Result<Self, Error> {
        let stderr = tempfile::tempfile()?;
        let spawned = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.try_clone()?)
            .spawn();
        let child = spawned.map_err(|cause| Error::Start {
            command: command.get_program().display().to_string(),
            cause,
        })?;
        Ok(Self { child, stderr, watchdog: None })
    }

    pub(super) fn take_pipes(&mut self) -> Result<(ChildStdin, ChildStdout, Pulse), Error> {
        let (input, output) =
            self.child.stdin.take().zip(self.child.stdout.take()).ok_or(Error::Ended)?;
        let (pulse, group, (watchdog, dismissed)) =
            (Pulse::default(), Pid::from_child(&self.child), mpsc::channel());
        let watched = pulse.clone();
        std::thread::Builder::new().spawn(move || watched.watch(group, &dismissed))?;
        self.watchdog = Some(watchdog);
        Ok((input, output, pulse))
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// The time that its live threads have run, without its children's. Only Linux tells.
    pub fn cpu_time(&self) -> Option<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).ok()?.flatten();
        let ran = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse()
                .ok()
        };
        threads.filter_map(ran).map(Duration::from_nanos).reduce(|sum, time| sum + time)
    }

    pub fn peak_rss_bytes(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?
            .trim()
            .strip_suffix(" kB")?;
        Some(kibibytes.parse::<u64>().ok()? << 10)
    }

    /// The end of its stderr, masked.
    pub fn last_words(&mut self) -> String {
        let mut bytes = Vec::new();
        let placed = self
            .stderr
            .seek(io::SeekFrom::End(-SHOWN_STDERR_BYTES))
            .or_else(|_| self.stderr.seek(io::SeekFrom::Start(0)));
        let _ = placed.and_then(|_| self.stderr.read_to_end(&mut bytes));
        crate::detect::mask(String::from_utf8_lossy(&bytes).trim()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let (pid, asked) = (Pid::from_child(&self.child), Instant::now());
        if self.watchdog.is_none() && !self.has_ended() {
            let _ = kill_process(pid, Signal::TERM);
        }
        while !self.has_ended() {
            if asked.elapsed() > EXIT_GRACE {
                let _ = kill_process_group(pid, Signal::KILL)
                    .or_else(|_| kill_process(pid, Signal::KILL));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
