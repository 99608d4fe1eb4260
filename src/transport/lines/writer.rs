//! Writing lines in batches, with back-pressure.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::rc::Rc;
use std::task::{Poll, Waker};

use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::slack::{RESTING_BYTES, Slack};
use crate::runtime::Stream;

/// With more than this waiting to be written, [`LineWriter::drained`] waits.
const BACKLOG_BYTES: usize = 256 << 10;

/// A longer line is written from where it lies, as far as the peer has room.
const COPIED_BYTES: usize = 16 << 10;

/// Appending never waits. What has been appended goes out in one write at [`flush`](Self::flush),
/// and a task writes what the peer had no room for. Dropping the last clone is [`close`](Self::close).
#[derive(Clone)]
pub struct LineWriter(Rc<Handle>);

struct Handle {
    queue: Rc<Queue>,
    task: AbortHandle,
}

#[derive(Default)]
struct Queue {
    /// Here while the task is not writing to it.
    idle: RefCell<Option<Stream>>,
    lines: RefCell<Vec<u8>>,
    /// The size of the batch that is being written.
    writing: Cell<usize>,
    /// The task wants to hear of a buffer that is larger than this, to shrink it later.
    resting: Cell<usize>,
    state: Cell<State>,
    writer: Cell<Option<Waker>>,
    progress: Notify,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Open,
    Closing,
    Closed,
}

impl LineWriter {
    pub fn new(stream: Stream) -> Self {
        let reader_gone = stream.reader_gone();
        let queue = Rc::new(Queue { idle: Some(stream).into(), ..Queue::default() });
        let shared = Rc::clone(&queue);
        let task = tokio::task::spawn_local(async move {
            if let Err(error) = shared.write_until_closed(reader_gone).await {
                tracing::debug!(%error, "the reader of a stream is gone");
            }
            shared.end();
        });
        Self(Rc::new(Handle { queue, task: task.abort_handle() }))
    }

    /// Appends a line, which must hold no line break. A closed writer drops it.
    #[inline]
    pub fn send(&self, line: &[u8]) {
        let queue = &self.0.queue;
        match queue.state.get() {
            State::Open if line.len() > COPIED_BYTES => queue.write_now([line, b"\n"]),
            State::Open => {
                let mut lines = queue.lines.borrow_mut();
                lines.extend_from_slice(line);
                lines.push(b'\n');
            }
            State::Closing | State::Closed => {}
        }
    }

    #[inline]
    pub fn flush(&self) {
        if !self.is_flushed() {
            self.0.queue.write_now([b"", b""]);
        }
    }

    /// Whether no line waits for its write to begin.
    #[inline]
    pub fn is_flushed(&self) -> bool {
        self.0.queue.lines.borrow().is_empty()
    }

    /// Bytes appended and not yet written.
    pub fn backlog(&self) -> usize {
        self.0.queue.lines.borrow().len() + self.0.queue.writing.get()
    }

    /// Waits until the backlog is under 256 KiB. Await it before reading more for this writer.
    pub async fn drained(&self) {
        while self.backlog() > BACKLOG_BYTES {
            self.0.queue.progress.notified().await;
        }
    }

    /// Closes the stream once what has been appended is written.
    pub fn close(&self) {
        self.0.queue.close();
    }

    /// Closes the stream now, for a peer that has stopped reading.
    pub fn abort(&self) {
        self.0.task.abort();
        self.0.queue.end();
    }

    pub fn is_closed(&self) -> bool {
        self.0.queue.state.get() == State::Closed
    }

    /// Waits until the peer is gone, which is noticed even while nothing is being written, or
    /// until everything before a [`close`](Self::close) is written.
    pub async fn closed(&self) {
        while !self.is_closed() {
            self.0.queue.progress.notified().await;
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.queue.close();
    }
}

impl Queue {
    /// Writes the waiting lines and `more` as far as the peer has room, and keeps the rest.
    fn write_now(&self, more: [&[u8]; 2]) {
        let mut lines = self.lines.borrow_mut();
        let parts = [&lines[..], more[0], more[1]].map(IoSlice::new);
        let parts = if more[0].is_empty() { &parts[..1] } else { &parts };
        // The task meets a failure again, and ends the writer.
        let outcome = self.idle.borrow().as_ref().map(|stream| stream.try_write(parts));
        let mut written = outcome.and_then(Result::ok).unwrap_or(0);
        let mut take = |length: usize| {
            let taken = written.min(length);
            written -= taken;
            taken
        };
        let waiting = lines.len();
        lines.drain(..take(waiting));
        more.iter().for_each(|part| lines.extend_from_slice(part.split_at(take(part.len())).1));
        if waiting > BACKLOG_BYTES {
            self.progress.notify_waiters();
        }
        if !lines.is_empty() || lines.capacity() > self.resting.get() {
            self.wake_writer();
        }
    }

    async fn write_until_closed(
        self: &Rc<Self>,
        reader_gone: impl Future<Output = ()> + 'static,
    ) -> io::Result<()> {
        // A task of its own, so that writing a batch does not poll it.
        let queue = Rc::clone(self);
        let _watch = AbortOnDrop(
            tokio::task::spawn_local(async move {
                reader_gone.await;
                queue.end();
            })
            .abort_handle(),
        );

        let (mut batch, mut slack) = (Vec::new(), Slack::default());
        loop {
            let oversized = batch.capacity().max(self.lines.borrow().capacity()) > RESTING_BYTES;
            self.resting.set(if oversized { usize::MAX } else { RESTING_BYTES });
            if slack.before_shrinking(oversized, self.has_work()).await.is_none() {
                (batch, *self.lines.borrow_mut()) = (Vec::new(), Vec::new());
                continue;
            }
            let Some(mut stream) = self.idle.take() else { return Ok(()) };
            self.write_batch(&mut stream, &mut batch).await?;
            if self.state.get() != State::Open && self.lines.borrow().is_empty() {
                return stream.shutdown().await;
            }
            self.idle.replace(Some(stream));
        }
    }

    /// Waits for lines, for the end, or for a buffer to grow.
    fn has_work(&self) -> impl Future<Output = ()> {
        poll_fn(|cx| {
            let lines = self.lines.borrow();
            let has_grown = lines.capacity() > self.resting.get();
            if !lines.is_empty() || has_grown || self.state.get() != State::Open {
                return Poll::Ready(());
            }
            self.writer.set(Some(cx.waker().clone()));
            Poll::Pending
        })
    }

    async fn write_batch(&self, stream: &mut Stream, batch: &mut Vec<u8>) -> io::Result<()> {
        std::mem::swap(batch, &mut self.lines.borrow_mut());
        self.writing.set(batch.len());
        stream.write_all(batch).await?;
        batch.clear();
        let mut lines = self.lines.borrow_mut();
        if lines.is_empty() {
            // The buffer just used is the one in the cache.
            std::mem::swap(batch, &mut lines);
        }
        if self.writing.take() + lines.len() > BACKLOG_BYTES {
            self.progress.notify_waiters();
        }
        Ok(())
    }

    fn wake_writer(&self) {
        if let Some(writer) = self.writer.take() {
            writer.wake();
        }
    }

    fn close(&self) {
        if self.state.get() == State::Open {
            self.state.set(State::Closing);
            self.wake_writer();
        }
    }

    fn end(&self) {
        self.state.set(State::Closed);
        self.lines.take();
        self.idle.take();
        self.writing.set(0);
        self.wake_writer();
        self.progress.notify_waiters();
    }
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
