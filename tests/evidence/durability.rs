//! Kills and a full disk.

use std::collections::HashSet;
use std::time::Duration;

use rustix::process::Signal;

use super::*;

/// Twelve gateways at once, each started again and again and killed in the middle of its calls.
fn kill_gateways(scratch: &Scratch, policy: &str, kills: usize) -> Vec<Mock> {
    let policy =
        scratch.policy(&format!("rules: {{ rate_limit: {{ enabled: false }} }}\n{policy}"));
    let mocks: Vec<_> = (0..12).map(|n| scratch.mock(&format!("m{n}"), json!({}))).collect();
    let live = |mock: &Mock, life: usize| {
        let mut client = scratch.stdio(&["--policy", &policy], mock).open(Era::Legacy);
        text(&client.call("get_count", json!({ "n": format!("{life}") })));
        for n in 0..fastrand::usize(1..80) {
            client.start_call("get_count", json!({ "n": format!("{life}.{n}") }));
        }
        // Now and then a gateway lives until it is signing its head.
        let longest = if life.is_multiple_of(10) { 600_000 } else { 40_000 };
        std::thread::sleep(Duration::from_micros(fastrand::u64(..longest)));
        client.process().signal(Signal::KILL);
        client.process().wait();
    };
    std::thread::scope(|threads| {
        for (first, mock) in mocks.iter().enumerate() {
            threads.spawn(move || (first..kills).step_by(12).for_each(|life| live(mock, life)));
        }
        // A check that runs meanwhile must not be alarmed either.
        wait_until("a first record", || !segments(scratch).is_empty());
        (0..5).for_each(|_| _ = verification(scratch, &[], 0));
    });
    mocks
}

#[test]
fn after_a_hundred_kills_the_chains_verify_and_no_call_lacks_its_record() {
    let scratch = Scratch::new();
    let mocks = kill_gateways(&scratch, "", 100);
    assert_eq!(verification(&scratch, &[], 0)["chains"], 100);
    let recorded: HashSet<_> =
        calls(&scratch, &[]).iter().map(|call| call["arguments"]["n"].clone()).collect();
    let received: Vec<_> = mocks.iter().flat_map(|mock| mock.received("tools/call")).collect();
    println!("{} calls received, {} recorded", received.len(), recorded.len());
    assert!(received.len() > 100);
    for call in received {
        assert!(recorded.contains(&call["params"]["arguments"]["n"]), "{call} has no record");
    }
}

#[test]
fn kills_during_rotation_and_retention_raise_no_alarm() {
    let scratch = Scratch::new();
    kill_gateways(&scratch, "audit: { max_bytes: 32KiB }", 24);
    session(&scratch, &["--policy", &scratch.path("policy.yaml")], &mixed_calls());
    let notes = verification(&scratch, &[], 0)["notes"].to_string();
    assert!(notes.contains("removed_by_size"), "{notes}");
    assert!(scratch.run(&["status"]).expect(0).stdout.contains("for size rather than age"));
}

/// A limit on the size of files stands in for the disk: the write that crosses it is cut short.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_calls_and_recovers_with_a_gap() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    on_both_backends(|scratch| {
        let (mock, policy) = (scratch.mock("files", json!({})), scratch.policy("mode: audit"));
        let gateway = scratch.ravelin(&["stdio", "--policy", &policy]);
        let mut command = std::process::Command::new("sh");
        command.args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh"]).arg(gateway.get_program());
        command.args(gateway.get_args()).args(mock.server_args());
        command.envs(gateway.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut client = Client::spawn(&mut command).open(Era::Legacy);
        let pid = Pid::from_raw(client.process().pid() as i32);
        let limit =
            |current| prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();

        assert_eq!(text(&client.call("get_count", json!({}))), "1");
        wait_until("the result's record", || {
            calls(scratch, &[]).iter().any(|call| call["outcome"] == "succeeded")
        });
        limit(Some(segments(scratch)[0].metadata().unwrap().len() + 100));
        for n in 0..3 {
            let reply = client.call("get_count", json!({ "n": n }));
            assert_eq!(
                (refusal(&reply), &reply["error"]["data"]["executed"]),
                ("AUDIT_UNAVAILABLE", &json!("no"))
            );
        }
        assert_eq!(mock.calls().len(), 1);
        verification(scratch, &[], 0);

        limit(None);
        assert_eq!(text(&client.call("get_count", json!({}))), "2");
        finish(client);
        let notes = &verification(scratch, &[], 0)["notes"];
        assert!(notes[0]["kind"] == "gap" && notes[0]["count"].as_u64() >= Some(3), "{notes}");
        assert!(scratch.run(&["status"]).expect(0).stdout.contains("could not be written"));
    });
}

#[test]
fn an_idle_gateway_signs_what_it_has_written() {
    let scratch = Scratch::new();
    let mut client =
        scratch.stdio(&["--policy", &scratch.policy("")], &files(&scratch)).open(Era::Legacy);
    client.call("get_count", json!({}));
    wait_until("the head to be signed", || {
        let found = verification(&scratch, &[], 0);
        found["unsigned"] == 0 && found["records"].as_u64() >= Some(2)
    });
}
