//! A client of one era and a server of the other.

use ravelin::mcp::meta;
use ravelin::session::Transport;
use serde_json::{Value, json};

use crate::sim::*;

fn question() -> Value {
    json!({ "message": "Which note?", "requestedSchema": { "type": "object", "properties": {} } })
}

fn accepted() -> Value {
    json!({ "action": "accept", "content": { "note": "a" } })
}

#[test]
fn a_modern_client_discovers_and_lists_a_legacy_server() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Legacy, Transport::Stdio);
    sim.client_sends(client, &modern(request(1, "server/discover", json!({})), json!({})));
    let found = sim.client_gets(client)["result"].take();
    assert_eq!(
        (&found["supportedVersions"], &found["instructions"]),
        (&json!(["2026-07-28"]), &json!("Paths are absolute."))
    );

    sim.client_sends(client, &modern(request(2, "tools/list", json!({})), json!({})));
    let list = sim.client_gets(client)["result"].take();
    assert_eq!(
        [&list["resultType"], &list["ttlMs"], &list["cacheScope"]],
        [&json!("complete"), &json!(0), &json!("private")]
    );
    assert_eq!(list["_meta"][meta::SERVER_INFO]["name"], "mock");
    assert_eq!(sim.mock(server).received.last().unwrap()["params"], json!({}));
}

#[test]
fn a_server_that_ignores_or_dies_on_the_probe_is_sent_initialize() {
    for dies in [false, true] {
        let mut sim = Sim::new(ALLOW_ALL);
        let (client, server) = sim.pair(Era::Legacy, Transport::Stdio);
        sim.mock(server).is_mute = true;
        sim.client_sends(client, &modern(request(1, "tools/list", json!({})), json!({})));
        sim.mock(server).is_mute = false;
        if dies {
            sim.crash(server)
        } else {
            sim.wait(2.0)
        }
        assert_eq!(sim.client_gets(client)["result"]["tools"][0]["name"], "read_note");
    }
}

#[test]
fn a_legacy_servers_request_reaches_a_modern_client_as_input_required() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Legacy, Transport::Stdio);
    let first = modern(call(1, "read_note"), json!({ "elicitation": {} }));
    sim.client_sends(client, &first);
    let got = sim.server_gets(server);
    sim.server_sends(server, &request("e", "elicitation/create", question()));
    let needed = sim.client_gets(client)["result"].take();
    let (key, input) = needed["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(*input, json!({ "method": "elicitation/create", "params": question() }));

    let mut retry = first;
    retry["id"] = 2.into();
    retry["params"]["inputResponses"] = json!({ key: accepted() });
    retry["params"]["requestState"] = needed["requestState"].clone();
    let mut altered = retry.clone();
    altered["params"]["arguments"] = json!({ "other": true });
    sim.client_sends(client, &altered);
    assert_eq!(sim.client_gets(client)["error"]["code"], -32602);

    sim.client_sends(client, &retry);
    assert_eq!(
        sim.server_gets(server),
        json!({ "jsonrpc": "2.0", "id": "e", "result": accepted() })
    );
    sim.server_sends(server, &reply(&got, text("done")));
    let done = sim.client_gets(client);
    assert_eq!(
        (&done["id"], &done["result"]["resultType"], sim.calls_sent),
        (&json!(2), &json!("complete"), 1)
    );
}

#[test]
fn a_modern_client_is_not_asked_for_what_it_has_not_declared() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Legacy, Transport::Stdio);
    sim.client_sends(client, &modern(call(1, "read_note"), json!({})));
    sim.server_gets(server);
    sim.server_sends(server, &request("e", "elicitation/create", question()));
    assert_eq!(sim.server_gets(server)["error"]["code"], -32601);
    assert!(sim.client_inbox(client).is_empty());
}

#[test]
fn input_required_reaches_a_legacy_client_as_a_request() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Modern, Transport::Http);
    let greeting = sim.handshake(client, json!({ "elicitation": {}, "tasks": {} }));
    assert_eq!(
        (&greeting["protocolVersion"], &greeting["serverInfo"]["name"]),
        (&json!("2025-11-25"), &json!("mock"))
    );

    sim.client_sends(client, &call("c", "read_note"));
    let first = sim.server_gets(server);
    assert_eq!(first["params"]["_meta"][meta::CLIENT_CAPABILITIES], json!({ "elicitation": {} }));
    assert_eq!(
        sim.mock(server).posts.last().unwrap().mirrors.as_ref().unwrap().name.as_deref(),
        Some("read_note")
    );
    let inputs = json!({ "which": { "method": "elicitation/create", "params": question() } });
    sim.server_sends(server, &reply(&first, json!({ "resultType": "input_required", "inputRequests": inputs, "requestState": "opaque" })));
    let ask = sim.client_gets(client);
    assert_eq!(ask["params"], question());

    sim.client_sends(client, &reply(&ask, accepted()));
    let second = sim.server_gets(server);
    assert_eq!(
        (&second["params"]["inputResponses"]["which"], &second["params"]["requestState"]),
        (&accepted(), &json!("opaque"))
    );
    sim.server_sends(
        server,
        &reply(
            &second,
            json!({ "resultType": "complete", "content": [], "structuredContent": [1] }),
        ),
    );
    assert_eq!(
        sim.client_gets(client),
        json!({ "jsonrpc": "2.0", "id": "c", "result": text("[1]") })
    );
}

#[test]
fn a_server_that_asks_for_ever_is_given_up_on() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Modern, Transport::Stdio);
    sim.handshake(client, json!({}));
    sim.client_sends(client, &call(1, "read_note"));
    while let Some(round) = sim.mock(server).inbox.pop() {
        sim.server_sends(
            server,
            &reply(&round, json!({ "resultType": "input_required", "requestState": "more" })),
        );
    }
    assert_eq!(
        (sim.client_gets(client)["error"]["data"]["executed"].as_str(), sim.calls_sent),
        (Some("unknown"), 33)
    );
}

#[test]
fn a_modern_subscription_is_served_by_a_legacy_one() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Legacy, Transport::Stdio);
    let filter = json!({ "resourceSubscriptions": ["note://a"] });
    sim.client_sends(
        client,
        &modern(
            request("L", "subscriptions/listen", json!({ "notifications": filter })),
            json!({}),
        ),
    );
    assert_eq!(
        sim.client_gets(client)["params"],
        json!({ "_meta": { meta::SUBSCRIPTION_ID: "L" }, "notifications": filter })
    );
    assert_eq!(sim.server_gets(server)["method"], "resources/subscribe");

    sim.server_sends(server, &notification("notifications/tools/list_changed", json!({})));
    sim.server_sends(
        server,
        &notification("notifications/resources/updated", json!({ "uri": "note://ab" })),
    );
    sim.server_sends(
        server,
        &notification("notifications/resources/updated", json!({ "uri": "note://a" })),
    );
    assert_eq!(
        sim.client_gets(client)["params"],
        json!({ "uri": "note://a", "_meta": { meta::SUBSCRIPTION_ID: "L" } })
    );
    sim.client_sends(client, &notification("notifications/cancelled", json!({ "requestId": "L" })));
    assert_eq!(sim.server_gets(server)["method"], "resources/unsubscribe");
}

#[test]
fn a_legacy_subscription_is_served_by_a_modern_one() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Modern, Transport::Stdio);
    sim.handshake(client, json!({}));
    sim.client_sends(client, &request(1, "resources/subscribe", json!({ "uri": "note://a" })));
    assert_eq!(sim.client_gets(client)["result"], json!({}));
    let listen = sim.server_gets(server);
    assert_eq!(listen["params"]["notifications"]["resourceSubscriptions"], json!(["note://a"]));
    let update = json!({ "uri": "note://a", "_meta": { meta::SUBSCRIPTION_ID: listen["id"] } });
    sim.server_sends(server, &notification("notifications/resources/updated", update));
    assert_eq!(sim.client_gets(client)["params"], json!({ "uri": "note://a" }));
}

#[test]
fn a_legacy_servers_logs_reach_only_modern_requests_that_asked() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Legacy, Transport::Stdio);
    let log = |level| notification("notifications/message", json!({ "level": level, "data": "x" }));
    sim.client_sends(client, &modern(call(1, "read_note"), json!({})));
    sim.server_sends(server, &log("error"));
    let mut chatty = modern(call(2, "read_note"), json!({}));
    chatty["params"]["_meta"][meta::LOG_LEVEL] = "warning".into();
    sim.client_sends(client, &chatty);
    ["info", "error"].into_iter().for_each(|level| sim.server_sends(server, &log(level)));
    assert_eq!(sim.client_gets(client), log("error"));
    assert!(sim.methods_at(server).contains(&"logging/setLevel".to_owned()));
}

#[test]
fn a_modern_server_that_died_once_while_starting_is_probed_again() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Modern, Transport::Stdio);
    sim.mock(server).is_mute = true;
    sim.client_sends(client, &modern(request(1, "tools/list", json!({})), json!({})));
    sim.mock(server).is_mute = false;
    sim.crash(server);
    assert_eq!(sim.client_gets(client)["result"]["tools"][0]["name"], "read_note");
}

#[test]
fn a_client_that_has_closed_its_output_is_not_expected_back_with_input() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Legacy, Transport::Stdio);
    sim.client_sends(client, &modern(call(1, "read_note"), json!({ "elicitation": {} })));
    sim.server_sends(server, &request("e", "elicitation/create", question()));
    assert_eq!(sim.client_gets(client)["result"]["resultType"], "input_required");
    sim.board.handle_silence(client);
    sim.settle();
    assert_eq!(sim.board.load(client), 0);
    assert_eq!(sim.methods_at(server).last().unwrap(), "notifications/cancelled");
}

#[test]
fn a_call_that_was_answered_with_input_required_is_not_sent_again_after_an_expiry() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Legacy, Transport::Http);
    sim.client_sends(client, &modern(call(1, "read_note"), json!({ "elicitation": {} })));
    let id = sim.server_gets(server)["id"].as_u64();
    sim.server_sends(server, &request("e", "elicitation/create", question()));
    assert_eq!(sim.client_gets(client)["result"]["resultType"], "input_required");
    sim.board.with_session(server, |session, cx| session.handle_expiry(cx, id, true));
    sim.wait(61.0);
    assert_eq!((sim.calls_sent, sim.client_inbox(client).len()), (1, 0));
}
