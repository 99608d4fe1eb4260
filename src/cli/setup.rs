//! The commands that get the gateway into clients, out of them, and working.

mod doctor;
mod files;
mod review;
mod subject;
mod survey;
mod unwrap;
mod wrap;

use std::io::{self, Write};

use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;

use super::{Cli, Exit, Failure};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Put the servers in your clients' configs behind the gateway
    Wrap(wrap::Args),
    /// Take the gateway out of your clients' configs
    Unwrap(unwrap::Args),
    /// Check the state folder, backend, policy and servers, and say how to fix each problem
    Doctor(doctor::Args),
    /// Print the completion script for a shell
    Completions { shell: Shell },
}

impl Command {
    pub fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Wrap(args) => wrap::run(&args),
            Self::Unwrap(args) => unwrap::run(&args),
            Self::Doctor(args) => doctor::run(&args),
            Self::Completions { shell } => completions(shell),
        }
    }
}

fn completions(shell: Shell) -> Result<Exit, Failure> {
    // The generator panics when its output is closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ravelin", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Exit::Success)
}
