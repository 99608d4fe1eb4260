//! A session's recent events, for a client that comes back with `Last-Event-ID`.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::transport::http::sse;

/// What one session keeps. The oldest events go first.
const MAX_BYTES: usize = 1 << 20;
const MAX_EVENTS: usize = 1024;
const MAX_AGE_S: u32 = 120;

/// Unique in its session. It names its stream, since only that stream is replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventId {
    pub stream: u64,
    pub number: u64,
}

/// One message, written as an event.
pub(super) struct Event {
    pub id: EventId,
    pub bytes: Bytes,
    /// The response, which ends its stream.
    pub is_last: bool,
    pub was_sent: bool,
}

#[derive(Default)]
pub(super) struct History {
    /// Each with the time at which it was kept.
    events: VecDeque<(u32, Event)>,
    bytes: usize,
    now_s: u32,
}

impl EventId {
    pub fn parse(text: &str) -> Option<Self> {
        let (stream, number) = text.split_once('-')?;
        Some(Self { stream: stream.parse().ok()?, number: number.parse().ok()? })
    }
}

impl std::fmt::Display for EventId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.stream, self.number)
    }
}

impl Event {
    /// The id is written only if the stream can be resumed.
    pub fn new(id: EventId, resumable: bool, message: &[u8], is_last: bool) -> Self {
        let mut bytes = Vec::new();
        sse::write_event(
            &mut bytes,
            "message",
            resumable.then(|| id.to_string()).as_deref(),
            message,
        );
        Self { id, bytes: bytes.into(), is_last, was_sent: false }
    }
}

impl History {
    pub fn keep(&mut self, event: Event) {
        // However large, the newest event stays if the client has never had a chance at it.
        let spared = usize::from(!event.was_sent);
        self.bytes += event.bytes.len();
        self.events.push_back((self.now_s, event));
        while self.events.len() > spared
            && (self.bytes > MAX_BYTES || self.events.len() > MAX_EVENTS)
        {
            self.drop_oldest();
        }
    }

    /// Removes the `wanted` events, to be sent again.
    pub fn take(&mut self, wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
        let (taken, kept): (VecDeque<_>, _) =
            self.events.drain(..).partition(|(_, event)| wanted(event));
        self.events = kept;
        self.bytes -= taken.iter().map(|(_, event)| event.bytes.len()).sum::<usize>();
        taken.into_iter().map(|(_, event)| event).collect()
    }

    /// Called each second.
    pub fn tick(&mut self) {
        self.now_s += 1;
        while self.events.front().is_some_and(|(kept_at, _)| self.now_s - kept_at > MAX_AGE_S) {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) {
        self.bytes -= self.events.pop_front().map_or(0, |(_, event)| event.bytes.len());
    }
}
