//! Writing lines in batches, with back-pressure.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::task::{Poll, Waker};

use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::slack::{RESTING_BYTES, Slack};
use crate::runtime::Stream;

/// With more than this waiting to be written, [`LineWriter::drained`] waits.
const BACKLOG_BYTES: usize = 256 << 10;

/// Appending never waits, and nothing is written until the appending task awaits: all that was
/// appended by then goes out in one write. Dropping the last clone is [`close`](Self::close).
#[derive(Clone)]
pub struct LineWriter(Rc<Handle>);

struct Handle {
    queue: Rc<Queue>,
    task: AbortHandle,
}

#[derive(Default)]
struct Queue {
    lines: RefCell<Vec<u8>>,
    /// The size of the batch that is being written.
    writing: Cell<usize>,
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
        let queue = Rc::new(Queue::default());
        let shared = Rc::clone(&queue);
        let task = tokio::task::spawn_local(async move {
            if let Err(error) = shared.write_until_closed(stream).await {
                tracing::debug!(%error, "the reader of a stream is gone");
            }
            shared.end();
        });
        Self(Rc::new(Handle { queue, task: task.abort_handle() }))
    }

    /// Appends a line, which must hold no line break. A closed writer drops it.
    pub fn send(&self, line: &[u8]) {
        self.send_with(|out| out.extend_from_slice(line));
    }

    /// Appends the line that `write` adds to the buffer, unless the writer is closed.
    pub fn send_with(&self, write: impl FnOnce(&mut Vec<u8>)) {
        let queue = &self.0.queue;
        if queue.state.get() == State::Open {
            let mut lines = queue.lines.borrow_mut();
            write(&mut lines);
            lines.push(b'\n');
            queue.wake_writer();
        }
    }

    /// [`send`](Self::send) for a large line, which is not copied if nothing else is waiting.
    pub fn send_owned(&self, line: Vec<u8>) {
        self.send_with(
            |out| if out.is_empty() { *out = line } else { out.extend_from_slice(&line) },
        );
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
    async fn write_until_closed(self: &Rc<Self>, mut stream: Stream) -> io::Result<()> {
        // A task of its own, so that writing a batch does not poll it.
        let (reader_gone, queue) = (stream.reader_gone(), Rc::clone(self));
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
            match slack.before_shrinking(oversized, self.has_lines()).await {
                Some(true) => self.write_batch(&mut stream, &mut batch).await?,
                Some(false) => return stream.shutdown().await,
                None => (batch, *self.lines.borrow_mut()) = (Vec::new(), Vec::new()),
            }
        }
    }

    /// Waits for lines, or gives `false` when there will be none.
    fn has_lines(&self) -> impl Future<Output = bool> {
        poll_fn(|cx| match (self.lines.borrow().is_empty(), self.state.get()) {
            (true, State::Open) => {
                self.writer.set(Some(cx.waker().clone()));
                Poll::Pending
            }
            (empty, _) => Poll::Ready(!empty),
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
