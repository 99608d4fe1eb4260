//! Every request gets one answer, whatever happens to the server or the disk.

use ravelin::mcp::{Code, Executed};
use ravelin::session::{ClientKey, Failure, SessionKey, Transport};
use serde_json::{Value, json};

use crate::sim::*;

/// A session with the call 1 open at the server.
fn calling(transport: Transport) -> (Sim, ClientKey, SessionKey, Value) {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Legacy, transport);
    sim.handshake(client, json!({}));
    sim.client_sends(client, &call(1, "read_note"));
    let got = sim.server_gets(server);
    (sim, client, server, got)
}

#[track_caller]
fn assert_refused(sim: &mut Sim, client: ClientKey, code: &str, executed: &str) {
    let refusal = sim.client_gets(client);
    let data = &refusal["error"]["data"];
    assert_eq!(
        (&refusal["id"], data["code"].as_str(), data["executed"].as_str()),
        (&json!(1), Some(code), Some(executed))
    );
}

#[test]
fn a_crash_answers_at_once_and_the_next_life_is_set_up_like_the_last() {
    let (mut sim, client, server, _) = calling(Transport::Stdio);
    sim.client_sends(client, &request(2, "resources/subscribe", json!({ "uri": "note://a" })));
    let subscribe = sim.server_gets(server);
    sim.server_sends(server, &reply(&subscribe, json!({})));
    sim.client_inbox(client);
    sim.crash(server);
    assert_refused(&mut sim, client, "UPSTREAM_UNAVAILABLE", "unknown");

    sim.mock(server).received.clear();
    sim.client_sends(client, &call(3, "read_note"));
    assert_eq!(
        sim.methods_at(server),
        [
            "initialize",
            "notifications/initialized",
            "resources/subscribe",
            "tools/list",
            "tools/call"
        ]
    );
}

#[test]
fn a_server_that_keeps_dying_is_started_less_and_less_often() {
    let (mut sim, _, server, _) = calling(Transport::Stdio);
    sim.mock(server).is_mute = true;
    sim.crash(server);
    let mut starts = 0;
    for _ in 0..600 {
        sim.wait(0.1);
        if sim.mock(server).inbox.pop().is_some() {
            starts += 1;
            sim.crash(server);
        }
    }
    assert_eq!(starts, 7);
}

#[test]
fn a_rejected_reply_fails_its_request_at_once() {
    let (mut sim, client, server, got) = calling(Transport::Stdio);
    sim.server_sends(
        server,
        &format!(r#"{{"result":{{"a":1,"a":2}},"jsonrpc":"2.0","id":{}}}"#, got["id"]),
    );
    assert_refused(&mut sim, client, "INVALID_INPUT", "yes");
}

#[test]
fn silence_ends_in_a_timeout_and_a_cancellation() {
    let (mut sim, client, server, got) = calling(Transport::Stdio);
    sim.wait(59.0);
    assert!(sim.client_inbox(client).is_empty());
    sim.wait(1.0);
    assert_refused(&mut sim, client, "UPSTREAM_UNAVAILABLE", "unknown");
    assert_eq!(sim.server_gets(server)["params"]["requestId"], got["id"]);
}

#[test]
fn a_call_that_cannot_be_recorded_is_not_sent_and_the_next_one_is() {
    let (mut sim, client, server, _) = calling(Transport::Stdio);
    sim.trail.is_full.set(true);
    sim.client_sends(client, &call(1, "read_note"));
    assert_refused(&mut sim, client, "AUDIT_UNAVAILABLE", "no");
    sim.trail.is_full.set(false);
    sim.client_sends(client, &call(2, "read_note"));
    assert_eq!(sim.server_gets(server)["method"], "tools/call");
}

#[test]
fn an_expired_session_is_renewed_and_the_call_sent_again_once() {
    let (mut sim, client, server, got) = calling(Transport::Http);
    let expire = |sim: &mut Sim, id: &Value| {
        sim.mock(server).received.clear();
        sim.board.with_session(server, |session, cx| session.handle_expiry(cx, id.as_u64(), true));
        sim.settle();
    };
    expire(&mut sim, &got["id"]);
    assert_eq!(
        sim.methods_at(server),
        ["initialize", "notifications/initialized", "tools/list", "tools/call"]
    );
    let again = sim.server_gets(server);
    expire(&mut sim, &again["id"]);
    assert_refused(&mut sim, client, "UPSTREAM_UNAVAILABLE", "no");
}

#[test]
fn a_call_that_may_have_run_is_never_sent_again() {
    let (mut sim, client, server, got) = calling(Transport::Http);
    let failure = Failure {
        id: got["id"].as_u64().unwrap(),
        code: Code::UpstreamUnavailable,
        executed: Executed::Unknown,
        rejected_form: false,
        why: "the connection broke",
    };
    sim.board.with_session(server, |session, cx| session.handle_failure(cx, failure));
    sim.wait(10.0);
    assert_refused(&mut sim, client, "UPSTREAM_UNAVAILABLE", "unknown");
    assert_eq!(sim.calls_sent, 1);
}

#[test]
fn one_request_too_many_is_refused() {
    let mut sim = Sim::new("name: test\nextends: default\nlimits: { open_requests: 2 }");
    let (client, _) = sim.pair(Era::Legacy, Transport::Stdio);
    sim.handshake(client, json!({}));
    [3, 2, 1].into_iter().for_each(|id| sim.client_sends(client, &call(id, "read_note")));
    assert_refused(&mut sim, client, "RESOURCE_LIMIT", "no");
}

#[test]
fn a_log_line_that_shares_a_calls_id_does_not_fail_it() {
    let (mut sim, client, server, got) = calling(Transport::Stdio);
    sim.server_sends(server, &json!({ "level": "info", "id": got["id"], "error": null }));
    assert_eq!((sim.client_inbox(client).len(), sim.noise.borrow().len()), (0, 1));
    sim.server_sends(server, &json!({ "id": got["id"], "result": {} }));
    assert_refused(&mut sim, client, "INVALID_INPUT", "yes");
}

#[test]
fn a_handshake_that_is_turned_down_gives_the_servers_error_and_can_be_tried_again() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, server) = sim.pair(Era::Legacy, Transport::Stdio);
    sim.mock(server).is_mute = true;
    sim.client_sends(client, &initialize(json!({})));
    let error = |message| json!({ "code": -32602, "message": message });
    for message in ["Not this version", "Nor this method"] {
        let id = sim.server_gets(server)["id"].take();
        sim.server_sends(server, &json!({ "jsonrpc": "2.0", "id": id, "error": error(message) }));
    }
    let expected = json!({ "jsonrpc": "2.0", "id": "hello", "error": error("Not this version") });
    assert_eq!(sim.client_gets(client), expected);

    sim.mock(server).is_mute = false;
    assert_eq!(sim.handshake(client, json!({}))["serverInfo"]["name"], "mock");
}

#[test]
fn a_clients_unreadable_answer_fails_the_servers_request_at_once() {
    let (mut sim, client, server, _) = calling(Transport::Stdio);
    sim.server_sends(server, &request("own", "roots/list", json!({})));
    let id = sim.client_gets(client)["id"].take();
    sim.client_sends(client, &format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"a":1,"a":2}}}}"#));
    let refusal = sim.server_gets(server);
    assert_eq!(refusal["id"], "own");
    assert_eq!(refusal["error"]["data"]["code"], "INVALID_INPUT");
}

#[test]
fn dismissing_a_client_answers_its_open_call_and_cancels_it_at_the_server() {
    let (mut sim, client, server, got) = calling(Transport::Stdio);
    sim.board.with_session(server, |session, cx| session.dismiss(cx, client, "it was removed"));
    sim.settle();
    assert_refused(&mut sim, client, "UPSTREAM_UNAVAILABLE", "unknown");
    assert_eq!(sim.server_gets(server)["params"]["requestId"], got["id"]);
}
