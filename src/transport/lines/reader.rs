//! Splitting a stream into lines, in bounded memory.

use std::io;
use std::ops::Range;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::slack::{RESTING_BYTES, Slack};
use crate::frame::Salvage;
use crate::runtime::Stream;

/// How much of each end of an oversized line is kept, to look for its id.
pub const END_BYTES: usize = 4 << 10;

/// Reads with [`fill`](Self::fill), then gives that batch's lines from [`next_line`](Self::next_line).
pub struct LineReader<R = Stream> {
    source: R,
    buffer: Vec<u8>,
    /// Where the first line that has not been given out starts.
    start: usize,
    /// There is no line break between `start` and here.
    searched: usize,
    last: Range<usize>,
    /// Bytes dropped from the middle of the line at `start`.
    dropped: usize,
    /// The line at `start` has been given out already, by its head alone.
    is_given: bool,
    limit: usize,
    ended: bool,
    slack: Slack,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Line<'a> {
    /// Without its `\n` or `\r\n`. It may be empty.
    Complete(&'a [u8]),
    /// Longer than the limit: at most 4 KiB from each end, and its length. One whose id is in its
    /// head comes as soon as it has passed the limit, with no tail, since it may never end.
    Oversized { head: &'a [u8], tail: &'a [u8], length: usize },
}

impl<R> LineReader<R> {
    /// `limit` is the longest line, not counting its line break.
    pub fn new(source: R, limit: usize) -> Self {
        let (buffer, slack) = (Vec::new(), Slack::default());
        Self {
            source,
            buffer,
            start: 0,
            searched: 0,
            last: 0..0,
            dropped: 0,
            is_given: false,
            limit,
            ended: false,
            slack,
        }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// How much has arrived of a line that has not ended yet.
    pub fn unfinished_bytes(&self) -> usize {
        self.searched - self.start
    }

    /// The next line that has arrived whole. At the end of the stream the last needs no line break.
    pub fn next_line(&mut self) -> Option<Line<'_>> {
        let end = match memchr::memchr(b'\n', self.buffer.get(self.searched..)?) {
            Some(offset) => self.searched + offset,
            None if self.ended && self.start < self.buffer.len() => self.buffer.len(),
            None => {
                self.searched = self.buffer.len();
                return if self.is_too_long() && !self.is_given { self.give_head() } else { None };
            }
        };
        let line = self.buffer.get(self.start..end)?;
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        self.last = self.start..self.start + line.len();
        self.start = self.buffer.len().min(end + 1);
        self.searched = self.start;

        let length = line.len() + std::mem::take(&mut self.dropped);
        if std::mem::take(&mut self.is_given) {
            return Some(Line::Complete(b""));
        }
        if length == line.len() && length <= self.limit {
            return Some(Line::Complete(line));
        }
        let kept = line.len().min(END_BYTES);
        Some(Line::Oversized {
            head: line.split_at(kept).0,
            tail: line.split_at(line.len() - kept).1,
            length,
        })
    }

    #[cold]
    fn give_head(&mut self) -> Option<Line<'_>> {
        let line = self.buffer.get(self.start..)?;
        let head = line.get(..END_BYTES).filter(|head| Salvage::of(head, b"").id.is_some())?;
        self.is_given = true;
        Some(Line::Oversized { head, tail: b"", length: line.len() + self.dropped })
    }

    /// Takes the line that [`next_line`](Self::next_line) just gave, with the buffer that holds it.
    /// For a large line this is cheaper than a copy.
    pub fn take_last(&mut self) -> Vec<u8> {
        let rest = self.buffer.get(self.start..).unwrap_or_default().to_vec();
        let mut line = std::mem::replace(&mut self.buffer, rest);
        let Range { start, end } = std::mem::take(&mut self.last);
        line.truncate(end);
        line.drain(..start);
        self.searched -= std::mem::take(&mut self.start);
        line
    }

    /// Drops what has been given out, and the middle of a line that is already too long.
    fn compact(&mut self) {
        self.buffer.drain(..self.start);
        self.searched -= std::mem::take(&mut self.start);
        self.last = 0..0;
        if self.is_too_long()
            && let Some(middle) = self.searched.checked_sub(2 * END_BYTES + 1)
        {
            self.buffer.drain(END_BYTES..END_BYTES + middle);
            self.searched -= middle;
            self.dropped += middle;
        }
    }

    /// One byte more than the limit or the tail may yet turn out to be a `\r`.
    fn is_too_long(&self) -> bool {
        self.dropped > 0 || self.unfinished_bytes().saturating_sub(1) > self.limit
    }

    fn make_room(&mut self) {
        let used = self.buffer.len();
        if self.buffer.capacity() - used < RESTING_BYTES / 2 {
            // Quadrupling reaches a large line's size in few reads; untouched pages cost nothing.
            let to_limit = self.limit.saturating_sub(used);
            self.buffer.reserve_exact((3 * used).min(to_limit) + RESTING_BYTES);
        }
    }
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    /// Waits for more bytes. It gives `false` once the stream has ended and every line has been
    /// taken, so `while fill().await? { while let Some(..) = next_line() {..} }` misses nothing.
    /// Cancel-safe.
    pub async fn fill(&mut self) -> io::Result<bool> {
        self.compact();
        while !self.ended {
            self.make_room();
            let oversized =
                self.buffer.capacity() > 2 * RESTING_BYTES && self.buffer.len() < RESTING_BYTES / 2;
            match self
                .slack
                .before_shrinking(oversized, self.source.read_buf(&mut self.buffer))
                .await
            {
                Some(Ok(0)) => self.ended = true,
                Some(outcome) => return outcome.map(|_| true),
                None => self.buffer.shrink_to(RESTING_BYTES),
            }
        }
        Ok(!self.buffer.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    /// Every line of `input`, which arrives `step` bytes at a time, and the largest buffer needed.
    async fn split(input: &[u8], step: usize, limit: usize) -> (Vec<String>, usize) {
        let (mut near, far) = tokio::io::duplex(step);
        let send = async move { near.write_all(input).await.unwrap() };
        let receive = async {
            let (mut reader, mut lines, mut peak) = (LineReader::new(far, limit), Vec::new(), 0);
            while reader.fill().await.unwrap() {
                peak = peak.max(reader.buffer.capacity());
                while let Some(line) = reader.next_line() {
                    lines.push(match line {
                        Line::Complete(line) => String::from_utf8(line.to_vec()).unwrap(),
                        Line::Oversized { head, tail, length } => {
                            format!(
                                "{}..{} of {length}",
                                char::from(head[0]),
                                char::from(tail[tail.len() - 1])
                            )
                        }
                    });
                }
            }
            (lines, peak)
        };
        tokio::join!(send, receive).1
    }

    #[tokio::test]
    async fn lines_are_the_same_however_they_arrive() {
        for step in [1, 2, 3, 7, 4096] {
            let (lines, _) =
                split(b"one\r\n\ntwo\rtwo\n12345678\r\n123456789\nlast", step, 8).await;
            assert_eq!(
                lines,
                ["one", "", "two\rtwo", "12345678", "1..9 of 9", "last"],
                "step {step}"
            );
        }
    }

    #[tokio::test]
    async fn the_limit_is_exact_and_an_oversized_line_takes_bounded_memory() {
        const LIMIT: usize = 100_000;
        let line = |length: usize| format!("<{}>", "x".repeat(length - 2));
        let input = [line(LIMIT), line(LIMIT + 1), line(30 * LIMIT), line(2)].join("\r\n");
        for step in [1000, LIMIT + 1, 1 << 20] {
            let (lines, peak) = split(input.as_bytes(), step, LIMIT).await;
            assert_eq!(lines, [&line(LIMIT), "<..> of 100001", "<..> of 3000000", "<>"]);
            assert!(peak <= LIMIT + 2 * RESTING_BYTES, "{peak}");
        }
    }

    #[tokio::test]
    async fn a_taken_line_leaves_its_neighbours() {
        let mut reader = LineReader::new(&b"one\ntwo\r\nthree\n"[..], 100);
        assert!(reader.fill().await.unwrap());
        assert_eq!(reader.next_line(), Some(Line::Complete(b"one")));
        assert_eq!(reader.next_line(), Some(Line::Complete(b"two")));
        assert_eq!(reader.take_last(), b"two");
        assert_eq!(reader.next_line(), Some(Line::Complete(b"three")));
        assert!(!reader.fill().await.unwrap());
    }

    #[tokio::test]
    async fn the_buffer_shrinks_after_a_large_line() {
        let (mut near, far) = tokio::io::duplex(2 << 20);
        near.write_all(&[&[b'x'; 1 << 20][..], b"\n"].concat()).await.unwrap();
        let mut reader = LineReader::new(far, usize::MAX);
        while reader.next_line().is_none() {
            reader.fill().await.unwrap();
        }
        while reader.buffer.capacity() > RESTING_BYTES {
            let idle =
                tokio::time::timeout(std::time::Duration::from_millis(200), reader.fill()).await;
            assert!(idle.is_err());
        }
    }
}
