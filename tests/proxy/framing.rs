//! Noise, malformed messages and sizes.

use crate::*;

#[test]
fn a_servers_noise_is_logged_and_never_answered() {
    on_both_backends(|scratch| {
        let script = json!({ "banner": "Starting up\n", "junk": "{\"read\": \"a line\"}" });
        let (mut client, mock) = guarded(scratch, "", script);
        let reply = client
            .call("get_scripted", steps(json!([{ "print": "halfway there" }, { "print": "" }])));
        assert_eq!(text(&reply), "[]");
        client.hang_up();
        client.process().wait();
        let log = client.process().stderr();
        assert!(log.contains("Starting up") && log.contains("halfway there"), "{log}");
        assert!(client.unclaimed.is_empty());
        assert!(mock.lines().iter().all(|line| line.contains("\"method\"")), "{:?}", mock.lines());
    });
}

#[test]
fn a_mark_and_line_ends_around_a_message_are_stripped() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(
        &scratch,
        "",
        json!({ "calls": { "get_count": [{ "print": "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{\"content\":[]}}\r" }, "hang"] } }),
    );
    client.send_raw("\r\n\u{feff}{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"get_count\"}}\r");
    assert_eq!(client.reply(&json!(1))["result"], json!({ "content": [] }));
    assert!(mock.lines().iter().all(|line| line.starts_with('{') && line.ends_with('}')));
}

#[test]
fn what_cannot_be_parsed_is_answered_and_not_forwarded() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", json!({}));
    let call = |arguments: &[u8]| {
        [br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":"#, arguments, b"}}"].concat()
    };
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(500), "]".repeat(500));
    let broken: [&[u8]; 6] = [
        br#"{"a":{"b":1,"b":2}}"#,
        br#"{"a":NaN}"#,
        b"{\"a\":\"\xff\"}",
        br#"{"a":"\ud800"}"#,
        b"{",
        deep.as_bytes(),
    ];
    for arguments in broken {
        client.send_raw(call(arguments));
        assert!(client.reply(&json!(1)).get("error").is_some());
    }
    client.send_raw([b"[", &call(b"{}")[..], b"]"].concat());
    client.receive(|message| message.get("error").is_some() || message[0].get("error").is_some());
    assert_works(&mut client);
    assert_eq!(mock.calls().len(), 1);
}

#[test]
fn a_rejected_reply_fails_its_request_at_once() {
    let scratch = Scratch::new();
    let twice = r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[],"content":[]}}"#;
    let (mut client, _mock) = guarded(&scratch, "", json!({}));
    for reply in [twice, r#"{"jsonrpc":"2.0","id":$ID}"#] {
        let failed = client.call("get_scripted", steps(json!([{ "print": reply }, "hang"])));
        assert_eq!(failed["error"]["data"]["executed"], "yes");
    }
    assert_works(&mut client);
}

#[test]
fn a_retyped_or_repeated_reply_goes_nowhere() {
    let scratch = Scratch::new();
    let reply = |id, word| json!({ "print": format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"word":"{word}"}}}}"#) });
    let script = json!({ "calls": { "get_count": [reply("\"$ID\"", "retyped"), reply("$ID", "first"), reply("$ID", "second")] } });
    let (mut client, _mock) = guarded(&scratch, "", script);
    assert_eq!(client.call("get_count", json!({}))["result"]["word"], "first");
    assert_works(&mut client);
    assert!(client.unclaimed.is_empty(), "{:?}", client.unclaimed);
}

#[test]
fn ten_megabytes_pass() {
    on_both_backends(|scratch| {
        let (mut client, _mock) = guarded(scratch, "", json!({}));
        assert_eq!(
            text(&client.call("get_text", json!({ "bytes": 10_000_000 }))).len(),
            10_000_000
        );
    });
}

#[test]
fn the_size_limit_holds_on_every_transport_in_both_directions() {
    const LIMIT: usize = 100_000;
    let padded = |head: &str, size: usize, tail: &str| {
        format!("{head}{}{tail}", " ".repeat(size - head.len() - tail.len()))
    };
    for script in transports() {
        let scratch = Scratch::new();
        let (mut client, _mock) =
            guarded(&scratch, &format!("limits: {{ message_bytes: {LIMIT} }}"), script);
        let request = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_count","arguments":{"pad":""#;
        client.send_raw(padded(request, LIMIT, r#""}}}"#));
        assert_eq!(text(&client.reply(&json!(1))), "1");
        client.send_raw(padded(request, LIMIT + 1, r#""}}}"#));
        assert_eq!(refusal(&client.reply(&json!(1))), "RESOURCE_LIMIT");
        // The mock's envelope takes less than 100 bytes.
        text(&client.call("get_text", json!({ "bytes": LIMIT - 100 })));
        let refused = client.call("get_text", json!({ "bytes": LIMIT }));
        assert_eq!(refusal(&refused), "RESOURCE_LIMIT", "{refused}");
        assert_works(&mut client);
    }
}

#[test]
fn a_servers_malformed_request_is_answered_and_a_log_line_that_resembles_one_is_not() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", json!({ "era": "legacy" }));
    let lines = [
        r#"{"id":"log","method":tools/call}"#,
        r#"{"jsonrpc":"2.0","id":"twice","method":"roots/list","params":{"a":1,"a":2}}"#,
        r#"{"jsonrpc":"1.0","id":"old","method":"ping"}"#,
    ];
    client.call("get_scripted", steps(lines.map(|line| json!({ "print": line })).into()));
    assert_works(&mut client);
    let received = mock.lines().into_iter().map(|line| line.parse::<Value>().unwrap());
    let answers: Vec<_> = received
        .filter(|message| message.get("method").is_none())
        .map(|answer| json!([answer["id"], answer["error"]["code"]]))
        .collect();
    assert_eq!(answers, [json!(["twice", -32600]), json!(["old", -32600])]);
    assert!(client.unclaimed.is_empty(), "{:?}", client.unclaimed);
}

#[test]
fn silence_ends_in_an_error_and_one_request_too_many_is_refused() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "limits: { open_requests: 2 }", json!({}));
    assert_works(&mut client);
    let open =
        [(); 2].map(|()| client.start_call("get_scripted", steps(json!([{ "await": "go" }]))));
    assert_eq!(refusal(&client.call("echo", json!({}))), "RESOURCE_LIMIT");
    mock.release("go");
    open.iter().for_each(|id| assert_eq!(text(&client.reply(id)), "[]"));

    let mut client = connect(&scratch, "limits: { request_timeout_s: 2 }", &mock).open(Era::Legacy);
    assert_eq!(
        client.call("get_scripted", steps(json!(["hang"])))["error"]["data"]["executed"],
        "unknown"
    );
}

#[test]
fn a_cancellation_gets_through_when_no_request_can() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "limits: { open_requests: 1 }", json!({}));
    let id = client.start_call("get_scripted", steps(json!(["hang"])));
    let seen = mock.wait_for("tools/call");
    assert_eq!(refusal(&client.call("echo", json!({}))), "RESOURCE_LIMIT");
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    assert_eq!(mock.wait_for("notifications/cancelled")["params"]["requestId"], seen["id"]);
    assert_works(&mut client);
}
