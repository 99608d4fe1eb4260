use jiff::{SignedDuration, Timestamp};

use crate::support::{Era, Scratch, Value, json, refusal};
use crate::{brief, call, feed};

fn entry(changes: Value) -> Value {
    let mut entry = json!({
        "server_id": "gh-1", "server_name": "github", "publisher": "acme", "endpoint": "https://mcp.example.com/v1",
        "status": "trusted", "score": 0.9, "updated_at": Timestamp::now(), "signature": "ignored",
    });
    entry.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    entry
}

fn policy(scratch: &Scratch, settings: &str) -> String {
    scratch.policy(&format!("rules: {{ server_trust: {{ snapshot: trust.json, {settings} }} }}"))
}

/// The reasons against `server`, whose status must agree with there being any.
fn verify(scratch: &Scratch, policy: &str, server: Value) -> Vec<String> {
    let run = scratch.run(&[
        "verify",
        "--policy",
        policy,
        "--server",
        &scratch.write("le serveur é.json", format!("\u{feff}{server:#}\n").replace('\n', "\r\n")),
    ]);
    let answer = run.json();
    assert_eq!(
        (&answer["trust_model"], run.code),
        (&json!("local_snapshot"), Some(i32::from(answer["trusted"] == false)))
    );
    answer["reasons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|reason| reason["reason"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn each_way_in_which_trust_fails_has_its_own_reason() {
    let scratch = Scratch::new();
    let policy = policy(&scratch, "min_score: 0.8, max_age: 7d, publishers: [acme, initech]");
    let claim = json!({ "server_id": "gh-1", "publisher": "acme", "endpoint": "https://MCP.example.com:443/v1/" });
    assert_eq!(verify(&scratch, "default", claim.clone()), ["snapshot_missing"]);
    assert_eq!(verify(&scratch, &policy, claim.clone()), ["snapshot_missing"]);
    for broken in ["{", "{}", r#"{"entries":[{"score":90}]}"#] {
        scratch.write("trust.json", broken);
        assert_eq!(verify(&scratch, &policy, claim.clone()), ["snapshot_invalid"]);
    }
    let days = |days: i64| json!({ "updated_at": Timestamp::now() + SignedDuration::from_hours(24 * days) });
    for (changes, reasons) in [
        (json!({}), vec![]),
        (json!({ "endpoint": null, "score": 0.8 }), vec![]),
        (json!({ "server_id": "gh-2" }), vec!["unknown_server"]),
        (json!({ "status": "blocked" }), vec!["status_not_trusted"]),
        (json!({ "status": null }), vec!["status_not_trusted"]),
        (json!({ "endpoint": "https://mcp.example.com/v2" }), vec!["endpoint_mismatch"]),
        (json!({ "publisher": "initech" }), vec!["publisher_mismatch"]),
        (json!({ "publisher": null }), vec!["publisher_not_allowed"]),
        (days(-8), vec!["stale_entry"]),
        (days(30), vec!["stale_entry"]),
        (json!({ "updated_at": "lately" }), vec!["stale_entry"]),
        (json!({ "score": 0.79 }), vec!["low_score"]),
        (json!({ "score": null, "status": "review" }), vec!["status_not_trusted", "low_score"]),
    ] {
        scratch.write(
            "trust.json",
            format!(
                "\u{feff}{:#}\r\n",
                json!({ "schema_version": "1", "entries": [entry(changes.clone())] })
            ),
        );
        assert_eq!(verify(&scratch, &policy, claim.clone()), reasons, "{changes}");
    }
}

#[test]
fn leaving_the_endpoint_out_or_listing_a_server_twice_gains_nothing() {
    let scratch = Scratch::new();
    let policy = policy(&scratch, "");
    scratch.write("trust.json", json!({ "entries": [entry(json!({}))] }).to_string());
    assert_eq!(
        verify(&scratch, &policy, json!({ "server_name": "github" })),
        ["endpoint_mismatch"]
    );
    let twice =
        ["trusted", "blocked"].map(|status| entry(json!({ "status": status, "endpoint": null })));
    scratch.write("trust.json", json!({ "entries": twice }).to_string());
    assert_eq!(
        verify(&scratch, &policy, json!({ "server_name": "github" })),
        ["status_not_trusted"]
    );
    assert!(
        feed(&scratch, &["verify", "--server", "-"], "{}").expect(2).stderr.contains("server_id")
    );
}

#[test]
fn the_proxy_and_evaluate_enforce_the_snapshot() {
    let scratch = Scratch::new();
    let mock = scratch.mock("github", json!({}));
    let entries = [
        entry(json!({ "endpoint": "mock" })),
        entry(json!({ "server_id": "b", "server_name": "remote" })),
    ];
    scratch.write("trust.json", json!({ "entries": entries }).to_string());
    let proxied = |policy: &str, name| {
        scratch
            .stdio(&["--policy", policy, "--name", name], &mock)
            .open(Era::Legacy)
            .call("get_count", json!({}))
    };
    let decided = |policy: &str, flags: &[&str]| {
        brief(
            &feed(
                &scratch,
                &[&["evaluate", "--policy", policy], flags].concat(),
                call("get_a", json!({})),
            )
            .json(),
        )
    };

    let denying = policy(&scratch, "");
    assert!(proxied(&denying, "github").get("result").is_some());
    assert!(
        proxied(&denying, "remote")["error"]["message"]
            .as_str()
            .unwrap()
            .contains("endpoint differs")
    );
    assert_eq!(proxied(&denying, "other")["error"]["data"]["rule"], "server_trust");
    assert_eq!(mock.calls().len(), 1);
    assert_eq!(decided(&denying, &["--server", "remote"]), "allow");
    assert_eq!(decided(&denying, &[]), "deny server_trust");

    let asking = policy(&scratch, "decision: require_approval");
    assert_eq!(refusal(&proxied(&asking, "other")), "APPROVAL_REQUIRED");
}

#[test]
fn lint_warns_of_a_snapshot_that_would_refuse_every_call() {
    let scratch = Scratch::new();
    let policy = scratch.policy("rules: { server_trust: { snapshot: trust.json } }");
    let lint = || scratch.run(&["lint", &policy]).expect(0).stdout;
    assert!(lint().contains("policy.yaml:3: the trust snapshot cannot be read"));
    scratch.write("trust.json", "// Mine.\n{ \"entries\": [] }");
    assert!(lint().contains("no comments"));
    scratch.write("trust.json", "{ \"entries\": [] }");
    assert!(!lint().contains("warning"));
}
