//! A catalog that was saved to a file, in any of the shapes in which people save one.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Offer, Reply};
use crate::engine::Server;
use crate::frame::{OwnedFrame, ScanError, Surrogates};
use crate::mcp::{Id, Method, compose};

const LISTS: [Method; 4] =
    [Method::ListTools, Method::ListPrompts, Method::ListResources, Method::ListTemplates];

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it is not a list of tools in plain JSON, without comments or trailing commas: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("{0}")]
    Refused(#[from] ScanError),
    #[error("expected an array of definitions, an object with `tools`, or a `tools/list` reply")]
    NoCatalog,
}

/// One JSON value of the file. Several may follow each other, as the pages of a listing do.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    input_schema: Option<&'a RawValue>,
    /// Marks the reply to `initialize`.
    capabilities: Option<&'a RawValue>,
    instructions: Option<&'a RawValue>,
    tools: Option<Vec<&'a RawValue>>,
    prompts: Option<Vec<&'a RawValue>>,
    resources: Option<Vec<&'a RawValue>>,
    resource_templates: Option<Vec<&'a RawValue>>,
}

#[derive(Default)]
struct Contents<'a> {
    instructions: Option<&'a RawValue>,
    /// In the order of [`LISTS`].
    lists: [Option<Vec<&'a RawValue>>; 4],
}

impl Offer {
    pub fn parse(server: Server, text: &str) -> Result<Self, FileError> {
        let text = text.trim_start_matches('\u{feff}');
        let mut contents = Contents::default();
        for value in serde_json::Deserializer::from_str(text).into_iter() {
            contents.add(value?, 0)?;
        }
        let replies = contents.into_replies(text)?;
        if replies.is_empty() { Err(FileError::NoCatalog) } else { Ok(Self { server, replies }) }
    }
}

impl<'a> Contents<'a> {
    /// `depth` counts the arrays and replies around `value`.
    fn add(&mut self, value: &'a RawValue, depth: usize) -> Result<(), FileError> {
        let [tools, ..] = &mut self.lists;
        if value.get().starts_with('[') && depth == 0 {
            tools.get_or_insert_default();
            let items: Vec<&RawValue> = serde_json::from_str(value.get())?;
            return items.into_iter().try_for_each(|item| self.add(item, depth + 1));
        }
        if !value.get().starts_with('{') || depth > 2 {
            return Err(FileError::NoCatalog);
        }
        let document: Document = serde_json::from_str(value.get())?;
        let lists =
            [document.tools, document.prompts, document.resources, document.resource_templates];
        let has_lists = lists.iter().any(Option::is_some);
        // An unknown member must not make a tool pass for a page.
        if document.name.is_some() && (depth > 0 || !has_lists || document.input_schema.is_some()) {
            tools.get_or_insert_default().push(value);
            return Ok(());
        }
        for (all, page) in self.lists.iter_mut().zip(lists) {
            if let Some(page) = page {
                all.get_or_insert_default().extend(page);
            }
        }
        self.instructions = document.instructions.or(self.instructions);
        match document.result {
            Some(result) => self.add(result, depth + 1),
            None if has_lists
                || document.instructions.is_some()
                || document.capabilities.is_some() =>
            {
                Ok(())
            }
            None => Err(FileError::NoCatalog),
        }
    }

    /// Each list as one page.
    fn into_replies(self, text: &str) -> Result<Vec<Reply>, ScanError> {
        let breaks: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let line = |value: &&RawValue| {
            breaks.partition_point(|&at| at < value.get().as_ptr().addr() - text.as_ptr().addr())
                + 1
        };
        let reply = |method, result: String, values: &[&RawValue]| {
            let frame =
                OwnedFrame::scan(compose::result(&Id::number(1), result), Surrogates::Replace)?;
            Ok(Reply { method, frame, lines: values.iter().map(line).collect() })
        };
        let greeting = self.instructions.map(|text| {
            reply(Method::Initialize, format!(r#"{{"instructions":{text}}}"#), &[text])
        });
        let pages = LISTS.into_iter().zip(&self.lists).filter_map(|(method, entries)| {
            let entries = entries.as_ref()?;
            let joined = entries.iter().map(|entry| entry.get()).collect::<Vec<_>>().join(",");
            Some(reply(method, format!(r#"{{"{}":[{joined}]}}"#, method.list_member()?), entries))
        });
        greeting.into_iter().chain(pages).collect()
    }
}
