use std::io;

use super::*;

fn load(files: &[(&str, &str)]) -> Result<Loaded, Diagnostics> {
    let read = |path: &Path| {
        let file = files.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| (*text).to_owned()).ok_or_else(|| io::ErrorKind::NotFound.into())
    };
    Policy::load(files[0].0, &read)
}

#[test]
fn everything_bundled_loads_without_warnings() {
    for bundled in Bundled::ALL {
        let loaded = load(&[(bundled.name(), "")]).unwrap();
        assert_eq!((loaded.policy.name.as_str(), loaded.warnings), (bundled.name(), vec![]));
    }
    assert!(bundled::RuleSet::ALL.iter().all(|set| !set.entries().is_empty()));
    assert_eq!(Policy::bundled(Bundled::Minimal).mode, Mode::Audit);
}

#[test]
fn settings_merge_key_by_key_and_paths_follow_their_file() {
    let own = "extends: base/team.yaml\nbudget_ms: 0.5\nlimits:\nrules: { rate_limit: { per_tool_per_min: null }, resource_guard: { fs_deny: ~/x } }";
    let base = "extends: strict\nlimits: { message_bytes: 1KiB }\nrules:
  rate_limit: { per_tool_per_min: 5, per_session: 9 }
  resource_guard: { fs_allow: [data] }
  server_trust: { snapshot: trust.json, max_age: 30d }";
    let Loaded { policy, .. } = load(&[("/p/own.yaml", own), ("/p/base/team.yaml", base)]).unwrap();
    let rules = &policy.rules;
    assert_eq!((rules.rate_limit.per_tool_per_min, rules.rate_limit.per_session), (None, Some(9)));
    assert_eq!((policy.budget.as_micros(), policy.limits.message_bytes), (500, 1024));
    assert_eq!(*rules.resource_guard.fs_allow, [Path::new("/p/base/data")]);
    assert_eq!(*rules.resource_guard.fs_deny, [Path::new("~/x")]);
    assert!(policy.uses_roots() && rules.enabled(Rule::ServerTrust));
    assert_eq!(rules.server_trust.max_age.unwrap().as_secs(), 30 * 86_400);
    assert!(matches!(rules.server_trust.text, Some(Err(_))));
    assert_eq!(
        policy.files,
        ["/p/own.yaml", "/p/base/team.yaml", "/p/base/trust.json"].map(Path::new)
    );
    assert_eq!(
        policy.origin_of(&["rules", "rate_limit", "per_session"]).unwrap().to_string(),
        "/p/base/team.yaml:4"
    );
}

#[test]
fn the_digest_follows_the_text_but_not_how_it_was_saved() {
    let text = "extends: default\nname: équipe\n";
    assert_eq!(
        policy(text).digest,
        policy(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).digest
    );
    assert_ne!(policy(text).digest, policy(&text.replace("default", "strict")).digest);
}

#[test]
fn a_file_that_says_nothing_asks_for_everything_but_an_empty_one_is_an_error() {
    assert!(Policy::parse("\n").is_err());
    for text in ["{}", "# nothing yet\n", "---\n", "capabilities:\nrules:\n"] {
        assert_eq!(decide(&policy(text), "", "read_file", &json!({})), Ask);
    }
}

#[test]
fn mistakes_name_their_line_and_a_fix() {
    let entry = |keys: &str| format!("capabilities:\n  - decision: allow\n    {keys}");
    for (text, line, expected) in [
        ("name: a\ncapabilites: []".into(), 2, "did you mean `capabilities`?"),
        (
            "rules:\n  rate_limit:\n    per_tool_per_minute: 1".into(),
            3,
            "did you mean `per_tool_per_min`?",
        ),
        ("mode: audit\nmode: enforce".into(), 2, "merge it with the one on line 1"),
        ("methods:\n  ping: allow\n  ping: deny".into(), 3, "duplicate key `ping`"),
        ("\ndefault_decision: block".into(), 2, "allow, require_approval, deny"),
        ("\nbudget_ms: 0".into(), 2, "above zero"),
        ("\nextends: stirct".into(), 2, "bundled policy `strict`"),
        ("limits:\n  message_bytes: lots".into(), 2, "16MiB"),
        ("approvals:\n  wait_s: -1".into(), 2, "not a length of time"),
        ("methods:\n  tools/call: allow".into(), 2, "use `capabilities`"),
        ("approved:\n  - { server: a, tool: b, digest: 'sha256:ab' }".into(), 2, "whole sha256"),
        ("exceptions:\n  - { server: a }".into(), 2, "add `rule`"),
        ("rules:\n  server_trust:\n    min_score: 0.5".into(), 3, "no snapshot"),
        ("rules:\n  resource_guard:\n    net_allow: ['https://a.example']".into(), 3, "no scheme"),
        ("\nextends:".into(), 2, "extends: wrong type: nothing"),
        ("\nextends: ''".into(), 2, "no policy is named"),
        ("\nmode:".into(), 2, "audit, enforce"),
        ("\ndefault_decision:".into(), 2, "allow, require_approval, deny"),
        ("rules:\n  server_trust:\n    snapshot:".into(), 3, "no snapshot"),
        ("rules:\n  rug_pull: false".into(), 2, "{ enabled: false }"),
        ("rules:\n  resource_guard:\n    fs_deny: $HOME/tax".into(), 3, "names a variable"),
        ("rules:\n  resource_guard:\n    fs_deny: [/a, ~/tax/*]".into(), 3, "is a glob"),
        ("rules:\n  resource_guard:\n    fs_allow: ['']".into(), 3, "is blank"),
        (entry("args: { a: { not: { under: $HOME } } }"), 3, "names a variable"),
        ("name: a\n---\nname: b".into(), 3, "second YAML document"),
        ("capabilities:\n  - tool: *_file".into(), 2, "quote text that starts with `*`"),
        ("capabilities:\n  - tool: a".into(), 2, "no `decision`"),
        (entry("server:"), 3, "one value or a list"),
        (entry("args:"), 2, "`args` is blank"),
        (entry("tool: 'a['"), 3, "not a glob"),
        (entry("effect: reads"), 3, "did you mean `read`?"),
        (entry("args: { a: acme }"), 3, "such as { in: [a, b] }"),
        (entry("args: { a: {} }"), 3, "empty"),
        (entry("args: { a: { regex: '(?=a)' } }"), 3, "use `not`"),
        (entry("args: { a: { min: 2, max: 1 } }"), 3, "`min` is above `max`"),
        (entry("args: { a: { in: [] } }"), 3, "a list is empty"),
        (entry("args: { a: { min: 1, glob: a } }"), 3, "both a string and a number"),
        (entry("args: { a: { present: false, in: [a] } }"), 3, "absent argument"),
        (entry("args: { a: { in: [long], max_length: 2 } }"), 3, "rule out everything"),
        (entry("args: { a: { glob: a, not: { glob: a } } }"), 3, "`not` rules out"),
    ] {
        let error = Policy::parse(&text).map(drop).expect_err(&text).to_string();
        assert!(
            error.starts_with(&format!("policy.yaml:{line}: ")) && error.contains(expected),
            "{error}"
        );
    }
}

#[test]
fn a_circle_of_extends_is_refused() {
    let error =
        load(&[("/a.yaml", "extends: b.yaml"), ("/b.yaml", "\nextends: ./a.yaml")]).unwrap_err();
    assert!(error.to_string().starts_with("/b.yaml:2: `extends` goes in a circle"), "{error}");
}

#[test]
fn size_depth_and_aliases_are_capped() {
    let doubling: String =
        (1..40).map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for (text, expected) in [
        (format!("k0: &a0 x\n{doubling}"), "aliases expand"),
        ("tests: &a [*a]".into(), "aliases expand"),
        ("#".repeat(MAX_FILE_BYTES + 1), "larger than"),
        (format!("{}{}", "[".repeat(100), "]".repeat(100)), "levels deep"),
    ] {
        assert!(Policy::parse(&text).unwrap_err().to_string().contains(expected), "{expected}");
    }
    let aliased = policy(
        "capabilities: [{ tool: &both [a, b], client: ci, decision: deny }, { tool: *both, decision: allow }]",
    );
    assert_eq!(decide(&aliased, "", "b", &json!({})), Allow);
}

#[test]
fn an_unreachable_entry_and_a_misspelt_method_are_warnings() {
    let text = "extends: default
capabilities:
  - { server: a, tool: 'get_*', decision: allow }
  - { server: a, tool: [get_x, 'get_y*'], args: { n: { min: 1 } }, decision: deny }
  - { tool: get_x, decision: deny }
  - { server: a, tool: get_x, labels: private }
  - { tool: put, args: { n: { min: 1 } }, decision: deny }
  - { tool: put, decision: allow }
methods: { sampling/createmessage: deny, skills/list: allow }";
    let warnings = load(&[("/p.yaml", text)]).unwrap().warnings;
    assert_eq!(warnings.iter().map(|warning| warning.origin.line).collect::<Vec<_>>(), [4, 9]);
    assert!(warnings[0].message.contains("line 3"));
}
