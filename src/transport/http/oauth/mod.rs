//! OAuth 2.1 towards an upstream: the interactive login, and the token that requests then carry.

mod bearer;
mod callback;
mod challenge;
mod discovery;
mod grant;
mod login;
mod registration;
#[cfg(test)]
mod tests;
mod vault;
mod vetting;

use std::io;

pub(super) use self::bearer::Bearer;
pub use self::login::{Login, Outcome, Prompt, Summary};
pub use self::registration::Identity;
pub use self::vault::Vault;
use super::client::ClientError;
use crate::store::StoreError;

/// The limit on any document or answer from an authorization server.
const MAX_DOCUMENT_BYTES: usize = 256 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot lock the saved login: {0}")]
    Lock(io::Error),
    #[error(
        "the saved login is damaged or from a newer version; remove it with `ravelin login --forget`"
    )]
    Unreadable,
    #[error(
        "a login needs an https URL, or its token would travel in the clear; use the server's https address"
    )]
    Cleartext,
    #[error(
        "the server's {0} is refused: it must be a plain https URL, and no more local than the server itself; tell its operator"
    )]
    UnsafeUrl(&'static str),
    #[error(
        "the server's {0} is missing or malformed; check the server's URL, or tell its operator"
    )]
    Document(&'static str),
    #[error(
        "the server's metadata describes another resource, so no token is requested; use the URL that its operator publishes"
    )]
    ForeignResource,
    #[error(
        "the authorization server does not name itself as the issuer that was asked, so the login is refused; tell the server's operator"
    )]
    Issuer,
    #[error(
        "the server now names another authorization server than the one that this client id was used with; if that is right, run `ravelin login --forget` and log in again"
    )]
    IssuerChanged,
    #[error(
        "the authorization server does not offer PKCE with S256, which MCP requires; put a token in the server's `headers` instead"
    )]
    NoPkce,
    #[error(
        "the authorization server does not register clients; get a client id from its operator and pass --client-id"
    )]
    NoRegistration,
    #[error("--client-credentials needs --client-id, and its secret in RAVELIN_CLIENT_SECRET")]
    NoCredentials,
    #[error(
        "the authorization server did not register this client ({0}); pass --client-id if you have one"
    )]
    Registration(String),
    #[error(
        "cannot listen on port {0} for the browser: {1}; close what uses it, or choose another with --port"
    )]
    Port(u16, io::Error),
    #[error("nobody finished the login in time; run the command again")]
    Abandoned,
    #[error(
        "the authorization server refused: {0}; check the client id and the scopes, and log in again"
    )]
    Refused(String),
    #[error("the login has expired; run `ravelin login` for this server again")]
    Expired,
    #[error("the login could not be renewed, and is kept for the next try: {0}")]
    Renewal(String),
}

/// Only an error's code is shown: the rest is a peer's free text, which can reach a model.
fn error_code(code: &str) -> String {
    let is_code =
        code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    if is_code { code } else { "unknown error" }.to_owned()
}
