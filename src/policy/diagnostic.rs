//! Places in a file, and what is wrong there.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A line of a policy or config file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// A path, or `bundled:NAME`.
    pub file: Arc<str>,
    /// From 1. It is 0 for the file as a whole.
    pub line: usize,
}

impl Origin {
    pub(super) const BUNDLED: &str = "bundled:";

    /// Whether the line is compiled in, rather than written by the operator.
    pub fn is_bundled(&self) -> bool {
        self.file.starts_with(Self::BUNDLED)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    #[serde(flatten)]
    pub origin: Origin,
    pub message: String,
    pub suggestion: String,
}

impl Diagnostic {
    pub fn new(origin: Origin, message: impl Into<String>, suggestion: impl Into<String>) -> Self {
        Self { origin, message: message.into(), suggestion: suggestion.into() }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}\n  help: {}", self.origin, self.message, self.suggestion)
    }
}

/// Why a file did not load. There is at least one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    pub(crate) fn check(errors: Vec<Diagnostic>) -> Result<(), Self> {
        if errors.is_empty() { Ok(()) } else { Err(Self(errors)) }
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

/// A value that was turned down while its file was being parsed. It travels through serde as
/// text, and gets its line on the way.
#[derive(Debug, thiserror::Error)]
#[error("{message}{}{suggestion}", Self::SEPARATOR)]
pub struct Invalid {
    message: String,
    suggestion: String,
}

impl Invalid {
    pub(super) const SEPARATOR: &str = "; help: ";

    pub(crate) fn new(message: impl Into<String>, suggestion: impl Into<String>) -> Self {
        Self { message: message.into(), suggestion: suggestion.into() }
    }

    pub(crate) fn at(self, origin: Origin) -> Diagnostic {
        Diagnostic::new(origin, self.message, self.suggestion)
    }
}

/// The choice that `word` is most likely a misspelling of.
pub(crate) fn closest<'a>(
    word: &str,
    choices: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored =
        choices.into_iter().map(|it| (strsim::jaro_winkler(&word, &it.to_lowercase()), it));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, it)| it)
}

pub(crate) fn suggest(word: &str, choices: &[&str]) -> String {
    match closest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None => format!("use one of: {}", choices.join(", ")),
    }
}
