//! What the hub has for one client, from delivery until an HTTP response takes it.
//!
//! A POST is answered with plain JSON if its response is the first thing to come, and soon.
//! Otherwise it becomes an event stream.

mod history;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use hashbrown::HashMap;
use tokio::sync::Notify;

pub(super) use self::history::EventId;
use self::history::{Event, History};
use crate::gateway::{Delivery, Outlet, Status, Stream};
use crate::transport::http::sse;

/// With this much unsent, the client's own servers are not read.
const BACKLOG_BYTES: usize = 1 << 20;
/// A shared server is read regardless, so a stream this far behind is cut.
const MAX_UNSENT_BYTES: usize = 16 << 20;
/// A POST that has seen this many ticks becomes a stream, which can be kept alive and resumed.
const PATIENCE_S: u32 = 2;

const GENERAL: u64 = Stream::GENERAL.0;

pub(super) struct Mailbox(RefCell<State>);

#[derive(Default)]
struct State {
    streams: HashMap<u64, Outbox>,
    /// `None` in the modern era, which has no resumption.
    history: Option<History>,
    /// Numbers streams, readers and events alike.
    counter: u64,
    backlog: Rc<Backlog>,
    ended: bool,
}

#[derive(Default)]
struct Backlog {
    bytes: Cell<usize>,
    relieved: Notify,
}

#[derive(Default)]
struct Outbox {
    manner: Manner,
    /// `None` while a legacy client is disconnected.
    reader: Option<u64>,
    waker: Option<Waker>,
    /// Set once it is decided how the POST is answered.
    answer: Option<Answer>,
    unsent: VecDeque<Event>,
    unsent_bytes: usize,
    quiet_s: u32,
    keep_alive_due: bool,
    complete: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Manner {
    #[default]
    Call,
    /// Never a stream: other messages go to the session's own.
    JsonOnly,
    /// A stream that has no end of its own, so nobody waits for it.
    Standing,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Answer {
    Json(Status, Bytes),
    Accepted,
    Events,
    SessionEnded,
}

/// One HTTP response's claim on a stream. A later claim on the same stream ends it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub stream: u64,
    reader: u64,
}

impl Mailbox {
    pub fn new(resumable: bool) -> Self {
        let mut state = State { history: resumable.then(History::default), ..State::default() };
        if resumable {
            state.streams.insert(GENERAL, Outbox::streaming(Manner::Standing));
        }
        Self(RefCell::new(state))
    }

    /// A stream for one POST.
    pub fn open(&self, manner: Manner) -> Claim {
        let mut state = self.0.borrow_mut();
        let stream = state.next_number();
        state.streams.insert(stream, Outbox { manner, reader: Some(stream), ..Outbox::default() });
        Claim { stream, reader: stream }
    }

    /// For a GET: the stream of the event `after` from that point, or else the session's own.
    /// `None` if nothing of that stream is left or still to come.
    pub fn resume(&self, after: Option<EventId>) -> Option<Claim> {
        let state = &mut *self.0.borrow_mut();
        let stream = after.map_or(GENERAL, |id| id.stream);
        if state.streams.get(&stream).is_some_and(|outbox| outbox.answer != Some(Answer::Events)) {
            return None;
        }
        state.detach(stream);
        let missed =
            |event: &Event| after.map_or(!event.was_sent, |after| event.id.number > after.number);
        let events =
            state.history.as_mut()?.take(|event| event.id.stream == stream && missed(event));
        if events.last().is_some_and(|event| event.is_last) {
            state
                .streams
                .insert(stream, Outbox { complete: true, ..Outbox::streaming(Manner::Call) });
        }
        let reader = state.next_number();
        let outbox = state.streams.get_mut(&stream)?;
        outbox.reader = Some(reader);
        events.into_iter().for_each(|event| outbox.push(event, &state.backlog));
        Some(Claim { stream, reader })
    }

    pub fn poll_answer(&self, claim: Claim, cx: &mut Context<'_>) -> Poll<Answer> {
        let state = &mut *self.0.borrow_mut();
        // Only a stream can be cut or taken over.
        let Some(outbox) = claim.find(&mut state.streams) else {
            return Poll::Ready(Answer::Events);
        };
        match outbox.answer {
            Some(Answer::Events) => Poll::Ready(Answer::Events),
            None if !state.ended => outbox.wait(cx),
            _ => Poll::Ready(outbox.answer.take().unwrap_or(Answer::SessionEnded)),
        }
    }

    pub fn poll_event(&self, claim: Claim, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let state = &mut *self.0.borrow_mut();
        let Some(outbox) = claim.find(&mut state.streams) else { return Poll::Ready(None) };
        if let Some(event) = outbox.pop(&state.backlog) {
            let bytes = event.bytes.clone();
            if let Some(history) = &mut state.history {
                history.keep(Event { was_sent: true, ..event });
            }
            Poll::Ready(Some(bytes))
        } else if outbox.complete || state.ended {
            Poll::Ready(None)
        } else if std::mem::take(&mut outbox.keep_alive_due) {
            Poll::Ready(Some(Bytes::from_static(sse::COMMENT)))
        } else {
            outbox.wait(cx)
        }
    }

    /// The response is over. Returns whether the hub had finished with its stream.
    pub fn release(&self, claim: Claim) -> bool {
        let mut state = self.0.borrow_mut();
        let Some(complete) = claim.find(&mut state.streams).map(|outbox| outbox.complete) else {
            return false;
        };
        state.detach(claim.stream);
        complete
    }

    /// Called each second, in place of a timer for every request.
    pub fn tick(&self, keep_alive_s: u32) {
        let state = &mut *self.0.borrow_mut();
        state.history.iter_mut().for_each(History::tick);
        for outbox in state.streams.values_mut().filter(|outbox| outbox.manner != Manner::JsonOnly)
        {
            outbox.quiet_s += 1;
            match outbox.answer {
                None if outbox.quiet_s >= PATIENCE_S.min(keep_alive_s) => {
                    outbox.answer = Some(Answer::Events)
                }
                Some(Answer::Events) if outbox.quiet_s >= keep_alive_s => {
                    outbox.keep_alive_due = true
                }
                _ => continue,
            }
            outbox.wake();
        }
    }

    pub fn has_ended(&self) -> bool {
        self.0.borrow().ended
    }

    pub fn has_readers(&self) -> bool {
        self.0.borrow().streams.values().any(|outbox| outbox.reader.is_some())
    }

    /// The requests that are still to be answered.
    pub fn open_calls(&self) -> usize {
        self.0.borrow().streams.values().filter(|outbox| outbox.manner != Manner::Standing).count()
    }
}

impl Outlet for Mailbox {
    fn deliver(&self, Stream(stream): Stream, delivery: Delivery, bytes: &[u8]) {
        let mut state = self.0.borrow_mut();
        let outbox = state.streams.get_mut(&stream);
        let answer = match delivery {
            Delivery::Message => {
                // A server's request must reach the client somehow, or the server waits for ever.
                let has_own = outbox.is_some_and(|outbox| outbox.manner != Manner::JsonOnly);
                return state.send(if has_own { stream } else { GENERAL }, Some(bytes), false);
            }
            _ if stream == GENERAL => return,
            Delivery::Reply(_) if outbox.as_ref().is_some_and(|outbox| outbox.answer.is_some()) => {
                return state.send(stream, Some(bytes), true);
            }
            Delivery::Accepted if outbox.as_ref().is_some_and(|outbox| outbox.answer.is_some()) => {
                return state.send(stream, None, true);
            }
            Delivery::Reply(status) => Answer::Json(status, Bytes::copy_from_slice(bytes)),
            Delivery::Accepted => Answer::Accepted,
        };
        if let Some(outbox) = outbox {
            (outbox.answer, outbox.complete) = (Some(answer), true);
            outbox.wake();
        }
    }

    fn backlog(&self) -> Option<Pin<Box<dyn Future<Output = ()>>>> {
        let backlog = &self.0.borrow().backlog;
        let backlog = backlog.is_high().then(|| Rc::clone(backlog))?;
        Some(Box::pin(async move {
            while backlog.is_high() {
                backlog.relieved.notified().await;
            }
        }))
    }

    fn ended(&self) {
        let mut state = self.0.borrow_mut();
        state.ended = true;
        state.streams.values_mut().for_each(Outbox::wake);
    }
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn send(&mut self, stream: u64, message: Option<&[u8]>, is_last: bool) {
        let id = EventId { stream, number: self.next_number() };
        let Some(outbox) = self.streams.get_mut(&stream) else { return };
        let is_lost =
            outbox.reader.is_none() || (outbox.unsent_bytes > MAX_UNSENT_BYTES && !is_last);
        (outbox.answer, outbox.complete) = (Some(Answer::Events), is_last);
        if let Some(message) = message {
            outbox.push(Event::new(id, self.history.is_some(), message, is_last), &self.backlog);
        }
        outbox.wake();
        if is_lost {
            self.detach(stream);
        }
    }

    /// Parts a stream from its reader. It stays only if the client can come back for more.
    fn detach(&mut self, stream: u64) {
        let Some(outbox) = self.streams.get_mut(&stream) else { return };
        outbox.reader = None;
        outbox.wake();
        while let Some(event) = outbox.pop(&self.backlog) {
            if let Some(history) = &mut self.history {
                history.keep(event);
            }
        }
        if outbox.complete || outbox.answer != Some(Answer::Events) || self.history.is_none() {
            self.streams.remove(&stream);
        }
    }
}

impl Claim {
    fn find(self, streams: &mut HashMap<u64, Outbox>) -> Option<&mut Outbox> {
        streams.get_mut(&self.stream).filter(|outbox| outbox.reader == Some(self.reader))
    }
}

impl Outbox {
    fn streaming(manner: Manner) -> Self {
        Self { manner, answer: Some(Answer::Events), ..Self::default() }
    }

    fn push(&mut self, event: Event, backlog: &Backlog) {
        self.unsent_bytes += event.bytes.len();
        backlog.bytes.update(|bytes| bytes + event.bytes.len());
        self.unsent.push_back(event);
    }

    fn pop(&mut self, backlog: &Backlog) -> Option<Event> {
        let event = self.unsent.pop_front()?;
        self.unsent_bytes -= event.bytes.len();
        let was_high = backlog.is_high();
        backlog.bytes.update(|bytes| bytes - event.bytes.len());
        if was_high && !backlog.is_high() {
            backlog.relieved.notify_waiters();
        }
        Some(event)
    }

    fn wait<T>(&mut self, cx: &Context<'_>) -> Poll<T> {
        self.waker.get_or_insert_with(|| cx.waker().clone());
        Poll::Pending
    }

    fn wake(&mut self) {
        self.quiet_s = 0;
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

impl Backlog {
    fn is_high(&self) -> bool {
        self.bytes.get() > BACKLOG_BYTES
    }
}
