//! Files that format 1 left behind, which every later version must still open. Never regenerate them.

use std::fs;
use std::path::Path;

use super::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/evidence/format-1");

fn copy(from: &Path, name: &str, scratch: &Scratch) {
    match fs::read_dir(from) {
        Ok(entries) => entries.map(Result::unwrap).for_each(|entry| {
            copy(&entry.path(), &format!("{name}/{}", entry.file_name().display()), scratch);
        }),
        Err(_) => _ = scratch.write(name, fs::read(from).unwrap()),
    }
}

/// The kept state folder, with the made-up keys that it was written under.
fn restored() -> Scratch {
    let scratch = Scratch::new();
    copy(&Path::new(FOLDER).join("state"), "state", &scratch);
    scratch.write("state/audit-signing.key", "1".repeat(64));
    scratch.write("state/audit-digests.key", "2".repeat(64));
    scratch
}

#[test]
fn an_old_trail_verifies_reads_and_goes_on() {
    let (scratch, checkpoint) = (restored(), format!("{FOLDER}/checkpoint.json"));
    let before = verification(&scratch, &["--checkpoint", &checkpoint], 0);
    let tools: Vec<_> = calls(&scratch, &[]).iter().map(|call| call["tool"].clone()).collect();
    assert_eq!(tools, ["read_text_file", "write_file", "run_shell", "get_count"]);
    assert!(scratch.run(&["explain"]).expect(0).stdout.contains("effect: execute, decision: deny"));

    let mut evaluate = scratch.ravelin(&["evaluate", "--policy", &scratch.policy("")]);
    Output::of(&mut evaluate, r#"{"name":"get_count","arguments":{}}"#);
    let after = verification(&scratch, &["--checkpoint", &checkpoint], 0);
    assert_eq!(after["chains"], before["chains"]);
    assert_eq!(after["records"], before["records"].as_u64().unwrap() + 1);
}

#[test]
fn old_pins_answers_and_stops_still_stand() {
    let scratch = restored();
    let shown = |args: &[&str]| scratch.run(args).expect(0).stdout;
    let is_approved = |line: &str| line.contains("read_text_file") && line.contains("approved");
    assert!(shown(&["tools", "list"]).lines().any(is_approved));
    assert!(shown(&["approvals", "list"]).contains("write_file"));
    assert!(shown(&["status"]).contains("ravelin resume --server retired"));
}

#[test]
fn an_old_pack_verifies_and_an_old_capture_replays() {
    let scratch = Scratch::new();
    let (pack, key) = (format!("{FOLDER}/pack.tar"), format!("{FOLDER}/state/audit.pub"));
    assert_eq!(verification(&scratch, &[&pack, "--key", &key], 0)["chains"], 2);
    let replayed = scratch.run(&["replay", &format!("{FOLDER}/capture.jsonl"), "--format", "json"]);
    assert_eq!(replayed.expect(0).json()["calls"], 3);
}
