//! Proof that a person, and not the agent, wants something loosened.
//!
//! An agent often has a shell, and so controls arguments and stdin. It seldom has a controlling terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

use rustix::termios::{QueueSelector, tcflush};

use crate::cli::Failure;
use crate::cli::output::printable_lines;
use crate::store::Home;

pub(super) const HELP: &str = "Loosening asks y/N on the controlling terminal, and is refused without one. \
    Scripts set RAVELIN_ADMIN_TOKEN, which `ravelin token --admin` makes.";

#[derive(Debug, thiserror::Error)]
pub(super) enum Unauthorised {
    #[error(
        "this loosens what the gateway allows, so a person must confirm it, and there is no terminal to ask on. \
         Run it in a terminal, or set RAVELIN_ADMIN_TOKEN to the token that `ravelin token --admin` makes there"
    )]
    NoTerminal,
    #[error(
        "RAVELIN_ADMIN_TOKEN is not the admin token. Unset it, or make a new one with `ravelin token --admin` in a terminal"
    )]
    WrongToken,
    #[error("not confirmed, so nothing was changed")]
    Declined,
}

/// Shows `details`, asks `question`, and gives the approver's name for the records.
pub(super) fn authorise(home: &Home, details: &str, question: &str) -> Result<String, Failure> {
    if let Some(token) = std::env::var_os("RAVELIN_ADMIN_TOKEN").filter(|token| !token.is_empty()) {
        let is_valid = home.is_admin_token(&token.to_string_lossy())?;
        return if is_valid {
            Ok("admin token".into())
        } else {
            Err(Unauthorised::WrongToken.into())
        };
    }
    let mut terminal = Terminal::open().ok_or(Unauthorised::NoTerminal)?;
    terminal.show(details)?;
    if terminal.confirm(question)? {
        Ok(Terminal::approver())
    } else {
        Err(Unauthorised::Declined.into())
    }
}

/// Who tightens something, for the records. That needs no proof, so it may be a script or an agent.
pub(super) fn operator() -> String {
    format!("operator ({})", user())
}

fn user() -> String {
    let name = std::env::var("USER").map(|name| format!("{name}, ")).unwrap_or_default();
    format!("{name}uid {}", rustix::process::getuid().as_raw())
}

/// The controlling terminal, whatever stdin and stdout are.
pub struct Terminal(BufReader<File>);

impl Terminal {
    pub fn open() -> Option<Self> {
        File::options()
            .read(true)
            .write(true)
            .open("/dev/tty")
            .ok()
            .map(|tty| Self(BufReader::new(tty)))
    }

    /// Who answers on it, for the records.
    pub fn approver() -> String {
        format!("terminal ({})", user())
    }

    pub fn show(&mut self, text: &str) -> io::Result<()> {
        if text.is_empty() {
            Ok(())
        } else {
            writeln!(self.0.get_mut(), "{}", printable_lines(text.trim_end()))
        }
    }

    /// The line typed in answer, or `None` at the end of input.
    pub fn ask(&mut self, prompt: &str) -> io::Result<Option<String>> {
        write!(self.0.get_mut(), "{} ", printable_lines(prompt))?;
        let mut line = String::new();
        Ok((self.0.read_line(&mut line)? > 0).then(|| line.trim().to_owned()))
    }

    pub fn confirm(&mut self, question: &str) -> io::Result<bool> {
        let answer = self.ask(&format!("{question} [y/N]"))?.unwrap_or_default();
        Ok(matches!(answer.to_lowercase().as_str(), "y" | "yes"))
    }

    /// Drops what was typed earlier, which was no answer to the next question.
    pub fn discard_typed(&mut self) -> io::Result<()> {
        Ok(tcflush(self.0.get_ref(), QueueSelector::IFlush)?)
    }
}
