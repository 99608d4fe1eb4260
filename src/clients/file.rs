//! One client's config file on disk.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::Serialize;
use tempfile::NamedTempFile;

use super::document::Document;
use super::{Client, ClientError, Entry};
use crate::gateway::config::read_text;

#[derive(Clone, Debug, Serialize)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub client: Option<Client>,
    /// It belongs to a project, and is often under version control.
    #[serde(skip)]
    pub in_project: bool,
    /// It belongs to the machine's administrator, and is changed only when it is named.
    #[serde(skip)]
    pub managed: bool,
}

impl ConfigFile {
    pub fn entries(&self) -> Result<Vec<Entry>, ClientError> {
        Ok(Entry::all(&Document::parse(&self.path, &self.read()?)?.value()))
    }

    pub fn read(&self) -> Result<String, ClientError> {
        read_text(&self.path).map_err(|cause| ClientError::Read { path: self.path.clone(), cause })
    }

    /// Replaces the file in one step. A link stays a link, and the file keeps its owner and mode.
    pub(super) fn write(&self, text: &str) -> Result<(), ClientError> {
        let write = || {
            let path = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder)?;
            let mut staged = NamedTempFile::new_in(folder)?;
            if let Ok(old) = fs::metadata(&path) {
                if old.permissions().readonly() {
                    return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
                }
                // Only root can, and only for root does it make a difference.
                let _ =
                    std::os::unix::fs::fchown(staged.as_file(), Some(old.uid()), Some(old.gid()));
                staged.as_file().set_permissions(old.permissions())?;
            }
            staged.write_all(text.as_bytes())?;
            staged.as_file().sync_all()?;
            staged.persist(&path).map(drop).map_err(io::Error::from)
        };
        write().map_err(|cause| ClientError::Write { path: self.path.clone(), cause })
    }
}
