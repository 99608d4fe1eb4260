//! One session, in either era.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::calls;
use crate::script::{Era, Script, script};

/// Takes the text of one message.
pub type Output = Rc<dyn Fn(&str)>;
/// A result, or an error.
pub type Answer = Result<Value, Value>;

#[derive(Default)]
pub struct Session {
    pub general: RefCell<Option<Output>>,
    pub subscriptions: RefCell<Vec<(Value, Output)>>,
    pub asked: RefCell<HashMap<u64, oneshot::Sender<Value>>>,
    pub tasks: RefCell<Vec<Value>>,
    pub count: Cell<u64>,
    pub next_id: Cell<u64>,
    initialized: Cell<bool>,
}

pub fn is_modern(request: &Value) -> bool {
    request["params"]["_meta"].get("io.modelcontextprotocol/protocolVersion").is_some()
}

pub fn emit(output: &Output, mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    output(&message.to_string());
}

pub fn error(code: i64, message: &str) -> Answer {
    Err(json!({ "code": code, "message": message }))
}

impl Session {
    pub async fn handle(self: Rc<Self>, message: Value, output: Output) {
        let Some(id) = message.get("id") else { return };
        if message.get("method").is_none() {
            let waiting = id.as_u64().and_then(|id| self.asked.borrow_mut().remove(&id));
            return waiting.into_iter().for_each(|waiting| _ = waiting.send(message.clone()));
        }
        match self.answer(&message, &output).await {
            Some(Ok(result)) if is_modern(&message) => {
                emit(&output, json!({ "id": id, "result": modern(result, &message) }));
            }
            Some(Ok(result)) => emit(&output, json!({ "id": id, "result": result })),
            Some(Err(error)) => emit(&output, json!({ "id": id, "error": error })),
            None => {}
        }
    }

    async fn answer(&self, request: &Value, output: &Output) -> Option<Answer> {
        let (script, method, params) = (script(), request["method"].as_str()?, &request["params"]);
        Some(match (method, script.era) {
            ("server/discover", _) if script.ignore_probe => return None,
            ("server/discover", Era::Legacy) => error(-32601, "Method not found"),
            (_, Era::Legacy) if is_modern(request) => error(-32600, "Not initialized"),
            (_, Era::Modern) if !is_modern(request) => Err(json!({
                "code": -32022, "message": "Unsupported protocol version",
                "data": { "supported": ["2026-07-28"], "requested": params["protocolVersion"] },
            })),
            _ if script.results.contains_key(method) => Ok(script.results[method].clone()),
            ("initialize", _) if self.initialized.replace(true) && script.one_handshake => {
                error(-32600, "Already initialized")
            }
            ("initialize", _) => Ok(introduce(
                &script,
                json!({
                    "protocolVersion": params["protocolVersion"], "serverInfo": { "name": "mock", "version": "1.0.0" },
                }),
            )),
            ("server/discover", _) => {
                Ok(introduce(&script, json!({ "supportedVersions": ["2026-07-28"] })))
            }
            ("tools/list", _) => list_tools(script, params).await,
            ("tools/call", _) => calls::call(self, request, output).await?,
            ("subscriptions/listen", _) => {
                self.subscriptions.borrow_mut().push((request["id"].clone(), output.clone()));
                let params = json!({ "notifications": params["notifications"], "_meta": subscription(&request["id"]) });
                emit(
                    output,
                    json!({ "method": "notifications/subscriptions/acknowledged", "params": params }),
                );
                return None;
            }
            ("tasks/get" | "tasks/result", _) => self.task(request),
            _ => fixed(method, params),
        })
    }

    fn task(&self, request: &Value) -> Answer {
        let id = request["params"]["taskId"].as_str().unwrap_or_default();
        let position = id.strip_prefix("task-").and_then(|position| position.parse::<usize>().ok());
        let Some(result) = position.and_then(|position| self.tasks.borrow().get(position).cloned())
        else {
            return error(-32602, "Unknown task");
        };
        let mut task = calls::task(id, "completed");
        if is_modern(request) {
            task["result"] = result;
        } else if request["method"] == "tasks/result" {
            return Ok(result);
        }
        Ok(task)
    }

    pub fn broadcast(&self, notification: &Value) {
        if self.initialized.get() {
            self.general.borrow().iter().for_each(|output| emit(output, notification.clone()));
        }
        for (id, output) in self.subscriptions.borrow().iter() {
            let mut notification = notification.clone();
            notification["params"]["_meta"] = subscription(id);
            emit(output, notification);
        }
    }
}

fn subscription(id: &Value) -> Value {
    json!({ "io.modelcontextprotocol/subscriptionId": id })
}

fn modern(mut result: Value, request: &Value) -> Value {
    let method = request["method"].as_str().unwrap();
    let members = result.as_object_mut().unwrap();
    members.entry("resultType").or_insert("complete".into());
    if method.ends_with("/list") || ["server/discover", "resources/read"].contains(&method) {
        members.entry("ttlMs").or_insert(0.into());
        members.entry("cacheScope").or_insert("private".into());
    }
    result
}

fn introduce(script: &Script, mut result: Value) -> Value {
    result["capabilities"] = json!({
        "tools": { "listChanged": true }, "prompts": {}, "resources": { "subscribe": true },
        "completions": {}, "logging": {},
    });
    if result.get("supportedVersions").is_some() {
        result["capabilities"]["extensions"] = json!({ "io.modelcontextprotocol/tasks": {} });
    } else {
        result["capabilities"]["tasks"] = json!({ "requests": { "tools": { "call": {} } } });
    }
    script.instructions.iter().for_each(|text| result["instructions"] = text.as_str().into());
    result
}

async fn list_tools(script: Script, params: &Value) -> Answer {
    tokio::time::sleep(Duration::from_millis(script.list_delay_ms)).await;
    let tools = script.tools.unwrap_or_else(calls::built_in_tools);
    let Ok(start) = params["cursor"].as_str().map_or(Ok(0), str::parse) else {
        return error(-32602, "Bad cursor");
    };
    let end = tools.len().min(start + script.page_size.unwrap_or(tools.len()));
    let mut page = json!({ "tools": tools[start..end] });
    if end < tools.len() {
        page["nextCursor"] = end.to_string().into();
    }
    Ok(page)
}

fn fixed(method: &str, params: &Value) -> Answer {
    Ok(match method {
        "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" => json!({}),
        "prompts/list" => {
            json!({ "prompts": [{ "name": "greet", "arguments": [{ "name": "who" }] }] })
        }
        "prompts/get" => {
            json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": "Hello" } }] })
        }
        "resources/list" => {
            json!({ "resources": [{ "uri": format!("mock://{}/note", name()), "name": "note" }] })
        }
        "resources/templates/list" => json!({ "resourceTemplates": [] }),
        "resources/read" => {
            json!({ "contents": [{ "uri": params["uri"], "text": format!("A note of {}", name()) }] })
        }
        "completion/complete" => json!({ "completion": { "values": [name()] } }),
        _ => return error(-32601, "Method not found"),
    })
}

fn name() -> String {
    crate::script::path().file_stem().unwrap().to_string_lossy().into_owned()
}
