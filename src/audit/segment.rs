//! Segments, and the links between the records in them.
//!
//! A record's line ends in `"id":"CHAIN-NUMBER","hash":"HEX"}`. The hash is the SHA-256 of the line
//! up to and including the id's closing quote, followed by the 32 bytes of the previous hash.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use sha2::{Digest as _, Sha256};

use super::head::Head;
use super::lines::Backward;
use super::signed::Signed;
use super::{Error, Trail, list};
use crate::engine::journal::{ChainId, Digest, RecordId};

/// A record's id and hash: all that the next record needs of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Link {
    pub id: RecordId,
    pub hash: Digest,
}

impl Link {
    /// What the first record of a chain follows.
    pub fn start(chain: ChainId) -> Self {
        Self { id: RecordId { chain, number: 0 }, hash: [0; 32] }
    }

    /// The link that a record's line claims, and the part of the line that its hash covers.
    pub fn of(line: &[u8]) -> Option<(Self, &[u8])> {
        let (rest, hash) = line.strip_suffix(b"\"}")?.split_last_chunk::<64>()?;
        let covered = rest.strip_suffix(HASH_MEMBER)?;
        let id = covered.strip_suffix(b"\"")?.rsplit(|&byte| byte == b'"').next()?;
        let id = str::from_utf8(id).ok()?.parse().ok()?;
        Some((Self { id, hash: const_hex::decode_to_array(hash).ok()? }, covered))
    }

    /// The hash of the record after this one, given a hasher that has seen what it covers.
    pub fn next_hash(&self, covered: Sha256) -> Digest {
        covered.chain_update(self.hash).finalize().into()
    }
}

pub(super) const HASH_MEMBER: &[u8] = br#","hash":""#;

/// Names a segment by the number that follows the previous segment's last record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SegmentId(pub RecordId);

impl SegmentId {
    pub fn after(link: Link) -> Self {
        Self(RecordId { chain: link.id.chain, number: link.id.number + 1 })
    }
}

impl Trail {
    pub(super) fn segment_path(&self, SegmentId(first): SegmentId) -> PathBuf {
        self.segments_folder().join(format!("{}-{:012}.jsonl", first.chain, first.number))
    }

    /// Each chain's segments, oldest first.
    pub(super) fn chains(&self) -> Result<BTreeMap<ChainId, Vec<SegmentId>>, Error> {
        let parse = |name: &str| name.strip_suffix(".jsonl")?.parse().ok().map(SegmentId);
        let mut segments = list(&self.segments_folder(), parse)?;
        segments.sort_unstable();
        let mut chains = BTreeMap::<_, Vec<_>>::new();
        for segment in segments {
            chains.entry(segment.0.chain).or_default().push(segment);
        }
        Ok(chains)
    }
}

/// The link of a segment's last whole line, if that is a record or the header.
pub(super) fn last_link(segment: &File) -> io::Result<Option<Link>> {
    let mut lines = Backward::new(segment.try_clone()?)?;
    let of_header = |line| Some(serde_json::from_slice::<Signed<Head>>(line).ok()?.claim.link());
    Ok(lines
        .next()?
        .and_then(|line| Link::of(line).map(|(link, _)| link).or_else(|| of_header(line))))
}
