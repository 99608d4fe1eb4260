use ravelin::engine::ledger::{self, Answer};
use ravelin::store::{Home, Store};

use crate::support::{Scratch, Value, json};
use crate::{brief, call, feed, github_token};

fn evaluate(scratch: &Scratch, flags: &[&str], payload: &Value) -> Value {
    feed(scratch, &[&["evaluate"], flags].concat(), payload).json()
}

#[test]
fn the_status_is_the_verdict_and_the_answer_is_the_same_each_time() {
    let scratch = Scratch::new();
    for (name, status) in [("read_file", 0), ("run_shell", 3), ("write_file", 4)] {
        let file = scratch.write(
            "a call é.json",
            format!("\u{feff}{:#}\r\n", call(name, json!({ "a": 1, "b": 2 })))
                .replace('\n', "\r\n"),
        );
        let mut first = scratch.run(&["evaluate", &file]).expect(status).json();
        let mut second = feed(&scratch, &["bridge"], call(name, json!({ "b": 2, "a": 1 })))
            .expect(status)
            .json();
        assert!(first["record"].take().is_string() && second["record"].take().is_string());
        assert_eq!(first, second);
    }
    let text = feed(&scratch, &["evaluate", "--format", "text"], call("write_file", json!({})))
        .expect(4)
        .stdout;
    assert!(
        text.starts_with("require_approval\n") && text.contains("ravelin approvals allow "),
        "{text}"
    );
}

#[test]
fn malformed_input_names_its_cause_and_is_never_allowed() {
    let scratch = Scratch::new();
    let policy = scratch.policy("mode: audit\nlimits: { message_bytes: 4KiB }");
    let oversized = call("read_file", json!({ "a": "x".repeat(5000) })).to_string();
    for (adapter, input, cause) in [
        ("mcp", "", "empty"),
        ("mcp", "{\"name\":", "not valid JSON"),
        ("mcp", "[]", "must be a JSON object"),
        ("mcp", "{}", "names no tool"),
        ("mcp", r#"{"name":7}"#, "`name` must be a string"),
        ("mcp", r#"{"name":"read_a","name":"run_shell"}"#, "repeats a key"),
        ("mcp", r#"{"name":"read_a","Name":"run_shell"}"#, "only by case"),
        ("mcp", r#"{"name":"read_a","arguments":{},"args":{"path":"~/.ssh"}}"#, "both"),
        ("mcp", r#"{"name":"read_a","arguments":"text"}"#, "`arguments` must be a JSON object"),
        ("mcp", r#"{"type":"tool_use","name":"read_a","input":{"path":"~/.ssh"}}"#, "another"),
        (
            "mcp",
            r#"{"method":"tools/list","params":{"name":"read_a"}}"#,
            "`method` must be `tools/call`",
        ),
        ("mcp", &oversized, "larger than the limit of 4096 bytes"),
        (
            "openai",
            r#"{"function":{"name":"read_a","arguments":"{\"a\":"}}"#,
            "the string in `arguments`",
        ),
        (
            "openai",
            r#"{"function":{"name":"read_a","arguments":"{},\"name\":\"x\""}}"#,
            "the string in `arguments`",
        ),
        ("openai", r#"{"function":{"name":"read_a","arguments":"[1]"}}"#, "must be a JSON object"),
        ("anthropic", r#"{"type":"text","name":"read_a"}"#, "`type` must be"),
        ("langchain", r#"{"tool":"read_a","name":"run_shell"}"#, "both"),
        ("claude_code", r#"{"tool_name":"mcp__files"}"#, "mcp__SERVER__TOOL"),
    ] {
        let run = feed(&scratch, &["evaluate", "--policy", &policy, "--adapter", adapter], input)
            .expect(2);
        assert!(run.stderr.contains(cause), "{input}: {}", run.stderr);
        assert_eq!(run.json()["verdict"], "deny");
    }
    assert!(scratch.run(&["evaluate", "absent.json"]).expect(2).stderr.contains("absent.json"));
}

#[test]
fn leaving_the_server_or_job_out_escapes_nothing() {
    let scratch = Scratch::new();
    let policy = scratch.policy(
        "capabilities:\n- { server: hr, tool: read_salary, decision: deny }\n- { server: wiki, tool: write_page, decision: allow }",
    );
    let verdict = |flags: &[&str], name| {
        brief(&evaluate(
            &scratch,
            &[&["--policy", &policy], flags].concat(),
            &call(name, json!({})),
        ))
    };
    assert_eq!(verdict(&["--server", "wiki"], "read_salary"), "allow");
    assert_eq!(verdict(&[], "read_salary"), "deny capability_grant");
    assert_eq!(verdict(&["--server", "wiki"], "write_page"), "allow");
    assert_eq!(verdict(&[], "write_page"), "require_approval capability_grant");

    scratch.run(&["stop", "--job", "nightly"]).expect(0);
    assert_eq!(verdict(&["--job-id", "weekly"], "read_page"), "allow");
    assert_eq!(verdict(&["--job-id", "nightly"], "read_page"), "deny EMERGENCY_STOP");
    assert_eq!(verdict(&["--mode", "audit"], "read_page"), "deny EMERGENCY_STOP");
}

#[test]
fn a_stop_finds_a_tool_whatever_its_name() {
    let scratch = Scratch::new();
    scratch.run(&["stop", "--tool", "Read the Web!"]).expect(0);
    assert_eq!(
        brief(&evaluate(&scratch, &[], &call("Read the Web!", json!({})))),
        "deny EMERGENCY_STOP"
    );
}

#[test]
fn an_approval_is_spent_once() {
    let (scratch, write) = (Scratch::new(), call("write_file", json!({ "path": "a" })));
    let id = evaluate(&scratch, &[], &write)["approval"].take();
    let store = Store::open(&Home::at(scratch.path("state")).unwrap()).unwrap();
    ledger::answer(&store, id.as_str().unwrap(), &Answer::Once, "ann").unwrap();
    assert_eq!(
        [(); 2].map(|()| brief(&evaluate(&scratch, &[], &write))),
        ["allow", "require_approval capability_grant"]
    );
}

#[test]
fn a_rate_limit_holds_across_processes_and_sessions() {
    let scratch = Scratch::new();
    let policy = scratch.policy("rules: { rate_limit: { per_tool_per_min: 2 } }");
    let read = |id| {
        brief(&evaluate(
            &scratch,
            &["--policy", &policy, "--session-id", id, "--server", id],
            &call("read_a", json!({})),
        ))
    };
    assert_eq!(["a", "b", "c"].map(read), ["allow", "allow", "deny rate_limit"]);
}

#[test]
fn without_a_pin_the_record_says_so_and_only_strict_denies() {
    let (scratch, read) = (Scratch::new(), call("read_file", json!({})));
    assert_eq!(brief(&evaluate(&scratch, &[], &read)), "allow");
    assert!(
        scratch.audit_lines().last().unwrap()["not_inspected"]
            .to_string()
            .contains("tool_poisoning")
    );
    assert_eq!(brief(&evaluate(&scratch, &["--policy", "strict"], &read)), "deny capability_grant");
}

#[test]
fn audit_mode_allows_and_gives_what_it_would_have_objected() {
    let answer = evaluate(
        &Scratch::new(),
        &["--policy", "minimal"],
        &call("read_a", json!({ "note": github_token() })),
    );
    assert_eq!(
        (brief(&answer).as_str(), &answer["mode"]),
        ("allow arg_exfiltration", &json!("audit"))
    );
}

#[test]
fn short_lived_processes_share_one_chain_that_verifies_and_holds_no_secret() {
    let scratch = Scratch::new();
    let records: Vec<_> = std::thread::scope(|threads| {
        let decide = |n| {
            evaluate(&scratch, &[], &call(&format!("read_{n}"), json!({ "note": github_token() })))
                ["record"]
                .take()
        };
        Vec::from_iter((0..8).map(|n| threads.spawn(move || decide(n))))
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    let chain = |record: &Value| record.as_str().unwrap().split('-').next().unwrap().to_owned();
    assert!(records.iter().all(|record| chain(record) == chain(&records[0])), "{records:?}");
    scratch.run(&["audit", "verify"]).expect(0);
    assert!(!json!(scratch.audit_lines()).to_string().contains(&github_token()));
}

#[test]
fn a_pack_is_written_for_each_call_that_is_not_a_read() {
    let scratch = Scratch::new();
    let flags = ["--pack-dir", &scratch.path("packs")];
    assert!(evaluate(&scratch, &flags, &call("read_file", json!({})))["pack"].is_null());
    let pack = evaluate(&scratch, &flags, &call("write_file", json!({})))["pack"].take();
    assert_eq!(std::fs::read_dir(scratch.path("packs")).unwrap().count(), 1);
    Scratch::new().run(&["audit", "verify", pack.as_str().unwrap()]).expect(0);
}

#[test]
fn a_call_that_cannot_be_recorded_is_not_allowed() {
    let scratch = Scratch::new();
    evaluate(&scratch, &[], &call("read_file", json!({})));
    std::fs::remove_dir_all(scratch.path("state/audit")).unwrap();
    scratch.write("state/audit", "a file where the folder was");
    let run = feed(&scratch, &["evaluate"], call("read_file", json!({})));
    assert!(matches!(run.code, Some(3 | 5)) && !run.stdout.contains("\"allow\""), "{}", run.stdout);
}
