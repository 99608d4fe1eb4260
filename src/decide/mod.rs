//! The same policy, approvals and audit trail for calls that do not pass through the gateway.
//!
//! [`Guard`] is the library: it judges definitions, calls and results inside another program. The
//! rest serves `evaluate`, `hook`, `verify` and the `/v1/evaluate` endpoints, which only decide.

#![forbid(unsafe_code)]

mod adapter;
mod answer;
mod guard;
pub mod hook;
pub mod http;
mod once;
mod packs;
mod question;
mod verify;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::adapter::Adapter;
pub use self::answer::{Answer, Reason};
pub use self::guard::{Guard, Permit};
pub use self::once::Once;
pub use self::packs::Packs;
pub use self::question::{Context, Malformed, Question};
pub use self::verify::Verified;
use crate::audit::{self, Recorder};
use crate::engine::journal::Journal;
use crate::engine::ledger::{AnswerError, LedgerError};
use crate::engine::{Engine, Services};
use crate::gateway::config::load_policy;
use crate::gateway::machine::{Disk, SystemClock};
use crate::policy::{Diagnostics, Mode, Policy};
use crate::store::{Home, Store, StoreError};

/// What to judge by, and where the state is. The defaults are those of the command line.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `minimal`, `default`, `strict` or a path.
    pub policy: PathBuf,
    /// Overrides the policy's mode.
    pub mode: Option<Mode>,
    /// The state folder. Without one it is `RAVELIN_HOME`, or else the platform's.
    pub home: Option<PathBuf>,
    /// The folder to which `strict` confines paths. Without one it is the working directory.
    pub project: Option<PathBuf>,
    /// The caller's name, for `client` in a policy and in records.
    pub client: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: "default".into(),
            mode: None,
            home: None,
            project: None,
            client: "local".to_owned(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Policy(#[from] Diagnostics),
    #[error("cannot use the folder {}: {source}", path.display())]
    Folder { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error(transparent)]
    Answer(#[from] AnswerError),
    #[error(transparent)]
    Audit(#[from] audit::Error),
    #[error(transparent)]
    Report(#[from] crate::report::Error),
}

/// What [`Settings`] name, opened.
struct Opened {
    policy: Arc<Policy>,
    home: Home,
    recorder: Recorder,
    project: Option<PathBuf>,
}

impl Settings {
    fn open(&self) -> Result<Opened, Error> {
        let policy = Arc::new(load_policy(&self.policy, self.mode)?.policy);
        let real = |path: &PathBuf| {
            path.canonicalize().map_err(|source| Error::Folder { path: path.clone(), source })
        };
        let project = self.project.as_ref().map(real).transpose()?;
        let home = self.home.as_ref().map_or_else(Home::open, Home::at)?;
        Ok(Opened { policy, recorder: Recorder::open(&home)?, home, project })
    }
}

impl Opened {
    fn engine(&self, journal: impl Journal + 'static) -> Result<Engine, Error> {
        Ok(Engine::new(Services {
            clock: Box::new(SystemClock),
            resolver: Box::new(Disk::default()),
            ledger: Box::new(Store::open(&self.home)?),
            journal: Box::new(journal),
            shared: Arc::default(),
            protected: std::path::absolute(self.home.path()).into_iter().collect(),
        }))
    }
}

/// The folder that paths are confined to, and that relative ones start from.
fn root(project: Option<PathBuf>) -> Vec<PathBuf> {
    project.or_else(|| std::env::current_dir().ok()).into_iter().collect()
}
