//! Clients and servers of either era, in every pairing.

use crate::*;

/// Runs `test` for each era of client against each era of server, on stdio and on HTTP.
fn in_every_pairing(test: impl Fn(Era, &mut Client, &Mock)) {
    for era in Era::BOTH {
        for server in ["legacy", "modern"] {
            for script in [json!({ "era": server }), json!({ "era": server, "http": "stateful" })] {
                println!("a {era:?} client and {script}");
                let scratch = Scratch::new();
                let mock = scratch.mock("mock", script);
                test(
                    era,
                    &mut connect(&scratch, "", &mock).open_with(era, json!({ "elicitation": {} })),
                    &mock,
                );
            }
        }
    }
}

#[test]
fn tools_are_listed_called_and_refused() {
    in_every_pairing(|era, client, _| {
        let list = client.request("tools/list", json!({}))["result"].clone();
        assert_eq!(list["tools"].as_array().unwrap().len(), 6);
        assert_works(client);
        assert_eq!(refusal(&client.call("run_shell", json!({}))), "PERMISSION_DENIED");
        if era == Era::Modern {
            assert!(
                list["resultType"] == "complete"
                    && list["ttlMs"].is_u64()
                    && list["cacheScope"] == "private",
                "{list}"
            );
            assert_eq!(
                client.call("echo", json!({ "text": [] }))["result"]["resultType"],
                "complete"
            );
        }
    });
}

#[test]
fn a_servers_questions_reach_the_client_in_its_own_form() {
    in_every_pairing(|era, client, _| {
        let mut params = json!({ "name": "get_scripted", "arguments": steps(json!([{ "ask": question() }, { "ask": question() }])) });
        let mut id = client.start("tools/call", params.clone());
        for _ in 0..2 {
            if era == Era::Legacy {
                let request = client.expect("elicitation/create");
                client.answer(&request, blue());
            } else {
                let result = client.reply(&id)["result"].clone();
                let key = result["inputRequests"].as_object().unwrap().keys().next().unwrap();
                params["inputResponses"] = json!({ key: blue() });
                params["requestState"] = result["requestState"].clone();
                id = client.start("tools/call", params.clone());
            }
        }
        assert_eq!(replies(&client.reply(&id)), json!([blue(), blue()]));
    });
}

#[test]
fn a_changed_list_is_announced() {
    in_every_pairing(|era, client, _| {
        if era == Era::Modern {
            client.start(
                "subscriptions/listen",
                json!({ "notifications": { "toolsListChanged": true } }),
            );
            client.expect("notifications/subscriptions/acknowledged");
        }
        // The gateway opens its own stream to the server in its own time.
        let change = json!({ "method": "notifications/tools/list_changed" });
        wait_until("the change to be announced", || {
            text(&client.call("get_scripted", steps(json!([{ "broadcast": change }]))));
            client.unclaimed.iter().any(|message| message["method"] == change["method"])
        });
    });
}

#[test]
fn a_server_that_ignores_the_probe_is_still_reached() {
    let scratch = Scratch::new();
    let mock = scratch.mock("mock", json!({ "era": "legacy", "ignore_probe": true }));
    assert_works(&mut connect(&scratch, "", &mock).open(Era::Modern));
}

#[test]
fn an_unknown_revision_gets_a_version_error() {
    let scratch = Scratch::new();
    let mock = scratch.mock("mock", json!({}));
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2099-01-01", "io.modelcontextprotocol/clientCapabilities": {} });
    let error =
        connect(&scratch, "", &mock).request("tools/list", json!({ "_meta": meta }))["error"]
            .clone();
    assert!(
        error["code"] == -32022 && error["data"]["supported"].to_string().contains("2026-07-28"),
        "{error}"
    );
}

#[test]
fn a_modern_http_server_gets_mirrored_headers_for_a_legacy_clients_call() {
    let schema = json!({ "type": "object", "properties": { "region": { "type": "string", "x-mcp-header": "Region" } } });
    let script = json!({ "era": "modern", "http": "stateless", "tools": [{ "name": "get_load", "inputSchema": schema }] });
    let scratch = Scratch::new();
    let (mut client, mock) = guarded(&scratch, "", script);
    text(&client.call("get_load", json!({ "region": "Zürich" })));
    let call = mock
        .log()
        .into_iter()
        .find(|event| event["headers"]["mcp-method"] == "tools/call")
        .unwrap();
    let sent =
        ["mcp-name", "mcp-protocol-version", "mcp-param-region"].map(|name| &call["headers"][name]);
    assert_eq!(sent, ["get_load", "2026-07-28", "=?base64?WsO8cmljaA==?="]);
}

#[test]
fn a_tasks_result_is_inspected_when_it_is_fetched() {
    let key = ["gh", "p_", "Zk3Qw9Lm2Xv7Bn5Tr8Yc1Hs4Jd6Fg0Pa3Ue9"].concat();
    let result =
        json!({ "content": [{ "type": "text", "text": format!("The report mentions {key}.") }] });
    for (era, fetch) in [(Era::Legacy, "tasks/result"), (Era::Modern, "tasks/get")] {
        let scratch = Scratch::new();
        let mock = scratch.mock("mock", json!({ "calls": { "echo": [{ "task": result }] } }));
        let offer = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
        let mut client = connect(&scratch, "", &mock).open_with(era, offer);
        let started =
            client.request("tools/call", json!({ "name": "echo", "task": {} }))["result"].clone();
        let id = &started.get("task").unwrap_or(&started)["taskId"];
        let fetched = client.request(fetch, json!({ "taskId": id })).to_string();
        assert!(fetched.contains("The report mentions") && !fetched.contains(&key), "{fetched}");
    }
}

#[test]
fn tasks_are_not_offered_across_eras() {
    for (era, server) in [(Era::Legacy, "modern"), (Era::Modern, "legacy")] {
        let scratch = Scratch::new();
        let mock = scratch.mock("mock", json!({ "era": server }));
        let offered =
            connect(&scratch, "", &mock).open(era).greeting["result"]["capabilities"].to_string();
        assert!(offered.contains("tools") && !offered.contains("tasks"), "{offered}");
    }
}
