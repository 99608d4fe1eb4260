//! What a sandboxed server may reach.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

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
    #[error("the sandbox needs Linux with Landlock. Remove `sandbox` to run the server unconfined")]
    Unsupported,
}
