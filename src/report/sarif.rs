//! Findings as SARIF 2.1.0.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::policy::Rule;

/// One result.
pub struct Item {
    /// `None` for a refusal that no rule decided.
    pub rule: Option<Rule>,
    pub level: Level,
    /// Plain text, which may quote a peer.
    pub message: String,
    /// The file to show it in, and the line. Without one, the subject stands in for it.
    pub file: Option<(PathBuf, Option<usize>)>,
    /// What it is about, as `server/tool`.
    pub subject: String,
    /// An object with anything else worth keeping, or null.
    pub properties: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warning,
    Note,
}

/// Writes a log with one run. It holds one item in memory at a time.
pub fn write(mut out: impl Write, items: impl IntoIterator<Item = Item>) -> io::Result<()> {
    let no_rule = descriptor(
        NO_RULE,
        "A refusal that no rule decided",
        "It is a stop, a limit or a malformed message",
        &[],
    );
    let rules: Vec<_> = Rule::ALL.into_iter().map(rule_descriptor).chain([no_rule]).collect();
    let tool = json!({ "driver": { "name": "Ravelin", "version": env!("CARGO_PKG_VERSION"), "rules": rules } });
    write!(out, r#"{{"$schema":"{SCHEMA}","version":"2.1.0","runs":[{{"tool":{tool},"results":["#)?;
    for (index, item) in items.into_iter().enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut out, &result(item))?;
    }
    out.write_all(b"\n]}]}\n")?;
    out.flush()
}

fn rule_descriptor(rule: Rule) -> Value {
    let mappings = [rule.owasp_llm(), rule.owasp_agentic(), rule.atlas()].concat();
    let tags: Vec<_> = rule.threat().into_iter().chain(mappings).collect();
    descriptor(rule.name(), rule.summary(), rule.action(), &tags)
}

/// GitHub's code scanning requires both descriptions and the help.
fn descriptor(id: &str, summary: &str, detail: &str, tags: &[&str]) -> Value {
    let tags = [&["security"], tags].concat();
    json!({
        "id": id,
        "shortDescription": { "text": summary },
        "fullDescription": { "text": format!("{summary}. {detail}.") },
        "help": { "text": "`ravelin rules` lists the rules, and `ravelin explain` gives the narrowest fix for a refusal." },
        "properties": { "tags": tags },
    })
}

fn result(item: Item) -> Value {
    let id = item.rule.map_or(NO_RULE, Rule::name);
    let index =
        Rule::ALL.iter().position(|&rule| Some(rule) == item.rule).unwrap_or(Rule::ALL.len());
    // Code scanning shows no result that lacks a file.
    let (path, line) =
        item.file.unwrap_or_else(|| (item.subject.trim_start_matches('/').into(), None));
    let location = json!({
        "physicalLocation": {
            "artifactLocation": artifact(&path),
            "region": { "startLine": line.unwrap_or(1).max(1) },
        },
        "logicalLocations": [{ "fullyQualifiedName": item.subject, "kind": "function" }],
    });
    // Code scanning reads only `primaryLocationLineHash`. Its own is made from the line, which all
    // the tools of a minified catalog share.
    let fingerprint = Sha256::digest([id, &item.subject, &item.message].join("\0"));
    json!({
        "ruleId": id,
        "ruleIndex": index,
        "level": item.level,
        "message": { "text": literal(&item.message) },
        "locations": [location],
        "partialFingerprints": { "primaryLocationLineHash": const_hex::encode(fingerprint) },
        "properties": if item.properties.is_object() { item.properties } else { json!({}) },
    })
}

/// In a SARIF message, `[text](target)` is a link and braces are a placeholder. A backslash escapes
/// a bracket only inside a link, so the link is broken instead.
fn literal(text: &str) -> String {
    text.replace("](", "] (").replace('{', "{{").replace('}', "}}")
}

/// A relative path stays relative, so that a viewer finds it in its checkout.
fn artifact(path: &Path) -> Value {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
    let path = path.strip_prefix(".").unwrap_or(path);
    let encoded = percent_encode(path.as_os_str().as_encoded_bytes(), RESERVED);
    if path.is_absolute() {
        json!({ "uri": format!("file://{encoded}") })
    } else {
        json!({ "uri": encoded.to_string(), "uriBaseId": "%SRCROOT%" })
    }
}

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
const NO_RULE: &str = "gateway";

#[cfg(test)]
mod tests {
    use super::*;

    fn item(rule: Option<Rule>) -> Item {
        Item {
            rule,
            level: Level::Error,
            message: "tools[a]: see [here](1) {0}".into(),
            file: Some(("./my tools/é.json".into(), Some(7))),
            subject: "files/read".into(),
            properties: Value::Null,
        }
    }

    fn run_of(items: impl IntoIterator<Item = Item>) -> Value {
        let mut out = Vec::new();
        write(&mut out, items).unwrap();
        serde_json::from_slice::<Value>(&out).unwrap()["runs"][0].take()
    }

    #[test]
    fn a_result_points_at_its_rule_and_keeps_hostile_text_literal() {
        let run = run_of([item(Some(Rule::RugPull)), item(None)]);
        for (result, id) in run["results"].as_array().unwrap().iter().zip(["rug_pull", "gateway"]) {
            let index = result["ruleIndex"].as_u64().unwrap() as usize;
            assert_eq!(run["tool"]["driver"]["rules"][index]["id"], id);
            assert_eq!(result["message"]["text"], "tools[a]: see [here] (1) {{0}}");
            assert_eq!(
                result["locations"][0]["physicalLocation"]["artifactLocation"],
                json!({ "uri": "my%20tools/%C3%A9.json", "uriBaseId": "%SRCROOT%" })
            );
        }
    }

    #[test]
    fn code_scanning_finds_what_it_requires_even_without_a_file() {
        let run = run_of([Item { file: None, ..item(None) }]);
        for rule in run["tool"]["driver"]["rules"].as_array().unwrap() {
            for member in ["shortDescription", "fullDescription", "help"] {
                assert!((1..=1024).contains(&rule[member]["text"].as_str().unwrap().len()));
            }
        }
        let result = &run["results"][0];
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(place["artifactLocation"]["uri"], "files/read");
        assert!(result["partialFingerprints"]["primaryLocationLineHash"].is_string());
    }
}
