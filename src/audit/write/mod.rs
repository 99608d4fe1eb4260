//! Writing the trail.

mod arguments;
mod chain;
mod change;
mod keeper;
mod render;
mod repeats;
mod writer;

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use ed25519_dalek::SigningKey;
use hmac::{Hmac, KeyInit};
use sha2::Sha256;

pub use self::change::Change;
pub use self::writer::Writer;
use super::retention::Retention;
use super::signed::{PublicKey, Signed, Statement};
use super::{Error, Trail};
use crate::engine::journal::ChainId;
use crate::store::Home;

/// The trail together with its secret keys. A process opens one, and makes writers from it.
#[derive(Clone)]
pub struct Recorder(Arc<Inner>);

struct Inner {
    trail: Trail,
    signing: SigningKey,
    digesting: Hmac<Sha256>,
    chains: Mutex<Vec<ChainId>>,
}

impl Recorder {
    /// Makes the keys if they are missing. A chain's files appear with its first record.
    pub fn open(home: &Home) -> Result<Self, Error> {
        let trail = Trail::at(home.path());
        let signing = SigningKey::from_bytes(&home.key(KEY_FILES[0])?);
        // HMAC pads a short key with zeros to the block size.
        let mut block = [0; 64];
        block.iter_mut().zip(home.key(KEY_FILES[1])?).for_each(|(to, from)| *to = from);
        let digesting = Hmac::new(&block.into());

        publish_key(&trail, PublicKey(signing.verifying_key()))?;
        Ok(Self(Arc::new(Inner { trail, signing, digesting, chains: Mutex::default() })))
    }

    /// A writer with a chain of its own, and a thread that syncs, signs and applies retention.
    pub fn writer(&self) -> Writer {
        Writer::own(self.clone())
    }

    /// A writer for a process that makes a record or two and exits. Such processes take turns at
    /// one chain, and each commit is synced and signed before it returns.
    pub fn shared_writer(&self) -> Writer {
        Writer::shared(self.clone())
    }

    pub fn trail(&self) -> &Trail {
        &self.0.trail
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.signing.verifying_key())
    }

    /// The chains that this process has begun.
    pub(super) fn chains(&self) -> Vec<ChainId> {
        self.0.chains.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn apply_retention(&self, retention: Retention) {
        if let Err(error) = self.trail().sweep(retention, &self.0.signing) {
            tracing::warn!("cannot remove old audit records: {error}");
        }
    }

    pub(super) fn sign<T: Statement>(&self, claim: T) -> Signed<T> {
        Signed::new(claim, &self.0.signing)
    }
}

/// Keeps the public key beside the trail. One that it replaces is kept too, since it alone can
/// verify what was signed before the secret key was lost.
fn publish_key(trail: &Trail, key: PublicKey) -> Result<(), Error> {
    let path = trail.public_key_path();
    match PublicKey::read(&path) {
        Ok(published) if published == key => return Ok(()),
        Ok(earlier) => {
            let kept = path.with_file_name(format!("audit-{:.8}.pub", earlier.to_string()));
            replace_file(&kept, format!("{earlier}\n").as_bytes()).map_err(Error::at(&kept))?;
            tracing::warn!(
                "the signing key is new; earlier records verify with --key {}",
                kept.display()
            );
        }
        Err(Error::Malformed { .. }) => {
            let kept = path.with_extension("damaged");
            std::fs::rename(&path, &kept).map_err(Error::at(&path))?;
            tracing::warn!("the public key was damaged; it is kept as {}", kept.display());
        }
        Err(_) => {}
    }
    replace_file(&path, format!("{key}\n").as_bytes()).map_err(Error::at(&path))
}

/// The signing key, and the key of the argument digests.
const KEY_FILES: [&str; 2] = ["audit-signing.key", "audit-digests.key"];

pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes a private file so that a reader finds all of it or none.
pub(super) fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
