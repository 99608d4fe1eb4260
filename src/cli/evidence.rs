//! The commands that read the audit trail.

mod audit;

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::{Subcommand, ValueEnum};
use serde_json::json;

use super::flags::PolicyArgs;
use super::output::{Format, print_text, write_to};
use super::{Exit, Failure, input};
use crate::audit::Trail;
use crate::audit::capture::Reader;
use crate::engine::journal::RecordId;
use crate::gateway::config::Address;
use crate::report::dashboard::{Dashboard, DashboardError};
use crate::report::{self, Filter, Status, replay};
use crate::store::Home;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show what ran, what was blocked, and what needs attention
    Status {
        /// Print a one-line summary
        #[arg(long)]
        line: bool,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Say why a message was refused, and what the narrowest fix is
    Explain {
        /// The record that the refusal names [default: the last refusal]
        record: Option<RecordId>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Write the audit trail as a report, or as a drafted policy
    Report {
        #[arg(long, value_enum, default_value_t)]
        format: ReportFormat,
        /// Write to this file, readable only by you [default: standard output]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        filter: Box<Filter>,
    },
    /// Show the audit trail in a browser, live and read-only
    Dashboard {
        /// A loopback address. Port 0 is any free port
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
        listen: Address,
        /// Open it in the default browser
        #[arg(long)]
        open: bool,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Check the audit trail, export its signed heads, or bundle evidence
    #[command(subcommand)]
    Audit(audit::Command),
    /// Run a capture through a policy, and show what it would decide
    ///
    /// Nothing is started and no state is changed. The exit status is 1 if any decision differs
    /// from the captured one.
    Replay {
        /// A file written by --capture
        capture: PathBuf,
        #[command(flatten)]
        policy: PolicyArgs,
        /// Show only the decisions that differ
        #[arg(long)]
        changed: bool,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum ReportFormat {
    /// One line for each record
    #[default]
    Text,
    /// Every record, and totals
    Json,
    /// One self-contained page
    Html,
    /// The findings, as SARIF 2.1.0
    Sarif,
    /// A policy drafted from audit-mode records
    Policy,
}

impl Command {
    pub fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Status { line, format } => {
                let status = Status::read(&Home::open()?).map_err(failure)?;
                match line {
                    true => format
                        .print(&json!({ "state": status.state, "line": status.line() }), |_| {
                            status.line()
                        })?,
                    false => format.print(&status, Status::to_string)?,
                }
            }
            Self::Explain { record, format } => {
                let explanation =
                    report::explain(&Trail::at(Home::locate()?), record).map_err(failure)?;
                format.print(&explanation, ToString::to_string)?;
            }
            Self::Report { format, output, filter } => {
                write_report(format, output.as_deref(), &filter)?
            }
            Self::Dashboard { listen, open, format } => dashboard(listen.0, open, format)?,
            Self::Audit(command) => return command.run(),
            Self::Replay { capture, policy, changed, format } => {
                return run_replay(&capture, policy, changed, format);
            }
        }
        Ok(Exit::Success)
    }
}

fn write_report(
    format: ReportFormat,
    output: Option<&Path>,
    filter: &Filter,
) -> Result<(), Failure> {
    let home = Home::open()?;
    let trail = Trail::at(home.path());
    write_to(output, |out| {
        let written = match format {
            ReportFormat::Text => report::write_text(&trail, filter, out),
            ReportFormat::Json => report::write_json(&trail, filter, out),
            ReportFormat::Html => report::write_html(&home, filter, out),
            ReportFormat::Sarif => report::write_sarif(&trail, filter, out),
            ReportFormat::Policy => report::write_policy(&trail, filter, out),
        };
        written.map_err(failure)
    })
}

fn dashboard(listen: SocketAddr, open: bool, format: Format) -> Result<(), Failure> {
    let dashboard = Dashboard::bind(Home::open()?, listen).map_err(|error| match error {
        DashboardError::NotLoopback(_) => Failure::bad_input(error),
        _ => error.into(),
    })?;
    let url = dashboard.url();
    format.print(&json!({ "url": url }), |_| {
        format!("{url}\nThe address holds the token. Press Ctrl-C to stop.")
    })?;
    if open && let Err(error) = open::that_detached(&url) {
        print_text(&format!(
            "No browser could be opened ({error}), so open the address yourself."
        ))?;
    }
    match dashboard.run()? {}
}

fn run_replay(
    capture: &Path,
    policy: PolicyArgs,
    changed: bool,
    format: Format,
) -> Result<Exit, Failure> {
    let policy = policy.load(None)?;
    let lines = Reader::new(input::open(capture)?, capture).map_err(Failure::bad_input)?;
    let mut replay = replay::run(lines, policy).map_err(|error| match error {
        report::Error::Trail(_) => Failure::bad_input(error),
        _ => failure(error),
    })?;
    replay.decisions.retain(|decision| decision.differs || !changed);
    format.print(&replay, ToString::to_string)?;
    Ok(if replay.differences > 0 { Exit::Findings } else { Exit::Success })
}

fn failure(error: report::Error) -> Failure {
    match error {
        report::Error::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => error.into(),
        report::Error::NoSuchRecord(_)
        | report::Error::NoRefusal
        | report::Error::NothingToDraft => Failure::bad_input(error),
        _ => error.into(),
    }
}
