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
