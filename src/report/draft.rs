//! A policy drafted from what audit mode saw.

use std::collections::BTreeMap;
use std::io::Write;

use super::{Error, Filter};
use crate::audit::{Record, Trail};
use crate::engine::Action;
use crate::engine::journal::{Inspection, Kind};
use crate::frame::{printable, quoted};
use crate::policy::{Effect, Mode, Rule};

#[derive(Default)]
struct Usage {
    clean: u64,
    flagged: u64,
    /// The capability table denied some call. An entry that came before it would undo that.
    denied: bool,
    effect: Option<Effect>,
}

/// Writes a policy that allows each tool that had a call with no finding, and enforces.
pub fn write_policy(trail: &Trail, filter: &Filter, mut out: impl Write) -> Result<(), Error> {
    let mut tools = BTreeMap::<(String, String), Usage>::new();
    let unreadable = filter.each(trail, |record| {
        if let (Kind::Call, Some(Mode::Audit), Some(tool)) =
            (record.kind, record.mode, &record.tool)
        {
            let key = (record.server.clone(), tool.clone());
            if tools.len() < MAX_ENTRIES || tools.contains_key(&key) {
                tools.entry(key).or_default().add(&record);
            }
        }
        Ok(())
    })?;
    // A line that was skipped may hold the finding that would have kept a tool out.
    Error::unless_whole(unreadable)?;
    if tools.is_empty() {
        return Err(Error::NothingToDraft);
    }
    let is_plain = |name: &str| printable(name) == name;
    let (allowed, left_out): (Vec<_>, Vec<_>) =
        tools.iter().partition(|((server, tool), usage)| {
            usage.clean > 0 && !usage.denied && is_plain(server) && is_plain(tool)
        });

    writeln!(out, "{PREAMBLE}\ncapabilities:{}", if allowed.is_empty() { " []" } else { "" })?;
    for ((server, tool), usage) in allowed {
        let (server, tool, effect) =
            (literal(server), literal(tool), usage.effect.unwrap_or(Effect::Unknown));
        let flagged =
            if usage.flagged > 0 { format!(", {} flagged", usage.flagged) } else { String::new() };
        writeln!(
            out,
            "  - {{ server: {server}, tool: {tool}, decision: allow }}  # {effect}, {} clean{flagged}",
            usage.clean
        )?;
    }
    if !left_out.is_empty() {
        writeln!(out, "\n# Left out:")?;
    }
    for ((server, tool), usage) in left_out {
        let why = match usage {
            Usage { denied: true, .. } => "the policy would have denied it",
            Usage { clean: 0, .. } => "every call was flagged",
            _ => "its name has invisible characters",
        };
        writeln!(out, "#   {}: {why}", printable(&format!("{server}/{tool}")))?;
    }
    Ok(out.flush()?)
}

impl Usage {
    fn add(&mut self, call: &Record) {
        let (table, others): (Vec<_>, Vec<_>) =
            call.rules.iter().partition(|it| it.rule == Some(Rule::CapabilityGrant));
        let is_inspected = matches!(call.inspection, Inspection::Clean | Inspection::Flagged);
        self.denied |= table.iter().any(|reason| reason.action == Action::Deny);
        // One call that wrote says more than any number that read.
        self.effect = self.effect.filter(|&effect| effect != Effect::Read).or(call.effect);
        *(if is_inspected && others.is_empty() { &mut self.clean } else { &mut self.flagged }) += 1;
    }
}

/// A YAML string for the glob that matches just this name.
pub(super) fn literal(name: &str) -> String {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        && !["true", "false", "null"].contains(&name.to_ascii_lowercase().as_str());
    if is_word { name.to_owned() } else { quoted(&globset::escape(name).replace('\\', r"\\")) }
}

const PREAMBLE: &str = "\
# Drafted from audit-mode records. Read it before use: each entry allows a tool whatever its
# arguments, and comes before the inherited ones. Narrow the writes with `args`.
name: drafted
extends: default
mode: enforce
";
const MAX_ENTRIES: usize = 5000;
