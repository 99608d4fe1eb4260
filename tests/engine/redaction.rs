use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use ravelin::policy::Rule;
use serde_json::{Value, json};

use crate::rig::{ALLOW_ALL, Rig, github_token, text};

#[test]
fn a_credential_is_masked_and_the_rest_delivered() {
    let (mut rig, token) = (Rig::listed(""), github_token());
    let ids = "run 0b9e3c52-7d41-4f6a-9c1e-52a8d7e4b6f0, commit 9fceb02d0ae598e95dc970b74767f19372d61af8, ticket OPS-4412";
    let sent = rig.result(text(&format!("{ids}, key {token}."))).sent();
    let delivered = sent["result"]["content"][0]["text"].as_str().unwrap();
    assert!(delivered.starts_with(ids) && !delivered.contains(&token), "{delivered}");
    assert_eq!(rig.last_record().findings[0].rule, Some(Rule::SecretRedaction));

    let ticket = rig.request("tools/call", json!({ "name": "read_file" }), None).1.unwrap();
    let error = rig
        .reply(&ticket, json!({ "error": { "code": 1, "message": format!("bad token {token}") } }));
    let log = rig.server_says(
        json!({ "method": "notifications/message", "params": { "data": { &token: token } } }),
    );
    assert!(!format!("{} {} {:?}", error.sent(), log.sent(), rig.records).contains(&token));
}

#[test]
fn text_and_structured_content_stay_alike() {
    let mut rig = Rig::listed("");
    let data = json!({ "user": "ann", "password": "Tr0ub4dor&3xyz", "keys": [github_token()] });
    let blocks = [data.to_string(), "Ann logs in with Tr0ub4dor&3xyz".to_owned()]
        .map(|text| json!({ "type": "text", "text": text }));
    let result =
        rig.result(json!({ "content": blocks, "structuredContent": data })).sent()["result"].take();
    assert!(
        !result.to_string().contains("Tr0ub4dor") && !result.to_string().contains(&github_token()),
        "{result}"
    );
    let copy: Value = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(copy, result["structuredContent"]);
}

#[test]
fn a_mask_that_would_break_the_output_schema_refuses_the_result() {
    let mut rig = Rig::new("");
    let schema =
        json!({ "properties": { "key": { "pattern": "^\\w+$" }, "note": { "type": "string" } } });
    rig.list([json!({ "name": "read_file", "inputSchema": {}, "outputSchema": schema })]);
    assert_eq!(
        rig.result(json!({ "structuredContent": { "note": github_token() } })).brief(),
        "sent"
    );
    assert_eq!(
        rig.result(json!({ "structuredContent": { "key": github_token() } })).brief(),
        "deny secret_redaction"
    );
}

#[test]
fn a_text_blob_is_masked_and_stays_base64() {
    let mut rig = Rig::listed("");
    let contents = json!({ "contents": [{ "uri": "a:b", "blob": STANDARD.encode(format!("key = {}\n", github_token())) }] });
    let sent = rig.exchange("resources/read", json!({ "uri": "a:b" }), contents).sent();
    let decoded = STANDARD.decode(sent["result"]["contents"][0]["blob"].as_str().unwrap()).unwrap();
    assert!(decoded.starts_with(b"key = [REDACTED"));
}

#[test]
fn paging_tokens_are_left_alone_and_may_come_back() {
    let (mut rig, token) = (Rig::listed(""), github_token());
    let page = json!({ "nextPageToken": token });
    let result = json!({ "content": [{ "type": "text", "text": page.to_string() }], "structuredContent": page, "requestState": token });
    assert_eq!(rig.result(result.clone()).sent()["result"], result);
    assert_eq!(rig.call("read_file", json!({ "page_token": token })).brief(), "sent");
    assert_eq!(rig.call("read_file", json!({ "note": token })).brief(), "deny arg_exfiltration");

    let listing = json!({ "resources": [], "nextCursor": token });
    assert_eq!(
        rig.exchange("resources/list", json!({ "cursor": token }), listing.clone()).sent()["result"],
        listing
    );
}

#[test]
fn a_call_that_carries_a_mask_is_refused_with_an_explanation() {
    let mut rig = Rig::listed(ALLOW_ALL);
    let read = rig.result(text(&format!("token = {}", github_token()))).sent();
    let refusal = rig
        .call("write_file", json!({ "content": read["result"]["content"][0]["text"] }))
        .refusal();
    assert_eq!(refusal.rule, Some("secret_redaction"));
    assert!(refusal.message.contains("overwrite"));
}
