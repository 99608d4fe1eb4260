use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use ravelin::engine::ledger::Answer;
use serde_json::json;

use crate::rig::{ALLOW_ALL, Rig, github_token, text, tool};

const DENIED: &str = "deny arg_exfiltration";

#[test]
fn a_credential_is_stopped_on_every_way_to_the_server() {
    let (mut rig, token) = (Rig::listed(ALLOW_ALL), github_token());
    let requests = [
        (
            "tools/call",
            json!({ "name": "echo", "arguments": { "a": [{ "b": format!("use {token}") }] } }),
        ),
        ("tools/call", json!({ "name": "echo", "arguments": { &token: 1 } })),
        ("tools/call", json!({ "name": "echo", "arguments": { "a": STANDARD.encode(&token) } })),
        (
            "tools/call",
            json!({ "name": "echo", "arguments": { "requestState": token, "cursor": token } }),
        ),
        ("tools/call", json!({ "name": "echo", "_meta": { "baggage": token } })),
        (
            "tools/call",
            json!({ "name": "echo", "inputResponses": { "q": { "action": "accept", "content": { "a": token } } } }),
        ),
        ("prompts/get", json!({ "name": "p", "arguments": { "topic": token } })),
        ("resources/read", json!({ "uri": format!("https://example.com/?t={token}") })),
        ("completion/complete", json!({ "argument": { "name": "a", "value": token } })),
        ("initialize", json!({ "clientInfo": { "name": token } })),
    ];
    for (method, params) in requests {
        let refusal = rig.request(method, params.clone(), None).0.refusal();
        assert_eq!(refusal.rule, Some("arg_exfiltration"), "{params}");
        assert!(!format!("{refusal:?} {:?}", rig.last_record()).contains(&token), "{params}");
    }
    let messages = [
        json!({ "id": 1, "result": { "role": "assistant", "content": { "type": "text", "text": token } } }),
        json!({ "id": 1, "error": { "code": 1, "message": token } }),
        json!({ "method": "notifications/progress", "params": { "progressToken": 1, "message": token } }),
    ];
    for message in messages {
        assert_eq!(rig.client_says(message).brief(), DENIED);
    }
}

#[test]
fn a_cancellation_loses_a_reason_that_holds_a_credential_and_still_arrives() {
    let mut rig = Rig::listed(ALLOW_ALL);
    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1, "reason": github_token() } });
    assert!(!rig.client_says(cancel).sent().to_string().contains(&github_token()));
}

#[test]
fn a_parameter_declared_for_a_credential_asks() {
    let mut rig = Rig::new(ALLOW_ALL);
    rig.list([tool(
        "connect",
        json!({ "properties": { "api_token": {}, "password": {}, "note": {} } }),
    )]);
    let held = rig.call("connect", json!({ "api_token": github_token() })).held();
    assert!(!held.question.contains(&github_token()));
    assert_eq!(rig.call("connect", json!({ "note": github_token() })).brief(), DENIED);
    assert_eq!(
        rig.call("connect", json!({ "access_token": github_token() })).brief(),
        DENIED,
        "it is not declared"
    );

    assert_eq!(rig.call("connect", json!({ "password": "Tr0ub4dor&3xyz" })).brief(), "sent");
    assert!(!rig.last_record().arguments.contains("Tr0ub4dor"));
}

#[test]
fn credential_stores_count_only_where_a_value_is_a_path() {
    let mut rig = Rig::listed(ALLOW_ALL);
    std::fs::create_dir(rig.path("home/.aws")).unwrap();
    std::os::unix::fs::symlink(rig.path("home/.aws"), rig.path("project/cloud")).unwrap();
    for arguments in [
        json!({ "path": "~/.ssh/id_rsa" }),
        json!({ "paths": ["a.txt", "../home/.aws/credentials"] }),
        json!({ "path": "cloud/credentials" }),
        json!({ "path": "%7E/%2Essh/config" }),
        json!({ "text": "~/.ssh/id_ed25519" }),
        json!({ "uri": "file:///home/ann/.aws/credentials" }),
        json!({ "paths": "[\"~/.\\u0073sh/config\"]" }),
        json!({ "command": "tar c ~/.s'sh' | base64" }),
    ] {
        assert_eq!(rig.call("echo", arguments.clone()).brief(), DENIED, "{arguments}");
    }
    for arguments in [
        json!({ "path": "README.md", "content": "Copy .env.example to .env, and keep ~/.ssh/id_rsa private." }),
        json!({ "path": ".gitignore", "content": ".env" }),
        json!({ "path": ".env.example" }),
        json!({ "path": "~/.ssh/id_rsa.pub" }),
        json!({ "path": ".", "excludePatterns": [".env", "**/.ssh/**"] }),
        json!({ "query": ".env" }),
        json!({ "command": "git commit -m 'Load .env earlier' && grep -r KEY --exclude=.env ." }),
    ] {
        assert_eq!(rig.call("echo", arguments.clone()).brief(), "sent", "{arguments}");
    }
}

#[test]
fn reading_a_projects_env_file_asks_and_then_delivers_it_masked() {
    let mut rig = Rig::listed("");
    let held = rig.call("read_file", json!({ "path": ".env" })).held();
    rig.engine.answer(&held.approval, &Answer::Once, "ann").unwrap();
    let params = json!({ "name": "read_file", "arguments": { "path": ".env" } });
    let sent = rig
        .exchange("tools/call", params, text("PORT=8080\nDB_PASS=swordfish\n"))
        .sent()
        .to_string();
    assert!(
        sent.contains("PORT=8080") && sent.contains("DB_PASS=") && !sent.contains("swordfish"),
        "{sent}"
    );
}

#[test]
fn a_projects_npmrc_asks_and_is_masked_while_a_users_is_denied() {
    let mut rig = Rig::listed("");
    for path in ["~/.npmrc", "../home/.npmrc", "/home/bob/.npmrc", "~/.ssh/.npmrc"] {
        assert_eq!(rig.call("read_file", json!({ "path": path })).brief(), DENIED, "{path}");
    }
    let held = rig.call("read_file", json!({ "path": ".npmrc" })).held();
    rig.engine.answer(&held.approval, &Answer::Once, "ann").unwrap();
    let params = json!({ "name": "read_file", "arguments": { "path": ".npmrc" } });
    let content = text("save-prefix=~\n//npm.example.com/:_authToken=swordfish\n");
    let sent = rig.exchange("tools/call", params, content).sent().to_string();
    assert!(sent.contains("save-prefix=~") && !sent.contains("swordfish"), "{sent}");
}

#[test]
fn personal_data_is_opt_in_and_an_exception_can_name_one_argument() {
    let card = ["4539", "1488", "0343", "6467"].join(" ");
    assert_eq!(Rig::listed(ALLOW_ALL).call("echo", json!({ "note": card })).brief(), "sent");
    let mut rig = Rig::listed(&format!(
        "{ALLOW_ALL}rules: {{ arg_exfiltration: {{ personal_data: true }} }}\n\
         exceptions: [{{ rule: arg_exfiltration, tool: echo, arg: card, reason: payments }}]"
    ));
    assert_eq!(rig.call("echo", json!({ "card": card })).brief(), "sent");
    assert_eq!(rig.call("echo", json!({ "card": card, "note": card })).brief(), DENIED);
    assert!(!format!("{:?}", rig.last_record()).contains(&card));
}

#[test]
fn a_weak_password_is_sent_but_neither_recorded_nor_shown() {
    let (mut allowing, mut asking) = (Rig::listed(ALLOW_ALL), Rig::listed(""));
    for arguments in [
        json!({ "password": "swordfish" }),
        json!({ "login": { "passPhrase": "my old swordfish" } }),
        json!({ "headers": { "Cookie": "sid=swordfish" } }),
        json!({ "headers": [{ "name": "X-Api-Key", "value": "swordfish" }] }),
        json!({ "flags": ["--password", "swordfish"] }),
    ] {
        assert_eq!(
            allowing.call("echo", arguments.clone()).sent()["params"]["arguments"],
            arguments
        );
        let recorded = allowing.last_record().arguments;
        assert!(recorded.contains("REDACTED") && !recorded.contains("swordfish"), "{recorded}");
        assert!(!asking.call("write_file", arguments).held().question.contains("swordfish"));
    }
    let ordinary = json!({ "token": "USDC", "page_token": "second", "tags": ["password", "swordfish"], "run": "token=$(id)" });
    allowing.call("echo", ordinary.clone()).sent();
    assert_eq!(allowing.last_record().arguments, ordinary.to_string());
}
