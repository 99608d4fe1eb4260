//! Making calls on one connection, checking each reply, and timing it.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde_json::{Map, Value};

use crate::bench::Error;
use crate::bench::client::{Client, request_meta};
use crate::bench::sample::{Payloads, write_sample_reply};
use crate::frame::{Json, Scanner, Surrogates, quoted};
use crate::mcp::{Era, Message, Method};

/// What is called, and what must come back.
pub(super) enum Work {
    /// Each reply must hold exactly the payload that the sample server made for that call.
    Sample { results: Rc<Payloads>, size: usize, context: Rc<Payloads>, context_size: usize },
    /// Each reply must be a result under its call's id, and no tool error.
    Own { arguments: Map<String, Value> },
}

/// When to send, and when to stop.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub in_flight: usize,
    /// The time between calls, at a fixed rate.
    pub interval: Option<Duration>,
    pub from: Instant,
    pub until: Instant,
    /// Made even after `until`.
    pub least_calls: usize,
    pub most_calls: usize,
}

pub(super) struct Caller {
    client: Client,
    work: Rc<Work>,
    tool: String,
    /// A request from its start to its arguments.
    opening: String,
    next_id: u64,
    request: Vec<u8>,
    checker: Checker,
}

impl Caller {
    pub fn new(client: Client, era: Era, tool: &str, work: Rc<Work>, first_id: u64) -> Self {
        let meta = request_meta(era).map(|meta| format!(r#""_meta":{meta},"#)).unwrap_or_default();
        let mut opening = format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{{meta}"name":{},"arguments":"#,
            quoted(tool)
        );
        if let Work::Own { arguments } = &*work {
            opening += &Value::from(arguments.clone()).to_string();
        }
        let checker = Checker {
            work: Rc::clone(&work),
            era,
            expected: Vec::new(),
            scanner: Scanner::default(),
        };
        Self {
            client,
            work,
            tool: tool.to_owned(),
            opening,
            next_id: first_id,
            request: Vec::new(),
            checker,
        }
    }

    /// Gives `record` each call's latency.
    pub async fn run(&mut self, pace: Pace, mut record: impl FnMut(Duration)) -> Result<(), Error> {
        let (mut open, mut sent, mut schedule) =
            (VecDeque::new(), 0, pace.interval.map(Schedule::new));
        let (mut due, mut now) = (pace.from, Instant::now());
        loop {
            while open.len() < pace.in_flight
                && sent < pace.most_calls
                && (sent < pace.least_calls
                    || if schedule.is_some() { due } else { now } < pace.until)
            {
                if let Some(interval) = pace.interval {
                    if due > now {
                        tokio::time::sleep_until(due.into()).await;
                    }
                    due += interval;
                }
                let id = self.compose_next();
                open.push_back((id, Instant::now()));
                self.client.send(&self.request, Method::CallTool, &self.tool).await?;
                sent += 1;
            }
            let Some(&(oldest, _)) = open.front() else { return Ok(()) };
            let message = self.client.receive()?;
            now = Instant::now();
            let Some(id) = self.checker.answered(message, oldest)? else { continue };
            let call =
                open.iter().position(|&(open, _)| open == id).and_then(|place| open.remove(place));
            let took =
                now - call.ok_or_else(|| Error::wrong_reply("a call that is not open", message))?.1;
            record(schedule.as_mut().map_or(took, |schedule| schedule.charge(took)));
        }
    }

    fn compose_next(&mut self) -> u64 {
        let (id, out, mut digits) = (self.next_id, &mut self.request, itoa::Buffer::new());
        self.next_id += 1;
        out.clear();
        out.extend_from_slice(self.opening.as_bytes());
        if let Work::Sample { size, context, context_size, .. } = &*self.work {
            for (key, number) in [(r#"{"call":"#, id), (r#","bytes":"#, *size as u64)] {
                out.extend_from_slice(key.as_bytes());
                out.extend_from_slice(digits.format(number).as_bytes());
            }
            if *context_size > 0 {
                out.extend_from_slice(br#","context":""#);
                context.write_window(!id, *context_size, out);
                out.push(b'"');
            }
            out.push(b'}');
        }
        out.extend_from_slice(br#"},"id":"#);
        out.extend_from_slice(digits.format(id).as_bytes());
        out.push(b'}');
        id
    }
}

struct Checker {
    work: Rc<Work>,
    era: Era,
    expected: Vec<u8>,
    scanner: Scanner,
}

impl Checker {
    /// The call that `bytes` rightly answers, or none if it is no reply.
    fn answered(&mut self, bytes: &[u8], oldest: u64) -> Result<Option<u64>, Error> {
        let mut payload = expect(&self.work, self.era, oldest, &mut self.expected);
        if payload.is_some() && bytes == self.expected {
            return Ok(Some(oldest));
        }
        // Another gateway may order or add members differently, and a real server prints banners.
        let wrong = || Error::wrong_reply("a call", bytes);
        let frame = self.scanner.scan(bytes, Surrogates::Replace).ok();
        let Some(message) = frame.as_ref().and_then(|frame| Message::parse(frame.root()).ok())
        else {
            return if payload.is_some() { Err(wrong()) } else { Ok(None) };
        };
        if !message.is_reply() {
            return Ok(None);
        }
        let (id, result) =
            message.id().and_then(Json::as_u64).zip(message.result()).ok_or_else(wrong)?;
        if id != oldest {
            payload = expect(&self.work, self.era, id, &mut self.expected);
        }
        let block = result.get("content").and_then(|content| content.items().next());
        let found = block
            .and_then(|block| block.get("text").or(block.get("data")))
            .or(result.dig(&["structuredContent", "rows"]));
        let is_right =
            payload.is_none_or(|payload| found.map(Json::raw) == self.expected.get(payload));
        let failed = result.get("isError").and_then(Json::as_bool) == Some(true);
        if is_right && !failed { Ok(Some(id)) } else { Err(wrong()) }
    }
}

/// Puts the sample server's reply to call `id` in `expected`, and gives where its payload lies.
fn expect(
    work: &Work,
    era: Era,
    id: u64,
    expected: &mut Vec<u8>,
) -> Option<std::ops::Range<usize>> {
    let Work::Sample { results, size, .. } = work else { return None };
    expected.clear();
    Some(write_sample_reply(
        results,
        itoa::Buffer::new().format(id).as_bytes(),
        era,
        id,
        *size,
        expected,
    ))
}

/// The queue that calls at a fixed rate would form. A call that was due while an earlier one
/// stalled is charged its wait, and the lateness of the client's own timer is not.
struct Schedule {
    interval: Duration,
    backlog: Duration,
}

impl Schedule {
    fn new(interval: Duration) -> Self {
        Self { interval, backlog: Duration::ZERO }
    }

    fn charge(&mut self, took: Duration) -> Duration {
        let latency = self.backlog + took;
        self.backlog = latency.saturating_sub(self.interval);
        latency
    }
}

/// Nanoseconds to three significant figures, up to an hour.
pub(super) fn histogram() -> Result<Histogram<u64>, Error> {
    Ok(Histogram::new_with_max(3_600_000_000_000, 3).map_err(std::io::Error::other)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::sample::Payload;

    #[test]
    fn a_stall_is_charged_to_the_calls_that_were_due_during_it() {
        let mut schedule = Schedule::new(Duration::from_millis(10));
        let charged = [1, 35, 1, 1, 1, 1]
            .map(|took| schedule.charge(Duration::from_millis(took)).as_millis());
        assert_eq!(charged, [1, 35, 26, 17, 8, 1]);
    }

    #[test]
    fn only_the_right_payload_under_the_right_id_passes() {
        let payloads = Rc::new(Payloads::new(Payload::Prose, None));
        let work = Rc::new(Work::Sample {
            results: Rc::clone(&payloads),
            size: 200,
            context: payloads,
            context_size: 0,
        });
        let mut reply = Vec::new();
        expect(&work, Era::Legacy, 7, &mut reply);
        let reply = String::from_utf8(reply).unwrap();
        let mut checker =
            Checker { work, era: Era::Legacy, expected: Vec::new(), scanner: Scanner::default() };
        let mut check = |reply: &str| checker.answered(reply.as_bytes(), 6).ok();

        assert_eq!(check(&reply), Some(Some(7)));
        assert_eq!(check(&reply.replace("}]", r#"}],"isError":false"#)), Some(Some(7)));
        assert_eq!(
            check(r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#),
            Some(None)
        );
        assert_eq!(check(&reply.replace(r#""id":7"#, r#""id":6"#)), None);
        assert_eq!(check(&reply.replacen("e ", "a ", 1)), None);
        assert_eq!(check(&reply.replace("}]", r#"}],"isError":true"#)), None);
        assert_eq!(
            check(r#"{"jsonrpc":"2.0","id":6,"error":{"code":-31001,"message":"no"}}"#),
            None
        );
    }
}
