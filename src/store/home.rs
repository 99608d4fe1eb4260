//! The state folder, and the small private files in it.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;

use super::StoreError;
use crate::engine::ledger::Digest;

/// `RAVELIN_HOME`: a folder that exists and that only its owner can enter.
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
}

impl Home {
    /// Where the folder is or would be: `RAVELIN_HOME`, else `ravelin` in the platform's state directory.
    pub fn locate() -> Result<PathBuf, StoreError> {
        if let Some(path) = std::env::var_os("RAVELIN_HOME").filter(|path| !path.is_empty()) {
            return std::path::absolute(&path).map_err(StoreError::io(path));
        }
        let platform =
            etcetera::base_strategy::choose_native_strategy().map_err(|_| StoreError::NoHome)?;
        Ok(platform.state_dir().unwrap_or_else(|| platform.data_dir()).join("ravelin"))
    }

    /// The folder that [`Home::locate`] names, made if need be.
    pub fn open() -> Result<Self, StoreError> {
        Self::at(Self::locate()?)
    }

    pub fn at(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = std::path::absolute(&path).map_err(StoreError::io(path.as_ref()))?;
        make_private_folder(&path)?;
        let mode = fs::metadata(&path).map_err(StoreError::io(&path))?.permissions().mode();
        // A sticky folder such as /tmp is meant to be shared, and is not ours to close.
        let private = mode & 0o077 == 0
            || (mode & STICKY == 0
                && fs::set_permissions(&path, Permissions::from_mode(0o700)).is_ok());
        if !private && mode & 0o002 != 0 {
            return Err(StoreError::Shared(path));
        }
        Ok(Self { path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A private folder inside, made if need be.
    pub fn folder(&self, name: &str) -> Result<PathBuf, StoreError> {
        let path = self.path.join(name);
        make_private_folder(&path).map(|()| path)
    }

    /// The contents of the file `name`, if there is one.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let path = self.path.join(name);
        match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(StoreError::io(path)),
        }
    }

    /// Replaces the private file `name` in one step, with its contents on the disk first.
    pub fn write(&self, name: &str, contents: &[u8]) -> Result<(), StoreError> {
        let path = self.path.join(name);
        let write = || {
            let staged = stage(&path, contents)?;
            staged.as_file().sync_all()?;
            staged.persist(&path).map(drop).map_err(io::Error::from)
        };
        write().map_err(StoreError::io(&path))
    }

    /// The random key in the file `name`, made on first use. Processes that race all get the same one.
    ///
    /// A new key is not synced, since that would slow the first start: whoever syncs data that
    /// depends on it should sync it too.
    pub fn key(&self, name: &str) -> Result<[u8; 32], StoreError> {
        let path = self.path.join(name);
        if let Some(stored) = self.read(name)? {
            return const_hex::decode_to_array(stored.trim_ascii())
                .map_err(|_| StoreError::DamagedKey(path));
        }
        let key = random()?;
        let staged = stage(&path, format!("{}\n", const_hex::encode(key)).as_bytes())
            .map_err(StoreError::io(&path))?;
        match staged.persist_noclobber(&path) {
            Ok(_) => Ok(key),
            Err(lost) if lost.error.kind() == ErrorKind::AlreadyExists && path.exists() => {
                self.key(name)
            }
            Err(failed) => Err(StoreError::io(path)(failed.error)),
        }
    }

    /// The bearer token that a listener wants: `RAVELIN_TOKEN`, or else one that is made on first use.
    pub fn listener_token(&self) -> Result<String, StoreError> {
        match std::env::var("RAVELIN_TOKEN") {
            Ok(configured) if !configured.trim().is_empty() => Ok(configured.trim().to_owned()),
            _ => self.key("token").map(const_hex::encode),
        }
    }

    /// Makes the admin token, which replaces any earlier one. Only its hash is kept.
    pub fn new_admin_token(&self) -> Result<String, StoreError> {
        let token = format!("ravelin_admin_{}", const_hex::encode(random::<32>()?));
        self.write(ADMIN_TOKEN_HASH, format!("{}\n", Digest::of(&token)).as_bytes())?;
        Ok(token)
    }

    /// Always false until an admin token has been made.
    pub fn is_admin_token(&self, token: &str) -> Result<bool, StoreError> {
        let offered = Digest::of(token.trim()).to_string();
        Ok(self
            .read(ADMIN_TOKEN_HASH)?
            .is_some_and(|stored| stored.trim_ascii().ct_eq(offered.as_bytes()).into()))
    }
}

/// A private file beside `path`, ready to take its place.
pub(super) fn stage(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut staged = NamedTempFile::new_in(folder)?;
    staged.write_all(contents)?;
    Ok(staged)
}

pub(super) fn random<const N: usize>() -> Result<[u8; N], StoreError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(StoreError::Random)?;
    Ok(bytes)
}

fn make_private_folder(path: &Path) -> Result<(), StoreError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(StoreError::io(path))
}

const ADMIN_TOKEN_HASH: &str = "admin-token.sha256";
const STICKY: u32 = 0o1000;
