//! The values that the client has used of its own accord.

use memchr::memmem;

use crate::frame::Json;

/// The client's recent arguments, as plain text. Every call adds to it and few results ask, so
/// adding is a copy and the searching is left to the asker.
#[derive(Default)]
pub struct OwnValues {
    recent: Vec<u8>,
    older: Vec<u8>,
}

impl OwnValues {
    pub fn remember(&mut self, arguments: Json<'_>) {
        let values = arguments.strings().filter(|(node, _)| !node.is_key());
        for (_, value) in values.take(VALUES_PER_CALL) {
            if self.recent.len() + MAX_VALUE >= GENERATION {
                std::mem::swap(&mut self.recent, &mut self.older);
                self.recent.clear();
            }
            self.recent.reserve_exact(GENERATION - self.recent.len());
            self.recent
                .extend(value.as_bytes().iter().take(MAX_VALUE - 1).map(u8::to_ascii_lowercase));
            self.recent.push(b'\n');
        }
    }

    /// Whether the client has used `value`, which is in lower case, as a whole: having written to
    /// `joann@example.com` does not make `ann@example.com` its own.
    pub fn contains(&self, value: &str) -> bool {
        let continues = |byte: Option<&u8>| {
            byte.is_some_and(|b| b.is_ascii_alphanumeric() || b"-_@".contains(b))
        };
        [&self.recent, &self.older].into_iter().any(|used| {
            memmem::find_iter(used, value).any(|start| {
                let (before, end) = (used.get(..start).unwrap_or_default(), start + value.len());
                let dotted_before = before.ends_with(b".") && !before.ends_with(b"www.");
                let dotted_after = used.get(end) == Some(&b'.') && continues(used.get(end + 1));
                !(continues(before.last())
                    || continues(used.get(end))
                    || dotted_before
                    || dotted_after)
            })
        })
    }
}

/// Between one and two generations of arguments are remembered.
const GENERATION: usize = 16 * 1024;
const MAX_VALUE: usize = 512;
const VALUES_PER_CALL: usize = 32;
