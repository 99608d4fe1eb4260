//! One connection. It has no task of its own: whoever waits for its answer drives it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use super::ClientError;
use super::pool::Pool;
use crate::transport::http::Io;
use crate::transport::http::body::Body;

/// The limit on an answer's status line and headers.
const MAX_HEAD_BYTES: usize = 64 * 1024;

pub(super) struct Connection {
    sender: http1::SendRequest<Body>,
    /// `None` once the connection has ended.
    driver: Option<http1::Connection<TokioIo<Box<dyn Io>>, Body>>,
}

impl Connection {
    pub async fn new(io: Box<dyn Io>) -> Result<Box<Self>, ClientError> {
        let handshake =
            http1::Builder::new().max_header_size(MAX_HEAD_BYTES).handshake(TokioIo::new(io));
        let (sender, driver) = handshake.await.map_err(|_| ClientError::Closed)?;
        Ok(Box::new(Self { sender, driver: Some(driver) }))
    }

    /// Notices a close that came while the connection was idle.
    pub fn is_usable(&mut self) -> bool {
        self.drive(&mut unwoken());
        self.driver.is_some() && self.sender.is_ready()
    }

    pub async fn send(
        &mut self,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, ClientError> {
        // Unconstrained, because a task that ran out of its budget would be woken through `unwoken`.
        let mut response = pin!(tokio::task::unconstrained(self.sender.try_send_request(request)));
        let outcome = poll_fn(|cx| {
            self.drive(cx);
            response.as_mut().poll(&mut unwoken())
        });
        outcome.await.map_err(|mut error| match error.take_message() {
            Some(_unwritten) => ClientError::Closed,
            None => ClientError::Broken(error.into_error()),
        })
    }

    fn drive(&mut self, cx: &mut Context<'_>) {
        if self.driver.as_mut().is_some_and(|driver| Pin::new(driver).poll(cx).is_ready()) {
            self.driver = None;
        }
    }
}

/// For polling what only [`Connection::drive`] can complete, where a wake-up would be wasted.
fn unwoken() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

/// An answer's body. Read to its end, it frees its connection for reuse; otherwise it closes it.
pub struct ResponseBody {
    incoming: Incoming,
    /// `None` once the body has ended.
    connection: Option<Box<Connection>>,
    pool: Rc<Pool>,
}

impl ResponseBody {
    pub(super) fn new(incoming: Incoming, connection: Box<Connection>, pool: Rc<Pool>) -> Self {
        let mut body = Self { incoming, connection: Some(connection), pool };
        if body.incoming.is_end_stream() {
            body.release();
        }
        body
    }

    fn release(&mut self) {
        if let Some(connection) =
            self.connection.take().filter(|connection| connection.driver.is_some())
        {
            self.pool.put(connection);
        }
    }
}

impl hyper::body::Body for ResponseBody {
    type Data = Bytes;
    type Error = ClientError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, ClientError>>> {
        let this = self.get_mut();
        let mut frame = Pin::new(&mut this.incoming).poll_frame(&mut unwoken());
        if let (Poll::Pending, Some(connection)) = (&frame, &mut this.connection) {
            connection.drive(cx);
            frame = Pin::new(&mut this.incoming).poll_frame(&mut unwoken());
        }
        if matches!(frame, Poll::Ready(None)) || this.incoming.is_end_stream() {
            this.release();
        }
        frame.map_err(ClientError::Broken)
    }

    fn is_end_stream(&self) -> bool {
        self.connection.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}
