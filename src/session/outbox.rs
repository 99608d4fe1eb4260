//! What sessions want done. The worker commits the audit log, and only then carries it out.

use std::ops::Range;

use super::{Mirrors, Route, SessionKey};
use crate::engine::Cleared;
use crate::frame::Scanner;
use crate::mcp::{Era, Form, Id, Method, Refusal, Revision, code};

/// A buffer that grew past this is given back.
const KEPT_BYTES: usize = 1 << 20;

/// A message that may be sent.
pub enum Outgoing<'f> {
    /// A peer's message, as the engine cleared it.
    Judged(Cleared<'f>),
    /// The gateway's own words, or its translation of cleared messages.
    Composed(Vec<u8>),
}

impl Outgoing<'_> {
    pub fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Composed(bytes) => bytes,
            Self::Judged(cleared) => {
                let mut bytes = Vec::new();
                cleared.write_to(&mut bytes);
                bytes
            }
        }
    }
}

impl<'f> From<Cleared<'f>> for Outgoing<'f> {
    fn from(cleared: Cleared<'f>) -> Self {
        Self::Judged(cleared)
    }
}

impl From<Vec<u8>> for Outgoing<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Composed(bytes)
    }
}

#[derive(Debug)]
pub enum Action {
    /// To a client. `method` is the message's own, or that of the request which it answers; `from`
    /// is the session whose server it came from, if any.
    Deliver { route: Route, delivery: Delivery, method: Method, from: Option<SessionKey> },
    /// To the server, which is started or contacted first if need be.
    Send(SessionKey, Post),
    /// An HTTP request has had its reply.
    Finish(SessionKey, u64),
    /// Hang up on an HTTP request.
    Abort(SessionKey, u64),
    /// A legacy handshake over HTTP is complete, so the server's own stream can be opened.
    Listen(SessionKey),
    /// The server has answered the handshake.
    Ready(SessionKey),
    /// The server cannot be used, for the reason in the bytes. End its process or HTTP session.
    Disconnect(SessionKey),
    /// The server wrote something that is no message. It belongs in the server's log.
    Noise(SessionKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// A notification or a request.
    Message,
    /// The answer to a request, which ends its stream.
    Reply(Status),
    /// The stream ends with no bytes: its message needs no answer, or was cancelled.
    Accepted,
}

/// The HTTP status that a reply calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    BadRequest,
    NotFound,
}

impl Status {
    /// Only the modern era gives JSON-RPC errors a status of their own.
    pub fn of_error(code: Option<i64>, era: Era) -> Self {
        match (era, code) {
            (Era::Modern, Some(code::METHOD_NOT_FOUND)) => Self::NotFound,
            (Era::Modern, Some(code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH)) => {
                Self::BadRequest
            }
            _ => Self::Ok,
        }
    }
}

/// What a transport needs to know about a message to the server.
#[derive(Debug)]
pub struct Post {
    /// The request's id; zero for anything else.
    pub id: u64,
    pub kind: PostKind,
    pub revision: Option<Revision>,
    /// Set on modern messages over HTTP.
    pub mirrors: Option<Box<Mirrors>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostKind {
    Initialize,
    /// A request that may have effects: it needs its record first, and is never sent twice.
    Call,
    /// Any other request.
    Query,
    Notification,
    /// A reply or a cancellation, which bypasses queues.
    Urgent,
}

#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    actions: Vec<(Action, Range<usize>)>,
    /// For messages that are taken up again, as every call through the mux is.
    pub(super) spare_scanner: Option<Box<Scanner>>,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.actions.is_empty()
    }

    /// Whether a call waits here, so that the audit log must be committed first.
    pub fn holds_a_call(&self) -> bool {
        self.actions
            .iter()
            .any(|(action, _)| matches!(action, Action::Send(_, Post { kind: PostKind::Call, .. })))
    }

    /// Hands over each action with its bytes, oldest first.
    pub fn drain(&mut self, mut perform: impl FnMut(Action, &[u8])) {
        for (action, range) in self.actions.drain(..) {
            perform(action, self.bytes.get(range).unwrap_or_default());
        }
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
    }

    #[inline]
    pub fn push<'f>(&mut self, action: Action, message: impl Into<Outgoing<'f>>) {
        let start = self.bytes.len();
        match message.into() {
            Outgoing::Judged(cleared) => cleared.write_to(&mut self.bytes),
            Outgoing::Composed(bytes) => self.bytes.extend_from_slice(&bytes),
        }
        self.actions.push((action, start..self.bytes.len()));
    }

    pub fn signal(&mut self, action: Action) {
        self.actions.push((action, 0..0));
    }

    /// Sends a client something that the gateway says in its own name.
    pub fn tell(&mut self, route: Route, delivery: Delivery, message: Vec<u8>) {
        self.push(
            Action::Deliver { route, delivery, method: Method::Unknown, from: None },
            message,
        );
    }

    pub fn refuse(&mut self, route: Route, id: &Id, era: Era, refusal: &Refusal) {
        let code = if let Form::Error(code) = refusal.form { Some(code) } else { None };
        self.tell(route, Delivery::Reply(Status::of_error(code, era)), refusal.reply(id, era));
    }

    /// Ends a stream that gets no reply.
    pub fn accept(&mut self, route: Route) {
        if route != Route::general(route.client) {
            self.tell(route, Delivery::Accepted, Vec::new());
        }
    }
}
