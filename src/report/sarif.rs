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
    /// The file to show it in, and the line.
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
    let rules: Vec<_> =
        Rule::ALL.into_iter().map(descriptor).chain([gateway_descriptor()]).collect();
    let tool = json!({ "driver": { "name": "Ravelin", "version": env!("CARGO_PKG_VERSION"), "rules": rules } });
    write!(out, r#"{{"$schema":"{SCHEMA}","version":"2.1.0","runs":[{{"tool":{tool},"results":["#)?;
    for (index, item) in items.into_iter().enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut out, &result(item))?;
    }
    out.write_all(b"\n]}]}\n")?;
    out.flush()
}

fn descriptor(rule: Rule) -> Value {
    let mappings = [rule.owasp_llm(), rule.owasp_agentic(), rule.atlas()].concat();
    let tags: Vec<_> = ["security"].into_iter().chain(rule.threat()).chain(mappings).collect();
    json!({
        "id": rule.name(),
        "shortDescription": { "text": rule.summary() },
        "fullDescription": { "text": format!("{}. {}.", rule.summary(), rule.action()) },
        "help": { "text": "`ravelin rules` lists the rules, and `ravelin explain` gives the narrowest fix for a refusal." },
        "properties": { "tags": tags },
    })
}

fn gateway_descriptor() -> Value {
    let text = "A refusal that no rule decided: a stop, a limit or a malformed message";
    json!({ "id": NO_RULE, "shortDescription": { "text": text } })
}

fn result(item: Item) -> Value {
    let id = item.rule.map_or(NO_RULE, Rule::name);
    let index =
        Rule::ALL.iter().position(|&rule| Some(rule) == item.rule).unwrap_or(Rule::ALL.len());
    let logical = json!([{ "fullyQualifiedName": item.subject, "kind": "function" }]);
    let location = match &item.file {
        None => json!({ "logicalLocations": logical }),
        Some((path, line)) => json!({
            "physicalLocation": {
                "artifactLocation": { "uri": uri(path) },
                "region": { "startLine": line.unwrap_or(1).max(1) },
            },
            "logicalLocations": logical,
        }),
    };
    let fingerprint = Sha256::digest([id, &item.subject, &item.message].join("\0"));
    json!({
        "ruleId": id,
        "ruleIndex": index,
        "level": item.level,
        "message": { "text": literal(&item.message) },
        "locations": [location],
        "partialFingerprints": { "ravelin/v1": const_hex::encode(fingerprint) },
        "properties": if item.properties.is_object() { item.properties } else { json!({}) },
    })
}

/// In a SARIF message, brackets make a link and braces a placeholder.
fn literal(text: &str) -> String {
    text.replace('\\', r"\\")
        .replace('[', r"\[")
        .replace(']', r"\]")
        .replace('{', "{{")
        .replace('}', "}}")
}

/// A relative path stays relative, so that a viewer finds it in its checkout.
fn uri(path: &Path) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
    let scheme = if path.is_absolute() { "file://" } else { "" };
    let path = path.strip_prefix(".").unwrap_or(path);
    format!("{scheme}{}", percent_encode(path.as_os_str().as_encoded_bytes(), RESERVED))
}

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
const NO_RULE: &str = "gateway";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_points_at_its_rule_and_keeps_hostile_text_literal() {
        let item = |rule| Item {
            rule,
            level: Level::Error,
            message: "see [here](1) {0}".into(),
            file: Some(("./my tools/é.json".into(), Some(7))),
            subject: "files/read".into(),
            properties: Value::Null,
        };
        let mut out = Vec::new();
        write(&mut out, [item(Some(Rule::RugPull)), item(None)]).unwrap();
        let run = &serde_json::from_slice::<Value>(&out).unwrap()["runs"][0];
        for (result, id) in run["results"].as_array().unwrap().iter().zip(["rug_pull", "gateway"]) {
            assert_eq!(
                run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"],
                id
            );
            assert_eq!(result["message"]["text"], r"see \[here\](1) {{0}}");
            assert_eq!(
                result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
                "my%20tools/%C3%A9.json"
            );
        }
    }
}
