//! TOML, as Codex keeps it.

use serde_json::Value;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Key, RawString, TableLike};

use super::{Edit, Tree};

struct Toml {
    document: DocumentMut,
    /// The library writes line feeds whatever it read.
    crlf: bool,
}

pub(super) fn parse(text: &str) -> Result<Box<dyn Tree>, String> {
    // The library's own message quotes the line, which may hold a secret.
    let document = text.parse().map_err(|cause: toml_edit::TomlError| {
        let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("{} on line {}", cause.message().trim_end(), before.matches('\n').count() + 1)
    })?;
    Ok(Box::new(Toml { document, crlf: text.contains("\r\n") }))
}

impl Tree for Toml {
    fn value(&self) -> Value {
        item_to_json(self.document.as_item())
    }

    fn text(&self) -> String {
        let text = self.document.to_string();
        if self.crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
    }

    fn edit(&mut self, parents: &[String], key: &str, edit: Edit) -> Option<()> {
        let root: &mut dyn TableLike = self.document.as_table_mut();
        let table =
            parents.iter().try_fold(root, |table, key| table.get_mut(key)?.as_table_like_mut())?;
        match edit {
            Edit::Set(value) => match table.get_mut(key).and_then(Item::as_value_mut) {
                Some(old) => {
                    let decor = old.decor().clone();
                    *old = from_json(value)?;
                    *old.decor_mut() = decor;
                }
                None => drop(table.insert(key, Item::Value(from_json(value)?))),
            },
            Edit::Rename(name) => rename(table, key, &name)?,
            Edit::Remove => drop(table.remove(key)?),
            Edit::Splice(range, items) => {
                let array =
                    table.get_mut(key)?.as_array_mut().filter(|array| range.end <= array.len())?;
                range.clone().for_each(|_| drop(array.remove(range.start)));
                for (index, item) in (range.start..).zip(items) {
                    array.insert(index, from_json(item)?);
                }
                respace(array);
            }
        }
        Some(())
    }
}

/// An item keeps the space before it, though it may have become the first or ceased to be.
fn respace(array: &mut Array) {
    for (index, item) in array.iter_mut().enumerate() {
        if matches!(item.decor().prefix().and_then(RawString::as_str), Some("" | " ")) {
            item.decor_mut().set_prefix(if index == 0 { "" } else { " " });
        }
    }
}

/// A table can only be added to at its end, so all its members are taken out and put back in order.
fn rename(table: &mut dyn TableLike, from: &str, to: &str) -> Option<()> {
    table.get(from)?;
    let keys: Vec<Key> = table.iter().filter_map(|(name, _)| table.key(name).cloned()).collect();
    for key in keys {
        let item = table.remove(key.get())?;
        let key = if key.get() == from {
            Key::new(to).with_leaf_decor(key.leaf_decor().clone())
        } else {
            key
        };
        table.entry_format(&key).or_insert(item);
    }
    Some(())
}

fn item_to_json(item: &Item) -> Value {
    match (item.as_table_like(), item.as_value()) {
        (Some(table), _) => table.iter().map(|(key, item)| (key, item_to_json(item))).collect(),
        (None, Some(toml_edit::Value::Array(items))) => {
            items.iter().map(|item| item_to_json(&Item::Value(item.clone()))).collect()
        }
        _ => item
            .as_str()
            .map(Value::from)
            .or(item.as_bool().map(Value::from))
            .or(item.as_integer().map(Value::from))
            .unwrap_or_default(),
    }
}

/// Only text, and arrays and tables of it, are ever written.
fn from_json(value: Value) -> Option<toml_edit::Value> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Array(items) => items.into_iter().map(from_json).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(key, value)| Some((key, from_json(value)?)))
            .collect::<Option<InlineTable>>()
            .map(Into::into),
        _ => None,
    }
}
