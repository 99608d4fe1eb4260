//! Reads through a ring that stays armed, for a worker that takes one message at a time.
//!
//! The kernel fills a provided buffer and interrupts the worker's wait, so a message is there
//! without a further system call. tokio-uring has no such operation, and takes three more calls.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use memmap2::{MmapMut, MmapRaw};
use slab::Slab;
use tokio::io::{Interest, ReadBuf};
use tokio::runtime::{Builder, LocalRuntime};
use uring_multishot::opcode::ReadMulti;
use uring_multishot::types::{BufRingEntry, CancelBuilder, Fd};
use uring_multishot::{IoUring, Probe, cqueue};

use crate::runtime::descriptor::{Descriptor, Kind, register};

/// The kernel tries a second buffer after each read, and ends the operation if there is none.
const BUFFERS: u16 = 2;
/// What does not fit into them is read straight into the caller's buffer.
const BUFFER_BYTES: usize = 16 << 10;
/// The table of provided buffers comes first in a stream's memory.
const TABLE_BYTES: usize = 64;
const COMPLETIONS: u32 = 128;

thread_local! {
    static READS: RefCell<Option<Rc<Reads>>> = const { RefCell::new(None) };
}

/// A runtime with such a ring. It needs Linux 6.7.
pub struct Runtime {
    tokio: LocalRuntime,
    reads: Rc<Reads>,
}

struct Reads {
    ring: RefCell<IoUring>,
    /// By the number of each stream's group of buffers.
    inboxes: RefCell<Slab<Inbox>>,
    feeds_made: Cell<u64>,
}

struct Inbox {
    /// The group in the low 16 bits. The rest tells it from earlier streams in the same group.
    tag: u64,
    completions: VecDeque<cqueue::Entry>,
    reader: Option<Waker>,
}

impl Runtime {
    pub fn new() -> io::Result<Self> {
        let mut settings = IoUring::builder();
        settings.setup_coop_taskrun().setup_single_issuer().setup_cqsize(COMPLETIONS);
        let (ring, mut probe) = (settings.build(1)?, Probe::new());
        ring.submitter().register_probe(&mut probe)?;
        if !probe.is_supported(ReadMulti::CODE) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let tokio = Builder::new_current_thread()
            .enable_all()
            .on_thread_unpark(|| READS.with_borrow(|reads| reads.iter().for_each(|it| it.reap())))
            .build_local(Default::default())?;
        let (inboxes, feeds_made) = Default::default();
        Ok(Self { tokio, reads: Rc::new(Reads { ring: ring.into(), inboxes, feeds_made }) })
    }

    pub fn block_on<F: Future>(&self, future: F) -> io::Result<F::Output> {
        READS.set(Some(Rc::clone(&self.reads)));
        self.tokio.block_on(async {
            // For reads that complete while the worker is busy, and so interrupt no wait.
            let ring = register(Rc::clone(&self.reads), Interest::READABLE)?;
            tokio::task::spawn_local(async move {
                while let Ok(mut completed) = ring.readable().await {
                    completed.clear_ready();
                    ring.get_ref().reap();
                }
            });
            Ok(future.await)
        })
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        READS.set(None);
    }
}

impl AsRawFd for Reads {
    fn as_raw_fd(&self) -> RawFd {
        self.ring.borrow().as_raw_fd()
    }
}

impl Reads {
    fn reap(&self) {
        let (mut ring, mut inboxes) = (self.ring.borrow_mut(), self.inboxes.borrow_mut());
        loop {
            for completion in ring.completion() {
                let tag = completion.user_data();
                let inbox = inboxes.get_mut(usize::from(tag as u16));
                if let Some(inbox) = inbox.filter(|inbox| inbox.tag == tag) {
                    inbox.completions.push_back(completion);
                    inbox.reader.take().into_iter().for_each(Waker::wake);
                }
            }
            if !ring.submission().cq_overflow() || ring.submit().is_err() {
                return;
            }
        }
    }
}

/// One stream's reads. A reader that stops leaves the buffers full, which holds back the peer.
pub struct Feed {
    reads: Rc<Reads>,
    descriptor: Rc<Descriptor>,
    tag: u64,
    memory: MmapRaw,
    /// How many buffers have been given to the kernel, which fills them in that order.
    provided: u16,
    /// Of the oldest full buffer.
    taken: usize,
    is_armed: bool,
    /// Met behind bytes, which the reader gets first.
    failure: Option<io::Error>,
}

impl Feed {
    /// For a pipe or socket, on a worker that has such a ring and room in it.
    pub(in crate::runtime) fn attach(descriptor: &Rc<Descriptor>) -> Option<Self> {
        let suits = matches!(descriptor.kind, Kind::Pipe | Kind::Socket);
        let reads = READS.with_borrow(Clone::clone).filter(|_| suits)?;
        let memory = MmapMut::map_anon(TABLE_BYTES + usize::from(BUFFERS) * BUFFER_BYTES).ok()?;
        let memory = MmapRaw::from(memory);
        let group = u16::try_from(reads.inboxes.borrow().vacant_key()).ok()?;
        let table = memory.as_ptr().expose_provenance() as u64;
        // SAFETY: the memory is a mapping of its own, and `drop` takes it back before it goes.
        unsafe {
            reads.ring.borrow().submitter().register_buf_ring_with_flags(table, BUFFERS, group, 0)
        }
        .ok()?;
        reads.feeds_made.update(|count| count + 1);
        let tag = reads.feeds_made.get() << u16::BITS | u64::from(group);
        reads.inboxes.borrow_mut().insert(Inbox { tag, completions: [].into(), reader: None });
        let descriptor = Rc::clone(descriptor);
        let mut feed = Self {
            reads,
            descriptor,
            tag,
            memory,
            provided: 0,
            taken: 0,
            is_armed: false,
            failure: None,
        };
        (0..BUFFERS).for_each(|_| feed.provide());
        Some(feed)
    }

    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let turn = ready!(tokio::task::coop::poll_proceed(cx));
        // A peer on this core may have answered already, and then the worker need not wait at all.
        self.reads.reap();
        let before = buf.filled().len();
        let outcome = self.failure.take().map_or_else(|| self.read(buf), Err);
        let count = buf.filled().len() - before;
        self.descriptor.note_transfer(count);
        let is_dry = matches!(&outcome, Err(error) if error.kind() == io::ErrorKind::WouldBlock);
        if count > 0 {
            self.failure = outcome.err().filter(|_| !is_dry);
            turn.made_progress();
            return Poll::Ready(Ok(()));
        } else if !is_dry {
            return Poll::Ready(outcome);
        }
        self.arm()?;
        self.with_inbox(|inbox| inbox.reader = Some(cx.waker().clone()));
        Poll::Pending
    }

    /// Empties the full buffers, and once the operation has ended, the stream itself.
    fn read(&mut self, buf: &mut ReadBuf<'_>) -> io::Result<()> {
        while buf.remaining() > 0 {
            let oldest = self.with_inbox(|inbox| inbox.completions.front().cloned()).flatten();
            let Some(completion) = oldest else {
                return match self.is_armed {
                    true => Err(io::ErrorKind::WouldBlock.into()),
                    false => self.descriptor.try_read(buf).map(drop),
                };
            };
            let filled = usize::try_from(completion.result()).unwrap_or(0);
            if filled > 0 && !self.copy_out(filled, buf) {
                break;
            }
            self.with_inbox(|inbox| inbox.completions.pop_front());
            self.is_armed = cqueue::more(completion.flags());
            if completion.result() < 0 && completion.result() != -libc::ENOBUFS {
                return Err(io::Error::from_raw_os_error(-completion.result()));
            }
        }
        Ok(())
    }

    /// Gives what fits of the oldest buffer, and says whether that was the rest of it.
    fn copy_out(&mut self, filled: usize, buf: &mut ReadBuf<'_>) -> bool {
        // SAFETY: the kernel wrote `filled` bytes there, and leaves them until it gets the buffer back.
        let bytes = unsafe { std::slice::from_raw_parts(self.next_buffer(), filled) };
        let waiting = bytes.get(self.taken..).unwrap_or_default();
        let given = waiting.get(..buf.remaining()).unwrap_or(waiting);
        buf.put_slice(given);
        self.taken += given.len();
        let is_spent = self.taken == filled;
        if is_spent {
            self.taken = 0;
            self.provide();
        }
        is_spent
    }

    /// The buffer that is to be provided next, which is the one that was filled first.
    fn next_buffer(&self) -> *mut u8 {
        let offset = TABLE_BYTES + usize::from(self.provided % BUFFERS) * BUFFER_BYTES;
        self.memory.as_mut_ptr().wrapping_add(offset)
    }

    fn provide(&mut self) {
        let (table, place) = (self.memory.as_mut_ptr().cast(), self.provided % BUFFERS);
        // SAFETY: the table has an entry for each buffer, and the kernel has done with this one.
        let entry: &mut BufRingEntry = unsafe { &mut *<*mut _>::add(table, place.into()) };
        entry.set_addr(self.next_buffer().expose_provenance() as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(place);
        self.provided = self.provided.wrapping_add(1);
        // SAFETY: the table is registered, and the entry has just been filled in.
        unsafe { BufRingEntry::publish_tail(table, self.provided) };
    }

    fn arm(&mut self) -> io::Result<()> {
        if !self.is_armed {
            let read = ReadMulti::new(Fd(self.descriptor.as_raw_fd()), 0, self.tag as u16);
            let mut ring = self.reads.ring.borrow_mut();
            // SAFETY: it refers only to the group's buffers.
            unsafe { ring.submission().push(&read.build().user_data(self.tag)) }
                .map_err(io::Error::other)?;
            self.is_armed = true;
            ring.submit()?;
        }
        Ok(())
    }

    fn with_inbox<T>(&self, work: impl FnOnce(&mut Inbox) -> T) -> Option<T> {
        self.reads.inboxes.borrow_mut().get_mut(usize::from(self.tag as u16)).map(work)
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let (ring, group) = (self.reads.ring.borrow(), self.tag as u16);
        // An armed read would hold the descriptor open.
        if self.is_armed {
            let _ = ring.submitter().register_sync_cancel(None, CancelBuilder::user_data(self.tag));
        }
        let _ = ring.submitter().unregister_buf_ring(group);
        self.reads.inboxes.borrow_mut().remove(group.into());
    }
}
