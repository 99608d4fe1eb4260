//! What a peer is told when its message goes no further.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Era, Id, code, compose};

/// The `data.code` of a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    PermissionDenied,
    ApprovalRequired,
    PathEscape,
    ContentBlocked,
    InvalidInput,
    ResourceLimit,
    ToolBudgetExceeded,
    AnalysisTimeout,
    EmergencyStop,
    AuditUnavailable,
    UpstreamUnavailable,
}

impl Code {
    pub const fn name(self) -> &'static str {
        match self {
            Self::PermissionDenied => "PERMISSION_DENIED",
            Self::ApprovalRequired => "APPROVAL_REQUIRED",
            Self::PathEscape => "PATH_ESCAPE",
            Self::ContentBlocked => "CONTENT_BLOCKED",
            Self::InvalidInput => "INVALID_INPUT",
            Self::ResourceLimit => "RESOURCE_LIMIT",
            Self::ToolBudgetExceeded => "TOOL_BUDGET_EXCEEDED",
            Self::AnalysisTimeout => "ANALYSIS_TIMEOUT",
            Self::EmergencyStop => "EMERGENCY_STOP",
            Self::AuditUnavailable => "AUDIT_UNAVAILABLE",
            Self::UpstreamUnavailable => "UPSTREAM_UNAVAILABLE",
        }
    }
}

/// Whether the server ran the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Executed {
    No,
    Yes,
    Unknown,
}

/// How a refusal travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A JSON-RPC error with this code: [`code::REFUSED`] unless the protocol prescribes one.
    Error(i64),
    /// A result with `isError`, which the model reads and can act on.
    ToolError,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: Code,
    /// Short, factual, with the next step, and never the blocked text. The warning against
    /// repeating a call that may have run is added when the reply is written.
    pub message: String,
    pub rule: Option<&'static str>,
    pub threat: Option<&'static str>,
    pub executed: Executed,
    pub record: Option<String>,
    pub approval: Option<String>,
    pub form: Form,
}

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            rule: None,
            threat: None,
            executed: Executed::No,
            record: None,
            approval: None,
            form: Form::Error(code::REFUSED),
        }
    }

    /// The reply to the request `id`.
    pub fn reply(&self, id: &Id, era: Era) -> Vec<u8> {
        let warning = match self.executed {
            Executed::No => "",
            Executed::Yes => " The request has already run, so do not repeat it.",
            Executed::Unknown => " The request may have run, so do not repeat it without checking.",
        };
        let message = format!("{}{warning}", self.message);
        let data = Data {
            code: self.code,
            rule: self.rule,
            threat: self.threat,
            executed: self.executed,
            record: self.record.as_deref(),
            approval: self.approval.as_deref(),
        };
        match self.form {
            Form::Error(code) => {
                compose::error(id, json!({ "code": code, "message": message, "data": data }))
            }
            Form::ToolError => {
                let (content, meta) = (
                    json!([{ "type": "text", "text": message }]),
                    json!({ "ravelin/refusal": data }),
                );
                let kind = if era == Era::Modern { r#""resultType":"complete","# } else { "" };
                compose::result(
                    id,
                    format_args!(r#"{{{kind}"content":{content},"isError":true,"_meta":{meta}}}"#),
                )
            }
        }
    }
}

#[derive(Serialize)]
struct Data<'a> {
    code: Code,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    threat: Option<&'a str>,
    executed: Executed,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<&'a str>,
}
