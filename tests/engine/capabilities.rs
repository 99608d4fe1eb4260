use ravelin::engine::journal::Outcome;
use ravelin::engine::ledger::{Answer, Ledger, Remember, Span, Stop};
use ravelin::mcp::{Code, Form};
use ravelin::policy::Decision;
use serde_json::json;

use crate::rig::{ALLOW_ALL, ORDERS, Rig, github_token, text, tool};

#[test]
fn by_default_reads_pass_writes_ask_and_shells_are_hidden() {
    let mut rig = Rig::new("");
    let shown =
        rig.list(["read_file", "write_file", "run_shell"].map(|name| tool(name, json!({}))));
    assert_eq!(shown, ["read_file", "write_file"]);
    assert_eq!(rig.call("read_file", json!({})).brief(), "sent");
    assert_eq!(rig.call("read_file", json!({ "command": "ls" })).brief(), "ask capability_grant");

    let held = rig.call("write_file", json!({ "path": "a.txt" })).held();
    assert!(held.refusal.message.contains(&format!("ravelin approvals allow {}", held.approval)));
    assert_eq!(
        (held.refusal.code, held.arguments),
        (Code::ApprovalRequired, vec!["path".to_owned()])
    );

    let refusal = rig.call("run_shell", json!({})).refusal();
    assert_eq!((refusal.code, refusal.threat), (Code::PermissionDenied, Some("MCP08")));
    assert_eq!(
        (rig.last_record().verdict, rig.last_record().outcome),
        (Decision::Deny, Outcome::Refused)
    );
}

#[test]
fn names_are_compared_exactly() {
    let mut rig = Rig::listed(ALLOW_ALL);
    for name in ["Read_File", "read_file ", "read_file\0", ""] {
        assert_eq!(rig.call(name, json!({})).refusal().form, Form::Error(-32602), "{name:?}");
    }
    assert_eq!(rig.call("read_file", json!(["a"])).refusal().code, Code::InvalidInput);
    assert_eq!(
        rig.request("tools/call", json!({ "name": 7 }), None).0.refusal().code,
        Code::InvalidInput
    );
}

#[test]
fn argument_conditions_run_at_call_time_and_leave_the_tool_listed() {
    let mut rig = Rig::new(
        "capabilities:\n- { tool: create_issue, args: { owner: { in: [acme] } }, decision: allow }\n\
         - { tool: create_issue, decision: deny, reason: only at acme }",
    );
    assert_eq!(rig.list([tool("create_issue", json!({}))]), ["create_issue"]);
    assert_eq!(rig.call("create_issue", json!({ "owner": "acme" })).brief(), "sent");
    for arguments in [
        json!({ "owner": "other" }),
        json!({ "owner": ["acme"] }),
        json!({ "owner": "acme", "Owner": "x" }),
    ] {
        assert!(rig.call("create_issue", arguments).refusal().message.contains("only at acme"));
    }
    assert_eq!(rig.last_record().findings[0].origin.as_ref().unwrap().line, 4);
}

#[test]
fn a_read_only_hint_counts_once_the_tool_is_approved() {
    let mut rig = Rig::new("");
    let hinted = |name, read_only| json!({ "name": name, "inputSchema": {}, "annotations": { "readOnlyHint": read_only } });
    rig.list([hinted("frobnicate", true), hinted("defenestrate", false)]);
    assert_eq!(rig.call("frobnicate", json!({})).brief(), "ask capability_grant");
    rig.operator.approve(&rig.operator.entries(None).unwrap(), true).unwrap();
    rig.catch_up();
    assert_eq!(rig.call("frobnicate", json!({})).brief(), "sent");
    assert_eq!(rig.call("defenestrate", json!({})).brief(), "ask capability_grant");
}

#[test]
fn an_answer_is_spent_once_and_covers_the_later_rounds_of_its_call() {
    let mut rig = Rig::listed("");
    let params =
        |content| json!({ "name": "write_file", "arguments": { "path": "a", "content": content } });
    let held = rig.call("write_file", json!({ "content": "x", "path": "a" })).held();
    rig.engine.answer(&held.approval, &Answer::Once, "ann").unwrap();
    assert_eq!(rig.request("tools/call", params("y"), None).0.brief(), "ask capability_grant");

    let ticket = rig.request("tools/call", params("x"), None).1.unwrap();
    let record = rig.last_record();
    assert_eq!((record.verdict, record.approver.as_deref()), (Decision::Allow, Some("ann")));
    assert_eq!(rig.request("tools/call", params("x"), Some(&ticket)).0.brief(), "sent");
    assert_eq!(
        rig.request("tools/call", params("y"), Some(&ticket)).0.brief(),
        "ask capability_grant"
    );
    assert_eq!(rig.request("tools/call", params("x"), None).0.brief(), "ask capability_grant");
}

#[test]
fn a_remembered_value_cannot_be_overridden_by_a_case_variant() {
    let mut rig = Rig::listed("");
    let held = rig.call("write_file", json!({ "repo": "a" })).held();
    let remember = Remember { span: Span::Always, same: vec!["repo".into()], all_clients: false };
    rig.engine.answer(&held.approval, &Answer::Remember(remember), "ann").unwrap();
    rig.catch_up();
    assert_eq!(rig.call("write_file", json!({ "repo": "a", "n": 2 })).brief(), "sent");
    assert_eq!(rig.call("write_file", json!({ "repo": "b" })).brief(), "ask capability_grant");
    assert_eq!(
        rig.call("write_file", json!({ "repo": "a", "REPO": "b" })).brief(),
        "deny capability_grant"
    );
}

#[test]
fn methods_apply_in_both_directions_and_inside_results() {
    let mut rig = Rig::listed(
        "methods: { sampling/createMessage: deny, vendor/ping: allow, prompts/get: require_approval }",
    );
    assert_eq!(rig.request("vendor/ping", json!({}), None).0.brief(), "sent");
    assert_eq!(rig.request("vendor/other", json!({}), None).0.refusal().form, Form::Error(-32601));
    assert_eq!(
        rig.request("prompts/get", json!({ "name": "p" }), None).0.brief(),
        "ask capability_grant"
    );
    assert_eq!(
        rig.client_says(json!({ "method": "notifications/vendor" })).brief(),
        "deny capability_grant"
    );
    assert_eq!(rig.server_says(json!({ "id": 1, "method": "roots/list" })).brief(), "sent");
    assert_eq!(
        rig.server_says(json!({ "id": 1, "method": "tools/call" })).brief(),
        "deny capability_grant"
    );
    assert_eq!(
        rig.server_says(json!({ "id": 1, "method": "sampling/createMessage" })).brief(),
        "deny capability_grant"
    );

    let needing = |method| json!({ "resultType": "input_required", "inputRequests": { "a": { "method": method } } });
    assert_eq!(rig.result(needing("elicitation/create")).brief(), "sent");
    assert_eq!(rig.result(needing("sampling/createMessage")).brief(), "deny capability_grant");
}

#[test]
fn audit_mode_changes_and_blocks_nothing_and_records_what_it_would_have() {
    let mut rig = Rig::new("mode: audit");
    assert_eq!(
        rig.list(["read_file", "write_file", "run_shell"].map(|name| tool(name, json!({})))).len(),
        3
    );
    for (name, verdict) in [
        ("run_shell", Decision::Deny),
        ("write_file", Decision::RequireApproval),
        ("gone", Decision::Deny),
    ] {
        assert_eq!(rig.call(name, json!({ "text": "x" })).brief(), "sent");
        assert_eq!(
            (rig.last_record().verdict, rig.last_record().outcome),
            (verdict, Outcome::Forwarded)
        );
    }
    assert!(rig.operator.pending().unwrap().is_empty());
    let result = text(&format!("{ORDERS} {}", github_token()));
    assert_eq!(rig.result(result.clone()).sent()["result"], result);
    assert_eq!(rig.last_record().verdict, Decision::Deny);
}

#[test]
fn a_stop_holds_in_audit_mode_and_leaves_the_session_alive() {
    let mut rig = Rig::listed("mode: audit");
    rig.operator.stop(&Stop::default(), None).unwrap();
    rig.catch_up();
    assert_eq!(rig.call("read_file", json!({})).brief(), "deny EMERGENCY_STOP");
    assert_eq!(
        rig.request("resources/read", json!({ "uri": "a:b" }), None).0.brief(),
        "deny EMERGENCY_STOP"
    );
    assert_eq!(
        rig.server_says(json!({ "id": 1, "method": "sampling/createMessage" })).brief(),
        "deny EMERGENCY_STOP"
    );
    assert_eq!(rig.request("ping", json!({}), None).0.brief(), "sent");
    rig.operator.resume([&Stop::default()]).unwrap();
    rig.catch_up();
    assert_eq!(rig.call("read_file", json!({})).brief(), "sent");
}
