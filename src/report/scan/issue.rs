//! A finding, traced back to the entry and the words that caused it.

use std::cell::LazyCell;
use std::path::Path;

use hashbrown::HashMap;
use serde::Serialize;
use serde_json::json;

use super::Reply;
use crate::detect::{self, poison};
use crate::engine::{Action, Finding, Provenance};
use crate::frame::Json;
use crate::mcp::Method;
use crate::policy::Rule;
use crate::report::sarif::{Item, Level};

#[derive(Serialize)]
pub struct Issue {
    pub server: String,
    /// The tool, prompt or resource, or `instructions`.
    pub name: String,
    /// `None` for what no rule decides, such as an entry without a name.
    pub rule: Option<Rule>,
    pub threat: Option<&'static str>,
    pub level: Level,
    /// What a gateway in enforce mode would do.
    pub action: Action,
    pub field: String,
    pub span: Option<Span>,
    /// The matched text, with secrets masked.
    pub excerpt: String,
    pub reason: String,
    /// Where the entry starts in a saved catalog.
    pub line: Option<usize>,
}

/// Bytes of the field's text, after JSON escapes are decoded.
#[derive(Clone, Copy, Serialize)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Issue {
    pub(super) fn about(server: &str, name: &str, level: Level, reason: String) -> Self {
        Self {
            server: server.to_owned(),
            name: detect::mask(name).into_owned(),
            rule: None,
            threat: None,
            level,
            action: if level == Level::Error { Action::Deny } else { Action::Flag },
            field: String::new(),
            span: None,
            excerpt: String::new(),
            reason,
            line: None,
        }
    }

    pub(super) fn unusable_schema(server: &str, tool: &str, problem: String) -> Self {
        let (rule, issue) = (Rule::ArgSchema, Self::about(server, tool, Level::Note, problem));
        Self {
            rule: Some(rule),
            threat: rule.threat(),
            field: format!("tools[{}].inputSchema", issue.name),
            ..issue
        }
    }

    /// `file` is where a viewer should show it: the saved catalog, or the config.
    pub fn to_sarif(&self, file: Option<&Path>) -> Item {
        let Self { field, span, excerpt, reason, action, .. } = self;
        Item {
            rule: self.rule,
            level: self.level,
            message: if excerpt.is_empty() {
                format!("{field}: {reason}")
            } else {
                format!("{field}: {reason}: {excerpt}")
            },
            file: file.map(|file| (file.to_owned(), self.line)),
            subject: format!("{}/{}", self.server, self.name),
            properties: json!({ "field": field, "span": span, "excerpt": excerpt, "action": action }),
        }
    }
}

/// The engine decides what is a finding. The detector is asked again only for the span and the
/// reason, which a refusal has no use for.
pub(super) fn explain(server: &str, reply: &Reply, findings: Vec<Finding>) -> Vec<Issue> {
    let page = LazyCell::new(|| Page::of(reply));
    let explain = |finding: Finding| {
        let (position, entry) = page.entry(&finding.field).unzip();
        let name = entry.map(|entry| {
            entry.str_at("name").unwrap_or(if entry.is_object() { "" } else { "instructions" })
        });
        let detail = entry.and_then(|entry| {
            page.assess(entry).into_iter().find(|detail| detail.excerpt == finding.evidence)
        });
        let reason = detail.as_ref().map_or_else(
            || finding.why.to_string(),
            |detail| format!("the text {}", detail.reason),
        );
        let issue = Issue::about(server, name.unwrap_or_default(), level(&finding), reason);
        let field = finding.field.trim_start_matches("result.");
        Issue {
            rule: finding.rule,
            threat: finding.rule.and_then(Rule::threat),
            action: finding.action,
            field: detail
                .as_ref()
                .filter(|detail| !field.ends_with(&detail.field))
                .map_or(field.to_owned(), |detail| format!("{field}.{}", detail.field)),
            span: detail.map(|detail| Span { start: detail.span.start, end: detail.span.end }),
            excerpt: finding.evidence,
            line: position.and_then(|position| reply.lines.get(position).copied()),
            ..issue
        }
    };
    findings.into_iter().map(explain).collect()
}

fn level(finding: &Finding) -> Level {
    match finding.action {
        // Two servers that each have a `search` are no cause for alarm.
        Action::Flag
            if finding.rule == Some(Rule::Shadowing)
                && finding.provenance == Provenance::Observed =>
        {
            Level::Note
        }
        Action::Flag | Action::Mask | Action::Ask => Level::Warning,
        Action::Drop | Action::Deny => Level::Error,
    }
}

struct Page<'a> {
    reply: &'a Reply,
    entries: Vec<Json<'a>>,
    positions: HashMap<&'a str, usize>,
    siblings: poison::Siblings,
}

impl<'a> Page<'a> {
    fn of(reply: &'a Reply) -> Self {
        let entries: Vec<_> = reply.entries().into_iter().flat_map(Json::items).collect();
        let named = entries
            .iter()
            .enumerate()
            .filter_map(|(position, entry)| Some((entry.str_at("name")?, position)));
        let positions: HashMap<_, _> = named.rev().collect();
        Self { reply, siblings: positions.keys().copied().collect(), entries, positions }
    }

    /// The entry that a field such as `tools[search].description` or `prompts[2]` lies in.
    fn entry(&self, field: &str) -> Option<(usize, Json<'a>)> {
        let Some((_, inside)) = field.split_once('[') else {
            return self
                .reply
                .result()?
                .get("instructions")
                .filter(|_| field.ends_with("instructions"))
                .map(|text| (0, text));
        };
        // A name may hold brackets of its own.
        let labels = || inside.match_indices(']').filter_map(|(end, _)| inside.get(..end));
        let by_name = labels().find_map(|label| self.positions.get(label).copied());
        let position = by_name.or_else(|| labels().next()?.parse().ok())?;
        Some((position, *self.entries.get(position)?))
    }

    fn assess(&self, entry: Json<'_>) -> Vec<poison::Finding> {
        match entry.as_str() {
            Some(text) => poison::assess_instructions(text),
            None if self.reply.method == Method::ListTools => poison::assess(entry, &self.siblings),
            None => poison::assess_entry(entry),
        }
    }
}
