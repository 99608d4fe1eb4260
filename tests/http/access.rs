//! Tokens, Host and Origin, and what each client may reach.

use crate::support::http::request;
use crate::support::{Client, Era, Scratch, TOKEN, Value, json, text, wait_until};
use crate::{Served, call, last_message};

const ANN: &str = "anns-own-word-for-the-gateway-0123456789";
const BOB: &str = "bobs-own-word-for-the-gateway-0123456789";

#[test]
fn a_request_needs_the_token_and_a_local_host_and_origin() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({}));
    let served = Served::one(&scratch, &mock, &["--allow-origin", "https://app.example"]);
    let client = served.client("/mcp", Era::Legacy);
    let count = call(&client, "get_count", json!({}));
    for (header, value, status) in [
        ("authorization", "", 401),
        ("authorization", "Bearer wrong", 401),
        ("host", "rebound.example", 403),
        ("origin", "https://rebound.example", 403),
        ("content-type", "text/plain", 415),
        ("content-type", "application/json; charset=utf-7", 415),
        ("content-encoding", "gzip", 415),
        ("accept", "text/html", 406),
    ] {
        let mut response = served.send("POST", &client, &count, &[(header, value)]);
        assert_eq!(response.status, status, "{header}: {value}");
        assert!(last_message(&mut response)["error"]["message"].is_string());
    }
    assert!(mock.calls().is_empty());

    let mut allowed = served.send("POST", &client, &count, &[("origin", "https://app.example")]);
    assert_eq!(allowed.header("access-control-allow-origin"), Some("https://app.example"));
    assert_eq!(text(&last_message(&mut allowed)), "1");
    assert_eq!(served.metric(r#"http_refusals_total{status="401"}"#), 2.0);
    for (path, status) in
        [("/metrics", 401), ("/v1/evaluate", 401), ("/healthz", 200), ("/mcpx", 404)]
    {
        assert_eq!(
            request(
                "GET",
                &served.at(&format!("{path}?access_token={TOKEN}")),
                &[("accept", "*/*")],
                ""
            )
            .status,
            status
        );
    }
}

#[test]
fn auth_can_be_off_only_on_loopback() {
    let scratch = Scratch::new();
    let served = Served::one(&scratch, &scratch.mock("m", json!({})), &["--auth", "off"]);
    Client::http(&served.at("/mcp"), "anything").open(Era::Legacy);
    let refused = scratch.run(&["serve", "--auth", "off", "--listen", "192.0.2.1:8900"]).expect(2);
    assert!(refused.stderr.contains("loopback"), "{refused:?}");
}

#[test]
fn without_a_configured_token_the_generated_one_is_wanted() {
    let scratch = Scratch::new();
    let process =
        crate::support::Process::spawn(&mut scratch.ravelin(&["serve", "--listen", "127.0.0.1:0"]));
    let (url, token) = (process.listening_url(), scratch.run(&["token"]).expect(0).stdout);
    Client::http(&format!("{url}/mcp"), token.trim()).open(Era::Legacy);
    assert!(!process.stderr().contains(token.trim()));
}

#[test]
fn a_client_sees_only_its_own_servers_and_sessions() {
    let scratch = Scratch::new();
    let (a, b) = (scratch.mock("a", json!({})), scratch.mock("b", json!({})));
    let clients = json!({ "ann": { "token": ANN, "servers": ["a"] }, "bob": { "token": BOB } });
    let served = Served::config(
        &scratch,
        json!({ "servers": { "a": a.entry(), "b": b.entry() }, "clients": clients }),
    );
    let mut ann = Client::http(&served.at("/mcp"), ANN).open(Era::Legacy);
    assert!(ann.tool_names().iter().all(|name| name.starts_with("a__")));
    assert!(ann.call("b__get_count", json!({})).get("error").is_some());
    assert_eq!(
        Client::http(&served.at("/mcp/b"), ANN).request("initialize", json!({}))["error"]["code"],
        -32600
    );
    assert!(b.pids().is_empty());

    let count = call(&ann, "a__get_count", json!({}));
    assert_eq!(
        served.send("POST", &ann, &count, &[("authorization", &format!("Bearer {BOB}"))]).status,
        404
    );
    assert_eq!(
        request("POST", &served.at("/mcp/a"), &ann.headers(&count), count.to_string()).status,
        404
    );
    assert_eq!(text(&ann.call("a__get_count", json!({}))), "1");
}

#[test]
fn each_client_has_its_own_upstream_credential_and_its_token_stays_here() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({ "http": "stateful" }));
    let client = |token, key| json!({ "token": token, "credentials": { "m": { "headers": { "X-Key": key } } } });
    let clients = json!({ "ann": client(ANN, "key-of-ann"), "bob": client(BOB, "key-of-bob") });
    let served =
        Served::config(&scratch, json!({ "servers": { "m": mock.entry() }, "clients": clients }));
    for (token, key) in [(ANN, "key-of-ann"), (BOB, "key-of-bob")] {
        Client::http(&served.at("/mcp/m"), token).open(Era::Legacy).call("get_count", json!({}));
        let log = mock.log();
        let sent = log
            .iter()
            .rfind(|event| event["line"].as_str().is_some_and(|line| line.contains("tools/call")));
        assert_eq!(sent.unwrap()["headers"]["x-key"], key);
        assert!(!json!(log).to_string().contains(token));
    }
}

#[test]
fn removing_a_client_ends_its_sessions_and_no_others() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({}));
    let config = |clients| json!({ "servers": { "m": mock.entry() }, "clients": clients });
    let served = Served::config(
        &scratch,
        config(json!({ "ann": { "token": ANN }, "bob": { "token": BOB } })),
    );
    let [_, mut bob] = [ANN, BOB]
        .map(|token| Client::http(&served.at("/mcp"), token).open(Era::Legacy))
        .map(|mut client| {
            client.call("m__get_count", json!({}));
            client.listen();
            client
        });
    scratch.config(config(json!({ "bob": { "token": BOB } })));
    wait_until("ann's server to end", || !crate::support::is_alive(mock.pids()[0]));
    served.wait_for_metric("sessions", 1.0);
    assert_eq!(
        served
            .send("POST", &bob, &json!({}), &[("authorization", &format!("Bearer {ANN}"))])
            .status,
        401
    );
    assert_eq!(text(&bob.call("m__get_count", json!({}))), "2");
}

#[test]
fn the_case_of_a_headers_name_changes_no_decision() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({}));
    let served = Served::one(&scratch, &mock, &[]);
    let client = served.client("/mcp", Era::Modern);
    let count = call(&client, "get_count", json!({}));
    let shouted = |message: &Value, extra: Option<(&str, &str)>| {
        let headers = client
            .headers(&count)
            .into_iter()
            .chain(extra.map(|(name, value)| (name, value.to_owned())));
        let headers: Vec<_> = headers.map(|(name, value)| (name.to_uppercase(), value)).collect();
        let headers: Vec<_> =
            headers.iter().map(|(name, value)| (&**name, value.clone())).collect();
        let mut wire = served.connect();
        wire.post("/mcp", &headers, message);
        wire.answer()
    };
    assert_eq!(text(&shouted(&count, None)), "1");
    let other_tool = call(&client, "get_text", json!({ "bytes": 1 }));
    assert_eq!(shouted(&other_tool, None)["error"]["code"], -32020);
    assert!(shouted(&count, Some(("origin", "https://elsewhere.example"))).get("error").is_some());
    assert_eq!(mock.calls(), ["get_count"]);
}
