//! The built-in tools, and the steps of a scripted call.

use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::protocol::{Answer, Output, Session, emit, is_modern};
use crate::script::{Step, path, script};

pub fn built_in_tools() -> Vec<Value> {
    let string = json!({ "type": "string" });
    let tools = [
        ("echo", "Returns `text`, or else its arguments.", json!({ "text": string })),
        ("get_count", "Counts the calls of this session.", json!({})),
        ("get_text", "Returns text of a given size.", json!({ "bytes": { "type": "integer" } })),
        ("get_scripted", "Takes the given steps.", json!({ "steps": { "type": "array" } })),
        ("read_text_file", "Pretends to read a file.", json!({ "path": string })),
        ("write_file", "Pretends to write a file.", json!({ "path": string, "content": string })),
        ("run_shell", "Pretends to run a command.", json!({ "command": string })),
    ];
    let definition = |(name, description, properties)| json!({ "name": name, "description": description, "inputSchema": { "type": "object", "properties": properties } });
    tools.map(definition).into()
}

pub fn steps(request: &Value) -> Option<Vec<Step>> {
    let params = &request["params"];
    match params["name"].as_str()? {
        "get_scripted" => {
            Some(serde_json::from_value(params["arguments"]["steps"].clone()).unwrap())
        }
        name => script().calls.remove(name),
    }
}

pub async fn call(session: &Session, request: &Value, output: &Output) -> Option<Answer> {
    if let Some(steps) = steps(request) {
        return perform(steps, session, request, output).await;
    }
    let arguments = &request["params"]["arguments"];
    Some(text(match request["params"]["name"].as_str()? {
        "get_count" => {
            session.count.update(|count| count + 1);
            session.count.get().to_string()
        }
        "get_text" => {
            "plain words ".chars().cycle().take(arguments["bytes"].as_u64()? as usize).collect()
        }
        _ => arguments["text"].as_str().map_or_else(|| arguments.to_string(), str::to_owned),
    }))
}

async fn perform(
    steps: Vec<Step>,
    session: &Session,
    request: &Value,
    output: &Output,
) -> Option<Answer> {
    let params = &request["params"];
    // In the modern era each question ends a round, and the replies so far travel in the state.
    let mut earlier: Vec<Value> =
        params["requestState"].as_str().map_or(vec![], |it| serde_json::from_str(it).unwrap());
    earlier.extend(params["inputResponses"].get("question").cloned());
    let mut replies = Vec::new();
    let with_id = |text: String| text.replace("$ID", &request["id"].to_string());
    for step in steps {
        match step {
            Step::Sleep(ms) => sleep(Duration::from_millis(ms)).await,
            Step::Await(name) => {
                while path().exists() && !path().with_file_name(&name).exists() {
                    sleep(Duration::from_millis(5)).await;
                }
            }
            Step::Progress(progress) => {
                let params = json!({ "progressToken": params["_meta"]["progressToken"], "progress": progress });
                emit(output, json!({ "method": "notifications/progress", "params": params }));
            }
            Step::Notify(notification) => emit(output, notification),
            Step::Broadcast(notification) => session.broadcast(&notification),
            Step::Ask(question) if !is_modern(request) => {
                replies.push(ask(session, question, output).await)
            }
            Step::Ask(_) if replies.len() < earlier.len() => {
                replies.push(earlier[replies.len()].clone())
            }
            Step::Ask(question) => {
                return Some(Ok(json!({
                    "resultType": "input_required", "inputRequests": { "question": question },
                    "requestState": json!(replies).to_string(),
                })));
            }
            Step::Print(line) => output(&with_id(line)),
            Step::Repeat(line, times) => (0..times).for_each(|_| output(&line)),
            Step::Spill(head, kib) => {
                let mut stdout = std::io::stdout().lock();
                stdout.write_all(with_id(head).as_bytes()).unwrap();
                (0..kib).for_each(|_| stdout.write_all(&[b'a'; 1024]).unwrap());
                stdout.flush().unwrap();
            }
            Step::Stderr(bytes) => std::io::stderr().write_all(&vec![b'x'; bytes]).unwrap(),
            Step::Exit(status) => std::process::exit(status),
            Step::Result(result) => return Some(Ok(result)),
            Step::Error(error) => return Some(Err(error)),
            Step::Task(result) => return Some(Ok(start_task(session, request, result))),
            Step::Hang => return None,
            Step::Status(_) | Step::Forget => {}
        }
    }
    Some(text(json!(replies).to_string()))
}

/// The client's result, or its error.
async fn ask(session: &Session, mut question: Value, output: &Output) -> Value {
    let (sender, reply) = oneshot::channel();
    let id = session.next_id.replace(session.next_id.get() + 1);
    session.asked.borrow_mut().insert(id, sender);
    question["id"] = id.into();
    emit(output, question);
    let reply = reply.await.unwrap();
    reply.get("result").unwrap_or(&reply["error"]).clone()
}

fn start_task(session: &Session, request: &Value, result: Value) -> Value {
    let mut tasks = session.tasks.borrow_mut();
    let mut task = task(&format!("task-{}", tasks.len()), "working");
    tasks.push(result);
    if !is_modern(request) {
        return json!({ "task": task });
    }
    task["resultType"] = "task".into();
    task
}

pub fn task(id: &str, status: &str) -> Value {
    let time = "2026-01-01T00:00:00Z";
    json!({ "taskId": id, "status": status, "createdAt": time, "lastUpdatedAt": time, "ttl": null, "ttlMs": null })
}

fn text(text: String) -> Answer {
    Ok(json!({ "content": [{ "type": "text", "text": text }] }))
}
