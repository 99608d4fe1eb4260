//! Checking one server against the policy's trust snapshot.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use super::adapter::Fields;
use super::{Malformed, Reason};
use crate::engine::trust::{Claim, Demands, Distrust, Entry, Snapshot};
use crate::frame::{OwnedFrame, Surrogates};
use crate::mcp::Code;
use crate::policy::{Decision, Policy, Rule};

#[derive(Debug, Serialize)]
pub struct Verified {
    pub trusted: bool,
    /// What the rule would do with the server's calls.
    pub verdict: Decision,
    pub reasons: Vec<Objection>,
    /// Always `local_snapshot`: nothing is looked up anywhere.
    pub trust_model: &'static str,
    pub snapshot_path: Option<PathBuf>,
    /// What the snapshot says of the server.
    pub entry: Option<Entry>,
    pub policy_digest: Arc<str>,
}

#[derive(Debug, Serialize)]
pub struct Objection {
    /// One word for each way in which trust can fail.
    pub reason: &'static str,
    #[serde(flatten)]
    pub details: Reason,
}

impl Verified {
    /// `server` is JSON with `server_id`, `server_name`, `publisher` and `endpoint`.
    pub fn check(policy: &Policy, server: Vec<u8>, now: SystemTime) -> Result<Self, Malformed> {
        let (claim, settings) = (claim(server)?, &policy.rules.server_trust);
        let snapshot = match &settings.text {
            Some(Ok(text)) => Snapshot::parse(text),
            Some(Err(cause)) => Err(Distrust::SnapshotMissing(cause.clone())),
            None => Err(Distrust::SnapshotMissing(
                "the policy sets no `rules.server_trust.snapshot`".to_owned(),
            )),
        };
        let (distrust, mut entry) = match snapshot {
            Ok(snapshot) => (
                snapshot.objections(&claim, Demands::of(settings), now),
                snapshot.entries(&claim).next().cloned(),
            ),
            Err(distrust) => (vec![distrust], None),
        };
        if let Some(endpoint) = entry.as_mut().and_then(|entry| entry.server.endpoint.as_mut()) {
            *endpoint = crate::detect::mask(endpoint).into_owned();
        }
        let code = if settings.decision == Decision::RequireApproval {
            Code::ApprovalRequired
        } else {
            Code::PermissionDenied
        };
        let objection = |distrust: &Distrust| Objection {
            reason: distrust.reason(),
            details: Reason {
                code,
                rule: Some(Rule::ServerTrust),
                threat: None,
                message: distrust.to_string(),
            },
        };
        Ok(Self {
            trusted: distrust.is_empty(),
            verdict: if distrust.is_empty() { Decision::Allow } else { settings.decision },
            reasons: distrust.iter().map(objection).collect(),
            trust_model: "local_snapshot",
            snapshot_path: settings.snapshot.clone(),
            entry,
            policy_digest: Arc::clone(&policy.digest),
        })
    }
}

fn claim(json: Vec<u8>) -> Result<Claim, Malformed> {
    let frame = OwnedFrame::scan(json, Surrogates::Refuse)?;
    let fields = Fields::of(frame.root(), "the server")?;
    let text = |key| Ok::<_, Malformed>(fields.text(key)?.map(str::to_owned));
    let (server_id, server_name) = (text("server_id")?, text("server_name")?);
    if server_id.is_none() && server_name.is_none() {
        return Err(Malformed::NoServer);
    }
    Ok(Claim { server_id, server_name, publisher: text("publisher")?, endpoint: text("endpoint")? })
}

impl Display for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", if self.trusted { "trusted" } else { "not trusted" })?;
        self.reasons.iter().try_for_each(|objection| {
            writeln!(f, "  {}: {}", objection.reason, objection.details.message)
        })?;
        let path = self
            .snapshot_path
            .as_ref()
            .map_or_else(|| "none".into(), |path| path.to_string_lossy());
        writeln!(f, "Trust model: {} ({path})", self.trust_model)
    }
}
