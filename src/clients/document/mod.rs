//! A config file that can be edited without disturbing its comments, order or line ends.

mod json;
mod toml;

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::ClientError;

pub(super) struct Document {
    path: PathBuf,
    has_mark: bool,
    tree: Box<dyn Tree>,
}

/// A change to one member of an object.
#[derive(Clone, Debug)]
pub(super) enum Edit {
    Set(Value),
    /// The member keeps its place, value and comments.
    Rename(String),
    Remove,
    /// Replaces a range of an array's items.
    Splice(Range<usize>, Vec<Value>),
}

trait Tree {
    fn value(&self) -> Value;

    fn text(&self) -> String;

    /// `None` if `parents` leads to no object, or the member is not what the edit needs.
    fn edit(&mut self, parents: &[String], key: &str, edit: Edit) -> Option<()>;
}

impl Document {
    /// TOML if the file's name says so, else JSON with comments.
    pub fn parse(path: &Path, text: &str) -> Result<Self, ClientError> {
        let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let (syntax, tree) = match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("toml") => {
                ("TOML", toml::parse(body))
            }
            _ => ("JSON", json::parse(body)),
        };
        let tree =
            tree.map_err(|cause| ClientError::Syntax { path: path.to_owned(), syntax, cause })?;
        Ok(Self { path: path.to_owned(), has_mark: body.len() < text.len(), tree })
    }

    pub fn value(&self) -> Value {
        self.tree.value()
    }

    /// The edited text, once it has been seen to read back as what the edits made.
    pub fn text(&self) -> Result<String, ClientError> {
        let text =
            format!("{}{}", if self.has_mark { BYTE_ORDER_MARK } else { "" }, self.tree.text());
        let reads_back =
            Self::parse(&self.path, &text).is_ok_and(|again| again.value() == self.value());
        if reads_back { Ok(text) } else { Err(ClientError::Uneditable(self.path.clone())) }
    }

    pub fn edit(&mut self, parents: &[String], key: &str, edit: Edit) -> Result<(), ClientError> {
        self.tree.edit(parents, key, edit).ok_or_else(|| ClientError::Uneditable(self.path.clone()))
    }

    /// Puts another member in the place of `key`, which keeps the comments around it.
    pub fn replace(
        &mut self,
        parents: &[String],
        key: &str,
        new_key: &str,
        value: Value,
    ) -> Result<(), ClientError> {
        self.edit(parents, key, Edit::Rename(new_key.to_owned()))?;
        self.edit(parents, new_key, Edit::Set(value))
    }
}

const BYTE_ORDER_MARK: &str = "\u{feff}";
