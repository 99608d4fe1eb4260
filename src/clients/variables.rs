//! The references that clients expand in their entries. Only `doctor` and the review, which start a
//! server as its client would, need them expanded: a wrapped entry keeps them as they are.

use std::path::Path;

use super::{Client, ConfigFile, Entry, Places};

pub struct Variables<'a> {
    client: Option<Client>,
    home: &'a Path,
    /// The folder that the client would be working in.
    pub project: &'a Path,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it uses ${{{0}}}, which has no value outside its client")]
pub struct Unresolved(String);

impl<'a> Variables<'a> {
    pub fn new(places: &'a Places, file: &ConfigFile, entry: &'a Entry) -> Self {
        Self {
            client: file.client,
            home: &places.home,
            project: entry.project.as_deref().unwrap_or(&places.project),
        }
    }

    pub fn expand(&self, text: &str) -> Result<String, Unresolved> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push_str(before);
            let (reference, tail) = self.reference(after).unzip();
            expanded.push_str(&reference.map_or(Ok("$".into()), |name| {
                self.value(name).ok_or_else(|| Unresolved(name.into()))
            })?);
            rest = tail.unwrap_or(after);
        }
        Ok(expanded + rest)
    }

    /// Splits the text after a `$` into a reference and what follows it.
    fn reference<'t>(&self, text: &'t str) -> Option<(&'t str, &'t str)> {
        if let Some(braced) = text.strip_prefix('{') {
            return braced.split_once('}');
        }
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
        (end > 0 && self.client == Some(Client::Gemini)).then(|| text.split_at(end))
    }

    fn value(&self, reference: &str) -> Option<String> {
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default)));
        let value = match name.split_once(':').unwrap_or(("", name)) {
            ("", "userHome") => self.home.to_str().map(String::from),
            ("", "workspaceFolder") => self.project.to_str().map(String::from),
            ("", "workspaceFolderBasename") => self.project.file_name()?.to_str().map(String::from),
            ("", "pathSeparator" | "/") => Some("/".into()),
            ("" | "env", variable) => std::env::var(variable).ok(),
            // A project's config must not make the gateway read files that its client would not.
            ("file", path) if self.client == Some(Client::Windsurf) => {
                std::fs::read_to_string(path).ok().map(|text| text.trim().into())
            }
            _ => None,
        };
        value.filter(|value| !value.is_empty() || default.is_none()).or(default.map(String::from))
    }
}
