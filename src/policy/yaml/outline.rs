//! The line of each key.
//!
//! serde_yaml makes the values but keeps no positions, so a first pass over the parser's events
//! notes them. That pass also refuses oversized and ambiguous files before anything is expanded.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScanError};

use super::wording::SYNTAX;
use super::{MAX_FILE_BYTES, Source};
use crate::policy::{Diagnostic, Origin};

const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub struct Outline {
    pub origin: Origin,
    /// By key, or by position in a list.
    pub children: HashMap<String, Outline>,
}

impl Outline {
    pub fn of(source: &Source) -> Result<Self, Diagnostic> {
        let events = Parser::new_from_str(&source.text);
        Reader { source, events, anchors: HashMap::new(), expanded: 0 }.document()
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
