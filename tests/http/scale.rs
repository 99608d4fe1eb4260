//! Many servers and connections, and nothing left of them afterwards.

#![cfg(target_os = "linux")]

use crate::support::{Client, Era, Mock, Scratch, Value, is_alive, json, text, wait_until};
use crate::{Served, call, scripted};

const SERVERS: usize = 200;
const CONNECTIONS: usize = 1000;

/// Resident memory that no file backs.
fn heap_kib(served: &Served) -> usize {
    served.process.memory_kib("RssAnon")
}

/// A session for each server, and five connections for each session. A tenth hang up in mid-call.
fn wave(served: &Served) {
    let clients: Vec<Client> =
        (0..SERVERS).map(|n| served.client(&format!("/mcp/s{n}"), Era::Legacy)).collect();
    let mut wires: Vec<_> = (0..CONNECTIONS).map(|_| served.connect()).collect();
    for (n, wire) in wires.iter_mut().enumerate() {
        let client = &clients[n % SERVERS];
        let message = match n % 10 {
            0 => scripted(client, json!(["hang"])),
            _ => call(client, "echo", json!({ "text": format!("answer {n}") })),
        };
        wire.post(&format!("/mcp/s{}", n % SERVERS), &client.headers(&message), &message);
    }
    for (n, wire) in wires.iter_mut().enumerate().filter(|(n, _)| n % 10 != 0) {
        assert_eq!(text(&wire.answer()), format!("answer {n}"));
    }
    drop(wires);
    for (n, client) in clients.iter().enumerate() {
        crate::support::http::request(
            "DELETE",
            &served.at(&format!("/mcp/s{n}")),
            &client.headers(&Value::Null),
            "",
        );
    }
}

#[test]
fn two_hundred_servers_and_a_thousand_connections_leave_nothing_behind() {
    ravelin::runtime::raise_descriptor_limit();
    let scratch = Scratch::new();
    let mocks: Vec<_> = (0..SERVERS).map(|n| scratch.mock(&format!("s{n}"), json!({}))).collect();
    let servers: serde_json::Map<_, _> =
        mocks.iter().enumerate().map(|(n, mock)| (format!("s{n}"), mock.entry())).collect();
    let served = Served::config(&scratch, json!({ "servers": servers }));
    // Each worker opens its audit segment and builds its tables with its first call.
    for _ in 0..2 {
        served.client("/mcp/s0", Era::Legacy).call("echo", json!({ "text": "warm" }));
    }
    let measure = || (served.process.descriptors(), heap_kib(&served));
    let baseline = measure();

    // Of some 90 MiB, a few stay live: pins, health and the capacity of tables. They keep the pages
    // that they lie on, which varies from run to run and must not add up from round to round.
    let allowance = if cfg!(target_env = "gnu") { 16 * 1024 } else { usize::MAX / 2 };
    for round in 1..=2 {
        wave(&served);
        let loaded = measure();
        wait_until("the servers to end", || {
            mocks.iter().flat_map(Mock::pids).filter(|&pid| is_alive(pid)).count() == 2
        });
        served.wait_for_metric("sessions", 2.0);
        wait_until("the descriptors to close", || served.process.descriptors() <= baseline.0 + 2);
        wait_until("the memory to return", || heap_kib(&served) <= baseline.1 + allowance);
        println!("round {round}: descriptors and KiB: {baseline:?}, {loaded:?}, {:?}", measure());
    }
}

#[test]
fn an_idle_connection_costs_at_most_32_kib() {
    ravelin::runtime::raise_descriptor_limit();
    crate::support::on_both_backends(|scratch| {
        let served = Served::one(scratch, &scratch.mock("m", json!({})), &[]);
        let client = served.client("/mcp", Era::Legacy);
        let used = || {
            let mut wire = served.connect();
            wire.post(
                "/mcp",
                &client.headers(&Value::Null),
                &call(&client, "echo", json!({ "text": "hello" })),
            );
            assert_eq!(text(&wire.answer()), "hello");
            wire
        };
        used();
        let before = heap_kib(&served);
        let _idle: Vec<_> = (0..CONNECTIONS).map(|_| used()).collect();
        let each = (heap_kib(&served) - before) as f64 / CONNECTIONS as f64;
        println!("{each:.1} KiB for each idle connection");
        assert!(each <= 32.0);
    });
}
