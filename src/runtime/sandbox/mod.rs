//! What a sandboxed server may reach.

mod install;
mod program;
mod roots;

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::process::Command;

pub(super) use self::install::Package;
use self::roots::Protected;
use super::launch::Environment;
use super::{Launch, os};

/// The `sandbox` of a server in a config. System folders and the server's own program are added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    /// Files and folders that the server may read.
    pub read: Vec<PathBuf>,
    /// Files and folders that it may read and change.
    pub write: Vec<PathBuf>,
    /// `false`, `true`, or the TCP ports that it may connect to.
    pub network: Network,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(
    untagged,
    expecting = "`network` must be false, true, or a list of TCP ports such as [443]"
)]
pub enum Network {
    Allowed(bool),
    Ports(Vec<u16>),
}

impl Default for Network {
    fn default() -> Self {
        Self::Allowed(false)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("it needs {0}, which this system lacks. Remove `sandbox` to run the server unconfined")]
    Unsupported(&'static str),
    #[error("its root {} cannot be used: {cause}. Create it, or take it out of the sandbox's roots", root.display())]
    Root { root: PathBuf, cause: io::Error },
    #[error("its root {} is part of the gateway's own state, which no server may reach. Take it out of the sandbox's roots", .0.display())]
    ProtectedRoot(PathBuf),
    #[error("its package could not be installed. {0}")]
    Install(String),
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Everything that a confined process may open: real paths, none of them protected.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux can confine"))]
pub(super) struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

/// They point into the server's scratch folder, unless its own `env` sets them.
const SCRATCH_VARIABLES: &[&str] =
    &["TMPDIR", "XDG_CACHE_HOME", "npm_config_cache", "UV_CACHE_DIR"];

impl Sandbox {
    /// Makes `command`, which runs `file`, start confined. The server gets an empty scratch folder,
    /// which lasts as long as the value returned.
    pub(super) fn apply(
        &self,
        command: &mut Command,
        launch: &Launch,
        file: &Path,
        environment: &Environment,
    ) -> Result<TempDir, SandboxError> {
        let protected = Protected::new(&launch.protected);
        let scratch = tempfile::Builder::new()
            .prefix("ravelin-sandbox-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let mut grants = Grants {
            read: protected.asked_for(&self.read)?,
            write: protected.asked_for(&self.write)?,
        };
        grants.read.extend(protected.where_present(program::needs(launch, file, environment)));
        grants.write.extend(protected.where_present(
            program::DEVICES.iter().map(PathBuf::from).chain([scratch.path().to_owned()]),
        ));
        for &name in SCRATCH_VARIABLES {
            if launch.env.iter().all(|(own, _)| own != name) {
                command.env(name, scratch.path());
            }
        }
        os::confine(command, &grants, &self.network)?;
        Ok(scratch)
    }
}
