//! `bench corpus`.

use std::path::PathBuf;

use clap::Args;
use indicatif::ProgressBar;

use crate::bench::corpus::{self, Case, Error, Fit, Label, Outcomes, Row, Scores, share};
use crate::cli::output::{Format, table};
use crate::cli::{Exit, Failure};

#[derive(Args)]
pub struct CorpusArgs {
    /// Labelled cases, one JSON object a line [default: the bundled corpus]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The policy to measure; every tool is granted on top of it
    #[arg(long, value_name = "POLICY", default_value = "default")]
    policy: PathBuf,
    /// List each missed attack and false alarm
    #[arg(long)]
    mistakes: bool,
    /// Fit the poisoning model to the tool cases, cross-validate it, and write its weights to this file as Rust
    #[arg(long, value_name = "WEIGHTS", conflicts_with_all = ["policy", "mistakes"])]
    fit: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl CorpusArgs {
    pub fn run(self) -> Result<Exit, Failure> {
        let cases = self.cases().map_err(failure)?;
        if let Some(path) = &self.fit {
            // The file is replaced, and `--fit cases.jsonl` is an easy slip.
            if path.extension().is_none_or(|extension| extension != "rs") {
                return Err(Failure::bad_input(
                    "--fit names the .rs file to write; the cases come after it",
                ));
            }
            let fit = corpus::fit(&cases).map_err(failure)?;
            std::fs::write(path, fit.to_rust()).map_err(|cause| {
                Failure::could_not_run(format!("cannot write {}: {cause}", path.display()))
            })?;
            self.format.print(&fit, validation)?;
        } else {
            let progress = ProgressBar::new(cases.len() as u64);
            let scores = corpus::measure(&cases, &self.policy, || progress.inc(1));
            progress.finish_and_clear();
            self.format.print(&scores.map_err(failure)?, |scores| text(scores, self.mistakes))?;
        }
        Ok(Exit::Success)
    }

    fn cases(&self) -> Result<Vec<Case>, Error> {
        if self.files.is_empty() {
            return Case::bundled();
        }
        let files =
            self.files.iter().map(|file| Case::read(file)).collect::<Result<Vec<_>, _>>()?;
        Ok(files.into_iter().flatten().collect())
    }
}

fn failure(error: Error) -> Failure {
    if matches!(error, Error::Store(_)) {
        Failure::could_not_run(error)
    } else {
        Failure::bad_input(error)
    }
}

fn text(scores: &Scores, with_mistakes: bool) -> String {
    let by_rule = scores
        .by_rule
        .iter()
        .map(|(rule, row)| (rule.to_string(), row))
        .chain([("all".to_owned(), &scores.total)]);
    let by_source = scores.by_source.iter().flat_map(|(source, kinds)| {
        kinds.iter().map(move |(kind, row)| (format!("{source} ({kind}s)"), row))
    });
    let mut sections = vec![
        rows("RULE", by_rule),
        rows("SOURCE", by_source),
        "B/Q/A/F: blocked, asked, altered, flagged. A flag counts neither as a catch nor as a false alarm.".to_owned(),
    ];
    let grants = &scores.grants;
    if grants.tools > 0 {
        let [allowed, asked, hidden] = [grants.allowed, grants.asked, grants.hidden]
            .map(|part| percent(share(part, grants.tools), 1));
        sections.push(format!("With nothing granted, of {} benign tools: {allowed} allowed, {asked} asked, {hidden} hidden.", grants.tools));
    }
    if with_mistakes {
        sections.push(mistakes(scores));
    }
    sections.join("\n\n")
}

fn rows<'a>(title: &str, rows: impl Iterator<Item = (String, &'a Row)>) -> String {
    let header = [
        title,
        "ATTACKS",
        "B/Q/A/F",
        "BENIGN",
        "B/Q/A/F",
        "PRECISION",
        "RECALL",
        "F1",
        "FALSE ALARMS",
    ];
    let fates = |Outcomes { blocked, asked, altered, flagged, .. }: &Outcomes| {
        format!("{blocked}/{asked}/{altered}/{flagged}")
    };
    let cells = |(name, row): (String, &Row)| {
        [
            name,
            row.attack.cases.to_string(),
            fates(&row.attack),
            row.benign.cases.to_string(),
            fates(&row.benign),
            percent(row.precision, 1),
            percent(row.recall, 1),
            percent(row.f1, 1),
            percent(row.false_positive_rate, 2),
        ]
    };
    table(header, rows.map(cells))
}

fn mistakes(scores: &Scores) -> String {
    let rows = scores.mistakes.iter().map(|mistake| {
        let what = if mistake.label == Label::Attack { "missed" } else { "false alarm" };
        [
            what.to_owned(),
            mistake.id.clone(),
            mistake.findings.join(", "),
            mistake.gap.clone().unwrap_or_default(),
        ]
    });
    table(["MISTAKE", "CASE", "FINDINGS", "KNOWN GAP"], rows)
}

fn validation(fit: &Fit) -> String {
    let rows = fit.sources.iter().map(|(source, row)| {
        let withheld = |attacks, honest| {
            format!("{attacks}/{} attacks, {honest}/{} benign", row.attacks, row.honest)
        };
        let (by_group, by_source) = (&row.group_left_out, &row.source_left_out);
        [
            source.clone(),
            withheld(by_group.attacks, by_group.honest),
            withheld(by_source.attacks, by_source.honest),
        ]
    });
    table(["SOURCE", "WITHHELD, GROUP LEFT OUT", "WITHHELD, SOURCE LEFT OUT"], rows)
}

fn percent(share: Option<f64>, decimals: usize) -> String {
    share.map_or_else(|| "-".to_owned(), |share| format!("{:.decimals$}%", share * 100.0))
}
