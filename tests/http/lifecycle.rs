//! Starting, reloading and stopping.

use rustix::process::Signal;

use crate::support::{
    Client, Era, Process, Scratch, TOKEN, is_alive, json, on_both_backends, refusal, text,
    wait_until,
};
use crate::{ALLOW_ALL, Served, last_message};

#[test]
fn a_second_gateway_on_the_port_is_an_error() {
    let scratch = Scratch::new();
    let served = Served::start(&scratch, &[]);
    let second =
        scratch.run(&["serve", "--listen", served.url.strip_prefix("http://").unwrap()]).expect(5);
    assert!(second.stderr.contains("is in use"), "{second:?}");
}

#[test]
fn sigterm_lets_calls_finish_and_leaves_no_process() {
    on_both_backends(|scratch| {
        let mock = scratch.mock("m", json!({}));
        let mut served = Served::one(scratch, &mock, &[]);
        let mut clients = Era::BOTH.map(|era| served.client("/mcp", era));
        clients[0].listen();
        clients[1].start(
            "subscriptions/listen",
            json!({ "notifications": { "toolsListChanged": true } }),
        );
        let ids = clients.each_mut().map(|client| {
            client.start_call("get_scripted", json!({ "steps": [{ "await": "go" }] }))
        });
        wait_until("both calls", || mock.calls().len() == 2);
        served.process.signal(Signal::TERM);
        wait_until("the drain", || served.process.stderr().contains("draining"));
        mock.release("go");
        for (client, id) in clients.iter_mut().zip(ids) {
            assert_eq!(text(&client.reply(&id)), "[]");
        }
        assert_eq!(served.process.wait(), Some(0));
        assert!(!mock.pids().into_iter().any(is_alive));
        scratch.run(&["audit", "verify"]).expect(0);
    });
}

#[test]
fn a_second_signal_answers_what_is_open() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({}));
    let mut served = Served::one(&scratch, &mock, &[]);
    let mut client = served.client("/mcp", Era::Legacy);
    let id = client.start_call("get_scripted", json!({ "steps": ["hang"] }));
    mock.wait_for("tools/call");
    served.process.signal(Signal::TERM);
    wait_until("the drain", || served.process.stderr().contains("draining"));
    served.process.signal(Signal::INT);
    assert_eq!(refusal(&client.reply(&id)), "UPSTREAM_UNAVAILABLE");
    assert_eq!(served.process.wait(), Some(0));
}

#[test]
fn a_reload_touches_only_what_changed_and_a_broken_file_nothing() {
    let scratch = Scratch::new();
    let [kept, removed, added] =
        ["kept", "removed", "added"].map(|name| scratch.mock(name, json!({})));
    let served = Served::config(
        &scratch,
        json!({ "servers": { "kept": kept.entry(), "removed": removed.entry() } }),
    );
    let mut client = served.client("/mcp", Era::Legacy);
    client.listen();
    client.tools();
    assert_eq!(text(&client.call("kept__get_count", json!({}))), "1");

    scratch.config(json!({ "servers": { "kept": kept.entry(), "added": added.entry() } }));
    client.expect("notifications/tools/list_changed");
    assert_eq!(text(&client.call("added__get_count", json!({}))), "1");
    wait_until("the removed server to end", || !is_alive(removed.pids()[0]));

    scratch.write("policy.yaml", "mode: sometimes");
    served.wait_for_metric("reload_error", 1.0);
    assert!(
        last_message(&mut served.get("/healthz"))["reload_error"]
            .as_str()
            .unwrap()
            .contains("policy.yaml")
    );
    assert_eq!(text(&client.call("kept__get_count", json!({}))), "2");
    assert_eq!(
        refusal(&client.call("kept__run_shell", json!({ "command": "ls" }))),
        "PERMISSION_DENIED"
    );
    scratch.policy(ALLOW_ALL);
    served.wait_for_metric("reload_error", 0.0);
    assert_eq!(served.metric(r#"calls_total{verdict="allow"}"#), 3.0);
}

#[test]
fn a_stdio_wrapper_survives_a_restart_of_its_gateway() {
    let scratch = Scratch::new();
    let (mock, policy) = (scratch.mock("m", json!({})), scratch.policy(ALLOW_ALL));
    let served = Served::one(&scratch, &mock, &[]);
    let mut wrapper = scratch.ravelin(&[
        "stdio",
        "--policy",
        &policy,
        "--bearer-env",
        "KEY",
        "--upstream",
        &served.at("/mcp"),
    ]);
    let mut client = Client::spawn(wrapper.env("KEY", TOKEN)).open(Era::Legacy);
    assert_eq!(text(&client.call("get_count", json!({}))), "1");

    let address = served.url.replace("http://", "");
    drop(served);
    let mut again = scratch.ravelin(&["serve", "--listen", &address, "--policy", &policy]);
    let restarted = Process::spawn(again.args(mock.server_args()).env("RAVELIN_TOKEN", TOKEN));
    restarted.listening_url();
    assert_eq!(text(&client.call("get_count", json!({}))), "1");
}
