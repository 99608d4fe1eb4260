//! Server-sent events: a bounded decoder for input that is split anywhere, and the writer.

use std::time::Duration;

use memchr::memchr2;

/// A comment, which tells clients and proxies that a stream is alive.
pub const COMMENT: &[u8] = b":\n\n";

/// How much of each end of an oversized event is kept, so that its id can still be found.
const EXCERPT_BYTES: usize = 1024;
/// The longest `id`, `event` or `retry` value. Longer ones are ignored.
const MAX_FIELD_BYTES: usize = 1024;
/// A data buffer that grew past this is freed after its event.
const RETAINED_BYTES: usize = 256 * 1024;
const BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// `name` is `message` unless the stream gave another. `data` is never empty.
    Data { name: &'a [u8], data: &'a [u8] },
    /// An event whose data was over the limit.
    Oversized { head: &'a [u8], tail: &'a [u8] },
}

/// Decodes one stream. It holds the limit plus a few KiB at most, whatever the input.
#[derive(Debug, Default)]
pub struct Decoder {
    limit: usize,
    field: Field,
    /// The current line's field name, or its value if that is not data.
    short: Vec<u8>,
    /// The current value has not begun, so one space may still be dropped.
    at_value_start: bool,
    after_cr: bool,
    past_first_line: bool,
    name: Vec<u8>,
    data: Vec<u8>,
    has_data: bool,
    oversized: bool,
    /// The buffers still hold the event that was last returned.
    returned: bool,
    next_id: Option<Vec<u8>>,
    last_id: Vec<u8>,
    retry: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Field {
    #[default]
    Unnamed,
    Data,
    Event,
    Id,
    Retry,
    Ignored,
}

impl Decoder {
    /// `limit` bounds one event's data, in bytes.
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Consumes `input` up to the end of the next event, or all of it if no event ends there.
    pub fn next(&mut self, input: &mut &[u8]) -> Option<Event<'_>> {
        if std::mem::take(&mut self.returned) {
            self.clear_event();
        }
        while let Some((&first, rest)) = input.split_first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                *input = rest;
                continue;
            }
            let (text, rest) = input.split_at(memchr2(b'\r', b'\n', input).unwrap_or(input.len()));
            self.extend_line(text);
            *input = rest.get(1..).unwrap_or_default();
            self.after_cr = *rest.first()? == b'\r';
            if self.end_line() {
                self.returned = true;
                return Some(self.event());
            }
        }
        None
    }

    /// The id of the last complete event that had one.
    pub fn last_id(&self) -> Option<&[u8]> {
        (!self.last_id.is_empty()).then_some(&self.last_id)
    }

    /// How long the server asked its client to wait before reconnecting.
    pub fn retry(&self) -> Option<Duration> {
        self.retry
    }

    /// Drops a partial event, to go on with a new connection of the same stream.
    pub fn restart(&mut self) {
        *self = Self {
            last_id: std::mem::take(&mut self.last_id),
            retry: self.retry,
            ..Self::new(self.limit)
        };
    }

    fn extend_line(&mut self, mut text: &[u8]) {
        if self.field == Field::Unnamed {
            let colon = memchr::memchr(b':', text);
            let (name, rest) = text.split_at(colon.unwrap_or(text.len()));
            self.extend_short(name);
            let Some(value) = rest.get(1..) else { return };
            self.begin_value();
            text = value;
        }
        if !text.is_empty() && std::mem::take(&mut self.at_value_start) {
            text = text.strip_prefix(b" ").unwrap_or(text);
        }
        match self.field {
            Field::Data => self.extend_data(text),
            Field::Ignored => {}
            _ => self.extend_short(text),
        }
    }

    fn extend_short(&mut self, text: &[u8]) {
        if self.short.len() + text.len() > MAX_FIELD_BYTES {
            self.field = Field::Ignored;
            self.short.clear();
        } else {
            self.short.extend_from_slice(text);
        }
    }

    fn field_name(&self) -> &[u8] {
        self.short.strip_prefix(BOM).filter(|_| !self.past_first_line).unwrap_or(&self.short)
    }

    fn begin_value(&mut self) {
        self.field = match self.field_name() {
            b"data" => Field::Data,
            b"event" => Field::Event,
            b"id" => Field::Id,
            b"retry" => Field::Retry,
            _ => Field::Ignored,
        };
        self.short.clear();
        self.at_value_start = true;
        if self.field == Field::Data && std::mem::replace(&mut self.has_data, true) {
            self.extend_data(b"\n");
        }
    }

    fn extend_data(&mut self, text: &[u8]) {
        self.oversized |= self.data.len() + text.len() > self.limit;
        self.data.extend_from_slice(text);
        if self.oversized && self.data.len() > 2 * EXCERPT_BYTES {
            self.data.drain(EXCERPT_BYTES..self.data.len() - EXCERPT_BYTES);
        }
    }

    /// Returns whether the line completed an event that has data.
    fn end_line(&mut self) -> bool {
        let blank = self.field == Field::Unnamed && self.field_name().is_empty();
        if self.field == Field::Unnamed {
            self.begin_value();
        }
        match std::mem::take(&mut self.field) {
            Field::Event => self.name.clone_from(&self.short),
            Field::Id if !self.short.contains(&0) => self.next_id = Some(self.short.clone()),
            Field::Retry if self.short.iter().all(u8::is_ascii_digit) => {
                let millis =
                    str::from_utf8(&self.short).ok().and_then(|digits| digits.parse().ok());
                self.retry = millis.map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        self.short.clear();
        self.past_first_line = true;
        if blank && let Some(id) = self.next_id.take() {
            self.last_id = id;
        }
        if blank && self.data.is_empty() {
            self.clear_event();
        }
        blank && self.has_data
    }

    fn event(&self) -> Event<'_> {
        if self.oversized {
            let head = self.data.get(..EXCERPT_BYTES).unwrap_or(&self.data);
            let (_, tail) = self.data.split_at(self.data.len() - head.len());
            return Event::Oversized { head, tail };
        }
        Event::Data {
            name: if self.name.is_empty() { b"message" } else { &self.name },
            data: &self.data,
        }
    }

    fn clear_event(&mut self) {
        self.name.clear();
        self.data.clear();
        self.data.shrink_to(RETAINED_BYTES);
        (self.has_data, self.oversized) = (false, false);
    }
}

/// Appends one event. `name` and `id` are the caller's own and hold no line ends; one in `data`
/// starts another `data` line, so it cannot end the event.
pub fn write_event(out: &mut Vec<u8>, name: &str, id: Option<&str>, mut data: &[u8]) {
    out.reserve(data.len() + 64);
    let mut line = |field: &[u8], value: &[u8]| {
        [field, value, b"\n"].iter().for_each(|part| out.extend(*part))
    };
    line(b"event: ", name.as_bytes());
    if let Some(id) = id {
        line(b"id: ", id.as_bytes());
    }
    while let Some(end) = memchr2(b'\r', b'\n', data) {
        let (text, rest) = data.split_at(end);
        line(b"data: ", text);
        data = rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or_default();
    }
    line(b"data: ", data);
    out.push(b'\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(decoder: &mut Decoder, stream: &[u8], step: usize) -> Vec<String> {
        let mut events = Vec::new();
        for mut chunk in stream.chunks(step) {
            while let Some(event) = decoder.next(&mut chunk) {
                events.push(match event {
                    Event::Data { name, data } => {
                        format!("{}={}", name.escape_ascii(), data.escape_ascii())
                    }
                    Event::Oversized { head, tail } => {
                        format!("{}..{}", head.escape_ascii(), tail.escape_ascii())
                    }
                });
            }
        }
        events
    }

    #[test]
    fn any_line_end_and_any_split_give_the_same_events() {
        let stream = "\u{feff}data: a\n\n: hi\nevent:endpoint\ndata:  b\ndata\nother: x\nid: 7\nretry: 50\n\n\
                      id: 8\ndata:\n\ndata: c\n\nid: 9\ndata: unfinished\n";
        for end in ["\n", "\r", "\r\n"] {
            let stream = stream.replace('\n', end);
            for step in 1..=stream.len() {
                let mut decoder = Decoder::new(100);
                let events = decode(&mut decoder, stream.as_bytes(), step);
                assert_eq!(
                    events,
                    ["message=a", "endpoint= b\\n", "message=c"],
                    "{end:?} by {step}"
                );
                assert_eq!(decoder.last_id(), Some(&b"8"[..]));
                assert_eq!(decoder.retry(), Some(Duration::from_millis(50)));
            }
        }
    }

    #[test]
    fn an_oversized_event_keeps_its_ends_and_the_stream_goes_on() {
        let stream = format!("data: <{}>\n\ndata: {}\n\n", "x".repeat(4999), "y".repeat(5000));
        for step in [1, 700, 20_000] {
            let events = decode(&mut Decoder::new(5000), stream.as_bytes(), step);
            let x = "x".repeat(EXCERPT_BYTES - 1);
            assert_eq!(events, [format!("<{x}..{x}>"), format!("message={}", "y".repeat(5000))]);
        }
    }

    #[test]
    fn endless_lines_hold_no_memory() {
        for field in ["", ":", "id:", "data:"] {
            let mut decoder = Decoder::new(4096);
            let stream = format!("{field}{}", "z".repeat(1 << 20));
            assert!(decode(&mut decoder, stream.as_bytes(), 512).is_empty());
            assert!(decoder.short.capacity() + decoder.data.capacity() < 16 * 1024);
        }
    }

    #[test]
    fn line_ends_in_data_cannot_start_another_event() {
        let mut out = Vec::new();
        write_event(&mut out, "message", Some("3"), b"a\r\rdata: b\r\n\nc");
        assert_eq!(decode(&mut Decoder::new(100), &out, 99), ["message=a\\n\\ndata: b\\n\\nc"]);
    }
}
