//! Sessions and requests in both eras, whichever worker they arrive on.

use std::thread;

use crate::support::{
    Client, Era, Scratch, TOKEN, Value, is_alive, json, on_both_backends, text, wait_until,
};
use crate::{Served, call, last_message, scripted};

#[test]
fn every_era_works_with_every_kind_of_server() {
    let scratch = Scratch::new();
    let transports = [
        json!({}),
        json!({ "http": "stateful" }),
        json!({ "http": "stateless" }),
        json!({ "http": "stateful", "json": true }),
    ];
    let mut servers = serde_json::Map::new();
    let mut mocks = Vec::new();
    for (era, mut script) in ["legacy", "modern", "dual"]
        .into_iter()
        .flat_map(|era| transports.clone().map(|script| (era, script)))
    {
        script["era"] = era.into();
        let name = format!("{era}{}", mocks.len());
        mocks.push(scratch.mock(&name, script));
        servers.insert(name, mocks.last().unwrap().entry());
    }
    let served = Served::config(&scratch, json!({ "servers": servers }));
    for era in Era::BOTH {
        let mut merged = served.client("/mcp", era);
        for name in servers.keys() {
            let mut client = served.client(&format!("/mcp/{name}"), era);
            assert!(client.tool_names().contains(&"echo".into()), "{era:?} to {name}");
            assert_eq!(text(&client.call("echo", json!({ "text": name }))), name);
            assert_eq!(text(&merged.call(&format!("{name}__echo"), json!({ "text": name }))), name);
        }
    }
}

#[test]
fn a_session_has_its_own_process_until_it_is_deleted() {
    on_both_backends(|scratch| {
        let mock = scratch.mock("m", json!({}));
        let served = Served::one(scratch, &mock, &[]);
        let (mut first, mut second) =
            (served.client("/mcp", Era::Legacy), served.client("/mcp", Era::Legacy));
        for count in ["1", "2", "3"] {
            assert_eq!(text(&first.call("get_count", json!({}))), count);
        }
        assert_eq!(text(&second.call("get_count", json!({}))), "1");
        assert_eq!(mock.received("initialize").len(), 2);

        let mut stream = served.send("GET", &first, &Value::Null, &[]);
        assert_eq!(served.send("DELETE", &first, &Value::Null, &[]).status, 200);
        assert_eq!(stream.messages().count(), 0);
        wait_until("its process to end", || !is_alive(mock.pids()[0]));
        let mut gone = served.send("POST", &first, &call(&first, "get_count", json!({})), &[]);
        assert_eq!((gone.status, &last_message(&mut gone)["id"]), (404, &json!(1)));
        assert_eq!(text(&second.call("get_count", json!({}))), "2");
    });
}

#[test]
fn misplaced_requests_get_the_status_of_their_era() {
    let scratch = Scratch::new();
    let served = Served::one(&scratch, &scratch.mock("m", json!({})), &[]);
    let (legacy, modern) = (served.client("/mcp", Era::Legacy), served.client("/mcp", Era::Modern));
    let (old, new) = (call(&legacy, "get_count", json!({})), call(&modern, "get_count", json!({})));
    let unknown = modern.compose(1.into(), "no/such", json!({}));
    let mut future = new.clone();
    future["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2099-01-01".into();
    for (method, client, message, change, status, code) in [
        ("POST", &legacy, &old, ("mcp-session-id", ""), 400, -32600),
        ("POST", &legacy, &old, ("mcp-session-id", "made-up"), 404, -32600),
        ("POST", &legacy, &old, ("mcp-protocol-version", "1999-01-01"), 400, -32600),
        ("GET", &legacy, &Value::Null, ("last-event-id", "99-99"), 400, -32600),
        ("PUT", &legacy, &old, ("", ""), 405, -32600),
        ("GET", &modern, &Value::Null, ("", ""), 405, -32600),
        ("DELETE", &modern, &Value::Null, ("", ""), 405, -32600),
        ("POST", &modern, &new, ("mcp-name", "echo"), 400, -32020),
        ("POST", &modern, &new, ("mcp-protocol-version", ""), 400, -32020),
        ("POST", &modern, &future, ("mcp-protocol-version", "2099-01-01"), 400, -32022),
        ("POST", &modern, &unknown, ("", ""), 404, -32601),
    ] {
        let mut response = served.send(method, client, message, &[change]);
        let error = last_message(&mut response);
        assert_eq!(
            (response.status, &error["error"]["code"]),
            (status, &json!(code)),
            "{method} {change:?}: {error}"
        );
    }
    let mut ignored = served.send("POST", &modern, &new, &[("mcp-session-id", "made-up")]);
    assert_eq!(text(&last_message(&mut ignored)), "1");
}

#[test]
fn one_connection_serves_the_sessions_of_all_workers() {
    on_both_backends(|scratch| {
        let served = Served::one(scratch, &scratch.mock("m", json!({})), &[]);
        let clients = [(); 4].map(|()| served.client("/mcp", Era::Legacy));
        let owners: std::collections::BTreeSet<_> =
            clients.iter().map(|client| &client.session().unwrap()[..4]).collect();
        assert_eq!(owners.len(), 2);
        let mut wire = served.connect();
        for (count, client) in ["1", "2"]
            .into_iter()
            .flat_map(|count| clients.iter().map(move |client| (count, client)))
        {
            wire.post("/mcp", &client.headers(&Value::Null), &call(client, "get_count", json!({})));
            assert_eq!(text(&wire.answer()), count);
            wire.post(
                "/mcp",
                &client.headers(&Value::Null),
                &scripted(client, json!([{ "progress": 1 }])),
            );
            assert_eq!(text(&wire.answer()), "[]");
        }
    });
}

#[test]
fn simultaneous_requests_with_one_id_each_get_their_own_answer_from_one_process() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({ "start_delay_ms": 100 }));
    let served = Served::one(&scratch, &mock, &[]);
    let ask = |n: usize| {
        let mut client = Client::http(&served.at("/mcp"), TOKEN).open(Era::Modern);
        let id = if n.is_multiple_of(2) { json!(1) } else { json!("1") };
        let params = json!({ "name": "echo", "arguments": { "text": n.to_string() } });
        client.send(client.compose(id.clone(), "tools/call", params));
        assert_eq!(text(&client.reply(&id)), n.to_string());
    };
    thread::scope(|scope| (0..50).for_each(|n| drop(scope.spawn(move || ask(n)))));
    assert_eq!(mock.pids().len(), 1);

    let client = served.client("/mcp", Era::Legacy);
    let slow = |answer| {
        scripted(
            &client,
            json!([{ "progress": 1 }, { "await": "go" }, { "result": { "content": [], "n": answer } }]),
        )
    };
    let responses = [1, 2].map(|answer| served.send("POST", &client, &slow(answer), &[]));
    mock.release("go");
    assert_eq!(
        responses.map(|mut response| last_message(&mut response)["result"]["n"].clone()),
        [1, 2]
    );
}

#[test]
fn abandoned_sessions_expire_but_one_with_a_call_does_not() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({}));
    let served = Served::config(
        &scratch,
        json!({ "servers": { "m": crate::shared(&mock) }, "limits": { "session_idle_s": 2 } }),
    );
    let mut busy = served.client("/mcp/m", Era::Legacy);
    let id = busy.start_call("get_scripted", json!({ "steps": [{ "await": "go" }] }));
    let (mut wire, hello) =
        (served.connect(), json!({ "protocolVersion": "2025-11-25", "capabilities": {} }));
    let stranger = Client::http("", TOKEN);
    for _ in 0..500 {
        wire.post(
            "/mcp/m",
            &stranger.headers(&Value::Null),
            &stranger.compose(1.into(), "initialize", hello.clone()),
        );
        assert!(wire.answer().get("result").is_some());
    }
    served.wait_for_metric("sessions", 1.0);
    mock.release("go");
    assert_eq!(text(&busy.reply(&id)), "[]");
    served.wait_for_metric("sessions", 0.0);
}

#[test]
fn a_session_whose_id_never_reached_its_client_ends_at_once() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({ "start_delay_ms": 600_000 }));
    let served = Served::one(&scratch, &mock, &[]);
    let (mut wire, stranger) = (served.connect(), Client::http("", TOKEN));
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {} });
    wire.post(
        "/mcp",
        &stranger.headers(&Value::Null),
        &stranger.compose(1.into(), "initialize", hello),
    );
    served.wait_for_metric("sessions", 1.0);
    drop(wire);
    served.wait_for_metric("sessions", 0.0);
}
