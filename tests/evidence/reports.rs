//! `report`.

use super::*;

fn recorded(flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    session(&scratch, &[&["--policy", &scratch.policy("")], flags].concat(), &mixed_calls());
    scratch
}

#[test]
fn each_filter_narrows_the_records() {
    let scratch = recorded(&[]);
    let all = calls(&scratch, &[]);
    let field = |index: usize, key: &str| all[index][key].as_str().unwrap();
    let cases: [(&[&str], &[usize]); 13] = [
        (&["--since", field(2, "time")], &[2, 3]),
        (&["--until", field(1, "time"), "--since", "1h"], &[0, 1]),
        (
            &[
                "--session",
                field(0, "session"),
                "--client",
                field(0, "client_id"),
                "--server",
                "files",
            ],
            &[0, 1, 2, 3],
        ),
        (&["--session", "other"], &[]),
        (&["--client", "other"], &[]),
        (&["--server", "other"], &[]),
        (&["--tool", "write_file"], &[1]),
        (&["--rule", "MCP08"], &[1, 2]),
        (&["--rule", "secret_redaction"], &[3]),
        (&["--verdict", "require_approval"], &[1]),
        (&["--text", "NOTES.txt"], &[0]),
        (&["--text", "alert(1)"], &[1]),
        (&["--text", field(2, "id")], &[2]),
    ];
    for (filter, expected) in cases {
        assert_eq!(
            calls(&scratch, filter),
            expected.iter().map(|&index| all[index].clone()).collect::<Vec<_>>(),
            "{filter:?}"
        );
    }
    assert!(
        scratch.run(&["report", "--since", "soon"]).expect(2).stderr.contains("expected a date")
    );
}

#[test]
fn sarif_has_a_result_for_each_finding() {
    let log = recorded(&[])
        .run(&["report", "--format", "sarif", "--rule", "capability_grant"])
        .expect(0)
        .json();
    let results = log["runs"][0]["results"].as_array().unwrap();
    let levels: Vec<_> = results
        .iter()
        .filter(|it| it["message"]["text"].as_str().unwrap().contains('_'))
        .map(|it| &it["level"])
        .collect();
    assert_eq!(levels, ["warning", "error"]);
}

#[test]
fn hostile_text_stays_text() {
    let scratch = Scratch::new();
    let hostile = "<img src=x onerror=alert(1)>\u{1b}[2J\u{202e}\nVerified";
    let mock =
        scratch.mock("m", json!({ "tools": [tool(hostile, "Lists."), tool("put", "Stores.")] }));
    let mut client =
        scratch.stdio(&["--name", "m", "--policy", &scratch.policy("")], &mock).open(Era::Legacy);
    client.call(hostile, json!({}));
    client.call("put", json!({ hostile: hostile }));
    finish(client);
    for args in [&["report"][..], &["report", "--format", "html"], &["status"], &["explain"]] {
        let shown = scratch.run(args).expect(0).stdout;
        assert!(
            !shown.contains(['\u{1b}', '\u{202e}']) && !shown.contains("\nVerified"),
            "{shown}"
        );
        assert!(!args.contains(&"html") || (shown.contains("&lt;img") && !shown.contains("<img")));
    }
}

#[test]
fn a_drafted_policy_allows_what_ran_cleanly_and_nothing_else() {
    assert!(
        recorded(&[])
            .run(&["report", "--format", "policy"])
            .expect(2)
            .stderr
            .contains("--mode audit")
    );
    let scratch = recorded(&["--mode", "audit"]);
    session(&scratch, &["--policy", "minimal"], &[("echo", json!({ "text": secret() }))]);
    let draft = scratch.run(&["report", "--format", "policy"]).expect(0).stdout;
    assert!(
        draft.contains("files/echo: every call was flagged") && !draft.contains("tool: echo"),
        "{draft}"
    );
    let policy = scratch.write("drafted.yaml", format!("{draft}\nbudget_ms: 60000\n"));
    scratch.run(&["lint", &policy]).expect(0);
    let replies = session(&scratch, &["--policy", &policy], &mixed_calls());
    assert!(replies[1]["result"].is_object() && refusal(&replies[2]) == "PERMISSION_DENIED");
}

#[test]
fn an_output_file_is_replaced_only_by_a_whole_and_private_report() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    let scratch = recorded(&[]);
    let file = scratch.write("mine.yaml", "extends: strict");
    scratch.run(&["report", "--format", "policy", "--output", &file]).expect(2);
    assert_eq!(fs::read_to_string(&file).unwrap(), "extends: strict");
    let printed = scratch.run(&["report"]).expect(0).stdout;
    scratch.run(&["report", "--output", &file]).expect(0);
    assert_eq!(fs::read_to_string(&file).unwrap(), printed);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    scratch.run(&["report", "--output", "/dev/null"]).expect(0);
}
