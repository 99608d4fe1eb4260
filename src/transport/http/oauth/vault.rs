//! Saved logins: one private file for each server, shared by all of the user's processes.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt as _;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use url::Url;

use super::LoginError;
use super::grant::{Grant, Tokens};
use crate::store::Home;

const FOLDER: &str = "logins";
const VERSION: u32 = 1;
const LOCK_POLL: Duration = Duration::from_millis(25);

/// The place of one login.
#[derive(Clone)]
pub struct Vault {
    home: Home,
    /// A digest, since a URL can hold a secret.
    stem: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Saved {
    pub version: u32,
    pub grant: Grant,
    /// `None` once the authorization server has refused to renew them.
    pub tokens: Option<Tokens>,
    /// Scopes that the server has demanded since, which the next login asks for too.
    pub lacking: Vec<String>,
}

impl Saved {
    pub fn new(grant: Grant, tokens: Tokens) -> Self {
        Self { version: VERSION, grant, tokens: Some(tokens), lacking: Vec::new() }
    }
}

/// Lets its holder change the login. The system releases it if the holder dies.
pub(super) struct Editor<'v> {
    vault: &'v Vault,
    _lock: File,
}

impl Vault {
    /// The login to `server` for one of the gateway's clients, or for all that have none of their own.
    pub fn new(home: &Home, server: &Url, client: Option<&str>) -> Self {
        let key =
            format!("{} {}", server.as_str().trim_end_matches('/'), client.unwrap_or_default());
        Self {
            home: home.clone(),
            stem: format!("{FOLDER}/{}", const_hex::encode(Sha256::digest(key))),
        }
    }

    pub fn exists(&self) -> bool {
        self.home.path().join(self.file()).exists()
    }

    /// Returns whether there was a login.
    pub async fn forget(&self) -> Result<bool, LoginError> {
        let _editor = self.edit().await?;
        match fs::remove_file(self.home.path().join(self.file())) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(LoginError::Lock),
        }
    }

    pub(super) fn read(&self) -> Result<Option<Saved>, LoginError> {
        let parse = |bytes: Vec<u8>| {
            serde_json::from_slice(&bytes).ok().filter(|saved: &Saved| saved.version == VERSION)
        };
        self.home
            .read(&self.file())?
            .map(|bytes| parse(bytes).ok_or(LoginError::Unreadable))
            .transpose()
    }

    pub(super) async fn edit(&self) -> Result<Editor<'_>, LoginError> {
        Ok(Editor { vault: self, _lock: self.lock("lock", || ()).await? })
    }

    /// Held while a person logs in. It is a lock of its own, so that renewals do not wait for them.
    pub(super) async fn lock_browser(&self, on_wait: impl FnOnce()) -> Result<File, LoginError> {
        self.lock("browser", on_wait).await
    }

    /// Polls, because a blocking lock would stall the worker's other sessions.
    async fn lock(&self, suffix: &str, on_wait: impl FnOnce()) -> Result<File, LoginError> {
        self.home.folder(FOLDER)?;
        let path = self.home.path().join(format!("{}.{suffix}", self.stem));
        let file = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(path)
            .map_err(LoginError::Lock)?;
        let mut on_wait = Some(on_wait);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => on_wait.take().map_or((), |tell| tell()),
                Err(TryLockError::Error(cause)) => return Err(LoginError::Lock(cause)),
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    fn file(&self) -> String {
        format!("{}.json", self.stem)
    }
}

impl Editor<'_> {
    pub fn write(&self, saved: &Saved) -> Result<(), LoginError> {
        let json = serde_json::to_vec(saved).map_err(|_| LoginError::Unreadable)?;
        Ok(self.vault.home.write(&self.vault.file(), &json)?)
    }
}
