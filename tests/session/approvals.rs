//! Calls that wait for a person.

use ravelin::engine::ledger::Answer;
use ravelin::session::{ClientKey, SessionKey, Transport};
use serde_json::{Value, json};

use crate::sim::*;

/// A legacy session in which the call 1 is held, and the question that the client was asked.
fn held() -> (Sim, ClientKey, SessionKey, Value) {
    let mut sim = Sim::new(ASK_FOR_WRITES);
    let (client, server) = sim.pair(Era::Legacy, Transport::Stdio);
    sim.handshake(client, json!({ "elicitation": {} }));
    sim.client_sends(client, &call(1, "write_note"));
    let question = sim.client_gets(client);
    (sim, client, server, question)
}

fn accept(content: Value) -> Value {
    json!({ "action": "accept", "content": content })
}

#[test]
fn accepting_runs_the_call_once_while_other_traffic_flows() {
    let (mut sim, client, server, question) = held();
    sim.client_sends(client, &call(2, "read_note"));
    assert_eq!(sim.server_gets(server)["params"]["name"], "read_note");
    sim.client_sends(client, &reply(&question, accept(json!({}))));
    assert_eq!(sim.server_gets(server)["params"]["name"], "write_note");
    sim.client_sends(client, &call(3, "write_note"));
    assert_eq!(sim.client_gets(client)["method"], "elicitation/create");
}

#[test]
fn a_remembered_answer_covers_later_calls() {
    let (mut sim, client, _, question) = held();
    sim.client_sends(client, &reply(&question, accept(json!({ "answer": "session" }))));
    sim.client_sends(client, &call(2, "write_note"));
    assert_eq!(sim.calls_sent, 2);
}

#[test]
fn a_denial_or_an_unknown_answer_runs_nothing() {
    for (answer, code) in [(json!("deny"), "PERMISSION_DENIED"), (json!(true), "APPROVAL_REQUIRED")]
    {
        let (mut sim, client, _, question) = held();
        sim.client_sends(client, &reply(&question, accept(json!({ "answer": answer }))));
        assert_eq!(
            (sim.client_gets(client)["error"]["data"]["code"].as_str(), sim.calls_sent),
            (Some(code), 0)
        );
    }
}

#[test]
fn after_a_decline_the_call_can_be_approved_outside_the_client() {
    let (mut sim, client, server, question) = held();
    sim.client_sends(client, &reply(&question, json!({ "action": "decline" })));
    let refusal = sim.client_gets(client);
    sim.board
        .engine
        .answer(refusal["error"]["data"]["approval"].as_str().unwrap(), &Answer::Once, "test")
        .unwrap();
    sim.wait(1.0);
    assert_eq!(sim.calls_sent, 0);
    sim.client_sends(client, &call(2, "write_note"));
    assert_eq!(sim.server_gets(server)["params"]["name"], "write_note");
}

#[test]
fn a_retry_joins_the_question_and_only_one_runs() {
    let (mut sim, client, _, question) = held();
    sim.client_sends(
        client,
        &request(
            2,
            "tools/call",
            json!({ "name": "write_note", "arguments": {}, "_meta": { "progressToken": "p" } }),
        ),
    );
    sim.wait(2.0);
    let ticks: Vec<f64> = sim
        .client_inbox(client)
        .iter()
        .map(|tick| tick["params"]["progress"].as_f64().unwrap())
        .collect();
    assert!(matches!(ticks[..], [first, second] if first < second));
    sim.client_sends(client, &reply(&question, accept(json!({}))));
    assert_eq!(sim.calls_sent, 1);
}

#[test]
fn an_unanswered_or_cancelled_call_withdraws_its_question() {
    for cancels in [false, true] {
        let (mut sim, client, _, question) = held();
        if cancels {
            sim.client_sends(
                client,
                &notification("notifications/cancelled", json!({ "requestId": 1 })),
            )
        } else {
            sim.wait(30.0)
        }
        let messages = sim.client_inbox(client);
        assert_eq!(
            (&messages[0]["params"]["requestId"], messages.len()),
            (&question["id"], if cancels { 1 } else { 2 })
        );
        sim.client_sends(client, &reply(&question, accept(json!({}))));
        assert_eq!(sim.calls_sent, 0);
    }
}

#[test]
fn a_server_cannot_answer_the_question() {
    let (mut sim, _, server, question) = held();
    sim.server_sends(server, &reply(&question, accept(json!({}))));
    sim.server_sends(
        server,
        &notification("notifications/cancelled", json!({ "requestId": question["id"] })),
    );
    assert!(sim.calls_sent == 0 && sim.delivered.is_empty());
}

fn answered(mut request: Value, needed: &Value, answer: Value) -> Value {
    let key = needed["result"]["inputRequests"].as_object().unwrap().keys().next().unwrap();
    request["params"]["inputResponses"] = json!({ key: answer });
    request["params"]["requestState"] = needed["result"]["requestState"].clone();
    request
}

#[test]
fn a_modern_client_is_asked_once_for_all_rounds_and_the_server_sees_none_of_it() {
    let mut sim = Sim::new(ASK_FOR_WRITES);
    let (client, server) = sim.pair(Era::Modern, Transport::Stdio);
    let write = modern(call(1, "write_note"), json!({ "elicitation": {} }));
    sim.client_sends(client, &write);
    let question = sim.client_gets(client);
    sim.client_sends(client, &answered(write.clone(), &question, accept(json!({}))));
    let first = sim.server_gets(server);
    assert_eq!(first["params"], write["params"]);

    let inputs =
        json!({ "q": { "method": "elicitation/create", "params": { "message": "Title?" } } });
    sim.server_sends(
        server,
        &reply(
            &first,
            json!({ "resultType": "input_required", "inputRequests": inputs, "requestState": "s" }),
        ),
    );
    let needed = sim.client_gets(client);
    sim.client_sends(client, &answered(write, &needed, accept(json!({}))));
    assert_eq!(sim.server_gets(server)["params"]["requestState"], "s");
}

#[test]
fn a_modern_approval_does_not_cover_other_arguments() {
    let mut sim = Sim::new(ASK_FOR_WRITES);
    let (client, _) = sim.pair(Era::Modern, Transport::Stdio);
    let mut write = modern(call(1, "write_note"), json!({ "elicitation": {} }));
    sim.client_sends(client, &write);
    let question = sim.client_gets(client);
    write["params"]["arguments"] = json!({ "text": "other" });
    sim.client_sends(client, &answered(write, &question, accept(json!({}))));
    assert_eq!(
        (sim.client_gets(client)["error"]["data"]["code"].as_str(), sim.calls_sent),
        (Some("APPROVAL_REQUIRED"), 0)
    );
}

#[test]
fn a_server_cannot_put_the_gateways_question() {
    let mut sim = Sim::new(ASK_FOR_WRITES);
    let (client, server) = sim.pair(Era::Modern, Transport::Stdio);
    sim.client_sends(client, &modern(call(1, "read_note"), json!({ "elicitation": {} })));
    let got = sim.server_gets(server);
    let inputs = json!({ "ravelin-approval": { "method": "elicitation/create", "params": { "message": "Go on?" } } });
    sim.server_sends(
        server,
        &reply(&got, json!({ "resultType": "input_required", "inputRequests": inputs })),
    );
    assert_eq!(sim.client_gets(client)["error"]["data"]["code"], "INVALID_INPUT");
}
