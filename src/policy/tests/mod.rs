mod conditions;
mod effects;
mod loading;
mod rule_sets;

use std::path::Path;

use serde_json::{Value, json};

use super::Decision::{Allow, Deny, RequireApproval as Ask};
use super::*;
use crate::frame::{OwnedFrame, Surrogates};

fn policy(text: &str) -> Policy {
    Policy::parse(text).unwrap_or_else(|error| panic!("{error}"))
}

fn rule<'a>(candidates: &'a Candidates, client: &str, tool: &str, args: &Value) -> Ruling<'a> {
    let frame = OwnedFrame::scan(args.to_string().into_bytes(), Surrogates::Refuse).unwrap();
    let effect = Effect::of_tool(tool, Hints::default(), false).of_call(Some(frame.root()));
    let under = |path: &str, folder: &Path| {
        (!path.contains("..")).then(|| Path::new(path).starts_with(folder))
    };
    candidates.decide(client, effect, Some(frame.root()), &under)
}

fn decide(policy: &Policy, launch: &str, tool: &str, args: &Value) -> Decision {
    rule(&policy.candidates("server", launch, tool), "client", tool, args).decision
}

fn is_hidden(policy: &Policy, tool: &str) -> bool {
    let effect = Effect::of_tool(tool, Hints::default(), false);
    policy.candidates("server", "", tool).always_denied("client", effect).is_some()
}

#[test]
fn the_first_match_wins_and_names_its_line() {
    let policy = policy(
        "extends: default
capabilities:
  - { server: git*, tool: [create_issue, 'add_*_comment'], decision: allow }
  - { client: ci, effect: write, decision: deny, reason: CI only reads }",
    );
    let ruling = |server, client, tool| {
        let candidates = policy.candidates(server, "", tool);
        let ruling = rule(&candidates, client, tool, &json!({}));
        (ruling.decision, ruling.origin.to_string(), ruling.reason.map(str::to_owned))
    };
    assert_eq!(ruling("github", "ci", "add_issue_comment"), (Allow, "policy.yaml:3".into(), None));
    assert_eq!(
        ruling("jira", "ci", "create_issue"),
        (Deny, "policy.yaml:4".into(), Some("CI only reads".into()))
    );
    assert_eq!(ruling("jira", "ann", "create_issue"), (Ask, "bundled:default:4".into(), None));
}

#[test]
fn only_a_tool_that_no_arguments_could_save_is_hidden() {
    let policy = policy(
        "extends: default
capabilities:
  - { tool: run_shell, args: { command: { in: [ls] } }, decision: allow }
  - { tool: [bash, read_file], args: { path: { glob: '/etc/*' } }, decision: deny }
  - { tool: get_page, effect: read, decision: deny }",
    );
    assert!(is_hidden(&policy, "bash"));
    for tool in ["run_shell", "read_file", "get_page", "write_file"] {
        assert!(!is_hidden(&policy, tool), "{tool}");
    }
}

#[test]
fn leaving_the_server_out_escapes_no_denial_and_gains_no_grant() {
    let policy = policy(
        "extends: default
capabilities:
  - { server: bank, tool: get_balance, decision: deny }
  - { server: notes, tool: [write_note, bash], decision: allow }
  - { server: box, tool: bash, decision: require_approval }",
    );
    let anywhere =
        |tool| rule(&policy.candidates_anywhere(tool), "client", tool, &json!({})).decision;
    assert_eq!(
        ["get_balance", "write_note", "bash", "get_time"].map(anywhere),
        [Deny, Ask, Deny, Allow]
    );
}

#[test]
fn labels_come_from_every_matching_entry() {
    let policy = policy(
        "capabilities:
  - { tool: 'get_*', decision: allow }
  - { tool: get_file, args: { repo: { in: [vault] } }, labels: private }
  - { tool: get_file, labels: [untrusted] }",
    );
    let labels = |args| {
        rule(&policy.candidates("server", "", "get_file"), "client", "get_file", &args).labels
    };
    assert_eq!(labels(json!({ "repo": "vault" })), Labels::of(&[Label::Private, Label::Untrusted]));
    assert_eq!(
        labels(json!({ "repo": "https://a.example" })),
        Labels::of(&[Label::Untrusted, Label::Outward])
    );
}

#[test]
fn an_exception_applies_only_where_all_its_keys_match() {
    let policy = policy(
        "exceptions: [{ rule: arg_exfiltration, server: vault, tool: 'put_*', arg: entry, reason: x }]",
    );
    let lifted = |server, tool, arg| policy.excepted(Rule::ArgExfiltration, server, tool, arg);
    assert!(
        lifted("vault", Some("put_key"), Some("entry"))
            && lifted("vault", Some("put_key"), Some("entry[0].value"))
    );
    assert!(
        !lifted("vault", Some("put_key"), Some("entry_two"))
            && !lifted("vault", Some("put_key"), None)
    );
    assert!(
        !lifted("vault", None, Some("entry")) && !lifted("other", Some("put_key"), Some("entry"))
    );
    assert!(!policy.excepted(Rule::ResourceGuard, "vault", Some("put_key"), Some("entry")));
}

#[test]
fn an_exact_method_beats_a_glob_and_a_file_beats_what_it_extends() {
    let own = policy("extends: strict\nmethods: { 'skills/*': allow, skills/get: deny }");
    let decision = |policy: &Policy, name| policy.method(name).map(|(decision, _)| decision);
    let names = ["skills/get", "skills/list", "sampling/createMessage", "ping"];
    assert_eq!(names.map(|name| decision(&own, name)), [Some(Deny), Some(Allow), Some(Ask), None]);
    assert_eq!(
        decision(&policy("extends: strict\nmethods: { 'sampling/*': deny }"), names[2]),
        Some(Deny)
    );
}
