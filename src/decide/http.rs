//! `POST /v1/evaluate`, `/v1/evaluate/sse` and `/v1/evaluate/stream`. The listener has checked the
//! Host, the Origin and the token.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout_at};

use super::question::Asker;
use super::{Answer, Malformed, Packs, Question};
use crate::engine::{Client, Unproxied};
use crate::gateway::{Hub, LARGE_FRAME};
use crate::mcp::Code;
use crate::policy::Decision;
use crate::runtime::{aside, yield_now};
use crate::transport::http::body::{self, Body};
use crate::transport::http::headers::{self, JSON};
use crate::transport::http::server::{self, Rejection, Request, Response};
use crate::transport::http::sse;

const NDJSON: &str = "application/x-ndjson";
/// How long a stream may go without a byte from its client, or without its answers being read.
const STREAM_PATIENCE: Duration = Duration::from_secs(300);
/// Answers that a stream keeps for a client that sends everything before it reads anything.
const MAX_UNREAD: usize = 1 << 14;
/// Bodies and lines over [`LARGE_FRAME`] that are held at once; the next waits unread.
const MAX_LARGE_CALLS: usize = 16;
/// Lines that a stream answers before the worker's other sessions get a turn.
const LINES_IN_A_TURN: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum VerdictStatus {
    /// 200 for every verdict
    #[default]
    Compat,
    /// 200 for allow, 409 for approval required and 403 for deny
    Strict,
}

#[derive(Clone)]
pub struct Api(Arc<Shared>);

struct Shared {
    status: VerdictStatus,
    packs: Option<Packs>,
    roots: Vec<PathBuf>,
    large_calls: Arc<Semaphore>,
}

/// One authenticated caller on one worker.
struct Caller {
    api: Api,
    hub: Hub,
    client: Client,
}

impl Api {
    pub fn new(status: VerdictStatus, packs: Option<Packs>, project: Option<PathBuf>) -> Self {
        let large_calls = Arc::new(Semaphore::new(MAX_LARGE_CALLS));
        Self(Arc::new(Shared { status, packs, roots: super::root(project), large_calls }))
    }

    pub async fn handle(self, hub: Hub, client: Client, request: Request) -> Response {
        let caller = Caller { api: self, hub, client };
        let rejection = match request.uri().path().strip_prefix("/v1/evaluate") {
            Some("" | "/sse" | "/stream") if request.method() != Method::POST => {
                Rejection::Method("POST")
            }
            Some("") => {
                return caller
                    .single(request, |json| server::respond(StatusCode::OK, JSON, json))
                    .await;
            }
            Some("/sse") => return caller.single(request, as_event).await,
            Some("/stream") => match headers::check_encoding(request.headers()) {
                Ok(()) => return caller.stream(request).await,
                Err(cause) => cause.into(),
            },
            _ => Rejection::NotFound,
        };
        server::discard(request);
        rejection.into()
    }
}

impl Caller {
    async fn single(self, mut request: Request, respond: fn(Vec<u8>) -> Response) -> Response {
        let places = (LARGE_FRAME, &self.api.0.large_calls);
        let read = server::read_body_in_turn(&mut request, self.limit(), places).await;
        let (answer, status) = match read {
            Ok((body, _place)) => {
                let answer = self.answer(Ok(body.into())).await;
                let status = self.api.status(&answer);
                (answer, status)
            }
            Err(rejection) => {
                server::discard(request);
                let cause = match &rejection {
                    Rejection::TooLarge(limit) => Malformed::TooLarge(*limit),
                    other => Malformed::Unreadable(other.to_string()),
                };
                (self.answer(Err(cause)).await, rejection.status())
            }
        };
        let mut response = respond(encode(&answer));
        *response.status_mut() = status;
        response
    }

    /// Answers each line as it arrives. The status goes out before any verdict is known, unless it
    /// is strict: then the answers wait for the last line, and the gravest sets it.
    async fn stream(self, request: Request) -> Response {
        let (sender, mut answers) = mpsc::channel(MAX_UNREAD);
        let (status, limit) = (self.api.0.status, self.limit());
        let api = self.api.clone();
        spawn_local(self.answer_lines(request, sender));
        if status == VerdictStatus::Compat {
            let lines = Body::stream(move |cx| {
                answers.poll_recv(cx).map(|answer| answer.map(|answer| line(&answer)))
            });
            return server::respond(StatusCode::OK, NDJSON, lines);
        }
        let (mut lines, mut gravest) = (Vec::new(), None::<Answer>);
        while let Some(answer) = answers.recv().await {
            lines.extend_from_slice(&line(&answer));
            if lines.len() > limit.max(MAX_UNREAD << 10) {
                return Rejection::TooLarge(limit).into();
            }
            gravest = gravest
                .into_iter()
                .chain([answer])
                .max_by_key(|answer| (answer.is_malformed(), answer.verdict));
        }
        server::respond(gravest.map_or(StatusCode::OK, |answer| api.status(&answer)), NDJSON, lines)
    }

    async fn answer_lines(self, mut request: Request, answers: mpsc::Sender<Answer>) {
        let (mut lines, mut count) = (Lines { limit: self.limit(), ..Lines::default() }, 0_usize);
        let mut room = None;
        while !lines.has_ended {
            if lines.line.len() <= LARGE_FRAME {
                room = None;
            } else if room.is_none() {
                let place = self.api.0.large_calls.acquire().await.ok();
                // Others wait for the place, so a line that holds one has only the time of a body.
                room = Some((place, Instant::now() + server::time_for_body(lines.limit as u64)));
            }
            let due = room.as_ref().map_or(Instant::now() + STREAM_PATIENCE, |(_, due)| *due);
            let Ok(Ok(chunk)) = timeout_at(due, body::next_chunk(request.body_mut())).await else {
                if !lines.line.is_empty() {
                    let cause = Malformed::Unreadable(Rejection::Incomplete.to_string());
                    let _ = answers.try_send(self.answer(Err(cause)).await);
                }
                return;
            };
            lines.has_ended = chunk.is_none();
            for piece in chunk.as_deref().unwrap_or(b"\n").split_inclusive(|byte| *byte == b'\n') {
                let Some(line) = lines.push(piece) else { continue };
                let answer = self.answer(line).await;
                room = None;
                if answers.send_timeout(answer, STREAM_PATIENCE).await.is_err() {
                    return;
                }
                count += 1;
                if count.is_multiple_of(LINES_IN_A_TURN) {
                    yield_now().await;
                }
            }
        }
    }

    async fn answer(&self, body: Result<Vec<u8>, Malformed>) -> Answer {
        let question = match body {
            Ok(body) if body.len() > LARGE_FRAME => {
                let policy = Arc::clone(&self.hub.current().policy);
                let read = aside(move || {
                    Question::from_body(body).map(|question| question.swept(&policy))
                });
                read.await.unwrap_or_else(|cause| Err(Malformed::Unreadable(cause.to_string())))
            }
            body => body.and_then(Question::from_body),
        };
        let answer = self.hub.with_engine(|engine, policy| {
            let asker = Asker {
                policy,
                client: &self.client,
                roots: &self.api.0.roots,
                how: Unproxied::default(),
            };
            // A stream that merely ended would leave its later lines unanswered, under a 200.
            let ask = || asker.ask(engine, question.as_ref().map_err(Malformed::clone));
            catch_unwind(AssertUnwindSafe(ask)).unwrap_or_else(|_| Answer::failed(policy))
        });
        match self.api.0.packs.clone().filter(|_| Packs::wants(&answer)) {
            Some(packs) => {
                let unpacked = answer.clone();
                let packed = aside(move || packs.add_to(answer)).await;
                packed.unwrap_or_else(|cause| unpacked.denied(Code::AuditUnavailable, &cause))
            }
            None => answer,
        }
    }

    fn limit(&self) -> usize {
        self.hub.current().policy.limits.message_bytes
    }
}

impl Api {
    fn status(&self, answer: &Answer) -> StatusCode {
        match (self.0.status, answer.verdict) {
            _ if answer.is_malformed() => StatusCode::BAD_REQUEST,
            (VerdictStatus::Compat, _) | (_, Decision::Allow) => StatusCode::OK,
            (VerdictStatus::Strict, Decision::RequireApproval) => StatusCode::CONFLICT,
            (VerdictStatus::Strict, Decision::Deny) => StatusCode::FORBIDDEN,
        }
    }
}

/// Gathers lines from pieces, and keeps no more than `limit` bytes of any.
#[derive(Default)]
struct Lines {
    limit: usize,
    line: Vec<u8>,
    is_oversized: bool,
    has_ended: bool,
}

impl Lines {
    /// Gives the line that `piece` ends, unless it is blank.
    fn push(&mut self, piece: &[u8]) -> Option<Result<Vec<u8>, Malformed>> {
        let content = piece.strip_suffix(b"\n");
        self.is_oversized |= self.line.len() + content.unwrap_or(piece).len() > self.limit;
        if !self.is_oversized {
            self.line.extend_from_slice(content.unwrap_or(piece));
        }
        content?;
        match (std::mem::take(&mut self.is_oversized), std::mem::take(&mut self.line)) {
            (true, _) => Some(Err(Malformed::TooLarge(self.limit))),
            (false, line) => (!crate::frame::trim(&line).is_empty()).then_some(Ok(line)),
        }
    }
}

fn encode(answer: &Answer) -> Vec<u8> {
    let mut json = Vec::with_capacity(512);
    // Only a pack's path that is not UTF-8 can fail, and a body that is cut short allows nothing.
    let _ = serde_json::to_writer(&mut json, answer);
    json
}

fn line(answer: &Answer) -> Bytes {
    [encode(answer), vec![b'\n']].concat().into()
}

fn as_event(json: Vec<u8>) -> Response {
    let mut event = Vec::with_capacity(json.len() + 32);
    sse::write_event(&mut event, "evaluate", None, &json);
    server::event_stream(event)
}
