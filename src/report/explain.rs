//! Why a message was refused, and the narrowest change that would let it through.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::Error;
use super::draft::literal;
use super::words::local_time;
use crate::audit::{ArchivedPolicy, Order, Reason, Record, Trail};
use crate::engine::journal::{Kind, Outcome, RecordId};
use crate::engine::{Action, Provenance};
use crate::frame::{printable, quoted};
use crate::mcp::Code;
use crate::policy::{Decision, Rule};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub summary: String,
    /// The name of the policy that decided.
    pub policy: Option<String>,
    pub reasons: Vec<Explained>,
    pub record: Record,
}

#[derive(Debug, Serialize)]
pub struct Explained {
    #[serde(flatten)]
    pub reason: Reason,
    /// What the policy line said at the time.
    pub policy_text: Option<String>,
    pub fix: Fix,
}

#[derive(Debug, Default, Serialize)]
pub struct Fix {
    pub advice: String,
    pub command: Option<String>,
    /// YAML to merge into the policy.
    pub policy: Option<String>,
}

/// Explains the record `id`, or else the last refusal.
pub fn explain(trail: &Trail, id: Option<RecordId>) -> Result<Explanation, Error> {
    let mut record = match id {
        Some(id) => trail.find(id)?.ok_or(Error::NoSuchRecord(id))?,
        None => {
            let mut records = trail.records(Order::NewestFirst, None)?;
            *records
                .find(|record| record.as_ref().map_or(true, |record| record.is_refusal()))
                .ok_or(Error::NoRefusal)??
        }
    };
    if let Some(repeated) = record.repeats {
        record = trail.find(repeated)?.unwrap_or(record);
    }
    let policy = record.policy.as_deref().and_then(|digest| trail.policy(digest).ok()?);
    let reasons = record
        .rules
        .iter()
        .map(|reason| Explained::new(&record, reason, policy.as_ref()))
        .collect();
    Ok(Explanation {
        summary: summary(&record),
        policy: policy.map(|policy| policy.name),
        reasons,
        record,
    })
}

fn summary(record: &Record) -> String {
    let subject = record.subject();
    let has_run = record.result.is_some() || record.kind == Kind::Result;
    match (record.verdict, record.outcome) {
        _ if record.kind == Kind::Gap => {
            format!("{} records could not be written", record.count.unwrap_or(0))
        }
        (_, Outcome::Refused) if has_run => {
            format!("The result of {subject} was blocked, after the request had run")
        }
        (_, Outcome::Refused) => format!("{subject} was blocked"),
        (_, Outcome::Held) => format!("{subject} was held for approval"),
        (Decision::Deny, _) => {
            format!("{subject} would have been blocked, but audit mode let it through")
        }
        (Decision::RequireApproval, _) => {
            format!("{subject} would have been held, but audit mode let it through")
        }
        (Decision::Allow, _) if record.rules.is_empty() => {
            format!("{subject} was allowed, and no rule objected")
        }
        (Decision::Allow, _) => format!("{subject} was allowed, with findings"),
    }
}

impl Explained {
    fn new(record: &Record, reason: &Reason, policy: Option<&ArchivedPolicy>) -> Self {
        let policy_text = policy
            .zip(reason.policy_line.as_deref())
            .and_then(|(policy, place)| policy.line(place));
        Self {
            reason: reason.clone(),
            policy_text: policy_text.map(|text| text.trim().to_owned()),
            fix: Fix::of(record, reason),
        }
    }
}

impl Fix {
    pub(super) fn of(record: &Record, reason: &Reason) -> Self {
        let mut fix = reason
            .rule
            .map_or_else(|| Self::without_rule(reason), |rule| Self::of_rule(rule, record, reason));
        if let (Action::Ask, Outcome::Held, Some(id)) =
            (reason.action, record.outcome, &record.approval)
        {
            fix.command = Some(format!("ravelin approvals allow {}", shell_word(id)));
            fix.advice = format!("The command allows this one call. {}", fix.advice);
        }
        fix
    }

    fn of_rule(rule: Rule, record: &Record, reason: &Reason) -> Self {
        let tool = record.tool.as_deref();
        let target = format!(
            "--server {} --tool {}",
            shell_word(&record.server),
            tool.map_or("TOOL".into(), shell_word)
        );
        let except = |advice| Self::advise(advice).policy(exception(rule, record, reason));
        match rule {
            _ if reason.code == Code::AnalysisTimeout => Self::without_rule(reason),
            Rule::ToolPoisoning | Rule::HiddenInstructions => {
                Self::advise("If the text is harmless, approve this one definition.").command(format!("ravelin tools approve {target}"))
            }
            Rule::RugPull | Rule::Shadowing => {
                Self::advise("Read `ravelin tools diff`. If the definition is as it should be, `ravelin tools approve` accepts it.")
                    .command(format!("ravelin tools approve {target}"))
            }
            Rule::CapabilityGrant => Self::of_capability(record, reason, &target),
            Rule::ResourceGuard => Self::of_resource(reason).unwrap_or_else(|| except("If this tool may reach it, add an exception.")),
            Rule::RateLimit => Self::advise("Wait, or raise the limit under `rules.rate_limit`."),
            Rule::ArgSchema => except("The caller should mend its arguments. If the server's schema is at fault, add an exception."),
            Rule::ArgExfiltration => except("If this tool is meant to be given such values, add an exception."),
            Rule::ResultInjection => except("If this tool is meant to return such text, add an exception."),
            Rule::SecretRedaction => except("If the model is meant to see such values, add an exception."),
            Rule::FlowGuard => except("If this tool is meant to act on what was read, add an exception."),
            Rule::ServerTrust => Self::advise("Bring the server's entry in the trust snapshot up to date; `ravelin verify` checks it."),
        }
    }

    fn of_capability(record: &Record, reason: &Reason, target: &str) -> Self {
        let decision =
            if reason.action == Action::Deny { Decision::RequireApproval } else { Decision::Allow };
        let advice = match decision {
            Decision::Allow => "To stop being asked, put this entry first.",
            _ => "To be asked instead, put this entry first.",
        };
        let policy = match &record.tool {
            _ if reason.code == Code::InvalidInput => return Self::without_rule(reason),
            Some(_) if reason.policy_line.is_none() => return Self::without_rule(reason),
            Some(_) if reason.why.contains("only approved") => {
                return Self::advise("Approve this definition.")
                    .command(format!("ravelin tools approve {target}"));
            }
            Some(tool) => format!(
                "capabilities:\n  - {{ {}tool: {}, decision: {decision} }}",
                server_key(record),
                literal(tool)
            ),
            None => format!("methods:\n  {}: {decision}", literal(&record.method)),
        };
        Self::advise(advice).policy(policy)
    }

    /// An addition to the list that the path or host was missing from, if that was the cause.
    fn of_resource(reason: &Reason) -> Option<Self> {
        let (key, value) = if reason.why.contains("outside the allowed folders") {
            (
                "fs_allow",
                Some(reason.evidence.clone()).filter(|path| Path::new(path).is_absolute())?,
            )
        } else if reason.why.contains("not among those that the policy allows") {
            ("net_allow", url::Url::parse(&reason.evidence).ok()?.host_str()?.to_owned())
        } else {
            return None;
        };
        let fix = Self::advise(
            "If it should be reachable, add it to the list, beside the entries that are there.",
        );
        Some(fix.policy(format!("rules:\n  resource_guard: {{ {key}: [{}] }}", quoted(&value))))
    }

    fn without_rule(reason: &Reason) -> Self {
        Self::advise(match reason.code {
            Code::EmergencyStop => {
                "`ravelin status` shows the stop, and the command that lifts it."
            }
            Code::AnalysisTimeout => "Try again. If it keeps happening, raise `budget_ms`.",
            Code::ResourceLimit => "If the traffic is honest, raise the limit under `limits`.",
            Code::AuditUnavailable => "Free some space where the state folder is.",
            Code::UpstreamUnavailable => {
                "`ravelin status` and `ravelin doctor` say what is wrong with the server."
            }
            Code::InvalidInput => {
                "The sender has to mend the message. No setting lets a malformed one through."
            }
            _ => {
                "`ravelin tools list` and `ravelin approvals list` show what has been blocked or denied."
            }
        })
    }

    fn advise(advice: &str) -> Self {
        Self { advice: advice.to_owned(), ..Self::default() }
    }

    fn command(self, command: String) -> Self {
        Self { command: Some(command), ..self }
    }

    fn policy(self, policy: String) -> Self {
        Self { policy: Some(policy), ..self }
    }
}

/// An exception for this rule, server and tool, and for one argument if the finding was in one.
fn exception(rule: Rule, record: &Record, reason: &Reason) -> String {
    let tool =
        record.tool.as_deref().map(|tool| format!("tool: {}, ", literal(tool))).unwrap_or_default();
    let argument =
        reason.field.split_once("arguments.").and_then(|(_, path)| path.split(['.', '[']).next());
    let argument = argument
        .filter(|_| rule != Rule::ArgSchema)
        .map(|name| format!("arg: {}, ", literal(name)));
    format!(
        "exceptions:\n  - {{ rule: {rule}, {}{tool}{}reason: say why }}",
        server_key(record),
        argument.unwrap_or_default()
    )
}

fn server_key(record: &Record) -> String {
    if record.server.is_empty() {
        String::new()
    } else {
        format!("server: {}, ", literal(&record.server))
    }
}

/// Quoted, since a peer chose the name and the user may paste the command.
pub(super) fn shell_word(text: &str) -> String {
    shlex::try_quote(&printable(text)).unwrap_or_default().into_owned()
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let record = &self.record;
        writeln!(f, "{}.\n", printable(&self.summary))?;
        row(f, "record", &format!("{}, {}", record.id, local_time(record.time)))?;
        row(f, "client", &format!("{} (session {})", record.client, record.session))?;
        let mode = record.mode.map(|mode| format!(", {mode} mode")).unwrap_or_default();
        row(
            f,
            "policy",
            &format!(
                "{}{mode}",
                self.policy.as_ref().or(record.policy.as_ref()).map_or("", |name| name)
            ),
        )?;
        row(f, "arguments", record.arguments.as_ref().map_or("", |arguments| arguments.get()))?;
        row(f, "approver", record.approver.as_deref().unwrap_or_default())?;
        self.reasons.iter().try_for_each(|reason| write!(f, "\n{reason}"))
    }
}

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reason, policy_text, fix } = self;
        let threat = reason.threat.as_ref().map(|threat| format!("{threat}, ")).unwrap_or_default();
        let basis = if reason.provenance == Provenance::Observed {
            "observed"
        } else {
            "inferred by a heuristic"
        };
        writeln!(
            f,
            "{} ({}{basis}): {}",
            reason.name(),
            printable(&threat),
            printable(&reason.why)
        )?;
        row(f, "field", &reason.field)?;
        row(f, "evidence", &reason.evidence)?;
        row(f, "line", reason.policy_line.as_deref().unwrap_or_default())?;
        row(f, "", policy_text.as_deref().unwrap_or_default())?;
        row(f, "fix", &fix.advice)?;
        fix.command
            .iter()
            .chain(&fix.policy)
            .flat_map(|text| text.lines())
            .try_for_each(|line| row(f, "", &format!("  {line}")))
    }
}

fn row(f: &mut fmt::Formatter<'_>, label: &str, text: &str) -> fmt::Result {
    if text.is_empty() { Ok(()) } else { writeln!(f, "  {label:<10} {}", printable(text)) }
}
