//! Verifying a pack, with nothing but the file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest as _, Sha256};

use super::{Follows, Hashed, MANIFEST, Packed, RECORDS};
use crate::audit::Error;
use crate::audit::lines::Forward;
use crate::audit::segment::Link;
use crate::audit::signed::{PublicKey, Signed, Statement};
use crate::audit::verify::{Fault, Note, Problem, Verification};
use crate::engine::journal::ChainId;

/// Checks a pack against `key`, or without one against the key that the pack itself names.
pub fn verify_pack(path: &Path, key: Option<PublicKey>) -> Result<Verification, Error> {
    let unreadable = |cause: io::Error| Error::malformed(path, Packed::NAME, cause);
    let mut tar = tar::Archive::new(File::open(path).map_err(Error::at(path))?);
    let (mut manifest, mut digests, mut records) = (None, Vec::new(), Ok(BTreeMap::new()));
    for entry in tar.entries().map_err(unreadable)? {
        let entry =
            entry.map_err(|_| Error::malformed(path, Packed::NAME, "it is no whole tar file"))?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
        if entry.header().entry_type().is_dir() {
            continue;
        }
        let mut file = Hashed::new(entry);
        if name == MANIFEST && manifest.is_none() {
            let mut bytes = Vec::new();
            file.take(MAX_MANIFEST).read_to_end(&mut bytes).map_err(unreadable)?;
            manifest = Some(Signed::<Packed>::parse(&bytes, path)?);
            continue;
        } else if name == RECORDS {
            records = check_links(&mut file).map_err(unreadable)?;
        }
        io::copy(&mut file, &mut io::sink()).map_err(unreadable)?;
        digests.push((name, file.digest()));
    }
    let manifest =
        manifest.ok_or_else(|| Error::malformed(path, Packed::NAME, "it has no manifest"))?;
    let mut found = Verification::new(key.unwrap_or(manifest.claim.public_key));
    if !manifest.is_by(&found.public_key) {
        found.fail(Problem::new(
            Fault::BadSignature,
            None,
            "the manifest was not signed with this key",
        ));
    }
    match records {
        Ok(counts) => (found.chains, found.records) = (counts.len() as u64, counts.values().sum()),
        Err(problem) => found.fail(problem),
    }
    compare_files(&manifest.claim.files, &digests, &mut found);
    found.notes.extend(
        manifest.claim.trail_problems.into_iter().map(|problem| Note::Inherited { problem }),
    );
    Ok(found)
}

/// How many records each chain has, or the first record whose hash is wrong.
fn check_links(file: impl Read) -> io::Result<Result<BTreeMap<ChainId, u64>, Problem>> {
    let (mut lines, mut counts, mut last, mut number) =
        (Forward::new(file), BTreeMap::new(), None::<Link>, 0);
    while let Some(line) = lines.next()? {
        number += 1;
        match (last, Link::of(line)) {
            (Some(previous), Some((link, covered)))
                if previous.next_hash(Sha256::new_with_prefix(covered)) == link.hash =>
            {
                *counts.entry(link.id.chain).or_default() += 1;
                last = Some(link);
            }
            _ if let Ok(Follows { follows, hash }) = serde_json::from_slice(line) => {
                last = Some(Link { id: follows, hash });
            }
            (_, link) => {
                let id = link.map(|(link, _)| link.id);
                let what = id.map_or("a line".to_owned(), |id| format!("record {id}"));
                let problem = Problem::new(
                    Fault::Edited,
                    id,
                    format!("{what} was edited or moved: its hash does not match"),
                );
                return Ok(Err(Problem { place: Some(format!("{RECORDS}:{number}")), ..problem }));
            }
        }
    }
    Ok(Ok(counts))
}

fn compare_files(
    signed: &BTreeMap<String, String>,
    present: &[(String, String)],
    found: &mut Verification,
) {
    for (name, _) in present.iter().filter(|(name, digest)| signed.get(name) != Some(digest)) {
        found.fail(Problem::new(
            Fault::Edited,
            None,
            format!("{name} is not the file that was packed"),
        ));
    }
    for name in signed.keys().filter(|name| !present.iter().any(|(other, _)| other == *name)) {
        found.fail(Problem::new(
            Fault::FileMissing,
            None,
            format!("{name} is missing from the pack"),
        ));
    }
}

const MAX_MANIFEST: u64 = 16 << 20;
