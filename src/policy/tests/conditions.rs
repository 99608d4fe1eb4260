use super::*;

/// Whether an `allow` and a `deny` with these conditions match.
fn matches(conditions: &str, args: &Value) -> (bool, bool) {
    let with = |decision, otherwise| {
        let text = format!(
            "default_decision: {otherwise}\ncapabilities: [{{ args: {{ {conditions} }}, decision: {decision} }}]"
        );
        decide(&policy(&text), "", "tool", args) == decision
    };
    (with(Allow, Deny), with(Deny, Allow))
}

const YES: (bool, bool) = (true, true);
const NO: (bool, bool) = (false, false);
const ONLY_DENY: (bool, bool) = (false, true);

#[test]
fn each_test_holds_fails_and_fails_closed_on_another_type() {
    for (test, meets, fails, odd) in [
        ("in: [acme, 7]", json!(7.0), json!("Acme"), json!(["acme"])),
        (
            "in: 9007199254740993",
            json!(9007199254740993_u64),
            json!(9007199254740992_u64),
            json!("7"),
        ),
        ("glob: ['docs/*', '*.md']", json!("docs/a\nb"), json!("src/docs/a"), json!(null)),
        ("regex: '^a+$'", json!("aa"), json!("aa\nb"), json!(1)),
        ("under: /srv/app", json!("/srv/app/a"), json!("/srv/apple"), json!("/srv/app/../x")),
        (
            "host: '*.acme.com'",
            json!("https://API.acme.com./x"),
            json!("https://a.acme.com@acme.com.example"),
            json!(true),
        ),
        (
            "host: 127.0.0.1",
            json!("redis://0x7f.1:6379"),
            json!("localhost:80"),
            json!("http://127.0.0.1\\@a.example"),
        ),
        ("min: 1, max: 5", json!(5), json!(5.5), json!("3")),
        ("max_length: 2", json!("éé"), json!("abc"), json!(["a"])),
        ("max_items: 1", json!([1]), json!([1, 2]), json!("a")),
        ("not: { in: [main] }", json!("dev"), json!("main"), json!({ "is": "main" })),
    ] {
        let outcome = |value: Value| matches(&format!("a: {{ {test} }}"), &json!({ "a": value }));
        assert_eq!([meets, fails, odd].map(outcome), [YES, NO, ONLY_DENY], "{test}");
    }
}

#[test]
fn false_null_and_absent_differ() {
    let outcomes = |test| {
        [json!({ "a": false }), json!({ "a": null }), json!({})].map(|args| matches(test, &args))
    };
    assert_eq!(outcomes("a: { present: true }"), [YES, YES, NO]);
    assert_eq!(outcomes("a: { not: { present: true } }"), [NO, NO, YES]);
    assert_eq!(outcomes("a: { in: [false] }"), [YES, ONLY_DENY, NO]);
    assert_eq!(outcomes("a: { in: [false, null] }"), [YES, YES, NO]);
    assert_eq!(outcomes("a: { not: { in: [true] } }"), [YES, ONLY_DENY, ONLY_DENY]);
}

#[test]
fn an_allow_needs_every_element_and_a_deny_just_one() {
    let outcome = |edits| matches("'edits[*].path': { under: /srv }", &json!({ "edits": edits }));
    assert_eq!(outcome(json!([{ "path": "/srv/a" }, { "path": "/srv/b" }])), YES);
    assert_eq!(outcome(json!([{ "path": "/srv/a" }, { "path": "/etc" }])), ONLY_DENY);
    assert_eq!(outcome(json!([{ "path": "/etc" }, {}])), NO);
    assert_eq!(outcome(json!([])), NO);
    assert_eq!(outcome(json!(r#"[{"path": "/etc"}]"#)), ONLY_DENY);
}

#[test]
fn paths_reach_positions_dotted_keys_and_all_strings() {
    let args = json!({ "a": [{ "b.c": "x" }, "-y"], "-key": 1 });
    assert_eq!(matches(r"'a[0].b\.c': { in: [x] }", &args), YES);
    assert_eq!(matches("'**': { glob: '-y' }", &args), ONLY_DENY);
    assert_eq!(matches("'**': { glob: '-k*' }", &args), NO);
}

#[test]
fn a_key_that_only_some_parsers_would_take_fails_closed() {
    for args in [json!({ "Owners": "acme" }), json!({ "owners": "acme", "ownerſ": "other" })] {
        assert_eq!(matches("owners: { in: [acme] }", &args), ONLY_DENY);
    }
}

#[test]
fn a_wrong_type_does_not_turn_a_later_denial_into_a_question() {
    let policy = policy(
        "capabilities: [{ args: { n: { max: 9 } }, decision: require_approval }, { decision: deny }]",
    );
    assert_eq!(
        [json!(1), json!("99")].map(|n| decide(&policy, "", "pay", &json!({ "n": n }))),
        [Ask, Deny]
    );
}

#[test]
fn candidates_know_which_arguments_are_read() {
    let policy =
        policy("capabilities: [{ tool: a, args: { 'rows.*.n': { max: 1 } }, decision: allow }]");
    let reads = |tool, pointer| policy.candidates("server", "", tool).reads(pointer);
    assert!(reads("a", "/rows/3/n") && !reads("a", "/rows/3/m") && !reads("b", "/rows/3/n"));
}
