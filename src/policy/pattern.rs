//! Globs over names and values.

use std::str::FromStr;
use std::sync::OnceLock;

use globset::{Glob, GlobMatcher};

use super::values::{Invalid, List, from_text};

const MAX_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    text: String,
    /// The length of the plain text that it starts with.
    stem: usize,
    /// Absent for plain text. Compiling takes longer than loading a policy, so it waits for a use.
    glob: Option<(Glob, OnceLock<GlobMatcher>)>,
}

from_text!(Pattern, "string");

impl Pattern {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_literal(&self) -> bool {
        self.glob.is_none()
    }

    pub fn matches(&self, text: &str) -> bool {
        let (stem, rest) = self.text.split_at(self.stem);
        match &self.glob {
            None => self.text == text,
            Some(_) if !text.starts_with(stem) => false,
            Some(_) if rest == "*" => true,
            Some((glob, matcher)) => matcher.get_or_init(|| glob.compile_matcher()).is_match(text),
        }
    }

    /// Whether this is sure to match all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let (stem, rest) = self.text.split_at(self.stem);
        self.text == other.text
            || (rest == "*" && other.text.starts_with(stem))
            || (other.is_literal() && self.matches(&other.text))
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl FromStr for Pattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > MAX_BYTES {
            return Err(Invalid::new(
                format!("a glob is longer than {MAX_BYTES} bytes"),
                "use a list of globs",
            ));
        }
        let glob =
            text.contains(SPECIAL).then(|| Glob::new(text)).transpose().map_err(|error| {
                let message = format!("`{text}` is not a glob: {}", error.kind());
                Invalid::new(
                    message,
                    "put a backslash before a character that should stand for itself",
                )
            })?;
        let stem = text.find(SPECIAL).unwrap_or(text.len());
        Ok(Self { text: text.to_owned(), stem, glob: glob.map(|glob| (glob, OnceLock::new())) })
    }
}

/// Whether a key such as `server` admits `name`. A key that is left out admits any.
pub(super) fn admits(patterns: &Option<List<Pattern>>, name: &str) -> bool {
    patterns.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(name)))
}

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcuts_agree_with_the_compiled_glob() {
        let globs =
            ["*", "get_*", "a/*", "a/**", "a/**/b", "**/b", "a*b", "a?", "a{b,}", r"a\*", "é*"];
        let names =
            ["", "a", "a/", "a/b", "a/x/b", "ab", "a*", "b", "get_", "get_a\nb", "Get_a", "éa"];
        for (glob, name) in globs.iter().flat_map(|glob| names.map(|name| (glob, name))) {
            let compiled = Glob::new(glob).unwrap().compile_matcher().is_match(name);
            let pattern = glob.parse::<Pattern>().ok().unwrap();
            assert_eq!(pattern.matches(name), compiled, "{glob} on {name:?}");
        }
    }
}
