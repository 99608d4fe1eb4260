//! Who is talking to whom, under which policy.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::{Server, Sweep};
use crate::policy::{Mode, Policy};

/// The circumstances of one message.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub policy: &'a Arc<Policy>,
    pub client: &'a Client,
    pub server: &'a Server,
    pub session: &'a str,
    pub job: Option<&'a str>,
    /// The project's folders: `--project`, else the client's roots, else the working directory.
    pub roots: &'a [PathBuf],
    /// When the frame was complete, or was taken up again after waiting. The budget starts here.
    pub received: Instant,
    /// The per-byte work on this very message, if it was done aside.
    pub sweep: Option<&'a Sweep>,
}

impl Scope<'_> {
    /// False in audit mode, where rules record what they would have done and change nothing.
    pub fn enforces(&self) -> bool {
        self.policy.mode == Mode::Enforce
    }
}

/// The authenticated caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Client {
    /// Stable across runs. Remembered answers belong to it.
    pub id: Arc<str>,
    /// For people, and for `client` in a policy.
    pub name: Arc<str>,
    /// Outlives reconnects: the parent process of a stdio wrapper, or the authenticated client of a
    /// listener. Limits, flow marks, shadowing and "this session" grants follow it.
    pub run: Arc<str>,
}

impl Client {
    /// A client whose name is its id.
    pub fn named(name: &str, run: &str) -> Self {
        let name = Arc::<str>::from(name);
        Self { id: Arc::clone(&name), name, run: run.into() }
    }
}
