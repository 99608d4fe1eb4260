//! From findings to a record, and to the words of a refusal.

use std::borrow::Cow;

use super::case::Case;
use super::journal::{Entry, Inspection, Journal, Kind, Outcome, RecordId};
use super::ledger::Request;
use super::{Action, Cleared, Counts, Finding, Held, Scope, Verdict};
use crate::detect;
use crate::frame::{Json, Splice};
use crate::mcp::{Code, Executed, Message, Method, Refusal};
use crate::policy::{Decision, Rule};

/// Of a name that a peer chose.
const MAX_LABEL_BYTES: usize = 128;
const MAX_ARGUMENT_NAMES: usize = 32;

pub(super) struct Recorder {
    pub(super) journal: Box<dyn Journal>,
    pub(super) counts: Counts,
}

/// How a case ended, and under which record. Routine messages leave none.
pub(super) enum Ending {
    Passed(Option<RecordId>),
    Held(Box<Held>),
    Refused(Refusal),
}

impl Recorder {
    pub(super) fn new(journal: Box<dyn Journal>) -> Self {
        Self { journal, counts: Counts::default() }
    }

    /// `entry` describes the message as if it passed, and `pending` is the request that a person has
    /// been left. A routine message is recorded only if a rule has something to say.
    pub(super) fn conclude(
        &mut self,
        case: &Case<'_>,
        entry: Entry<'_>,
        pending: Option<&Request>,
        routine: bool,
    ) -> Ending {
        let (scope, findings) = (case.scope, &case.findings);
        let entry = Entry {
            tool: case.tool,
            inspection: inspection(case),
            evaluation: case.evaluation,
            ..entry
        };
        self.counts.note_time(case.evaluation);
        if case.passes() {
            return Ending::Passed(
                (!routine || !findings.is_empty()).then(|| self.append(scope, entry, findings)),
            );
        }
        let Some(request) = pending else {
            return Ending::Refused(self.refuse(scope, entry, findings));
        };
        let refusal = self.refuse(scope, Entry { approval: Some(&request.id), ..entry }, findings);
        let names = case
            .message
            .param("arguments")
            .into_iter()
            .flat_map(Json::members)
            .take(MAX_ARGUMENT_NAMES);
        Ending::Held(Box::new(Held {
            approval: request.id.clone(),
            question: request.question(),
            arguments: names.map(|(name, _)| label(name).into_owned()).collect(),
            refusal,
        }))
    }

    pub(super) fn refuse(
        &mut self,
        scope: &Scope<'_>,
        entry: Entry<'_>,
        findings: &[Finding],
    ) -> Refusal {
        let outcome = if entry.approval.is_some() { Outcome::Held } else { Outcome::Refused };
        self.turn_down(scope, Entry { outcome, ..entry }, findings)
    }

    /// Records `entry` with the outcome that it has, and words the answer.
    pub(super) fn turn_down(
        &mut self,
        scope: &Scope<'_>,
        entry: Entry<'_>,
        findings: &[Finding],
    ) -> Refusal {
        let record = self.append(scope, entry, findings);
        // Of equals the first, since the rules run from the gravest to the mildest.
        let deciding = findings
            .iter()
            .filter(|finding| finding.stops(scope))
            .rev()
            .max_by_key(|finding| finding.action);
        let unexplained = Finding::refusal(Code::PermissionDenied, "it was not allowed");
        let deciding = deciding.unwrap_or(&unexplained);
        Refusal {
            rule: deciding.rule.map(Rule::name),
            threat: deciding.rule.and_then(Rule::threat),
            executed: if entry.kind == Kind::Result && entry.method == Method::CallTool.name() {
                Executed::Yes
            } else {
                Executed::No
            },
            record: Some(record.to_string()),
            approval: entry.approval.map(str::to_owned),
            form: deciding.form,
            ..Refusal::new(deciding.code, wording(scope, &entry, deciding))
        }
    }

    fn append(&mut self, scope: &Scope<'_>, entry: Entry<'_>, findings: &[Finding]) -> RecordId {
        // Questions that a person has answered stay in the record, and no longer decide.
        let passed = scope.enforces() && !matches!(entry.outcome, Outcome::Held | Outcome::Refused);
        let verdict = if passed {
            Decision::Allow
        } else {
            Action::decision(findings.iter().map(|finding| finding.action))
        };
        self.counts.note(entry.kind, verdict, findings);
        self.journal.append(scope, &Entry { verdict, findings, ..entry })
    }
}

impl Ending {
    pub(super) fn verdict<'f, T>(
        self,
        scope: &Scope<'_>,
        message: Message<'f>,
        edits: Splice,
        with: impl FnOnce(Option<RecordId>) -> T,
    ) -> Verdict<'f, T> {
        let edits = if scope.enforces() { edits } else { Splice::default() };
        match self {
            Self::Passed(record) => Verdict::Allow(Cleared::new(message, edits), with(record)),
            Self::Held(held) => Verdict::Ask(held),
            Self::Refused(refusal) => Verdict::Deny(refusal),
        }
    }
}

fn inspection(case: &Case<'_>) -> Inspection {
    let any = |test: fn(&Finding) -> bool| case.findings.iter().any(test);
    // These rules speak of who may do what, and say nothing of the content.
    let is_about_content = |finding: &Finding| {
        !matches!(
            finding.rule,
            None | Some(Rule::CapabilityGrant | Rule::RateLimit | Rule::ServerTrust)
        )
    };
    if any(|finding| finding.code == Code::AnalysisTimeout && finding.action == Action::Deny) {
        if case.scope.enforces() { Inspection::Failed } else { Inspection::NotInspected }
    } else if any(|finding| finding.undecidable) {
        Inspection::Failed
    } else if any(is_about_content) {
        Inspection::Flagged
    } else {
        Inspection::Clean
    }
}

fn wording(scope: &Scope<'_>, entry: &Entry<'_>, finding: &Finding) -> String {
    let subject = match (&*label(&scope.server.name), entry.tool, entry.method) {
        ("", Some(tool), _) => label(tool).into_owned(),
        (server, Some(tool), _) => format!("{server}/{}", label(tool)),
        (_, None, "") => "a message".to_owned(),
        ("", None, method) => method.to_owned(),
        (server, None, method) if entry.kind == Kind::ServerMessage => {
            format!("{method} from {server}")
        }
        (server, None, method) => format!("{method} on {server}"),
    };
    let why = finding.why.trim_end_matches('.');
    match entry.approval {
        Some(id) => format!(
            "Ravelin held {subject} for approval: {why}. The user can run `ravelin approvals allow {id}`; the same call then goes through."
        ),
        None if finding.code == Code::UpstreamUnavailable => {
            format!(
                "Ravelin could not complete {subject}: {why}. The user can run `ravelin status` for details."
            )
        }
        None if finding.rule == Some(Rule::ArgSchema) && !finding.undecidable => {
            format!(
                "Ravelin did not call {subject}: {why}. Correct the arguments and call it again."
            )
        }
        None => {
            let part = if entry.kind == Kind::Result { "the result of " } else { "" };
            format!(
                "Ravelin blocked {part}{subject}: {why}. The user can run `ravelin explain` for details."
            )
        }
    }
}

/// A name that a peer chose, made fit to be repeated: short, one word, and with no secret in it.
pub(super) fn label(name: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:@[]".contains(c);
    match detect::mask(name.split_at(name.floor_char_boundary(8 * MAX_LABEL_BYTES)).0) {
        Cow::Borrowed(name) if name.len() <= MAX_LABEL_BYTES && name.chars().all(is_plain) => {
            name.into()
        }
        masked => masked
            .chars()
            .take(MAX_LABEL_BYTES)
            .map(|c| if is_plain(c) { c } else { '_' })
            .collect(),
    }
}
