//! Lines that arrive in pieces against the same bytes split whole.

#![no_main]

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use libfuzzer_sys::fuzz_target;
use ravelin::transport::lines::{Line, LineReader};
use tokio::io::{AsyncRead, ReadBuf};

fuzz_target!(|input: &[u8]| {
    let [step, limit, bytes @ ..] = input else { return };
    let limit = usize::from(*limit);
    let whole = bytes.split_inclusive(|byte| *byte == b'\n').map(|line| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        Some(line.strip_suffix(b"\r").unwrap_or(line).to_vec()).filter(|line| line.len() <= limit)
    });

    let mut reader = LineReader::new(Pieces(bytes, usize::from(*step) + 1), limit);
    let mut pieced = Vec::new();
    while let Poll::Ready(Ok(true)) =
        { pin!(reader.fill()).poll(&mut Context::from_waker(Waker::noop())) }
    {
        while let Some(line) = reader.next_line() {
            pieced.push(if let Line::Complete(line) = line { Some(line.to_vec()) } else { None });
        }
    }
    assert_eq!(pieced, whole.collect::<Vec<_>>());
});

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
