//! `status`.

use super::*;

fn status(scratch: &Scratch) -> Value {
    scratch.run(&["status", "--format", "json"]).expect(0).json()
}

fn concerns(status: &Value, kind: &str) -> Vec<String> {
    let all = status["attention"].as_array().unwrap().iter();
    all.filter(|concern| concern["kind"] == kind).map(Value::to_string).collect()
}

#[test]
fn a_running_gateway_shows_its_mode_backend_and_what_it_hides() {
    let scratch = Scratch::new();
    assert_eq!(
        scratch.run(&["status", "--line"]).expect(0).stdout,
        "ravelin: ok; 0 calls ran, 0 blocked\n"
    );
    let flags = ["--name", "files", "--io", "poll", "--policy", &scratch.policy("")];
    let mut client = scratch.stdio(&flags, &files(&scratch)).open(Era::Legacy);
    mixed_calls().into_iter().for_each(|(tool, arguments)| _ = client.call(tool, arguments));
    let shown = eventually("the gateway to report", || {
        Some(status(&scratch)).filter(|status| {
            !concerns(status, "hidden").is_empty() && status["counts"]["flagged"] == 1
        })
    });
    assert_eq!(
        (&shown["gateways"][0]["mode"], &shown["gateways"][0]["backend"]),
        (&json!("enforce"), &json!("poll"))
    );
    assert!(
        concerns(&shown, "hidden")[0].contains("run_shell")
            && concerns(&shown, "hidden")[0].contains("bundled:default:")
    );
    assert!(concerns(&shown, "pending")[0].contains("ravelin approvals allow"));
    let line = "ravelin: needs attention; 2 calls ran, 1 blocked, 1 held, 1 flagged, 1 pending\n";
    assert_eq!(scratch.run(&["status", "--line"]).expect(0).stdout, line);

    scratch.run(&["stop", "--server", "files"]).expect(0);
    assert!(concerns(&status(&scratch), "stopped")[0].contains("ravelin resume --server files"));
    finish(client);
    let ended = status(&scratch);
    assert_eq!((&ended["gateways"], &ended["mode"]), (&json!([]), &json!("enforce")));
}

#[test]
fn failing_servers_are_named() {
    let scratch = Scratch::new();
    let servers = json!({
        "good": scratch.mock("good", json!({})).entry(),
        "slow": scratch.mock("slow", json!({ "start_delay_ms": 600_000 })).entry(),
        "gone": { "command": scratch.path("no-such-program") },
    });
    let config = scratch.config(json!({ "policy": scratch.policy(""), "servers": servers }));
    let _client =
        Client::spawn(&mut scratch.ravelin(&["stdio", "--config", &config])).open(Era::Legacy);
    wait_until(
        "status to name two servers",
        || matches!(&concerns(&status(&scratch), "server")[..], [gone, slow] if gone.contains("no-such-program") && slow.contains("slow")),
    );
}

#[test]
fn state_that_cannot_be_read_counts_as_stopped() {
    let scratch = Scratch::new();
    scratch.write("state/state.db", "not a database ".repeat(100));
    assert_eq!(status(&scratch)["state"], "stopped");
}
