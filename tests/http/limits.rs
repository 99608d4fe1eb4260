//! Each limit refuses with its name, and the gateway goes on.

use crate::support::{
    Client, Era, Scratch, TOKEN, Value, json, on_both_backends, refusal, text, wait_until,
};
use crate::{ALLOW_ALL, Served, call, last_message, scripted};

#[test]
fn the_message_limit_holds_to_the_byte_in_both_directions() {
    const LIMIT: usize = 400_000;
    on_both_backends(|scratch| {
        let policy = scratch.policy(&format!("{ALLOW_ALL}\nlimits: {{ message_bytes: {LIMIT} }}"));
        let mock = scratch.mock("m", json!({ "http": "stateful" }));
        let served = Served::one(scratch, &mock, &["--policy", &policy]);
        let mut client = served.client("/mcp", Era::Legacy);
        let sized = |bytes: usize| {
            let overhead = call(&client, "get_count", json!({ "pad": "" })).to_string().len();
            call(&client, "get_count", json!({ "pad": "a ".repeat(bytes)[..bytes - overhead] }))
        };
        assert_eq!(text(&last_message(&mut served.send("POST", &client, &sized(LIMIT), &[]))), "1");
        for bytes in [LIMIT + 1, 20 * LIMIT] {
            let mut refused = served.send("POST", &client, &sized(bytes), &[]);
            assert_eq!(
                (refused.status, refusal(&last_message(&mut refused))),
                (413, "RESOURCE_LIMIT")
            );
        }
        wait_until("its record", || {
            scratch.audit_lines().iter().any(|line| line.to_string().contains("RESOURCE_LIMIT"))
        });

        assert_eq!(
            text(&client.call("get_text", json!({ "bytes": LIMIT - 200 }))).len(),
            LIMIT - 200
        );
        let reply = client.call("get_text", json!({ "bytes": LIMIT }));
        assert_eq!(refusal(&reply), "RESOURCE_LIMIT", "{reply}");
        assert_eq!(text(&client.call("get_count", json!({}))), "2");
    });
}

#[test]
fn one_session_too_many_is_refused_until_another_ends() {
    let scratch = Scratch::new();
    let served = Served::one(&scratch, &scratch.mock("m", json!({})), &["--max-sessions", "2"]);
    let [first, _second] = [(); 2].map(|()| served.client("/mcp", Era::Legacy));
    let refused = Client::http(&served.at("/mcp"), TOKEN).request("initialize", json!({}));
    assert!(
        refusal(&refused) == "RESOURCE_LIMIT" && refused.to_string().contains("limits.sessions"),
        "{refused}"
    );
    served.send("DELETE", &first, &Value::Null, &[]);
    served.client("/mcp", Era::Legacy);
}

#[test]
fn one_connection_too_many_is_told_so() {
    let scratch = Scratch::new();
    let served = Served::start(&scratch, &["--max-connections", "2"]);
    let held = [served.connect(), served.connect()];
    let mut refused = served.get("/healthz");
    assert!(refused.status == 503 && refused.text().contains("limits.connections"));
    drop(held);
    wait_until("room", || served.get("/healthz").status == 200);
}

#[test]
fn a_client_that_stops_reading_holds_back_only_its_own_server() {
    let scratch = Scratch::new();
    let log = json!({ "method": "notifications/message", "params": { "level": "info", "data": "plain words ".repeat(8_000) } });
    let mock =
        scratch.mock("m", json!({ "calls": { "get_text": vec![json!({ "notify": log }); 150] } }));
    let served = Served::one(&scratch, &mock, &[]);
    let (slow, mut other) =
        (served.client("/mcp", Era::Legacy), served.client("/mcp", Era::Legacy));
    let mut unread = served.send("POST", &slow, &call(&slow, "get_text", json!({})), &[]);
    mock.rewrite(&json!({}));
    assert_eq!(text(&other.call("get_count", json!({}))), "1");
    assert_eq!(
        text(&last_message(&mut served.send(
            "POST",
            &other,
            &scripted(&other, json!([{ "sleep": 500 }])),
            &[]
        ))),
        "[]"
    );
    assert_eq!(served.metric("open_requests"), 1.0);
    assert_eq!(unread.messages().count(), 151);
}
