//! A small MCP client that adds as little as it can to what it measures.

mod http;
mod process;

use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout};

use serde_json::{Value, json};

pub(super) use self::http::Remote;
pub(super) use self::process::Process;
use super::Error;
use crate::mcp::{Era, Method, Revision, compose, meta};

const READ_BYTES: usize = 256 << 10;
const MAX_PAGES: usize = 1000;

/// Ids below this are the client's own; the rest are free for [`Client::send`].
pub(super) const FIRST_FREE_ID: u64 = 1_000_000;

pub(super) struct Client {
    link: Link,
    era: Era,
    last_id: u64,
}

enum Link {
    /// These block, which saves a system call for each message. A run has one such link only.
    Pipes {
        input: ChildStdin,
        unsent: Vec<u8>,
        output: BufReader<ChildStdout>,
        line: Vec<u8>,
        pulse: process::Pulse,
    },
    Http(Box<Remote>),
}

impl Client {
    pub fn over_pipes(process: &mut Process, era: Era) -> Result<Self, Error> {
        let (input, output, pulse) = process.take_pipes()?;
        let output = BufReader::with_capacity(READ_BYTES, output);
        Ok(Self {
            link: Link::Pipes { input, unsent: Vec::new(), output, line: Vec::new(), pulse },
            era,
            last_id: 0,
        })
    }

    pub fn over_http(remote: Remote, era: Era) -> Self {
        Self { link: Link::Http(Box::new(remote)), era, last_id: 0 }
    }

    /// The handshake, in the era that has one.
    pub async fn open(&mut self) -> Result<(), Error> {
        if self.era == Era::Modern {
            self.agree(Revision::LATEST);
            return Ok(());
        }
        let offer = json!({"protocolVersion": Revision::LATEST_LEGACY.name(), "capabilities": {}, "clientInfo": compose::own_info()});
        let answer = self.result_of(Method::Initialize, offer).await?;
        let revision =
            answer.get("protocolVersion").and_then(Value::as_str).and_then(Revision::from_name);
        self.agree(revision.unwrap_or(Revision::LATEST_LEGACY));
        self.send(&compose::notification(Method::Initialized, "{}"), Method::Initialized, "").await
    }

    fn agree(&mut self, revision: Revision) {
        if let Link::Http(remote) = &mut self.link {
            remote.agree(revision);
        }
    }

    pub async fn tool_names(&mut self) -> Result<Vec<String>, Error> {
        let (mut names, mut params) = (Vec::new(), json!({}));
        for _ in 0..MAX_PAGES {
            let page = self.result_of(Method::ListTools, params).await?;
            let tools = page.get("tools").and_then(Value::as_array).into_iter().flatten();
            names.extend(tools.filter_map(|tool| Some(tool.get("name")?.as_str()?.to_owned())));
            let Some(cursor) = page.get("nextCursor").filter(|cursor| cursor.is_string()) else {
                break;
            };
            params = json!({"cursor": cursor});
        }
        Ok(names)
    }

    async fn result_of(&mut self, method: Method, params: Value) -> Result<Value, Error> {
        let mut reply = self.request(method, params).await?;
        reply
            .get_mut("result")
            .map(Value::take)
            .ok_or_else(|| Error::wrong_reply(method.name(), reply.to_string().as_bytes()))
    }

    /// The whole reply, be it a result or an error.
    pub async fn request(&mut self, method: Method, mut params: Value) -> Result<Value, Error> {
        if let (Some(meta), Some(params)) = (request_meta(self.era), params.as_object_mut()) {
            params.insert("_meta".into(), meta);
        }
        self.last_id += 1;
        let id = self.last_id;
        let name = params.get("name").and_then(Value::as_str).unwrap_or_default();
        self.send(&compose::request(&crate::mcp::Id::number(id), method, &params), method, name)
            .await?;
        loop {
            if let Ok(reply) = serde_json::from_slice::<Value>(self.receive()?)
                && reply.get("id") == Some(&id.into())
                && reply.get("method").is_none()
            {
                return Ok(reply);
            }
        }
    }

    /// Over pipes the message leaves, with others, when nothing is left to receive. Over HTTP this
    /// waits for the whole answer. `name` is the tool's, for the mirrored header.
    pub async fn send(&mut self, message: &[u8], method: Method, name: &str) -> Result<(), Error> {
        match &mut self.link {
            Link::Pipes { unsent, .. } => {
                unsent.extend_from_slice(message);
                unsent.push(b'\n');
                Ok(())
            }
            Link::Http(remote) => remote.post(message, method, name).await,
        }
    }

    pub fn receive(&mut self) -> Result<&[u8], Error> {
        let (input, unsent, output, line, pulse) = match &mut self.link {
            Link::Pipes { input, unsent, output, line, pulse } => {
                (input, unsent, output, line, pulse)
            }
            Link::Http(remote) => return remote.next_message(),
        };
        pulse.beat();
        if output.buffer().is_empty() {
            input.write_all(unsent).map_err(|error| match error.kind() {
                io::ErrorKind::BrokenPipe => pulse.why_it_ended(),
                _ => error.into(),
            })?;
            unsent.clear();
        }
        line.clear();
        match output.read_until(b'\n', line)? {
            0 => Err(pulse.why_it_ended()),
            _ => Ok(line.trim_ascii_end()),
        }
    }
}

/// What a modern request carries in place of a handshake.
pub(super) fn request_meta(era: Era) -> Option<Value> {
    (era == Era::Modern).then(
        || json!({meta::PROTOCOL_VERSION: Revision::LATEST.name(), meta::CLIENT_CAPABILITIES: {}}),
    )
}
