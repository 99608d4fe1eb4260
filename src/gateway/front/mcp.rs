//! Streamable HTTP: POST, GET and DELETE on the MCP endpoints, in both eras.

use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use tokio::sync::OwnedSemaphorePermit;

use super::access::Principal;
use super::mailbox::{Answer, Claim, EventId, Manner};
use super::refusal::Refused;
use super::relay;
use super::route::{self, Place};
use super::sessions::Session;
use super::worker::Worker;
use crate::frame::{OwnedFrame, Surrogates};
use crate::gateway::{LARGE_FRAME, Status, Stream, Target};
use crate::mcp::{self, Code, Era, Revision};
use crate::transport::http::body::Body;
use crate::transport::http::headers::{
    self, EVENT_STREAM, JSON, LAST_EVENT_ID, PROTOCOL_VERSION, SESSION_ID,
};
use crate::transport::http::server::{self, Rejection, Request, Response, only};
use crate::transport::http::sse;

/// A request that has been read whole, and can move to another worker.
pub(super) struct Call {
    method: Method,
    headers: HeaderMap,
    body: Bytes,
    place: Place,
    principal: Arc<Principal>,
    target: Target,
    _room: Option<OwnedSemaphorePermit>,
}

/// An HTTP response's hold on a stream of a session. Dropping it is how a disconnect is noticed.
struct Reader {
    worker: Rc<Worker>,
    session: Rc<Session>,
    claim: Claim,
    /// When its request came, if that is one whose time is measured.
    began: Option<Instant>,
    /// The client does not have the session's id yet, so the session ends with this response.
    is_opening: bool,
}

impl Worker {
    pub async fn serve_mcp(
        self: &Rc<Self>,
        mut request: Request,
        principal: Arc<Principal>,
        target: Target,
    ) -> Response {
        let (body, room) = match self.read(&mut request).await {
            Ok(read) => read,
            Err(rejection) => {
                if let (Rejection::TooLarge(_), Ok(place)) =
                    (&rejection, Place::by_headers(request.headers()))
                {
                    self.record_refusal(place, principal, target, rejection.to_string());
                }
                return self.refuse_unread(rejection, request);
            }
        };
        let (http::request::Parts { method, headers, .. }, _) = request.into_parts();
        let place = match place(&method, &headers, &body) {
            Ok(place) => place,
            Err(refused) => return self.refuse(refused, Some(&body)),
        };
        let call = Call { method, headers, body, place, principal, target, _room: room };
        let session = self.find_session(&call);
        match session
            .is_none()
            .then(|| place.owner(&self.front, &call.principal, &call.target))
            .flatten()
        {
            Some(owner) if owner != self.index => Box::pin(relay::ask(self, owner, call)).await,
            _ => self.answer(call, session).await,
        }
    }

    async fn read(
        &self,
        request: &mut Request,
    ) -> Result<(Bytes, Option<OwnedSemaphorePermit>), Rejection> {
        let accepts = |media_type| headers::accepts(request.headers(), media_type);
        match *request.method() {
            Method::POST if !headers::has_type(request.headers(), JSON) => {
                return Err(Rejection::MediaType(JSON));
            }
            Method::POST if !accepts(JSON) && !accepts(EVENT_STREAM) => {
                return Err(Rejection::Accept(headers::JSON_OR_EVENTS));
            }
            Method::POST => {}
            Method::GET | Method::DELETE => return Ok((Bytes::new(), None)),
            _ => return Err(Rejection::Method("GET, POST, DELETE")),
        }
        let limit = self.access().limits.message_bytes;
        server::read_body_in_turn(request, limit, (LARGE_FRAME, &self.large_bodies)).await
    }

    /// A session's oversized message belongs in its audit trail, though the hub never sees it.
    fn record_refusal(&self, place: Place, principal: Arc<Principal>, target: Target, why: String) {
        self.front.on(
            place.owner(&self.front, &principal, &target).unwrap_or(self.index),
            move |owner| {
                if let Some(session) = owner.sessions.find(place, &principal, &target) {
                    owner.hub.refuse(session.key, Code::ResourceLimit, &why);
                }
            },
        );
    }

    pub fn find_session(&self, call: &Call) -> Option<Rc<Session>> {
        self.sessions.find(call.place, &call.principal, &call.target)
    }

    /// On the worker that owns the call's session, or is to.
    pub async fn answer(self: &Rc<Self>, call: Call, found: Option<Rc<Session>>) -> Response {
        let session = found.map(Ok).unwrap_or_else(|| match call.place {
            Place::Session(_) => Err(Refused::UnknownSession),
            place => self.sessions.open(
                place == Place::Stateless,
                &call.principal,
                &call.target,
                self.access().limits,
            ),
        });
        match (session, &call.method) {
            (Err(refused), _) => self.refuse(refused, Some(&call.body)),
            (Ok(session), &Method::GET) => self
                .resume(session, &call.headers)
                .unwrap_or_else(|refused| self.refuse(refused, None)),
            (Ok(session), &Method::DELETE) => {
                self.sessions.end(&session);
                server::empty(StatusCode::OK)
            }
            (Ok(session), _) => self.post(session, call).await,
        }
    }

    async fn post(self: &Rc<Self>, session: Rc<Session>, call: Call) -> Response {
        let is_opening = call.place == Place::New;
        let manner = match only(&call.headers, headers::METHOD) {
            // The answer to `initialize` decides whether there is a session id to put in its head.
            _ if is_opening || !headers::accepts(&call.headers, EVENT_STREAM) => Manner::JsonOnly,
            Some(method) if method == mcp::Method::Listen.name() => Manner::Standing,
            _ => Manner::Call,
        };
        let prefers_events = headers::prefers(&call.headers, EVENT_STREAM, JSON);
        // Earlier clients take an event without data for a broken message.
        let primed = !session.stateless
            && only(&call.headers, PROTOCOL_VERSION) == Some(Revision::November2025.name());
        let (claim, began) =
            (session.mailbox.open(manner), (manner != Manner::Standing).then(Instant::now));
        let mut reader = Reader { worker: Rc::clone(self), session, claim, began, is_opening };
        reader.submit(call).await;

        let answer = poll_fn(|cx| reader.session.mailbox.poll_answer(claim, cx)).await;
        let opened = is_opening && matches!(&answer, Answer::Json(_, reply) if is_result(reply));
        let mut response = match answer {
            Answer::Events => return reader.into_events(primed),
            Answer::Json(Status::Ok, reply) if prefers_events => single_event(&reply),
            Answer::Json(status, reply) => server::respond(http_status(status), JSON, reply),
            Answer::Accepted => server::empty(StatusCode::ACCEPTED),
            Answer::SessionEnded => self.refuse(Refused::Ended, None),
        };
        if opened {
            reader.is_opening = false;
            response.headers_mut().extend(reader.session.id.header().map(|id| (SESSION_ID, id)));
        }
        response
    }

    fn resume(
        self: &Rc<Self>,
        session: Rc<Session>,
        headers: &HeaderMap,
    ) -> Result<Response, Refused> {
        if !headers::accepts(headers, EVENT_STREAM) {
            return Err(Rejection::Accept(EVENT_STREAM).into());
        }
        let after = only(headers, LAST_EVENT_ID)
            .map(|id| EventId::parse(id).ok_or(Refused::StreamGone))
            .transpose()?;
        let claim = session.mailbox.resume(after).ok_or(Refused::StreamGone)?;
        Ok(Reader { worker: Rc::clone(self), session, claim, began: None, is_opening: false }
            .into_events(false))
    }
}

fn place(method: &Method, headers: &HeaderMap, body: &[u8]) -> Result<Place, Refused> {
    match Place::by_headers(headers)? {
        Place::New if method == Method::POST => Place::by_body(headers, body),
        Place::New if route::era(headers) == Some(Some(Era::Legacy)) => Err(Refused::NoSession),
        Place::New | Place::Stateless if method != Method::POST => {
            Err(Rejection::Method("POST").into())
        }
        place => Ok(place),
    }
}

fn http_status(status: Status) -> StatusCode {
    match status {
        Status::Ok => StatusCode::OK,
        Status::BadRequest => StatusCode::BAD_REQUEST,
        Status::NotFound => StatusCode::NOT_FOUND,
    }
}

fn is_result(reply: &[u8]) -> bool {
    OwnedFrame::scan(reply.to_vec(), Surrogates::Refuse)
        .is_ok_and(|frame| frame.root().get("result").is_some())
}

fn single_event(message: &[u8]) -> Response {
    let mut event = sse::COMMENT.to_vec();
    sse::write_event(&mut event, "message", None, message);
    server::event_stream(event)
}

impl Reader {
    /// Hands the call to the hub, once the client's servers can take more.
    async fn submit(&self, call: Call) {
        let (hub, Session { key, mailbox, .. }, stream) =
            (&self.worker.hub, &*self.session, Stream(self.claim.stream));
        hub.ready(*key).await;
        let headers = self.session.stateless.then_some(&call.headers);
        if mailbox.has_ended() {
            return;
        }
        if call.body.len() > LARGE_FRAME {
            Box::pin(hub.receive_large(*key, stream, call.body.into(), headers)).await;
        } else {
            hub.receive(*key, stream, &call.body, headers);
        }
    }

    /// A comment comes at once, since some proxies hold the head back until the body starts.
    fn into_events(self, primed: bool) -> Response {
        let mut opening = sse::COMMENT.to_vec();
        if primed {
            opening.extend(
                format!(
                    "id: {}\nretry: 1000\ndata:\n\n",
                    EventId { stream: self.claim.stream, number: 0 }
                )
                .bytes(),
            );
        }
        let mut opening = Some(Bytes::from(opening));
        server::event_stream(Body::stream(move |cx| {
            let reader = &self;
            opening.take().map_or_else(
                || reader.session.mailbox.poll_event(reader.claim, cx),
                |bytes| Poll::Ready(Some(bytes)),
            )
        }))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let Session { key, mailbox, stateless, .. } = &*self.session;
        if mailbox.release(self.claim) {
            self.began.into_iter().for_each(|began| self.worker.stopwatch.record(began));
        } else if *stateless && !mailbox.has_ended() {
            self.worker.hub.stream_closed(*key, Stream(self.claim.stream));
        }
        if self.is_opening {
            self.worker.sessions.end(&self.session);
        }
    }
}
