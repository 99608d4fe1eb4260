//! What `wrap`, `unwrap` and `doctor` share: choosing config files, and changing them with consent.

use std::fmt::Write as _;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use crate::cli::flags::real_project;
use crate::cli::output::{Format, print_json, print_text, printable};
use crate::cli::registry::Terminal;
use crate::cli::{Exit, Failure};
use crate::clients::{Client, ClientError, ConfigFile, Places, Plan};

#[derive(Args)]
pub struct Files {
    /// Client config files. Without any, those of the user and of the project are found
    #[arg(value_name = "FILE")]
    pub(super) named: Vec<PathBuf>,
    /// The project whose configs to look for
    #[arg(long, value_name = "DIR", default_value = ".")]
    project: PathBuf,
    /// Look only for this client's configs. May be repeated
    #[arg(long, value_enum, conflicts_with = "named")]
    client: Vec<Client>,
}

impl Files {
    pub(super) fn places(&self) -> Result<Places, Failure> {
        Ok(Places::new(real_project(&self.project)?)?)
    }

    /// The named files; or else those that are found, and `others`.
    pub(super) fn choose(&self, places: &Places, others: &[PathBuf]) -> Vec<ConfigFile> {
        let (mut files, paths) = if self.named.is_empty() {
            (places.discover(), others)
        } else {
            (Vec::new(), &*self.named)
        };
        let real =
            |file: &ConfigFile| file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
        for file in paths.iter().map(|path| places.named(path)) {
            if !files.iter().any(|known| real(known) == real(&file)) {
                files.push(file);
            }
        }
        files.retain(|file| {
            self.client.is_empty()
                || file.client.is_some_and(|client| self.client.contains(&client))
        });
        files
    }
}

#[derive(Args)]
pub struct Consent {
    /// Write without asking
    #[arg(long, short)]
    pub(super) yes: bool,
    /// Show what would change, and write nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

/// The plans for a set of files. A file that is broken holds up no other.
#[derive(Default, Serialize)]
pub(super) struct Batch {
    pub files: Vec<Plan>,
    errors: Vec<String>,
    /// Whether any file was written.
    pub written: bool,
    #[serde(skip)]
    failure: Option<Exit>,
}

impl Batch {
    pub fn add(&mut self, plan: Result<Plan, ClientError>) {
        match plan {
            Ok(plan) => self.files.push(plan),
            Err(error) => self.fail(&error),
        }
    }

    pub fn has_changes(&self) -> bool {
        self.files.iter().any(Plan::changes_file)
    }

    /// Shows the plans, and says whether to carry them out.
    pub fn confirm(&self, consent: &Consent) -> Result<bool, Failure> {
        let only_errors = self.files.is_empty() && !self.errors.is_empty();
        if consent.format == Format::Text && !only_errors {
            print_text(&self.describe())?;
        }
        if consent.dry_run || !self.has_changes() || consent.yes {
            return Ok(consent.yes && self.has_changes());
        }
        let no_terminal = "there is no terminal to ask on, so nothing was changed. Pass --yes to write without asking";
        let mut terminal = Terminal::open().ok_or_else(|| Failure::could_not_run(no_terminal))?;
        if consent.format == Format::Json {
            terminal.show(&self.describe())?;
        }
        if terminal.confirm("\nMake these changes?")? {
            Ok(true)
        } else {
            Err(Failure::could_not_run("not confirmed, so nothing was changed"))
        }
    }

    /// Runs `write` on each file that has changes. It should plan afresh, since a running client may
    /// have saved the file while the person was reading.
    pub fn write(&mut self, write: impl Fn(&ConfigFile) -> Result<Plan, ClientError>) {
        for plan in std::mem::take(&mut self.files) {
            let changes_file = plan.changes_file();
            let outcome = if changes_file { write(&plan.file) } else { Ok(plan) };
            self.written |= changes_file && outcome.is_ok();
            self.add(outcome);
        }
    }

    /// Prints `closing` or the whole batch as JSON, and then the errors.
    pub fn finish(&self, consent: &Consent, closing: &str) -> Result<Exit, Failure> {
        match consent.format {
            Format::Json => print_json(self)?,
            Format::Text if self.written => print_text(&format!("\n{closing}"))?,
            Format::Text => print_text("\nNothing was changed.")?,
        }
        match self.failure {
            None => Ok(Exit::Success),
            Some(Exit::BadInput) => Err(Failure::bad_input(self.errors.join("\n"))),
            Some(_) => Err(Failure::could_not_run(self.errors.join("\n"))),
        }
    }

    fn fail(&mut self, error: &ClientError) {
        let is_input = matches!(
            error,
            ClientError::Read { .. } | ClientError::Syntax { .. } | ClientError::Uneditable(_)
        );
        self.failure = Some(if is_input { Exit::BadInput } else { Exit::CouldNotRun });
        self.errors.push(error.to_string());
    }

    fn describe(&self) -> String {
        if self.files.is_empty() {
            return "No client's config was found. Name the files, or the project's folder with --project.".into();
        }
        let mut text = String::new();
        for Plan { file, changes, skipped, .. } in &self.files {
            let _ = writeln!(text, "{}", file.path.display());
            for change in changes {
                let _ = writeln!(text, "  {}", printable(&change.name));
                let lines = [('-', &change.before), ('+', &change.after)]
                    .into_iter()
                    .filter(|(_, line)| !line.is_empty());
                lines.for_each(|(sign, line)| _ = writeln!(text, "    {sign} {}", printable(line)));
            }
            skipped.iter().for_each(|skip| {
                _ = writeln!(
                    text,
                    "  {} is skipped: {}.",
                    printable(&skip.name),
                    printable(&skip.reason)
                )
            });
            if changes.is_empty() && skipped.is_empty() {
                text.push_str("  Nothing to change.\n");
            }
        }
        text
    }
}
