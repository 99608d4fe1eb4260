//! The stdio transport: one message a line, read and written in batches.

mod reader;
mod slack;
mod writer;

pub use self::reader::{END_BYTES, Line, LineReader};
pub use self::writer::LineWriter;
