//! Exporting the signed heads, to check the trail against later.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::audit::head::Head;
use crate::audit::signed::{PublicKey, Signed, Statement};
use crate::audit::{Error, Recorder};

/// Every chain's head at one moment. Kept elsewhere, it shows later that nothing was taken away.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub time: Timestamp,
    pub public_key: PublicKey,
    pub heads: Vec<Signed<Head>>,
}

impl Statement for Checkpoint {
    const NAME: &'static str = "a checkpoint";
}

impl Signed<Checkpoint> {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&std::fs::read(path).map_err(Error::at(path))?, path)
    }
}

impl Recorder {
    pub fn checkpoint(&self) -> Result<Signed<Checkpoint>, Error> {
        let (trail, public_key) = (self.trail(), self.public_key());
        let mut chains = trail.chains_with_heads()?;
        chains.sort_unstable();
        let mut heads = Vec::new();
        for chain in chains {
            let Some(head) = trail.head(chain)? else { continue };
            if !head.is_by(&public_key) {
                let cause = "its signature is wrong; run `ravelin audit verify`";
                return Err(Error::malformed(&trail.head_path(chain), Head::NAME, cause));
            }
            heads.push(head);
        }
        Ok(self.sign(Checkpoint { time: Timestamp::now(), public_key, heads }))
    }
}
