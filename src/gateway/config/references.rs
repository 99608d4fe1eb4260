//! `${VAR}`, `${VAR:-default}` and `${file:PATH}` in a config's text.

use std::cell::RefCell;
use std::fmt;
use std::path::{Path, PathBuf};

use super::files::file_beside;
use crate::detect;
use crate::policy::Read;
use crate::policy::values::absolute;

/// How variables are handed in.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Text that stays out of logs.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// Why a value cannot be had. None of these repeats the value.
#[derive(Debug, thiserror::Error)]
pub(super) enum Missing {
    #[error(
        "the variable {0} is not set. Set it where the gateway runs, or write ${{{0}:-default}}"
    )]
    Variable(String),
    #[error("cannot read {}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error(
        "a `${{` starts no reference. Write ${{VAR}}, ${{VAR:-default}} or ${{file:PATH}}, or $${{ for the text itself"
    )]
    Malformed,
    #[error(
        "only the editor can fill in ${{input:…}}. Use ${{VAR}} or ${{file:PATH}} in its place"
    )]
    Input,
    #[error(
        "it runs the gateway on this very file, which would never end. Move it to another file"
    )]
    Circular,
    #[error("its token is empty")]
    Empty,
    #[error("{0}")]
    Invalid(String),
}

pub(super) struct References<'a> {
    config: &'a Path,
    read: Read<'a>,
    environment: Environment<'a>,
    files: RefCell<Vec<PathBuf>>,
}

impl<'a> References<'a> {
    pub fn new(config: &'a Path, read: Read<'a>, environment: Environment<'a>) -> Self {
        let files = vec![absolute(config)];
        Self { config, read, environment, files: files.into() }
    }

    pub fn into_files(self) -> Vec<PathBuf> {
        self.files.into_inner()
    }

    pub fn fill(&self, text: &str) -> Result<String, Missing> {
        substitute(text, |reference| self.look_up(reference))
    }

    /// Text that can be shown and stored. A reference may stand for a secret, so it gives only its
    /// name, unless its value is plainly a place.
    pub fn fill_public(&self, text: &str) -> Result<String, Missing> {
        substitute(text, |reference| {
            let name = reference.trim_start_matches("env:").split(':').next().unwrap_or_default();
            let value = self.look_up(reference)?;
            let is_place = value.starts_with(['/', '~', '.', '@']) || value.contains("://");
            let is_secret = name == "file" || detect::is_credential_name(name) || !is_place;
            Ok(if is_secret { name.to_owned() } else { value })
        })
    }

    pub fn is_config(&self, path: &Path) -> bool {
        absolute(self.config) == path
    }

    /// A path from the config's folder.
    pub fn path(&self, text: &str) -> Result<PathBuf, Missing> {
        Ok(file_beside(self.config, self.fill(text)?.as_ref()))
    }

    fn look_up(&self, reference: &str) -> Result<String, Missing> {
        if let Some(path) = reference.strip_prefix("file:") {
            return self.file(file_beside(self.config, path.as_ref()));
        }
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, it)| (name, Some(it)));
        // Clients' own files spell some references differently.
        let name = match name.strip_prefix("env:").unwrap_or(name) {
            "userHome" => "HOME",
            "workspaceFolder" => return Ok(self.workspace().display().to_string()),
            name if name.starts_with("input:") => return Err(Missing::Input),
            name if !name.is_empty()
                && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_') =>
            {
                name
            }
            _ => return Err(Missing::Malformed),
        };
        let value = (self.environment)(name).filter(|value| !value.is_empty() || default.is_none());
        value.or(default.map(str::to_owned)).ok_or_else(|| Missing::Variable(name.to_owned()))
    }

    fn file(&self, path: PathBuf) -> Result<String, Missing> {
        let mut files = self.files.borrow_mut();
        if !files.contains(&path) {
            files.push(path.clone());
        }
        let text = (self.read)(&path).map_err(|cause| Missing::File { path, cause })?;
        Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
    }

    /// The config's folder, or the one above for `.vscode/mcp.json` and its like.
    fn workspace(&self) -> PathBuf {
        let mut folder = file_beside(self.config, "mcp.json".as_ref());
        folder.pop();
        if folder.ends_with(".vscode") || folder.ends_with(".cursor") {
            folder.pop();
        }
        folder
    }
}

/// What a reference gives is not searched for references again.
fn substitute(
    mut text: &str,
    value_of: impl Fn(&str) -> Result<String, Missing>,
) -> Result<String, Missing> {
    let mut filled = String::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            filled.extend([before, "${"]);
            text = after;
        } else {
            let (reference, after) = after.split_once('}').ok_or(Missing::Malformed)?;
            filled.extend([before, &value_of(reference)?]);
            text = after;
        }
    }
    Ok(filled + text)
}
