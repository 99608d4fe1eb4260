//! Copies of the policies that records name, so that a record can be explained after the file has changed.

use std::fs;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::signed::parse_versioned;
use super::write::replace_file;
use super::{Error, FORMAT, Trail, if_present};
use crate::detect;
use crate::policy::Policy;

#[derive(Debug, Serialize, Deserialize)]
pub struct ArchivedPolicy {
    format: u32,
    pub name: String,
    pub digest: String,
    /// The file itself, then what it extends and includes.
    pub sources: Vec<ArchivedSource>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ArchivedSource {
    /// A path, or `bundled:NAME`.
    pub name: String,
    pub text: String,
}

impl ArchivedPolicy {
    /// The text at `FILE:LINE`.
    pub fn line(&self, place: &str) -> Option<&str> {
        let (file, line) = place.rsplit_once(':')?;
        let source = self.sources.iter().find(|source| source.name == file)?;
        source.text.lines().nth(line.parse::<usize>().ok()?.checked_sub(1)?)
    }
}

impl Trail {
    /// `None` for what is no digest, which keeps a forged record from naming any other file.
    pub(super) fn policy_path(&self, digest: &str) -> Option<PathBuf> {
        let hex = digest.strip_prefix("sha256:").filter(|hex| const_hex::check_raw(hex))?;
        Some(self.policies_folder().join(format!("{hex}.json")))
    }

    pub(super) fn archive(&self, policy: &Policy) -> io::Result<()> {
        let is_missing = |path: &PathBuf| !fs::metadata(path).is_ok_and(|file| file.len() > 0);
        let Some(path) = self.policy_path(&policy.digest).filter(is_missing) else { return Ok(()) };
        let copy = |source: crate::policy::Source| ArchivedSource {
            name: source.name.to_string(),
            text: detect::mask(&source.text).into_owned(),
        };
        let archived = ArchivedPolicy {
            format: FORMAT,
            name: policy.name.clone(),
            digest: policy.digest.to_string(),
            sources: policy.sources().into_iter().map(copy).collect(),
        };
        replace_file(&path, &serde_json::to_vec_pretty(&archived)?)
    }

    /// The policy with this digest, as it was when a record first named it.
    pub fn policy(&self, digest: &str) -> Result<Option<ArchivedPolicy>, Error> {
        let Some(path) = self.policy_path(digest) else { return Ok(None) };
        let bytes = if_present(fs::read(&path)).map_err(Error::at(&path))?;
        bytes.map(|bytes| parse_versioned(&bytes, &path, "a copy of a policy")).transpose()
    }
}
