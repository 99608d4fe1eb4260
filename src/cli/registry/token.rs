//! `token`.

use serde_json::json;

use super::authority::{Terminal, Unauthorised};
use crate::cli::output::Format;
use crate::cli::{Exit, Failure};
use crate::store::Home;

#[derive(clap::Args)]
pub struct Args {
    /// Make a new admin token for scripts, in place of any earlier one. Needs a terminal
    #[arg(long)]
    admin: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(super) fn run(args: &Args, home: &Home) -> Result<Exit, Failure> {
    let token = if args.admin { new_admin_token(home)? } else { home.listener_token()? };
    args.format.print(&json!({ "token": token }), |_| token.clone())?;
    Ok(Exit::Success)
}

fn new_admin_token(home: &Home) -> Result<String, Failure> {
    let no_terminal = "the admin token is made only on a terminal, and there is none. On a remote host, use `ssh -t`";
    let mut terminal = Terminal::open().ok_or_else(|| Failure::could_not_run(no_terminal))?;
    terminal.show(
        "Whoever has the admin token in RAVELIN_ADMIN_TOKEN can approve calls and lift stops, so keep it\n\
         out of any agent's reach. It is shown only once, and any earlier one stops working.",
    )?;
    if terminal.confirm("Make a new admin token?")? {
        Ok(home.new_admin_token()?)
    } else {
        Err(Unauthorised::Declined.into())
    }
}
