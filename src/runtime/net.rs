//! TCP: listening and connecting.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};

use socket2::{Domain, Socket, Type};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::ToSocketAddrs;

use super::Stream;
use super::descriptor::register;

/// Connections that may wait to be accepted; the system may allow fewer.
const BACKLOG: i32 = 4096;

/// Binds without `SO_REUSEPORT`, so that a second gateway on the same port is an error. It needs no
/// runtime, and the result can be cloned for several workers.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Connects to the first of the addresses that answers.
pub async fn connect(address: impl ToSocketAddrs) -> io::Result<Stream> {
    Stream::from_tcp(tokio::net::TcpStream::connect(address).await?.into_std()?)
}

/// Accepts by readiness on both backends, because a dropped ring accept swallows a connection.
pub struct Listener(AsyncFd<TcpListener>);

impl Listener {
    pub fn new(socket: TcpListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        register(socket, Interest::READABLE).map(Self)
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.get_ref().local_addr()
    }

    /// The next connection, for [`Stream::from_tcp`] on this worker or another. Cancel-safe.
    pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.0.async_io(Interest::READABLE, TcpListener::accept).await
    }
}
