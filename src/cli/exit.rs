//! The exit statuses, and the errors that lead to them.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use super::output::printable_lines;

pub(super) const HELP: &str = "Exit status: 0 success or allow; 1 findings, or a check that failed; \
    2 bad usage, policy or input; 3 deny; 4 approval required; 5 could not run.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    Findings,
    BadInput,
    Denied,
    ApprovalRequired,
    CouldNotRun,
    /// The status of the wrapped server, passed on.
    Child(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::Findings => 1,
            Exit::BadInput => 2,
            Exit::Denied => 3,
            Exit::ApprovalRequired => 4,
            Exit::CouldNotRun => 5,
            Exit::Child(status) => status,
        })
    }
}

type Cause = Box<dyn Error + Send + Sync>;

/// Why a command ended early. `?` makes one that could not run; the user's own mistakes go through
/// [`Failure::bad_input`].
#[derive(Debug)]
pub struct Failure {
    exit: Exit,
    cause: Cause,
}

impl Failure {
    pub fn bad_input(cause: impl Into<Cause>) -> Self {
        Self { exit: Exit::BadInput, cause: cause.into() }
    }

    pub fn could_not_run(cause: impl Into<Cause>) -> Self {
        Self { exit: Exit::CouldNotRun, cause: cause.into() }
    }

    pub(super) fn report(self) -> Exit {
        // `ravelin report | head` is not an error.
        if self
            .cause
            .downcast_ref()
            .is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe)
        {
            return Exit::Success;
        }
        let _ = writeln!(io::stderr(), "ravelin: {}", printable_lines(&self.cause.to_string()));
        self.exit
    }
}

impl<E: Error + Send + Sync + 'static> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self::could_not_run(cause)
    }
}
