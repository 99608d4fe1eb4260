//! Stored files that are damaged, or from a later version, are named and left as they are.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;

const CALL: &str = r#"{"name":"get_count","arguments":{}}"#;
const HOOK: &str = r#"{"session_id":"s","cwd":"/","tool_name":"Read","tool_input":{}}"#;

fn used() -> Scratch {
    let scratch = Scratch::new();
    session(&scratch, &["--policy", &scratch.policy("")], &mixed_calls());
    scratch
}

/// Each command must say `cause` and exit as given, and `file` must stay as it is.
#[track_caller]
fn assert_named(scratch: &Scratch, file: &Path, cause: &str, commands: &[(&str, i32)]) {
    let before = fs::read(file).unwrap();
    for (line, exit) in commands {
        println!("ravelin {line}");
        let args: Vec<_> = line.split(' ').collect();
        let input = if *line == "hook" { HOOK } else { CALL };
        let output = Output::of(&mut scratch.ravelin(&args), input);
        let says_it = output.stdout.contains(cause) || output.stderr.contains(cause);
        assert!(says_it && output.code == Some(*exit), "{line}: {output:?}");
    }
    assert!(fs::read(file).unwrap() == before);
}

#[test]
fn every_command_that_needs_the_database_names_a_newer_or_damaged_one() {
    let commands = [
        ("stdio -- true", 5),
        ("serve --listen 127.0.0.1:0 --workers 1", 5),
        ("evaluate", 5),
        ("hook", 2),
        ("tools list", 5),
        ("approvals list", 5),
        ("stop", 5),
        ("resume", 5),
        ("doctor", 1),
        ("status", 0),
    ];
    for (harm, cause) in [
        (Some("PRAGMA user_version = 1000"), "written by a newer Ravelin"),
        (Some("DROP TABLE stops"), "is damaged"),
        (None, "is damaged"),
    ] {
        let scratch = Scratch::new();
        scratch.run(&["tools", "list"]).expect(0);
        let database = PathBuf::from(scratch.path("state/state.db"));
        match harm {
            Some(sql) => rusqlite::Connection::open(&database).unwrap().execute_batch(sql).unwrap(),
            None => fs::write(&database, "not a database").unwrap(),
        }
        assert_named(&scratch, &database, cause, &commands);
    }
}

#[test]
fn a_segment_of_a_later_format_is_not_read_as_if_it_were_understood() {
    let scratch = used();
    let segment = &segments(&scratch)[0];
    let later =
        fs::read_to_string(segment).unwrap().replacen(r#""format":1"#, r#""format":1000"#, 1);
    fs::write(segment, later).unwrap();
    let commands = ["report", "report --format html", "report --format sarif", "audit verify"];
    assert_named(&scratch, segment, "has format 1000", &commands.map(|line| (line, 5)));
}

#[test]
fn a_damaged_segment_never_reads_as_one_in_which_nothing_happened() {
    let scratch = used();
    let segment = &segments(&scratch)[0];
    fs::write(segment, "junk\njunk\n").unwrap();
    let commands = [
        ("report", 0),
        ("report --format sarif", 5),
        ("report --format policy", 5),
        ("explain", 5),
    ];
    assert_named(&scratch, segment, "could not be read", &commands);
    verification(&scratch, &[], 1);
}

#[test]
fn a_damaged_signing_key_stops_the_gateway_and_no_emergency_stop() {
    let scratch = used();
    let key = PathBuf::from(scratch.write("state/audit-signing.key", "junk"));
    let commands = [
        ("stdio -- true", 5),
        ("evaluate", 5),
        ("hook", 2),
        ("audit checkpoint", 5),
        ("doctor", 1),
        ("stop", 5),
    ];
    assert_named(&scratch, &key, "audit-signing.key is damaged", &commands);
    assert_eq!(scratch.run(&["status", "--format", "json"]).json()["state"], "stopped");
}

#[test]
fn a_damaged_public_key_is_kept_when_it_is_written_anew() {
    let scratch = used();
    let key = PathBuf::from(scratch.write("state/audit.pub", "junk"));
    assert_named(&scratch, &key, "is not a public key", &[("audit verify", 5)]);
    scratch.run(&["audit", "checkpoint"]).expect(0);
    assert_eq!(fs::read_to_string(key.with_extension("damaged")).unwrap(), "junk");
    verification(&scratch, &[], 0);
}
