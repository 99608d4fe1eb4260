//! Removing old segments, and leaving a signed marker for each.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use ed25519_dalek::SigningKey;

use super::head::{Head, Role};
use super::lines::Forward;
use super::segment::{Link, SegmentId, last_link};
use super::signed::Signed;
use super::{Error, Trail, if_present, private_file};
use crate::policy::Policy;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Retention {
    pub max_age: Duration,
    pub max_bytes: u64,
}

impl Retention {
    pub fn of(policy: &Policy) -> Self {
        let max_age = Duration::from_hours(24).saturating_mul(policy.audit.retention_days);
        Self { max_age, max_bytes: policy.audit.max_bytes }
    }

    /// The size at which a segment is closed. Only closed segments can be removed, so there have to
    /// be several within the limit.
    pub fn segment_bytes(self) -> u64 {
        (self.max_bytes / 8).clamp(4 << 10, 64 << 20)
    }
}

struct Candidate {
    segment: SegmentId,
    modified: SystemTime,
    bytes: u64,
}

impl Trail {
    fn markers_path(&self) -> PathBuf {
        self.heads_folder().join("removed.jsonl")
    }

    /// Keeps retention from running until the value is dropped.
    pub(super) fn hold(&self) -> Option<File> {
        File::open(self.heads_folder()).ok().filter(|folder| folder.lock_shared().is_ok())
    }

    /// The markers that retention has left, oldest first and unchecked. One that cannot be read
    /// vouches for nothing, and is left out.
    pub(super) fn markers(&self) -> Result<Vec<Signed<Head>>, Error> {
        let path = self.markers_path();
        let read = |file| {
            let (mut lines, mut markers) = (Forward::new(file), Vec::new());
            while let Some(line) = lines.next()? {
                markers.extend(serde_json::from_slice(line));
            }
            Ok(markers)
        };
        Ok(if_present(File::open(&path).and_then(read))
            .map_err(Error::at(&path))?
            .unwrap_or_default())
    }

    /// Removes what is too old, then the oldest of the rest until the trail fits.
    pub(super) fn sweep(&self, limits: Retention, key: &SigningKey) -> Result<(), Error> {
        let folder = self.heads_folder();
        let lock = File::open(&folder).map_err(Error::at(&folder))?;
        if lock.try_lock().is_err() {
            return Ok(());
        }
        let candidates = self.candidates()?;
        let mut total: u64 = candidates.iter().map(|candidate| candidate.bytes).sum();
        let (mut in_use, mut removed) = (HashSet::new(), Vec::new());
        for Candidate { segment, modified, bytes } in candidates {
            let reason = if modified.elapsed().is_ok_and(|age| age > limits.max_age) {
                Role::RemovedByAge
            } else if total > limits.max_bytes {
                Role::RemovedBySize
            } else {
                break;
            };
            // An empty segment may be one that its writer is just about to lock.
            if in_use.contains(&segment.0.chain) || (bytes == 0 && reason == Role::RemovedBySize) {
                continue;
            }
            let path = self.segment_path(segment);
            let file = File::open(&path).map_err(Error::at(&path))?;
            if file.try_lock().is_err() {
                in_use.insert(segment.0.chain);
                continue;
            }
            if let Some(link) = last_link(&file).map_err(Error::at(&path))? {
                let marker = Signed::new(Head::new(reason, link), key);
                self.leave_marker(&marker).map_err(Error::at(&self.markers_path()))?;
                removed.push(link);
            }
            fs::remove_file(&path).map_err(Error::at(&path))?;
            total -= bytes;
        }
        self.remove_spent_heads(&removed)
    }

    /// All segments, oldest first. Within a chain they stay in order, whatever their dates say.
    fn candidates(&self) -> Result<Vec<Candidate>, Error> {
        let mut candidates = Vec::new();
        for segments in self.chains()?.into_values() {
            let mut modified = SystemTime::UNIX_EPOCH;
            for segment in segments {
                let path = self.segment_path(segment);
                let metadata = fs::metadata(&path).map_err(Error::at(&path))?;
                modified = modified.max(metadata.modified().map_err(Error::at(&path))?);
                candidates.push(Candidate { segment, modified, bytes: metadata.len() });
            }
        }
        candidates.sort_by_key(|candidate| candidate.modified);
        Ok(candidates)
    }

    /// The marker is on the disk before its segment goes, so a crash between the two raises no alarm.
    fn leave_marker(&self, marker: &Signed<Head>) -> io::Result<()> {
        let mut file = private_file().append(true).create(true).open(self.markers_path())?;
        let mut last = [b'\n'];
        if let Some(at) = file.metadata()?.len().checked_sub(1) {
            file.read_exact_at(&mut last, at)?;
        }
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        file.write_all(&marker.to_line())?;
        file.sync_data()?;
        File::open(self.heads_folder())?.sync_all()
    }

    /// Removes the heads of chains that are wholly gone. One that goes further than the marker
    /// stays, since it is evidence of a truncation.
    fn remove_spent_heads(&self, removed: &[Link]) -> Result<(), Error> {
        if removed.is_empty() {
            return Ok(());
        }
        let remaining = self.chains()?;
        for last in
            removed.iter().map(|link| link.id).filter(|id| !remaining.contains_key(&id.chain))
        {
            if self.head(last.chain)?.is_some_and(|head| head.claim.record <= last) {
                let path = self.head_path(last.chain);
                fs::remove_file(&path).map_err(Error::at(&path))?;
            }
        }
        Ok(())
    }
}
