//! `approvals watch`.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use super::State;
use super::approvals::{Filter, outcome, record_answer, show};
use super::authority::Terminal;
use crate::cli::Failure;
use crate::cli::output::{Format, print_text};
use crate::engine::ledger::{self, Answer, AnswerError, Remember, Request, Span};
use crate::store::{Presence, Role};

/// Runs until it is interrupted. Without a terminal it only prints, for a script that answers with the admin token.
pub(super) fn run(filter: &Filter, state: &State) -> Result<(), Failure> {
    let State { home, store } = state;
    let _watching = Presence::announce(home, Role::Watcher)?;
    let mut terminal =
        Terminal::open().filter(|_| filter.format == Format::Text && io::stdin().is_terminal());
    writeln!(io::stderr(), "Watching for held calls. Ctrl-C ends this.")?;
    let mut shown = HashSet::new();
    loop {
        let pending = filter.requests(store.pending()?);
        shown.retain(|id| pending.iter().any(|request| request.id == *id));
        // One at a time, since the others may be answered elsewhere while a person reads this one.
        let Some(request) = pending.iter().find(|request| shown.insert(request.id.clone())) else {
            std::thread::sleep(LOOK_EVERY);
            continue;
        };
        match (&mut terminal, filter.format) {
            (Some(terminal), _) => {
                if !consult(terminal, state, request)? {
                    return Ok(());
                }
            }
            (None, Format::Text) => print_text(&show(request))?,
            (None, Format::Json) => writeln!(io::stdout(), "{}", request.to_json())?,
        }
    }
}

/// Asks until the request is answered or skipped. False at the end of input.
fn consult(
    terminal: &mut Terminal,
    State { home, store }: &State,
    request: &Request,
) -> Result<bool, Failure> {
    terminal.discard_typed()?;
    terminal.show(&format!("\n{}", show(request)))?;
    loop {
        let Some(line) =
            terminal.ask("Allow [o]nce, for this [s]ession or [a]lways; [d]eny; Enter skips:")?
        else {
            return Ok(false);
        };
        if line.is_empty() {
            return Ok(true);
        }
        let Some(answer) = parse(&line) else {
            terminal.show("Type o, s, a or d. After s or a, name any arguments that must keep their value, as in `a repo`.")?;
            continue;
        };
        let approver = Terminal::approver();
        match ledger::answer(store, &request.id, &answer, &approver) {
            Err(mistake @ AnswerError::NoSuchArgument(_)) => terminal.show(&mistake.to_string())?,
            Err(error) => return Ok(terminal.show(&error.to_string()).map(|()| true)?),
            Ok(()) => {
                record_answer(home, request, &answer, &approver)?;
                terminal.show(&outcome(request, &answer))?;
                return Ok(true);
            }
        }
    }
}

fn parse(line: &str) -> Option<Answer> {
    let mut words = line.split_whitespace();
    let span = match words.next()?.to_lowercase().as_str() {
        "o" | "once" | "y" | "yes" => return Some(Answer::Once),
        "d" | "deny" | "n" | "no" => return Some(Answer::Deny),
        "s" | "session" => Span::Session,
        "a" | "always" => Span::Always,
        _ => return None,
    };
    Some(Answer::Remember(Remember {
        span,
        same: words.map(String::from).collect(),
        all_clients: false,
    }))
}

const LOOK_EVERY: Duration = Duration::from_millis(150);
