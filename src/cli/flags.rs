//! The flags that several commands share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::Failure;
use crate::decide::Settings;
use crate::gateway::config::load_policy;
use crate::gateway::{self, CaptureTo, Gateway, Options, Servers};
use crate::policy::{Bundled, Mode, Policy};
use crate::runtime::Choice;
use crate::store::Home;

#[derive(Args)]
pub struct PolicyArgs {
    /// minimal, default, strict or a file [default: default, unless a config names another]
    #[arg(long)]
    policy: Option<PathBuf>,
    /// Override the policy's mode
    #[arg(long)]
    mode: Option<Mode>,
}

#[derive(Args)]
pub struct EngineArgs {
    #[command(flatten)]
    policy: PolicyArgs,
    /// The folder to which `strict` confines paths
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// The state folder, in place of RAVELIN_HOME
    #[arg(long, value_name = "DIR")]
    home: Option<PathBuf>,
}

#[derive(Args)]
pub struct BackendArgs {
    /// The I/O backend
    #[arg(long, env = "RAVELIN_IO", default_value = "auto")]
    pub io: Choice,
}

#[derive(Args)]
pub struct GatewayArgs {
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    backend: BackendArgs,
}

impl PolicyArgs {
    /// `configured` is the policy that a config names.
    pub fn load(self, configured: Option<PathBuf>) -> Result<Policy, Failure> {
        let spec = self.policy.or(configured).unwrap_or_else(default_policy);
        Ok(load_policy(spec, self.mode).map_err(Failure::bad_input)?.policy)
    }
}

impl EngineArgs {
    pub fn settings(self, client: String) -> Settings {
        let Self { policy: PolicyArgs { policy, mode }, project, home } = self;
        Settings { policy: policy.unwrap_or_else(default_policy), mode, home, project, client }
    }
}

impl GatewayArgs {
    pub fn open(
        self,
        servers: Servers,
        capture: Option<CaptureTo>,
    ) -> Result<Arc<Gateway>, Failure> {
        let EngineArgs { policy: PolicyArgs { policy, mode }, project, home } = self.engine;
        let project = project.as_deref().map(real_project).transpose()?;
        let (home, io) = (Some(home.map_or_else(Home::open, Home::at)?), self.backend.io);
        let options = Options { servers, policy, mode, io, home, project, capture };
        Gateway::open(options).map_err(|error| match error {
            gateway::Error::Invalid(diagnostics) => Failure::bad_input(diagnostics),
            error => error.into(),
        })
    }
}

/// Where `--project` leads.
pub fn real_project(folder: &Path) -> Result<PathBuf, Failure> {
    let missing = |cause| Failure::bad_input(format!("--project {}: {cause}", folder.display()));
    folder.canonicalize().map_err(missing)
}

fn default_policy() -> PathBuf {
    Bundled::Default.name().into()
}
