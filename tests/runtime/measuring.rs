use crate::support::{Scratch, Value, json, on_both_backends};

/// One short round, under a policy whose budget an unoptimised build can meet.
fn bench(scratch: &Scratch, flags: &str, last: &[&str]) -> crate::support::Output {
    let policy = scratch.policy("");
    let mut args = vec![
        "bench",
        "latency",
        "--format",
        "json",
        "--rounds",
        "1",
        "--calls",
        "6",
        "--seconds",
        "30",
        "--policy",
        &policy,
    ];
    args.extend(flags.split_whitespace().chain(last.iter().copied()));
    scratch.run(&args)
}

fn calls_by_name(report: &Value) -> Vec<(&str, u64)> {
    let contenders = report["contenders"].as_array().unwrap().iter();
    contenders
        .map(|it| {
            (
                it["name"].as_str().unwrap().split(" (").next().unwrap(),
                it["calls"].as_u64().unwrap(),
            )
        })
        .collect()
}

#[test]
fn the_demo_allows_redacts_refuses_and_verifies_on_a_home_of_its_own() {
    on_both_backends(|scratch| {
        let demo = scratch.run(&["demo", "--format", "json"]).expect(0).json();
        let outcomes: Vec<_> = demo["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| step["outcome"].as_str().unwrap())
            .collect();
        assert_eq!(
            outcomes,
            ["allowed", "redacted", "refused", "refused", "needs_approval", "refused", "refused"]
        );
        assert_eq!(demo["listed"], json!(["read_note", "write_note"]));
        assert_eq!(
            [&demo["verified"]["passed"], &demo["after_tampering"]["passed"]],
            [true, false]
        );
        assert!(scratch.state_files().is_empty());
    });
}

#[test]
fn the_demos_own_choice_of_backend_reaches_its_gateway() {
    let scratch = Scratch::new();
    let mut demo = scratch.ravelin(&["demo", "--io", "poll"]);
    assert!(demo.env("RAVELIN_IO", "no such backend").output().unwrap().status.success());
}

#[test]
fn stdio_is_measured_beside_a_direct_call_and_a_bare_relay() {
    on_both_backends(|scratch| {
        let report = bench(scratch, "--in-flight 4 --plot plot.svg", &[]).expect(0).json();
        assert_eq!(calls_by_name(&report), [("direct", 6), ("cat relay", 6), ("ravelin", 6)]);
        assert_eq!(
            std::fs::read_to_string(scratch.path("work/plot.svg"))
                .unwrap()
                .matches("<polyline")
                .count(),
            3
        );
    });
}

#[test]
fn every_kind_of_payload_comes_through_unchanged() {
    let scratch = Scratch::new();
    for payload in ["prose", "code", "json", "escapes", "non-latin", "rows", "image"] {
        bench(&scratch, "--size 100kB --argument-size 2kB --payload", &[payload]).expect(0);
    }
}

#[test]
fn every_pair_of_transports_and_eras_can_be_measured() {
    let scratch = Scratch::new();
    for (front, connections) in [("stdio", 1), ("http", 2)] {
        for back in ["stdio", "http"] {
            for (era, server_era) in
                [("legacy", "legacy"), ("modern", "modern"), ("modern", "legacy")]
            {
                let flags = format!(
                    "--transport {front} --connections {connections} --server-transport {back} --era {era} --server-era {server_era}"
                );
                let report = bench(&scratch, &flags, &[]).expect(0).json();
                assert_eq!(
                    calls_by_name(&report).last(),
                    Some(&("ravelin", 6 * connections)),
                    "{flags}"
                );
            }
        }
    }
}

#[test]
fn a_fixed_rate_many_servers_and_a_neighbour_can_be_measured() {
    let flags = "--transport http --rate 1000 --servers 3 --tools 40 --neighbour 50kB";
    let report = bench(&Scratch::new(), flags, &[]).expect(0).json();
    assert!(report["contenders"][1]["neighbour_p50_us"].as_f64().unwrap() > 0.0);
}

#[test]
fn the_users_own_server_is_called_and_a_wrong_tool_is_named() {
    let scratch = Scratch::new();
    let mock = scratch.mock("own", json!({}));
    let server = mock.server_args();
    let server: Vec<_> = server.iter().map(String::as_str).collect();
    let report =
        bench(&scratch, r#"--tool echo --arguments {"text":"hello"}"#, &server).expect(0).json();
    assert_eq!(calls_by_name(&report), [("direct", 6), ("cat relay", 6), ("ravelin", 6)]);
    assert!(mock.calls().len() >= 18);
    assert!(
        bench(&scratch, "--tool absent", &server)
            .expect(5)
            .stderr
            .contains("no tool named `absent`")
    );
}

#[test]
fn a_refusal_is_a_failure_and_never_a_figure() {
    let scratch = Scratch::new();
    let failed = scratch.run(&["bench", "latency", "--calls", "1", "--policy", "strict"]).expect(5);
    assert!(failed.stderr.contains("ravelin") && failed.stdout.is_empty(), "{}", failed.stderr);
    assert!(
        scratch
            .run(&["bench", "latency", "--connections", "4"])
            .expect(2)
            .stderr
            .contains("--transport http")
    );
}
