//! Checking a policy or a config without starting anything.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::File;
use crate::cli::output::{Format, print_json};
use crate::cli::{Exit, Failure};
use crate::engine::journal::Discard;
use crate::engine::trust::{Distrust, Snapshot};
use crate::engine::{Action, Client, Engine, Finding, Scope, Server, Services, Unproxied};
use crate::frame::{OwnedFrame, Surrogates};
use crate::gateway::config::{Config, load_policy, read_text};
use crate::gateway::machine::{Disk, SystemClock};
use crate::mcp::Message;
use crate::policy::{Bundled, Decision, Diagnostic, Diagnostics, Mode, Origin, Policy, Rule, Test};
use crate::store::Store;

#[derive(Serialize)]
struct Report {
    file: String,
    kind: File,
    ok: bool,
    policy_digest: Option<Arc<str>>,
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    tests: Vec<Outcome>,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    origin: Origin,
    name: String,
    passed: bool,
    expected: Decision,
    expected_rule: Option<Rule>,
    got: Decision,
    reasons: Vec<String>,
}

pub fn run(file: &Path, format: Format) -> Result<Exit, Failure> {
    // Read once, since it may be a pipe.
    let is_bundled = file.to_str().and_then(Bundled::from_name).is_some();
    let text = if is_bundled { None } else { read_text(file).ok() };
    let kind =
        if text.as_deref().is_some_and(Config::recognises) { File::Config } else { File::Policy };
    let mut report = Report::new(file, kind);
    match report.load(file, text) {
        Ok(Some(policy)) => report.test(policy)?,
        Ok(None) => {}
        Err(errors) if format == Format::Text => return Err(Failure::bad_input(errors)),
        Err(Diagnostics(errors)) => {
            print_json(&Report { ok: false, errors, ..report })?;
            return Ok(Exit::BadInput);
        }
    }
    format.print(&report, Report::describe)?;
    Ok(if report.ok { Exit::Success } else { Exit::Findings })
}

impl Report {
    fn new(file: &Path, kind: File) -> Self {
        let file = file.display().to_string();
        Self {
            file,
            kind,
            ok: true,
            policy_digest: None,
            errors: vec![],
            warnings: vec![],
            tests: vec![],
        }
    }

    /// The file's policy. A config need not name one.
    fn load(&mut self, file: &Path, text: Option<String>) -> Result<Option<Policy>, Diagnostics> {
        let read =
            |path: &Path| text.clone().filter(|_| path == file).map_or_else(|| read_text(path), Ok);
        let loaded = match self.kind {
            File::Policy => Policy::load(file, &read)?,
            File::Config => {
                let config = Config::load(file, &read, &|name| std::env::var(name).ok())?;
                let origin = Origin { file: self.file.as_str().into(), line: 0 };
                let warning = |problem| {
                    Diagnostic::new(
                        origin.clone(),
                        format!("{problem}"),
                        "the rest would run without it",
                    )
                };
                self.warnings.extend(config.problems().into_iter().map(warning));
                let Some(spec) = config.policy else { return Ok(None) };
                load_policy(spec, None)?
            }
        };
        self.warnings.extend(loaded.warnings.into_iter().chain(unusable_snapshot(&loaded.policy)));
        Ok(Some(loaded.policy))
    }

    fn test(&mut self, mut policy: Policy) -> Result<(), Failure> {
        self.policy_digest = Some(policy.digest.clone());
        // A test asks what the rules say of a call, not what this machine has approved or how fast it is.
        policy.budget = Duration::from_secs(3600);
        policy.rules.capability_grant.approved_only = false;
        let policy = Arc::new(policy.with_mode(Mode::Enforce));
        let mut engine = Engine::new(Services {
            clock: Box::new(SystemClock),
            resolver: Box::new(Disk::default()),
            ledger: Box::new(Store::in_memory()?),
            journal: Box::new(Discard::default()),
            shared: Arc::default(),
            protected: Vec::new(),
        });
        let roots = [std::env::current_dir()?];
        for (position, test) in policy.tests.iter().enumerate() {
            let findings = judge(&mut engine, &policy, &roots, test, position)?;
            self.tests.push(Outcome::of(test, &findings));
        }
        self.ok = self.tests.iter().all(|test| test.passed);
        Ok(())
    }

    fn describe(&self) -> String {
        let warnings = self.warnings.iter().map(|warning| format!("warning: {warning}\n"));
        let failures: Vec<_> =
            self.tests.iter().filter(|test| !test.passed).map(Outcome::describe).collect();
        let kind = if matches!(self.kind, File::Config) { "config" } else { "policy" };
        let tests = match (self.tests.len(), failures.len()) {
            (0, _) => String::new(),
            (all, 0) => format!("; {all} of {all} tests passed"),
            (all, failed) => format!("; {failed} of {all} tests failed"),
        };
        warnings
            .chain(failures)
            .chain([format!("{} is a valid {kind}{tests}", self.file)])
            .collect()
    }
}

/// The policy loads without its snapshot, and then trusts no server.
fn unusable_snapshot(policy: &Policy) -> Option<Diagnostic> {
    let trust = &policy.rules.server_trust;
    let distrust = match trust.text.as_ref().filter(|_| trust.enabled)? {
        Ok(text) => Snapshot::parse(text).err()?,
        Err(cause) => Distrust::SnapshotMissing(cause.clone()),
    };
    let origin = policy.origin_of(&["rules", "server_trust", "snapshot"])?.clone();
    Some(Diagnostic::new(origin, distrust.to_string(), "mend it; until then no server is trusted"))
}

/// Each test is a run of its own, so that none counts towards another's limits or labels.
fn judge(
    engine: &mut Engine,
    policy: &Arc<Policy>,
    roots: &[PathBuf],
    test: &Test,
    position: usize,
) -> Result<Vec<Finding>, Failure> {
    let params = json!({ "name": test.tool, "arguments": test.args });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let frame = OwnedFrame::scan(call.to_string().into_bytes(), Surrogates::Refuse)?;
    let server = Server {
        launch: test.launch.as_deref().unwrap_or_default().into(),
        cwd: roots.first().cloned(),
        ..Server::named(test.server.as_deref().unwrap_or("test"))
    };
    let client = Client::named(test.client.as_deref().unwrap_or("test"), &position.to_string());
    let scope = Scope {
        policy,
        client: &client,
        server: &server,
        session: "lint",
        job: None,
        roots,
        received: engine.now(),
        sweep: None,
    };
    Ok(engine.decide(&scope, Message::parse(frame.root())?, Unproxied::default()).findings)
}

impl Outcome {
    fn of(test: &Test, findings: &[Finding]) -> Self {
        let got = Action::decision(findings.iter().map(|finding| finding.action));
        let reason = |finding: &Finding| {
            let origin =
                finding.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
            format!("{}: {}{origin}", finding.rule.map_or("gateway", Rule::name), finding.why)
        };
        Self {
            origin: test.origin.clone(),
            name: test.name.clone().unwrap_or_else(|| test.tool.clone()),
            passed: got == test.expect
                && (test.rule.is_none() || findings.iter().any(|it| it.rule == test.rule)),
            expected: test.expect,
            expected_rule: test.rule,
            got,
            reasons: findings.iter().map(reason).collect(),
        }
    }

    fn describe(&self) -> String {
        let Self { origin, name, expected, got, .. } = self;
        let rule = self.expected_rule.map(|rule| format!(" from {rule}")).unwrap_or_default();
        let reasons: String = self.reasons.iter().map(|reason| format!("  {reason}\n")).collect();
        format!("failed: {origin}: {name}: expected {expected}{rule}, got {got}\n{reasons}")
    }
}
