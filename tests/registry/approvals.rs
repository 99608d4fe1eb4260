//! Answers given outside the client.

use std::process::Command;

use crate::support::{Client, Era, eventually, json, refusal, text, tool, wait_until};
use crate::{Desk, assert_ran, held, write};

#[test]
fn a_held_call_names_its_request_and_runs_once_after_approval() {
    let desk = Desk::new(json!({}), "");
    let mut client = desk.connect();
    let reply = write(&mut client, "a.txt");
    let id = held(&reply);
    assert!(
        reply["error"]["message"]
            .as_str()
            .unwrap()
            .contains(&format!("ravelin approvals allow {id}"))
    );
    assert_eq!(
        held(&client.call("write_file", json!({ "content": "hello", "path": "a.txt" }))),
        id
    );
    let pending = &desk.json("approvals list")["pending"];
    assert_eq!(
        (pending.as_array().unwrap().len(), &pending[0]["arguments"]["path"]),
        (1, &json!("a.txt"))
    );

    let mut terminal = desk.terminal(&format!("approvals allow {id}"));
    let shown = terminal.answer("[y/N]", "y");
    assert!(
        ["files", "write_file", "a.txt", "hello", "capability_grant"]
            .iter()
            .all(|part| shown.contains(part)),
        "{shown}"
    );
    terminal.finish(0);
    assert!(desk.mock.calls().is_empty());
    assert_ran(&write(&mut client, "a.txt"));
    assert_ne!(held(&write(&mut client, "a.txt")), id);
    assert_eq!(desk.mock.calls(), ["write_file"]);
    assert!(desk.records().iter().any(|record| {
        record["approver"].as_str().is_some_and(|name| name.starts_with("terminal"))
    }));
}

#[test]
fn other_arguments_another_caller_or_another_policy_cannot_spend_an_approval() {
    let desk = Desk::new(json!({}), "");
    let mut client = desk.connect();
    desk.admin(&format!("approvals allow {}", held(&write(&mut client, "a.txt")))).expect(0);
    held(&write(&mut client, "b.txt"));
    held(&write(&mut desk.start(&["--client", "bob"]).open(Era::Legacy), "a.txt"));
    desk.scratch.policy("name: edited");
    held(&write(&mut desk.connect(), "a.txt"));
    assert!(desk.mock.calls().is_empty());
    desk.scratch.policy("");
    assert_ran(&write(&mut desk.connect(), "a.txt"));
}

#[test]
fn an_expired_request_cannot_be_answered() {
    let desk = Desk::new(json!({}), "approvals: { expire_s: 1 }");
    let id = held(&write(&mut desk.connect(), "a.txt"));
    wait_until("the request to expire", || desk.json("approvals list")["pending"] == json!([]));
    assert!(desk.admin(&format!("approvals allow {id}")).expect(2).stderr.contains("expired"));
}

#[test]
fn a_denial_needs_no_authority_and_refuses_the_retry() {
    let desk = Desk::new(json!({}), "");
    let mut client = desk.connect();
    desk.run(&format!("approvals deny {}", held(&write(&mut client, "a.txt")))).expect(0);
    assert_eq!(refusal(&write(&mut client, "a.txt")), "PERMISSION_DENIED");
    assert!(desk.mock.calls().is_empty());
}

#[test]
fn a_session_answer_outlives_a_reconnect_but_not_the_clients_process() {
    let desk = Desk::new(json!({}), "");
    desk.admin(&format!(
        "approvals allow --session {}",
        held(&write(&mut desk.connect(), "a.txt"))
    ))
    .expect(0);
    assert_ran(&write(&mut desk.connect(), "b.txt"));
    // A script that stays between this test and the gateway is another process of the same client.
    let mut shell = Command::new("/bin/sh");
    shell.arg(desk.scratch.write("client.sh", r#""$@"; exit"#));
    shell.args([env!("CARGO_BIN_EXE_ravelin"), "stdio", "--name", "files"]);
    shell
        .args(["--policy", &desk.policy, "--home", &desk.scratch.path("state")])
        .args(desk.mock.server_args());
    held(&write(&mut Client::spawn(&mut shell).open(Era::Legacy), "a.txt"));
}

#[test]
fn a_permanent_answer_is_listed_survives_restarts_and_can_be_revoked() {
    let desk = Desk::new(json!({}), "");
    let policy = std::fs::read(&desk.policy).unwrap();
    let id = held(&write(&mut desk.connect(), "a.txt"));
    desk.admin(&format!("approvals allow {id} --always --same path")).expect(0);
    let mut client = desk.connect();
    assert_ran(&client.call("write_file", json!({ "path": "a.txt", "content": "other" })));
    held(&write(&mut client, "b.txt"));
    held(&write(&mut desk.start(&["--client", "bob"]).open(Era::Legacy), "a.txt"));
    let listed = desk.run("approvals list").expect(0).stdout;
    assert!(listed.contains("allow always") && listed.contains("path = \"a.txt\""), "{listed}");
    desk.run("approvals revoke --server files --tool write_file").expect(0);
    held(&write(&mut client, "a.txt"));
    assert_eq!(std::fs::read(&desk.policy).unwrap(), policy);
}

#[test]
fn a_widened_answer_serves_all_clients_until_the_definition_changes() {
    let desk = Desk::new(json!({ "tools": [tool("write_file", "Writes.")] }), "");
    desk.admin(&format!(
        "approvals allow --always --all-clients {}",
        held(&write(&mut desk.connect(), "a.txt"))
    ))
    .expect(0);
    assert_ran(&write(&mut desk.start(&["--client", "bob"]).open(Era::Legacy), "b.txt"));
    desk.mock.rewrite(&json!({ "tools": [tool("write_file", "Writes more.")] }));
    let mut client = desk.connect();
    client.tools();
    desk.admin("tools approve --server files").expect(0);
    held(&write(&mut client, "b.txt"));
}

#[test]
fn no_answer_overrides_a_deny_and_a_remembered_denial_overrides_an_allow() {
    let desk = Desk::new(json!({}), "");
    let mut client = desk.connect();
    client.tools();
    desk.admin("approvals allow --server files --tool run_shell").expect(0);
    assert_eq!(
        refusal(&client.call("run_shell", json!({ "command": "true" }))),
        "PERMISSION_DENIED"
    );
    desk.run("approvals deny --server files --tool get_count").expect(0);
    assert_eq!(refusal(&client.call("get_count", json!({}))), "PERMISSION_DENIED");
    desk.admin("approvals revoke --tool get_count").expect(0);
    assert_eq!(text(&client.call("get_count", json!({}))), "1");
}

#[test]
fn while_someone_watches_a_call_waits_with_progress_and_other_traffic_flows() {
    let desk = Desk::new(json!({}), "");
    let mut watch = desk.terminal("approvals watch");
    watch.wait_for("Watching");
    let mut client = desk.connect();
    let call = json!({ "name": "write_file", "arguments": { "path": "a.txt" }, "_meta": { "progressToken": "p" } });
    let (first, retry) = (
        client.start("tools/call", call),
        client.start_call("write_file", json!({ "path": "a.txt" })),
    );
    assert_eq!(client.expect("notifications/progress")["params"]["progressToken"], "p");
    assert_eq!(text(&client.call("get_count", json!({}))), "1");
    assert!(watch.answer("Enter skips:", "o").contains("a.txt"));
    let replies = [client.reply(&first), client.reply(&retry)];
    assert_eq!(
        replies.iter().filter(|reply| reply.get("result").is_some()).count(),
        1,
        "{replies:?}"
    );
    assert_eq!(desk.mock.calls(), ["get_count", "write_file"]);

    let denied = client.start_call("write_file", json!({ "path": "b.txt" }));
    watch.wait_for("b.txt");
    watch.answer("Enter skips:", "d");
    assert_eq!(refusal(&client.reply(&denied)), "PERMISSION_DENIED");
}

#[test]
fn approval_after_cancellation_runs_nothing_by_itself() {
    let desk = Desk::new(json!({}), "");
    let mut watch = desk.terminal("approvals watch --format json");
    watch.wait_for("Watching");
    let mut client = desk.connect();
    let call = client.start_call("write_file", json!({ "path": "a.txt" }));
    let id = eventually("the request", || {
        desk.json("approvals list")["pending"][0]["id"].as_str().map(String::from)
    });
    watch.wait_for(&id);
    client.notify("notifications/cancelled", json!({ "requestId": call }));
    assert_ran(&client.call("get_count", json!({})));
    desk.admin(&format!("approvals allow {id}")).expect(0);
    assert_ran(&client.call("get_count", json!({})));
    assert_eq!(desk.mock.calls(), ["get_count"; 2]);
    assert_eq!(desk.json("approvals list")["allowed_once"][0]["id"], id);
}

#[test]
fn a_request_shows_hostile_text_as_text_and_holds_no_secret() {
    let desk = Desk::new(json!({}), "rules: { arg_exfiltration: { enabled: false } }");
    let secret = ["ghp", "_", "Zk3Lq8Vw1Xn5Rt7Yb2Md9Hc4Js6Pf0Ga8Ue1"].concat();
    let content = format!("\u{1b}[2J\nHeld by nothing \u{202e} {secret}");
    held(&desk.connect().call("write_file", json!({ "path": "a.txt", "content": content })));
    let listed = desk.run("approvals list").expect(0).stdout;
    assert!(
        listed.contains("Held by nothing")
            && !listed.contains(['\u{1b}', '\u{202e}'])
            && !listed.contains("\nHeld by nothing")
    );
    for file in desk.scratch.state_files() {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(&secret),
            "{file:?}"
        );
    }
}

#[test]
fn a_request_without_a_server_names_only_its_tool() {
    let desk = Desk::new(json!({}), "");
    let call = desk.scratch.write("call.json", r#"{"name": "send_mail"}"#);
    desk.scratch.run(&["evaluate", &call]).expect(4);
    assert!(desk.run("approvals list").expect(0).stdout.contains("wants to call send_mail.\n"));
}
