//! An event stream that arrives in pieces against a plain reading of the whole, and the events
//! written out again against themselves.

#![no_main]

mod headers;

use libfuzzer_sys::fuzz_target;
use ravelin::transport::http::sse::{Decoder, Event, write_event};

fuzz_target!(|input: &[u8]| {
    headers::check(input);
    let [step, limit, stream @ ..] = input else { return };
    let (step, limit) = (usize::from(*step) + 1, usize::from(*limit));
    let events = decode(stream, step, limit);
    assert_eq!(events, plainly(stream, limit), "the standard reads it differently");

    let mut written = Vec::new();
    events.iter().flatten().for_each(|data| write_event(&mut written, "message", None, data));
    assert_eq!(
        decode(&written, step, limit),
        events.into_iter().filter(Option::is_some).collect::<Vec<_>>(),
        "it was written wrongly"
    );
});

/// Each event's data; `None` for one over the limit.
fn decode(stream: &[u8], step: usize, limit: usize) -> Vec<Option<Vec<u8>>> {
    let (mut decoder, mut events) = (Decoder::new(limit), Vec::new());
    for mut piece in stream.chunks(step) {
        while let Some(event) = decoder.next(&mut piece) {
            events.push(if let Event::Data { data, .. } = event {
                Some(data.to_vec())
            } else {
                None
            });
        }
    }
    events
}

/// The HTML standard's algorithm.
fn plainly(stream: &[u8], limit: usize) -> Vec<Option<Vec<u8>>> {
    let mut rest = stream.strip_prefix("\u{feff}".as_bytes()).unwrap_or(stream);
    let (mut events, mut data) = (Vec::new(), Vec::<&[u8]>::new());
    while let Some(end) = rest.iter().position(|byte| matches!(byte, b'\r' | b'\n')) {
        let line = &rest[..end];
        rest = &rest[end + if rest[end..].starts_with(b"\r\n") { 2 } else { 1 }..];
        if line.is_empty() {
            let joined = std::mem::take(&mut data).join(&b'\n');
            events.extend(
                (!joined.is_empty()).then(|| Some(joined).filter(|joined| joined.len() <= limit)),
            );
        } else if let Some(value) = line.strip_prefix(b"data:").or((line == b"data").then_some(b""))
        {
            data.push(value.strip_prefix(b" ").unwrap_or(value));
        }
    }
    events
}
