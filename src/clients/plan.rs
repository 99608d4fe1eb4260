//! What a command would do to one file, worked out before anything is written.

use serde::Serialize;

use super::document::Document;
use super::{ClientError, ConfigFile, Entry};

#[derive(Serialize)]
pub struct Plan {
    #[serde(flatten)]
    pub file: ConfigFile,
    pub changes: Vec<Change>,
    pub skipped: Vec<Skip>,
    /// `None` for a file that does not exist.
    #[serde(skip)]
    pub(super) before: Option<String>,
    #[serde(skip)]
    pub(super) after: Option<String>,
}

/// How an entry is launched before and after, with secrets masked. Its other settings, where
/// secrets have no known form, are never shown.
#[derive(Debug, Serialize)]
pub struct Change {
    pub name: String,
    pub before: String,
    pub after: String,
}

#[derive(Debug, Serialize)]
pub struct Skip {
    pub name: String,
    /// Why, and the next step if there is one.
    pub reason: String,
}

impl Plan {
    /// Runs `edit` on each entry. It gives the reason for which it left an entry alone, if there is one to tell.
    pub(super) fn of_entries(
        file: &ConfigFile,
        text: &str,
        mut edit: impl FnMut(&mut Document, &Entry) -> Result<Option<String>, ClientError>,
    ) -> Result<Self, ClientError> {
        let mut document = Document::parse(&file.path, text)?;
        let (entries, mut skipped) = (Entry::all(&document.value()), Vec::new());
        for entry in &entries {
            skipped.extend(
                edit(&mut document, entry)?.map(|reason| Skip { name: entry.name.clone(), reason }),
            );
        }
        let changes = changes(&entries, &Entry::all(&document.value()));
        let after = if changes.is_empty() { text.to_owned() } else { document.text()? };
        Ok(Self {
            file: file.clone(),
            changes,
            skipped,
            before: Some(text.to_owned()),
            after: Some(after),
        })
    }

    pub fn changes_file(&self) -> bool {
        self.before != self.after
    }
}

fn changes(before: &[Entry], after: &[Entry]) -> Vec<Change> {
    let describe =
        |entry: &Entry| entry.launch().map(|launch| launch.describe()).unwrap_or_default();
    let changed = before.iter().zip(after).filter(|(before, after)| before.value != after.value);
    changed
        .map(|(before, after)| Change {
            name: before.name.clone(),
            before: describe(before),
            after: describe(after),
        })
        .collect()
}
