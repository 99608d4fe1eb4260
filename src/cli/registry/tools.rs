//! `tools`: the registry of pinned definitions.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::authority::{self, authorise, operator};
use super::{State, record};
use crate::audit::Change;
use crate::cli::output::{Format, printable, table};
use crate::cli::{Exit, Failure};
use crate::engine::ledger::{self, Digest, Entry, INSTRUCTIONS, Ledger, Standing};
use crate::store::{Home, Store};

#[derive(Subcommand)]
pub enum Command {
    /// List the tools that have been seen, with their state and digest
    List(Selection),
    /// Show what has changed since it was pinned, and what inspection has found
    Diff(Selection),
    /// Accept one tool's present definition, findings included, or all of a server's clean ones
    #[command(after_help = authority::HELP)]
    Approve {
        #[command(flatten)]
        selection: Selection,
        /// Fail unless this is the tool's present definition
        #[arg(long)]
        digest: Option<Digest>,
    },
    /// Hide a tool and refuse calls to it under any definition, until it is approved
    Block(Selection),
    /// Remove the pins of a server or tool, so that what it lists next is pinned afresh
    #[command(after_help = authority::HELP)]
    Forget(Selection),
}

#[derive(Args)]
pub struct Selection {
    /// A server's name or, where several share it, its identity
    #[arg(long)]
    server: Option<String>,
    /// A tool's name
    #[arg(long)]
    tool: Option<String>,
    /// The server's instructions, which are pinned like a tool
    #[arg(long, conflicts_with = "tool")]
    instructions: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Command {
    pub(super) fn run(self, state: &State) -> Result<Exit, Failure> {
        match self {
            Self::List(selection) => list(&selection, &state.store),
            Self::Diff(selection) => diff(&selection, &state.store),
            Self::Approve { selection, digest } => approve(&selection, digest, state),
            Self::Block(selection) => block(&selection, state),
            Self::Forget(selection) => forget(&selection, state),
        }
        .map(|()| Exit::Success)
    }
}

impl Selection {
    fn tool(&self) -> Option<&str> {
        if self.instructions { Some(INSTRUCTIONS) } else { self.tool.as_deref() }
    }

    fn entries(&self, store: &Store) -> Result<Vec<Entry>, Failure> {
        let mut entries = store.entries(self.server.as_deref())?;
        entries.retain(|entry| self.tool().is_none_or(|tool| entry.tool == tool));
        Ok(entries)
    }

    /// For a change, which must name something that exists.
    fn named_entries(&self, store: &Store) -> Result<Vec<Entry>, Failure> {
        if self.server.is_none() && self.tool().is_none() {
            return Err(Failure::bad_input(
                "name a --server, a --tool or both. `ravelin tools list` shows them",
            ));
        }
        let unknown = "no such server or tool has been seen. `ravelin tools list` shows those that have; \
            a server's tools are pinned when a client first lists them through the gateway";
        Some(self.entries(store)?)
            .filter(|entries| !entries.is_empty())
            .ok_or_else(|| Failure::bad_input(unknown))
    }

    /// Prints the outcome of a change.
    fn report(&self, store: &Store, text: String) -> Result<(), Failure> {
        Ok(self.format.print(&json!({ "tools": self.entries(store)? }), |_| text)?)
    }
}

/// Another project's `postgres` is another server, and loosening must not reach it by accident.
pub(super) fn require_one_server(entries: &[Entry]) -> Result<(), Failure> {
    let servers: BTreeMap<_, _> =
        entries.iter().map(|entry| (&entry.identity, &entry.endpoint)).collect();
    if servers.len() <= 1 {
        return Ok(());
    }
    let choices = table(
        ["--server", "RUNS"],
        servers.into_iter().map(|(identity, endpoint)| [identity.clone(), endpoint.clone()]),
    );
    Err(Failure::bad_input(format!(
        "that fits several servers. Name one by its identity:\n{choices}"
    )))
}

fn list(selection: &Selection, store: &Store) -> Result<(), Failure> {
    let entries = selection.entries(store)?;
    Ok(selection.format.print(&json!({ "tools": entries }), |_| listing(&entries))?)
}

fn listing(entries: &[Entry]) -> String {
    if entries.is_empty() {
        return "No tools are pinned. A server's tools are pinned when a client first lists them through the gateway.".into();
    }
    let mut identities = BTreeMap::new();
    for entry in entries {
        identities
            .entry(&entry.server)
            .and_modify(|(first, shared)| *shared |= *first != &entry.identity)
            .or_insert((&entry.identity, false));
    }
    let row = |entry: &Entry| {
        let is_shared = identities.get(&entry.server).is_some_and(|&(_, shared)| shared);
        let server = if is_shared { &entry.identity } else { &entry.server };
        let flagged = if entry.is_suspect() { ", flagged" } else { "" };
        [
            server.clone(),
            entry.label().into(),
            format!("{}{flagged}", state(entry)),
            entry.digest.to_string(),
        ]
    };
    let mut text = table(["SERVER", "TOOL", "STATE", "DIGEST"], entries.iter().map(row));
    if entries.iter().any(needs_review) {
        text.push_str("\n\n`ravelin tools diff` shows what is changed or flagged.");
    }
    text
}

fn state(entry: &Entry) -> &'static str {
    match entry.state {
        Standing::Observed => "observed",
        Standing::Approved => "approved",
        Standing::Changed => "changed",
        Standing::Added => "changed (added)",
        Standing::Blocked => "blocked",
    }
}

fn needs_review(entry: &Entry) -> bool {
    entry.state.is_change() || entry.is_suspect()
}

/// An entry with what a person should read before approving it.
#[derive(Serialize)]
struct Review<'a> {
    #[serde(flatten)]
    entry: &'a Entry,
    diff: String,
}

fn reviews<'a>(
    store: &Store,
    entries: impl Iterator<Item = &'a Entry>,
) -> Result<Vec<Review<'a>>, Failure> {
    let review = |entry: &'a Entry| {
        let is_accepted = matches!(entry.state, Standing::Observed | Standing::Approved);
        Ok(Review {
            entry,
            diff: if is_accepted { String::new() } else { ledger::changes(store, entry)? },
        })
    };
    entries.map(review).collect()
}

fn describe(reviews: &[Review<'_>]) -> String {
    let mut text = String::new();
    for Review { entry, diff } in reviews {
        let _ = writeln!(
            text,
            "{}/{}: {}, {}",
            entry.server,
            printable(entry.label()),
            state(entry),
            entry.digest
        );
        diff.lines().for_each(|line| _ = writeln!(text, "  {line}"));
        for flag in &entry.findings {
            let _ = writeln!(
                text,
                "  ! {} in {}: {}: {:?}",
                flag.rule,
                printable(&flag.field),
                printable(&flag.reason),
                flag.excerpt
            );
        }
    }
    text
}

fn diff(selection: &Selection, store: &Store) -> Result<(), Failure> {
    let is_named = selection.server.is_some() || selection.tool().is_some();
    let entries =
        if is_named { selection.named_entries(store)? } else { selection.entries(store)? };
    let reviews = reviews(store, entries.iter().filter(|entry| needs_review(entry)))?;
    let advice = if reviews.is_empty() {
        "Nothing is changed or flagged."
    } else {
        "\n`ravelin tools approve --server NAME` accepts a server's clean changes. A flagged tool needs `--tool NAME` too."
    };
    Ok(selection.format.print(&json!({ "tools": reviews }), |_| describe(&reviews) + advice)?)
}

fn approve(
    selection: &Selection,
    digest: Option<Digest>,
    State { home, store }: &State,
) -> Result<(), Failure> {
    let mut entries = selection.named_entries(store)?;
    if let Some(digest) = digest {
        entries.retain(|entry| entry.digest == digest);
        if entries.is_empty() {
            return Err(Failure::bad_input(format!(
                "the present definition is not {digest}. `ravelin tools diff` shows it"
            )));
        }
    }
    require_one_server(&entries)?;
    let named = selection.tool().is_some();
    let (skipped, chosen): (Vec<_>, Vec<_>) = entries
        .into_iter()
        .partition(|entry| !named && (entry.is_suspect() || entry.state == Standing::Blocked));
    let mut text = format!("Approved {}.", count(&chosen));
    if let Some(first) = chosen.first() {
        let shown = reviews(store, chosen.iter().filter(|entry| named || needs_review(entry)))?;
        let approver = authorise(
            home,
            &describe(&shown),
            &format!("Approve {} of {} ({})?", count(&chosen), first.server, first.endpoint),
        )?;
        store.approve(&chosen, named)?;
        record_entries(home, "tools approve", &chosen, &approver)?;
    }
    for entry in &skipped {
        let why = if entry.is_suspect() { "flagged" } else { "blocked" };
        let flag = if entry.tool == INSTRUCTIONS { "--instructions" } else { "--tool" };
        let _ = write!(
            text,
            "\nLeft out {}: it is {why}, and must be named with {flag}.",
            printable(entry.label())
        );
    }
    selection.report(store, text)
}

fn block(selection: &Selection, State { home, store }: &State) -> Result<(), Failure> {
    let entries = selection.named_entries(store)?;
    store.block(&entries)?;
    record_entries(home, "tools block", &entries, &operator())?;
    selection.report(
        store,
        format!("Blocked {}. `ravelin tools approve --tool NAME` lifts a block.", count(&entries)),
    )
}

fn forget(selection: &Selection, State { home, store }: &State) -> Result<(), Failure> {
    let entries = selection.named_entries(store)?;
    require_one_server(&entries)?;
    if let Some(Entry { server, identity, .. }) = entries.first() {
        let question = format!(
            "Forget {} of {server}, and pin whatever it lists next without asking?",
            count(&entries)
        );
        let approver = authorise(home, "", &question)?;
        store.forget(identity, selection.tool())?;
        record_entries(home, "tools forget", &entries, &approver)?;
    }
    selection.report(store, format!("Forgot {}.", count(&entries)))
}

/// One record for each server, which names every definition by its digest.
pub fn record_entries(
    home: &Home,
    command: &str,
    entries: &[Entry],
    approver: &str,
) -> Result<(), Failure> {
    entries.chunk_by(|one, next| one.identity == next.identity).try_for_each(|entries| {
        let Some(first) = entries.first() else { return Ok(()) };
        let definition = |entry: &Entry| json!({ "tool": entry.label(), "digest": entry.digest });
        let definitions: Vec<_> = entries.iter().map(definition).collect();
        let change = Change {
            command,
            server: Some(&first.server),
            tool: (entries.len() == 1).then(|| first.label()),
            approval: None,
            approver,
            details: json!({ "server_id": first.identity, "definitions": definitions }),
        };
        record(home, &change)
    })
}

fn count(entries: &[Entry]) -> String {
    match entries {
        [only] => printable(only.label()),
        _ => format!("{} definitions", entries.len()),
    }
}
