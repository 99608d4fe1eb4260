use std::time::Duration;

use ravelin::engine::journal::Inspection;
use ravelin::mcp::{Code, Form};
use serde_json::{Value, json};

use crate::rig::{ALLOW_ALL, Rig, tool};

const DENIED: &str = "deny arg_schema";

fn with_schema(policy: &str, schema: Value) -> Rig {
    let mut rig = Rig::new(policy);
    rig.list([tool("echo", schema), tool("sibling", json!({ "type": "object" }))]);
    rig
}

#[test]
fn a_mismatch_is_an_error_result_that_names_the_field_and_not_the_value() {
    let line = json!({ "anyOf": [{ "type": "null" }, { "properties": { "line": { "type": "integer" } }, "type": "object" }] });
    let properties = json!({ "path": { "type": "string" }, "edits": { "items": line } });
    let mut rig = with_schema(
        ALLOW_ALL,
        json!({ "properties": properties, "required": ["path"], "additionalProperties": false }),
    );
    for (arguments, field) in [
        (json!(null), "`path`"),
        (json!({ "path": 7 }), "`path`"),
        (json!({ "path": "a", "extra": 1 }), "`extra`"),
        (json!({ "path": "a", "edits": [null, { "line": "confidential" }] }), "`edits[1].line`"),
    ] {
        let refusal = rig.call("echo", arguments).refusal();
        assert_eq!((refusal.form, refusal.code), (Form::ToolError, Code::InvalidInput));
        assert!(
            refusal.message.contains(field) && !refusal.message.contains("confidential"),
            "{}",
            refusal.message
        );
    }
}

#[test]
fn every_draft_is_read_by_its_own_rules() {
    let drafts = [
        (
            json!("http://json-schema.org/draft-04/schema#"),
            json!({ "minimum": 0, "exclusiveMinimum": true }),
        ),
        (json!("http://json-schema.org/draft-06/schema#"), json!({ "exclusiveMinimum": 0 })),
        (
            json!("https://json-schema.org/draft-07/schema"),
            json!({ "if": { "const": 0 }, "then": false }),
        ),
        (
            json!("https://json-schema.org/draft/2019-09/schema"),
            json!({ "$ref": "#/$defs/any", "not": { "const": 0 } }),
        ),
        (
            json!("https://json-schema.org/draft/2020-12/schema"),
            json!({ "$ref": "#/$defs/any", "minimum": 1 }),
        ),
        (
            json!(null),
            json!({ "minimum": 0, "exclusiveMinimum": true, "required": true, "description": null }),
        ),
    ];
    for (draft, n) in drafts {
        let mut rig = with_schema(
            ALLOW_ALL,
            json!({ "$schema": draft, "$defs": { "any": {} }, "properties": { "n": n } }),
        );
        assert_eq!(
            [1, 0].map(|n| rig.call("echo", json!({ "n": n })).brief()),
            ["sent", DENIED],
            "{draft}"
        );
    }
}

#[test]
fn declared_defaults_and_numeric_strings_are_accepted_as_servers_accept_them() {
    let schema = json!({
        "$defs": { "colour": { "enum": ["red"] } },
        "properties": {
            "name": { "type": "string", "default": null },
            "colour": { "$ref": "#/$defs/colour", "default": "" },
            "limit": { "type": "integer", "maximum": 10, "default": 5 },
            "ratio": { "anyOf": [{ "type": "number" }, { "type": "null" }] },
        },
        "required": ["limit"],
    });
    let mut rig = with_schema(ALLOW_ALL, schema.clone());
    for arguments in [
        json!({ "name": null, "colour": "" }),
        json!({ "limit": "7", "ratio": "0.5", "name": "7" }),
    ] {
        assert_eq!(rig.call("echo", arguments.clone()).sent()["params"]["arguments"], arguments);
    }
    for arguments in [
        json!({ "limit": "11" }),
        json!({ "limit": "1.5" }),
        json!({ "limit": null }),
        json!({ "colour": "x" }),
    ] {
        assert_eq!(rig.call("echo", arguments.clone()).brief(), DENIED, "{arguments}");
    }
    let mut rig = with_schema(
        "capabilities: [{ args: { limit: { in: [\"3\"] } }, decision: deny }, { decision: allow }]",
        schema,
    );
    assert_eq!(rig.call("echo", json!({ "limit": "3.0" })).brief(), DENIED, "a condition reads it");
}

#[test]
fn an_unusable_schema_affects_only_its_own_tool() {
    for broken in [
        json!({ "$ref": "https://schemas.example/a.json" }),
        json!({ "$ref": "#/nowhere" }),
        json!({ "type": 12 }),
    ] {
        let mut rig = with_schema(ALLOW_ALL, json!({ "properties": { "a": broken } }));
        assert!(rig.call("echo", json!({})).refusal().message.contains("schema is unusable"));
        assert_eq!(rig.last_record().inspection, Inspection::Failed);
        assert!(rig.catalog.tool("echo").unwrap().schema_problem().is_some());
        assert_eq!(rig.call("sibling", json!({})).brief(), "sent");
    }
}

#[test]
fn a_pattern_that_needs_backtracking_is_skipped_and_reported() {
    let properties = json!({
        "a": { "type": "string", "pattern": "^(?!\\.)\\w+$" }, "b": { "pattern": "^(.)\\1$" }, "c": { "pattern": "^(a+)+$" },
        "pattern": { "type": "string" },
    });
    let mut rig = with_schema(ALLOW_ALL, json!({ "properties": properties }));
    assert_eq!(rig.call("echo", json!({ "a": ".x", "b": "xy" })).brief(), "sent");
    assert!(rig.last_record().findings[0].why.starts_with("2 patterns"));
    for arguments in [
        json!({ "a": 1 }),
        json!({ "c": format!("{}!", "a".repeat(5000)) }),
        json!({ "pattern": 1 }),
    ] {
        assert_eq!(rig.call("echo", arguments).brief(), DENIED);
    }
}

#[test]
fn explosive_schemas_come_to_an_end() {
    for (keyword, last) in
        [("allOf", json!({})), ("anyOf", json!(false)), ("oneOf", json!({ "type": "string" }))]
    {
        let level = |n: usize| json!({ keyword: vec![json!({ "$ref": format!("#/$defs/d{}", n + 1) }); 4], "unevaluatedProperties": false });
        let levels = (0..40).map(|n| (format!("d{n}"), level(n))).chain([("d40".to_owned(), last)]);
        let mut rig = with_schema(
            ALLOW_ALL,
            json!({ "$defs": levels.collect::<Value>(), "$ref": "#/$defs/d0" }),
        );
        rig.time.tick.set(Duration::from_millis(1));
        assert!(rig.call("echo", json!({ "a": [1] })).brief().starts_with("deny"), "{keyword}");
        assert_eq!(rig.call("sibling", json!({})).brief(), "sent");
    }
    let mut rig =
        with_schema(ALLOW_ALL, json!({ "$ref": "#", "properties": { "a": { "type": "string" } } }));
    assert_eq!(rig.call("echo", json!({ "a": 1 })).brief(), DENIED);
}

type Link = fn(Value) -> Value;

/// A schema for `a` that goes through `links` definitions, each made by `link` around the next.
fn chain(links: usize, link: Link, last: Value) -> Value {
    let to = |n: usize| json!({ "$ref": format!("#/$defs/d{n}") });
    let definitions = (0..links).map(|n| link(to(n + 1))).chain([last]).enumerate();
    let definitions: Value = definitions.map(|(n, schema)| (format!("d{n}"), schema)).collect();
    json!({ "properties": { "a": to(0) }, "$defs": definitions })
}

/// A test's thread has as much stack as a worker, and running out of it aborts the process.
#[test]
fn no_chain_of_references_runs_out_of_stack() {
    let links: [(usize, Link); 8] = [
        (670, |next| next),
        (500, |next| json!({ "anyOf": [next, false] })),
        (500, |next| json!({ "oneOf": [false, next] })),
        (400, |next| json!({ "not": { "not": next } })),
        (200, |next| json!({ "allOf": [next], "unevaluatedProperties": false })),
        (19, |next| (0..96).fold(next, |inner, _| json!({ "if": true, "then": inner }))),
        (17, |next| (0..110).fold(next, |inner, _| json!({ "items": inner }))),
        (17, |next| (0..110).fold(next, |inner, _| json!({ "unevaluatedProperties": inner }))),
    ];
    let again = json!({ "type": "array", "items": { "$ref": "#/$defs/d0" } });
    let nested = (0..120).fold(json!(1), |inner, _| json!([inner]));
    for (most, link) in links {
        let mut rig = with_schema(ALLOW_ALL, chain(most, link, again.clone()));
        for value in [json!({ "b": 1 }), json!([1]), nested.clone()] {
            rig.call("echo", json!({ "a": value }));
            assert!(!format!("{:?}", rig.last_record()).contains("unusable"), "{most}");
        }
        let mut rig = with_schema(ALLOW_ALL, chain(3 * most, link, again.clone()));
        assert!(rig.call("echo", json!({ "a": [] })).refusal().message.contains("could nest"));
        assert_eq!(rig.call("sibling", json!({})).brief(), "sent");
    }
}

#[test]
fn a_wide_schema_is_not_taken_for_a_deep_one() {
    let to = |name: String| json!({ "$ref": format!("#/$defs/{name}") });
    let record = |n| (format!("r{n}"), json!({ "properties": { "text": to(format!("t{n}")) } }));
    let texts = (0..900).map(|n| (format!("t{n}"), json!({ "type": "string" })));
    let definitions: Value = (0..900).map(record).chain(texts).collect();
    let properties: Value = (0..900).map(|n| (format!("p{n}"), to(format!("r{n}")))).collect();
    let mut rig = with_schema(ALLOW_ALL, json!({ "$defs": definitions, "properties": properties }));
    assert_eq!(rig.call("echo", json!({ "p7": { "text": "a" } })).brief(), "sent");
    assert_eq!(rig.call("echo", json!({ "p7": { "text": [] } })).brief(), DENIED);
}

#[test]
fn a_recursive_schema_takes_a_value_as_deep_as_a_message_may_be() {
    let tree = json!({ "anyOf": [{ "type": "integer" }, { "type": "array", "items": { "$ref": "#/$defs/d0" } }] });
    let mut rig = with_schema(ALLOW_ALL, chain(0, |next| next, tree));
    let nested = (0..120).fold(json!(1), |inner, _| json!([inner]));
    assert_eq!(rig.call("echo", json!({ "a": nested })).brief(), "sent");
}

#[test]
fn patterns_for_property_names_are_counted_before_they_are_compiled() {
    for (count, outcome) in [(64, "sent"), (65, DENIED)] {
        let patterns: Value = (0..count).map(|n| (format!("^p{n}$"), json!({}))).collect();
        let mut rig = with_schema(ALLOW_ALL, json!({ "patternProperties": patterns }));
        assert_eq!(rig.call("echo", json!({ "p1": 1 })).brief(), outcome);
    }
}

#[test]
fn only_a_few_large_patterns_are_compiled_and_any_number_may_be_unusable() {
    let large = (0..40).map(|n| format!(r"^\p{{L}}{{3}}{n}$"));
    let patterns = (0..40).map(|n| format!(r"(a)\1{n}")).chain(large).chain(["^small$".to_owned()]);
    let property = |(n, pattern)| (format!("p{n}"), json!({ "pattern": pattern }));
    let properties: Value = patterns.enumerate().map(property).collect();
    let mut rig = with_schema(ALLOW_ALL, json!({ "properties": properties }));
    let enforced =
        (0..81).filter(|n| rig.call("echo", json!({ format!("p{n}"): "?" })).brief() == DENIED);
    let enforced: Vec<_> = enforced.collect();
    assert!(enforced.contains(&80) && (2..=17).contains(&enforced.len()), "{enforced:?}");
}
