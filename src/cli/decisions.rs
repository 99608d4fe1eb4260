use clap::Subcommand;

use super::{Exit, Failure};

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> Result<Exit, Failure> {
        match self {}
    }
}
