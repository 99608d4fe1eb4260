//! `hook`.

use std::io::{self, Write};
use std::time::Duration;

use super::JudgeArgs;
use crate::cli::{Exit, Failure};
use crate::decide::hook;

/// Claude Code lets a call go on when its hook times out, so the hook gives up first.
const HOOK_DEADLINE: Duration = Duration::from_secs(20);
/// The one status with which a hook blocks a call without deciding on it.
const HOOK_FAILED: i32 = 2;

/// Claude Code lets a call go on after any status but 2, so every failure ends with that one.
pub(super) fn run(args: JudgeArgs) -> Result<Exit, Failure> {
    block_unless_decided(HOOK_DEADLINE).map_err(Failure::bad_input)?;
    let answer = hook::decide(args.open().map_err(Failure::bad_input)?, io::stdin().lock());
    if answer.is_malformed() {
        return Err(Failure::bad_input(answer.message.unwrap_or_default()));
    }
    if let Some(Err(cause)) =
        hook::objection(&answer).map(|objection| writeln!(io::stdout(), "{objection}"))
    {
        give_up(&format!("its objection could not be written: {cause}"));
    }
    Ok(Exit::Success)
}

/// From here on, a panic or the deadline ends the process as a block.
fn block_unless_decided(deadline: Duration) -> io::Result<()> {
    std::panic::set_hook(Box::new(|_| give_up("it failed unexpectedly")));
    let watchdog = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(deadline);
        give_up(&format!("it reached no decision within {} seconds", deadline.as_secs()))
    });
    watchdog.map(drop)
}

fn give_up(why: &str) -> ! {
    let _ = writeln!(io::stderr(), "ravelin: the hook blocked the call, because {why}");
    std::process::exit(HOOK_FAILED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "a process for the test below, which it ends"]
    fn a_hook_that_panics() {
        block_unless_decided(HOOK_DEADLINE).unwrap();
        panic!("a fault");
    }

    #[test]
    #[ignore = "a process for the test below, which it ends"]
    fn a_hook_that_hangs() {
        block_unless_decided(Duration::ZERO).unwrap();
        std::thread::sleep(HOOK_DEADLINE);
    }

    #[test]
    fn a_hook_blocks_the_call_when_it_panics_or_hangs() {
        for (hook, why) in [("a_hook_that_panics", "failed"), ("a_hook_that_hangs", "no decision")]
        {
            let mut command = std::process::Command::new(std::env::current_exe().unwrap());
            let ended = command.args([hook, "--ignored"]).output().unwrap();
            assert_eq!(ended.status.code(), Some(2), "{ended:?}");
            assert!(String::from_utf8_lossy(&ended.stderr).contains(why), "{ended:?}");
        }
    }
}
