//! Turning roots into grants that leave out the gateway's state.
//!
//! Landlock can only allow. So a root that holds something protected is replaced by its other
//! entries, level by level.

use std::fs;
use std::path::{Path, PathBuf};

use super::SandboxError;

/// The real places of the protected paths, and of the links that lead to them.
pub(super) struct Protected(Vec<PathBuf>);

impl Protected {
    pub fn new(paths: &[PathBuf]) -> Self {
        let mut places = Vec::new();
        for path in paths.iter().filter_map(|path| std::path::absolute(path).ok()) {
            places.extend(path.canonicalize());
            // Whoever can replace a link on the way, or make a missing folder, chooses the state.
            let steps = path.ancestors().filter(|step| step.is_symlink() || !step.exists());
            places.extend(steps.filter_map(|step| {
                Some(step.parent()?.canonicalize().ok()?.join(step.file_name()?))
            }));
        }
        Self(places)
    }

    /// The user's roots, each of which must exist.
    pub fn asked_for(&self, roots: &[PathBuf]) -> Result<Vec<PathBuf>, SandboxError> {
        let mut grants = Vec::new();
        for root in roots {
            let real = with_home(root)
                .canonicalize()
                .map_err(|cause| SandboxError::Root { root: root.clone(), cause })?;
            if self.covers(&real) {
                return Err(SandboxError::ProtectedRoot(root.clone()));
            }
            if self.lies_within(&real) {
                tracing::warn!(root = %real.display(), "a sandbox root holds the gateway's own files; \
                    the folders on the way to them cannot be listed or added to");
            }
            self.grant(real, &mut grants);
        }
        Ok(grants)
    }

    pub fn where_present(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let mut grants = Vec::new();
        paths
            .into_iter()
            .filter_map(|path| path.canonicalize().ok())
            .for_each(|real| self.grant(real, &mut grants));
        grants
    }

    fn grant(&self, real: PathBuf, grants: &mut Vec<PathBuf>) {
        if self.covers(&real) {
            return;
        }
        if !self.lies_within(&real) {
            return grants.push(real);
        }
        // A grant on a link would be a grant on its target, which may be anywhere.
        let entries = fs::read_dir(real).into_iter().flatten().flatten().map(|entry| entry.path());
        entries.filter(|entry| !entry.is_symlink()).for_each(|entry| self.grant(entry, grants));
    }

    fn covers(&self, path: &Path) -> bool {
        self.0.iter().any(|place| path.starts_with(place))
    }

    fn lies_within(&self, folder: &Path) -> bool {
        self.0.iter().any(|place| place.starts_with(folder))
    }
}

/// Expands a leading `~`.
pub(super) fn with_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
