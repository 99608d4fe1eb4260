//! The HTML of the report and of the dashboard.
//!
//! All of it is rendered here, where the template escapes every value. A page loads nothing, and its
//! content security policy admits only its own style sheet and script.

mod charts;
mod panels;
mod records;

use std::collections::VecDeque;
use std::io::Write;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

pub(super) use self::panels::{overview, verification};
pub(super) use self::records::{list, without_bulk};
use super::summary::Summary;
use super::words::{counted, local_time, number};
use super::{Error, Filter, Status, Topic};
use crate::audit::{Record, Trail};
use crate::frame::printable;
use crate::policy::{Decision, Rule};
use crate::store::Home;

/// Writes one self-contained page. Its totals cover every record that matches, and it lists the
/// newest [`LISTED`] with findings and as many without.
pub fn write_html(home: &Home, filter: &Filter, mut out: impl Write) -> Result<(), Error> {
    let mut summary = Summary::new();
    let (mut notable, mut plain) = (VecDeque::new(), VecDeque::new());
    filter.each(&Trail::at(home.path()), |record| {
        summary.add(&record);
        let kept = if record.rules.is_empty() { &mut plain } else { &mut notable };
        if kept.len() == LISTED {
            kept.pop_front();
        }
        kept.push_back(without_bulk(*record));
        Ok(())
    })?;
    let mut listed: Vec<Record> = notable.into_iter().chain(plain).collect();
    listed.sort_by_key(|record| std::cmp::Reverse((record.time, record.id)));
    let mut status = Status::read(home)?;
    if let Some(server) = &filter.server {
        // A report on one server may be for someone who is not to learn of the others.
        status.tools.retain(|entry| [&entry.server, &entry.identity].contains(&server));
        status.attention.retain(|concern| concern.kind == Topic::Trail);
    }
    let body = html! {
        (masthead("Audit report", html! { span.muted { "Made " (local_time(Timestamp::now())) } }))
        main {
            (conditions(filter))
            (overview(home, &status, &summary, summary.tally, &counted(summary.records, "record")))
            section.card {
                header {
                    h2 { "Records" }
                    span.muted { (number(listed.len() as u64)) " of " (number(summary.records)) ", newest first" }
                }
                (list(&listed))
            }
        }
    };
    out.write_all(document("Ravelin audit report", &body, None).as_bytes())?;
    Ok(out.flush()?)
}

fn conditions(filter: &Filter) -> Markup {
    let members = serde_json::json!(filter);
    let set = members
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some((key, value.as_str()?)));
    html! { p.conditions { @for (key, value) in set { span.tag { (key) ": " (text(value)) } } } }
}

/// The dashboard, around its first content. The script fetches both parts again as time passes.
pub(super) fn dashboard(overview: &Markup, records: &Markup) -> String {
    let body = html! {
        (masthead("Dashboard", html! { span #live .live { "Live" } }))
        main {
            div #overview { (overview) }
            section.card {
                header {
                    h2 { "Records" }
                    form #search role="search" {
                        input type="search" name="text" placeholder="Search tools, arguments, rules, ids" aria-label="Search";
                        (choice("verdict", [Decision::Allow, Decision::RequireApproval, Decision::Deny].map(Decision::name)))
                        (choice("rule", Rule::ALL.map(Rule::name)))
                    }
                }
                div #records { (records) }
            }
            section.card {
                header { h2 { "Full check" } button #verify type="button" { "Verify every record" } }
                div #verification .padded { span.muted { "Reads the whole trail, as " code { "ravelin audit verify" } " does." } }
            }
        }
    };
    document("Ravelin dashboard", &body, Some(SCRIPT))
}

fn choice<const N: usize>(name: &str, values: [&str; N]) -> Markup {
    html! {
        select name=(name) aria-label=(name) {
            option value="" { "Any " (name) }
            @for value in values { option { (value) } }
        }
    }
}

fn masthead(title: &str, aside: Markup) -> Markup {
    html! {
        header.masthead {
            svg.logo viewBox="0 0 24 24" aria-hidden="true" { path d="M12 2 23 15l-5 7-6-5-6 5-5-7z" {} }
            h1 { "Ravelin " span { (title) } }
            (aside)
        }
    }
}

fn document(title: &str, body: &Markup, script: Option<&str>) -> String {
    let source = |text: &str| format!("'sha256-{}'", STANDARD.encode(Sha256::digest(text)));
    let scripts = script
        .map(|script| format!("; script-src {}; connect-src 'self'", source(script)))
        .unwrap_or_default();
    let policy = format!(
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {}{scripts}",
        source(STYLE)
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body {
                (body)
                @if let Some(script) = script { script { (PreEscaped(script)) } }
            }
        }
    };
    page.into_string()
}

/// Text that a peer chose: it cannot hide characters, or turn the text around it.
fn text(hostile: &str) -> Markup {
    html! { bdi { (printable(hostile)) } }
}

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("dashboard.js");
const LISTED: usize = 500;
