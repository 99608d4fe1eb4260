//! What a record holds, and what it never does.

use std::fs;

use super::*;

#[test]
fn a_record_says_who_did_what_and_why() {
    let scratch = Scratch::new();
    let replies = session(&scratch, &["--policy", &scratch.policy("")], &mixed_calls());
    let [read, write, shell, masked] = &calls(&scratch, &[])[..] else { panic!("not four calls") };
    let fields = "time client client_id session server server_id server_version tool mode verdict outcome arguments \
        arguments_digest result_bytes result_digest definition policy evaluation_ns";
    fields.split(' ').for_each(|field| assert!(!read[field].is_null(), "no {field} in {read}"));
    let states = |record: &Value| {
        ["verdict", "outcome", "inspection"].map(|key| record[key].as_str().unwrap()).join(" ")
    };
    assert_eq!(states(read), "allow succeeded clean");
    assert_eq!(states(write), "require_approval held clean");
    assert_eq!(states(shell), "deny refused clean");
    assert_eq!(states(masked), "allow succeeded flagged");
    assert_eq!(shell["id"], replies[2]["error"]["data"]["record"]);
    assert_eq!(write["approval"], replies[1]["error"]["data"]["approval"]);
    assert_eq!(
        (&shell["rules"][0]["threat"], &shell["rules"][0]["provenance"]),
        (&json!("MCP08"), &json!("observed"))
    );
}

#[test]
fn an_approved_call_names_its_approver() {
    let scratch = Scratch::new();
    let mut client = scratch.stdio(&["--policy", &scratch.policy("")], &files(&scratch));
    client = client.open_with(Era::Legacy, json!({ "elicitation": {} }));
    let id = client.start_call("write_file", json!({ "path": "/srv/a", "content": "b" }));
    allow_once(&mut client);
    text(&client.reply(&id));
    finish(client);
    let ran = &calls(&scratch, &["--verdict", "allow"])[0];
    assert!(ran["approver"].is_string() && ran["outcome"] == "succeeded", "{ran}");
}

#[test]
fn clean_uninspected_and_failed_are_told_apart() {
    for (policy, inspection) in [
        ("", "clean"),
        ("budget_ms: 0.000001", "failed"),
        ("budget_ms: 0.000001\nmode: audit", "not_inspected"),
    ] {
        let scratch = Scratch::new();
        let call = json!({ "name": "read_file", "arguments": { "path": "/srv/a" } }).to_string();
        Output::of(&mut scratch.ravelin(&["evaluate", "--policy", &scratch.policy(policy)]), &call);
        assert_eq!(calls(&scratch, &[])[0]["inspection"], inspection);
    }
}

#[test]
fn audit_mode_records_what_would_have_been_blocked() {
    let scratch = Scratch::new();
    session(&scratch, &["--policy", &scratch.policy(""), "--mode", "audit"], &mixed_calls());
    let shell = &calls(&scratch, &["--verdict", "deny"])[0];
    assert_eq!((&shell["mode"], &shell["outcome"]), (&json!("audit"), &json!("succeeded")));
    assert_eq!(report(&scratch, &[])["summary"]["counts"]["would_block"], 2);
    assert!(scratch.run(&["explain"]).expect(0).stdout.contains("would have been blocked"));
}

#[test]
fn a_flood_of_one_refusal_takes_a_few_lines_and_is_counted_in_full() {
    let scratch = Scratch::new();
    let replies = session(
        &scratch,
        &["--policy", &scratch.policy("")],
        &vec![("run_shell", json!({ "command": "ls" })); 300],
    );
    assert!(scratch.audit_lines().len() < 60);
    assert_eq!(report(&scratch, &[])["summary"]["counts"]["blocked"], 300);
    scratch.run(&["explain", replies[299]["error"]["data"]["record"].as_str().unwrap()]).expect(0);
}

#[test]
fn a_planted_secret_is_in_no_file_and_no_output() {
    let (scratch, secret) = (Scratch::new(), secret());
    let (mock, capture) = (files(&scratch), scratch.path("state/capture.jsonl"));
    let policy = scratch.policy("audit: { record_arguments: full }");
    scratch.run(&["status"]).expect(0);
    let mut command = scratch.ravelin(&["stdio", "--policy", &policy, "--capture", &capture]);
    command.args(mock.server_args()).args(["--token", &secret]).env("SERVICE_TOKEN", &secret);
    let mut client = Client::spawn(&mut command).open(Era::Legacy);
    client.call("get_text", json!({}));
    client.call(
        "echo",
        json!({ "text": format!("https://example.com/?key={secret}"), secret.clone(): [[secret]] }),
    );
    client.call(&secret, json!({}));
    client.request(&secret, json!({ "uri": secret }));
    client.send_raw(format!("{{\"{secret}\":1,\"{secret}\":2}}\n"));
    client.request("ping", json!({}));

    let mut seen = vec![
        scratch.run(&["status", "--format", "json"]).expect(0).stdout,
        client.process().stderr(),
    ];
    finish(client);
    let reports =
        ["text", "json", "html", "sarif"].map(|format| vec!["report", "--format", format]);
    for args in reports.into_iter().chain([vec!["explain"], vec!["replay", &capture]]) {
        seen.push(scratch.run(&args).stdout);
    }
    seen.extend(
        scratch
            .state_files()
            .iter()
            .map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()),
    );
    for text in seen {
        assert!(!text.contains(&secret[8..]), "{text:.2000}");
    }
}

#[test]
fn a_secret_in_a_header_or_a_url_is_in_no_file_and_no_output() {
    // None has a format that gives it away.
    let words = ["walnut-header", "walnut-query", "walnut-password"];
    let scratch = Scratch::new();
    let mock = scratch.mock("remote", json!({ "http": "stateful" }));
    let url = mock.url().replace("//", &format!("//ann:{}@", words[2])) + "?api_key=" + words[1];
    let headers = json!({ "X-Api-Key": words[0] });
    let servers = json!({ "remote": { "url": url, "headers": headers } });
    let config = scratch.config(json!({ "policy": scratch.policy(""), "servers": servers }));
    let capture = scratch.path("capture.jsonl");
    let mut command = scratch.ravelin(&["stdio", "--config", &config, "--capture", &capture]);
    let mut client = Client::spawn(&mut command).open(Era::Legacy);
    let listed = json!({ "headers": { "Cookie": ["a=walnut", "b=walnut"] } });
    text(&client.call("remote__get_count", listed));
    assert!(mock.log().iter().any(|event| event["headers"]["x-api-key"] == words[0]));

    let steps = [json!({ "status": 401 }), json!({ "exit": 1 }), json!("hang")];
    let failures =
        steps.map(|step| client.call("remote__get_scripted", json!({ "steps": [step] })));
    let mut seen = vec![json!(failures).to_string(), client.process().stderr()];
    let commands: [&[&str]; 7] = [
        &["status", "--format", "json"],
        &["tools", "list", "--format", "json"],
        &["report", "--format", "html"],
        &["explain"],
        &["lint", &config],
        &["scan", "--config", &config],
        &["doctor", "--yes", "--config", &config],
    ];
    seen.extend(commands.map(|args| format!("{:?}", scratch.run(args))));
    finish(client);
    let files = scratch.state_files().into_iter().chain([capture.into()]);
    seen.extend(files.map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()));
    for text in seen {
        assert!(!text.contains("walnut"), "{text:.2000}");
    }
}

#[test]
fn hashed_arguments_leave_only_a_keyed_digest() {
    let digests = [Scratch::new(), Scratch::new()].map(|scratch| {
        let policy = scratch.policy("audit: { record_arguments: hashed }");
        session(
            &scratch,
            &["--policy", &policy],
            &vec![("get_count", json!({ "pin": "zebra" })); 2],
        );
        let [first, second] = &calls(&scratch, &[])[..] else { panic!("not two calls") };
        assert!(!json!(scratch.audit_lines()).to_string().contains("zebra"));
        assert_eq!(first["arguments_digest"], second["arguments_digest"]);
        first["arguments_digest"].clone()
    });
    assert_ne!(digests[0], digests[1]);
}

#[test]
fn a_call_whose_server_dies_is_lost_and_not_blocked() {
    let scratch = Scratch::new();
    let mock = scratch.mock("dying", json!({}));
    let mut client = scratch.stdio(&["--policy", &scratch.policy("")], &mock).open(Era::Legacy);
    client.call("get_scripted", json!({ "steps": [{ "exit": 1 }] }));
    client.process().wait();
    let [call] = &calls(&scratch, &[])[..] else { panic!("not one call") };
    assert_eq!((&call["verdict"], &call["outcome"]), (&json!("allow"), &json!("upstream_lost")));
}
