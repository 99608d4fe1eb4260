//! Lines that arrive in pieces against the same bytes split whole.

#![no_main]

use std::pin::{Pin, pin};
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::{io, mem};

use libfuzzer_sys::fuzz_target;
use ravelin::frame::Salvage;
use ravelin::transport::lines::{END_BYTES, Line, LineReader};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::runtime::{Builder, Runtime};

/// Stands for a long run of text, so that a short input can outgrow the reader's buffer.
const RUN: u8 = 0xFF;

/// The reader sets a timer after a long line, to give its memory back.
static TIMERS: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().expect("a runtime"));

#[derive(PartialEq)]
enum Seen {
    Complete(Vec<u8>),
    Oversized {
        head: Vec<u8>,
        tail: Vec<u8>,
        length: usize,
    },
    /// Oversized, with an id in its head. It need not wait for its end.
    Identified(Vec<u8>),
}

fuzz_target!(|input: &[u8]| {
    let [step, limit, short @ ..] = input else { return };
    let (step, limit) = (usize::from(*step).pow(2) + 1, usize::from(*limit).pow(2));
    let bytes = lengthen(short);
    let whole = bytes.split_inclusive(|byte| *byte == b'\n').map(|line| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.len() <= limit {
            Seen::Complete(line.into())
        } else {
            oversized(line, line, line.len())
        }
    });

    let _timers = TIMERS.enter();
    let mut reader = LineReader::new(Pieces(&bytes, step), limit);
    let (mut pieced, mut has_come_early) = (Vec::new(), false);
    while let Poll::Ready(Ok(true)) =
        { pin!(reader.fill()).poll(&mut Context::from_waker(Waker::noop())) }
    {
        while let Some(line) = reader.next_line() {
            // A line that came before its end has an empty one in the place of that end.
            let is_early = matches!(line, Line::Oversized { tail: b"", .. });
            if mem::replace(&mut has_come_early, is_early) && line == Line::Complete(b"") {
                continue;
            }
            pieced.push(match line {
                Line::Complete(line) if line.len() % 3 == 1 => Seen::Complete(reader.take_last()),
                Line::Complete(line) => Seen::Complete(line.into()),
                Line::Oversized { head, tail, length } => oversized(head, tail, length),
            });
        }
    }
    assert!(pieced.into_iter().eq(whole), "the pieces make other lines than the whole");
});

fn lengthen(short: &[u8]) -> Vec<u8> {
    let run = "0123456789".repeat(300);
    short.splitn(32, |byte| *byte == RUN).collect::<Vec<_>>().join(run.as_bytes())
}

fn oversized(head: &[u8], tail: &[u8], length: usize) -> Seen {
    let kept = length.min(END_BYTES);
    if Salvage::of(&head[..kept], b"").id.is_some() {
        return Seen::Identified(head[..kept].into());
    }
    Seen::Oversized { head: head[..kept].into(), tail: tail[tail.len() - kept..].into(), length }
}

struct Pieces<'a>(&'a [u8], usize);

impl AsyncRead for Pieces<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (piece, rest) = self.0.split_at(self.0.len().min(self.1).min(buffer.remaining()));
        buffer.put_slice(piece);
        self.0 = rest;
        Poll::Ready(Ok(()))
    }
}
