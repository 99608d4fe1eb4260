use crate::support::{Scratch, Value, http, json, on_both_backends};
use crate::{brief, call, post};

fn body(name: &str) -> Value {
    json!({ "call": call(name, json!({})), "context": { "server": "work", "job_id": "j" } })
}

fn answers(mut response: http::Response) -> Vec<String> {
    response.text().lines().map(|line| brief(&serde_json::from_str(line).unwrap())).collect()
}

#[test]
fn the_status_follows_the_verdict_only_when_asked_to() {
    let scratch = Scratch::new();
    for (style, statuses) in [("compat", [200, 200, 200]), ("strict", [200, 409, 403])] {
        let (_server, url) = scratch.serve(&["--http-verdict-status", style]);
        for form in ["", "/sse", "/stream"] {
            let status = |name| post(&format!("{url}/v1/evaluate{form}"), body(name)).status;
            assert_eq!(["read_a", "write_a", "run_shell"].map(status), statuses, "{style} {form}");
        }
    }
}

#[test]
fn the_endpoints_want_the_token_and_a_post() {
    let scratch = Scratch::new();
    let (_server, url) = scratch.serve(&[]);
    let token = [("authorization", format!("Bearer {}", crate::TOKEN))];
    for form in ["", "/sse", "/stream"] {
        let url = format!("{url}/v1/evaluate{form}");
        assert_eq!(
            http::request("POST", &url, &token[..0], body("read_a").to_string()).status,
            401
        );
        assert_eq!(http::request("GET", &url, &token, String::new()).status, 405);
    }
    assert_eq!(post(&format!("{url}/v1/other"), body("read_a")).status, 404);
    assert!(
        post(&format!("{url}/v1/evaluate/sse"), body("read_a"))
            .event()
            .unwrap()
            .starts_with("event: evaluate")
    );
}

#[test]
fn a_stream_answers_every_line_whatever_is_wrong_with_its_neighbours() {
    on_both_backends(|scratch| {
        let policy = scratch.policy(
            "limits: { message_bytes: 4KiB }\nrules: { rate_limit: { per_tool_per_min: null } }",
        );
        let (_server, url) = scratch.serve(&["--policy", &policy]);
        let url = format!("{url}/v1/evaluate/stream");
        let lines =
            format!("{}\r\n\n{{\n{}\n{}", body("read_a"), "x".repeat(9000), body("run_shell"));
        assert_eq!(
            answers(post(&url, lines)),
            ["allow", "deny INVALID_INPUT", "deny RESOURCE_LIMIT", "deny capability_grant"]
        );
        assert_eq!(
            answers(post(&url, format!("{}\n", body("read_a")).repeat(2000))),
            vec!["allow"; 2000]
        );
    });
}

#[test]
fn a_bad_body_is_a_denial_that_names_its_cause() {
    let scratch = Scratch::new();
    let (_server, url) =
        scratch.serve(&["--policy", &scratch.policy("limits: { message_bytes: 4KiB }")]);
    for (sent, status, cause) in [
        (json!({}), 400, "no `call`"),
        (json!({ "adapter": "other", "call": {} }), 400, "`adapter` must be"),
        (json!({ "name": "read_a" }), 400, "has no `call`"),
        (
            json!({ "call": call("read_a", json!({})), "context": { "job_id": 7 } }),
            400,
            "`job_id` must be a string",
        ),
        (
            json!({ "call": call("read_a", json!({ "a": "x".repeat(5000) })) }),
            413,
            "limit of 4096 bytes",
        ),
    ] {
        let mut response = post(&format!("{url}/v1/evaluate"), sent);
        let answer: Value = serde_json::from_str(&response.text()).unwrap();
        assert_eq!(
            (response.status, &answer["verdict"], &answer["exit_code"]),
            (status, &json!("deny"), &json!(2))
        );
        assert!(answer["message"].as_str().unwrap().contains(cause), "{answer}");
    }
}

#[test]
fn stops_limits_packs_and_large_calls_work_in_a_running_listener() {
    let scratch = Scratch::new();
    let policy = scratch.policy("rules: { rate_limit: { per_tool_per_min: 1 } }");
    let (_server, url) =
        scratch.serve(&["--policy", &policy, "--pack-dir", &scratch.path("packs")]);
    let ask = |body: Value| answers(post(&format!("{url}/v1/evaluate"), body)).remove(0);
    assert_eq!([ask(body("read_a")), ask(body("read_a"))], ["allow", "deny rate_limit"]);

    let large = format!("{} {}", "plain words ".repeat(100_000), crate::github_token());
    assert_eq!(
        ask(json!({ "call": call("write_a", json!({ "text": large })) })),
        "deny arg_exfiltration"
    );
    assert_eq!(std::fs::read_dir(scratch.path("packs")).unwrap().count(), 1);

    scratch.run(&["stop", "--job", "j"]).expect(0);
    assert_eq!(ask(body("read_b")), "deny EMERGENCY_STOP");
}

#[test]
fn a_small_body_of_unknown_length_does_not_wait_behind_large_ones() {
    let scratch = Scratch::new();
    let (_server, url) = scratch.serve(&["--workers", "1"]);
    let host = url.trim_start_matches("http://");
    let send = |chunk: String, end: &str| {
        let mut socket = std::net::TcpStream::connect(host).unwrap();
        let (token, length) = (crate::TOKEN, chunk.len());
        let request = format!(
            "POST /v1/evaluate HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\n\
             Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n{length:x}\r\n{chunk}\r\n{end}"
        );
        std::io::Write::write_all(&mut socket, request.as_bytes()).unwrap();
        socket
    };
    let _stalled = [(); 16].map(|()| send(" ".repeat(300 << 10), ""));
    let small = send(body("read_a").to_string(), "0\r\n\r\n");
    small.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    assert!(std::io::read_to_string(small).unwrap().contains(r#""verdict":"allow""#));
}
