//! A small MCP client, over stdio or Streamable HTTP.

use std::io::{BufRead, BufReader, Write};
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread;

use serde_json::{Value, json};

use super::{PATIENCE, Process, http};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    /// 2025-11-25, with a handshake.
    Legacy,
    /// 2026-07-28.
    Modern,
}

impl Era {
    pub const BOTH: [Self; 2] = [Self::Legacy, Self::Modern];

    pub fn version(self) -> &'static str {
        if self == Self::Modern { "2026-07-28" } else { "2025-11-25" }
    }
}

pub struct Client {
    link: Link,
    inbox: Receiver<String>,
    /// What has arrived and no test has asked for yet, in order.
    pub unclaimed: Vec<Value>,
    /// The reply to `initialize` or `server/discover`.
    pub greeting: Value,
    era: Era,
    capabilities: Value,
    next_id: u64,
}

enum Link {
    Stdio(Process),
    Http { url: String, token: String, session: Arc<OnceLock<String>>, inbox: Sender<String> },
}

/// The first text of a tool's result.
#[track_caller]
pub fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {reply}"))
}

/// The gateway's code in a refusal, such as `PERMISSION_DENIED`.
#[track_caller]
pub fn refusal(reply: &Value) -> &str {
    reply["error"]["data"]["code"]
        .as_str()
        .unwrap_or_else(|| panic!("not a refusal: {:.500}", reply.to_string()))
}

impl Client {
    pub fn spawn(command: &mut Command) -> Self {
        let (sender, inbox) = channel();
        Self::reading(command, move |line| sender.send(line).is_ok(), inbox)
    }

    /// A client that reads only while the test waits for a message.
    pub fn spawn_lazy(command: &mut Command) -> Self {
        let (sender, inbox) = sync_channel(0);
        Self::reading(command, move |line| sender.send(line).is_ok(), inbox)
    }

    fn reading(
        command: &mut Command,
        take: impl FnMut(String) -> bool + Send + 'static,
        inbox: Receiver<String>,
    ) -> Self {
        let mut process = Process::spawn(command);
        let stdout = BufReader::new(process.child.stdout.take().unwrap());
        thread::spawn(move || stdout.lines().map_while(Result::ok).all(take));
        Self::new(Link::Stdio(process), inbox)
    }

    pub fn http(url: &str, token: &str) -> Self {
        let (sender, inbox) = channel();
        Self::new(
            Link::Http {
                url: url.into(),
                token: token.into(),
                session: Arc::default(),
                inbox: sender,
            },
            inbox,
        )
    }

    fn new(link: Link, inbox: Receiver<String>) -> Self {
        let (greeting, capabilities) = (Value::Null, json!({}));
        Self {
            link,
            inbox,
            unclaimed: Vec::new(),
            greeting,
            era: Era::Legacy,
            capabilities,
            next_id: 1000,
        }
    }

    #[track_caller]
    pub fn open(self, era: Era) -> Self {
        self.open_with(era, json!({}))
    }

    #[track_caller]
    pub fn open_with(mut self, era: Era, capabilities: Value) -> Self {
        (self.era, self.capabilities) = (era, capabilities.clone());
        let info = json!({ "name": "test", "version": "1" });
        let hello = json!({ "protocolVersion": era.version(), "capabilities": capabilities, "clientInfo": info });
        self.greeting = match era {
            Era::Legacy => self.request("initialize", hello),
            Era::Modern => self.request("server/discover", json!({})),
        };
        assert!(self.greeting.get("result").is_some(), "{}", self.greeting);
        if era == Era::Legacy {
            self.notify("notifications/initialized", json!({}));
        }
        self
    }

    pub fn process(&mut self) -> &mut Process {
        let Link::Stdio(process) = &mut self.link else { panic!("not a client on stdio") };
        process
    }

    pub fn session(&self) -> Option<&str> {
        let Link::Http { session, .. } = &self.link else { return None };
        session.get().map(String::as_str)
    }

    /// Opens the GET stream of a legacy HTTP session.
    pub fn listen(&self) {
        let Link::Http { url, inbox, .. } = &self.link else { return };
        let (mut response, inbox) =
            (http::request("GET", url, &self.headers(&Value::Null), ""), inbox.clone());
        assert_eq!(response.status, 200);
        thread::spawn(move || response.messages().try_for_each(|message| inbox.send(message)));
    }

    /// Closes stdin.
    pub fn hang_up(&mut self) {
        self.process().child.stdin.take();
    }

    /// Sends bytes as one line or one body.
    pub fn send_raw(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref().to_owned();
        let Link::Http { url, session, inbox, .. } = &self.link else {
            return self
                .process()
                .child
                .stdin
                .as_ref()
                .unwrap()
                .write_all(&[&bytes, &b"\n"[..]].concat())
                .unwrap();
        };
        let message: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let (url, session, inbox, headers) =
            (url.clone(), session.clone(), inbox.clone(), self.headers(&message));
        let post = thread::spawn(move || {
            let mut response = http::request("POST", &url, &headers, bytes);
            response.header("mcp-session-id").map(|id| session.set(id.to_owned()));
            response.messages().try_for_each(|message| inbox.send(message))
        });
        // Only requests may overtake each other.
        if message.get("id").is_none() || message.get("method").is_none() {
            post.join().unwrap().unwrap();
        }
    }

    /// The headers that a POST of this message needs.
    pub fn headers(&self, message: &Value) -> Vec<(&'static str, String)> {
        let Link::Http { token, session, .. } = &self.link else { return Vec::new() };
        let params = &message["params"];
        let subject = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str());
        let is_modern = self.era == Era::Modern;
        let headers = [
            ("authorization", Some(&*format!("Bearer {token}"))),
            ("content-type", Some("application/json")),
            ("accept", Some("application/json, text/event-stream")),
            ("mcp-protocol-version", Some(self.era.version())),
            ("mcp-session-id", session.get().map(String::as_str)),
            ("mcp-method", message["method"].as_str().filter(|_| is_modern)),
            ("mcp-name", subject.filter(|_| is_modern)),
        ];
        headers.into_iter().filter_map(|(name, value)| Some((name, value?.to_owned()))).collect()
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.send_raw(message.to_string());
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    /// A request as this client's era writes it.
    pub fn compose(&self, id: Value, method: &str, mut params: Value) -> Value {
        if self.era == Era::Modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = self.era.version().into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                self.capabilities.clone();
        }
        json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
    }

    /// Sends a request without waiting, and gives its id.
    pub fn start(&mut self, method: &str, params: Value) -> Value {
        self.next_id += 1;
        self.send(self.compose(self.next_id.into(), method, params));
        self.next_id.into()
    }

    pub fn start_call(&mut self, tool: &str, arguments: Value) -> Value {
        self.start("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// The first message, among those that came or will come, that is wanted.
    #[track_caller]
    pub fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(position) = self.unclaimed.iter().position(&wanted) {
            return self.unclaimed.remove(position);
        }
        loop {
            let line = match self.inbox.recv_timeout(PATIENCE) {
                Ok(line) => line,
                Err(why) => panic!("{why}; unclaimed: {:.2000}", json!(self.unclaimed).to_string()),
            };
            let Ok(message) = serde_json::from_str(&line) else {
                panic!("the client got noise: {line}")
            };
            if wanted(&message) {
                return message;
            }
            self.unclaimed.push(message);
        }
    }

    #[track_caller]
    pub fn reply(&mut self, id: &Value) -> Value {
        self.receive(|message| message.get("id") == Some(id) && message.get("method").is_none())
    }

    /// A notification, or a request from the server.
    #[track_caller]
    pub fn expect(&mut self, method: &str) -> Value {
        self.receive(|message| message["method"] == method)
    }

    pub fn answer(&mut self, request: &Value, result: Value) {
        self.send(json!({ "id": request["id"], "result": result }));
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.start(method, params);
        self.reply(&id)
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.start_call(tool, arguments);
        self.reply(&id)
    }

    /// The definitions on all pages.
    #[track_caller]
    pub fn tools(&mut self) -> Vec<Value> {
        let (mut tools, mut params) = (Vec::new(), json!({}));
        loop {
            let page = self.request("tools/list", params);
            tools.extend(
                page["result"]["tools"].as_array().unwrap_or_else(|| panic!("{page}")).clone(),
            );
            let Some(cursor) = page["result"].get("nextCursor") else { return tools };
            params = json!({ "cursor": cursor });
        }
    }

    #[track_caller]
    pub fn tool_names(&mut self) -> Vec<String> {
        self.tools().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }
}
