//! An audit trail, and a pack, verify only while what is signed in them is what was written.

#![no_main]

use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use ravelin::audit::{Order, PublicKey, Trail, verify_pack};
use tempfile::TempDir;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/evidence/format-1");
const SEGMENT: &str = "state/audit/031fd5db2385-000000000001.jsonl";
const HEAD: &str = "state/heads/031fd5db2385.json";
const PACK: &str = "pack.tar";

static COPY: LazyLock<TempDir> = LazyLock::new(|| {
    let copy = TempDir::new().expect("a scratch folder");
    for folder in ["state/audit", "state/heads"] {
        fs::create_dir_all(copy.path().join(folder)).expect("a folder");
    }
    for file in [SEGMENT, HEAD] {
        fs::copy(Path::new(FIXTURES).join(file), copy.path().join(file)).expect("a fixture");
    }
    copy
});

static KEY: LazyLock<PublicKey> = LazyLock::new(|| {
    PublicKey::read(&Path::new(FIXTURES).join("state/audit.pub")).expect("a fixture")
});

// The input is an edit: in which file, where, how many bytes to take out, and what to put there.
fuzz_target!(|input: &[u8]| {
    let [file, high, low, removed, inserted @ ..] = input else { return };
    let file = [SEGMENT, SEGMENT, HEAD, PACK][usize::from(file % 4)];
    let written = fs::read(Path::new(FIXTURES).join(file)).expect("a fixture");
    let start = usize::from(u16::from_be_bytes([*high, *low])) % (written.len() + 1);
    let end = written.len().min(start + usize::from(*removed).pow(2) / 8);
    let edited = [&written[..start], inserted, &written[end..]].concat();
    let path = COPY.path().join(file);
    fs::write(&path, &edited).expect("a scratch file");

    let trail = Trail::at(COPY.path().join("state"));
    let verification =
        if file == PACK { verify_pack(&path, Some(*KEY)) } else { trail.verify(*KEY, None) };
    let verifies = verification.is_ok_and(|verification| verification.ok);
    assert!(verifies || edited != written, "a false alarm");
    if verifies && file == PACK {
        assert!(members(&edited) == members(&written), "an edit of the pack went unnoticed");
    } else if verifies && file == SEGMENT {
        assert!(records(&edited).starts_with(&records(&written)), "an edit went unnoticed");
    }
    if let Ok(all) = trail.records(Order::NewestFirst, None) {
        all.for_each(drop);
    }
    fs::write(&path, &written).expect("a scratch file");
});

/// The lines after the header, which is signed by value.
fn records(segment: &[u8]) -> Vec<&[u8]> {
    segment
        .split(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .filter(|line| !line.is_empty())
        .skip(1)
        .collect()
}

/// The files after the manifest, which is signed by value.
fn members(pack: &[u8]) -> Vec<Vec<u8>> {
    let mut archive = tar::Archive::new(pack);
    let entries = archive.entries().expect("a tar file").skip(1).map(|entry| {
        let mut contents = Vec::new();
        entry.and_then(|mut entry| entry.read_to_end(&mut contents)).expect("a whole tar file");
        contents
    });
    entries.collect()
}
