//! Which of a schema's patterns are compiled. A server chooses them, and compiling holds up the worker.

use jsonschema::PatternOptions;
use serde_json::json;

use super::tape::Tape;

/// The compiled size of one pattern, which bounds what it costs for each byte of a value.
pub(super) const MAX_BYTES: usize = 256 << 10;
/// A pattern that compiles to more than this takes milliseconds.
const SMALL_BYTES: usize = 32 << 10;
const MAX_LARGE: usize = 16;
/// Of all the patterns of one schema.
const MAX_WEIGHT: usize = 256;

#[derive(Default)]
pub(super) struct Patterns {
    /// The weight of those that were admitted.
    pub(super) admitted: usize,
    /// How many are left to the server.
    pub(super) skipped: usize,
    tried: usize,
    tried_large: usize,
}

impl Patterns {
    pub(super) fn admit(&mut self, pattern: &str) -> bool {
        self.tried += weight(pattern);
        let is_usable = self.tried <= MAX_WEIGHT
            && (compiles(pattern, SMALL_BYTES) || {
                self.tried_large += 1;
                self.tried_large <= MAX_LARGE && compiles(pattern, MAX_BYTES)
            });
        match is_usable {
            true => self.admitted += weight(pattern),
            false => self.skipped += 1,
        }
        is_usable
    }
}

/// A long pattern counts as several.
pub(super) fn weight(pattern: &str) -> usize {
    1 + pattern.len() / 64
}

/// The engine runs in linear time, so it also fails on look-around and back-references.
fn compiles(pattern: &str, max_bytes: usize) -> bool {
    let options = PatternOptions::regex().size_limit(max_bytes);
    let builder = jsonschema::options_for::<Tape>().offline().with_pattern_options(options);
    builder.build(&json!({ "pattern": pattern })).is_ok()
}
