//! Export to a collector.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use super::*;

/// Takes one request, answers it with `status`, and gives its head and body.
fn collect(collector: &TcpListener, status: u16) -> (String, String) {
    let (socket, _) = eventually("an export", || collector.accept().ok());
    socket.set_nonblocking(false).unwrap();
    let mut reader = BufReader::new(&socket);
    let lines = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .unwrap()
        .parse()
        .unwrap();
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body).unwrap();
    write!(&socket, "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: 2\r\n\r\n{{}}")
        .unwrap();
    (head, body)
}

#[test]
fn calls_do_not_wait_for_the_collector_which_gets_every_decision_in_the_end() {
    let (scratch, collector) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    collector.set_nonblocking(true).unwrap();
    let policy = scratch.policy(&format!(
        "audit: {{ otlp: {{ endpoint: 'http://{}' }} }}",
        collector.local_addr().unwrap()
    ));
    let mut command = scratch.ravelin(&["stdio", "--name", "files", "--policy", &policy]);
    command
        .args(files(&scratch).server_args())
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=traces")
        .env("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "x-team=blue%20sky");
    let mut client = Client::spawn(&mut command).open(Era::Legacy);
    // Nothing has been accepted yet.
    mixed_calls().into_iter().for_each(|(tool, arguments)| _ = client.call(tool, arguments));

    let (head, refused) = collect(&collector, 503);
    assert!(head.starts_with("post /v1/logs ") && head.contains("x-team: blue sky"), "{head}");
    let mut exported = collect(&collector, 200).1;
    assert_eq!(exported, refused);
    while !exported.contains("secret_redaction") {
        exported += &collect(&collector, 200).1;
    }
    assert_eq!(exported.matches("deny files/run_shell").count(), 1);
    assert!(!exported.contains("notes.txt"));
}
