//! Workers that join sessions to transports: supervision, reload and shutdown.
//!
//! A process has one [`Gateway`], and each of its worker threads one [`Hub`].

#![forbid(unsafe_code)]

mod child;
pub mod config;
pub mod front;
mod health;
mod hub;
mod links;
pub mod log;
pub mod machine;
mod otlp;
mod probe;
pub mod rehearsal;
mod reload;
mod remote;
mod roster;
mod screen;
mod stderr;
pub mod stdio;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::config::{Config, ServerConfig};
pub use self::health::{Health, HiddenTool, ServerHealth, ServerState};
pub use self::hub::{Hub, LARGE_FRAME, Outlet};
pub use self::probe::{ProbeError, Probed, probe};
pub use self::roster::{Target, UnknownServer};
use crate::audit::capture::Capture;
use crate::audit::{self, Recorder};
use crate::engine::journal::{Discard, Journal};
use crate::engine::{Engine, Services, Shared};
use crate::policy::{Diagnostics, Mode, Policy};
use crate::runtime::{Backend, BackendError, Choice, Selection};
pub use crate::session::{ClientKey, Delivery, Peer, Status, Stream};
use crate::store::{Home, Store, StoreError};

#[derive(Default)]
pub struct Options {
    pub servers: Servers,
    /// A bundled name or a path. Without one the config's is used, and then `default`.
    pub policy: Option<PathBuf>,
    pub mode: Option<Mode>,
    pub io: Choice,
    /// Without one, nothing is stored or recorded.
    pub home: Option<Home>,
    pub project: Option<PathBuf>,
    pub capture: Option<CaptureTo>,
}

#[derive(Default)]
pub enum Servers {
    /// Many as one, from a file that is reloaded when it changes.
    Config(PathBuf),
    /// One, with its names unchanged.
    One(Box<ServerConfig>),
    #[default]
    None,
}

pub enum CaptureTo {
    File(PathBuf),
    /// A file for each worker.
    Folder(PathBuf),
}

/// The policy and the config that are in force.
#[derive(Clone)]
pub struct Current {
    pub policy: Arc<Policy>,
    pub config: Arc<Config>,
    /// Rises whenever anything here changes.
    pub generation: u64,
    /// Why a changed file is not in force.
    pub reload_error: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user's policy or config.
    #[error(transparent)]
    Invalid(#[from] Diagnostics),
    #[error(transparent)]
    Backend(#[from] BackendError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Audit(#[from] audit::Error),
    #[error("the system has no random numbers to give: {0}")]
    Random(getrandom::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What the workers of a process share. None of it is on the path of an ordinary message.
pub struct Gateway {
    options: Options,
    selection: Selection,
    recorder: Option<Recorder>,
    _exporter: Option<otlp::Exporter>,
    counters: Arc<Shared>,
    loader: Mutex<reload::Loader>,
    health: Mutex<health::Monitor>,
    workers: AtomicUsize,
}

impl Gateway {
    pub fn open(options: Options) -> Result<Arc<Self>, Error> {
        let loader = reload::Loader::new(&options)?;
        Self::with_loader(options, loader)
    }

    fn with_loader(options: Options, loader: reload::Loader) -> Result<Arc<Self>, Error> {
        let recorder = options.home.as_ref().map(Recorder::open).transpose()?;
        Ok(Arc::new(Self {
            selection: Backend::select(options.io)?,
            _exporter: recorder.as_ref().and_then(|it| otlp::start(it, &loader.current().policy)),
            recorder,
            counters: Arc::default(),
            loader: Mutex::new(loader),
            health: Mutex::default(),
            workers: AtomicUsize::new(0),
            options,
        }))
    }

    pub fn current(&self) -> Arc<Current> {
        lock(&self.loader).current()
    }

    pub fn backend(&self) -> Backend {
        self.selection.backend
    }

    pub fn home(&self) -> Option<&Home> {
        self.options.home.as_ref()
    }

    pub fn project(&self) -> Option<&Path> {
        self.options.project.as_deref()
    }

    pub fn recorder(&self) -> Option<&Recorder> {
        self.recorder.as_ref()
    }

    /// The worker on which a client must connect, if it matters: shared servers live on the first.
    pub fn home_worker(&self, target: &Target, client: &str) -> Option<usize> {
        target
            .servers(&self.current().config, client)
            .iter()
            .any(|server| server.share)
            .then_some(0)
    }

    /// Whether [`Target::All`] merges servers, rather than being the only one.
    fn merges(&self) -> bool {
        !matches!(self.options.servers, Servers::One(_))
    }

    /// What a new worker judges and records with.
    fn equip_worker(&self) -> Result<(Engine, Option<Capture>), Error> {
        let worker = self.workers.fetch_add(1, Ordering::Relaxed);
        let capture = match &self.options.capture {
            Some(CaptureTo::File(path)) => Some(Capture::create(path)?),
            Some(CaptureTo::Folder(path)) => Some(Capture::create_in(path, worker)?),
            None => None,
        };
        let mut journal: Box<dyn Journal> = match &self.recorder {
            Some(recorder) => Box::new(recorder.writer()),
            None => Box::new(Discard::default()),
        };
        if let Some(capture) = &capture {
            journal = capture.tap(journal);
        }
        let engine = Engine::new(Services {
            clock: Box::new(machine::SystemClock),
            resolver: Box::new(machine::Disk::default()),
            ledger: Box::new(self.home().map_or_else(Store::in_memory, Store::open)?),
            journal,
            shared: Arc::clone(&self.counters),
            protected: self.protected(),
        });
        Ok((engine, capture))
    }

    /// What no tool call and no sandboxed server may touch.
    fn protected(&self) -> Vec<PathBuf> {
        let config = self.current().config.files.clone();
        let own =
            self.home().map(Home::path).into_iter().chain(config.iter().map(PathBuf::as_path));
        own.filter_map(|path| std::path::absolute(path).ok()).collect()
    }
}

/// A worker's panic leaves nothing behind these locks half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
