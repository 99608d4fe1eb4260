//! One YAML file, within its limits and with its lines.

mod outline;
mod wording;

use std::sync::Arc;

use serde::de::DeserializeOwned;

use self::outline::Outline;
use self::wording::reword;
use super::diagnostic::{Diagnostic, Origin};

/// The size of a policy or config file, as written and with its aliases expanded.
pub const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Source {
    /// A path, or `bundled:NAME`.
    pub name: Arc<str>,
    /// Without a byte-order mark, and with `\n` for line ends.
    pub text: Arc<str>,
    outline: Arc<Outline>,
}

impl Source {
    pub(crate) fn new(name: &str, text: &str) -> Result<Self, Diagnostic> {
        let source = Self::unread(name, text);
        if text.len() > MAX_FILE_BYTES {
            let message = format!("the file is larger than {MAX_FILE_BYTES} bytes");
            return Err(Diagnostic::new(
                source.line(0),
                message,
                "use globs and lists to shorten it",
            ));
        }
        // An editor empties a file as it saves it, and a reload must not take that for the new text.
        if source.text.trim().is_empty() {
            return Err(Diagnostic::new(
                source.line(0),
                "the file is empty",
                "for the defaults, write `{}`",
            ));
        }
        Ok(Self { outline: Arc::new(Outline::of(&source)?), ..source })
    }

    /// A source whose lines nobody will ask for.
    pub(super) fn unread(name: &str, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Self { name: name.into(), text: text.into(), outline: Arc::default() }
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        serde_yaml::from_str(&self.text).map_err(|error| self.explain(&error))
    }

    pub(crate) fn line(&self, line: usize) -> Origin {
        Origin { file: self.name.clone(), line }
    }

    pub(crate) fn origin_of(&self, keys: &[&str]) -> Option<&Origin> {
        let outline =
            keys.iter().try_fold(&*self.outline, |parent, key| parent.children.get(*key))?;
        Some(&outline.origin)
    }

    /// The line of a key, or of the alias that brought it in.
    pub(crate) fn near(&self, keys: &[&str]) -> Origin {
        let found = (1..=keys.len()).rev().find_map(|length| self.origin_of(keys.get(..length)?));
        found.cloned().unwrap_or_else(|| self.line(1))
    }

    fn explain(&self, error: &serde_yaml::Error) -> Diagnostic {
        let origin = self.line(error.location().map_or(1, |location| location.line()));
        let text = error.to_string();
        reword(text.rsplit_once(" at line ").map_or(&text, |(text, _)| text)).at(origin)
    }
}

/// Leaves the text out, since a config may hold secrets.
impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
