//! `doctor`.

mod checks;
mod servers;

use std::path::PathBuf;

use self::checks::{Report, Status};
use self::servers::Patient;
use super::files::Files;
use crate::audit::Recorder;
use crate::cli::flags::BackendArgs;
use crate::cli::output::{Format, printable};
use crate::cli::registry::Terminal;
use crate::cli::{Exit, Failure};
use crate::engine::ledger::Ledger;
use crate::runtime::{Backend, Choice};
use crate::store::{Home, Store};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Check this config of many servers, and no client's
    #[arg(long, value_name = "FILE", conflicts_with_all = ["named", "client"])]
    config: Option<PathBuf>,
    /// The policy for servers whose entry or config names none
    #[arg(long, default_value = "default")]
    policy: PathBuf,
    #[command(flatten)]
    backend: BackendArgs,
    /// Start the servers without asking
    #[arg(long, short)]
    yes: bool,
    /// Start no server, and do not ask
    #[arg(long, conflicts_with = "yes")]
    no_start: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(super) fn run(args: &Args) -> Result<Exit, Failure> {
    let mut report = Report::default();
    let state = check_state(&mut report);
    check_backend(&mut report, args.backend.io);
    report.policy(&args.policy);
    let patients = match &args.config {
        Some(config) => servers::of_config(&mut report, config, &args.policy),
        None => servers::of_clients(&mut report, &args.files, &args.policy)?,
    };
    if let Some((home, store)) = state.filter(|_| !patients.is_empty()) {
        if may_start(args, &patients)? {
            patients.iter().for_each(|patient| patient.examine(&mut report, &home, &store));
        } else {
            report.add(
                Status::Note,
                "servers",
                "none was started, so no handshake or tool was checked",
                "pass --yes to start them",
            );
        }
    }
    args.format.print(&report, Report::describe)?;
    Ok(if report.has_failures() { Exit::Findings } else { Exit::Success })
}

fn check_state(report: &mut Report) -> Option<(Home, Store)> {
    let open = || -> Result<_, Box<dyn std::error::Error>> {
        let home = Home::open()?;
        let store = Store::open(&home)?;
        store.check_integrity()?;
        Recorder::open(&home)?;
        tempfile::tempfile_in(home.path())
            .map_err(|cause| format!("cannot write to {}: {cause}", home.path().display()))?;
        Ok((home, store))
    };
    let (home, store) = open()
        .inspect_err(|fault| {
            report.add(
                Status::Fail,
                "state",
                fault,
                "gateways refuse every call until this is mended",
            )
        })
        .ok()?;
    report.pass("state", format!("{} is private, writable and intact", home.path().display()));
    for stop in &store.snapshot().stops {
        report.add(
            Status::Warn,
            "state",
            format!("an emergency stop holds {stop}"),
            format!("run `{}`", stop.resume_command()),
        );
    }
    Some((home, store))
}

fn check_backend(report: &mut Report, choice: Choice) {
    match Backend::select(choice).map(|selection| (selection.backend.name(), selection.fallback)) {
        Ok((name, None)) => report.pass("backend", name),
        Ok((name, Some(why))) => report.pass(
            "backend",
            format!("{name}, which works as well, since io_uring is not available ({why})"),
        ),
        Err(fault) => report.add(Status::Fail, "backend", fault, "use `--io auto`"),
    }
}

/// Starting a server runs its code, and a project's config is whatever the repository put there.
fn may_start(args: &Args, patients: &[Patient]) -> Result<bool, Failure> {
    let Some(mut terminal) = Terminal::open().filter(|_| !args.yes && !args.no_start) else {
        return Ok(args.yes);
    };
    for patient in patients {
        terminal.show(&printable(&format!(
            "  {}: {}",
            patient.subject, patient.config.server.endpoint
        )))?;
    }
    Ok(terminal.confirm("Start these servers, to check their handshake and tools?")?)
}
