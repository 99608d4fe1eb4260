//! Evidence packs: some records, with their policies and pins, that verify on any machine.
//!
//! A pack is a tar file. Its signed manifest comes first and holds the digest of each other file.
//! Records keep their lines, and each run of them starts with the link that it follows, so every
//! record's hash can be checked without showing the records of other sessions.

mod check;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

pub use self::check::verify_pack;
use super::record::Record;
use super::segment::Link;
use super::signed::{PublicKey, Signed, Statement, hex};
use super::{Error, Recorder, if_present};
use crate::engine::journal::{Digest, Kind, RecordId};
use crate::store::Store;

/// Which records a pack holds: those that meet every condition that is set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub session: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// One request, with its result.
    pub record: Option<RecordId>,
}

/// A pack's manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Packed {
    pub time: Timestamp,
    pub public_key: PublicKey,
    pub selection: Selection,
    pub records: u64,
    /// The SHA-256 of each file.
    pub files: BTreeMap<String, String>,
    /// What was wrong with the trail. A chain's records after its first problem are not packed.
    pub trail_problems: Vec<String>,
}

impl Statement for Packed {
    const NAME: &'static str = "an evidence pack";
}

/// The line before a run of records.
#[derive(Serialize, Deserialize)]
struct Follows {
    follows: RecordId,
    #[serde(with = "hex")]
    hash: Digest,
}

/// The selected records, gathered while the trail is verified.
struct Excerpt<'a> {
    selection: &'a Selection,
    file: Hashed<BufWriter<File>>,
    count: u64,
    last: Option<RecordId>,
    policies: BTreeSet<String>,
    servers: BTreeSet<String>,
}

impl Excerpt<'_> {
    fn offer(&mut self, previous: Link, line: &[u8]) -> io::Result<()> {
        let Some(record) = Record::parse(line).filter(|record| self.wants(record)) else {
            return Ok(());
        };
        if self.last != Some(previous.id) {
            serde_json::to_writer(
                &mut self.file,
                &Follows { follows: previous.id, hash: previous.hash },
            )?;
            self.file.write_all(b"\n")?;
        }
        self.file.write_all(line)?;
        self.file.write_all(b"\n")?;
        (self.count, self.last) = (self.count + 1, Some(record.id));
        self.policies.extend(record.policy);
        self.servers.extend(record.server_id);
        Ok(())
    }

    fn wants(&self, record: &Record) -> bool {
        let Selection { session, since, until, record: id } = self.selection;
        // Nobody knows whose records a gap held.
        let may_be_its_gap =
            record.kind == Kind::Gap && self.last.is_some_and(|last| last.chain == record.id.chain);
        session.as_ref().is_none_or(|session| *session == record.session || may_be_its_gap)
            && since.is_none_or(|since| record.time >= since)
            && until.is_none_or(|until| record.time <= until)
            && id.is_none_or(|id| record.id == id || record.request == Some(id))
    }
}

impl Recorder {
    /// Verifies the trail, and writes the selected records to a private file at `path`. If none is
    /// selected, it writes nothing.
    pub fn pack(
        &self,
        store: &Store,
        selection: &Selection,
        path: &Path,
    ) -> Result<Option<Packed>, Error> {
        let folder =
            path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let file =
            Hashed::new(BufWriter::new(tempfile::tempfile_in(folder).map_err(Error::at(path))?));
        let (policies, servers) = Default::default();
        let mut excerpt = Excerpt { selection, file, count: 0, last: None, policies, servers };
        let only = selection.record.map(|id| id.chain);
        let offer =
            &mut |previous, line: &[u8]| excerpt.offer(previous, line).map_err(Error::at(path));
        let checked = self.trail().walk(self.public_key(), None, only, offer)?;
        if excerpt.count == 0 {
            return Ok(None);
        }
        let companions = self.companions(store, &excerpt)?;
        let digests = companions
            .iter()
            .map(|(name, bytes)| (name.clone(), const_hex::encode(Sha256::digest(bytes))));
        let manifest = self.sign(Packed {
            time: Timestamp::now(),
            public_key: self.public_key(),
            selection: selection.clone(),
            records: excerpt.count,
            files: digests.chain([(RECORDS.to_owned(), excerpt.file.digest())]).collect(),
            trail_problems: checked
                .problems
                .iter()
                .map(|problem| problem.message.clone())
                .collect(),
        });
        write_tar(path, folder, &manifest, excerpt.file.inner, &companions)
            .map_err(Error::at(path))?;
        Ok(Some(manifest.claim))
    }

    /// The policies that the records name, and every known definition of their servers' tools.
    fn companions(
        &self,
        store: &Store,
        excerpt: &Excerpt<'_>,
    ) -> Result<BTreeMap<String, Vec<u8>>, Error> {
        let mut files = BTreeMap::new();
        for digest in &excerpt.policies {
            // A damaged copy must not go out under the pack's signature.
            self.trail().policy(digest)?;
            let Some(path) = self.trail().policy_path(digest) else { continue };
            let name = format!("policies/{}", path.file_name().unwrap_or_default().display());
            files.extend(
                if_present(fs::read(&path)).map_err(Error::at(&path))?.map(|bytes| (name, bytes)),
            );
        }
        let mut pins = Vec::new();
        for server in &excerpt.servers {
            pins.extend(store.definitions(Some(server))?);
        }
        files.insert("pins.json".to_owned(), serde_json::to_vec_pretty(&pins).unwrap_or_default());
        Ok(files)
    }
}

fn write_tar(
    path: &Path,
    folder: &Path,
    manifest: &Signed<Packed>,
    records: BufWriter<File>,
    companions: &BTreeMap<String, Vec<u8>>,
) -> io::Result<()> {
    let mut tar = tar::Builder::new(BufWriter::new(tempfile::NamedTempFile::new_in(folder)?));
    let mut add = |name: &str, size: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_ustar();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_mtime(manifest.claim.time.as_second().unsigned_abs());
        tar.append_data(&mut header, name, content)
    };
    let text = serde_json::to_vec_pretty(manifest)?;
    add(MANIFEST, text.len() as u64, &mut text.as_slice())?;
    let mut records = records.into_inner()?;
    records.rewind()?;
    add(RECORDS, records.metadata()?.len(), &mut records)?;
    for (name, bytes) in companions {
        add(name, bytes.len() as u64, &mut bytes.as_slice())?;
    }
    let file = tar.into_inner()?.into_inner()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Hashes what is read or written through it.
struct Hashed<T> {
    inner: T,
    hasher: Sha256,
}

impl<T> Hashed<T> {
    fn new(inner: T) -> Self {
        Self { inner, hasher: Sha256::new() }
    }

    fn digest(&self) -> String {
        const_hex::encode(self.hasher.clone().finalize())
    }
}

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&count| self.hasher.update(buffer.split_at(count).0))
    }
}

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&count| self.hasher.update(bytes.split_at(count).0))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

const MANIFEST: &str = "manifest.json";
const RECORDS: &str = "records.jsonl";
