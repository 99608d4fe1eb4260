//! A pipe, socket, terminal or file behind `AsyncRead + AsyncWrite`, on either backend.

use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

use super::descriptor::{Descriptor, Kind, register};
use super::os::multishot::Feed;
use super::os::ring::Ring;

/// A byte stream that belongs to one worker. Every operation is cancel-safe.
///
/// On io_uring a small write to a connection is queued and reaches the kernel, together with those
/// of other connections, when the worker next waits. Its failure shows on the next write, and only `shutdown`
/// waits for it.
pub struct Stream {
    descriptor: Rc<Descriptor>,
    ring: Option<Ring>,
    feed: Option<Feed>,
    /// Registered on first need, and for writing only while writes are blocked: a Unix socket
    /// would otherwise wake the worker each time its peer reads.
    readiness: Option<AsyncFd<Rc<Descriptor>>>,
    interest: Interest,
}

/// This process's standard input. Call it inside [`block_on`](super::block_on).
pub fn stdin() -> io::Result<Stream> {
    Ok(Stream::new(Descriptor::inherited(io::stdin().as_fd())?, Interest::READABLE))
}

/// This process's standard output. Call it inside [`block_on`](super::block_on).
pub fn stdout() -> io::Result<Stream> {
    Ok(Stream::new(Descriptor::inherited(io::stdout().as_fd())?, Interest::WRITABLE))
}

impl Stream {
    pub(super) fn new(descriptor: Descriptor, interest: Interest) -> Self {
        let descriptor = Rc::new(descriptor);
        let ring = Ring::attach(&descriptor);
        let feed = interest.is_readable().then(|| Feed::attach(&descriptor)).flatten();
        Self { descriptor, ring, feed, readiness: None, interest }
    }

    /// Adopts a connection, which may have been accepted on another worker.
    pub fn from_tcp(socket: std::net::TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        if !super::os::SENDS_WITHOUT_WAITING {
            socket.set_nonblocking(true)?;
        }
        Ok(Self::new(Descriptor::socket(socket.into()), Interest::READABLE | Interest::WRITABLE))
    }

    /// The writing and the reading end of a new pipe.
    pub fn pipe() -> io::Result<(Self, Self)> {
        let (reader, writer) = io::pipe()?;
        Ok((
            Self::new(Descriptor::pipe(writer.into())?, Interest::WRITABLE),
            Self::new(Descriptor::pipe(reader.into())?, Interest::READABLE),
        ))
    }

    /// Resolves when nobody is left to read what is written here; never, for a file. The future
    /// keeps the stream open while it exists.
    pub fn reader_gone(&self) -> impl Future<Output = ()> + use<> {
        let copy = self.descriptor.as_fd().try_clone_to_owned();
        async move {
            // Hang-ups are reported whatever was registered, so this wakes for nothing else.
            if let Ok(watch) = copy.and_then(|fd| register(fd, Interest::ERROR))
                && watch.ready(Interest::WRITABLE | Interest::ERROR).await.is_ok()
            {
                return;
            }
            std::future::pending().await
        }
    }

    /// Writes what the peer has room for now, ahead of any write that is under way.
    pub fn try_write(&self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.descriptor.try_write(parts)
    }

    fn reads_by_ring(&self) -> bool {
        self.ring.is_some() || self.feed.is_some()
    }

    fn is_connection(&self) -> bool {
        self.interest == Interest::READABLE | Interest::WRITABLE
    }

    fn readiness(&mut self) -> io::Result<&AsyncFd<Rc<Descriptor>>> {
        let registered = match self.readiness.take() {
            Some(registered) => registered,
            None => {
                let interest =
                    if self.reads_by_ring() { Interest::WRITABLE } else { self.interest };
                register(Rc::clone(&self.descriptor), interest)?
            }
        };
        Ok(self.readiness.insert(registered))
    }

    fn poll_read_when_ready(
        &mut self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let readiness = self.readiness()?;
        loop {
            let mut guard = ready!(readiness.poll_read_ready(cx))?;
            let Ok(outcome) = guard.try_io(|fd| fd.get_ref().try_read(buf)) else { continue };
            // A short read emptied the kernel's buffer, which saves the call that would say so.
            // A terminal gives one line a read, however many are waiting.
            if outcome? > 0 && buf.remaining() > 0 && readiness.get_ref().kind != Kind::Terminal {
                guard.clear_ready();
            }
            return Poll::Ready(Ok(()));
        }
    }

    fn poll_write_when_ready(
        &mut self,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self.descriptor.try_write(parts) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => {
                if self.reads_by_ring() || !self.is_connection() {
                    self.readiness = None;
                }
                return Poll::Ready(outcome);
            }
        }
        let readiness = self.readiness()?;
        loop {
            let mut guard = ready!(readiness.poll_write_ready(cx))?;
            if let Ok(outcome) = guard.try_io(|fd| fd.get_ref().try_write(parts)) {
                return Poll::Ready(outcome);
            }
        }
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        match (&mut this.feed, &mut this.ring) {
            (Some(feed), _) => feed.poll_read(cx, buf),
            (_, Some(ring)) => ring.poll_read(cx, buf),
            _ if this.descriptor.kind == Kind::File => {
                ready!(tokio::task::coop::poll_proceed(cx)).made_progress();
                Poll::Ready(this.descriptor.try_read(buf).map(drop))
            }
            _ => this.poll_read_when_ready(cx, buf),
        }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        // A pipe's writer has batched already, and a completion would cost the worker another turn.
        if this.is_connection()
            && let Some(ring) = &mut this.ring
        {
            ready!(ring.poll_written(cx))?;
            if let Some(count) = ring.queue_if_small(parts) {
                return Poll::Ready(Ok(count));
            }
        }
        this.poll_write_when_ready(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Ends the writing half of a socket. The reader of a pipe sees the end once this is dropped.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if let Some(ring) = &mut this.ring {
            ready!(ring.poll_written(cx))?;
        }
        // Only a connection: other processes may go on writing to an inherited socket.
        if this.is_connection() {
            match rustix::net::shutdown(&this.descriptor, rustix::net::Shutdown::Write) {
                Ok(()) | Err(rustix::io::Errno::NOTCONN) => {}
                Err(error) => return Poll::Ready(Err(error.into())),
            }
        }
        Poll::Ready(Ok(()))
    }
}
