//! Flags, output and exit status.

#![forbid(unsafe_code)]

mod decisions;
mod evidence;
mod exit;
mod flags;
mod input;
mod login;
mod measure;
mod output;
mod policies;
mod proxy;
mod registry;
mod scan;
mod serve;
mod server;
mod setup;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, Subcommand};

pub use self::exit::{Exit, Failure};

/// A security gateway for the Model Context Protocol.
#[derive(Parser)]
#[command(name = "ravelin", version, after_help = exit::HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Proxy(proxy::Command),
    #[command(flatten)]
    Setup(setup::Command),
    #[command(flatten)]
    Login(login::Command),
    #[command(flatten)]
    Policies(policies::Command),
    #[command(flatten)]
    Scan(scan::Command),
    #[command(flatten)]
    Registry(registry::Command),
    #[command(flatten)]
    Evidence(evidence::Command),
    #[command(flatten)]
    Decisions(decisions::Command),
    #[command(flatten)]
    Measure(measure::Command),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| with_tip(error).exit());
    let outcome = match cli.command {
        Command::Proxy(command) => command.run(),
        Command::Setup(command) => command.run(),
        Command::Login(command) => command.run(),
        Command::Policies(command) => command.run(),
        Command::Scan(command) => command.run(),
        Command::Registry(command) => command.run(),
        Command::Evidence(command) => command.run(),
        Command::Decisions(command) => command.run(),
        Command::Measure(command) => command.run(),
    };
    outcome.unwrap_or_else(Failure::report).into()
}

/// The commonest slip is `ravelin stdio npx ...`.
fn with_tip(mut error: clap::Error) -> clap::Error {
    let text = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    if error.kind() == ErrorKind::UnknownArgument
        && text(ContextKind::Usage).contains("-- CMD")
        && !text(ContextKind::InvalidArg).starts_with('-')
    {
        let tip = "put `--` before a server's command, and `--upstream` before its URL";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    /// Flags are added only once their command is chosen, and a doc comment on them would then replace its own.
    #[test]
    fn each_command_keeps_its_summary_when_its_flags_are_added() {
        let (bare, mut whole) = (Cli::command(), Cli::command());
        whole.build();
        for command in bare.get_subcommands() {
            let built = whole.find_subcommand(command.get_name()).unwrap();
            assert_eq!(built.get_about(), command.get_about());
        }
    }
}
