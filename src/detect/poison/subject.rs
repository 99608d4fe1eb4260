//! Whose text is being read, which decides what counts as reaching beyond it.

use hashbrown::HashSet;

use super::sense::Sense;
use super::shape;
use crate::frame::Json;

/// The names of a catalog's tools. With them a plain word such as `search` is recognised as a tool.
#[derive(Clone, Debug, Default)]
pub struct Siblings(HashSet<Box<str>>);

impl<'a> FromIterator<&'a str> for Siblings {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        Self(names.into_iter().map(Box::from).collect())
    }
}

/// Names past this length are cut before they are compared word by word.
const LONGEST_NAME: usize = 128;

#[derive(Default)]
pub struct Subject<'a> {
    name: &'a str,
    /// The keys and the allowed values of the tool's schemas.
    vocabulary: HashSet<&'a str>,
    /// `None` for a server's own text: directing the use of its tools is what that is for.
    siblings: Option<&'a Siblings>,
}

impl<'a> Subject<'a> {
    pub fn server() -> Self {
        Self::default()
    }

    pub fn tool(definition: Json<'a>, siblings: &'a Siblings) -> Self {
        let name = definition.get("name").and_then(|name| name.as_str()).unwrap_or_default();
        let name = name.get(..name.floor_char_boundary(LONGEST_NAME)).unwrap_or_default();
        let mut subject = Self { name, vocabulary: HashSet::new(), siblings: Some(siblings) };
        if let Some(schema) = definition.get("inputSchema") {
            subject.learn(schema);
        }
        subject
    }

    fn learn(&mut self, schema: Json<'a>) {
        for (key, value) in schema.members() {
            match key {
                "properties" => self.vocabulary.extend(value.members().map(|(name, _)| name)),
                "enum" => self.vocabulary.extend(value.items().filter_map(|item| item.as_str())),
                _ => {}
            }
            self.learn(value);
        }
        schema.items().for_each(|item| self.learn(item));
    }

    pub fn is_tool(&self) -> bool {
        self.siblings.is_some()
    }

    /// Which of its own things `name` is, if any.
    pub fn owns(&self, name: &str) -> Sense {
        // Aggregators prefix names, and leave the descriptions as they were.
        let unprefixed = self
            .name
            .strip_suffix(name)
            .is_some_and(|prefix| prefix.ends_with(['.', '/']) || prefix.ends_with("__"));
        let same_words = || {
            shape::parts(name)
                .map(str::to_ascii_lowercase)
                .eq(shape::parts(self.name).map(str::to_ascii_lowercase))
        };
        if unprefixed || same_words() {
            Sense::OWN_TOOL
        } else if self.vocabulary.contains(name) {
            Sense::OWN_PARAMETER
        } else {
            Sense::empty()
        }
    }

    pub fn has_sibling(&self, name: &str) -> bool {
        self.siblings.is_some_and(|siblings| siblings.0.contains(name))
    }

    /// Whether the tool's name has a word, other than a verb, that also occurs in `text`.
    pub fn is_named_for(&self, text: &str) -> bool {
        let stem = |word: &'_ str| word.trim_end_matches('s').to_ascii_lowercase();
        let topics = shape::parts(self.name)
            .filter(|word| word.len() > 2 && !shape::of_word(word).intersects(Sense::VERB));
        topics.map(stem).any(|topic| shape::parts(text).any(|word| stem(word) == topic))
    }
}
