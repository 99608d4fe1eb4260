//! `lint`, `rules` and `schema`, and the examples in their pages.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test code")]

#[path = "../support/mod.rs"]
mod support;

use support::*;

const TEAM: &str = "extends: default
mode: audit
capabilities:
  - { server: github, tool: create_issue, args: { owner: { in: [acme] } }, decision: allow }
  - { tool: write_file, args: { path: { under: notes } }, decision: allow }
rules: { resource_guard: { net_allow: ['*.acme.com'] } }
tests:
  - { server: github, tool: create_issue, args: { owner: acme }, expect: allow }
  - { server: github, tool: create_issue, args: { owner: other }, expect: require_approval }
  - { tool: write_file, args: { path: notes/a.txt }, expect: allow }
  - { tool: write_file, args: { path: notes/../a.txt }, expect: require_approval }
  - { tool: fetch, args: { url: 'https://example.com' }, expect: deny, rule: resource_guard }
  - { launch: mcp-server-git, tool: git_log, expect: allow }
";

#[test]
fn lint_runs_a_policys_tests_through_every_rule_and_keeps_no_state() {
    let scratch = Scratch::new();
    scratch.write("work/team.yaml", TEAM);
    let output = scratch.run(&["lint", "team.yaml"]).expect(0);
    assert_eq!(output.stdout, "team.yaml is a valid policy; 6 of 6 tests passed\n");
    assert!(scratch.state_files().is_empty());
}

#[test]
fn a_failed_test_names_its_line_and_the_deciding_one() {
    let scratch = Scratch::new();
    let tests = "tests:\n  - { tool: bash, expect: allow }\n  - { tool: bash, expect: deny, rule: rate_limit }";
    let file = scratch.write("team.yaml", format!("extends: default\n{tests}"));
    let text = scratch.run(&["lint", &file]).expect(1).stdout;
    assert!(
        text.contains("team.yaml:3: bash: expected allow, got deny")
            && text.contains("bundled:default:"),
        "{text}"
    );
    assert!(text.contains("team.yaml:4: bash: expected deny from rate_limit"), "{text}");
    let report = scratch.run(&["lint", &file, "--format", "json"]).expect(1).json();
    assert_eq!((&report["ok"], &report["tests"][0]["got"]), (&json!(false), &json!("deny")));
}

#[test]
fn a_mistake_exits_2_with_file_line_and_suggestion() {
    let scratch = Scratch::new();
    let file = scratch.write("team.yaml", "extends: default\nbudget: 5");
    let error = scratch.run(&["lint", &file]).expect(2).stderr;
    assert!(
        error.contains("team.yaml:2: unknown key `budget`") && error.contains("`budget_ms`"),
        "{error}"
    );
    assert_eq!(
        scratch.run(&["lint", &file, "--format", "json"]).expect(2).json()["errors"][0]["line"],
        2
    );
    assert!(scratch.run(&["lint", "gone.yaml"]).expect(2).stderr.contains("gone.yaml"));
    assert!(
        scratch
            .run(&["lint", &scratch.write("wide.yaml", b"\xff\xfen\0")])
            .expect(2)
            .stderr
            .contains("UTF-8")
    );
}

#[test]
fn a_policy_can_extend_one_in_the_home_folder() {
    let scratch = Scratch::new();
    scratch.write(
        "home/base.yaml",
        "capabilities: [{ args: { path: { under: notes } }, decision: allow }]",
    );
    let file = scratch.write(
        "own.yaml",
        "extends: ~/base.yaml\ntests: [{ tool: a, args: { path: ~/notes/a }, expect: allow }]",
    );
    scratch.run(&["lint", &file]).expect(0);
}

#[test]
fn a_warning_does_not_fail() {
    let scratch = Scratch::new();
    let file = scratch
        .write("team.yaml", "capabilities:\n- { decision: deny }\n- { tool: a, decision: allow }");
    assert!(
        scratch.run(&["lint", &file]).expect(0).stdout.contains("team.yaml:3: unreachable entry")
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let scratch = Scratch::new();
    let digest = |name, text: &str| {
        scratch.run(&["lint", &scratch.write(name, text), "--format", "json"]).expect(0).json()["policy_digest"].clone()
    };
    let saved_on_windows = format!("\u{feff}{}", TEAM.replace('\n', "\r\n"));
    assert_eq!(digest("work/team.yaml", TEAM), digest("work/mon équipe.yaml", &saved_on_windows));
}

#[test]
fn a_file_in_the_working_directory_cannot_stand_in_for_a_bundled_policy() {
    let scratch = Scratch::new();
    scratch.write("work/default", "servers: broken");
    for name in ["minimal", "default", "strict"] {
        scratch.run(&["lint", name]).expect(0);
    }
}

#[test]
fn a_config_is_checked_with_its_policy() {
    let scratch = Scratch::new();
    let config = scratch
        .config(json!({ "policy": "policy.yaml", "servers": { "a": { "command": "${UNSET}" } } }));
    scratch.policy("tests: [{ tool: bash, expect: deny }]");
    let text = scratch.run(&["lint", &config]).expect(0).stdout;
    assert!(
        text.contains("UNSET is not set") && text.contains("valid config; 1 of 1 tests passed"),
        "{text}"
    );
    scratch.policy("mode: watch");
    assert!(scratch.run(&["lint", &config]).expect(2).stderr.contains("policy.yaml:3"));
}

#[test]
fn every_rule_is_listed_with_its_ids() {
    let scratch = Scratch::new();
    let (text, rules) = (
        scratch.run(&["rules"]).expect(0).stdout,
        scratch.run(&["rules", "--format", "json"]).json(),
    );
    assert_eq!((rules.as_array().unwrap().len(), &rules[8]["threat"]), (13, &json!("MCP09")));
    for rule in rules.as_array().unwrap() {
        for shown in
            [&rule["rule"], &rule["owasp_llm"][0], &rule["owasp_agentic"][0], &rule["atlas"][0]]
        {
            assert!(text.contains(shown.as_str().unwrap()), "{shown}");
        }
    }
}

#[test]
fn the_examples_in_the_docs_pass_lint_and_fit_their_schemas() {
    let scratch = Scratch::new();
    for (kind, page) in [
        ("policy", include_str!("../../docs/policy.md")),
        ("config", include_str!("../../docs/config.md")),
    ] {
        let schema =
            jsonschema::validator_for(&scratch.run(&["schema", kind]).expect(0).json()).unwrap();
        let examples: Vec<_> =
            page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        assert!(!examples.is_empty() && !schema.is_valid(&json!({ "no_such_key": 1 })));
        for example in examples {
            scratch.run(&["lint", &scratch.write(&format!("{kind}.yaml"), example)]).expect(0);
            schema.validate(&serde_yaml::from_str(example).unwrap()).unwrap();
        }
    }
}

#[test]
fn a_digest_left_as_a_placeholder_is_a_warning() {
    let scratch = Scratch::new();
    let text = "extends: strict
approved:
  - { server: github, tool: get_issue, digest: 'sha256:…' }";
    let file = scratch.write("team.yaml", text);
    let report = scratch.run(&["lint", &file, "--format", "json"]).expect(0).json();
    let warning = report["warnings"][0]["message"].as_str().unwrap();
    assert!(warning.contains("github/get_issue is a placeholder"), "{warning}");
}
