//! An open file of any kind, read and written without blocking.

use std::cell::Cell;
use std::io::{self, IoSlice, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use rustix::io::retry_on_intr;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags};
use tokio::io::unix::AsyncFd;
use tokio::io::{Interest, ReadBuf};

use super::os;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Pipe,
    Socket,
    /// Stays blocking, because the user's shell shares it.
    Terminal,
    /// A regular file or a device such as `/dev/null`: always ready, and epoll refuses it.
    File,
}

pub(super) struct Descriptor {
    fd: OwnedFd,
    pub kind: Kind,
    /// The flags that an inherited pipe came with, put back for whoever uses it next.
    inherited_flags: Option<OFlags>,
    widened: Cell<bool>,
}

/// What a pipe holds unless it is widened.
const PIPE_BYTES: usize = 64 << 10;

impl Descriptor {
    pub fn socket(fd: OwnedFd) -> Self {
        Self::new(fd, Kind::Socket)
    }

    /// One end of a pipe that this process made.
    pub fn pipe(fd: OwnedFd) -> io::Result<Self> {
        fcntl_setfl(&fd, OFlags::NONBLOCK)?;
        Ok(Self::new(fd, Kind::Pipe))
    }

    pub fn inherited(fd: BorrowedFd<'_>) -> io::Result<Self> {
        let kind = match FileType::from_raw_mode(fstat(fd)?.st_mode) {
            FileType::Fifo => Kind::Pipe,
            FileType::Socket => Kind::Socket,
            _ if fd.is_terminal() => Kind::Terminal,
            _ => Kind::File,
        };
        let mut descriptor = Self::new(fd.try_clone_to_owned()?, kind);
        if kind == Kind::Pipe || (kind == Kind::Socket && !os::SENDS_WITHOUT_WAITING) {
            let flags = fcntl_getfl(fd)?;
            fcntl_setfl(fd, flags | OFlags::NONBLOCK)?;
            descriptor.inherited_flags = Some(flags);
        }
        Ok(descriptor)
    }

    fn new(fd: OwnedFd, kind: Kind) -> Self {
        Self { fd, kind, inherited_flags: None, widened: Cell::new(false) }
    }

    /// Reads what is there now into `buf`, and says how much that was.
    pub fn try_read(&self, buf: &mut ReadBuf<'_>) -> io::Result<usize> {
        if self.kind == Kind::Terminal && !self.has_input()? {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        // SAFETY: the kernel only writes initialised bytes to this memory.
        let room = unsafe { buf.unfilled_mut() };
        let count = retry_on_intr(|| match self.kind {
            Kind::Socket => rustix::net::recv(self, &mut *room, RecvFlags::DONTWAIT)
                .map(|((got, _), _)| got.len()),
            _ => rustix::io::read(self, &mut *room).map(|(got, _)| got.len()),
        })?;
        // SAFETY: the kernel has just written `count` bytes there.
        unsafe { buf.assume_init(count) };
        buf.advance(count);
        self.note_transfer(count);
        Ok(count)
    }

    pub fn try_write(&self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.note_transfer(parts.iter().map(|part| part.len()).sum());
        Ok(retry_on_intr(|| match (self.kind, parts) {
            (Kind::Socket, [only]) => rustix::net::send(self, only, SendFlags::DONTWAIT),
            (Kind::Socket, _) => rustix::net::sendmsg(
                self,
                parts,
                &mut SendAncillaryBuffer::default(),
                SendFlags::DONTWAIT,
            ),
            (_, [only]) => rustix::io::write(self, only),
            _ => rustix::io::writev(self, parts),
        })?)
    }

    fn has_input(&self) -> io::Result<bool> {
        let now = Timespec { tv_sec: 0, tv_nsec: 0 };
        Ok(retry_on_intr(|| poll(&mut [PollFd::new(self, PollFlags::IN)], Some(&now)))? > 0)
    }

    /// Pipe buffers count against a quota for each user, so only pipes that carry large messages
    /// get a larger one.
    pub fn note_transfer(&self, bytes: usize) {
        if self.kind == Kind::Pipe && bytes > PIPE_BYTES / 2 && !self.widened.replace(true) {
            os::widen_pipe(self.as_fd());
        }
    }
}

/// Has this worker's reactor watch a descriptor that `owner` keeps open.
pub(super) fn register<T: AsRawFd + 'static>(
    owner: T,
    interest: Interest,
) -> io::Result<AsyncFd<T>> {
    // SAFETY: the `AsyncFd` holds `owner`, and no type used here ever replaces its descriptor.
    Ok(unsafe { AsyncFd::register_with_interest(owner, interest) }?)
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl AsRawFd for Descriptor {
    fn as_raw_fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if let Some(flags) = self.inherited_flags {
            let _ = fcntl_setfl(&self.fd, flags);
        }
    }
}
