//! `lint`, `rules` and `schema`.

mod lint;

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use serde::Serialize;

use super::output::{Format, print_json, table};
use super::{Exit, Failure};
use crate::gateway::config;
use crate::policy::{self, Rule};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Check a policy and run its tests, or check a config and its policy
    Lint {
        /// A policy, a config, or one of minimal, default and strict
        file: PathBuf,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// List the rules, with their OWASP and MITRE ATLAS ids
    Rules {
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print a JSON Schema with which an editor can check and complete a file
    Schema {
        of: File,
        /// A schema is JSON in either format
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum File {
    Policy,
    Config,
}

impl Command {
    pub fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Lint { file, format } => return lint::run(&file, format),
            Self::Rules { format } => {
                format.print(&Rule::ALL.map(Listed::of), |rules| describe(rules))?
            }
            Self::Schema { of: File::Policy, .. } => print_json(&policy::schema())?,
            Self::Schema { of: File::Config, .. } => print_json(&config::schema())?,
        }
        Ok(Exit::Success)
    }
}

#[derive(Serialize)]
struct Listed {
    rule: Rule,
    threat: Option<&'static str>,
    catches: &'static str,
    does: &'static str,
    owasp_llm: &'static [&'static str],
    owasp_agentic: &'static [&'static str],
    atlas: &'static [&'static str],
}

impl Listed {
    fn of(rule: Rule) -> Self {
        Self {
            rule,
            threat: rule.threat(),
            catches: rule.summary(),
            does: rule.action(),
            owasp_llm: rule.owasp_llm(),
            owasp_agentic: rule.owasp_agentic(),
            atlas: rule.atlas(),
        }
    }
}

fn describe(rules: &[Listed]) -> String {
    let rows = rules.iter().flat_map(|it| {
        let ids = [it.owasp_llm, it.owasp_agentic, it.atlas].concat().join(", ");
        let more = |text: &str| [String::new(), String::new(), text.to_owned()];
        [
            [it.threat.unwrap_or_default().into(), it.rule.to_string(), format!("{}.", it.catches)],
            more(&format!("{}.", it.does)),
            more(&ids),
        ]
    });
    table(["CODE", "RULE", "CATCHES, DOES, AND OWASP LLM, OWASP AGENTIC AND MITRE ATLAS IDS"], rows)
}
