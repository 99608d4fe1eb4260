//! Reads and writes through tokio-uring.
//!
//! The kernel owns a buffer until its operation completes, and dropping an operation does not
//! cancel it. So operations live in [`Ring`], never in a caller's future, and each keeps its
//! descriptor open so that the number cannot be reused under it.

use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use io_uring::types::{CancelBuilder, Fd};
use io_uring::{cqueue, opcode, squeue};
use tokio::io::ReadBuf;
use tokio_uring::{InFlightOneshot, OneshotOutputTransform, UnsubmittedOneshot};

use crate::runtime::backend::Driver;
use crate::runtime::descriptor::{Descriptor, Kind};

const ENTRIES: u32 = 256;

/// What an idle stream keeps with the kernel. The rest of a longer message is read straight into
/// the caller's buffer.
const SOCKET_READ_BYTES: usize = 4 << 10;
const PIPE_READ_BYTES: usize = 16 << 10;

/// Beyond this, the copy would cost more than the system call saves.
const SMALL_WRITE_BYTES: usize = 4 << 10;

/// "Wherever the file is now", the only offset that a pipe accepts.
const CURRENT_OFFSET: u64 = u64::MAX;

/// These flags need Linux 6.0, which also has everything else used here.
fn settings() -> io_uring::Builder {
    let mut builder = tokio_uring::uring_builder();
    builder.setup_coop_taskrun().setup_single_issuer().setup_submit_all();
    builder
}

/// Completes a no-op on a ring of its own: with only `io_uring_enter` denied, tokio-uring would
/// start and then hang.
pub fn probe() -> io::Result<()> {
    let mut ring = settings().build(1)?;
    // SAFETY: a no-op refers to no memory.
    unsafe { ring.submission().push(&opcode::Nop::new().build()) }.map_err(io::Error::other)?;
    ring.submit_and_wait(1)?;
    let completion =
        ring.completion().next().ok_or_else(|| io::Error::other("the ring completed nothing"))?;
    outcome_of(&completion).map(drop)
}

pub fn runtime() -> io::Result<tokio_uring::Runtime> {
    tokio_uring::Runtime::new(tokio_uring::builder().entries(ENTRIES).uring_builder(&settings()))
}

pub async fn round_trip() {
    let _ = tokio_uring::no_op().await;
}

/// One stream's operations: at most one read and one write at a time.
pub struct Ring {
    descriptor: Rc<Descriptor>,
    reading: Option<Operation>,
    /// Bytes that have arrived, of which the caller has had `taken`.
    inbox: Vec<u8>,
    taken: usize,
    writing: Option<Operation>,
    outbox: Vec<u8>,
}

type Operation = InFlightOneshot<(Vec<u8>, Rc<Descriptor>), ReturnBuffer>;

struct ReturnBuffer;

impl OneshotOutputTransform for ReturnBuffer {
    type Output = (Vec<u8>, io::Result<usize>);
    type StoredData = (Vec<u8>, Rc<Descriptor>);

    fn transform_oneshot_output(
        self,
        (buffer, _): Self::StoredData,
        completion: cqueue::Entry,
    ) -> Self::Output {
        (buffer, outcome_of(&completion))
    }
}

fn outcome_of(completion: &cqueue::Entry) -> io::Result<usize> {
    usize::try_from(completion.result())
        .map_err(|_| io::Error::from_raw_os_error(-completion.result()))
}

impl Ring {
    /// For a pipe or socket, on a worker that has a ring.
    pub(in crate::runtime) fn attach(descriptor: &Rc<Descriptor>) -> Option<Self> {
        let suits =
            Driver::Batched.is_current() && matches!(descriptor.kind, Kind::Pipe | Kind::Socket);
        suits.then(|| Self {
            descriptor: Rc::clone(descriptor),
            reading: None,
            inbox: Vec::new(),
            taken: 0,
            writing: None,
            outbox: Vec::new(),
        })
    }

    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.taken == self.inbox.len() {
            ready!(self.poll_refill(cx))?;
        }
        let waiting = self.inbox.get(self.taken..).unwrap_or_default();
        let given = waiting.get(..buf.remaining()).unwrap_or(waiting);
        buf.put_slice(given);
        self.taken += given.len();
        if self.taken == self.inbox.capacity()
            && buf.remaining() > 0
            && let Err(error) = self.descriptor.try_read(buf)
        {
            // The bytes in hand come first; the next read meets the end of a broken stream.
            tracing::trace!(%error, "nothing followed a full ring buffer");
        }
        Poll::Ready(Ok(()))
    }

    fn poll_refill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let operation = match &mut self.reading {
            Some(operation) => operation,
            None => {
                let operation = self.start_read();
                self.reading.insert(operation)
            }
        };
        let (buffer, outcome) = ready!(Pin::new(operation).poll(cx));
        self.reading = None;
        self.inbox = buffer;
        let count = outcome?;
        // SAFETY: the kernel wrote `count` bytes, and was offered no more than the capacity.
        unsafe { self.inbox.set_len(count) };
        Poll::Ready(Ok(()))
    }

    fn start_read(&mut self) -> Operation {
        let is_socket = self.descriptor.kind == Kind::Socket;
        let size = if is_socket { SOCKET_READ_BYTES } else { PIPE_READ_BYTES };
        let mut buffer = std::mem::take(&mut self.inbox);
        self.taken = 0;
        buffer.clear();
        buffer.reserve_exact(size);
        let entry = if is_socket {
            opcode::Recv::new(self.fd(), buffer.as_mut_ptr(), size as u32).build()
        } else {
            opcode::Read::new(self.fd(), buffer.as_mut_ptr(), size as u32)
                .offset(CURRENT_OFFSET)
                .build()
        };
        self.submit(buffer, entry)
    }

    /// Ready once the queued write, if there is one, has completed.
    pub fn poll_written(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(operation) = &mut self.writing else { return Poll::Ready(Ok(())) };
        let (buffer, outcome) = ready!(Pin::new(operation).poll(cx));
        self.writing = None;
        self.outbox = buffer;
        Poll::Ready(if outcome? == self.outbox.len() {
            Ok(())
        } else {
            Err(io::ErrorKind::BrokenPipe.into())
        })
    }

    /// Queues a copy of `parts` for a socket, after [`poll_written`](Self::poll_written) was ready. Nobody is
    /// woken when the write completes.
    pub fn queue_if_small(&mut self, parts: &[IoSlice<'_>]) -> Option<usize> {
        let size: usize = parts.iter().map(|part| part.len()).sum();
        if size > SMALL_WRITE_BYTES {
            return None;
        }
        let mut buffer = std::mem::take(&mut self.outbox);
        buffer.clear();
        buffer.reserve_exact(size.next_power_of_two());
        parts.iter().for_each(|part| buffer.extend_from_slice(part));
        // With `MSG_WAITALL` the kernel sends all of it, so the write needs no follow-up.
        let entry = opcode::Send::new(self.fd(), buffer.as_ptr(), size as u32)
            .flags(libc::MSG_WAITALL)
            .build();
        self.writing = Some(self.submit(buffer, entry));
        Some(size)
    }

    /// `entry` may point only into `buffer`'s heap memory, which stays put until it completes.
    fn submit(&self, buffer: Vec<u8>, entry: squeue::Entry) -> Operation {
        UnsubmittedOneshot::new((buffer, Rc::clone(&self.descriptor)), ReturnBuffer, entry).submit()
    }

    fn fd(&self) -> Fd {
        Fd(self.descriptor.as_raw_fd())
    }
}

impl Drop for Ring {
    /// An operation that waits for the peer would hold the descriptor open for ever. A queued
    /// write that need not wait is still made, since it is ahead of this in the queue.
    fn drop(&mut self) {
        let in_flight = self.reading.is_some() || self.writing.is_some();
        if in_flight && Driver::Batched.is_current() {
            drop(self.submit(
                Vec::new(),
                opcode::AsyncCancel2::new(CancelBuilder::fd(self.fd()).all()).build(),
            ));
        }
    }
}
