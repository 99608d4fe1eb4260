//! Requests that the listener turns away, each with an HTTP status and a JSON-RPC error.

use http::StatusCode;

use crate::frame::{Salvage, ScanError};
use crate::mcp::{Code, Era, Executed, Id, Refusal, code, compose};
use crate::transport::http::headers::JSON;
use crate::transport::http::server::{self, Rejection, Response};

#[derive(Debug, thiserror::Error)]
pub(super) enum Refused {
    #[error(transparent)]
    Http(#[from] Rejection),
    #[error("it has reached its limit of {0} connections (`limits.connections`)")]
    Connections(usize),
    #[error("it has reached its limit of {0} sessions (`limits.sessions`)")]
    Sessions(usize),
    #[error("it cannot take requests just now")]
    Unavailable,
    #[error("this client has no server of that name")]
    UnknownServer,
    #[error("the session is unknown or has ended; initialize again")]
    UnknownSession,
    /// Not a 404, after which a client or another gateway would send the request again.
    #[error("its session ended before the answer came")]
    Ended,
    #[error("the Mcp-Session-Id header is missing; initialize first")]
    NoSession,
    #[error("the MCP-Protocol-Version header names no revision that has sessions")]
    Version,
    #[error("the stream that Last-Event-ID names can no longer be resumed")]
    StreamGone,
    #[error("{0}")]
    Malformed(ScanError),
}

impl Refused {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Http(rejection) => rejection.status(),
            Self::Connections(_) | Self::Sessions(_) | Self::Unavailable | Self::Ended => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::UnknownServer | Self::UnknownSession => StatusCode::NOT_FOUND,
            Self::NoSession | Self::Version | Self::StreamGone | Self::Malformed(_) => {
                StatusCode::BAD_REQUEST
            }
        }
    }

    /// The error is under the request's own id if its `body` is at hand and has one.
    pub fn response(&self, body: Option<&[u8]>) -> Response {
        let salvage = body.map(|body| Salvage::of(body, body)).filter(|salvage| salvage.has_method);
        let id =
            salvage.and_then(|salvage| salvage.id).map_or_else(Id::null, |id| Id::written(&id));
        let remedy = match self {
            Self::Http(Rejection::Host) => " The operator can allow it with --allow-host.",
            Self::Http(Rejection::Origin) => " The operator can allow it with --allow-origin.",
            Self::Http(Rejection::Token) => " The operator has it from `ravelin token`.",
            Self::Http(Rejection::NotFound) => " MCP is served at /mcp, as Streamable HTTP.",
            Self::UnknownServer => " /healthz lists them, given the token.",
            _ => "",
        };
        let message = format!("Ravelin refused the request: {self}.{remedy}");
        let error = match self {
            Self::Connections(_)
            | Self::Sessions(_)
            | Self::Http(Rejection::TooLarge(_) | Rejection::TooSlow) => {
                Refusal::new(Code::ResourceLimit, message).reply(&id, Era::Legacy)
            }
            Self::Ended => {
                let refusal = Refusal::new(Code::UpstreamUnavailable, message);
                Refusal { executed: Executed::Unknown, ..refusal }.reply(&id, Era::Legacy)
            }
            Self::Malformed(_) => compose::plain_error(&id, code::PARSE_ERROR, &message),
            _ => compose::plain_error(&id, code::INVALID_REQUEST, &message),
        };
        match self {
            Self::Http(rejection) => rejection.respond_with(JSON, error),
            _ => server::respond(self.status(), JSON, error),
        }
    }
}
