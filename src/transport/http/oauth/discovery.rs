//! Finding a server's authorization server (RFC 9728, RFC 8414, OpenID Connect Discovery).

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use url::Url;

use super::challenge::Challenge;
use super::vetting::{checked, covers};
use super::{LoginError, MAX_DOCUMENT_BYTES};
use crate::mcp::{self, Id, Revision, compose};
use crate::transport::http::client::{Call, ClientError, Endpoint, FETCH_TIMEOUT, is_loopback};
use crate::transport::http::headers::{self, JSON};

/// An authorization server, and what to ask of it. All its URLs are checked.
pub(super) struct Provider {
    pub issuer: String,
    /// The audience of the token.
    pub resource: String,
    /// The scopes that the MCP server asks for.
    pub scopes: Vec<String>,
    pub authorization: Option<Url>,
    pub token: Url,
    pub registration: Option<Url>,
    pub features: Features,
}

/// Servers leave out what they lack, or write null.
#[derive(Default, Deserialize)]
pub(super) struct Features {
    pub scopes_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
}

pub(super) fn lists(list: &Option<Vec<String>>, value: &str) -> bool {
    list.iter().flatten().any(|listed| listed == value)
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct IssuerMetadata {
    issuer: String,
    authorization_endpoint: Option<String>,
    token_endpoint: String,
    registration_endpoint: Option<String>,
    #[serde(flatten)]
    features: Features,
}

/// `None` if the server wants no login.
pub(super) async fn discover(server: &Url) -> Result<Option<Provider>, LoginError> {
    let (status, challenge) = provoke(server).await?;
    let described = resource_metadata(server, &challenge).await?;
    if described.is_none() && status != StatusCode::UNAUTHORIZED {
        return Ok(None);
    }
    if server.scheme() != "https" && !is_loopback(server) {
        return Err(LoginError::Cleartext);
    }
    let (resource, supported, metadata) = match described {
        Some(ResourceMetadata { resource, authorization_servers, scopes_supported }) => {
            let issuer =
                authorization_servers.first().ok_or(LoginError::Document("resource metadata"))?;
            let metadata = issuer_metadata(server, issuer).await?;
            (
                resource,
                scopes_supported,
                metadata.ok_or(LoginError::Document("authorization server metadata"))?,
            )
        }
        // Under 2025-03-26 the MCP server is its own authorization server.
        None => {
            let origin = server.origin().ascii_serialization();
            let metadata = issuer_metadata(server, &origin).await?;
            let path = if server.path() == "/" { "" } else { server.path() };
            (format!("{origin}{path}"), None, metadata.unwrap_or_else(|| default_endpoints(origin)))
        }
    };
    let optional =
        |url: Option<String>, role| url.map(|url| checked(server, &url, role)).transpose();
    Ok(Some(Provider {
        issuer: metadata.issuer,
        resource,
        scopes: if challenge.scopes.is_empty() {
            supported.unwrap_or_default()
        } else {
            challenge.scopes
        },
        authorization: optional(metadata.authorization_endpoint, "authorization endpoint")?,
        token: checked(server, &metadata.token_endpoint, "token endpoint")?,
        registration: optional(metadata.registration_endpoint, "registration endpoint")?,
        features: metadata.features,
    }))
}

/// Asks for the tools without a token. Unlike `initialize`, that leaves no session behind.
async fn provoke(server: &Url) -> Result<(StatusCode, Challenge), LoginError> {
    let mut headers = metadata_headers();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
    headers.insert(ACCEPT, HeaderValue::from_static(headers::JSON_OR_EVENTS));
    let request = compose::request(&Id::number(1), mcp::Method::ListTools, "{}");
    let call = Call {
        method: Method::POST,
        headers: &|| headers.clone(),
        body: &request.into(),
        repeatable: true,
    };
    let answer = timeout(FETCH_TIMEOUT, Endpoint::new(server)?.send(&call))
        .await
        .map_err(|_| ClientError::TimedOut)??;
    Ok((answer.status(), Challenge::of(answer.headers())))
}

async fn resource_metadata(
    server: &Url,
    challenge: &Challenge,
) -> Result<Option<ResourceMetadata>, LoginError> {
    let places = match &challenge.resource_metadata {
        Some(named) => vec![checked(server, named, "resource metadata URL")?],
        None => {
            let [own, root] = [server.path(), ""]
                .map(|path| well_known(server, "", "oauth-protected-resource", path));
            // RFC 9728 keeps the query, though many servers take it for no part of the resource.
            let mut exact = own.clone();
            exact.set_query(server.query());
            vec![exact, own, root]
        }
    };
    match first_document::<ResourceMetadata>(places).await? {
        Some(metadata) if !covers(&metadata.resource, server) => Err(LoginError::ForeignResource),
        None if challenge.resource_metadata.is_some() => {
            Err(LoginError::Document("resource metadata"))
        }
        found => Ok(found),
    }
}

async fn issuer_metadata(server: &Url, issuer: &str) -> Result<Option<IssuerMetadata>, LoginError> {
    let url = checked(server, issuer, "authorization server")?;
    let places = vec![
        well_known(&url, "", "oauth-authorization-server", url.path()),
        well_known(&url, "", "openid-configuration", url.path()),
        well_known(&url, url.path(), "openid-configuration", ""),
    ];
    match first_document::<IssuerMetadata>(places).await? {
        // URL libraries add a slash to a bare origin, so honest servers differ in it.
        Some(metadata) if metadata.issuer.trim_end_matches('/') != issuer.trim_end_matches('/') => {
            Err(LoginError::Issuer)
        }
        found => Ok(found),
    }
}

fn default_endpoints(origin: String) -> IssuerMetadata {
    IssuerMetadata {
        authorization_endpoint: Some(format!("{origin}/authorize")),
        token_endpoint: format!("{origin}/token"),
        registration_endpoint: Some(format!("{origin}/register")),
        // That revision requires PKCE of every server.
        features: Features {
            code_challenge_methods_supported: Some(vec!["S256".into()]),
            ..Features::default()
        },
        issuer: origin,
    }
}

fn well_known(base: &Url, before: &str, name: &str, after: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!(
        "{}/.well-known/{name}{}",
        before.trim_end_matches('/'),
        after.trim_end_matches('/')
    ));
    url.set_query(None);
    url
}

async fn first_document<T: DeserializeOwned>(
    mut places: Vec<Url>,
) -> Result<Option<T>, LoginError> {
    places.dedup();
    for place in places {
        let answer = Endpoint::new(&place)?
            .fetch(Method::GET, &metadata_headers(), Bytes::new(), MAX_DOCUMENT_BYTES)
            .await?;
        if let (StatusCode::OK, Ok(document)) =
            (answer.status(), serde_json::from_slice(answer.body()))
        {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

fn metadata_headers() -> HeaderMap {
    let version = HeaderValue::from_static(Revision::LATEST_LEGACY.name());
    HeaderMap::from_iter([
        (ACCEPT, HeaderValue::from_static(JSON)),
        (headers::PROTOCOL_VERSION, version),
    ])
}
