//! An audit trail verifies only while its signed records are what was written.

#![no_main]

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use ravelin::audit::{Order, PublicKey, Trail};
use tempfile::TempDir;

const STATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/evidence/format-1/state");
const SEGMENT: &str = "audit/031fd5db2385-000000000001.jsonl";
const OTHER_FILES: [&str; 2] = ["audit.pub", "heads/031fd5db2385.json"];

static COPY: LazyLock<TempDir> = LazyLock::new(|| {
    let copy = TempDir::new().expect("a scratch folder");
    ["audit", "heads"]
        .iter()
        .for_each(|folder| fs::create_dir(copy.path().join(folder)).expect("a folder"));
    for file in OTHER_FILES {
        fs::copy(Path::new(STATE).join(file), copy.path().join(file)).expect("a fixture");
    }
    copy
});

// The input is an edit: where, how many bytes to take out, and what to put in their place.
fuzz_target!(|input: &[u8]| {
    let [high, low, removed, inserted @ ..] = input else { return };
    let written = fs::read(Path::new(STATE).join(SEGMENT)).expect("a fixture");
    let start = usize::from(u16::from_be_bytes([*high, *low])) % (written.len() + 1);
    let end = written.len().min(start + usize::from(*removed).pow(2) / 8);
    let edited = [&written[..start], inserted, &written[end..]].concat();
    fs::write(COPY.path().join(SEGMENT), &edited).expect("a scratch file");

    let trail = Trail::at(COPY.path());
    let key = PublicKey::read(&trail.public_key_path()).expect("a fixture");
    let verifies = trail.verify(key, None).is_ok_and(|verification| verification.ok);
    assert!(verifies || edited != written, "a false alarm");
    assert!(
        !verifies || records(&edited).starts_with(&records(&written)),
        "an edit went unnoticed"
    );
    if let Ok(all) = trail.records(Order::NewestFirst, None) {
        all.for_each(drop);
    }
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
