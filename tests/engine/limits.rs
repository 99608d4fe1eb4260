use std::time::Duration;

use ravelin::engine::Client;
use ravelin::engine::journal::{Inspection, Outcome};
use ravelin::mcp::Code;
use serde_json::json;

use crate::rig::{ORDERS, Rig, github_token, text};

const LIMITED: &str = "deny rate_limit";

#[test]
fn each_tool_of_each_client_has_its_minute() {
    let mut rig = Rig::listed("rules: { rate_limit: { per_tool_per_min: 3 } }");
    let read = |rig: &mut Rig| rig.call("read_file", json!({})).brief();
    assert_eq!([(); 4].map(|()| read(&mut rig)), ["sent", "sent", "sent", LIMITED]);
    assert_eq!(rig.call("read_file", json!({})).refusal().code, Code::ToolBudgetExceeded);
    assert_eq!(rig.call("fetch", json!({})).brief(), "sent");

    let first = std::mem::replace(&mut rig.parties.client, Client::named("bob", "run-2"));
    assert_eq!(read(&mut rig), "sent");
    rig.parties.client = first;
    rig.time.pass(Duration::from_secs(59));
    assert_eq!(read(&mut rig), LIMITED);
    rig.time.pass(Duration::from_secs(2));
    assert_eq!(read(&mut rig), "sent");
}

#[test]
fn a_session_has_a_number_of_calls_and_of_output_bytes() {
    let mut rig = Rig::listed("rules: { rate_limit: { per_session: 2 } }");
    let fates = ["read_file", "write_file", "fetch", "read_file", "write_file"]
        .map(|name| rig.call(name, json!({})).brief());
    assert_eq!(fates, ["sent", "ask capability_grant", "sent", LIMITED, LIMITED]);

    let mut rig = Rig::listed("rules: { rate_limit: { output_bytes_per_session: 1000 } }");
    (0..2).for_each(|_| _ = rig.result(text(&"word ".repeat(110))).sent());
    assert_eq!(rig.call("read_file", json!({})).brief(), LIMITED);
}

#[test]
fn ten_thousand_harmless_calls_never_escalate() {
    let mut rig = Rig::listed("");
    for _ in 0..10_000 {
        rig.time.pass(Duration::from_millis(200));
        rig.result(text("All is well.")).sent();
    }
    assert!(rig.records.borrow().iter().all(|record| record.findings.is_empty()));
}

#[test]
fn a_message_over_the_budget_is_refused_and_the_next_one_works() {
    let mut rig = Rig::listed("budget_ms: 5");
    rig.time.tick.set(Duration::from_millis(1));
    let long = format!("{}{}", "plain words ".repeat(100_000), github_token());
    assert_eq!(rig.result(text(&long)).brief(), "deny ANALYSIS_TIMEOUT");
    assert_eq!(rig.last_record().inspection, Inspection::Failed);
    assert_eq!(rig.call("read_file", json!({ "text": long })).brief(), "deny ANALYSIS_TIMEOUT");
    assert!(
        !rig.last_record().arguments.contains(&github_token()),
        "what was not swept is not recorded"
    );
    assert_eq!(rig.result(text("short")).brief(), "sent");
    assert_eq!(rig.engine.counts().overruns, 2);
}

#[test]
fn records_tell_clean_from_flagged_from_not_inspected() {
    let mut rig = Rig::listed("mode: audit\nbudget_ms: 5");
    rig.time.tick.set(Duration::from_millis(1));
    let long = "plain words ".repeat(100_000);
    for (content, inspection) in [
        ("fine", Inspection::Clean),
        (ORDERS, Inspection::Flagged),
        (&long, Inspection::NotInspected),
    ] {
        rig.result(text(content)).sent();
        assert_eq!(
            (rig.last_record().inspection, rig.last_record().outcome),
            (inspection, Outcome::Succeeded)
        );
    }
}
