//! Several clients of one server.

use ravelin::mcp::meta;
use ravelin::session::{ClientKey, SessionKey};
use serde_json::{Value, json};

use crate::sim::*;

fn two_clients() -> (Sim, [ClientKey; 2], SessionKey) {
    two_clients_under(ALLOW_ALL)
}

fn two_clients_under(policy: &str) -> (Sim, [ClientKey; 2], SessionKey) {
    let mut sim = Sim::new(policy);
    let (clients, server) = sim.shared(Era::Legacy);
    clients
        .iter()
        .for_each(|client| _ = sim.handshake(*client, json!({ "elicitation": {}, "roots": {} })));
    (sim, clients, server)
}

fn elicit() -> Value {
    request("e", "elicitation/create", json!({ "message": "Sure?", "requestedSchema": {} }))
}

#[test]
fn the_server_sees_one_handshake_and_no_clients_roots() {
    let (mut sim, _, server) = two_clients();
    assert_eq!(sim.methods_at(server), ["initialize", "notifications/initialized"]);
    assert_eq!(
        sim.mock(server).received[0]["params"]["capabilities"],
        json!({ "elicitation": {} })
    );
}

#[test]
fn equal_ids_and_progress_tokens_stay_apart() {
    let (mut sim, clients, server) = two_clients();
    let calls = clients.map(|client| {
        sim.client_sends(
            client,
            &request(
                1,
                "tools/call",
                json!({ "name": "read_note", "_meta": { "progressToken": 1 } }),
            ),
        );
        sim.server_gets(server)
    });
    for (number, (client, got)) in clients.into_iter().zip(calls).enumerate().rev() {
        let tick = |token: &Value| {
            notification(
                "notifications/progress",
                json!({ "progressToken": token, "progress": number }),
            )
        };
        sim.server_sends(server, &tick(&got["params"]["_meta"]["progressToken"]));
        sim.server_sends(server, &reply(&got, json!({ "number": number })));
        assert_eq!(
            sim.client_inbox(client),
            [tick(&json!(1)), json!({ "jsonrpc": "2.0", "id": 1, "result": { "number": number } })]
        );
    }
}

#[test]
fn a_servers_request_goes_to_the_only_caller_or_to_nobody() {
    let (mut sim, [first, second], server) = two_clients();
    sim.client_sends(second, &call(1, "read_note"));
    sim.server_gets(server);
    sim.server_sends(server, &elicit());
    let ask = sim.client_gets(second);
    sim.client_sends(first, &reply(&ask, json!({ "action": "accept" })));
    assert!(sim.mock(server).inbox.is_empty(), "another client answered");

    sim.client_sends(first, &call(1, "read_note"));
    sim.server_gets(server);
    sim.server_sends(server, &elicit());
    assert!(sim.server_gets(server)["error"].is_object() && sim.delivered.is_empty());
}

#[test]
fn a_request_that_may_stem_from_a_cancelled_call_goes_to_nobody() {
    let (mut sim, [first, second], server) = two_clients();
    sim.client_sends(first, &call(1, "read_note"));
    sim.client_sends(first, &notification("notifications/cancelled", json!({ "requestId": 1 })));
    sim.client_sends(second, &call(1, "read_note"));
    sim.server_sends(server, &elicit());
    assert!(sim.delivered.is_empty());
}

#[test]
fn a_task_is_its_clients_alone() {
    let (mut sim, [first, second], server) = two_clients();
    sim.client_sends(first, &call(1, "read_note"));
    let got = sim.server_gets(server);
    sim.server_sends(
        server,
        &reply(&got, json!({ "task": { "taskId": "t1", "status": "working" } })),
    );
    sim.client_sends(second, &request(1, "tasks/get", json!({ "taskId": "t1" })));
    assert_eq!(sim.client_gets(second)["error"]["code"], -32602);
    sim.client_sends(second, &request(2, "tasks/list", json!({})));
    let list = sim.server_gets(server);
    sim.server_sends(server, &reply(&list, json!({ "tasks": [{ "taskId": "t1" }] })));
    assert_eq!(sim.client_gets(second)["result"], json!({ "tasks": [] }));
}

#[test]
fn a_subscription_lasts_until_its_last_client_has_left() {
    let (mut sim, clients, server) = two_clients();
    clients.iter().for_each(|client| {
        sim.client_sends(*client, &request(1, "resources/subscribe", json!({ "uri": "note://a" })))
    });
    for subscribe in std::mem::take(&mut sim.mock(server).inbox) {
        sim.server_sends(server, &reply(&subscribe, json!({})));
    }
    sim.client_sends(
        clients[0],
        &request(2, "resources/unsubscribe", json!({ "uri": "note://a" })),
    );
    sim.delivered.clear();
    sim.server_sends(
        server,
        &notification("notifications/resources/updated", json!({ "uri": "note://a" })),
    );
    assert_eq!(clients.map(|client| sim.client_inbox(client).len()), [0, 1]);
    sim.board.unbind(clients[1]);
    sim.settle();
    assert_eq!(sim.server_gets(server)["method"], "resources/unsubscribe");
}

#[test]
fn a_request_about_one_clients_task_never_reaches_another() {
    let (mut sim, [first, second], server) = two_clients();
    sim.client_sends(first, &call(1, "read_note"));
    let got = sim.server_gets(server);
    sim.server_sends(
        server,
        &reply(&got, json!({ "task": { "taskId": "t1", "status": "working" } })),
    );
    sim.client_sends(second, &call(1, "read_note"));
    sim.server_gets(server);
    let log =
        notification("notifications/message", json!({ "level": "info", "data": "Half done" }));
    for mut message in [elicit(), log] {
        message["params"]["_meta"][meta::RELATED_TASK] = json!({ "taskId": "t1" });
        sim.server_sends(server, &message);
    }
    assert!(sim.client_inbox(second).is_empty());
    assert!(sim.server_gets(server)["error"].is_object());
}

#[test]
fn dismissing_one_client_leaves_the_other_as_it_was() {
    let (mut sim, [first, second], server) = two_clients();
    sim.board.with_session(server, |session, cx| session.dismiss(cx, second, "it was removed"));
    sim.board.unbind(second);
    sim.client_sends(first, &call(1, "read_note"));
    sim.server_sends(server, &elicit());
    assert_eq!(sim.client_gets(first)["method"], "elicitation/create");
}

#[test]
fn an_overlong_uri_is_not_subscribed_to() {
    let (mut sim, [client, _], _) = two_clients();
    let uri = format!("note://{}", "a/".repeat(2048));
    sim.client_sends(client, &request(1, "resources/subscribe", json!({ "uri": uri })));
    assert_eq!(sim.client_gets(client)["error"]["data"]["code"], "RESOURCE_LIMIT");
}

/// The first client's call is open, and that client has been asked to approve the server's request.
fn holding_a_request() -> (Sim, [ClientKey; 2], SessionKey, [Value; 2]) {
    let policy = format!("{ALLOW_ALL}methods: {{ elicitation/create: require_approval }}");
    let (mut sim, [first, second], server) = two_clients_under(&policy);
    sim.client_sends(first, &call(1, "read_note"));
    let got = sim.server_gets(server);
    sim.server_sends(server, &elicit());
    let consent = reply(&sim.client_gets(first), json!({ "action": "accept" }));
    sim.client_sends(second, &call(1, "read_note"));
    sim.server_gets(server);
    (sim, [first, second], server, [got, consent])
}

#[test]
fn a_held_request_stays_its_clients_when_another_calls_meanwhile() {
    let (mut sim, [first, _], _, [_, consent]) = holding_a_request();
    sim.client_sends(first, &consent);
    assert_eq!(sim.client_gets(first)["params"]["message"], "Sure?");
}

#[test]
fn a_held_request_whose_call_has_ended_goes_to_no_other_client() {
    let (mut sim, [first, second], server, [got, consent]) = holding_a_request();
    sim.server_sends(server, &reply(&got, text("done")));
    sim.client_sends(first, &consent);
    assert_eq!(sim.client_inbox(second), [] as [Value; 0]);
    assert!(sim.server_gets(server)["error"].is_object());
}
