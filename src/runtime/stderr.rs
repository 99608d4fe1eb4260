//! Draining a child's stderr in bounded memory.

use std::cell::RefCell;
use std::rc::Rc;

use tokio::io::AsyncReadExt;

use super::Stream;

/// The rest of a longer line is left out.
const LINE_BYTES: usize = 4 << 10;
const READ_BYTES: usize = 32 << 10;

/// The callback that gets each line of a child's stderr.
#[derive(Clone)]
pub(super) struct Log {
    on_line: Rc<RefCell<OnLine>>,
}

type OnLine = dyn FnMut(&str);

impl Log {
    pub fn new(on_line: impl FnMut(&str) + 'static) -> Self {
        Self { on_line: Rc::new(RefCell::new(on_line)) }
    }

    pub async fn drain(self, mut stderr: Stream) {
        let on_line = |line: &str| self.on_line.borrow_mut()(line);
        let mut lines = Lines { partial: Vec::new(), skipping: false, on_line };
        let mut chunk = Vec::with_capacity(READ_BYTES);
        while let Ok(1..) = stderr.read_buf(&mut chunk).await {
            lines.push(&chunk);
            chunk.clear();
        }
        lines.emit();
    }

    /// Adds a line of the gateway's own.
    pub fn note(&self, line: &str) {
        self.on_line.borrow_mut()(line);
    }
}

struct Lines<F> {
    partial: Vec<u8>,
    /// Inside a line whose start has been handed on already.
    skipping: bool,
    on_line: F,
}

impl<F: FnMut(&str)> Lines<F> {
    fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let ends_line = piece.ends_with(b"\n");
            if !self.skipping {
                self.partial.extend(piece.iter().take(LINE_BYTES - self.partial.len()));
                if self.partial.len() == LINE_BYTES && !self.partial.ends_with(b"\n") {
                    self.partial.extend_from_slice(b" [cut]");
                    self.skipping = true;
                }
                if ends_line || self.skipping {
                    self.emit();
                }
            }
            self.skipping &= !ends_line;
        }
    }

    fn emit(&mut self) {
        let line = self.partial.trim_ascii_end();
        if !line.is_empty() {
            (self.on_line)(&String::from_utf8_lossy(line));
        }
        self.partial.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_cut_and_the_next_is_whole() {
        let mut seen = Vec::new();
        let mut lines = Lines {
            partial: Vec::new(),
            skipping: false,
            on_line: |line: &str| seen.push(line.to_owned()),
        };
        for chunk in [&b"one\r\n\ntw"[..], b"o\n", &[b'x'; LINE_BYTES * 3], b"xx\nthree\n"] {
            lines.push(chunk);
        }
        assert_eq!(seen, ["one", "two", &format!("{} [cut]", "x".repeat(LINE_BYTES)), "three"]);
    }
}
