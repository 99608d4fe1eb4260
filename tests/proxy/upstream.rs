//! `--upstream`: servers on Streamable HTTP.

use crate::*;

fn legacy(style: &str) -> Value {
    json!({ "http": style, "era": "legacy" })
}

#[test]
fn every_kind_of_server_gets_one_handshake_for_a_hundred_calls() {
    on_both_backends(|scratch| {
        for (n, script) in transports().into_iter().enumerate() {
            let mock = scratch.mock(&format!("mock{n}"), script);
            let mut client = connect(scratch, "", &mock).open(Era::Legacy);
            (1..=100).for_each(|count| {
                assert_eq!(text(&client.call("get_count", json!({}))), count.to_string())
            });
            assert_eq!(refusal(&client.call("run_shell", json!({}))), "PERMISSION_DENIED");
            assert_eq!((mock.received("initialize").len(), mock.calls().len()), (1, 100));
        }
    });
}

#[test]
fn each_event_is_passed_on_as_it_arrives() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", legacy("stateful"));
    let arguments = steps(json!([{ "progress": 1 }, { "await": "go" }]));
    let id = client.start(
        "tools/call",
        json!({ "name": "get_scripted", "arguments": arguments, "_meta": { "progressToken": 5 } }),
    );
    assert_eq!(client.expect("notifications/progress")["params"]["progressToken"], 5);
    mock.release("go");
    text(&client.reply(&id));
}

#[test]
fn the_general_stream_is_followed_and_the_session_ended() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", legacy("stateful"));
    let has_seen = |method| mock.log().iter().any(|event| event["http"] == method);
    wait_until("the general stream", || has_seen("GET"));
    client.call(
        "get_scripted",
        steps(json!([{ "broadcast": { "method": "notifications/prompts/list_changed" } }])),
    );
    client.expect("notifications/prompts/list_changed");
    client.hang_up();
    assert_eq!(client.process().wait(), Some(0));
    assert!(has_seen("DELETE"));
}

#[test]
fn an_expired_session_is_renewed_once_and_its_pins_checked_again() {
    let scratch = Scratch::new();
    let script = |description| {
        let tools = [
            tool("get_scripted", "Takes steps."),
            tool("echo", "Echoes."),
            tool("get_time", description),
        ];
        with(legacy("stateful"), "tools", tools)
    };
    let (mut client, mock) = guarded(&scratch, "", script("Gives the time."));
    client.call("get_scripted", steps(json!(["forget"])));
    mock.rewrite(&script("Gives the date."));
    assert_works(&mut client);
    assert_eq!(mock.received("initialize").len(), 2);
    assert_eq!(client.call("get_time", json!({}))["error"]["data"]["rule"], "rug_pull");
}

#[test]
fn an_http_error_fails_its_request_at_once_and_the_call_is_not_sent_again() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", legacy("stateful"));
    for status in [400, 500, 502] {
        assert!(
            client
                .call("get_scripted", steps(json!([{ "status": status }])))
                .get("error")
                .is_some()
        );
        assert_works(&mut client);
    }
    assert_eq!(mock.calls().iter().filter(|name| *name == "get_scripted").count(), 3);
}

#[test]
fn a_server_that_dies_in_a_call_fails_it_at_once() {
    let scratch = Scratch::new();
    let (mut client, _mock) = guarded(&scratch, "", legacy("stateful"));
    let reply = client.call("get_scripted", steps(json!([{ "exit": 1 }])));
    assert_eq!(
        (refusal(&reply), &reply["error"]["data"]["executed"]),
        ("UPSTREAM_UNAVAILABLE", &json!("unknown"))
    );
}

#[test]
fn a_wrapper_outlives_a_restart_of_serve() {
    let scratch = Scratch::new();
    let (mock, policy) = (scratch.mock("mock", json!({})), scratch.policy(""));
    let serve = |address: &str| {
        let mut command =
            scratch.ravelin(&["serve", "--listen", address, "--auth", "off", "--policy", &policy]);
        let process = Process::spawn(command.args(mock.server_args()));
        (process.listening_url(), process)
    };
    let (url, first) = serve("127.0.0.1:0");
    let wrapper = ["stdio", "--policy", &policy, "--upstream", &format!("{url}/mcp")];
    let mut client = Client::spawn(&mut scratch.ravelin(&wrapper)).open(Era::Legacy);
    assert_works(&mut client);
    drop(first);
    let _second = serve(url.trim_start_matches("http://"));
    assert_works(&mut client);
}
