//! Finding a server's authorization server (RFC 9728, RFC 8414, OpenID Connect Discovery).

use std::net::IpAddr;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use url::{Host, Url};

use super::challenge::Challenge;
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

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Features {
    pub scopes_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: bool,
    pub authorization_response_iss_parameter_supported: bool,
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
            (
                format!("{origin}{}", server.path()),
                None,
                metadata.unwrap_or_else(|| default_endpoints(origin)),
            )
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
        None => [server.path(), ""]
            .map(|path| well_known(server, "", "oauth-protected-resource", path))
            .into(),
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

/// Whether a token for `resource` is meant for `server`. Otherwise a hostile server could have the
/// user fetch it a token for another one.
fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let rest = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

/// A URL that the server chose. TLS keeps a public name from leading to a private service, and an
/// address may be no more local than the server's own. One of them is handed to the desktop's
/// opener, often a script, so none may hold what a shell would act on.
fn checked(server: &Url, text: &str, role: &'static str) -> Result<Url, LoginError> {
    let plain = |text: &str| {
        !text.contains(|c: char| !c.is_ascii_graphic() || "`$;|'\"<>\\(){}^#".contains(c))
    };
    let safe = |url: &Url| {
        let transport = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
        transport
            && url.username().is_empty()
            && url.password().is_none()
            && locality(url) <= locality(server)
    };
    Url::parse(text).ok().filter(|url| plain(text) && safe(url)).ok_or(LoginError::UnsafeUrl(role))
}

#[derive(PartialEq, PartialOrd)]
enum Locality {
    Public,
    Private,
    Loopback,
    /// Where cloud hosts keep their own credentials.
    LinkLocal,
}

fn locality(url: &Url) -> Locality {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => IpAddr::V4(address),
        Some(Host::Ipv6(address)) => address.to_canonical(),
        Some(Host::Domain(name))
            if name.trim_end_matches('.').rsplit('.').next() == Some("localhost") =>
        {
            return Locality::Loopback;
        }
        _ => return Locality::Public,
    };
    match address {
        _ if address.is_loopback() || address.is_unspecified() => Locality::Loopback,
        IpAddr::V4(address) if address.is_link_local() => Locality::LinkLocal,
        IpAddr::V6(address) if address.is_unicast_link_local() => Locality::LinkLocal,
        IpAddr::V4(address) if address.is_private() => Locality::Private,
        IpAddr::V6(address) if address.is_unique_local() => Locality::Private,
        _ => Locality::Public,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_server_cannot_name_local_or_unusual_urls() {
        let server = Url::parse("https://mcp.example/mcp").unwrap();
        assert!(checked(&server, "https://login.example/t/authorize?tenant=a&x=1", "URL").is_ok());
        for url in [
            "http://login.example/",
            "http://127.0.0.1/",
            "https://localhost./",
            "https://0x7f.1/",
            "https://[::ffff:10.0.0.1]/",
            "https://169.254.0.9/",
            "https://user@login.example/",
            "https://login.example/$(id)",
            "https://login.example/a;b",
            "file:///etc/hosts",
            "javascript:alert",
            "a:$(id)",
        ] {
            assert!(checked(&server, url, "URL").is_err(), "{url}");
        }
    }

    #[test]
    fn a_resource_covers_only_its_own_paths() {
        let server = Url::parse("https://mcp.example/team/mcp").unwrap();
        for resource in
            ["https://mcp.example", "https://mcp.example/team/", "https://MCP.example:443/team/mcp"]
        {
            assert!(covers(resource, &server), "{resource}");
        }
        for resource in [
            "https://other.example/team/mcp",
            "https://mcp.example/tea",
            "https://mcp.example/team/mcp/x",
        ] {
            assert!(!covers(resource, &server), "{resource}");
        }
    }
}
