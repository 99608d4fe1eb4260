//! Arguments that make a call more than its tool's name says.

use super::Effect;
use super::vocabulary::*;
use crate::frame::{Json, Kind};
use crate::policy::words::words;

/// `Read`, unless the arguments carry a command, SQL, a method other than GET or a path to save to.
pub(super) fn carried_by(value: Json<'_>) -> Effect {
    let members =
        value.members().map(|(key, value)| of_member(key, value).stricter(carried_by(value)));
    members.chain(value.items().map(carried_by)).fold(Effect::Read, Effect::stricter)
}

/// Whether the caller chose a web address for the server to visit.
pub(in crate::policy) fn carries_url(args: Json<'_>) -> bool {
    let is_url = |text: &str| {
        let starts = |scheme: &str| {
            text.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme))
        };
        starts("https://") || starts("http://")
    };
    args.str_at("url").is_some() || args.strings().any(|(_, text)| is_url(text.trim_start()))
}

fn of_member(key: &str, value: Json<'_>) -> Effect {
    let text = value.as_str().unwrap_or_default();
    if text.is_empty() && (value.kind() != Kind::Array || value.is_empty()) {
        return Effect::Read;
    }
    let mut words = words(key);
    let Some(first) = words.next() else { return Effect::Read };
    let last = words.last().unwrap_or(first);
    match (first.as_str(), last.as_str()) {
        (_, "command" | "commands" | "cmd" | "cmdline" | "script" | "argv")
        | ("command", "line") => Effect::Unknown,
        (_, "sql") | ("sql", "query" | "statement" | "text") => Effect::Write,
        (_, "query" | "statement" | "q") if is_sql(text) => Effect::Write,
        (_, "method" | "verb" | "action" | "operation") if changes_something(text) => Effect::Write,
        (first, last) if SAVES.contains(&first) && PLACES.contains(&last) => Effect::Write,
        ("outfile" | "outdir" | "savepath", _) => Effect::Write,
        ("output" | "out" | "dest" | "destination", "output" | "out" | "dest" | "destination")
            if text.contains('/') =>
        {
            Effect::Write
        }
        _ => Effect::Read,
    }
}

/// A search for "select the best plan" or "drop shipping" is not SQL.
fn is_sql(text: &str) -> bool {
    let is_comment = text.trim_start().starts_with("/*") || text.trim_start().starts_with("-- ");
    let mut words = words(text);
    let Some(verb) = words.next() else { return false };
    let mut follows =
        |within, table: &[&str]| words.by_ref().take(within).any(|it| table.contains(&it.as_str()));
    is_comment
        || match verb.as_str() {
            "select" => text.contains([';', '(']) || follows(usize::MAX, &["from"]),
            "with" => {
                text.contains('(') && follows(usize::MAX, &["select", "insert", "update", "delete"])
            }
            "insert" | "replace" | "merge" => follows(3, &["into"]),
            "update" => follows(8, &["set"]),
            "delete" => follows(1, &["from"]),
            "create" | "drop" | "alter" | "truncate" => {
                text.contains(';') || follows(3, SQL_OBJECTS)
            }
            "grant" | "revoke" => follows(8, &["on"]),
            "begin" | "pragma" | "attach" | "copy" | "call" | "exec" | "set" => {
                text.contains([';', '=', '(', '\''])
            }
            _ => false,
        }
}

/// An HTTP method other than GET, or the name of an operation that writes. A download does so only
/// when another argument says where to.
fn changes_something(method: &str) -> bool {
    words(method).next().filter(|verb| verb.as_str() != "download").is_some_and(|verb| {
        [HTTP_METHODS, WRITES, ALWAYS_WRITES, RUNS]
            .iter()
            .any(|table| table.contains(&verb.as_str()))
    })
}
