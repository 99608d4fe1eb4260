//! Setting what a replay decided beside what was captured.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;

use hashbrown::HashMap;
use serde::Serialize;

use crate::audit::Reason;
use crate::audit::capture::{Decided, STAND_IN_LABEL};
use crate::engine::Action;
use crate::engine::journal::{Kind, RecordId};
use crate::frame::printable;
use crate::mcp::Code;
use crate::policy::{Decision, Mode, Policy};
use crate::report::words::counted;

#[derive(Debug, Serialize)]
pub struct Replay {
    pub policy: String,
    /// The verdicts are the same in either, but audit mode would act on none.
    pub mode: Mode,
    pub captured_policies: Vec<String>,
    pub calls: u64,
    pub differences: u64,
    /// Every call, and each other message in which either policy found something.
    pub decisions: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub kind: Kind,
    pub server: String,
    pub method: String,
    pub tool: Option<String>,
    /// Their start.
    pub arguments: Option<String>,
    pub verdict: Decision,
    pub rules: Vec<Reason>,
    pub captured: Option<Captured>,
    pub differs: bool,
}

#[derive(Debug, Serialize)]
pub struct Captured {
    pub record: RecordId,
    pub verdict: Decision,
    pub rules: Vec<Reason>,
    /// Who had answered, where the policy asked.
    pub approver: Option<String>,
}

pub(super) struct Comparison {
    replay: Replay,
    /// Counts the captured messages.
    message: u64,
    /// The rows whose captured decision has yet to be read. It always comes after its message.
    waiting: HashMap<Key, VecDeque<usize>>,
}

/// A request may wait before it is judged, so it is known by its content. Anything else is judged
/// as it arrives, and is known by its number.
type Key = (Kind, [String; 3], [Option<String>; 2], Option<u64>);

impl Comparison {
    pub fn new(policy: &Policy) -> Self {
        let replay = Replay {
            policy: policy.name.clone(),
            mode: policy.mode,
            captured_policies: Vec::new(),
            calls: 0,
            differences: 0,
            decisions: Vec::new(),
        };
        Self { replay, message: 0, waiting: HashMap::new() }
    }

    pub fn next_message(&mut self) {
        self.message += 1;
    }

    pub fn captured_policy(&mut self, name: String) {
        if !self.replay.captured_policies.contains(&name) {
            self.replay.captured_policies.push(name);
        }
    }

    pub fn replayed(&mut self, mut decided: Decided) {
        for reason in &mut decided.rules {
            reason.why = reason.why.replace(STAND_IN_LABEL, "masked in the capture");
        }
        // No policy decides that a server is lost, and a replay has more requests open when it is.
        let is_outage = decided.rules.iter().any(|reason| reason.code == Code::UpstreamUnavailable);
        if !is_outage && (decided.kind == Kind::Call || !decided.rules.is_empty()) {
            self.waiting
                .entry(self.key(&decided))
                .or_default()
                .push_back(self.replay.decisions.len());
            self.replay.decisions.push(Row::of(&decided, decided.rules.clone()));
        }
    }

    pub fn captured(&mut self, decided: Decided) {
        let key = self.key(&decided);
        let index = self.waiting.get_mut(&key).and_then(VecDeque::pop_front);
        if self.waiting.get(&key).is_some_and(VecDeque::is_empty) {
            self.waiting.remove(&key);
        }
        let rows = &mut self.replay.decisions;
        // What is left over is a held request judged again, or a refusal that no policy decides.
        let is_new = decided.kind != Kind::Call
            && decided.approver.is_none()
            && decided.rules.iter().any(|it| it.rule.is_some());
        let index = index
            .or_else(|| is_new.then(|| (rows.len(), rows.push(Row::of(&decided, Vec::new()))).0));
        if let Some(row) = index.and_then(|index| rows.get_mut(index)) {
            let Decided { record, rules, approver, .. } = decided;
            let verdict =
                if approver.is_some() { Decision::RequireApproval } else { verdict(&rules) };
            row.captured = Some(Captured { record, verdict, rules, approver });
        }
    }

    fn key(&self, decided: &Decided) -> Key {
        let Decided { kind, session, server, method, tool, arguments, .. } = decided.clone();
        (
            kind,
            [session, server, method],
            [tool, arguments],
            (!matches!(kind, Kind::Call | Kind::Request)).then_some(self.message),
        )
    }

    pub fn finish(mut self) -> Replay {
        for row in &mut self.replay.decisions {
            row.differs = match &row.captured {
                Some(captured) if captured.approver.is_some() => row.verdict != captured.verdict,
                Some(captured) => {
                    row.verdict != captured.verdict || names(&row.rules) != names(&captured.rules)
                }
                None => !row.rules.is_empty(),
            };
            self.replay.calls += u64::from(row.kind == Kind::Call);
            self.replay.differences += u64::from(row.differs);
        }
        self.replay
    }
}

impl Row {
    fn of(decided: &Decided, rules: Vec<Reason>) -> Self {
        let Decided { kind, server, method, tool, arguments, .. } = decided.clone();
        Self {
            kind,
            server,
            method,
            tool,
            arguments,
            verdict: verdict(&rules),
            rules,
            captured: None,
            differs: false,
        }
    }
}

fn verdict(rules: &[Reason]) -> Decision {
    Action::decision(rules.iter().map(|reason| reason.action))
}

fn names(rules: &[Reason]) -> BTreeSet<&'static str> {
    rules.iter().map(Reason::name).collect()
}

fn in_words(verdict: Decision, rules: &[Reason]) -> String {
    match Vec::from_iter(names(rules)).join(", ") {
        names if names.is_empty() => verdict.to_string(),
        names => format!("{verdict} ({names})"),
    }
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for row in &self.decisions {
            let part = if row.kind == Kind::Result { "the result of " } else { "" };
            let what = row.tool.as_deref().unwrap_or(&row.method);
            let arguments: String = row
                .arguments
                .as_deref()
                .unwrap_or_default()
                .chars()
                .take(SHOWN_ARGUMENTS)
                .collect();
            let subject = printable(&format!("{part}{}/{what} {arguments}", row.server));
            writeln!(
                f,
                "{} {:<16}  {}",
                if row.differs { '*' } else { ' ' },
                row.verdict,
                subject.trim_end()
            )?;
            for reason in &row.rules {
                writeln!(f, "{:20}{}: {}", "", reason.name(), printable(&reason.why))?;
            }
            if row.differs {
                let was = row
                    .captured
                    .as_ref()
                    .map(|captured| in_words(captured.verdict, &captured.rules));
                writeln!(f, "{:20}was {}", "", was.as_deref().unwrap_or("allow"))?;
            }
        }
        let (policy, captured) =
            (printable(&self.policy), printable(&self.captured_policies.join(", ")));
        let (calls, differences) =
            (counted(self.calls, "call"), counted(self.differences, "difference"));
        write!(f, "{calls} replayed under {policy}: {differences} from what was decided")?;
        if captured.is_empty() { writeln!(f, ".") } else { writeln!(f, " under {captured}.") }?;
        match self.mode {
            Mode::Audit => writeln!(f, "In audit mode, no message would be changed or blocked."),
            Mode::Enforce => Ok(()),
        }
    }
}

const SHOWN_ARGUMENTS: usize = 80;
