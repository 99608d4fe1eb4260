//! What an operator changes is in the audit trail.

use crate::support::{Value, json};
use crate::{Desk, held, write};

fn changes(desk: &Desk) -> Vec<Value> {
    let mut records = desk.json("report")["records"].as_array().unwrap().clone();
    records.retain(|record| record["kind"] == "change");
    records
}

#[test]
fn each_command_that_changes_something_leaves_a_record_of_who_and_what() {
    let desk = Desk::new(json!({}), "");
    let mut client = desk.connect();
    let [first, second] = ["a", "b"].map(|path| held(&write(&mut client, path)));
    let echo = "--server files --tool echo";
    let commands = [
        (format!("approvals allow {first}"), "approvals allow", "write_file", "admin token"),
        (format!("approvals revoke {first}"), "approvals revoke", "write_file", "operator"),
        (format!("approvals deny {second}"), "approvals deny", "write_file", "operator"),
        (format!("approvals deny {echo}"), "approvals deny", "echo", "operator"),
        (format!("approvals revoke {echo}"), "approvals revoke", "echo", "admin token"),
        (format!("approvals allow {echo}"), "approvals allow", "echo", "admin token"),
        (format!("tools block {echo}"), "tools block", "echo", "operator"),
        (format!("tools approve {echo}"), "tools approve", "echo", "admin token"),
        (format!("tools forget {echo}"), "tools forget", "echo", "admin token"),
        (format!("stop {echo} --reason token=walnut22"), "stop", "echo", "operator"),
        (format!("resume {echo}"), "resume", "echo", "admin token"),
    ];
    commands.iter().for_each(|(line, ..)| _ = desk.admin(line).expect(0));

    let records = changes(&desk);
    assert_eq!(records.len(), commands.len());
    for (record, (_, command, tool, who)) in records.iter().zip(commands) {
        assert_eq!(
            json!([record["method"], record["server"], record["tool"]]),
            json!([command, "files", tool])
        );
        assert!(record["approver"].as_str().unwrap().starts_with(who), "{record}");
    }
    assert_eq!(records[0]["approval"], first);
    assert!(records[7]["arguments"]["definitions"][0]["digest"].is_string());
    assert!(!json!(records).to_string().contains("walnut"));
    assert!(desk.run("report").expect(0).stdout.contains("admin token  resume files/echo"));
    desk.run("audit verify").expect(0);
}

#[test]
fn a_command_that_changes_nothing_leaves_none() {
    let desk = Desk::new(json!({}), "");
    desk.run("stop").expect(0);
    desk.run("resume").expect(5);
    desk.admin("approvals allow 0123456789").expect(2);
    assert_eq!(changes(&desk).iter().map(|change| &change["method"]).collect::<Vec<_>>(), ["stop"]);
}
