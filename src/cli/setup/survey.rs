//! What a server offers, and what a policy makes of it.

use std::fmt::Write as _;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use indicatif::ProgressBar;

use crate::cli::output::printable;
use crate::engine::catalog::{Catalog, Tool, check_call};
use crate::engine::ledger::Ledger;
use crate::engine::{self, Action, Client, Scope, Server};
use crate::gateway::config::ServerConfig;
use crate::gateway::{ProbeError, probe};
use crate::policy::{Decision, Effect, Mode, Policy, Rule};
use crate::report::counted;
use crate::runtime::Choice;
use crate::store::Home;

#[derive(Default)]
pub(super) struct Survey {
    tools: usize,
    bytes: usize,
    /// Each with the reason.
    pub withheld: Vec<String>,
    /// Each with the policy line that denies it.
    pub hidden: Vec<String>,
    pub unapproved: usize,
    pub changed: Vec<String>,
    /// The tools that the capability table asks about.
    pub asking: Vec<Arc<Tool>>,
}

impl Survey {
    /// Under the pins in `ledger`, which it only reads, and as if the policy were enforced.
    pub fn of(
        catalog: &mut Catalog,
        server: &Server,
        policy: &Policy,
        ledger: &dyn Ledger,
    ) -> Self {
        let (policy, client) =
            (&Arc::new(policy.clone().with_mode(Mode::Enforce)), &Client::named("", "survey"));
        let scope = &Scope {
            policy,
            client,
            server,
            session: "",
            job: None,
            roots: &[],
            received: Instant::now(),
            sweep: None,
        };
        catalog.review(scope, ledger, &|_| false);
        let tools = catalog.tools();
        let mut survey = Self { tools: tools.len(), bytes: catalog.bytes(), ..Self::default() };
        tools.into_iter().for_each(|(tool, _)| survey.add(scope, tool));
        survey
    }

    fn add(&mut self, scope: &Scope<'_>, tool: &Arc<Tool>) {
        let (name, mut findings) = (printable(&tool.name), Vec::new());
        check_call(scope, tool, &mut findings);
        let wants_approval =
            scope.policy.rules.capability_grant.approved_only && !tool.is_approved();
        let objection = findings.iter().find(|found| {
            found.action == Action::Deny
                && !(wants_approval && found.rule == Some(Rule::CapabilityGrant))
        });
        if let Some(why) =
            objection.map(|found| found.why.to_string()).or_else(|| tool.schema_problem())
        {
            self.withheld.push(format!("{name} ({why})"));
        } else if let Some(origin) = engine::hiding(scope, tool) {
            self.hidden.push(format!("{name} ({origin})"));
        } else if findings.iter().any(|found| found.rule == Some(Rule::RugPull)) {
            self.changed.push(name);
        } else if wants_approval {
            self.unapproved += 1;
        } else if asks(scope, tool) {
            self.asking.push(Arc::clone(tool));
        }
    }

    pub fn summary(&self) -> String {
        let mut text =
            format!("{} in {}", counted(self.tools as u64, "tool"), ByteSize::b(self.bytes as u64));
        if !self.asking.is_empty() {
            let _ = write!(text, ", of which {} would ask before running", self.asking.len());
        }
        text
    }
}

fn asks(scope: &Scope<'_>, tool: &Tool) -> bool {
    let effect = Effect::of_tool(&tool.name, tool.live.hints, tool.is_approved());
    let candidates = scope.policy.candidates(&scope.server.name, &scope.server.launch, &tool.name);
    candidates.decide(&scope.client.name, effect, None, &|_, _| None).decision
        == Decision::RequireApproval
}

/// Starts a server and lists its tools, with a spinner on a terminal. They are pinned if there is a `home`.
pub(super) fn list_tools(
    config: &ServerConfig,
    policy: &Arc<Policy>,
    home: Option<&Home>,
) -> Result<Catalog, ProbeError> {
    let spinner =
        ProgressBar::new_spinner().with_message(format!("Starting {}", printable(&config.name)));
    spinner.enable_steady_tick(Duration::from_millis(120));
    let probed = probe(config, Arc::clone(policy), home, Choice::Poll, PATIENCE);
    spinner.finish_and_clear();
    probed.map(|probed| probed.catalog)
}

/// A launcher may have to download the server first.
const PATIENCE: Duration = Duration::from_secs(60);
