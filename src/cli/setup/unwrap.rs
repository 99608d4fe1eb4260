//! `unwrap`.

use super::files::{Batch, Consent, Files};
use crate::cli::{Exit, Failure};
use crate::clients::Backups;
use crate::store::Home;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    consent: Consent,
}

/// It opens no database, so that it works when nothing else does.
pub(super) fn run(args: &Args) -> Result<Exit, Failure> {
    let (home, places) = (Home::open()?, args.files.places()?);
    let backups = Backups(&home);
    let mut others = backups.files();
    others.extend(Some(places.claude_settings().path).filter(|settings| settings.exists()));
    let mut batch = Batch::default();
    for file in args.files.choose(&places, &others) {
        // An administrator's file is ours to change only if it was ours to wrap.
        if !file.managed || others.contains(&file.path) {
            batch.add(backups.plan_unwrap(&file));
        }
    }
    if batch.confirm(&args.consent)? {
        batch.write(|file| {
            let plan = backups.plan_unwrap(file)?;
            backups.unwrap(&plan).map(|()| plan)
        });
    }
    batch.finish(
        &args.consent,
        "Unwrapped. Restart your clients. The policy, pins and records have been kept.",
    )
}
