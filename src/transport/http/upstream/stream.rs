//! A server's event streams: a request's own, the session's, and the 2024 transport's.

use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::header::ACCEPT;
use http::{HeaderValue, Method, StatusCode};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};

use super::turns::Turn;
use super::{Event, Link, Session, UpstreamError};
use crate::transport::http::body::next_chunk;
use crate::transport::http::client::{ClientError, ResponseBody};
use crate::transport::http::headers::{self, EVENT_STREAM};
use crate::transport::http::sse::{self, Decoder};

/// The pause before reconnecting starts here and doubles while nothing comes of it, unless the
/// server has named one with `retry`.
const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// A longer `retry` would silence the notices of changed tools.
const MAX_RETRY: Duration = Duration::from_secs(300);
/// Resumptions in a row that may bring nothing before a request fails, if the server is not polling.
const MAX_FRUITLESS: u32 = 3;
/// How long later posts wait for the session's stream to open. Some servers never flush its head.
const OPENING_WAIT: Duration = Duration::from_millis(250);
/// How long a 2024 server may take to name its endpoint.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

/// One logical stream, over however many connections it takes.
pub(super) struct Stream {
    link: Rc<Link>,
    tag: Option<u64>,
    decoder: Decoder,
    /// Connections since the last one that was of any use.
    fruitless: u32,
}

impl Stream {
    pub fn new(link: &Rc<Link>, tag: Option<u64>) -> Self {
        Self { link: Rc::clone(link), tag, decoder: Decoder::new(link.message_limit), fruitless: 0 }
    }

    /// Reads a request's stream, and resumes it within `session` until the request is finished.
    pub async fn read_answer(
        mut self,
        mut body: ResponseBody,
        session: Option<&Session>,
    ) -> Result<(), ClientError> {
        loop {
            let ended = self.read(body).await;
            let wanted = self.tag.is_some_and(|tag| self.link.requests.is_open(tag));
            let possible =
                self.decoder.last_id().is_some() && !matches!(ended, Err(ClientError::TooLarge(_)));
            let promising =
                self.fruitless < MAX_FRUITLESS || (ended.is_ok() && self.decoder.retry().is_some());
            let Some(session) = session.filter(|_| wanted && possible && promising) else {
                return ended;
            };
            // After a break the server may be dead, which the caller should learn at once.
            sleep(if ended.is_ok() { self.pause() } else { MIN_PAUSE }).await;
            match Box::pin(self.open(session)).await {
                Ok(resumed) => body = resumed,
                Err(_) => return ended,
            }
        }
    }

    async fn open(&mut self, session: &Session) -> Result<ResponseBody, UpstreamError> {
        self.fruitless = self.fruitless.saturating_add(1);
        self.decoder.restart();
        let mut own = vec![(ACCEPT, HeaderValue::from_static(EVENT_STREAM))];
        own.extend(self.link.last_version());
        own.extend(
            self.decoder
                .last_id()
                .and_then(|id| Some((headers::LAST_EVENT_ID, id.try_into().ok()?))),
        );
        let response = self.link.call(session, Method::GET, &own, &Bytes::new(), true).await?;
        match response.status() {
            StatusCode::OK if headers::has_type(response.headers(), EVENT_STREAM) => {
                Ok(response.into_body())
            }
            StatusCode::OK => Err(UpstreamError::NotMcp),
            status => Err(UpstreamError::from_status(status)),
        }
    }

    fn pause(&self) -> Duration {
        let backoff = MIN_PAUSE.saturating_mul(2_u32.saturating_pow(self.fruitless));
        self.decoder.retry().unwrap_or(backoff.min(MAX_PAUSE)).clamp(MIN_PAUSE, MAX_RETRY)
    }

    async fn read(&mut self, mut body: ResponseBody) -> Result<(), ClientError> {
        loop {
            poll_fn(|cx| self.link.consumer.poll_ready(self.tag, cx)).await;
            let Some(chunk) = next_chunk(&mut body).await? else { return Ok(()) };
            self.deliver(&chunk)?;
        }
    }

    fn deliver(&mut self, mut chunk: &[u8]) -> Result<(), ClientError> {
        while let Some(event) = self.decoder.next(&mut chunk) {
            self.fruitless = 0;
            self.link.consumer.handle(match event {
                sse::Event::Data { name: b"message", data } => {
                    Event::Message { tag: self.tag, status: StatusCode::OK, bytes: data }
                }
                sse::Event::Data { .. } => continue,
                sse::Event::Oversized { head, tail } if self.tag.is_none() => {
                    Event::Oversized { head, tail }
                }
                sse::Event::Oversized { .. } => {
                    return Err(ClientError::TooLarge(self.link.message_limit));
                }
            });
        }
        Ok(())
    }

    /// The 2024 stream's first event, and whatever came behind it.
    async fn read_endpoint(&mut self) -> Option<(String, Bytes, ResponseBody)> {
        let mut body = self.open(&Session::default()).await.ok()?;
        loop {
            let chunk = next_chunk(&mut body).await.ok()??;
            let mut rest = &*chunk;
            match self.decoder.next(&mut rest) {
                Some(sse::Event::Data { name: b"endpoint", data }) => {
                    return Some((
                        str::from_utf8(data).ok()?.to_owned(),
                        chunk.slice_ref(rest),
                        body,
                    ));
                }
                Some(_) => return None,
                None => {}
            }
        }
    }
}

/// Holds the session's stream open until the server says that it has none.
pub(super) async fn listen(link: Rc<Link>, turn: Turn) {
    turn.wait().await;
    let session = link.session();
    let mut stream = Stream::new(&link, None);
    let mut opened = {
        let mut opening = Box::pin(stream.open(&session));
        let in_time = timeout(OPENING_WAIT, &mut opening).await;
        drop(turn);
        if let Ok(opened) = in_time { opened } else { opening.await }
    };
    // Until then a 404 only means that the server has no route for GET.
    let mut has_worked = false;
    loop {
        match opened {
            Ok(body) => {
                has_worked = true;
                let began = Instant::now();
                let _ = stream.read(body).await;
                if began.elapsed() > MAX_PAUSE {
                    stream.fruitless = 0;
                }
            }
            Err(UpstreamError::Status(StatusCode::NOT_FOUND))
                if has_worked && session.id.is_some() =>
            {
                return link.report_expiry(&session, None);
            }
            Err(error) if is_passing(&error) => {}
            // A server that can no longer replay what was missed may still open a new stream.
            Err(_) if stream.decoder.last_id().is_some() => stream = Stream::new(&link, None),
            Err(_) => return,
        }
        sleep(stream.pause()).await;
        opened = Box::pin(stream.open(&session)).await;
    }
}

/// 409 is a server that has not yet noticed the end of the previous stream.
fn is_passing(error: &UpstreamError) -> bool {
    matches!(error, UpstreamError::Client(_))
        || matches!(error.status().map(u16::from), Some(409 | 429 | 502..=504))
}

/// Tries the 2024 transport. If the server speaks it, that becomes the link's session.
pub(super) async fn open_2024_session(link: &Rc<Link>) -> Result<bool, UpstreamError> {
    let mut stream = Stream::new(link, None);
    let Ok(Some((endpoint, rest, body))) = timeout(ENDPOINT_TIMEOUT, stream.read_endpoint()).await
    else {
        return Ok(false);
    };
    let mailbox =
        link.target.endpoint.join(&endpoint).map_err(|_| UpstreamError::ForeignEndpoint)?;
    let session = Rc::new(Session { mailbox: Some(mailbox), ..Session::default() });
    link.session.replace(Rc::clone(&session));
    let reader = spawn_local(async move {
        let _ = stream.deliver(&rest);
        let _ = stream.read(body).await;
        // This stream was the session, and carried all its responses.
        for tag in stream.link.requests.cancel_all() {
            stream.link.consumer.handle(Event::Failed { tag, error: UpstreamError::Unanswered });
        }
        stream.link.report_expiry(&session, None);
    });
    link.replace_listener(Some(reader.abort_handle()));
    Ok(true)
}
