//! `wrap`.

use std::fmt::Write as _;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use url::Url;

use super::files::{Batch, Consent, Files};
use super::review;
use crate::cli::output::Format;
use crate::cli::registry::Terminal;
use crate::cli::{Exit, Failure};
use crate::clients::{Backups, Client, ClientError, ConfigFile, Guard, Places};
use crate::gateway::config::load_policy;
use crate::policy::values::absolute;
use crate::policy::{Bundled, Mode};
use crate::store::Home;
use crate::transport::http::oauth::Vault;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// minimal, default, strict or a file. Without it, a file that extends default is made for you to edit
    #[arg(long)]
    policy: Option<String>,
    /// Override the policy's mode
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// Wrap this remote server although its entry has no credential: it needs no login. May be repeated
    #[arg(long, value_name = "NAME")]
    public: Vec<String>,
    /// Also add the hook that puts Claude Code's built-in tools under the policy
    #[arg(long)]
    hook: bool,
    #[command(flatten)]
    consent: Consent,
}

pub(super) fn run(args: &Args) -> Result<Exit, Failure> {
    let (home, places) = (Home::open()?, args.files.places()?);
    let can_reach = |name: &str, url: Option<&Url>| {
        args.public.iter().any(|public| public == name)
            || url.is_some_and(|url| Vault::new(&home, url, None).exists())
    };
    let guard = guard(args, &home, &places, &can_reach)?;
    let settings = places.claude_settings();
    let plan = |file: &ConfigFile| {
        if file.path == settings.path { guard.plan_hook(file) } else { guard.plan(file) }
    };
    let write = |file: &ConfigFile| {
        let plan = plan(file)?;
        Backups(&home).wrap(&plan).map(|()| plan)
    };
    let mut batch = Batch::default();
    args.files
        .choose(&places, &[])
        .iter()
        .chain(args.hook.then_some(&settings))
        .for_each(|file| batch.add(plan(file)));
    if batch.confirm(&args.consent)? {
        if args.policy.is_none() {
            create_policy(Path::new(&guard.policy))?;
        }
        batch.write(write);
    }
    let asks = batch.written && !args.consent.yes && args.consent.format == Format::Text;
    if let Some(mut terminal) = Terminal::open().filter(|_| asks) {
        let policy = load_policy(&guard.policy, None).map_err(Failure::bad_input)?.policy;
        review::offer(&mut terminal, &home, &places, &batch.files, &policy.into())?;
        let uses_claude_code =
            batch.files.iter().any(|plan| plan.file.client == Some(Client::ClaudeCode));
        let question =
            "\nAdd the Claude Code hook, which puts its built-in tools under the same policy?";
        if uses_claude_code
            && plan(&settings).is_ok_and(|plan| plan.changes_file())
            && terminal.confirm(question)?
        {
            batch.add(write(&settings));
        }
    }
    batch.finish(&args.consent, &closing(&batch, &guard, &Backups(&home)))
}

fn guard<'a>(
    args: &Args,
    home: &Home,
    places: &Places,
    can_reach: &'a dyn Fn(&str, Option<&Url>) -> bool,
) -> Result<Guard<'a>, Failure> {
    let policy = match &args.policy {
        Some(bundled) if Bundled::from_name(bundled).is_some() => bundled.into(),
        Some(path) => absolute(path.as_ref()),
        None => own_policy(home, places),
    };
    // A policy that does not load would take every server down with it.
    if args.policy.is_some() || policy.exists() {
        load_policy(&policy, None).map_err(Failure::bad_input)?;
    }
    Ok(Guard {
        program: text(&program()?)?,
        policy: text(&policy)?,
        policy_given: args.policy.is_some(),
        mode: args.mode,
        home: text(home.path())?,
        can_reach,
    })
}

/// The policy that `wrap` makes. Whoever sets `RAVELIN_HOME` wants everything there.
fn own_policy(home: &Home, places: &Places) -> PathBuf {
    let is_moved = std::env::var_os("RAVELIN_HOME").is_some_and(|path| !path.is_empty());
    if is_moved { home.path().to_owned() } else { places.config.join("ravelin") }
        .join("policy.yaml")
}

/// Never touches one that exists.
fn create_policy(path: &Path) -> Result<(), ClientError> {
    let created =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::File::create_new(path));
    match created.and_then(|mut file| file.write_all(include_bytes!("policy.yaml"))) {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
            Err(ClientError::Write { path: path.to_owned(), cause })
        }
        _ => Ok(()),
    }
}

/// This program. A link to it on the PATH is preferred, since a package manager keeps that across upgrades.
fn program() -> io::Result<PathBuf> {
    let own = std::env::current_exe()?.canonicalize()?;
    let link = which::which("ravelin")
        .ok()
        .filter(|link| link.is_absolute() && link.canonicalize().is_ok_and(|real| real == own));
    Ok(link.unwrap_or(own))
}

fn closing(batch: &Batch, guard: &Guard<'_>, backups: &Backups<'_>) -> String {
    let mut text = String::new();
    for file in batch.files.iter().filter(|plan| plan.changes_file()).map(|plan| &plan.file) {
        let copy = Some(backups.copy_of(file)).filter(|copy| copy.exists());
        let _ = writeln!(
            text,
            "Wrote {}{}",
            file.path.display(),
            copy.map(|copy| format!(" (backup: {})", copy.display())).unwrap_or_default()
        );
        if file.in_project {
            text.push_str("  It now names paths on this machine, so do not commit it as it is.\n");
        }
    }
    let _ = writeln!(text, "The policy is {}", guard.policy);
    text + "Restart your clients. `ravelin status` shows what the gateway does, and `ravelin unwrap` takes it out."
}

fn text(path: &Path) -> Result<String, Failure> {
    let unwritable = || {
        Failure::bad_input(format!("{} is not UTF-8, so a config cannot name it", path.display()))
    };
    path.to_str().map(String::from).ok_or_else(unwritable)
}
