//! Streamable HTTP on a free loopback port.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::spawn_local;

use crate::calls::steps;
use crate::protocol::{Output, Session, is_modern};
use crate::script::{Era, Step, Style, log, script};

type Reply = Response<Either<Full<Bytes>, Events>>;

struct Server {
    style: Style,
    sessions: RefCell<HashMap<String, Rc<Session>>>,
    opened: Cell<u64>,
    /// Serves the requests that belong to no session.
    common: Rc<Session>,
}

pub async fn serve(style: Style) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    log(json!({ "url": format!("http://{}/mcp", listener.local_addr().unwrap()) }));
    let server = Rc::new(Server {
        style,
        sessions: RefCell::default(),
        opened: Cell::new(0),
        common: Rc::default(),
    });
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).unwrap();
        let server = server.clone();
        let service = service_fn(move |request| server.clone().handle(request));
        spawn_local(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

impl Server {
    async fn handle(self: Rc<Self>, request: Request<Incoming>) -> hyper::Result<Reply> {
        let (head, body) = request.into_parts();
        let body = String::from_utf8(body.collect().await?.to_bytes().into()).unwrap();
        let headers =
            head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
        log(
            json!({ "http": head.method.as_str(), "headers": headers.collect::<HashMap<_, _>>(), "line": body }),
        );
        let message = serde_json::from_str(&body).unwrap_or(Value::Null);
        let (session, opened) = match self.session(&head.headers, &message) {
            Ok(found) => found,
            Err(status) => return Ok(failure(status)),
        };
        let mut reply = match (head.method, self.style) {
            (Method::POST, _) => self.post(session, message).await,
            (Method::GET, Style::Stateful) => {
                let (output, events) = channel();
                session.general.replace(Some(output));
                stream(events)
            }
            (Method::DELETE, Style::Stateful) => {
                self.sessions.borrow_mut().retain(|_, other| !Rc::ptr_eq(other, &session));
                whole(200, String::new())
            }
            _ => whole(405, String::new()),
        };
        if let Some(id) = opened {
            reply.headers_mut().insert("mcp-session-id", id.parse().unwrap());
        }
        Ok(reply)
    }

    /// The request's session, with its id if that is new.
    fn session(
        &self,
        headers: &HeaderMap,
        message: &Value,
    ) -> Result<(Rc<Session>, Option<String>), u16> {
        let era = script().era;
        if self.style == Style::Stateless
            || era == Era::Modern
            || (is_modern(message) && era == Era::Dual)
        {
            return Ok((self.common.clone(), None));
        }
        let mut sessions = self.sessions.borrow_mut();
        if message["method"] == "initialize" {
            let id = format!("session-{}", self.opened.replace(self.opened.get() + 1));
            return Ok((sessions.entry(id.clone()).or_default().clone(), Some(id)));
        }
        let id = headers.get("mcp-session-id").ok_or(400_u16)?.to_str().unwrap();
        Ok((sessions.get(id).ok_or(404_u16)?.clone(), None))
    }

    async fn post(&self, session: Rc<Session>, message: Value) -> Reply {
        match steps(&message).unwrap_or_default().first() {
            Some(Step::Status(status)) => return failure(*status),
            Some(Step::Forget) => self.sessions.borrow_mut().clear(),
            _ => {}
        }
        let is_request = message.get("id").is_some() && message.get("method").is_some();
        let is_streamed = !script().json || message["method"] == "subscriptions/listen";
        let (output, mut events) = channel();
        spawn_local(async move {
            let hangs =
                steps(&message).is_some_and(|steps| matches!(steps.last(), Some(Step::Hang)));
            session.handle(message, output.clone()).await;
            if hangs {
                std::future::pending::<()>().await;
            }
        });
        if !is_request {
            return whole(202, String::new());
        }
        // Errors of the protocol have a status of their own, so a stream waits for its first event.
        let mut first = events.next.recv().await.unwrap_or_default();
        if serde_json::from_str(&first).is_ok_and(|first: Value| first["error"]["code"] == -32022) {
            return whole(400, first);
        }
        if is_streamed {
            return stream(Events { first: Some(first), ..events });
        }
        while let Some(later) = events.next.recv().await {
            first = later;
        }
        whole(200, first)
    }
}

struct Events {
    first: Option<String>,
    next: UnboundedReceiver<String>,
}

impl hyper::body::Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = self
            .first
            .take()
            .map_or_else(|| self.next.poll_recv(cx), |first| Poll::Ready(Some(first)));
        next.map(|data| {
            data.map(|data| Ok(Frame::data(format!("event: message\ndata: {data}\n\n").into())))
        })
    }
}

fn channel() -> (Output, Events) {
    let (sender, next) = unbounded_channel();
    (Rc::new(move |line| _ = sender.send(line.to_owned())), Events { first: None, next })
}

fn stream(events: Events) -> Reply {
    Response::builder()
        .header("content-type", "text/event-stream")
        .body(Either::Right(events))
        .unwrap()
}

fn whole(status: u16, body: String) -> Reply {
    let head = Response::builder().status(status).header("content-type", "application/json");
    head.body(Either::Left(body.into())).unwrap()
}

fn failure(status: u16) -> Reply {
    whole(
        status,
        json!({ "jsonrpc": "2.0", "id": null, "error": { "code": -32000, "message": "No" } })
            .to_string(),
    )
}
