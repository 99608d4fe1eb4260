//! Statements signed with Ed25519.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Error, FORMAT};

/// Something that can be signed.
pub trait Statement: Serialize + DeserializeOwned {
    /// What it is, as in "FILE is not a checkpoint". It is signed along with the content, so that
    /// one kind of statement cannot pass for another.
    const NAME: &'static str;
}

/// A statement as it is stored. Nothing is known of its signature until it is checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signed<T> {
    format: u32,
    #[serde(flatten)]
    pub claim: T,
    #[serde(with = "hex")]
    signature: [u8; 64],
}

impl<T: Statement> Signed<T> {
    pub(super) fn new(claim: T, key: &SigningKey) -> Self {
        let signature = key.sign(&signed_bytes(&claim)).to_bytes();
        Self { format: FORMAT, claim, signature }
    }

    pub(super) fn parse(bytes: &[u8], path: &Path) -> Result<Self, Error> {
        parse_versioned(bytes, path, T::NAME)
    }

    pub(super) fn is_by(&self, key: &PublicKey) -> bool {
        let signature = Signature::from_bytes(&self.signature);
        key.0.verify_strict(&signed_bytes(&self.claim), &signature).is_ok()
    }

    /// One line of JSON, with its line break.
    pub(super) fn to_line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).unwrap_or_default();
        line.push(b'\n');
        line
    }
}

fn signed_bytes<T: Statement>(claim: &T) -> Vec<u8> {
    let json = serde_json::to_string(claim).unwrap_or_default();
    format!("ravelin {FORMAT}: {}\n{json}", T::NAME).into_bytes()
}

/// Parses an object with a `format` member, telling a newer one from a damaged one.
pub(super) fn parse_versioned<T: DeserializeOwned>(
    bytes: &[u8],
    path: &Path,
    expected: &'static str,
) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let bytes = crate::frame::trim(bytes);
    let malformed = |cause: serde_json::Error| Error::malformed(path, expected, cause);
    match serde_json::from_slice::<Versioned>(bytes).map_err(malformed)?.format {
        FORMAT => serde_json::from_slice(bytes).map_err(malformed),
        0 => Err(Error::malformed(path, expected, "there is no format 0")),
        found => Err(Error::Newer { path: path.to_owned(), found }),
    }
}

/// The key that checks a trail's signatures, written as 64 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PublicKey(pub(super) VerifyingKey);

#[derive(Debug, thiserror::Error)]
#[error("expected the 64 hexadecimal digits of an Ed25519 key")]
pub struct BadKey;

impl PublicKey {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes = std::fs::read(path).map_err(Error::at(path))?;
        let text = String::from_utf8_lossy(crate::frame::trim(&bytes));
        text.parse().map_err(|cause| Error::malformed(path, "a public key", cause))
    }
}

impl FromStr for PublicKey {
    type Err = BadKey;

    fn from_str(text: &str) -> Result<Self, BadKey> {
        let bytes = const_hex::decode_to_array(text).map_err(|_| BadKey)?;
        VerifyingKey::from_bytes(&bytes).map(Self).map_err(|_| BadKey)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = BadKey;

    fn try_from(text: String) -> Result<Self, BadKey> {
        text.parse()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&const_hex::encode(self.0))
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

/// Byte arrays as hexadecimal strings, for `#[serde(with)]`.
pub(super) mod hex {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&const_hex::encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, const N: usize>(
        deserializer: D,
    ) -> Result<[u8; N], D::Error> {
        const_hex::decode_to_array(String::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)
    }
}
