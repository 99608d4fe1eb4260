//! Files that change under a running gateway.

use crate::*;

#[test]
fn a_changed_policy_takes_effect_and_a_broken_one_does_not() {
    on_both_backends(|scratch| {
        let (mut client, mock) = guarded(scratch, "", json!({}));
        assert_eq!(client.tool_names().len(), 6);
        scratch.policy("capabilities: [{ tool: echo, decision: allow }, { decision: deny }]");
        client.expect("notifications/tools/list_changed");
        assert_eq!(client.tool_names(), ["echo"]);

        scratch.policy("capabilites: []");
        wait_until("the mistake to be logged", || {
            client.process().stderr().contains("capabilites")
        });
        wait_until("the mistake to show in status", || {
            scratch.run(&["status"]).stdout.contains("capabilites")
        });
        assert_eq!(client.tool_names(), ["echo"]);

        scratch.policy("");
        wait_until("the mended policy", || client.tool_names().len() == 6);
        wait_until("status to clear", || !scratch.run(&["status"]).stdout.contains("capabilites"));
        assert_eq!(mock.pids().len(), 1);
    });
}

#[test]
fn a_change_to_an_extended_file_takes_effect() {
    let scratch = Scratch::new();
    let base = scratch.policy("");
    let (mock, own) =
        (scratch.mock("mock", json!({})), scratch.write("own.yaml", format!("extends: {base}")));
    let mut client = scratch.stdio(&["--policy", &own], &mock).open(Era::Legacy);
    assert_works(&mut client);
    scratch.policy("capabilities: [{ tool: echo, decision: deny }]");
    wait_until("the denial", || client.call("echo", json!({})).get("error").is_some());
}

#[test]
fn a_changed_config_touches_only_the_servers_that_changed() {
    let scratch = Scratch::new();
    let [kept, changed, removed, added] =
        ["kept", "changed", "removed", "added"].map(|name| scratch.mock(name, json!({})));
    let servers =
        json!({ "kept": kept.entry(), "changed": changed.entry(), "removed": removed.entry() });
    let mut client = connect_many(&scratch, servers, &[]).open(Era::Legacy);
    client.tools();
    assert_eq!(text(&client.call("kept__get_count", json!({}))), "1");

    let servers = json!({ "kept": kept.entry(), "changed": with(changed.entry(), "env", json!({ "A": "b" })), "added": added.entry() });
    scratch.config(json!({ "policy": "policy.yaml", "servers": servers }));
    client.expect("notifications/tools/list_changed");
    wait_until("the new list", || client.tool_names().contains(&"added__echo".into()));
    assert!(!client.tool_names().contains(&"removed__echo".into()));
    text(&client.call("changed__echo", json!({})));
    assert_eq!(changed.starts()[1]["started"]["env"]["A"], "b");
    wait_until("the old processes to end", || {
        !is_alive(removed.pids()[0]) && !is_alive(changed.pids()[0])
    });

    scratch.write("config.yaml", "servres: {}");
    wait_until("the mistake to be logged", || client.process().stderr().contains("servres"));
    assert_eq!(text(&client.call("kept__get_count", json!({}))), "2");
}
