//! Telling the demo's story.

use clap::Args;

use crate::bench::demo::{Demo, Outcome, Step};
use crate::cli::flags::BackendArgs;
use crate::cli::output::{Format, printable};
use crate::cli::{Exit, Failure};

const WIDTH: usize = 78;

#[derive(Args)]
pub struct DemoArgs {
    #[command(flatten)]
    backend: BackendArgs,
    #[arg(long, default_value = "text")]
    format: Format,
}

impl DemoArgs {
    pub fn run(self) -> Result<Exit, Failure> {
        let scratch = tempfile::Builder::new().prefix("ravelin-demo-").tempdir()?;
        let demo =
            Demo::run(&std::env::current_exe()?, &scratch.path().join("home"), self.backend.io)?;
        self.format.print(&demo, story)?;
        Ok(if demo.went_as_told() { Exit::Success } else { Exit::Findings })
    }
}

fn story(demo: &Demo) -> String {
    let mut parts = vec![
        "A client talks to a sample notes server through `ravelin stdio`, under the\n\
         default policy. The session is real; its state is in a temporary folder."
            .to_owned(),
        format!(
            "The server offers:   {}\nThe client is shown: {}",
            demo.offered.join(", "),
            demo.listed.join(", ")
        ),
    ];
    parts.extend((1..).zip(&demo.steps).map(|(number, step)| tell(number, step)));
    parts.push(format!(
        "All of it was recorded. `ravelin audit verify` says:\n{}",
        indented(&demo.verified.output)
    ));
    parts.push(format!(
        "And after one word of one record is changed:\n{}",
        indented(&demo.after_tampering.output)
    ));
    parts.push(if demo.went_as_told() {
        "Next, guard a server of your own:   ravelin stdio -- CMD...\n\
         or those that your clients have:    ravelin wrap"
            .to_owned()
    } else {
        "The session did not go as it should have. That is a bug; please report it.".to_owned()
    });
    parts.join("\n\n")
}

fn tell(number: usize, step: &Step) -> String {
    let outcome = match step.outcome {
        Outcome::Allowed => "ALLOWED",
        Outcome::Redacted => "REDACTED",
        Outcome::Refused => "REFUSED",
        Outcome::NeedsApproval => "NEEDS APPROVAL",
    };
    let rule = step.rule.as_ref().map(|rule| format!(" ({rule})")).unwrap_or_default();
    let answer = indented(&format!("<- {outcome}{rule}: {}", printable(&step.received)));
    format!("{number}. {}\n   -> {} {}\n{answer}", step.story, step.tool, step.arguments)
}

/// Wrapped to the width, with each line's continuation further in.
fn indented(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for line in text.lines() {
        lines.push("  ".into());
        for word in line.split_whitespace() {
            match lines
                .last_mut()
                .filter(|last| last.chars().count() + word.chars().count() < WIDTH)
            {
                Some(last) => last.extend([" ", word]),
                None => lines.push(format!("      {word}")),
            }
        }
    }
    lines.join("\n")
}
