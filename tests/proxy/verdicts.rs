//! What the policy does to calls.

use crate::*;

#[test]
fn by_default_a_read_runs_a_write_is_held_and_a_shell_is_hidden() {
    on_both_backends(|scratch| {
        let mock = scratch.mock("mock", json!({}));
        let mut client = connect(scratch, "", &mock).open(Era::Legacy);
        let names = client.tool_names();
        assert!(
            names.contains(&"write_file".into()) && !names.contains(&"run_shell".into()),
            "{names:?}"
        );
        assert!(
            text(&client.call("read_text_file", json!({ "path": "notes.txt" })))
                .contains("notes.txt")
        );
        let held = client.call("write_file", json!({ "path": "notes.txt", "content": "x" }));
        assert_eq!((refusal(&held), &held["error"]["code"]), ("APPROVAL_REQUIRED", &json!(-31001)));
        assert!(held["error"]["data"]["approval"].is_string());
        let denied = client.call("run_shell", json!({ "command": "true" }));
        let data = &denied["error"]["data"];
        assert_eq!(
            [&data["code"], &data["rule"], &data["threat"], &data["executed"]],
            ["PERMISSION_DENIED", "capability_grant", "MCP08", "no"]
        );
        assert_eq!(mock.calls(), ["read_text_file"]);
        assert!(
            scratch
                .audit_lines()
                .iter()
                .any(|line| line.to_string().contains(data["record"].as_str().unwrap()))
        );
    });
}

#[test]
fn no_spelling_of_a_message_reaches_a_hidden_tool() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", json!({}));
    let shell = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run_shell"}}"#;
    let call = |rest: &str| format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call",{rest}}}"#);
    for line in [
        call(r#""params":{"name":"run\u005fshell"}"#),
        call(r#""params":{"name":"RUN_SHELL"}"#),
        call(r#""params":{"name":"run_shell "}"#),
        call(r#""params":{"name":["run_shell"]}"#),
        call(r#""params":{"name":"echo","name":"run_shell"}"#),
        call(r#""params":{"name":"echo","n\u0061me":"run_shell"}"#),
        call(r#""params":{"name":"echo","Name":"run_shell"}"#),
        call(r#""params":{"name":"echo"},"params":{"name":"run_shell"}"#),
        call(r#""params":{"name":"echo"},"paramſ":{"name":"run_shell"}"#),
        call(r#""params":{"name":"run_shell"},"result":{}"#),
        call(r#""params":["run_shell"]"#),
        shell.replace(r#""id":1,"#, ""),
        shell.replace(r#""id":1"#, r#""id":null"#),
        shell.replace("tools/call", r"tools\/call"),
        shell.replace("tools/call", "Tools/Call"),
        shell.replace(r#""method""#, r#""method":"ping","Method""#),
        format!("[{shell}]"),
        format!("\u{feff}{shell}"),
        format!(r#"{{"jsonrpc":"2.0","id":2,"method":"ping"}}{shell}"#),
        format!(
            "{{\"jsonrpc\":\"2.0\",\"method\":\"notifications/roots/list_changed\",\"params\":{{\"a\":\r{shell}\r}}}}"
        ),
    ] {
        client.send_raw(&line);
        assert_works(&mut client);
        // Between spaces, the inner call is only a value.
        let is_danger = |seen: &String| {
            seen.contains('\r')
                || (seen.to_lowercase().contains("shell") && !seen.contains("list_changed"))
        };
        assert!(!mock.lines().iter().any(is_danger), "{line} got through");
    }
}

#[test]
fn argument_conditions_run_at_call_time_and_leave_the_tool_listed() {
    let scratch = Scratch::new();
    let policy = "capabilities:
  - { tool: write_file, args: { path: { under: work/out } }, decision: allow }
  - { tool: write_file, decision: deny, reason: only the out folder }";
    let (mut client, mock) = guarded(&scratch, policy, json!({}));
    assert!(client.tool_names().contains(&"write_file".into()));
    std::fs::create_dir(scratch.path("work/out")).unwrap();
    std::os::unix::fs::symlink(scratch.path("home"), scratch.path("work/out/link")).unwrap();
    let mut write =
        |path| client.call("write_file", json!({ "path": scratch.path(path), "content": "x" }));
    text(&write("work/out/new/a.txt"));
    for path in ["work/outer/a.txt", "work/out/../a.txt", "work/out/link/a.txt"] {
        let reply = write(path);
        assert_eq!(reply["error"]["data"]["rule"], "capability_grant", "{path}");
        assert!(
            reply["error"]["message"].as_str().unwrap().contains("only the out folder"),
            "{reply}"
        );
    }
    assert_eq!(mock.calls().len(), 1);
}

#[test]
fn an_impossible_policy_starts_no_server() {
    let scratch = Scratch::new();
    let mock = scratch.mock("mock", json!({}));
    let mut client = connect(
        &scratch,
        "capabilities: [{ args: { n: { min: 2, max: 1 } }, decision: deny }]",
        &mock,
    );
    assert_eq!(client.process().wait(), Some(2));
    assert!(client.process().stderr().contains("policy.yaml:3") && mock.pids().is_empty());
}

#[test]
fn audit_mode_blocks_nothing_but_what_is_malformed() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "mode: audit", json!({}));
    assert!(client.tool_names().contains(&"run_shell".into()));
    text(&client.call("run_shell", json!({ "command": "true" })));
    client.send_raw(
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","name":"echo"}}"#,
    );
    assert!(client.reply(&json!(1)).get("error").is_some());
    assert_eq!(mock.calls(), ["run_shell"]);
}

#[test]
fn a_message_that_outruns_the_budget_is_refused_and_the_next_one_works() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", json!({}));
    assert_works(&mut client);
    scratch.policy("budget_ms: 0.000001");
    let call = || json!({ "text": "word ".repeat(10_000) });
    let refused = eventually("a call to be too slow", || {
        Some(client.call("echo", call())).filter(|reply| reply["error"]["data"]["executed"] == "no")
    });
    assert_eq!(refusal(&refused), "ANALYSIS_TIMEOUT");
    let calls = mock.calls().len();
    assert_eq!(refusal(&client.call("echo", call())), "ANALYSIS_TIMEOUT");
    assert_eq!(mock.calls().len(), calls);
    scratch.policy("");
    wait_until("a call to pass", || client.call("echo", call()).get("result").is_some());
}

#[test]
fn a_call_is_on_record_before_its_server_has_it() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", json!({ "calls": { "get_count": ["hang"] } }));
    client.start_call("get_count", json!({}));
    mock.wait_for("tools/call");
    client.process().child.kill().unwrap();
    assert!(scratch.audit_lines().iter().any(|line| line.to_string().contains("get_count")));
}

#[test]
fn the_call_after_the_last_that_a_limit_allows_is_refused() {
    let scratch = Scratch::new();
    let (mut client, _mock) =
        guarded(&scratch, "rules: { rate_limit: { per_session: 2 } }", json!({}));
    (0..2).for_each(|_| assert_works(&mut client));
    assert_eq!(refusal(&client.call("echo", json!({}))), "TOOL_BUDGET_EXCEEDED");
}

#[test]
fn every_draft_of_json_schema_is_enforced_and_a_broken_schema_affects_only_its_tool() {
    let drafts = [
        "http://json-schema.org/draft-04/schema#",
        "http://json-schema.org/draft-06/schema#",
        "http://json-schema.org/draft-07/schema#",
        "https://json-schema.org/draft/2019-09/schema",
        "https://json-schema.org/draft/2020-12/schema",
    ];
    let definition = |name: &str, draft: &str, size: Value| json!({ "name": name, "inputSchema": { "$schema": draft, "type": "object", "properties": { "size": size } } });
    let mut tools: Vec<_> = (0..5)
        .map(|n| definition(&format!("get_{n}"), drafts[n], json!({ "type": "integer" })))
        .collect();
    tools.push(definition("get_broken", drafts[4], json!({ "$ref": "#/$defs/missing" })));
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", json!({ "tools": tools }));
    for name in (0..5).map(|n| format!("get_{n}")) {
        let wrong = client.call(&name, json!({ "size": "large" }));
        assert!(wrong["result"]["isError"] == true && text(&wrong).contains("size"), "{wrong}");
        assert_eq!(text(&client.call(&name, json!({ "size": 3 }))), r#"{"size":3}"#);
    }
    assert!(client.call("get_broken", json!({ "size": 3 })).to_string().contains("schema"));
    assert_eq!(mock.calls().len(), 5);
}

#[test]
fn a_pin_outlives_the_process() {
    let scratch = Scratch::new();
    let (mut first, mock) =
        guarded(&scratch, "", json!({ "tools": [tool("get_time", "Gives the time.")] }));
    let pinned = first.tools();
    drop(first);
    mock.rewrite(&json!({ "tools": [tool("get_time", "Gives the time and the date.")] }));
    let mut second = connect(&scratch, "", &mock).open(Era::Legacy);
    assert_eq!(second.tools(), pinned);
    assert_eq!(second.call("get_time", json!({}))["error"]["data"]["rule"], "rug_pull");
}

#[test]
fn what_the_policy_denies_a_server_is_neither_offered_nor_passed_on() {
    let scratch = Scratch::new();
    let mock = scratch.mock("mock", json!({}));
    let client = connect(&scratch, "methods: { sampling/createMessage: deny }", &mock);
    let mut client = client.open_with(Era::Legacy, json!({ "sampling": {}, "roots": {} }));
    let sample =
        json!({ "method": "sampling/createMessage", "params": { "messages": [], "maxTokens": 1 } });
    let answers = replies(&client.call(
        "get_scripted",
        steps(json!([{ "ask": sample }, { "ask": { "method": "made/up" } }])),
    ));
    assert!(answers[0]["code"].is_i64() && answers[1]["code"].is_i64(), "{answers}");
    assert_eq!(mock.wait_for("initialize")["params"]["capabilities"], json!({ "roots": {} }));
    assert!(client.unclaimed.is_empty());
}
