//! `audit verify`, `checkpoint` and `pack`.

use std::fs;

use super::*;

fn recorded() -> Scratch {
    let scratch = Scratch::new();
    session(&scratch, &["--policy", &scratch.policy("")], &mixed_calls());
    scratch
}

/// What an auditor gets: the trail, and no key.
fn copy_trail(from: &Scratch, to: &Scratch) -> String {
    for path in from.state_files() {
        let name = path.strip_prefix(from.path("state")).unwrap();
        if name.starts_with("audit") || name.starts_with("heads") {
            to.write(&format!("copy/{}", name.display()), fs::read(&path).unwrap());
        }
    }
    to.path("copy")
}

#[test]
fn an_edit_is_named_by_record_and_line() {
    let scratch = recorded();
    assert!(scratch.run(&["audit", "verify"]).expect(0).stdout.starts_with("Verified"));
    let id = calls(&scratch, &["--tool", "run_shell"])[0]["id"].as_str().unwrap().to_owned();
    let segment = &segments(&scratch)[0];
    fs::write(
        segment,
        fs::read_to_string(segment).unwrap().replace(r#""command":"ls""#, r#""command":"id""#),
    )
    .unwrap();
    let shown = scratch.run(&["audit", "verify"]).expect(1).stdout;
    assert!(
        shown.contains(&format!("record {id} was edited")) && shown.contains(".jsonl:"),
        "{shown}"
    );
}

#[test]
fn a_copy_verifies_with_only_the_public_key() {
    let (scratch, elsewhere) = (recorded(), Scratch::new());
    let copy = copy_trail(&scratch, &elsewhere);
    let key = fs::read_to_string(scratch.path("state/audit.pub")).unwrap();
    let saved_on_windows = elsewhere.write("the key.txt", format!("\u{feff}{}\r\n", key.trim()));
    for key in [key.trim(), &saved_on_windows] {
        assert_eq!(verification(&elsewhere, &[&copy, "--key", key], 0)["chains"], 1);
    }
    assert!(elsewhere.state_files().is_empty());
    let stranger = recorded();
    let found = verification(&elsewhere, &[&copy, "--key", &stranger.path("state/audit.pub")], 1);
    assert_eq!(found["problems"][0]["kind"], "bad_signature");
}

#[test]
fn a_checkpoint_shows_a_truncation_that_the_head_was_made_to_match() {
    let scratch = Scratch::new();
    let mut client =
        scratch.stdio(&["--policy", &scratch.policy("")], &files(&scratch)).open(Era::Legacy);
    client.call("get_count", json!({}));
    wait_until("a signed head", || verification(&scratch, &[], 0)["unsigned"] == 0);
    let is_evidence = |path: &&std::path::PathBuf| {
        ["state/heads", "state/audit"].iter().any(|it| path.starts_with(scratch.path(it)))
    };
    let earlier: Vec<_> = scratch
        .state_files()
        .iter()
        .filter(is_evidence)
        .rev()
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect();
    client.call("run_shell", json!({ "command": "ls" }));
    finish(client);
    let checkpoint = scratch.path("checkpoint.json");
    scratch.run(&["audit", "checkpoint", "--output", &checkpoint]).expect(0);
    verification(&scratch, &["--checkpoint", &checkpoint], 0);
    let on_windows = fs::read_to_string(checkpoint).unwrap().replace('\n', "\r\n");
    let checkpoint = scratch.write("repère 1.json", format!("\u{feff}{on_windows}"));

    earlier.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    verification(&scratch, &[], 0);
    assert_eq!(
        verification(&scratch, &["--checkpoint", &checkpoint], 1)["problems"][0]["kind"],
        "truncated"
    );
    fs::remove_dir_all(scratch.path("state")).unwrap();
    assert_eq!(
        verification(&scratch, &["--checkpoint", &checkpoint], 1)["problems"][0]["kind"],
        "segment_missing"
    );
}

#[test]
fn a_pack_verifies_on_another_machine() {
    let (scratch, elsewhere) = (recorded(), Scratch::new());
    let id = calls(&scratch, &[])[0]["session"].as_str().unwrap().to_owned();
    session(&scratch, &[], &[("echo", json!({ "text": "another session" }))]);
    let (pack, key) = (elsewhere.path("pack.tar"), scratch.path("state/audit.pub"));
    scratch.run(&["audit", "pack", "--session", &id, "--output", &pack]).expect(0);
    verification(&elsewhere, &[&pack, "--key", &key], 0);

    let content = fs::read_to_string(&pack).unwrap();
    assert!(
        ["notes.txt", "budget_ms: 60000", "inputSchema"].iter().all(|part| content.contains(part))
    );
    assert!(!content.contains("another session") && !content.contains(&secret()));
    fs::write(&pack, content.replace("notes.txt", "other.txt")).unwrap();
    assert_eq!(verification(&elsewhere, &[&pack], 1)["problems"][0]["kind"], "edited");
}

#[test]
fn bad_input_is_named() {
    let scratch = recorded();
    let (junk, newer) =
        (scratch.write("junk", "hello\n".repeat(200)), scratch.write("newer", r#"{"format":99}"#));
    let cases: [(&[&str], &str); 7] = [
        (&["audit", "verify", &junk], "not an evidence pack"),
        (&["audit", "verify", &scratch.path("work")], "holds no audit trail"),
        (&["audit", "verify", "--key", &junk], "not a public key"),
        (&["audit", "verify", "--checkpoint", &junk], "not a checkpoint"),
        (&["audit", "verify", "--checkpoint", &newer], "upgrade"),
        (&["audit", "pack", "--session", "nobody"], "no record matches"),
        (&["replay", &junk], "not a capture"),
    ];
    for (args, cause) in cases {
        let said = scratch.run(args).expect(2).stderr;
        assert!(said.contains(cause), "{args:?}: {said}");
    }
}
