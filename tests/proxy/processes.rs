//! The life of a child.

use rustix::process::Signal;

use crate::*;

/// A shell that starts a launcher that starts a worker, which outlives SIGTERM and the end of input.
fn assert_tree_ends(end: impl Fn(&mut Client)) {
    on_both_backends(|scratch| {
        let mock = scratch.mock("mock", json!({ "stubborn": true }));
        let pids = scratch.path("pids");
        let level = scratch.write("level.sh", format!("echo $$ >>'{pids}'\n\"$@\"\ntrue\n"));
        let tree = ["--", "sh", &level, "sh", &level, &Mock::program(), &mock.script];
        let mut client =
            Client::spawn(scratch.ravelin(&["stdio", "--policy", &scratch.policy("")]).args(tree))
                .open(Era::Legacy);
        let shells = std::fs::read_to_string(&pids).unwrap();
        let tree: Vec<u32> =
            shells.lines().map(|pid| pid.parse().unwrap()).chain(mock.pids()).collect();
        assert_eq!(tree.iter().filter(|pid| is_alive(**pid)).count(), 3);
        end(&mut client);
        client.process().wait();
        wait_until("the tree to end", || !tree.iter().any(|pid| is_alive(*pid)));
    });
}

#[test]
fn the_whole_tree_ends_when_the_client_hangs_up() {
    assert_tree_ends(Client::hang_up);
}

#[test]
fn the_whole_tree_ends_on_sigterm() {
    assert_tree_ends(|client| client.process().signal(Signal::TERM));
}

#[test]
fn the_whole_tree_ends_when_the_gateway_is_killed() {
    assert_tree_ends(|client| client.process().signal(Signal::KILL));
}

#[test]
fn closing_stdin_lets_open_replies_through() {
    on_both_backends(|scratch| {
        let (mut client, _mock) = guarded(scratch, "", json!({}));
        let id = client.start_call("get_scripted", steps(json!([{ "sleep": 200 }])));
        client.hang_up();
        assert_eq!(text(&client.reply(&id)), "[]");
        assert_eq!(client.process().wait(), Some(0));
    });
}

#[test]
fn a_crash_answers_every_open_request_and_becomes_the_exit_status() {
    on_both_backends(|scratch| {
        let (mut client, _mock) = guarded(scratch, "", json!({}));
        let ids = [json!(["hang"]), json!([{ "exit": 7 }])]
            .map(|it| client.start_call("get_scripted", steps(it)));
        for reply in ids.map(|id| client.reply(&id)) {
            assert_eq!(
                (refusal(&reply), &reply["error"]["data"]["executed"]),
                ("UPSTREAM_UNAVAILABLE", &json!("unknown"))
            );
        }
        assert_eq!(client.process().wait(), Some(7));
    });
}

#[test]
fn a_flood_on_stderr_blocks_nothing_and_only_a_part_is_kept() {
    on_both_backends(|scratch| {
        let (mut client, _mock) = guarded(scratch, "", json!({}));
        assert_eq!(
            text(&client.call("get_scripted", steps(json!([{ "stderr": 10_000_000 }])))),
            "[]"
        );
        client.hang_up();
        client.process().wait();
        let log = client.process().stderr();
        assert!(log.contains("xxxxxxxx") && log.len() < 1_000_000, "{} bytes", log.len());
    });
}

#[test]
fn a_missing_program_is_named_with_the_path_that_was_searched() {
    let scratch = Scratch::new();
    let mut client =
        Client::spawn(scratch.ravelin(&["stdio", "--", "no-such-server"]).env("PATH", "/one:/two"));
    assert_eq!(client.process().wait(), Some(5));
    let log = client.process().stderr();
    assert!(log.contains("no-such-server") && log.contains("/one:/two"), "{log}");
}

#[test]
fn a_wrapped_child_inherits_all_but_the_gateways_secrets() {
    let scratch = Scratch::new();
    let mock = scratch.mock("mock", json!({}));
    let mut command = scratch.ravelin(&["stdio", "--policy", &scratch.policy("")]);
    command.envs([("SET_BY_CLIENT", "yes"), ("RAVELIN_TOKEN", "a"), ("RAVELIN_ADMIN_TOKEN", "b")]);
    let _client = Client::spawn(command.args(mock.server_args())).open(Era::Legacy);
    let env = &mock.starts()[0]["started"]["env"];
    assert!(env["SET_BY_CLIENT"] == "yes" && !env.to_string().contains("_TOKEN"), "{env}");
}

#[test]
#[cfg(target_os = "linux")]
fn calls_that_are_dropped_midway_leave_nothing_behind() {
    on_both_backends(|scratch| {
        let (mut client, mock) = guarded(
            scratch,
            "rules: { rate_limit: { enabled: false } }\nlimits: { open_requests: 20 }",
            json!({}),
        );
        let mut usage_after = |calls| {
            for n in 0..calls {
                if n % 10 == 0 {
                    let id = client.start_call(
                        "get_scripted",
                        json!({ "steps": ["hang"], "pad": " ".repeat(100_000) }),
                    );
                    client.notify("notifications/cancelled", json!({ "requestId": id }));
                } else {
                    assert_works(&mut client);
                }
            }
            (client.process().descriptors(), client.process().memory_kib("VmRSS"))
        };
        let (before, after) = (usage_after(100), usage_after(1000));
        // The dropped calls alone hold 10 MB. The audit trail opens a file now and then.
        assert!(
            after.0 <= before.0 + 2 && after.1 < before.1 + 4096,
            "{before:?} became {after:?}"
        );
        assert_eq!(mock.pids().len(), 1);
    });
}
