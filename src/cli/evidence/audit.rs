//! `ravelin audit`.

use std::fmt::Write as _;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Subcommand};
use jiff::Timestamp;

use crate::audit::{self, Checkpoint, PublicKey, Recorder, Selection, Signed, Trail, Verification};
use crate::cli::output::{Format, printable, write_to};
use crate::cli::{Exit, Failure};
use crate::engine::journal::RecordId;
use crate::report::{counted, parse_time};
use crate::store::{Home, Store};

#[derive(Subcommand)]
pub enum Command {
    /// Check every chain, or an evidence pack, and name the first bad record
    Verify {
        /// A pack, or a copy of a state folder [default: the state folder]
        path: Option<PathBuf>,
        /// Also check that everything in this checkpoint is still there. For a pack, only its key is used
        #[arg(long, value_name = "FILE")]
        checkpoint: Option<PathBuf>,
        /// The public key to trust, as a file or in hexadecimal [default: the checkpoint's, else the trail's own]
        #[arg(long, visible_alias = "public-key")]
        key: Option<String>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Export the chains' signed heads and the public key, as JSON to keep elsewhere
    Checkpoint {
        /// Write to this file [default: standard output]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
        /// A checkpoint is JSON either way
        #[arg(long, value_enum, default_value_t, hide = true)]
        format: Format,
    },
    /// Bundle the records of a session or a period, with their policies and pins
    #[command(group = ArgGroup::new("selection").required(true).multiple(true))]
    Pack {
        /// The records of this session
        #[arg(long, value_name = "ID", group = "selection")]
        session: Option<String>,
        /// From this time on: 2026-03-01, 2026-03-01T09:30:00Z, or an age such as 90m or 7d
        #[arg(long, value_name = "TIME", value_parser = parse_time, group = "selection")]
        since: Option<Timestamp>,
        /// Up to this time
        #[arg(long, value_name = "TIME", value_parser = parse_time, group = "selection")]
        until: Option<Timestamp>,
        /// One request, with its result
        #[arg(long, value_name = "ID", group = "selection")]
        record: Option<RecordId>,
        /// The tar file to write [default: ravelin-evidence-TIME.tar]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
}

impl Command {
    pub fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Verify { path, checkpoint, key, format } => {
                verify(path, checkpoint.as_deref(), key.as_deref(), format)
            }
            Self::Checkpoint { output, .. } => {
                let checkpoint =
                    serde_json::to_string_pretty(&Recorder::open(&Home::open()?)?.checkpoint()?)?;
                write_to(output.as_deref(), |out| Ok(writeln!(out, "{checkpoint}")?))?;
                Ok(Exit::Success)
            }
            Self::Pack { session, since, until, record, output, format } => {
                let name = || {
                    Timestamp::now()
                        .strftime("ravelin-evidence-%Y%m%dT%H%M%SZ.tar")
                        .to_string()
                        .into()
                };
                pack(
                    &Selection { session, since, until, record },
                    &output.unwrap_or_else(name),
                    format,
                )
            }
        }
    }
}

fn verify(
    path: Option<PathBuf>,
    checkpoint: Option<&Path>,
    key: Option<&str>,
    format: Format,
) -> Result<Exit, Failure> {
    let checkpoint =
        checkpoint.map(Signed::<Checkpoint>::read).transpose().map_err(Failure::bad_input)?;
    let given = key
        .map(|key| key.parse().or_else(|_| PublicKey::read(Path::new(key))))
        .transpose()
        .map_err(Failure::bad_input)?;
    let trusted = given.or(checkpoint.as_ref().map(|signed| signed.claim.public_key));
    let found = match path {
        Some(pack) if !pack.is_dir() => {
            audit::verify_pack(&pack, trusted).map_err(Failure::bad_input)?
        }
        Some(folder) if checkpoint.is_none() && Trail::at(&folder).is_unused() => {
            let message = format!(
                "{} holds no audit trail; give the folder that has `audit` and `heads` in it",
                folder.display()
            );
            return Err(Failure::bad_input(message));
        }
        folder => {
            let trail = Trail::at(folder.map_or_else(Home::locate, Ok)?);
            if trusted.is_none() && trail.is_unused() {
                let nothing = serde_json::json!({ "ok": true, "chains": 0, "records": 0, "problems": [], "notes": [] });
                format.print(&nothing, |_| "Nothing has been recorded yet.".to_owned())?;
                return Ok(Exit::Success);
            }
            let key = trusted.map_or_else(|| PublicKey::read(&trail.public_key_path()), Ok)?;
            trail.verify(key, checkpoint.as_ref())?
        }
    };
    format.print(&found, |found| describe(found, trusted.is_some()))?;
    Ok(if found.ok { Exit::Success } else { Exit::Findings })
}

fn describe(found: &Verification, key_was_given: bool) -> String {
    let checked =
        format!("{} in {}", counted(found.records, "record"), counted(found.chains, "chain"));
    let mut text = match found.problems.len() as u64 {
        0 => format!("Verified: {checked}.\n"),
        problems => {
            format!("FAILED: {}, after checking {checked}.\n", counted(problems, "problem"))
        }
    };
    for problem in &found.problems {
        let _ = writeln!(text, "  {}", printable(&problem.to_string()));
    }
    for note in &found.notes {
        let _ = writeln!(text, "Note: {}.", printable(&note.to_string()));
    }
    if found.unsigned > 0 {
        let unsigned = counted(found.unsigned, "record");
        let _ = writeln!(
            text,
            "Note: no signature covers {unsigned} from the last second of a running or killed gateway."
        );
    }
    let source = if key_was_given {
        ""
    } else {
        " (found with the evidence; --key or --checkpoint brings your own)"
    };
    format!("{text}Key: {}{source}", found.public_key)
}

fn pack(selection: &Selection, output: &Path, format: Format) -> Result<Exit, Failure> {
    let home = Home::open()?;
    let Some(packed) = Recorder::open(&home)?.pack(&Store::open(&home)?, selection, output)? else {
        return Err(Failure::bad_input(
            "no record matches; `ravelin report` shows the sessions and times",
        ));
    };
    let data = serde_json::json!({ "path": output.to_string_lossy(), "manifest": packed });
    format.print(&data, |_| {
        let warnings: String = packed.trail_problems.iter().map(|problem| format!("Warning: {problem}.\n")).collect();
        let (records, path, key) = (counted(packed.records, "record"), output.display(), packed.public_key);
        format!("{warnings}Packed {records} in {path}. Check it anywhere with:\n  ravelin audit verify {path} --key {key}")
    })?;
    Ok(if packed.trail_problems.is_empty() { Exit::Success } else { Exit::Findings })
}
