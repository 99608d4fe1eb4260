//! Event streams: their framing, resuming, cancelling, and who gets which message.

use std::io::copy;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use crate::support::http::request;
use crate::support::{
    Client, Era, Scratch, TOKEN, Value, json, on_both_backends, text, wait_until,
};
use crate::{Served, call, last_message, scripted, shared};

#[test]
fn a_prompt_answer_is_json_and_any_other_a_stream_that_is_kept_alive() {
    on_both_backends(|scratch| {
        let mock = scratch.mock("m", json!({ "http": "stateful" }));
        let served = Served::one(scratch, &mock, &["--keep-alive", "1"]);
        let client = served.client("/mcp", Era::Modern);
        let count = call(&client, "get_count", json!({}));
        wait_until("plain JSON", || {
            served.send("POST", &client, &count, &[]).header("content-type")
                == Some("application/json")
        });

        let mut preferred = served.send(
            "POST",
            &client,
            &count,
            &[("accept", "text/event-stream, application/json")],
        );
        assert_eq!(preferred.event().unwrap(), ":");
        assert!(last_message(&mut preferred).get("result").is_some());

        let mut stream = served.send(
            "POST",
            &client,
            &scripted(&client, json!([{ "progress": 1 }, { "await": "go" }])),
            &[],
        );
        assert_eq!(stream.header("x-accel-buffering"), Some("no"));
        assert_eq!(stream.event().unwrap(), ":");
        assert!(stream.messages().next().unwrap().contains("notifications/progress"));
        assert_eq!(stream.event().unwrap(), ":");
        mock.release("go");
        assert_eq!(text(&last_message(&mut stream)), "[]");
    });
}

/// A proxy for one connection, which it cuts when the gateway has been quiet for `cutoff`.
fn impatient_proxy(served: &Served, cutoff: Duration) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let gateway = TcpStream::connect(served.url.strip_prefix("http://").unwrap()).unwrap();
    gateway.set_read_timeout(Some(cutoff)).unwrap();
    thread::spawn(move || {
        let client = listener.accept().unwrap().0;
        thread::scope(|scope| {
            scope.spawn(|| copy(&mut &client, &mut &gateway));
            let _ = copy(&mut &gateway, &mut &client);
            let _ = client.shutdown(Shutdown::Both);
        });
    });
    url
}

#[test]
fn keep_alives_hold_a_stream_open_behind_a_proxy_that_cuts_idle_ones() {
    let is_answered = |keep_alive: &str| {
        let scratch = Scratch::new();
        let mock = scratch.mock("m", json!({}));
        let served = Served::one(&scratch, &mock, &["--keep-alive", keep_alive]);
        let client = served.client("/mcp", Era::Legacy);
        let slow = scripted(&client, json!([{ "progress": 1 }, { "sleep": 5000 }]));
        let url = impatient_proxy(&served, Duration::from_secs(3));
        let mut stream = request("POST", &url, &client.headers(&slow), slow.to_string());
        last_message(&mut stream).get("result").is_some()
    };
    thread::scope(|scope| {
        let without = scope.spawn(|| is_answered("600"));
        assert_eq!((is_answered("1"), without.join().unwrap()), (true, false));
    });
}

#[test]
fn a_legacy_call_outlives_its_connection_and_is_resumed() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({}));
    let served = Served::one(&scratch, &mock, &[]);
    let client = served.client("/mcp", Era::Legacy);
    let steps = json!([{ "progress": 1 }, { "progress": 2 }, { "await": "go" }, { "progress": 3 }]);
    let mut stream = served.send("POST", &client, &scripted(&client, steps), &[]);
    let first =
        std::iter::from_fn(|| stream.event()).find(|event| event.contains("progress")).unwrap();
    drop(stream);
    mock.release("go");

    let id = first.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    let mut resumed = served.send("GET", &client, &Value::Null, &[("last-event-id", id)]);
    let rest: Vec<Value> =
        resumed.messages().map(|message| serde_json::from_str(&message).unwrap()).collect();
    assert_eq!(
        rest.iter().map(|message| message["params"]["progress"].as_u64()).collect::<Vec<_>>(),
        [Some(2), Some(3), None]
    );
    assert_eq!((mock.calls().len(), mock.received("notifications/cancelled").len()), (1, 0));
}

#[test]
fn cancelling_reaches_the_server_under_the_id_that_it_saw() {
    for era in Era::BOTH {
        let scratch = Scratch::new();
        let mock = scratch.mock("m", json!({}));
        let served = Served::one(&scratch, &mock, &[]);
        let mut client = served.client("/mcp", era);
        let mut stream = served.send(
            "POST",
            &client,
            &scripted(&client, json!([{ "progress": 1 }, { "await": "go" }])),
            &[],
        );
        stream.messages().next().unwrap();
        if era == Era::Legacy {
            client.notify("notifications/cancelled", json!({ "requestId": 1 }));
            mock.release("go");
            assert_eq!(stream.messages().count(), 0);
        }
        drop(stream);
        assert_eq!(
            mock.wait_for("notifications/cancelled")["params"]["requestId"],
            mock.received("tools/call")[0]["id"]
        );
        served.wait_for_metric("open_requests", 0.0);
    }
}

#[test]
fn clients_of_a_shared_server_get_only_their_own_progress_and_questions() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({ "era": "legacy", "one_handshake": true }));
    let served = Served::config(&scratch, json!({ "servers": { "m": shared(&mock) } }));
    let open = || {
        Client::http(&served.at("/mcp/m"), TOKEN)
            .open_with(Era::Legacy, json!({ "elicitation": {} }))
    };
    let mut clients = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(open)).map(|opening| opening.join().unwrap())
    });
    for (n, client) in clients.iter_mut().enumerate() {
        client.listen();
        client.send(scripted(client, json!([{ "await": "go" }, { "progress": n }])));
    }
    wait_until("all calls", || mock.calls().len() == 6);
    mock.release("go");
    for (n, client) in clients.iter_mut().enumerate() {
        client.reply(&json!(1));
        assert_eq!(client.unclaimed.len(), 1);
        assert_eq!(
            client.expect("notifications/progress")["params"],
            json!({ "progressToken": "p", "progress": n })
        );
    }
    assert_eq!((mock.pids().len(), mock.received("initialize").len()), (1, 1));

    let question = json!({ "method": "elicitation/create", "params": { "message": "Colour?", "requestedSchema": { "type": "object", "properties": {} } } });
    let [asked, bystander, ..] = &mut clients;
    let id = asked.start_call("get_scripted", json!({ "steps": [{ "ask": question }] }));
    let question = asked.expect("elicitation/create");
    asked.answer(&question, json!({ "action": "decline" }));
    assert_eq!(text(&asked.reply(&id)), r#"[{"action":"decline"}]"#);
    bystander.call("get_count", json!({}));
    assert!(bystander.unclaimed.is_empty(), "{:?}", bystander.unclaimed);
}

#[test]
fn messages_outside_a_call_arrive_on_the_standing_stream_of_each_era() {
    for era in Era::BOTH {
        let scratch = Scratch::new();
        let mock = scratch.mock("m", json!({ "http": "stateful", "era": "legacy" }));
        let served = Served::one(&scratch, &mock, &[]);
        let mut client = served.client("/mcp", era);
        client.tools();
        if era == Era::Legacy {
            client.listen();
        } else {
            client.start(
                "subscriptions/listen",
                json!({ "notifications": { "toolsListChanged": true } }),
            );
            client.expect("notifications/subscriptions/acknowledged");
        }
        client.call(
            "get_scripted",
            json!({ "steps": [{ "broadcast": { "method": "notifications/tools/list_changed" } }] }),
        );
        client.expect("notifications/tools/list_changed");
    }
}

#[test]
fn events_from_an_http_server_are_judged_one_by_one() {
    let scratch = Scratch::new();
    let secret = ["ghp", "_", "k3J9xQ2mW8vL5nR7tY1bC4dF6gH0sZaE9pUo"].concat();
    let log = json!({ "method": "notifications/message", "params": { "level": "info", "data": format!("using {secret}") } });
    let mock = scratch.mock("m", json!({ "http": "stateful", "calls": { "get_count": [{ "notify": log }, { "await": "go" }] } }));
    let served = Served::one(&scratch, &mock, &[]);
    let mut client = served.client("/mcp", Era::Legacy);
    let id = client.start_call("get_count", json!({}));
    let logged = client.expect("notifications/message").to_string();
    assert!(logged.contains("using") && !logged.contains(&secret), "{logged}");
    mock.release("go");
    client.reply(&id);
    assert_eq!(served.metric(r#"verdicts_total{rule="secret_redaction",verdict="mask"}"#), 1.0);
}
