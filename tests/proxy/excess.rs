//! Peers that go far past a limit, with a cap on the gateway's memory. The next call must work.

#![cfg(target_os = "linux")]

use std::io::Write;

use crate::*;

const SMALL_MESSAGES: &str = "limits: { message_bytes: 256KiB }";
/// What the gateway may take beyond what it has after its first call.
const CAP_MIB: u64 = 16;

fn capped(mut client: Client) -> Client {
    assert_works(&mut client);
    client.process().cap_memory(CAP_MIB);
    client
}

fn log(data: &str) -> String {
    let params = json!({ "level": "info", "data": data });
    json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": params }).to_string()
}

#[test]
fn a_clients_endless_line_is_refused_before_it_ends() {
    on_both_backends(|scratch| {
        let (client, _mock) = guarded(scratch, SMALL_MESSAGES, json!({}));
        let mut client = capped(client);
        let spill = |client: &mut Client, head: &str| {
            let mut stdin = client.process().child.stdin.as_ref().unwrap();
            stdin.write_all(head.as_bytes()).unwrap();
            (0..2 * CAP_MIB).for_each(|_| stdin.write_all(&vec![b'a'; 1 << 20]).unwrap());
        };
        spill(&mut client, r#"{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":""#);
        assert_eq!(refusal(&client.reply(&json!(1))), "RESOURCE_LIMIT");
        client.send_raw(r#""}}"#);

        spill(&mut client, r#"{"jsonrpc":"2.0","method":"ping","params":{"a":""#);
        client.send_raw(r#""},"id":"last"}"#);
        assert_eq!(refusal(&client.reply(&json!("last"))), "RESOURCE_LIMIT");
        assert_works(&mut client);
        assert!(client.unclaimed.is_empty(), "{:?}", client.unclaimed);
    });
}

#[test]
fn a_servers_endless_line_fails_its_request_before_it_ends() {
    on_both_backends(|scratch| {
        let (client, _mock) = guarded(scratch, SMALL_MESSAGES, json!({}));
        let mut client = capped(client);
        let head = r#"{"jsonrpc":"2.0","id":$ID,"result":{"a":""#;
        let spill = json!([{ "spill": [head, 2048 * CAP_MIB] }, "hang"]);
        assert_eq!(refusal(&client.call("get_scripted", steps(spill))), "RESOURCE_LIMIT");
        assert_eq!(text(&client.call("get_scripted", steps(json!([{ "print": "" }])))), "[]");
        assert_works(&mut client);
    });
}

#[test]
fn deep_nesting_is_refused_from_either_side_on_every_transport() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let reply = format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"a":{deep}}}}}"#);
    for script in [json!({}), json!({ "http": "stateful" })] {
        let scratch = Scratch::new();
        let script = with(script, "calls", json!({ "get_count": [{ "print": reply }, "hang"] }));
        let (client, _mock) = guarded(&scratch, "", script);
        let mut client = capped(client);
        client.send_raw(format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"a":{deep}}}}}"#
        ));
        for refused in [client.reply(&json!(1)), client.call("get_count", json!({}))] {
            assert_eq!(refusal(&refused), "INVALID_INPUT");
            assert!(refused.to_string().contains("127"), "{refused}");
        }
        assert_works(&mut client);
    }
}

#[test]
fn a_flood_of_flagged_notifications_is_delivered_and_takes_few_records() {
    const FLOOD: usize = 3000;
    let scratch = Scratch::new();
    let secret = ["ghp", "_", "k3J9xQ2mW8vL5nR7tY1bC4dF6gH0sZaE9pUo"].concat();
    let script = json!({ "calls": { "get_count": [{ "repeat": [log(&secret), FLOOD] }] } });
    let (client, _mock) = guarded(&scratch, "", script);
    let mut client = capped(client);
    text(&client.call("get_count", json!({})));
    assert_eq!(client.unclaimed.len(), FLOOD);
    assert_works(&mut client);
    client.hang_up();
    client.process().wait();

    assert!(scratch.audit_lines().len() < FLOOD / 5);
    let report = scratch.run(&["report", "--format", "json"]).expect(0).json();
    let counts = &report["summary"]["counts"];
    assert_eq!((&counts["flagged"], &counts["would_block"]), (&json!(FLOOD), &json!(0)));
}

#[test]
fn a_client_that_does_not_read_holds_its_server_back_and_loses_nothing() {
    const FLOOD: usize = 400;
    let line = log(&"plain words ".repeat(1000));
    for transport in [json!({}), json!({ "http": "stateful" })] {
        let scratch = Scratch::new();
        let is_child = transport.get("http").is_none();
        let calls = json!({ "get_count": [{ "repeat": [line, FLOOD] }] });
        let mock = scratch.mock("mock", with(transport, "calls", calls));
        let mut command = scratch.ravelin(&["stdio", "--policy", &scratch.policy("")]);
        let mut client =
            capped(Client::spawn_lazy(command.args(mock.server_args())).open(Era::Legacy));
        let id = client.start_call("get_count", json!({}));
        // Over HTTP the kernel's buffers could take all of it.
        if is_child {
            assert!(mock.stalled_output(256 << 10) < FLOOD * line.len() / 2);
        }
        text(&client.reply(&id));
        assert_eq!(client.unclaimed.len(), FLOOD);
        assert_works(&mut client);
    }
}

#[test]
fn a_child_that_does_not_read_is_sent_no_more_until_it_does() {
    let scratch = Scratch::new();
    let (client, mock) = guarded(&scratch, "limits: { message_bytes: 16KiB }", json!({}));
    let mut client = capped(client);
    let arguments = json!({ "pad": "plain words ".repeat(1000) });
    let (sent, last) = mock.frozen(|| {
        let sent = [(); 40].map(|()| client.start_call("get_count", arguments.clone()));
        let last = client.reply(&sent[39]);
        (sent, last)
    });
    assert_eq!(
        (refusal(&last), &last["error"]["data"]["executed"]),
        ("UPSTREAM_UNAVAILABLE", &json!("no"))
    );
    let replies = sent[..39].iter().map(|id| client.reply(id));
    let ran = replies.filter(|reply| reply.get("result").is_some()).count();
    assert_eq!(text(&client.call("get_count", json!({}))), (ran + 1).to_string());
}

#[test]
fn a_remote_server_that_does_not_read_is_owed_a_bounded_number_of_requests() {
    let scratch = Scratch::new();
    let (client, mock) =
        guarded(&scratch, "limits: { open_requests: 8 }", json!({ "http": "stateful" }));
    let mut client = capped(client);
    let open = mock.frozen(|| {
        let open = [(); 8].map(|()| client.start_call("get_count", json!({})));
        assert_eq!(refusal(&client.call("get_count", json!({}))), "RESOURCE_LIMIT");
        open
    });
    open.iter().for_each(|id| _ = text(&client.reply(id)));
    assert_works(&mut client);
}

#[test]
fn an_alias_bomb_saved_over_the_policy_leaves_the_old_one_in_force() {
    let scratch = Scratch::new();
    let (client, _mock) = guarded(&scratch, "", json!({}));
    let mut client = capped(client);
    let level = |n: usize| format!("a{n}: &a{n} [{}]", format!("*a{}, ", n - 1).repeat(9));
    let levels: Vec<_> = (1..30).map(level).collect();
    let args = format!("{{ a0: &a0 [x], {} }}", levels.join(", "));
    scratch.policy(&format!("tests: [{{ server: a, tool: b, expect: allow, args: {args} }}]"));
    wait_until("the refusal", || client.process().stderr().contains("aliases expand"));
    assert_works(&mut client);
}
