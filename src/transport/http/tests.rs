//! The client and `Upstream` against scripted servers, on both backends.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Poll;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use url::Url;

use super::body::Body;
use super::client::{ClientError, Endpoint};
use super::headers::{JSON, SESSION_ID};
use super::server::{self, Request, Response};
use super::upstream::{Consumer, Event, Kind, Mirrors, Post, Target, Upstream};
use crate::runtime::{self, Backend, Choice, Listener, Stream};

const LIMIT: usize = 4096;

pub(super) fn on_both_backends(test: impl AsyncFn()) {
    for choice in [Choice::Auto, Choice::Poll] {
        let limited =
            async { tokio::time::timeout(std::time::Duration::from_secs(60), test()).await };
        runtime::block_on(Backend::select(choice).unwrap().backend, limited)
            .unwrap()
            .expect("the test hangs");
    }
}

fn listen() -> (Listener, Url) {
    let listener = Listener::new(runtime::bind(([127, 0, 0, 1], 0).into()).unwrap()).unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap()).parse().unwrap();
    (listener, url)
}

/// Serves `handler`, which gets each request's body as text.
pub(super) fn mock(handler: impl AsyncFn(&Request, &str) -> Response + 'static) -> Url {
    let (listener, url) = listen();
    spawn_local(server::serve(listener, async move |mut request| {
        match server::read_body(&mut request, LIMIT).await {
            Ok(body) => handler(&request, str::from_utf8(&body).unwrap()).await,
            Err(rejection) => rejection.into(),
        }
    }));
    url
}

pub(super) fn header<'r>(request: &'r Request, name: &str) -> &'r str {
    server::only(request.headers(), name).unwrap_or("-")
}

pub(super) fn json(body: impl Into<String>) -> Response {
    server::respond(StatusCode::OK, JSON, body.into())
}

pub(super) fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

struct Recorder(mpsc::UnboundedSender<String>);

impl Consumer for Recorder {
    fn handle(&self, event: Event<'_>) {
        let _ = self.0.send(match event {
            Event::Message { tag, status, bytes } => {
                format!("{tag:?} {} {}", status.as_u16(), bytes.escape_ascii())
            }
            Event::Oversized { .. } => "oversized".into(),
            Event::Failed { tag, error } => {
                format!("{tag} failed (ran: {}): {error}", error.may_have_run())
            }
            Event::SessionExpired { tag, first } => format!("{tag:?} expired (first: {first})"),
        });
    }
}

pub(super) struct Caller {
    upstream: Upstream,
    events: mpsc::UnboundedReceiver<String>,
}

impl Caller {
    fn new(url: &Url) -> Self {
        Self::of(Target::new(url, [("x-key", "k")]).unwrap())
    }

    pub fn of(target: Target) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        Self { upstream: Upstream::new(target, LIMIT, Rc::new(Recorder(sender))), events }
    }

    pub fn send(&self, tag: u64, kind: Kind, body: &str) {
        self.upstream.send(
            body.to_owned().into(),
            Post { tag, kind, version: Some("2025-11-25"), mirrors: None },
        );
    }

    /// The next event, less those that only say that nobody called `finish` in time.
    pub async fn next(&mut self) -> String {
        loop {
            let event = self.events.recv().await.unwrap();
            if !event.ends_with("without a response") {
                return event;
            }
        }
    }
}

#[test]
fn a_session_keeps_its_id_and_its_order_and_is_deleted() {
    on_both_backends(async || {
        let seen = Rc::new(RefCell::new(Vec::new()));
        let log = Rc::clone(&seen);
        let mut caller = Caller::new(&mock(async move |request, body| {
            if body == "initialized" {
                tokio::time::sleep(std::time::Duration::from_millis(30)).await;
            }
            let [session, version, key] =
                ["mcp-session-id", "mcp-protocol-version", "x-key"].map(|h| header(request, h));
            log.borrow_mut().push(format!("{} {body} {session}", request.method()));
            assert_eq!([version, key], ["2025-11-25", "k"]);
            with_header(json(body), "mcp-session-id", "s1")
        }));
        caller.send(1, Kind::Initialize, "hello");
        caller.send(0, Kind::Notification, "initialized");
        caller.send(2, Kind::Request, "call");
        assert_eq!(
            [caller.next().await, caller.next().await],
            ["Some(1) 200 hello", "Some(2) 200 call"]
        );
        caller.upstream.close().await;
        assert_eq!(
            *seen.borrow(),
            ["POST hello -", "POST initialized s1", "POST call s1", "DELETE  s1"]
        );
    });
}

#[test]
fn a_forgotten_session_is_reported_as_new_only_once() {
    on_both_backends(async || {
        let mut caller =
            Caller::new(&mock(async |request, _| match request.headers().get(SESSION_ID) {
                None => with_header(json("hi"), "mcp-session-id", "s1"),
                Some(_) => server::empty(StatusCode::NOT_FOUND),
            }));
        caller.send(1, Kind::Initialize, "hello");
        caller.send(2, Kind::Request, "call");
        caller.next().await;
        assert_eq!(caller.next().await, "Some(2) expired (first: true)");
        caller.send(3, Kind::Request, "call");
        assert_eq!(caller.next().await, "Some(3) expired (first: false)");
    });
}

#[test]
fn modern_posts_mirror_their_body_and_pass_on_error_bodies() {
    on_both_backends(async || {
        let mut caller = Caller::new(&mock(async |request, _| {
            let mirrored =
                ["mcp-method", "mcp-name", "mcp-param-region"].map(|name| header(request, name));
            server::respond(StatusCode::NOT_FOUND, JSON, mirrored.join(" "))
        }));
        let params = [("Region".to_owned(), "\u{e9}".to_owned())];
        let mirrors = Some(Mirrors { method: "tools/call", name: Some("echo"), params: &params });
        caller.upstream.send(
            "{}".into(),
            Post { tag: 7, kind: Kind::Request, version: Some("2026-07-28"), mirrors },
        );
        assert_eq!(caller.next().await, "Some(7) 404 tools/call echo =?base64?w6k=?=");
        assert_eq!(
            caller.next().await,
            "7 failed (ran: false): the server answered HTTP 404 Not Found"
        );
    });
}

#[test]
fn a_stream_that_ends_early_is_resumed_without_posting_again() {
    on_both_backends(async || {
        let mut caller = Caller::new(&mock(async |request, _| {
            server::event_stream(match header(request, "last-event-id") {
                "-" => "id: a\nretry: 1\ndata:\n\nid: b\ndata: tick\n\nid: c\ndata: torn",
                "b" => "id: c\ndata: done\n\n",
                _ => "",
            })
        }));
        caller.send(1, Kind::Request, "call");
        assert_eq!(
            [caller.next().await, caller.next().await],
            ["Some(1) 200 tick", "Some(1) 200 done"]
        );
    });
}

#[test]
fn the_limit_holds_for_json_and_for_events() {
    on_both_backends(async || {
        let mut caller = Caller::new(&mock(async |_, body| {
            let (form, size) = body.split_once(' ').unwrap();
            let text = "x".repeat(size.parse().unwrap());
            if form == "json" {
                json(text)
            } else {
                server::event_stream(format!("data: {text}\n\n"))
            }
        }));
        for form in ["json", "sse"] {
            caller.send(1, Kind::Request, &format!("{form} {}", LIMIT + 1));
            assert_eq!(
                caller.next().await,
                "1 failed (ran: true): the answer is larger than the limit of 4096 bytes"
            );
            caller.send(2, Kind::Request, &format!("{form} {LIMIT}"));
            assert_eq!(caller.next().await.len(), "Some(2) 200 ".len() + LIMIT);
        }
    });
}

/// A 2024 server that names `endpoint` and echoes each post on its stream. A post elsewhere gets
/// the error `code`.
fn old_server(endpoint: &'static str, code: i64) -> Url {
    let (sender, receiver) = mpsc::unbounded_channel::<Bytes>();
    sender.send(format!("event: endpoint\ndata: {endpoint}\n\n").into()).unwrap();
    let receiver = Cell::new(Some(receiver));
    mock(async move |request, body| match (request.method().as_str(), request.uri().query()) {
        ("GET", _) => {
            let mut events = receiver.take().unwrap();
            let end_on_bye = |event: Option<Bytes>| event.filter(|event| event != "data: bye\n\n");
            server::event_stream(Body::stream(move |cx| events.poll_recv(cx).map(end_on_bye)))
        }
        (_, Some("s=1")) => {
            sender.send(format!("data: {body}\n\n").into()).unwrap();
            server::empty(StatusCode::ACCEPTED)
        }
        _ => server::respond(
            StatusCode::BAD_REQUEST,
            JSON,
            format!(r#"{{"error":{{"code":{code}}}}}"#),
        ),
    })
}

#[test]
fn the_2024_transport_is_a_fallback_on_the_same_origin_only() {
    on_both_backends(async || {
        let mut caller = Caller::new(&old_server("/messages?s=1", -32602));
        caller.send(1, Kind::Initialize, "hello");
        assert_eq!(caller.next().await, "None 200 hello");
        caller.upstream.finish(1);
        caller.send(2, Kind::Request, "bye");
        assert!(caller.events.recv().await.unwrap().starts_with("2 failed (ran: true)"));
        assert_eq!(caller.next().await, "None expired (first: true)");

        let mut caller = Caller::new(&old_server("http://elsewhere.invalid/messages", -32602));
        caller.send(1, Kind::Initialize, "hello");
        assert!(caller.next().await.ends_with("points to another origin"));
    });
}

#[test]
fn a_modern_error_rules_the_2024_transport_out() {
    on_both_backends(async || {
        let mut caller = Caller::new(&old_server("/messages?s=1", -32022));
        caller.send(1, Kind::Initialize, "hello");
        assert!(caller.next().await.starts_with("Some(1) 400"));
    });
}

#[test]
fn the_sessions_stream_is_opened_anew_if_it_cannot_be_resumed() {
    on_both_backends(async || {
        let mut caller =
            Caller::new(&mock(async |request, _| match header(request, "last-event-id") {
                "-" => server::event_stream("id: a\ndata: news\n\n"),
                _ => server::empty(StatusCode::BAD_REQUEST),
            }));
        caller.upstream.listen();
        assert_eq!([caller.next().await, caller.next().await], ["None 200 news"; 2]);
    });
}

#[test]
fn cancelling_hangs_up_on_the_stream() {
    on_both_backends(async || {
        let (alive, mut dropped) = mpsc::unbounded_channel::<()>();
        let alive = Cell::new(Some(alive));
        let mut caller = Caller::new(&mock(async move |_, _| {
            let (alive, mut first) = (alive.take(), Some(Bytes::from("data: tick\n\n")));
            server::event_stream(Body::stream(move |_| {
                let _held_until_the_stream_is_dropped = &alive;
                first.take().map_or(Poll::Pending, |event| Poll::Ready(Some(event)))
            }))
        }));
        caller.send(1, Kind::Request, "call");
        assert_eq!(caller.next().await, "Some(1) 200 tick");
        caller.upstream.cancel(1);
        assert_eq!(dropped.recv().await, None);
    });
}

#[test]
fn redirects_are_followed_only_within_the_origin() {
    on_both_backends(async || {
        let url = mock(async |request, body| match request.uri().path() {
            "/mcp" => with_header(server::empty(StatusCode::TEMPORARY_REDIRECT), "location", body),
            path => json(path),
        });
        let (endpoint, none) = (Endpoint::new(&url).unwrap(), HeaderMap::new());
        let post =
            async |to: &'static str| endpoint.fetch(Method::POST, &none, to.into(), LIMIT).await;
        assert_eq!(post("/mcp/").await.unwrap().body(), "/mcp/");
        for to in ["http://elsewhere.invalid/", "/mcp"] {
            assert!(matches!(post(to).await, Err(ClientError::Redirect)));
        }
    });
}

#[test]
fn a_post_is_sent_again_only_if_it_cannot_have_arrived() {
    async fn take_request(stream: &mut Stream) {
        assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
    }
    async fn answer_next(listener: &Listener) -> Stream {
        let mut stream = Stream::from_tcp(server::accept(listener).await).unwrap();
        take_request(&mut stream).await;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok").await.unwrap();
        stream
    }
    on_both_backends(async || {
        let (listener, url) = listen();
        let (endpoint, none) = (Endpoint::new(&url).unwrap(), HeaderMap::new());
        let post = async || endpoint.fetch(Method::POST, &none, "call".into(), LIMIT).await;

        let (_, mut idle) = tokio::join!(post(), answer_next(&listener));
        idle.shutdown().await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        let (answer, mut reused) = tokio::join!(post(), answer_next(&listener));
        assert_eq!(answer.unwrap().body(), "ok");

        let (answer, ()) = tokio::join!(post(), async move { take_request(&mut reused).await });
        assert!(answer.unwrap_err().may_have_run());
        drop(listener);
        assert!(!post().await.unwrap_err().may_have_run());
    });
}
