//! One post, from its turn to the end of its answer.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};
use serde_json::Value;
use smallvec::SmallVec;
use tokio::time::timeout;

use super::stream::{self, Stream};
use super::turns::Turn;
use super::{Event, Kind, Link, Mirrors, Post, Session, UpstreamError};
use crate::mcp::code;
use crate::transport::http::client::{ClientError, ResponseBody};
use crate::transport::http::headers::{self, EVENT_STREAM, JSON};

/// How long a server may take to accept a notification or a reply.
const NOTICE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an answered request's stream gets to end, so that its connection can be reused.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Exchange {
    link: Rc<Link>,
    frame: Bytes,
    tag: u64,
    kind: Kind,
    modern: bool,
    headers: SmallVec<[(HeaderName, HeaderValue); 5]>,
    turn: Option<Turn>,
}

enum End {
    /// The server has said all that it will about this post.
    Complete,
    /// On the 2024 transport: the response will come on the session's stream.
    Deferred,
    Expired(Rc<Session>),
}

/// An answer with an HTTP error, which is read whole.
type Refusal = Response<Bytes>;
type Answer = Result<Response<ResponseBody>, Refusal>;

impl Exchange {
    pub fn new(link: Rc<Link>, frame: Bytes, post: Post<'_>) -> Self {
        let mut headers = SmallVec::new();
        headers.push((CONTENT_TYPE, const { HeaderValue::from_static(JSON) }));
        headers.push((ACCEPT, const { HeaderValue::from_static(headers::JSON_OR_EVENTS) }));
        let version = post.version.and_then(|version| link.version_header(version));
        headers.extend(version.map(|version| (headers::PROTOCOL_VERSION, version)));
        headers.extend(post.mirrors.into_iter().flat_map(mirrored));
        let turn = match post.kind {
            Kind::Initialize | Kind::Notification => Some(link.turns.hold()),
            Kind::Request | Kind::Query => Some(link.turns.follow()),
            Kind::Urgent => None,
        };
        Self {
            link,
            frame,
            tag: post.tag,
            kind: post.kind,
            modern: post.mirrors.is_some(),
            headers,
            turn,
        }
    }

    pub async fn request(mut self) {
        let (link, tag) = (Rc::clone(&self.link), self.tag);
        let outcome = {
            let mut run = pin!(self.run());
            let ended = poll_fn(|cx| match run.as_mut().poll(cx) {
                Poll::Pending if link.requests.watch(tag, cx.waker()) => Poll::Pending,
                Poll::Pending => Poll::Ready(None),
                Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
            });
            let Some(outcome) = ended.await else {
                let _ = timeout(LINGER, run).await;
                return;
            };
            outcome
        };
        match outcome {
            Ok(End::Deferred) => {}
            _ if !link.requests.finish(tag) => {}
            Ok(End::Complete) => self.fail(UpstreamError::Unanswered),
            Ok(End::Expired(session)) => link.report_expiry(&session, Some(tag)),
            Err(error) => self.fail(error),
        }
    }

    pub async fn notice(mut self) {
        let outcome = timeout(NOTICE_TIMEOUT, self.run()).await;
        self.link.open_notices.update(|open| open - 1);
        match outcome.unwrap_or(Err(ClientError::TimedOut.into())) {
            Ok(End::Complete | End::Deferred) => {}
            Ok(End::Expired(session)) => self.link.report_expiry(&session, Some(self.tag)),
            Err(error) => self.fail(error),
        }
    }

    fn fail(&self, error: UpstreamError) {
        self.link.consumer.handle(Event::Failed { tag: self.tag, error });
    }

    async fn run(&mut self) -> Result<End, UpstreamError> {
        if let Some(turn) = &self.turn {
            turn.wait().await;
        }
        let (session, answer) = if self.kind == Kind::Initialize {
            Box::pin(self.initialize()).await?
        } else {
            let session =
                if self.modern { Rc::clone(&self.link.no_session) } else { self.link.session() };
            if session.expired.get() {
                return Ok(End::Expired(session));
            }
            let answer = self.post(&session).await?;
            (session, answer)
        };
        self.turn = None;
        match answer {
            Ok(response) => self.read_answer(&session, response).await,
            Err(refusal) => self.take_refusal(session, &refusal),
        }
    }

    async fn post(&self, session: &Session) -> Result<Answer, UpstreamError> {
        let (link, repeatable) = (&self.link, matches!(self.kind, Kind::Initialize | Kind::Query));
        let response =
            link.call(session, Method::POST, &self.headers, &self.frame, repeatable).await?;
        if response.status().is_success() {
            return Ok(Ok(response));
        }
        let (head, mut body) = response.into_parts();
        let bytes = Box::pin(body.read_to_end(link.message_limit)).await.unwrap_or_default();
        Ok(Err(Refusal::from_parts(head, bytes)))
    }

    async fn initialize(&self) -> Result<(Rc<Session>, Answer), UpstreamError> {
        let link = &self.link;
        link.replace_listener(None);
        let answer = self.post(&link.no_session).await?;
        match &answer {
            Ok(response) => {
                let id = response.headers().get(headers::SESSION_ID);
                // Copied, or it would keep the connection's read buffer alive.
                let id = id.and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok());
                link.session.replace(Rc::new(Session { id, ..Session::default() }));
                Ok((link.session(), answer))
            }
            Err(refusal) if may_be_2024(refusal) && stream::open_2024_session(link).await? => {
                let session = link.session();
                self.post(&session).await.map(|answer| (session, answer))
            }
            Err(_) => Ok((Rc::clone(&link.no_session), answer)),
        }
    }

    async fn read_answer(
        &self,
        session: &Session,
        response: Response<ResponseBody>,
    ) -> Result<End, UpstreamError> {
        let (head, mut body) = response.into_parts();
        if session.mailbox.is_some() || !self.kind.is_request() {
            if !headers::has_type(&head.headers, EVENT_STREAM) {
                // Read only so that the connection can be reused.
                let _ = body.read_to_end(self.link.message_limit).await;
            }
            return Ok(End::Deferred);
        }
        if headers::has_type(&head.headers, EVENT_STREAM) {
            Stream::new(&self.link, Some(self.tag))
                .read_answer(body, (!self.modern).then_some(session))
                .await?;
        } else if headers::has_type(&head.headers, JSON) {
            poll_fn(|cx| self.link.consumer.poll_ready(Some(self.tag), cx)).await;
            self.deliver(head.status, &body.read_to_end(self.link.message_limit).await?);
        } else if head.status != StatusCode::ACCEPTED {
            return Err(UpstreamError::NotMcp);
        }
        Ok(End::Complete)
    }

    fn take_refusal(&self, session: Rc<Session>, refusal: &Refusal) -> Result<End, UpstreamError> {
        let status = refusal.status();
        if (session.id.is_some() || session.mailbox.is_some())
            && says_session_is_unknown(status, refusal.body())
        {
            return Ok(End::Expired(session));
        }
        if status != StatusCode::UNAUTHORIZED && headers::has_type(refusal.headers(), JSON) {
            self.deliver(status, refusal.body());
        }
        Err(UpstreamError::from_status(status))
    }

    fn deliver(&self, status: StatusCode, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.link.consumer.handle(Event::Message { tag: Some(self.tag), status, bytes });
        }
    }
}

fn mirrored(mirrors: Mirrors<'_>) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    let fixed = [(headers::METHOD, Some(mirrors.method)), (headers::NAME, mirrors.name)];
    let params = mirrors.params.iter().filter_map(|(name, text)| {
        Some((format!("{}{name}", headers::PARAM_PREFIX).try_into().ok()?, Some(text.as_str())))
    });
    fixed
        .into_iter()
        .chain(params)
        .filter_map(|(name, text)| Some((name, headers::encode_mirrored(text?)?)))
}

/// The specification names these statuses, unless the body is one of the modern era's errors.
fn may_be_2024(refusal: &Refusal) -> bool {
    let body: Value = serde_json::from_slice(refusal.body()).unwrap_or_default();
    let code = body.pointer("/error/code").and_then(Value::as_i64);
    matches!(refusal.status().as_u16(), 400 | 404 | 405)
        && !matches!(code, Some(code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION))
}

/// The specification says 404. The many servers copied from the TypeScript SDK's examples answer
/// 400 with "No valid session ID provided".
fn says_session_is_unknown(status: StatusCode, body: &[u8]) -> bool {
    const WORDS: &[u8] = b"valid session id";
    let names_session =
        || body.windows(WORDS.len()).take(256).any(|words| words.eq_ignore_ascii_case(WORDS));
    status == StatusCode::NOT_FOUND || (status == StatusCode::BAD_REQUEST && names_session())
}
