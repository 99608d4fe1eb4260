//! The narrowest change that would let a refused message through.

use std::path::Path;

use serde::Serialize;

use super::draft::literal;
use crate::audit::{Reason, Record};
use crate::engine::Action;
use crate::engine::journal::Outcome;
use crate::frame::{printable, quoted};
use crate::mcp::Code;
use crate::policy::{Decision, Rule};

#[derive(Debug, Default, Serialize)]
pub struct Fix {
    pub advice: String,
    pub command: Option<String>,
    /// YAML to merge into the policy.
    pub policy: Option<String>,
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
