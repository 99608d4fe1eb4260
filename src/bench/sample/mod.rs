//! The server that `demo` and `bench latency` put behind the gateway.

mod payload;
mod tools;

use std::cell::{OnceCell, RefCell};
use std::convert::Infallible;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;

use http::StatusCode;
use serde_json::{Value, json};

pub use self::payload::{Payload, Payloads};
pub use self::tools::READ_SAMPLE;
use crate::frame::{Json, Scanner, Surrogates};
use crate::mcp::{Era, Message, Method, Revision, code, meta};
use crate::runtime::{Backend, Listener, block_on};
use crate::transport::http::headers::JSON;
use crate::transport::http::server::{self, Guard, Rejection, Request, Response};

/// The most that is asked for or sent in one message.
pub const MESSAGE_BYTES: usize = 256 << 20;

const READ_BYTES: usize = 256 << 10;

pub struct Sample {
    pub payloads: Payloads,
    pub catalog: Catalog,
    /// A legacy server knows only `initialize`; a modern one speaks both eras.
    pub era: Era,
}

#[derive(Clone, Copy)]
pub enum Catalog {
    /// `read_sample` and enough others to make this many.
    Samples(usize),
    /// The demo's tools.
    Notebook,
}

impl Sample {
    pub fn serve_stdio(self) -> io::Result<()> {
        let (responder, mut output) = (Responder::new(self), io::stdout().lock());
        let (mut input, mut line, mut replies) =
            (BufReader::with_capacity(READ_BYTES, io::stdin().lock()), Vec::new(), Vec::new());
        while input.read_until(b'\n', &mut line)? > 0 {
            if responder.answer(&line, &mut replies) {
                replies.push(b'\n');
            }
            line.clear();
            if input.buffer().is_empty() {
                output.write_all(&replies)?;
                replies.clear();
            }
        }
        Ok(())
    }

    /// Stateless Streamable HTTP with JSON replies.
    pub fn serve_http(self, backend: Backend, socket: TcpListener) -> io::Result<Infallible> {
        let (responder, guard) = (Responder::new(self), Guard::for_listener(socket.local_addr()?));
        let handler = async move |request| {
            responder.answer_post(&guard, request).await.unwrap_or_else(Response::from)
        };
        block_on(backend, async { server::serve(Listener::new(socket)?, handler).await })?
    }
}

/// The server without a transport.
pub struct Responder {
    sample: Sample,
    scanner: RefCell<Scanner>,
    tools: OnceCell<Value>,
}

impl Responder {
    pub fn new(sample: Sample) -> Self {
        Self { sample, scanner: RefCell::default(), tools: OnceCell::new() }
    }

    async fn answer_post(
        &self,
        guard: &Guard,
        mut request: Request,
    ) -> Result<Response, Rejection> {
        guard.check(request.headers())?;
        if request.method() != http::Method::POST {
            return Err(Rejection::Method("POST"));
        }
        let (body, mut reply) =
            (server::read_body(&mut request, MESSAGE_BYTES).await?, Vec::with_capacity(512));
        let answered = self.answer(&body, &mut reply);
        Ok(if answered {
            server::respond(StatusCode::OK, JSON, reply)
        } else {
            server::empty(StatusCode::ACCEPTED)
        })
    }

    /// Appends the reply, if `bytes` is a request.
    pub fn answer(&self, bytes: &[u8], out: &mut Vec<u8>) -> bool {
        let mut scanner = self.scanner.borrow_mut();
        let Ok(frame) = scanner.scan(bytes, Surrogates::Refuse) else { return false };
        let Some(request) = Message::parse(frame.root()).ok().filter(|message| !message.is_reply())
        else {
            return false;
        };
        let Some(id) = request.id() else { return false };
        let era = if request.meta(meta::PROTOCOL_VERSION).is_some() {
            self.sample.era
        } else {
            Era::Legacy
        };

        let arguments = request.param("arguments");
        let number = |key| arguments?.get(key)?.as_u64();
        if let (Method::CallTool, Some(call), Some(size)) =
            (request.method(), number("call"), number("bytes"))
        {
            write_sample_reply(
                &self.sample.payloads,
                id.raw(),
                era,
                call,
                MESSAGE_BYTES.min(size as usize),
                out,
            );
            return true;
        }
        let reply = match self.result(request, era) {
            Some(result) => json!({"jsonrpc": "2.0", "id": id.to_value(), "result": result}),
            None => {
                json!({"jsonrpc": "2.0", "id": id.to_value(), "error": {"code": code::METHOD_NOT_FOUND, "message": "Method not found"}})
            }
        };
        out.extend_from_slice(reply.to_string().as_bytes());
        true
    }

    fn result(&self, request: Message<'_>, era: Era) -> Option<Value> {
        let capabilities = json!({"tools": {}});
        let mut result = match request.method() {
            Method::Initialize => {
                let asked = request
                    .param("protocolVersion")
                    .and_then(Json::as_str)
                    .and_then(Revision::from_name);
                let revision = asked
                    .filter(|asked| asked.era() == Era::Legacy)
                    .unwrap_or(Revision::LATEST_LEGACY);
                let info = json!({"name": "ravelin-sample", "version": env!("CARGO_PKG_VERSION")});
                json!({"protocolVersion": revision.name(), "capabilities": capabilities, "serverInfo": info})
            }
            Method::Discover if era == Era::Modern => {
                json!({"supportedVersions": [Revision::LATEST.name()], "capabilities": capabilities})
            }
            Method::Ping => json!({}),
            Method::ListTools => json!({"tools": self.tools()}),
            Method::CallTool => {
                let path =
                    request.param("arguments").and_then(|arguments| arguments.str_at("path"));
                json!({"content": [{"type": "text", "text": tools::note(path.unwrap_or_default())}]})
            }
            _ => return None,
        };
        if era == Era::Modern {
            let members = result.as_object_mut()?;
            members.insert("resultType".into(), "complete".into());
            if request.method() != Method::CallTool {
                members
                    .extend([("ttlMs".into(), 0.into()), ("cacheScope".into(), "public".into())]);
            }
        }
        Some(result)
    }

    fn tools(&self) -> &Value {
        self.tools.get_or_init(|| match self.sample.catalog {
            Catalog::Samples(count) => tools::catalog(count),
            Catalog::Notebook => tools::notebook(),
        })
    }
}

/// Appends the whole reply to a call of `read_sample`, and gives where its payload lies in `out`.
pub(super) fn write_sample_reply(
    payloads: &Payloads,
    id: &[u8],
    era: Era,
    call: u64,
    size: usize,
    out: &mut Vec<u8>,
) -> std::ops::Range<usize> {
    out.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
    out.extend_from_slice(id);
    out.extend_from_slice(br#","result":{"#);
    if era == Era::Modern {
        out.extend_from_slice(br#""resultType":"complete","#);
    }
    let payload = payloads.write_result(call, size, out);
    out.extend_from_slice(b"}}");
    payload
}
