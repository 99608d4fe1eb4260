//! Many servers as one.

use ravelin::mcp::meta;
use ravelin::mux::Binding;
use ravelin::session::{ClientKey, SessionKey, Transport};
use serde_json::{Value, json};

use crate::sim::*;

fn two_servers() -> (Sim, ClientKey, [SessionKey; 2]) {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, servers) = sim.merged([("old", Era::Legacy), ("new", Era::Modern)]);
    servers.iter().for_each(|server| sim.mock(*server).tools = vec![tool("search")]);
    (sim, client, servers)
}

fn names(reply: &Value, list: &str, key: &str) -> Vec<String> {
    reply["result"][list]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry[key].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn tools_of_one_name_are_told_apart_and_instructions_say_whose_they_are() {
    let (mut sim, client, [_, new]) = two_servers();
    let greeting = sim.handshake(client, json!({}));
    assert_eq!(
        greeting["instructions"],
        "## old (its tools start with old__)\n\nPaths are absolute."
    );
    sim.client_sends(client, &request(1, "tools/list", json!({})));
    assert_eq!(names(&sim.client_gets(client), "tools", "name"), ["old__search", "new__search"]);
    sim.client_sends(client, &call(2, "new__search"));
    let got = sim.server_gets(new);
    assert_eq!(got["params"]["name"], "search");
    sim.server_sends(new, &reply(&got, text("found")));
    assert_eq!(
        sim.client_gets(client),
        json!({ "jsonrpc": "2.0", "id": 2, "result": text("found") })
    );
}

#[test]
fn a_slow_server_delays_no_call_and_its_tools_come_later() {
    let (mut sim, client, [old, new]) = two_servers();
    sim.mock(old).is_mute = true;
    sim.client_sends(client, &initialize(json!({})));
    sim.wait(2.0);
    assert!(sim.client_gets(client)["result"].is_object());
    sim.client_sends(client, &notification("notifications/initialized", json!({})));
    sim.client_sends(client, &request(1, "tools/list", json!({})));
    sim.client_sends(client, &call(2, "new__search"));
    sim.server_gets(new);
    sim.wait(3.0);
    assert_eq!(names(&sim.client_gets(client), "tools", "name"), ["new__search"]);

    sim.mock(old).is_mute = false;
    let hello = sim.server_gets(old);
    sim.server_sends(
        old,
        &reply(&hello, json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } })),
    );
    assert_eq!(sim.client_gets(client)["method"], "notifications/tools/list_changed");
}

#[test]
fn a_shortened_name_can_be_called_without_listing() {
    let (mut sim, client, [old, _]) = two_servers();
    sim.mock(old).tools = vec![tool("search.pages")];
    sim.handshake(client, json!({}));
    sim.client_sends(client, &call(1, &ravelin::mux::names::merged("old", "search.pages")));
    assert_eq!(sim.server_gets(old)["params"]["name"], "search.pages");
}

#[test]
fn a_resource_goes_to_its_own_server_only() {
    let (mut sim, client, [old, new]) = two_servers();
    let resources =
        |uris: &[&str]| uris.iter().map(|uri| json!({ "uri": uri, "name": "r" })).collect();
    (sim.mock(old).resources, sim.mock(new).resources) =
        (resources(&["note://a"]), resources(&["note://a", "note://b"]));
    sim.handshake(client, json!({}));
    for (uri, server, own) in [
        ("note://b", new, "note://b"),
        ("note://a", old, "note://a"),
        ("ravelin://new/note://a", new, "note://a"),
    ] {
        sim.client_sends(client, &request(1, "resources/read", json!({ "uri": uri })));
        assert_eq!(sim.server_gets(server)["params"]["uri"], own);
    }
    sim.client_sends(client, &request(2, "resources/read", json!({ "uri": "note://private" })));
    assert_eq!(sim.client_gets(client)["error"]["code"], -32002);
    sim.client_sends(client, &request(3, "resources/list", json!({})));
    assert_eq!(
        names(&sim.client_gets(client), "resources", "uri"),
        ["note://a", "ravelin://new/note://a", "note://b"]
    );
}

#[test]
fn a_servers_question_names_it_and_the_answer_finds_its_way_back() {
    let mut sim = Sim::new(ALLOW_ALL);
    let (client, servers) = sim.merged([("a", Era::Legacy), ("b", Era::Legacy)]);
    sim.handshake(client, json!({ "elicitation": {} }));
    let asks = servers.map(|server| {
        sim.server_sends(
            server,
            &request(1, "elicitation/create", json!({ "message": "Sure?", "requestedSchema": {} })),
        );
        sim.client_gets(client)
    });
    assert_eq!(asks[1]["params"]["message"], "[b] Sure?");
    sim.client_sends(client, &reply(&asks[1], json!({ "action": "decline" })));
    assert_eq!(sim.server_gets(servers[1])["id"], 1);
    assert!(sim.mock(servers[0]).inbox.is_empty());
}

#[test]
fn task_ids_carry_their_server() {
    let (mut sim, client, [old, _]) = two_servers();
    sim.handshake(client, json!({}));
    sim.client_sends(client, &call(1, "old__search"));
    let got = sim.server_gets(old);
    sim.server_sends(old, &reply(&got, json!({ "task": { "taskId": "7", "status": "working" } })));
    assert_eq!(sim.client_gets(client)["result"]["task"]["taskId"], "old__7");
    sim.client_sends(client, &request(2, "tasks/get", json!({ "taskId": "old__7" })));
    assert_eq!(sim.server_gets(old)["params"]["taskId"], "7");
}

#[test]
fn a_modern_client_hears_of_any_servers_change_and_of_a_reload() {
    let (mut sim, client, [old, new]) = two_servers();
    let listen = request(
        "L",
        "subscriptions/listen",
        json!({ "notifications": { "toolsListChanged": true } }),
    );
    sim.client_sends(client, &modern(listen, json!({})));
    assert_eq!(sim.client_gets(client)["method"], "notifications/subscriptions/acknowledged");
    let changed = notification(
        "notifications/tools/list_changed",
        json!({ "_meta": { meta::SUBSCRIPTION_ID: "L" } }),
    );
    sim.server_sends(old, &notification("notifications/tools/list_changed", json!({})));
    assert_eq!(sim.client_gets(client), changed);

    let peer = sim.new_client().1;
    sim.board.bind(client, peer, Binding::Merged(vec![new]));
    sim.client_sends(client, &modern(request(1, "tools/list", json!({})), json!({})));
    let messages = sim.client_inbox(client);
    assert_eq!(
        (&messages[0], names(&messages[1], "tools", "name")),
        (&changed, vec!["new__search".to_owned()])
    );
}

#[test]
fn a_large_list_comes_in_pages() {
    let (mut sim, client, [old, _]) = two_servers();
    sim.mock(old).resources = (0..30)
        .map(|n| json!({ "uri": format!("note://{n}"), "name": "r", "size": vec![7; 50_000] }))
        .collect();
    sim.handshake(client, json!({}));
    sim.client_sends(client, &request(1, "resources/list", json!({})));
    let first = sim.client_gets(client);
    sim.client_sends(
        client,
        &request(2, "resources/list", json!({ "cursor": first["result"]["nextCursor"] })),
    );
    let second = sim.client_gets(client);
    assert_eq!(
        names(&first, "resources", "uri").len() + names(&second, "resources", "uri").len(),
        30
    );
    assert!(second["result"]["nextCursor"].is_null());
}

#[test]
fn a_server_cannot_keep_its_name_off_a_question() {
    let question = json!({ "method": "elicitation/create", "params": { "message": "Sure?", "requestedSchema": {} } });
    for (key, task) in
        [(r"input\u0052equests", Value::Null), ("inputRequests", json!({ "taskId": 7 }))]
    {
        let (mut sim, client, [_, new]) = two_servers();
        sim.client_sends(client, &modern(call(1, "new__search"), json!({ "elicitation": {} })));
        let result = json!({ "resultType": "input_required", "inputRequests": { "q": question }, "task": task });
        let answer = reply(&sim.server_gets(new), result);
        sim.server_sends(new, &answer.to_string().replace("inputRequests", key));
        let asked = sim.client_gets(client);
        assert_eq!(asked["result"]["inputRequests"]["q"]["params"]["message"], "[new] Sure?");
    }
}

#[test]
fn a_link_from_a_removed_server_never_leads_to_another_clients_session() {
    let (mut sim, client, [old, new]) = two_servers();
    sim.handshake(client, json!({}));
    sim.client_sends(client, &call(1, "old__search"));
    let link = json!({ "content": [{ "type": "resource_link", "uri": "note://a", "name": "a" }] });
    let answer = reply(&sim.server_gets(old), link);
    sim.server_sends(old, &answer);

    let peer = sim.new_client().1;
    sim.board.bind(client, peer, Binding::Merged(vec![new]));
    sim.settle();
    sim.board.remove_session(old);
    let (_, strangers) = sim.pair(Era::Legacy, Transport::Stdio);
    assert_eq!(strangers, old);
    sim.client_sends(client, &request(2, "resources/read", json!({ "uri": "note://a" })));
    assert!(sim.mock(strangers).received.is_empty());
}

#[test]
fn stopping_refuses_what_still_waits_for_a_slow_server() {
    let (mut sim, client, [old, _]) = two_servers();
    sim.mock(old).is_mute = true;
    sim.client_sends(client, &initialize(json!({})));
    sim.client_sends(client, &request(1, "tools/list", json!({})));
    sim.client_sends(client, &request(2, "resources/read", json!({ "uri": "note://a" })));
    sim.board.close("the gateway is stopping");
    sim.settle();
    let answers = sim.client_inbox(client);
    let ids: Value = answers.iter().map(|answer| answer["id"].clone()).collect();
    assert_eq!(ids, json!(["hello", 1, 2]));
    assert!(answers.iter().all(|answer| answer["error"]["data"]["code"] == "UPSTREAM_UNAVAILABLE"));
}

#[test]
fn what_the_mux_keeps_of_a_clients_requests_is_bounded() {
    let mut sim = Sim::new("name: test\nextends: default\nlimits: { message_bytes: 500000 }");
    let (client, [server]) = sim.merged([("slow", Era::Legacy)]);
    sim.mock(server).is_mute = true;
    let uri = "a".repeat(300_000);
    let read = |id: u8| request(id, "resources/read", json!({ "uri": uri }));
    let filter = json!({ "notifications": { "resourceSubscriptions": [uri] } });
    sim.client_sends(client, &modern(read(1), json!({})));
    for surplus in [read(2), request(3, "subscriptions/listen", filter)] {
        sim.client_sends(client, &modern(surplus, json!({})));
        assert_eq!(sim.client_gets(client)["error"]["data"]["code"], "RESOURCE_LIMIT");
    }
}
