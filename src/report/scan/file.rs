//! A catalog that was saved to a file, in any of the shapes in which people save one.

use std::io::Read;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Offer, Reply};
use crate::engine::Server;
use crate::frame::{OwnedFrame, ScanError, Surrogates};
use crate::mcp::{Id, Method, compose};

const FILE_MIB: u64 = 64;
const LISTS: [Method; 4] =
    [Method::ListTools, Method::ListPrompts, Method::ListResources, Method::ListTemplates];

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{0}")]
    Unreadable(#[from] std::io::Error),
    #[error("it is larger than {FILE_MIB} MiB")]
    TooLarge,
    #[error("it is not a list of tools in JSON: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("{0}")]
    Refused(#[from] ScanError),
    #[error(
        "it holds no tools; expected an array of definitions, an object with `tools`, or a `tools/list` reply"
    )]
    NoCatalog,
}

/// One JSON value of the file. Several may follow each other, as the pages of a listing do.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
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
    pub fn read(server: Server, file: impl Read) -> Result<Self, FileError> {
        let mut text = String::new();
        if file.take(FILE_MIB << 20).read_to_string(&mut text)? as u64 == FILE_MIB << 20 {
            return Err(FileError::TooLarge);
        }
        let text = text.trim_start_matches('\u{feff}');
        let mut contents = Contents::default();
        for value in serde_json::Deserializer::from_str(text).into_iter() {
            contents.add(value?, true)?;
        }
        let replies = contents.into_replies(text)?;
        if replies.is_empty() { Err(FileError::NoCatalog) } else { Ok(Self { server, replies }) }
    }
}

impl<'a> Contents<'a> {
    fn add(&mut self, value: &'a RawValue, may_be_reply: bool) -> Result<(), FileError> {
        if value.get().starts_with('[') {
            return self.add_items(serde_json::from_str(value.get())?);
        }
        let Document { result, name, instructions, tools, prompts, resources, resource_templates } =
            serde_json::from_str(value.get())?;
        let lists = [tools, prompts, resources, resource_templates];
        let is_lone_tool = name.is_some() && lists.iter().all(Option::is_none);
        if is_lone_tool {
            return self.add_items(vec![value]);
        }
        for (all, page) in self.lists.iter_mut().zip(lists) {
            if let Some(page) = page {
                all.get_or_insert_default().extend(page);
            }
        }
        self.instructions = instructions.or(self.instructions);
        result.filter(|_| may_be_reply).map_or(Ok(()), |result| self.add(result, false))
    }

    fn add_items(&mut self, items: Vec<&'a RawValue>) -> Result<(), FileError> {
        if items.iter().any(|item| !item.get().starts_with('{')) {
            return Err(FileError::NoCatalog);
        }
        let [tools, ..] = &mut self.lists;
        tools.get_or_insert_default().extend(items);
        Ok(())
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
