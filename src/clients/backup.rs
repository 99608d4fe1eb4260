//! Each wrapped file as it was, so that one which nobody has touched since can be put back exactly.
//!
//! Configs hold secrets, so the copies are kept in the private state folder and not beside them.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{ClientError, ConfigFile, Plan, unwrap};
use crate::engine::ledger::Digest;
use crate::store::Home;

pub struct Backups<'a>(pub &'a Home);

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    path: PathBuf,
    /// False if `wrap` made the file, so that there is no copy.
    existed: bool,
    /// Of what `wrap` wrote last.
    written: Digest,
}

impl Backups<'_> {
    /// The files that have been wrapped and still exist.
    pub fn files(&self) -> Vec<PathBuf> {
        let folders = fs::read_dir(self.0.path().join(FOLDER)).into_iter().flatten().flatten();
        let records =
            folders.filter_map(|folder| parse(&fs::read(folder.path().join(RECORD)).ok()?));
        let mut files: Vec<_> =
            records.map(|record| record.path).filter(|path| path.exists()).collect();
        files.sort();
        files
    }

    /// Where the copy of a file is kept.
    pub fn copy_of(&self, file: &ConfigFile) -> PathBuf {
        self.0.path().join(name(&file.path, ORIGINAL))
    }

    /// Backs the file up, and then writes it.
    pub fn wrap(&self, plan: &Plan) -> Result<(), ClientError> {
        let Some(after) = plan.after.as_ref().filter(|_| plan.changes_file()) else {
            return Ok(());
        };
        let file = &plan.file;
        // A second wrap must not make the first one's result the thing to go back to.
        let original = if self.record(file)?.is_some() && plan.before.is_some() {
            self.plan_unwrap(file)?.after
        } else {
            plan.before.clone()
        };
        if let Some(original) = &original {
            self.0.write(&name(&file.path, ORIGINAL), original.as_bytes())?;
        }
        let (existed, written) = (original.is_some(), Digest::of(after));
        let record = Record { version: VERSION, path: file.path.clone(), existed, written };
        let record = serde_json::to_vec(&record)
            .map_err(|cause| ClientError::Write { path: file.path.clone(), cause: cause.into() })?;
        self.0.write(&name(&file.path, RECORD), &record)?;
        file.write(after)
    }

    pub fn plan_unwrap(&self, file: &ConfigFile) -> Result<Plan, ClientError> {
        let text = file.read()?;
        let original = self
            .0
            .read(&name(&file.path, ORIGINAL))?
            .and_then(|bytes| String::from_utf8(bytes).ok());
        let mut plan = unwrap::plan(file, &text, original.as_deref())?;
        if let Some(record) = self.record(file)?
            && record.written == Digest::of(&text)
            && (original.is_some() || !record.existed)
        {
            plan.after = original.filter(|_| record.existed);
        }
        Ok(plan)
    }

    /// Writes the file. The copy stays, in case the user wants something from it.
    pub fn unwrap(&self, plan: &Plan) -> Result<(), ClientError> {
        let path = &plan.file.path;
        match &plan.after {
            _ if !plan.changes_file() => {}
            Some(text) => plan.file.write(text)?,
            None => fs::remove_file(path)
                .map_err(|cause| ClientError::Write { path: path.clone(), cause })?,
        }
        let _ = fs::remove_file(self.0.path().join(name(path, RECORD)));
        Ok(())
    }

    fn record(&self, file: &ConfigFile) -> Result<Option<Record>, ClientError> {
        Ok(self.0.read(&name(&file.path, RECORD))?.as_deref().and_then(parse))
    }
}

/// Without a record that can be read, a file is unwrapped entry by entry.
fn parse(bytes: &[u8]) -> Option<Record> {
    serde_json::from_slice(bytes).ok().filter(|record: &Record| record.version == VERSION)
}

/// Of one of a file's two companions, in the state folder. Every path to a file gives the same.
fn name(path: &Path, companion: &str) -> String {
    let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    format!(
        "{FOLDER}/{:.16}/{companion}",
        const_hex::encode(Digest::of(real.as_os_str().as_encoded_bytes()).0)
    )
}

const VERSION: u32 = 1;
const FOLDER: &str = "backups";
const ORIGINAL: &str = "original";
const RECORD: &str = "record.json";
