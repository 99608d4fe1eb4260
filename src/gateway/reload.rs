//! Loads the policy and the config, and again when their files change.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::config::{Config, load_policy};
use super::{Current, Options, Servers};
use crate::policy::{Diagnostics, Policy};

/// A file that changed this recently may still be half written.
const SETTLING: Duration = Duration::from_millis(25);

pub(super) struct Loader {
    current: Arc<Current>,
    config: Watched,
    policy: Watched,
}

/// The files behind one value, and why they were last refused.
#[derive(Default)]
struct Watched {
    files: Vec<(PathBuf, Option<Stamp>)>,
    error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    modified: SystemTime,
    length: u64,
    inode: u64,
}

impl Loader {
    pub(super) fn new(options: &Options) -> Result<Self, Diagnostics> {
        let (mut config_files, mut policy_files) = <(Watched, Watched)>::default();
        let config = config_files.load_config(options)?;
        let policy = policy_files.load_policy(options, &config)?;
        Ok(Self { config: config_files, policy: policy_files, ..Self::fixed(policy, config) })
    }

    /// For values that come from no file.
    pub(super) fn fixed(policy: Arc<Policy>, config: Arc<Config>) -> Self {
        let current = Arc::new(Current { policy, config, generation: 0, reload_error: None });
        Self { current, config: Watched::default(), policy: Watched::default() }
    }

    pub(super) fn current(&self) -> Arc<Current> {
        Arc::clone(&self.current)
    }

    /// Loads what has changed. A broken file leaves the old value in force.
    pub(super) fn refresh(&mut self, options: &Options) {
        let (config_changed, policy_changed) =
            (self.config.has_changed(), self.policy.has_changed());
        if !config_changed && !policy_changed {
            return;
        }
        let mut next =
            Current { generation: self.current.generation + 1, ..Current::clone(&self.current) };
        if config_changed {
            let loaded = self.config.load_config(options);
            self.config.settle("config", loaded, &mut next.config);
        }
        if policy_changed || next.config.policy != self.current.config.policy {
            let loaded = self.policy.load_policy(options, &next.config);
            self.policy.settle("policy", loaded, &mut next.policy);
        }
        next.reload_error = self.config.error.clone().or_else(|| self.policy.error.clone());
        self.current = Arc::new(next);
    }
}

impl Watched {
    fn load_config(&mut self, options: &Options) -> Result<Arc<Config>, Diagnostics> {
        let config = match &options.servers {
            Servers::Config(path) => Config::open(path)?,
            Servers::One(server) => Config::single(server.as_ref().clone()),
            Servers::None => Config::default(),
        };
        config.problems().iter().for_each(|problem| tracing::warn!("{problem}"));
        self.watch(&config.files);
        Ok(Arc::new(config))
    }

    fn load_policy(
        &mut self,
        options: &Options,
        config: &Config,
    ) -> Result<Arc<Policy>, Diagnostics> {
        let spec =
            options.policy.as_deref().or(config.policy.as_deref()).unwrap_or(Path::new("default"));
        let loaded = load_policy(spec, options.mode).inspect_err(|diagnostics| {
            // The fault may be in a file that the policy in force did not have.
            let named =
                diagnostics.0.iter().map(|diagnostic| PathBuf::from(&*diagnostic.origin.file));
            let files: Vec<PathBuf> = self
                .files
                .drain(..)
                .map(|(path, _)| path)
                .chain(named)
                .chain([spec.into()])
                .collect();
            self.watch(&files);
        })?;
        loaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.watch(&loaded.policy.files);
        Ok(Arc::new(loaded.policy))
    }

    fn watch(&mut self, files: &[PathBuf]) {
        self.files = files.iter().map(|path| (path.clone(), Stamp::of(path))).collect();
        self.files.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.files.dedup();
    }

    fn has_changed(&mut self) -> bool {
        let mut changed = false;
        for (path, known) in &mut self.files {
            let stamp = Stamp::of(path);
            if stamp != *known
                && !stamp
                    .is_some_and(|stamp| stamp.modified.elapsed().is_ok_and(|age| age < SETTLING))
            {
                (*known, changed) = (stamp, true);
            }
        }
        changed
    }

    fn settle<T>(
        &mut self,
        what: &str,
        loaded: Result<Arc<T>, Diagnostics>,
        in_force: &mut Arc<T>,
    ) {
        self.error =
            loaded.map(|value| *in_force = value).err().map(|diagnostics| diagnostics.to_string());
        match &self.error {
            Some(error) => tracing::error!("the changed {what} is not in force: {error}"),
            None => tracing::info!("reloaded the {what}"),
        }
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self {
            modified: metadata.modified().ok()?,
            length: metadata.len(),
            inode: metadata.ino(),
        })
    }
}
