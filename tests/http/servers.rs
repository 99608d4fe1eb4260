//! Servers that are slow, broken or gone, and what that costs their neighbours.

use crate::support::{
    Client, Era, Scratch, Value, json, on_both_backends, refusal, text, wait_until,
};
use crate::{Served, last_message};

#[test]
fn broken_and_slow_servers_cost_only_themselves() {
    let scratch = Scratch::new();
    let mocks: Vec<_> = (0..10).map(|n| scratch.mock(&format!("ok{n}"), json!({}))).collect();
    let mut servers: serde_json::Map<_, _> =
        mocks.iter().enumerate().map(|(n, mock)| (format!("ok{n}"), mock.entry())).collect();
    servers.insert(
        "hanging".into(),
        scratch.mock("hanging", json!({ "start_delay_ms": 600_000 })).entry(),
    );
    servers.insert("missing".into(), json!({ "command": "no-such-launcher" }));
    servers.insert("unset".into(), json!({ "url": "http://127.0.0.1/${NO_SUCH_VARIABLE}" }));
    let served = Served::config(&scratch, json!({ "servers": servers }));

    let mut client = served.client("/mcp", Era::Legacy);
    assert_eq!(text(&client.call("ok3__get_count", json!({}))), "1");
    assert_eq!(client.tool_names().iter().filter(|name| name.ends_with("__echo")).count(), 10);
    assert_eq!(refusal(&client.call("missing__echo", json!({}))), "UPSTREAM_UNAVAILABLE");

    let health = last_message(&mut served.get("/healthz"));
    let state = |name: &str| {
        health["servers"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["state"]
            .clone()
    };
    assert_eq!(
        ["ok0", "hanging", "missing", "unset"].map(state),
        ["ready", "starting", "failed", "failed"]
    );
    assert_eq!(health["status"], "degraded");
    assert_eq!(served.metric(r#"server_failed{server="missing"}"#), 1.0);
    wait_until("the causes in the log", || {
        ["no-such-launcher", "NO_SUCH_VARIABLE"]
            .iter()
            .all(|it| served.process.stderr().contains(it))
    });
}

#[test]
fn a_dead_server_fails_its_calls_and_restarts_with_the_same_environment() {
    on_both_backends(|scratch| {
        let mock = scratch.mock("m", json!({}));
        let (mut entry, mut other) = (mock.entry(), scratch.mock("other", json!({})).entry());
        (entry["env"], other["env"]) = (json!({ "OWN": "mine" }), json!({ "THEIRS": "not mine" }));
        let served = Served::config(scratch, json!({ "servers": { "m": entry, "other": other } }));
        let mut client = served.client("/mcp/m", Era::Legacy);
        let waiting = client.start_call("get_scripted", json!({ "steps": ["hang"] }));
        mock.wait_for("tools/call");
        for reply in [
            client.call("get_scripted", json!({ "steps": [{ "exit": 1 }] })),
            client.reply(&waiting),
        ] {
            assert_eq!(
                (refusal(&reply), &reply["error"]["data"]["executed"]),
                ("UPSTREAM_UNAVAILABLE", &json!("unknown"))
            );
        }
        wait_until("the restart", || client.call("get_count", json!({})).get("result").is_some());
        assert_eq!(mock.calls().iter().filter(|name| *name == "get_scripted").count(), 2);

        let [first, second] = <[Value; 2]>::try_from(mock.starts())
            .unwrap()
            .map(|start| start["started"]["env"].clone());
        assert_eq!(first, second);
        assert_eq!(
            first
                .as_object()
                .unwrap()
                .keys()
                .map(String::as_str)
                .collect::<std::collections::BTreeSet<_>>(),
            ["HOME", "OWN", "PATH"].into()
        );
    });
}

#[test]
fn a_forgotten_upstream_session_is_opened_again_once() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({ "http": "stateful", "era": "legacy" }));
    let served = Served::one(&scratch, &mock, &[]);
    let mut client = served.client("/mcp", Era::Legacy);
    (1..=100).for_each(|count| {
        assert_eq!(text(&client.call("get_count", json!({}))), count.to_string())
    });
    assert_eq!(mock.received("initialize").len(), 1);

    client.call("get_scripted", json!({ "steps": ["forget"] }));
    let ids = [(); 5].map(|()| client.start_call("get_count", json!({})));
    let mut counts = ids.map(|id| text(&client.reply(&id)).to_owned());
    counts.sort();
    assert_eq!(counts, ["1", "2", "3", "4", "5"]);
    assert_eq!((mock.received("initialize").len(), mock.received("tools/list").len()), (2, 2));
}

#[test]
fn an_http_failure_is_an_error_under_the_requests_own_id() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({ "http": "stateful", "era": "legacy" }));
    let served = Served::one(&scratch, &mock, &[]);
    let mut client = served.client("/mcp", Era::Legacy);
    for step in [json!({ "status": 400 }), json!({ "status": 500 }), json!({ "exit": 1 })] {
        assert!(client.call("get_scripted", json!({ "steps": [step] })).get("error").is_some());
    }
    assert_eq!(mock.calls().len(), 3);
}

#[test]
fn a_servers_ping_is_answered_while_a_call_is_open() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({ "http": "stateful", "era": "legacy" }));
    let served = Served::one(&scratch, &mock, &[]);
    let mut client = served.client("/mcp", Era::Modern);
    assert_eq!(
        text(&client.call("get_scripted", json!({ "steps": [{ "ask": { "method": "ping" } }] }))),
        "[{}]"
    );
}

#[test]
fn a_servers_ping_is_answered_while_a_call_waits_for_a_person() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({ "era": "legacy" }));
    let ann = json!({ "token": "ann-has-a-word-of-her-own-0123456789", "may_approve": true });
    let served = Served::config(
        &scratch,
        json!({ "servers": { "m": mock.entry() }, "clients": { "ann": ann } }),
    );
    let mut client = Client::http(&served.at("/mcp/m"), ann["token"].as_str().unwrap())
        .open_with(Era::Legacy, json!({ "elicitation": {} }));
    let held = client.start_call("write_file", json!({ "path": "a.txt", "content": "x" }));
    let question = client.expect("elicitation/create");
    // The client leaves the ping unanswered, as one does that is showing a dialog.
    let ping = json!({ "steps": [{ "ask": { "method": "ping" } }] });
    assert_eq!(text(&client.call("get_scripted", ping)), "[{}]");
    client.answer(&question, json!({ "action": "accept", "content": {} }));
    text(&client.reply(&held));
}

#[test]
fn a_call_does_not_wait_for_another_server_that_is_listing() {
    for era in Era::BOTH {
        let scratch = Scratch::new();
        let slow = scratch.mock("slow", json!({ "list_delay_ms": 600_000 }));
        let servers =
            json!({ "fast": scratch.mock("fast", json!({})).entry(), "slow": slow.entry() });
        let served = Served::config(&scratch, json!({ "servers": servers }));
        let mut client = served.client("/mcp", era);
        client.start_call("slow__get_count", json!({}));
        slow.wait_for("tools/list");
        assert_eq!(text(&client.call("fast__get_count", json!({}))), "1");
        assert!(client.unclaimed.is_empty() && slow.calls().is_empty(), "{:?}", client.unclaimed);
    }
}
