//! The look at each newly wrapped server that `wrap` offers on a terminal.

use std::collections::HashSet;
use std::sync::Arc;

use super::subject;
use super::survey::{self, Survey};
use crate::cli::Failure;
use crate::cli::output::{printable, table};
use crate::cli::registry::{Terminal, record_entries, record_grant};
use crate::clients::{Places, Plan};
use crate::engine::Server;
use crate::engine::catalog::Tool;
use crate::engine::ledger::{Entry, Grant, Ledger, Standing};
use crate::gateway::config::ServerConfig;
use crate::policy::{Policy, Rule};
use crate::store::{Home, Store};

/// Answers go to the state folder. The policy file is the user's, and is never written to.
pub(super) fn offer(
    terminal: &mut Terminal,
    home: &Home,
    places: &Places,
    plans: &[Plan],
    policy: &Arc<Policy>,
) -> Result<(), Failure> {
    let store = Store::open(home)?;
    let mut offered = HashSet::new();
    for plan in plans {
        let mut entries = plan.file.entries()?;
        entries.retain(|entry| {
            !entry.is_disabled() && plan.changes.iter().any(|change| change.name == entry.name)
        });
        for entry in entries {
            let name = printable(&entry.name);
            match subject::server(places, &plan.file, &entry) {
                Err(why) => terminal.show(&format!("\n{name} cannot be reviewed here: {why}."))?,
                Ok(config) if offered.insert(Arc::clone(&config.server.identity)) => {
                    if terminal.confirm(&format!(
                        "\nStart {name} ({}) and review its tools?",
                        printable(&config.server.endpoint)
                    ))? {
                        Review { terminal, home, store: &store, server: &config.server }
                            .run(&config, policy)?;
                    }
                }
                Ok(_) => {}
            }
        }
    }
    Ok(())
}

struct Review<'a> {
    terminal: &'a mut Terminal,
    home: &'a Home,
    store: &'a Store,
    server: &'a Server,
}

impl Review<'_> {
    fn run(&mut self, config: &ServerConfig, policy: &Arc<Policy>) -> Result<(), Failure> {
        let mut catalog = match survey::list_tools(config, policy, Some(self.home)) {
            Ok(catalog) => catalog,
            Err(why) => return Ok(self.terminal.show(&format!("It did not start: {why}"))?),
        };
        let survey = Survey::of(&mut catalog, self.server, policy, self.store);
        self.terminal.show(&format!("It has {}.", survey.summary()))?;
        for (kind, tools) in [
            ("Withheld", &survey.withheld),
            ("Hidden by the policy", &survey.hidden),
            ("Changed since it was pinned", &survey.changed),
        ] {
            tools.iter().try_for_each(|tool| self.terminal.show(&format!("  {kind}: {tool}")))?;
        }
        self.accept_baseline()?;
        // Approval lets a tool's own hints count, so fewer may ask now.
        self.grant(&Survey::of(&mut catalog, self.server, policy, self.store).asking)
    }

    /// Changes are left to `tools approve`, which shows their diff.
    fn accept_baseline(&mut self) -> Result<(), Failure> {
        let mut entries: Vec<Entry> = self.store.entries(Some(&self.server.identity))?;
        entries.retain(|entry| entry.state == Standing::Observed && !entry.is_suspect());
        let question = format!(
            "Approve its {} clean definitions as the baseline? Tools that it calls read-only then count as reads.",
            entries.len()
        );
        if !entries.is_empty() && self.terminal.confirm(&question)? {
            self.store.approve(&entries, false)?;
            record_entries(self.home, "tools approve", &entries, &Terminal::approver())?;
        }
        Ok(())
    }

    fn grant(&mut self, asking: &[Arc<Tool>]) -> Result<(), Failure> {
        if asking.is_empty() {
            return Ok(());
        }
        let rows =
            asking.iter().map(|tool| [tool.name.to_string(), harmless(tool).unwrap_or("").into()]);
        self.terminal.show(&table(["ASKS BEFORE IT RUNS", "HARMLESS, SAYS THE SERVER"], rows))?;
        let answer = self
            .terminal
            .ask("Always allow the harmless ones, for all clients? [y/N, or name tools]")?
            .unwrap_or_default();
        let all_harmless = matches!(answer.to_lowercase().as_str(), "y" | "yes");
        let is_named = |tool: &Tool| answer.split([' ', ',']).any(|name| name == &*tool.name);
        for tool in asking
            .iter()
            .filter(|tool| if all_harmless { harmless(tool).is_some() } else { is_named(tool) })
        {
            let grant = self.store.remember(Grant {
                allow: true,
                server: self.server.name.to_string(),
                identity: Some(self.server.identity.to_string()),
                tool: tool.name.to_string(),
                definition: Some(tool.digest),
                rules: vec![Rule::CapabilityGrant.name().into()],
                approver: Terminal::approver(),
                ..Grant::default()
            })?;
            record_grant(self.home, "approvals allow", &grant, &grant.approver)?;
            self.terminal.show(&format!(
                "  Allowed {}. `ravelin approvals revoke {}` takes it back.",
                printable(&tool.name),
                grant.id
            ))?;
        }
        Ok(())
    }
}

fn harmless(tool: &Tool) -> Option<&'static str> {
    match (tool.live.hints.read_only, tool.live.hints.destructive) {
        (Some(true), _) => Some("only reads"),
        (_, Some(false)) => Some("destroys nothing"),
        _ => None,
    }
}
