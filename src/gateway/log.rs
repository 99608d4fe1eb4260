//! The gateway's stderr. It is written from a thread of its own, since many clients never read it.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

/// Lines that do not fit while stderr is blocked are dropped.
const QUEUED_LINES: usize = 1024;
const FLUSH_PATIENCE: Duration = Duration::from_millis(250);

enum Item {
    Text(Vec<u8>),
    Flush(SyncSender<()>),
}

static STYLE: OnceLock<Style> = OnceLock::new();
static QUEUE: OnceLock<SyncSender<Item>> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Style {
    Text,
    /// One object on each line
    Json,
}

/// Sends the process's logs to stderr until the result is dropped.
pub fn start(style: Style) -> Flusher {
    let logs = tracing_subscriber::fmt().with_writer(|| Queue).with_target(false);
    // It fails only if an embedding program has set up its own.
    let _ = match STYLE.get_or_init(|| style) {
        Style::Text => logs.without_time().try_init(),
        Style::Json => logs.json().flatten_event(true).try_init(),
    };
    Flusher
}

/// Passes on a masked and printable line with nothing added, if the log is plain text.
pub(super) fn pass_through(line: &str) -> bool {
    STYLE.get() == Some(&Style::Text) && Queue.write(format!("{line}\n").as_bytes()).is_ok()
}

#[must_use]
pub struct Flusher;

impl Drop for Flusher {
    fn drop(&mut self) {
        let (done, flushed) = mpsc::sync_channel(1);
        if QUEUE.get().is_some_and(|queue| queue.try_send(Item::Flush(done)).is_ok()) {
            let _ = flushed.recv_timeout(FLUSH_PATIENCE);
        }
    }
}

struct Queue;

impl Write for Queue {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let _ = QUEUE.get_or_init(start_thread).try_send(Item::Text(text.to_vec()));
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn start_thread() -> SyncSender<Item> {
    let (queue, items) = mpsc::sync_channel(QUEUED_LINES);
    let _ = std::thread::Builder::new().name("ravelin-log".into()).spawn(move || {
        for item in items {
            match item {
                Item::Text(text) => _ = io::stderr().write_all(&text),
                Item::Flush(done) => _ = done.send(()),
            }
        }
    });
    queue
}
