//! Each stage of the hot path alone: `cargo bench -- frame`, `detect`, `engine` or `session`.
//!
//! There is no I/O here, and so no audit write. `ravelin bench latency` measures the whole.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark that goes wrong should stop")]

mod judging;
mod reading;

use criterion::{criterion_group, criterion_main};
use ravelin::bench::sample::{Catalog, Payload, Payloads, READ_SAMPLE, Responder, Sample};
use ravelin::mcp::Era;

const SIZES: [usize; 2] = [200, 64 << 10];

/// Enough different messages that the branch predictor cannot learn them.
const VARIETY: u64 = 96;

fn server(payload: Payload) -> Responder {
    Responder::new(Sample {
        payloads: Payloads::new(payload, None),
        catalog: Catalog::Samples(20),
        era: Era::Legacy,
    })
}

fn request(id: u64, method: &str, params: &str) -> Vec<u8> {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#).into_bytes()
}

fn reply(server: &Responder, request: &[u8]) -> Vec<u8> {
    let mut reply = Vec::new();
    assert!(server.answer(request, &mut reply));
    reply
}

/// Calls, each with its result.
fn exchanges(payload: Payload, size: usize) -> Vec<(Vec<u8>, Vec<u8>)> {
    let server = server(payload);
    let call = |id| {
        request(
            id,
            "tools/call",
            &format!(r#"{{"name":"{READ_SAMPLE}","arguments":{{"call":{id},"bytes":{size}}}}}"#),
        )
    };
    (0..VARIETY).map(call).map(|call| (call.clone(), reply(&server, &call))).collect()
}

criterion_group!(parts, reading::frame, reading::detect, judging::engine, judging::session);
criterion_main!(parts);
