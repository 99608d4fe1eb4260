//! `explain`.

use super::*;

#[test]
fn the_last_refusal_is_explained_with_its_policy_line() {
    let scratch = Scratch::new();
    assert!(scratch.run(&["explain"]).expect(2).stderr.contains("nothing has been refused"));
    let policy =
        scratch.policy("capabilities:\n  - { tool: get_count, decision: deny, reason: not today }");
    session(
        &scratch,
        &["--policy", &policy],
        &[("get_count", json!({})), ("read_text_file", json!({ "path": "/a" }))],
    );
    // The line is the one that decided, whatever the file says by now.
    scratch.policy("");
    let shown = scratch.run(&["explain"]).expect(0).stdout;
    for part in [
        "files/get_count was blocked",
        "capability_grant (MCP08, observed)",
        "policy.yaml:4",
        "reason: not today }",
    ] {
        assert!(shown.contains(part), "no {part:?} in {shown}");
    }
    assert!(scratch.run(&["explain", "000000000000-9"]).expect(2).stderr.contains("no record"));
}

/// Each suggestion is tried: it must let that call through, and not its neighbour.
#[test]
fn the_suggested_fix_works_and_is_narrow() {
    let guard = |list| format!("rules: {{ resource_guard: {{ {list} }} }}");
    let read = |path: &str| ("read_text_file", json!({ "path": path }));
    let visit = |url: &str| ("get_count", json!({ "url": url }));
    let cases = [
        (guard("fs_allow: [/srv/app]"), read("/srv/data/a b.txt"), read("/srv/data/other.txt")),
        (
            guard("net_allow: [a.example]"),
            visit("https://b.example/x"),
            visit("https://c.example/x"),
        ),
        (
            String::new(),
            ("get_count", json!({ "q": secret() })),
            ("get_count", json!({ "other": secret() })),
        ),
        (
            String::new(),
            ("write_file", json!({ "path": "/a", "content": "" })),
            ("run_shell", json!({ "command": "ls" })),
        ),
    ];
    for (policy, call, neighbour) in cases {
        let scratch = Scratch::new();
        refusal(
            &session(
                &scratch,
                &["--policy", &scratch.policy(&policy)],
                std::slice::from_ref(&call),
            )[0],
        );
        let explained = scratch.run(&["explain", "--format", "json"]).expect(0).json();
        let fix = explained["reasons"][0]["fix"]["policy"].as_str().unwrap();
        let replies = session(&scratch, &["--policy", &scratch.policy(fix)], &[call, neighbour]);
        assert!(
            replies[0]["result"].is_object() && replies[1]["error"].is_object(),
            "{fix}: {replies:?}"
        );
    }
}

#[test]
fn a_tool_that_is_not_approved_is_explained_by_the_command() {
    let scratch = Scratch::new();
    let policy = scratch.policy("rules: { capability_grant: { approved_only: true } }");
    session(&scratch, &["--policy", &policy], &[("get_count", json!({}))]);
    assert!(
        scratch
            .run(&["explain"])
            .expect(0)
            .stdout
            .contains("ravelin tools approve --server files --tool get_count")
    );
}

#[test]
fn the_last_refusal_is_found_when_it_was_only_counted() {
    let (shell, write) = (("run_shell", json!({ "command": "ls" })), ("write_file", json!({})));
    for (last, expected) in
        [(vec![write.clone()], "write_file"), (vec![write, shell.clone()], "run_shell")]
    {
        let scratch = Scratch::new();
        session(
            &scratch,
            &["--policy", &scratch.policy("")],
            &[vec![shell.clone(); 10], last].concat(),
        );
        assert_eq!(
            scratch.run(&["explain", "--format", "json"]).expect(0).json()["record"]["tool"],
            expected
        );
    }
}
