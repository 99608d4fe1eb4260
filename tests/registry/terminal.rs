//! Running a command as a person at a terminal would, and as an agent's shell without one does.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use process_wrap::std::{CommandWrap, ProcessSession};
use pty_process::blocking::Pty;

use crate::support::{Output, eventually};

pub struct Terminal {
    child: Child,
    pty: Arc<Pty>,
    unread: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Terminal {
    pub fn spawn(command: Command) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        let child = pty_process::blocking::Command::from(command).spawn(pts).unwrap();
        let (pty, unread) = (Arc::new(pty), Arc::<Mutex<Vec<u8>>>::default());
        let (source, sink) = (pty.clone(), unread.clone());
        let reader = thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = (&*source).read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { child, pty, unread, reader }
    }

    /// Waits for `text`, and gives all that was shown up to its end.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        eventually(text, || {
            let ended = self.reader.is_finished();
            let mut unread = self.unread.lock().unwrap();
            let found = memchr::memmem::find(&unread, text.as_bytes());
            assert!(
                found.is_some() || !ended,
                "no {text:?} in {}",
                String::from_utf8_lossy(&unread)
            );
            String::from_utf8(unread.drain(..found? + text.len()).collect()).ok()
        })
    }

    /// Types a line once `prompt` is shown, and gives what led up to it.
    #[track_caller]
    pub fn answer(&mut self, prompt: &str, line: &str) -> String {
        let shown = self.wait_for(prompt);
        writeln!(&*self.pty, "{line}").unwrap();
        shown
    }

    /// Waits for the command to end with `code`, and gives the rest of what it showed.
    #[track_caller]
    pub fn finish(mut self, code: i32) -> String {
        let status = eventually("the command to end", || {
            self.child.try_wait().unwrap().filter(|_| self.reader.is_finished())
        });
        let shown = String::from_utf8_lossy(&self.unread.lock().unwrap()).into_owned();
        assert_eq!(status.code(), Some(code), "{shown}");
        shown
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs in a session of its own, so that it cannot ask on the terminal of whoever runs the tests.
/// Its stdin says yes, which must count for nothing.
pub fn headless(mut command: Command) -> Output {
    let (stdin, mut typed) = std::io::pipe().unwrap();
    typed.write_all(b"y\ny\n").unwrap();
    drop(typed);
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = CommandWrap::from(command)
        .wrap(ProcessSession)
        .spawn()
        .unwrap()
        .wait_with_output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// The arguments of each `ravelin` command in a page's shell blocks.
pub fn documented(page: &str) -> Vec<Vec<String>> {
    let blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks
        .flat_map(str::lines)
        .filter_map(|line| shlex::split(line.strip_prefix("ravelin ")?))
        .collect()
}
