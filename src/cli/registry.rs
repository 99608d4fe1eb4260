//! The commands by which a person decides: on definitions, on held calls, and on stopping.

mod approvals;
mod authority;
mod stops;
mod token;
mod tools;
mod watch;

use clap::Subcommand;

pub(super) use self::authority::Terminal;
pub(super) use self::{approvals::record_grant, tools::record_entries};
use super::{Exit, Failure};
use crate::audit::{Change, Recorder};
use crate::store::{Home, Store};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show, approve, block or forget the pinned tool definitions
    #[command(subcommand)]
    Tools(tools::Command),
    /// Answer held calls, and manage remembered answers
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// Refuse all calls at once in every gateway, or those of one server, tool, client or job
    Stop(stops::StopArgs),
    /// Lift an emergency stop
    #[command(after_help = authority::HELP)]
    Resume(stops::Selection),
    /// Print the listener's bearer token, or make the admin token
    Token(token::Args),
}

impl Command {
    pub fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Tools(command) => command.run(&State::open()?),
            Self::Approvals(command) => command.run(&State::open()?),
            Self::Stop(args) => stops::stop(args, &State::open()?),
            Self::Resume(selection) => stops::resume(selection, &State::open()?),
            Self::Token(args) => token::run(&args, &Home::open()?),
        }
    }
}

/// Puts a change that has been made in the audit trail. It comes after the change, so that a
/// record never speaks of one that failed, and a trail that cannot be written holds up no stop.
fn record(home: &Home, change: &Change<'_>) -> Result<(), Failure> {
    let write = || -> Result<(), Box<dyn std::error::Error>> {
        Ok(Recorder::open(home)?.shared_writer().record_change(change)?)
    };
    write().map_err(|cause| {
        Failure::could_not_run(format!(
            "`{}` has taken effect, but its record could not be written: {cause}. \
             `ravelin doctor` checks the state folder",
            change.command
        ))
    })
}

struct State {
    home: Home,
    store: Store,
}

impl State {
    fn open() -> Result<Self, Failure> {
        let home = Home::open()?;
        Ok(Self { store: Store::open(&home)?, home })
    }
}
