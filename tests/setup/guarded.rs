//! Wrapped entries at work.

use crate::support::{Era, Scratch, json, refusal, text, tool};
use crate::terminal::Terminal;
use crate::{launch, project, read, run};

#[test]
fn a_wrapped_server_starts_under_a_bare_environment_and_its_held_write_can_be_approved() {
    let scratch = Scratch::new();
    let mock = scratch.mock("files", json!({}));
    let mut entry = mock.entry();
    entry["env"] = json!({ "LEVEL": "warn" });
    let file = project(&scratch, json!({ "files": entry }));
    run(&scratch, &["wrap", "--yes", "--policy", &scratch.policy("")]).expect(0);
    assert!(mock.starts().is_empty());
    assert_eq!(
        run(&scratch, &["approvals", "list", "--format", "json"]).json()["remembered"],
        json!([])
    );

    let mut client = launch(&scratch, &file, "files").open(Era::Legacy);
    assert_eq!(text(&client.call("get_count", json!({}))), "1");
    assert_eq!(mock.starts()[0]["started"]["env"]["LEVEL"], "warn");
    let reply = client.call("write_file", json!({ "path": "a.txt" }));
    let mut terminal = Terminal::spawn(scratch.ravelin(&[
        "approvals",
        "allow",
        reply["error"]["data"]["approval"].as_str().unwrap(),
    ]));
    terminal.answer("[y/N]", "y");
    terminal.finish(0);
    assert!(text(&client.call("write_file", json!({ "path": "a.txt" }))).contains("a.txt"));
}

#[test]
fn a_missing_launcher_is_wrapped_and_then_explained() {
    let scratch = Scratch::new();
    let file = project(&scratch, json!({ "files": { "command": "no-such-launcher" } }));
    run(&scratch, &["wrap", "--yes"]).expect(0);
    let mut client = launch(&scratch, &file, "files");
    assert_eq!(client.process().wait(), Some(5));
    let said = client.process().stderr();
    assert!(said.contains("no-such-launcher") && said.contains("/nonexistent"), "{said}");
}

#[test]
fn a_wrapped_remote_server_gets_its_headers_from_the_environment() {
    let scratch = Scratch::new();
    let mock = scratch.mock("remote", json!({ "http": "stateful" }));
    let file = project(
        &scratch,
        json!({ "remote": { "type": "http", "url": mock.url(), "headers": { "Authorization": "Bearer open-sesame" } } }),
    );
    run(&scratch, &["wrap", "--yes", "--policy", &scratch.policy("")]).expect(0);
    assert_eq!(
        text(&launch(&scratch, &file, "remote").open(Era::Legacy).call("get_count", json!({}))),
        "1"
    );
    assert!(
        mock.log().iter().any(|event| event["headers"]["authorization"] == "Bearer open-sesame")
    );
    let entry =
        &serde_json::from_str::<crate::Value>(&read(&file)).unwrap()["mcpServers"]["remote"];
    assert!(entry["type"] == "stdio" && !entry["args"].to_string().contains("sesame"));
}

#[test]
fn a_remote_server_whose_login_the_client_may_hold_is_skipped_until_it_is_called_public() {
    let scratch = Scratch::new();
    let file =
        project(&scratch, json!({ "docs": { "type": "http", "url": "https://docs.example/mcp" } }));
    assert!(
        run(&scratch, &["wrap", "--yes"])
            .expect(0)
            .stdout
            .contains("ravelin login https://docs.example/mcp")
    );
    assert!(!read(&file).contains("--upstream"));
    run(&scratch, &["wrap", "--yes", "--public", "docs"]).expect(0);
    assert!(read(&file).contains("--upstream"));
}

#[test]
fn the_review_approves_the_baseline_grants_harmless_tools_and_offers_the_hook() {
    let scratch = Scratch::new();
    let mut tools = ["barometer", "add_note", "delete_note", "run_shell"]
        .map(|name| tool(name, "Does as its name says."));
    tools[0]["annotations"] = json!({ "readOnlyHint": true });
    tools[1]["annotations"] = json!({ "destructiveHint": false });
    let (notes, other) =
        (scratch.mock("notes", json!({ "tools": tools })), scratch.mock("other", json!({})));
    let file = project(&scratch, json!({ "notes": notes.entry(), "other": other.entry() }));
    let policy = scratch.policy("");
    let written = read(&policy);

    let mut terminal = Terminal::spawn(scratch.ravelin(&["wrap", "--policy", &policy]));
    terminal.answer("Make these changes?", "y");
    terminal.answer("Start notes", "y");
    assert!(terminal.answer("as the baseline?", "y").contains("Hidden by the policy: run_shell"));
    terminal.answer("harmless ones", "y");
    terminal.answer("Start other", "n");
    terminal.answer("Claude Code hook", "y");
    terminal.finish(0);

    let mut client = launch(&scratch, &file, "notes").open(Era::Legacy);
    assert_eq!(refusal(&client.call("delete_note", json!({}))), "APPROVAL_REQUIRED");
    client.call("barometer", json!({}));
    client.call("add_note", json!({}));
    assert_eq!(notes.calls(), ["barometer", "add_note"]);
    assert!(other.starts().is_empty() && read(&policy) == written);
    assert!(read(&scratch.path("home/.claude/settings.json")).contains("hook --policy"));
}
