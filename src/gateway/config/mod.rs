//! The config of many servers.

mod files;

pub use self::files::{load_policy, read_text};
