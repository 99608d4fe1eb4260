//! Reading whole lines from either end of a file that may still be growing.
//!
//! A last line without its line break is a write that was cut short, or is still under way.
//! Neither reader yields it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

pub(super) struct Forward<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    torn: bool,
}

impl<R: Read> Forward<R> {
    pub fn new(source: R) -> Self {
        Self { reader: BufReader::with_capacity(BLOCK, source), line: Vec::new(), torn: false }
    }

    /// The next line, without its line break.
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
        self.line.clear();
        if self.torn
            || self.reader.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut self.line)? == 0
        {
            return Ok(None);
        }
        match self.line.strip_suffix(b"\n") {
            None if self.line.len() == MAX_LINE => Err(too_long()),
            line => {
                self.torn = line.is_none();
                Ok(line)
            }
        }
    }

    /// Just after the first `None`, the part of a line that the file ends in.
    pub fn tail(&self) -> &[u8] {
        &self.line
    }

    /// Whether the file turned out to end in part of a line.
    pub fn is_torn(&self) -> bool {
        self.torn
    }
}

pub(super) struct Backward {
    file: File,
    /// How much of the file comes before `buffer`.
    unread: u64,
    buffer: Vec<u8>,
    /// Where the lines that have not been yielded end in `buffer`.
    end: usize,
}

impl Backward {
    pub fn new(file: File) -> io::Result<Self> {
        let mut lines = Self { unread: file.metadata()?.len(), file, buffer: Vec::new(), end: 0 };
        lines.end = lines.start_of_line(0)?;
        Ok(lines)
    }

    /// The line before the last one yielded, without its line break.
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
        if self.end == 0 {
            return Ok(None);
        }
        let start = self.start_of_line(1)?;
        let end = std::mem::replace(&mut self.end, start);
        Ok(self.buffer.get(start..end - 1))
    }

    /// Reads back to just after the last line break that is not among the last `skip` bytes.
    fn start_of_line(&mut self, skip: usize) -> io::Result<usize> {
        loop {
            let searched = self.buffer.get(..self.end - skip).unwrap_or_default();
            match memchr::memrchr(b'\n', searched) {
                Some(at) => return Ok(at + 1),
                None if self.unread == 0 => return Ok(0),
                None if self.end >= MAX_LINE => return Err(too_long()),
                None => self.read_more()?,
            }
        }
    }

    /// Starts small, since many callers want one line, and doubles, since lines can be long.
    fn read_more(&mut self) -> io::Result<()> {
        let wanted = (2 * self.buffer.len()).clamp(2048, BLOCK).max(self.end);
        let count = self.unread.min(wanted as u64);
        self.unread -= count;
        let mut buffer = vec![0; count as usize];
        self.file.read_exact_at(&mut buffer, self.unread)?;
        buffer.extend_from_slice(self.buffer.get(..self.end).unwrap_or_default());
        self.end = buffer.len();
        self.buffer = buffer;
        Ok(())
    }
}

fn too_long() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("a line is longer than {} MiB", MAX_LINE >> 20),
    )
}

const BLOCK: usize = 64 << 10;
/// No line of a segment or a capture is written longer.
pub(super) const MAX_LINE: usize = 128 << 20;

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn both_directions_yield_the_same_whole_lines() {
        let long = "x".repeat(3 * BLOCK);
        let many = "some line\n".repeat(20_000);
        for text in [
            "",
            "torn",
            "\n",
            "a\n\nb\n",
            "a\nb\ntorn",
            &format!("{long}\nb\n{long}\n{long}"),
            &many,
        ] {
            let mut expected: Vec<_> = text.split('\n').map(str::as_bytes).collect();
            let tail = expected.pop().unwrap();

            let mut forward = Forward::new(text.as_bytes());
            let read = std::iter::from_fn(|| forward.next().unwrap().map(<[u8]>::to_vec));
            assert_eq!(read.collect::<Vec<_>>(), expected);
            assert_eq!(forward.is_torn(), !tail.is_empty());

            let mut file = tempfile::tempfile().unwrap();
            file.write_all(text.as_bytes()).unwrap();
            let mut backward = Backward::new(file).unwrap();
            let read = std::iter::from_fn(|| backward.next().unwrap().map(<[u8]>::to_vec));
            expected.reverse();
            assert_eq!(read.collect::<Vec<_>>(), expected);
        }
    }
}
