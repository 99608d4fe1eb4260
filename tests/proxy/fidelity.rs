//! An honest server behaves as if it were connected directly.

use crate::*;

#[test]
fn each_side_receives_what_it_would_have_received_directly() {
    let odd = json!({ "no": false, "null": null, "é😀": [1.5e300, -0.0, 9007199254740993_u64, "\u{2028}\n\\"] });
    let definition = json!({ "name": "get_odd", "inputSchema": { "type": "object" }, "annotations": { "x": null }, "x-new": odd });
    let result = json!({ "content": [], "structuredContent": odd, "isError": false, "_meta": { "x.example/a": null }, "new": odd });
    let log =
        json!({ "method": "notifications/message", "params": { "level": "info", "data": odd } });
    let error = json!({ "code": 7, "message": "Busy", "data": odd });
    let script = json!({
        "tools": [definition, tool("get_error", "Fails.")],
        "calls": { "get_odd": [{ "notify": log }, { "result": result }], "get_error": [{ "error": error }] },
        "instructions": "Paths are relative to the project.",
    });
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let meta = json!({ "traceparent": trace, "io.modelcontextprotocol/logLevel": "info" });
    let session = |mut client: Client, mock: &Mock| {
        let mut seen = vec![
            client.greeting["result"]["instructions"].clone(),
            client.request("tools/list", json!({})),
        ];
        for (method, params) in [
            (
                "tools/call",
                json!({ "name": "get_odd", "arguments": odd, "_meta": meta, "new": false }),
            ),
            ("tools/call", json!({ "name": "get_error" })),
            ("prompts/get", json!({ "name": "greet", "arguments": { "who": "you" } })),
            ("resources/read", json!({ "uri": "mock://mock/note" })),
        ] {
            seen.push(client.request(method, params));
            seen.push(mock.wait_for(method)["params"].clone());
        }
        seen.push(client.expect("notifications/message"));
        seen
    };
    on_both_backends(|scratch| {
        for era in Era::BOTH {
            let mock = scratch.mock("mock", script.clone());
            let direct = session(Client::spawn(&mut mock.command()).open(era), &mock);
            assert_eq!(session(connect(scratch, "", &mock).open(era), &mock), direct, "{era:?}");
        }
    });
}

#[test]
fn the_bytes_of_the_arguments_are_not_written_anew() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", json!({}));
    let params = r#"{ "arguments" : {"z":1.50, "a":"\u00e9\/", "n":123456789012345678901234567890}, "name":"echo" }"#;
    client
        .send_raw(format!(r#"{{"params":{params},"method":"tools/call","id":1,"jsonrpc":"2.0"}}"#));
    text(&client.reply(&json!(1)));
    assert!(mock.lines().iter().any(|line| line.contains(params)));
}

#[test]
fn ids_come_back_as_they_were_sent_in_whatever_order() {
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", json!({}));
    let ids =
        [json!(1), json!("1"), json!(""), json!(0), json!(9007199254740993_u64), json!("é\"")];
    for (n, id) in ids.iter().enumerate() {
        let steps = steps(json!([{ "await": format!("go{n}") }, { "result": { "n": n } }]));
        client.send(client.compose(
            id.clone(),
            "tools/call",
            json!({ "name": "get_scripted", "arguments": steps }),
        ));
    }
    for (n, id) in ids.iter().enumerate().rev() {
        mock.release(&format!("go{n}"));
        assert_eq!(client.reply(id)["result"]["n"], n);
    }
}

#[test]
fn every_page_is_inspected_and_every_tool_reachable() {
    let mut tools: Vec<_> =
        (0..249).map(|n| tool(&format!("get_item_{n}"), "Gives an item.")).collect();
    tools.push(tool("run_shell", "Runs a command."));
    let scratch = Scratch::new();
    let (mut client, _mock) = guarded(&scratch, "", json!({ "tools": tools, "page_size": 50 }));
    text(&client.call("get_item_248", json!({})));
    assert_eq!(refusal(&client.call("run_shell", json!({}))), "PERMISSION_DENIED");
    assert_eq!(client.tools(), tools[..249]);
}

#[test]
fn progress_arrives_before_the_result_under_the_clients_token() {
    let scratch = Scratch::new();
    let (mut client, _mock) = guarded(&scratch, "", json!({}));
    let arguments = steps(json!([{ "progress": 1 }, { "progress": 2 }]));
    client.request("tools/call", json!({ "name": "get_scripted", "arguments": arguments, "_meta": { "progressToken": "mine" } }));
    let ticks: Vec<_> = client.unclaimed.iter().map(|tick| tick["params"].clone()).collect();
    assert_eq!(ticks, [1, 2].map(|n| json!({ "progressToken": "mine", "progress": n })));
}

#[test]
fn a_cancellation_reaches_the_server_and_the_late_result_is_dropped() {
    on_both_backends(|scratch| {
        let (mut client, mock) = guarded(scratch, "", json!({}));
        let late = json!({ "method": "notifications/message", "params": { "level": "info", "data": "done" } });
        let id = client
            .start_call("get_scripted", steps(json!([{ "await": "go" }, { "notify": late }])));
        let call = mock.wait_for("tools/call");
        client.notify("notifications/cancelled", json!({ "requestId": id, "reason": "bored" }));
        assert_eq!(
            mock.wait_for("notifications/cancelled")["params"],
            json!({ "requestId": call["id"], "reason": "bored" })
        );
        mock.release("go");
        client.expect("notifications/message");
        assert_works(&mut client);
        assert!(client.unclaimed.is_empty(), "{:?}", client.unclaimed);
    });
}

#[test]
fn a_servers_ping_is_answered_while_a_call_waits_for_a_person() {
    let scratch = Scratch::new();
    let mock = scratch.mock("mock", json!({}));
    let mut client =
        connect(&scratch, "", &mock).open_with(Era::Legacy, json!({ "elicitation": {} }));
    client.start_call("write_file", json!({ "path": "a.txt", "content": "x" }));
    client.expect("elicitation/create");
    let reply = client.call("get_scripted", steps(json!([{ "ask": { "method": "ping" } }])));
    assert_eq!(replies(&reply), json!([{}]));
}

#[test]
fn two_clients_each_have_their_own_process_folder_and_roots() {
    let scratch = Scratch::new();
    let (mock, policy) = (scratch.mock("mock", json!({})), scratch.policy(""));
    for (n, project) in ["work", "home"].map(|name| scratch.path(name)).iter().enumerate() {
        let mut command = scratch.ravelin(&["stdio", "--policy", &policy]);
        let client = Client::spawn(command.args(mock.server_args()).current_dir(project));
        let mut client = client.open_with(Era::Legacy, json!({ "roots": {} }));
        let counts = [(); 3].map(|()| text(&client.call("get_count", json!({}))).to_owned());
        assert_eq!(counts, ["1", "2", "3"]);
        let id = client
            .start_call("get_scripted", steps(json!([{ "ask": { "method": "roots/list" } }])));
        let (request, roots) = (
            client.expect("roots/list"),
            json!({ "roots": [{ "uri": format!("file://{project}") }] }),
        );
        client.answer(&request, roots.clone());
        assert_eq!(replies(&client.reply(&id)), json!([roots]));
        assert_eq!(&mock.starts()[n]["started"]["cwd"], project);
    }
}
