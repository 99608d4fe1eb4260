//! Emergency stops.

use crate::support::{Client, Era, Value, json, refusal, wait_until};
use crate::{Desk, assert_ran};

fn count(client: &mut Client) -> Value {
    client.call("get_count", json!({}))
}

#[test]
fn a_stop_reaches_running_and_new_gateways_in_either_mode() {
    let desk = Desk::new(json!({}), "");
    let mut clients = vec![desk.connect(), desk.start(&["--mode", "audit"]).open(Era::Modern)];
    clients.iter_mut().for_each(|client| assert_ran(&count(client)));
    desk.run("stop").expect(0);
    clients.push(desk.connect());
    clients.iter_mut().for_each(|client| assert_eq!(refusal(&count(client)), "EMERGENCY_STOP"));
    assert_eq!(desk.mock.calls().len(), 2);
    desk.admin("resume").expect(0);
    clients.iter_mut().for_each(|client| assert_ran(&count(client)));
}

#[test]
fn a_narrow_stop_leaves_other_calls_alone() {
    let desk = Desk::new(json!({}), "");
    let mut client = desk.start(&["--client", "ann"]).open(Era::Legacy);
    for flags in [
        "--server other",
        "--tool echo",
        "--client bob",
        "--job nightly",
        "--server other --tool get_count",
    ] {
        desk.run(&format!("stop {flags}")).expect(0);
    }
    for flags in
        ["--server files", "--tool get_count", "--client ann", "--server files --tool get_count"]
    {
        assert_ran(&count(&mut client));
        desk.run(&format!("stop {flags}")).expect(0);
        let reply = count(&mut client);
        assert!(
            reply["error"]["message"]
                .as_str()
                .unwrap()
                .contains(&format!("ravelin resume {flags}")),
            "{reply}"
        );
        desk.admin(&format!("resume {flags}")).expect(0);
    }
}

#[test]
fn resuming_says_what_is_still_stopped() {
    let desk = Desk::new(json!({}), "");
    assert!(desk.run("stop --server flies").expect(0).stdout.contains("No server named flies"));
    desk.run("stop").expect(0);
    assert!(
        desk.admin("resume --tool echo").expect(1).stdout.contains("Still stopped: everything")
    );
    let said = desk.admin("resume").expect(0).stdout;
    assert!(said.contains("Lifted the stop on everything.\nStill stopped: server flies"), "{said}");
    assert_eq!(desk.admin("resume --format json").expect(0).json()["stops"], json!([]));
}

#[test]
fn state_that_cannot_be_read_counts_as_stopped_and_is_never_replaced() {
    let desk = Desk::new(json!({}), "");
    let mut client = desk.start(&["--mode", "audit"]).open(Era::Legacy);
    assert_ran(&count(&mut client));
    let database = desk.scratch.path("state/state.db");
    std::fs::write(&database, "garbage").unwrap();
    wait_until("calls to stop", || count(&mut client)["error"]["data"]["code"] == "EMERGENCY_STOP");
    for line in ["tools list", "resume", "stop"] {
        assert!(desk.admin(line).expect(5).stderr.contains("damaged"));
    }
    assert_eq!(desk.start(&[]).process().wait(), Some(5));
    client.hang_up();
    client.process().wait();
    assert_eq!(std::fs::read(&database).unwrap(), b"garbage");
}
