//! How a server is started: its command, environment and folder.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Sandbox, SpawnError};

/// Not `Debug`: arguments and variables hold secrets.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Launch {
    pub command: OsString,
    pub args: Vec<OsString>,
    pub inherit: Inherit,
    /// Set on top of what is inherited.
    pub env: Vec<(OsString, OsString)>,
    pub cwd: Option<PathBuf>,
    pub sandbox: Option<Sandbox>,
    /// What a sandboxed server must never reach, whatever its roots: the gateway's state.
    pub protected: Vec<PathBuf>,
}

/// Which of the gateway's variables a child gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inherit {
    /// `PATH`, `HOME`, and locale, proxy and CA settings: for a server from a config.
    #[default]
    Basics,
    /// All but the gateway's own secrets: for `-- CMD`, whose environment the client set up.
    All,
}

pub(super) type Environment = BTreeMap<OsString, OsString>;

const BASICS: &str = "PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LANGUAGE \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy";

/// Each names a file or folder of certificate authorities.
pub(super) const CA_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];

const OWN_SECRETS: &[&str] = &["RAVELIN_TOKEN", "RAVELIN_ADMIN_TOKEN", "RAVELIN_CLIENT_SECRET"];

/// Where `execvp` looks when there is no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

impl Inherit {
    pub(super) fn passes(self, name: &OsStr) -> bool {
        let name = name.to_string_lossy();
        match self {
            Self::Basics => {
                BASICS.split(' ').any(|basic| basic == name)
                    || CA_VARIABLES.contains(&&*name)
                    || name.starts_with("LC_")
            }
            Self::All => !OWN_SECRETS.contains(&&*name),
        }
    }
}

impl Launch {
    /// The file that would be run, found on the child's own `PATH`.
    pub fn executable(&self) -> Result<PathBuf, SpawnError> {
        self.find_executable(&self.environment())
    }

    pub(super) fn environment(&self) -> Environment {
        let inherited = std::env::vars_os().filter(|(name, _)| self.inherit.passes(name));
        inherited.chain(self.env.iter().cloned()).collect()
    }

    pub(super) fn folder(&self) -> Result<PathBuf, SpawnError> {
        let folder = self.cwd.as_deref().unwrap_or(Path::new("."));
        match std::path::absolute(folder) {
            Ok(folder) if folder.is_dir() => Ok(folder),
            _ => Err(SpawnError::NoFolder { command: self.name(), folder: folder.to_owned() }),
        }
    }

    pub(super) fn find_executable(&self, environment: &Environment) -> Result<PathBuf, SpawnError> {
        let folder = self.folder()?;
        if self.command.as_encoded_bytes().contains(&b'/') {
            let file = folder.join(&self.command);
            return if file.exists() {
                Ok(file)
            } else {
                Err(SpawnError::NoFile { command: self.name(), file })
            };
        }
        let path = environment
            .get(OsStr::new("PATH"))
            .map_or(OsStr::new(DEFAULT_PATH), OsString::as_os_str);
        which::which_in(&self.command, Some(path), folder).map_err(|_| SpawnError::NotOnPath {
            command: self.name(),
            path: path.to_string_lossy().into_owned(),
        })
    }

    pub(super) fn name(&self) -> String {
        self.command.to_string_lossy().into_owned()
    }
}
