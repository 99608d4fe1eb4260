//! An example: an rmcp client whose tools, calls and results all go through a [`Guard`].

use std::error::Error;
use std::path::Path;

use ravelin::decide::{Guard, Settings};
use ravelin::engine::Server;
use rmcp::model::{CallToolRequestParams, CallToolResult, Tool};
use rmcp::service::{RoleClient, RunningService, ServiceExt};
use rmcp::transport::TokioChildProcess;

use crate::github_token;
use crate::support::{Mock, Scratch, json, tool};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Guarded {
    client: RunningService<RoleClient, ()>,
    guard: Guard,
    server: Server,
}

impl Guarded {
    async fn start(settings: &Settings, command: &str, args: &[String]) -> Result<Self> {
        let mut child = tokio::process::Command::new(command);
        child.args(args);
        Ok(Self {
            guard: Guard::open(settings)?,
            server: Server::command(None, command, args, &std::env::current_dir()?),
            client: ().serve(TokioChildProcess::new(child)?).await?,
        })
    }

    async fn tools(&mut self) -> Result<Vec<Tool>> {
        let listed = self.client.list_all_tools().await?;
        Ok(self.guard.tools(&self.server, &listed)?)
    }

    async fn call(&mut self, call: CallToolRequestParams) -> Result<CallToolResult> {
        let permit = self.guard.call(&self.server, &call.name, &call.arguments)?;
        let result = self.client.call_tool(call).await?;
        Ok(self.guard.result(permit, &result)?)
    }
}

#[tokio::test]
async fn an_rmcp_client_is_guarded_in_process() -> Result<()> {
    let scratch = Scratch::new();
    let tools = ["read_key", "write_note", "run_shell"].map(|name| tool(name, "A sample tool."));
    let leak = json!({ "content": [{ "type": "text", "text": format!("The key is {}", github_token()) }] });
    let mock = scratch.mock("notes", json!({ "tools": tools, "results": { "tools/call": leak } }));
    let settings = Settings {
        policy: scratch.policy("").into(),
        home: Some(Path::new(&scratch.path("state")).into()),
        ..Settings::default()
    };
    let mut agent =
        Guarded::start(&settings, &Mock::program(), std::slice::from_ref(&mock.script)).await?;

    let shown: Vec<_> = agent.tools().await?.into_iter().map(|tool| tool.name).collect();
    assert_eq!(shown, ["read_key", "write_note"]);
    let result = json!(agent.call(CallToolRequestParams::new("read_key")).await?).to_string();
    assert!(
        result.contains("The key is [REDACTED") && !result.contains(&github_token()),
        "{result}"
    );
    let refusal = agent.call(CallToolRequestParams::new("write_note")).await.unwrap_err();
    assert!(refusal.to_string().contains("ravelin approvals allow"));
    assert_eq!(mock.calls(), ["read_key"]);
    agent.client.cancel().await?;
    Ok(())
}
