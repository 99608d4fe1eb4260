//! One call held up against the ledger: is it stopped, already answered, or must a person be asked?

use std::fmt::Write as _;

use super::{
    Caller, Claim, Digest, Entry, Grant, Ledger, LedgerError, Part, Reason, Request, Target,
    changes,
};
use crate::engine::{Action, Finding, Scope};
use crate::frame::Json;
use crate::mcp::Code;
use crate::policy::Rule;

/// The refusal of a request that an emergency stop covers. State that cannot be read counts as stopped.
#[inline]
pub fn stopped(ledger: &dyn Ledger, scope: &Scope<'_>, tool: Option<&str>) -> Option<Finding> {
    let snapshot = ledger.snapshot();
    if let Some(fault) = &snapshot.fault {
        return Some(fault.refusal());
    }
    if snapshot.stops.is_empty() {
        return None;
    }
    let Scope { server, client, .. } = scope;
    // Whoever asks for a decision says which server and job it is for, and might rather not say.
    let unsaid = if is_proxied(scope) { Part::Absent } else { Part::Undisclosed };
    let target = Target {
        server: if server.name.is_empty() {
            unsaid
        } else {
            Part::Either(&server.name, &server.identity)
        },
        tool: tool.map_or(Part::Absent, Part::Named),
        client: Part::Either(&client.name, &client.id),
        job: scope.job.map_or(unsaid, Part::Named),
    };
    let stop = snapshot.stops.iter().find(|stop| stop.covers(&target))?;
    let why = format!("an operator has stopped {stop}, until they run `{}`", stop.resume_command());
    Some(Finding::refusal(Code::EmergencyStop, why))
}

impl LedgerError {
    /// The refusal of whatever needed the state.
    pub fn refusal(&self) -> Finding {
        Finding::refusal(
            Code::EmergencyStop,
            "the gateway's state cannot be used, which counts as a stop",
        )
        .evidence(&self.0)
    }
}

/// A tool call, or another request that a policy may ask about.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub scope: &'a Scope<'a>,
    /// The tool's name, or the method.
    pub tool: &'a str,
    pub definition: Option<Digest>,
    pub arguments: Option<Json<'a>>,
}

impl Call<'_> {
    /// The refusal of a call that a remembered denial covers.
    #[inline]
    pub fn denial(&self, ledger: &dyn Ledger) -> Option<Finding> {
        let id = &ledger.snapshot().grants.denying(&self.caller())?.id;
        let why =
            format!("an operator has denied it, until they run `ravelin approvals revoke {id}`");
        Some(Finding::new(Rule::CapabilityGrant, Action::Deny, why).code(Code::PermissionDenied))
    }

    /// The remembered answer to `rule`'s question. It allocates nothing.
    #[inline]
    pub fn granted<'l>(&self, ledger: &'l dyn Ledger, rule: Rule) -> Option<&'l Grant> {
        ledger.snapshot().grants.allowing(&self.caller(), rule.name())
    }

    /// Settles the findings that ask: by remembered answers, by spending the answer to this very call,
    /// or else by leaving a request for a person. `digest` is the keyed digest of the arguments.
    pub fn settle(
        &self,
        ledger: &dyn Ledger,
        findings: &[Finding],
        digest: &str,
        masked: String,
    ) -> Result<Claim, LedgerError> {
        let (mut open, mut approver) = (Vec::new(), "");
        for finding in findings.iter().filter(|finding| finding.action == Action::Ask) {
            match finding.rule.and_then(|rule| self.granted(ledger, rule)) {
                Some(grant) => approver = &grant.approver,
                None => open.push(finding),
            }
        }
        if open.is_empty() {
            return Ok(Claim::Allowed { approver: approver.to_owned() });
        }
        let asks = |rule| open.iter().any(|finding| finding.rule == Some(rule));
        let mut request = Request {
            arguments: clipped(masked),
            reasons: open.iter().copied().take(REASONS).map(reason).collect(),
            shadowing: asks(Rule::Shadowing),
            ..self.request(pinned_identity(ledger, self.scope)?, digest)
        };
        if asks(Rule::RugPull) {
            describe_update(ledger, &mut request)?;
        }
        ledger.claim(request)
    }

    fn request(&self, identity: String, arguments_digest: &str) -> Request {
        let Scope { client, server, policy, .. } = self.scope;
        let bound = serde_json::json!([
            client.id,
            identity,
            self.tool,
            self.definition,
            policy.digest,
            arguments_digest
        ]);
        Request {
            lifetime_s: u32::try_from(policy.approvals.expire.as_millis().div_ceil(1000))
                .unwrap_or(u32::MAX),
            client: client.id.to_string(),
            client_name: client.name.to_string(),
            run: client.run.to_string(),
            server: server.name.to_string(),
            identity,
            tool: self.tool.to_owned(),
            definition: self.definition,
            fingerprint: Digest::of(bound.to_string()).to_string(),
            ..Request::default()
        }
    }

    fn caller(&self) -> Caller<'_> {
        let Scope { client, server, .. } = self.scope;
        Caller {
            server: &server.name,
            identity: is_proxied(self.scope).then_some(&server.identity),
            tool: self.tool,
            definition: self.definition,
            client: &client.id,
            run: &client.run,
            arguments: self.arguments,
        }
    }
}

/// Whose pins apply. Where only a server's name is known, those of the server last seen under it.
pub fn pinned_identity(ledger: &dyn Ledger, scope: &Scope<'_>) -> Result<String, LedgerError> {
    let namesake = if is_proxied(scope) {
        None
    } else {
        ledger.identities(&scope.server.name)?.into_iter().next()
    };
    Ok(namesake.unwrap_or_else(|| scope.server.identity.to_string()))
}

fn is_proxied(scope: &Scope<'_>) -> bool {
    !scope.server.endpoint.is_empty()
}

fn reason(finding: &Finding) -> Reason {
    Reason {
        rule: finding.rule.map_or("", Rule::name).to_owned(),
        why: finding.why.to_string(),
        field: finding.field.clone(),
        evidence: finding.evidence.clone(),
        // The flow guard asks whatever has been granted, and the other two are settled by accepting a definition.
        grantable: !matches!(
            finding.rule,
            None | Some(Rule::FlowGuard | Rule::RugPull | Rule::Shadowing)
        ),
    }
}

/// Adds the called tool's change, and as many of the server's other clean changes as can be shown.
fn describe_update(ledger: &dyn Ledger, request: &mut Request) -> Result<(), LedgerError> {
    let (called, others): (Vec<_>, Vec<_>) = ledger
        .entries(Some(&request.identity))?
        .into_iter()
        .partition(|entry| entry.tool == request.tool);
    // Another gateway may have seen yet another definition since; the answer is about this call's.
    let called =
        called.into_iter().zip(request.definition).map(|(entry, digest)| Entry { digest, ..entry });
    for entry in called
        .chain(others.into_iter().filter(|entry| entry.state.is_change() && !entry.is_suspect()))
    {
        let diff = changes(ledger, &entry)?;
        if !request.update.is_empty() && request.diff.len() + diff.len() > SHOWN_BYTES {
            break;
        }
        let kind = if entry.pinned.is_some() { "changed" } else { "added" };
        let _ = write!(request.diff, "{} ({kind})\n{diff}", entry.label().escape_debug());
        request.update.push((entry.tool, entry.digest));
    }
    Ok(())
}

fn clipped(mut arguments: String) -> String {
    let kept = arguments.floor_char_boundary(SHOWN_BYTES);
    if let hidden @ 1.. = arguments.len() - kept {
        arguments.truncate(kept);
        let _ = write!(arguments, "… and {hidden} more bytes that are not shown");
    }
    arguments
}

/// Of the arguments, and of an update's diff.
const SHOWN_BYTES: usize = 256 << 10;
const REASONS: usize = 64;
