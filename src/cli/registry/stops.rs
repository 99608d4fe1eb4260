//! `stop` and `resume`.

use std::fmt::Write as _;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use super::authority::{authorise, operator};
use super::{State, record};
use crate::audit::Change;
use crate::cli::output::Format;
use crate::cli::{Exit, Failure};
use crate::engine::ledger::{Ledger, Stop};

// Given together, these mean the calls that match them all.
#[derive(Args)]
pub struct Selection {
    /// Only this server
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    server: Option<String>,
    /// Only this tool
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    tool: Option<String>,
    /// Only this client
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    client: Option<String>,
    /// Only this job of the decision API
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    job: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Args)]
pub struct StopArgs {
    #[command(flatten)]
    selection: Selection,
    /// A note for whoever finds the stop
    #[arg(long)]
    reason: Option<String>,
}

impl Selection {
    fn split(self) -> (Stop, Format) {
        let Self { server, tool, client, job, format } = self;
        (Stop { server, tool, client, job }, format)
    }
}

pub(super) fn stop(args: StopArgs, State { home, store }: &State) -> Result<Exit, Failure> {
    let (stop, format) = args.selection.split();
    store.stop(&stop, args.reason.as_deref())?;
    record(home, &change("stop", &stop, args.reason.as_deref(), &operator()))?;
    let mut text = format!("Stopped {stop}. `{}` lifts it.", stop.resume_command());
    // In an emergency a typing error must not pass for a stop.
    if let Some(server) = &stop.server
        && store.identities(server)?.is_empty()
    {
        let _ = write!(
            text,
            "\nNo server named {server} has listed tools here. `ravelin tools list` shows those that have."
        );
    }
    format.print(&json!({ "stops": store.stops()? }), |_| text)?;
    Ok(Exit::Success)
}

/// Lifts the stop that was made with these very flags or, failing that, all that have them.
pub(super) fn resume(selection: Selection, State { home, store }: &State) -> Result<Exit, Failure> {
    let (wanted, format) = selection.split();
    let mut lifted = store.stops()?;
    let is_exact = lifted.iter().any(|active| active.stop == wanted);
    lifted.retain(
        |active| if is_exact { active.stop == wanted } else { active.stop.is_within(&wanted) },
    );
    let (mut details, mut text) = (String::new(), String::new());
    for active in &lifted {
        let reason =
            active.reason.as_ref().map(|reason| format!(": {reason:?}")).unwrap_or_default();
        let _ = writeln!(details, "Stopped {} at {:.0}{reason}", active.stop, active.since);
        let _ = writeln!(text, "Lifted the stop on {}.", active.stop);
    }
    if !lifted.is_empty() {
        let approver = authorise(home, &details, "Resume?")?;
        store.resume(lifted.iter().map(|active| &active.stop))?;
        for active in &lifted {
            record(home, &change("resume", &active.stop, active.reason.as_deref(), &approver))?;
        }
    }
    let remaining = store.stops()?;
    for stop in remaining.iter().map(|active| &active.stop) {
        let _ = writeln!(text, "Still stopped: {stop}. `{}` lifts it.", stop.resume_command());
    }
    let text = if text.is_empty() { "Nothing is stopped.".into() } else { text };
    format.print(&json!({ "resumed": lifted, "stops": remaining }), |_| text)?;
    Ok(if lifted.is_empty() && !remaining.is_empty() { Exit::Findings } else { Exit::Success })
}

fn change<'a>(
    command: &'a str,
    stop: &'a Stop,
    reason: Option<&str>,
    approver: &'a str,
) -> Change<'a> {
    Change {
        command,
        server: stop.server.as_deref(),
        tool: stop.tool.as_deref(),
        approval: None,
        approver,
        details: json!({ "client": stop.client, "job": stop.job, "reason": reason }),
    }
}
