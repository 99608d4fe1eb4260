//! One YAML file: its limits, the line of each key, and serde's errors in the author's words.
//!
//! serde_yaml makes the values but keeps no positions, so a first pass over the parser's events
//! notes them. That pass also refuses oversized and ambiguous files before anything is expanded.

use std::collections::HashMap;
use std::sync::Arc;

use saphyr_parser::{Event, Parser, ScanError};
use serde::de::DeserializeOwned;

use super::diagnostic::{Diagnostic, Invalid, Origin, suggest};

/// The size of a policy or config file, as written and with its aliases expanded.
pub const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;

#[derive(Clone)]
pub struct Source {
    /// A path, or `bundled:NAME`.
    pub name: Arc<str>,
    /// Without a byte-order mark, and with `\n` for line ends.
    pub text: Arc<str>,
    outline: Arc<Outline>,
}

#[derive(Default)]
struct Outline {
    origin: Origin,
    /// By key, or by position in a list.
    children: HashMap<String, Outline>,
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
        let events = Parser::new_from_str(&source.text);
        let reader = Reader { source: &source, events, anchors: HashMap::new(), expanded: 0 };
        let outline = Arc::new(reader.document()?);
        Ok(Self { outline, ..source })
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

/// Takes serde's `PATH: PROBLEM, expected WHAT` apart.
fn reword(text: &str) -> Invalid {
    let quotes_value = text.contains("invalid type: ") || text.contains("invalid value: ");
    if !quotes_value && let Some((message, suggestion)) = text.rsplit_once(Invalid::SEPARATOR) {
        return Invalid::new(message, suggestion);
    }
    let (problem, expected) = text.rsplit_once(", expected ").unwrap_or((text, ""));
    let first_quoted = problem.split('`').nth(1).unwrap_or_default();
    let choices: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    if problem.contains("unknown field `") || problem.contains("unknown variant `") {
        let message = problem
            .replace("unknown field", "unknown key")
            .replace("unknown variant", "unknown value");
        Invalid::new(message, suggest(first_quoted, &choices))
    } else if problem.contains("missing field `") {
        Invalid::new(
            problem.replace("missing field", "missing key"),
            format!("add `{first_quoted}`"),
        )
    } else if let Some((path, found)) = problem.split_once("invalid ") {
        // The value itself is left out: it may be a secret in the wrong place.
        let found = found.split(['"', '`']).next().unwrap_or_default().trim_end();
        let found = found.replace("sequence", "list").replace("unit value", "nothing");
        Invalid::new(format!("{path}wrong {found}"), format!("write {}", plain_type(expected)))
    } else {
        Invalid::new(text, SYNTAX)
    }
}

fn plain_type(expected: &str) -> &str {
    match expected {
        "u16" => "a whole number up to 65535",
        "u32" | "u64" | "usize" => "a whole number that is not negative",
        "f64" => "a number",
        "a boolean" => "true or false",
        "struct Switch" => "`{ enabled: false }` to turn a rule off",
        "a sequence" => "a list, such as [a, b]",
        _ if expected.starts_with("a nonzero") => "a whole number above zero",
        _ if expected.starts_with("struct ") || expected == "a map" => {
            "a mapping, such as { key: value }"
        }
        _ if expected.contains("YAML tag") => "a single word",
        _ => expected,
    }
}

struct Reader<'a> {
    source: &'a Source,
    events: Parser<'a, saphyr_parser::StrInput<'a>>,
    /// The expanded size of each anchored value.
    anchors: HashMap<usize, usize>,
    expanded: usize,
}

impl<'a> Reader<'a> {
    fn document(mut self) -> Result<Outline, Diagnostic> {
        let mut root = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(root.unwrap_or_default()),
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (_, origin) if root.is_some() => {
                    let suggestion = "keep one document in a file, and remove the `---`";
                    return Err(Diagnostic::new(origin, "a second YAML document", suggestion));
                }
                (event, origin) => root = Some(self.value(event, origin, 0)?),
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Origin), Diagnostic> {
        let broken = |error: ScanError| {
            let message = format!("not valid YAML: {}", error.info());
            Diagnostic::new(self.source.line(error.marker().line()), message, SYNTAX)
        };
        let event = self.events.next_event().transpose().map_err(broken)?;
        let (event, line) =
            event.map_or((Event::StreamEnd, 0), |(event, span)| (event, span.start.line()));
        Ok((event, self.source.line(line)))
    }

    fn value(
        &mut self,
        event: Event<'a>,
        origin: Origin,
        depth: usize,
    ) -> Result<Outline, Diagnostic> {
        if depth > MAX_DEPTH {
            let message = format!("nested more than {MAX_DEPTH} levels deep");
            return Err(Diagnostic::new(origin, message, "flatten the value"));
        }
        let before = self.expanded;
        let (anchor, size, children) = match event {
            Event::Scalar(text, _, anchor, _) => (anchor, text.len().max(1), HashMap::new()),
            Event::SequenceStart(anchor, _) => (anchor, 1, self.items(depth)?),
            Event::MappingStart(anchor, _) => (anchor, 1, self.members(depth)?),
            // An alias inside its own anchor has no size yet, and would expand for ever.
            Event::Alias(anchor) => {
                (0, *self.anchors.get(&anchor).unwrap_or(&MAX_FILE_BYTES), HashMap::new())
            }
            _ => return Err(Diagnostic::new(origin, "the file ends inside a value", SYNTAX)),
        };
        self.expanded += size;
        if self.expanded >= MAX_FILE_BYTES {
            let message = format!("aliases expand the file beyond {MAX_FILE_BYTES} bytes");
            return Err(Diagnostic::new(
                origin,
                message,
                "use fewer aliases, and none inside its own anchor",
            ));
        }
        self.anchors.insert(anchor, self.expanded - before);
        Ok(Outline { origin, children })
    }

    fn items(&mut self, depth: usize) -> Result<HashMap<String, Outline>, Diagnostic> {
        let mut items = HashMap::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(items),
                (event, origin) => {
                    items.insert(items.len().to_string(), self.value(event, origin, depth + 1)?)
                }
            };
        }
    }

    fn members(&mut self, depth: usize) -> Result<HashMap<String, Outline>, Diagnostic> {
        let mut members = HashMap::<String, Outline>::new();
        loop {
            let (key, origin) = match self.next()? {
                (Event::MappingEnd, _) => return Ok(members),
                (Event::Scalar(key, _, 0, _), origin) => (key.into_owned(), origin),
                (_, origin) => {
                    let suggestion = "put the key, or a value that starts with `{`, in quotes";
                    return Err(Diagnostic::new(origin, "a key must be plain text", suggestion));
                }
            };
            if let Some(first) = members.get(&key) {
                let suggestion = format!("merge it with the one on line {}", first.origin.line);
                return Err(Diagnostic::new(origin, format!("duplicate key `{key}`"), suggestion));
            }
            self.expanded += key.len();
            let (event, _) = self.next()?;
            members.insert(key, self.value(event, origin, depth + 1)?);
        }
    }
}

const SYNTAX: &str = "use plain spaces and no tabs, close every bracket, and quote text that starts with `*`, `@` or `{`";
