//! Answers given in the client.

use crate::support::{Client, Era, Value, json, refusal};
use crate::{Desk, assert_ran, held, write};

fn connect(desk: &Desk, era: Era) -> Client {
    desk.start(&[]).open_with(era, json!({ "elicitation": { "form": {} } }))
}

/// Calls `write_file`, gives `result` to the gateway's question, and returns the call's reply.
fn answered(client: &mut Client, era: Era, result: &Value) -> Value {
    let mut call =
        json!({ "name": "write_file", "arguments": { "path": "a.txt", "content": "hello" } });
    let id = client.start("tools/call", call.clone());
    let assert_shows_call = |question: &Value| {
        assert!(question["params"]["message"].as_str().unwrap().contains("a.txt"), "{question}")
    };
    if era == Era::Legacy {
        let question = client.expect("elicitation/create");
        assert_shows_call(&question);
        client.answer(&question, result.clone());
        return client.reply(&id);
    }
    let round = &client.reply(&id)["result"];
    let (key, question) = round["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_shows_call(question);
    call["requestState"] = round["requestState"].clone();
    call["inputResponses"] = json!({ key: result });
    client.request("tools/call", call)
}

fn accept(answer: &str) -> Value {
    json!({ "action": "accept", "content": { "answer": answer } })
}

#[test]
fn a_person_can_deny_allow_once_or_allow_always_in_either_era() {
    for era in Era::BOTH {
        let desk = Desk::new(json!({}), "");
        let mut client = connect(&desk, era);
        assert_eq!(refusal(&answered(&mut client, era, &accept("deny"))), "PERMISSION_DENIED");
        assert_ran(&answered(&mut client, era, &accept("once")));
        assert_ran(&answered(&mut client, era, &accept("always")));
        assert_ran(&write(&mut client, "b.txt"));
        assert_eq!(desk.mock.calls(), ["write_file"; 3]);
    }
}

#[test]
fn a_client_that_declines_has_not_answered_for_a_person() {
    for era in Era::BOTH {
        let desk = Desk::new(json!({}), "");
        let mut client = connect(&desk, era);
        let id = held(&answered(&mut client, era, &json!({ "action": "decline" })));
        assert!(desk.mock.calls().is_empty());
        let records = desk.records();
        assert!(
            !records.is_empty()
                && records
                    .iter()
                    .all(|record| record["approver"].is_null() && record["verdict"] != "deny")
        );
        desk.admin(&format!("approvals allow {id}")).expect(0);
        assert_ran(&write(&mut client, "a.txt"));
    }
}

#[test]
fn a_question_that_nobody_answers_is_withdrawn_and_the_request_stays_open() {
    let desk = Desk::new(json!({}), "approvals: { wait_s: 0.2 }");
    let mut client = connect(&desk, Era::Legacy);
    let id = held(&write(&mut client, "a.txt"));
    let question = client.expect("elicitation/create");
    assert_eq!(client.expect("notifications/cancelled")["params"]["requestId"], question["id"]);
    client.answer(&question, accept("once"));
    assert_ran(&client.call("get_count", json!({})));
    assert_eq!(desk.mock.calls(), ["get_count"]);
    assert_eq!(desk.json("approvals list")["pending"][0]["id"], id);
}

#[test]
fn a_terminal_can_answer_while_the_client_is_being_asked() {
    let desk = Desk::new(json!({}), "");
    let mut client = connect(&desk, Era::Legacy);
    let call = client.start_call("write_file", json!({ "path": "a.txt" }));
    client.expect("elicitation/create");
    desk.admin(&format!(
        "approvals allow {}",
        desk.json("approvals list")["pending"][0]["id"].as_str().unwrap()
    ))
    .expect(0);
    assert_ran(&client.reply(&call));
}
