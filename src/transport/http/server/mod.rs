//! What every listener shares: serving connections, reading bodies within limits, and refusing.

mod guard;
mod stall;

use std::convert::Infallible;
use std::io;
use std::net::TcpStream;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, EXPECT, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, StatusCode};
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_local;
use tokio::time::timeout;

pub use self::guard::{Guard, Token, only};
use self::stall::StallGuard;
use super::body::{self, Body, ReadError};
use super::headers::{self, EncodingError};
use super::{Io, tls};
use crate::runtime::{Listener, Stream};

pub type Request = http::Request<Incoming>;
pub type Response = http::Response<Body>;

/// The time for a TLS handshake, and for each request's head from the end of the previous request.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// The time for a body, plus a second for each [`MIN_BYTES_PER_SECOND`] that it may hold.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_BYTES_PER_SECOND: u64 = 64 * 1024;
/// Connections that [`serve`] holds at once; the next waits in the kernel's queue.
const MAX_CONNECTIONS: usize = 4096;

/// Why a request is turned away before its content is looked at.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Rejection {
    #[error("the Host header does not name this listener")]
    Host,
    #[error("requests from this Origin are not allowed")]
    Origin,
    #[error("the bearer token is missing or wrong; send it as `Authorization: Bearer TOKEN`")]
    Token,
    #[error("there is nothing at this path")]
    NotFound,
    #[error("this path takes only {0}")]
    Method(&'static str),
    #[error("the Accept header must admit {0}")]
    Accept(&'static str),
    #[error("the Content-Type must be {0}")]
    MediaType(&'static str),
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    #[error("the body is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the body did not arrive in time")]
    TooSlow,
    #[error("the body is incomplete")]
    Incomplete,
    #[error("{0}")]
    Unavailable(String),
}

impl Rejection {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Host | Self::Origin => StatusCode::FORBIDDEN,
            Self::Token => StatusCode::UNAUTHORIZED,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::Method(_) => StatusCode::METHOD_NOT_ALLOWED,
            Self::Accept(_) => StatusCode::NOT_ACCEPTABLE,
            Self::MediaType(_) | Self::Encoding(_) => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Incomplete => StatusCode::BAD_REQUEST,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The rejection's status and headers, with a body of the caller's making.
    pub fn respond_with(&self, media_type: &'static str, body: impl Into<Body>) -> Response {
        let mut response = respond(self.status(), media_type, body);
        let header = match self {
            Self::Token => Some((WWW_AUTHENTICATE, r#"Bearer realm="ravelin""#)),
            Self::Method(allowed) => Some((ALLOW, *allowed)),
            Self::Unavailable(_) => Some((RETRY_AFTER, "1")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl From<Rejection> for Response {
    fn from(rejection: Rejection) -> Self {
        rejection.respond_with("text/plain; charset=utf-8", format!("{rejection}\n"))
    }
}

pub fn respond(status: StatusCode, media_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = empty(status).map(|_| body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

/// Server-sent events, which proxies are told not to hold back.
pub fn event_stream(body: impl Into<Body>) -> Response {
    let mut response = respond(StatusCode::OK, headers::EVENT_STREAM, body);
    response
        .headers_mut()
        .insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    response
        .headers_mut()
        .insert(HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no"));
    response
}

/// Takes the whole body out of `request`, if it is plain UTF-8 of at most `limit` bytes and comes in time.
pub async fn read_body(request: &mut Request, limit: usize) -> Result<Bytes, Rejection> {
    read_with(request, limit, async |_| ()).await
}

/// [`read_body`], but past `small` bytes a body waits unread for one of the `places`, and keeps it.
pub async fn read_body_in_turn(
    request: &mut Request,
    limit: usize,
    (small, places): (usize, &Arc<Semaphore>),
) -> Result<(Bytes, Option<OwnedSemaphorePermit>), Rejection> {
    let mut place = None;
    let mut make_room = async |bytes| {
        if place.is_none() && (small + 1..=limit).contains(&bytes) {
            place = Arc::clone(places).acquire_owned().await.ok();
        }
    };
    make_room(usize::try_from(request.body().size_hint().lower()).unwrap_or(usize::MAX)).await;
    let body = read_with(request, limit, make_room).await?;
    Ok((body, place))
}

async fn read_with(
    request: &mut Request,
    limit: usize,
    make_room: impl AsyncFnMut(usize),
) -> Result<Bytes, Rejection> {
    headers::check_encoding(request.headers())?;
    let at_most = request.body().size_hint().upper().unwrap_or(limit as u64);
    let allowed = time_for_body(at_most.min(limit as u64));
    match timeout(allowed, body::read_to_end(request.body_mut(), limit, make_room)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(ReadError::TooLarge)) => Err(Rejection::TooLarge(limit)),
        Ok(Err(ReadError::Broken(_))) => Err(Rejection::Incomplete),
        Err(_) => Err(Rejection::TooSlow),
    }
}

pub fn time_for_body(bytes: u64) -> Duration {
    BODY_TIMEOUT + Duration::from_secs(bytes / MIN_BYTES_PER_SECOND)
}

/// Skips the unread body of a refused request for a while. Closing at once would reset a client that
/// is still sending, before it reads why it was refused.
pub fn discard(request: Request) {
    if !request.body().is_end_stream() && !request.headers().contains_key(EXPECT) {
        let mut rest = request.into_body();
        spawn_local(timeout(BODY_TIMEOUT, async move {
            while let Ok(Some(_)) = body::next_chunk(&mut rest).await {}
        }));
    }
}

/// The next connection. A failure to accept one, usually for want of descriptors, passes with time.
pub async fn accept(listener: &Listener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
}

/// Serves plain HTTP on this thread until the future is dropped.
pub async fn serve(
    listener: Listener,
    handler: impl AsyncFn(Request) -> Response + 'static,
) -> io::Result<Infallible> {
    let (handler, room) = (Rc::new(handler), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        let permit = room.clone().acquire_owned().await.map_err(io::Error::other)?;
        let Ok(stream) = Stream::from_tcp(accept(&listener).await) else { continue };
        let handler = Rc::clone(&handler);
        spawn_local(async move {
            serve_connection(stream, None, |request| handler(request), std::future::pending())
                .await;
            drop(permit);
        });
    }
}

/// Serves one connection to its end, or until `closing` resolves and the request in progress is answered.
pub async fn serve_connection<F: Future<Output = Response>>(
    stream: Stream,
    tls: Option<&tls::Acceptor>,
    handler: impl Fn(Request) -> F,
    closing: impl Future<Output = ()>,
) {
    let stream = StallGuard::new(stream);
    let io: Box<dyn Io> = match tls {
        None => Box::new(stream),
        Some(tls) => match Box::pin(timeout(HEAD_TIMEOUT, tls.accept(stream))).await {
            Ok(Ok(stream)) => Box::new(stream),
            _ => return,
        },
    };
    let handler = &handler;
    let service = service_fn(|request| async move { Ok::<_, Infallible>(handler(request).await) });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_header_size(MAX_HEAD_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(io), service));
    tokio::select! {
        biased;
        _ = connection.as_mut() => {}
        () = closing => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
