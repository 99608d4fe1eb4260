//! Where a child's stderr goes: to the log, and its end to `status`.

use std::collections::VecDeque;

use super::log;
use super::screen::Screen;
use crate::runtime::{Inherit, Launch};

/// This much of the end is kept, to explain a failure.
const TAIL_BYTES: usize = 4096;

pub(super) struct Stderr {
    server: String,
    /// The stderr of `-- CMD` reaches the client as it would directly.
    is_wrapped: bool,
    screen: Screen,
    tail: VecDeque<String>,
    tail_bytes: usize,
}

impl Stderr {
    pub(super) fn new(launch: &Launch, server: &str, screen: Screen) -> Self {
        let (server, is_wrapped) = (server.to_owned(), launch.inherit == Inherit::All);
        Self { server, is_wrapped, screen, tail: VecDeque::new(), tail_bytes: 0 }
    }

    pub(super) fn take_line(&mut self, line: &str) {
        let Some(line) = self.screen.line(line) else { return };
        if !(self.is_wrapped && log::pass_through(&line)) {
            tracing::info!(server = self.server, "{line}");
        }
        self.tail_bytes += line.len() + 1;
        self.tail.push_back(line);
        while self.tail_bytes > TAIL_BYTES && self.tail.len() > 1 {
            self.tail_bytes -= self.tail.pop_front().map_or(0, |oldest| oldest.len() + 1);
        }
    }

    pub(super) fn tail(&self) -> String {
        self.tail.iter().map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}
