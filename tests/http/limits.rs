//! Each limit refuses with its name, and the gateway goes on.

use std::io::Write;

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
fn the_message_limit_holds_for_a_child_a_modern_client_and_a_body_of_unknown_length() {
    const LIMIT: usize = 50_000;
    let scratch = Scratch::new();
    let policy = scratch.policy(&format!("limits: {{ message_bytes: {LIMIT} }}"));
    let served = Served::one(&scratch, &scratch.mock("m", json!({})), &["--policy", &policy]);
    let mut client = served.client("/mcp", Era::Modern);
    let count = call(&client, "get_count", json!({}));
    let chunked = |bytes: usize| {
        let (mut wire, body) = (served.connect(), format!("{:bytes$}", count.to_string()));
        let rest = format!("transfer-encoding: chunked\r\n\r\n{bytes:x}\r\n{body}\r\n0\r\n\r\n");
        wire.send("/mcp", &client.headers(&count), &rest);
        wire.answer()
    };
    assert_eq!(text(&chunked(LIMIT)), "1");
    assert_eq!(refusal(&chunked(LIMIT + 1)), "RESOURCE_LIMIT");

    text(&client.call("get_text", json!({ "bytes": LIMIT - 200 })));
    assert_eq!(refusal(&client.call("get_text", json!({ "bytes": LIMIT }))), "RESOURCE_LIMIT");
    assert_eq!(text(&client.call("get_count", json!({}))), "2");
}

#[test]
#[cfg(target_os = "linux")]
fn an_endless_body_is_refused_before_it_ends() {
    let scratch = Scratch::new();
    let policy = scratch.policy("limits: { message_bytes: 64KiB }");
    let served = Served::one(&scratch, &scratch.mock("m", json!({})), &["--policy", &policy]);
    let mut client = served.client("/mcp", Era::Legacy);
    assert_eq!(text(&client.call("get_count", json!({}))), "1");
    served.process.cap_memory(32);
    for path in ["/mcp", "/v1/evaluate"] {
        let mut wire = served.connect();
        wire.send(path, &client.headers(&Value::Null), "transfer-encoding: chunked\r\n\r\n");
        let (mut sender, chunk) =
            (wire.0.get_ref().try_clone().unwrap(), format!("1000\r\n{:4096}\r\n", ""));
        std::thread::spawn(move || while sender.write_all(chunk.as_bytes()).is_ok() {});
        assert!(wire.answer().to_string().contains("RESOURCE_LIMIT"), "{path}");
        let _ = wire.0.get_ref().shutdown(std::net::Shutdown::Both);
    }
    assert_eq!(text(&client.call("get_count", json!({}))), "2");
}

#[test]
fn large_bodies_beyond_sixteen_wait_unread_while_small_ones_are_answered() {
    for path in ["/mcp", "/v1/evaluate"] {
        let scratch = Scratch::new();
        let (process, url) = scratch.serve(&["--workers", "1", "--policy", &scratch.policy("")]);
        let served = Served { process, url };
        let headers = Client::http("", TOKEN).headers(&Value::Null);
        // The listener asks for a body when it starts to read it.
        let offer = |bytes: usize| {
            let mut wire = served.connect();
            wire.send(
                path,
                &headers,
                &format!("content-length: {bytes}\r\nexpect: 100-continue\r\n\r\n"),
            );
            wire
        };
        let mut read: Vec<_> = (0..16).map(|_| offer(1 << 20)).collect();
        read.iter_mut().for_each(|wire| assert!(wire.line().contains("100")));
        let mut waiting = offer(1 << 20);
        assert!(offer(1000).line().contains("100"));

        waiting.0.get_ref().set_nonblocking(true).unwrap();
        assert!(waiting.0.get_ref().peek(&mut [0]).is_err(), "{path}");
        waiting.0.get_ref().set_nonblocking(false).unwrap();
        read.pop();
        assert!(waiting.line().contains("100"));
    }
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
