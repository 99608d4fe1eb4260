//! Opening a connection: directly or through the environment's proxy, with or without TLS.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Request, Uri};
use hyper::client::conn::http1;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio_rustls::rustls::pki_types::ServerName;
use url::{Host, Position, Url};

use super::ClientError;
use super::connection::Connection;
use crate::runtime;
use crate::transport::http::body::Body;
use crate::transport::http::{Io, tls};

/// The time for name lookup, connecting, a proxy's tunnel and TLS together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

/// The way to one origin.
pub(super) struct Route {
    origin: Peer,
    host_header: HeaderValue,
    proxy: Option<Intercept>,
}

struct Peer {
    /// An IPv6 address is in brackets.
    host: String,
    port: u16,
    secure: bool,
}

impl Route {
    pub fn to(url: &Url) -> Result<Self, ClientError> {
        let authority = &url[Position::BeforeHost..Position::AfterPort];
        let uri = Uri::try_from(format!("{}://{authority}", url.scheme()))
            .map_err(|_| ClientError::BadUrl)?;
        Ok(Self {
            origin: Peer::at(&uri).ok_or(ClientError::BadUrl)?,
            host_header: authority.try_into().map_err(|_| ClientError::BadUrl)?,
            // A proxy's loopback is not ours.
            proxy: if is_loopback(url) { None } else { PROXIES.intercept(&uri) },
        })
    }

    /// How `url` is written in a request line.
    pub fn target(&self, url: &Url) -> Result<Uri, ClientError> {
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let target = match self.forwarding_proxy() {
            Some(_) => Uri::try_from(format!("http://{}{path}", self.origin)),
            None => Uri::try_from(path),
        };
        target.map_err(|_| ClientError::BadUrl)
    }

    pub fn add_headers(&self, headers: &mut HeaderMap) {
        headers.entry(HOST).or_insert_with(|| self.host_header.clone());
        headers.extend(self.forwarding_proxy().and_then(proxy_credentials));
    }

    /// The proxy that reads the requests themselves; with TLS it only sees a tunnel.
    fn forwarding_proxy(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|_| !self.origin.secure)
    }

    pub async fn dial(&self) -> Result<Box<Connection>, ClientError> {
        let opened = tokio::time::timeout(CONNECT_TIMEOUT, self.open()).await;
        Connection::new(
            opened.map_err(|_| self.origin.unreachable(io::ErrorKind::TimedOut.into()))??,
        )
        .await
    }

    async fn open(&self) -> Result<Box<dyn Io>, ClientError> {
        let Some(proxy) = &self.proxy else { return self.origin.connect().await };
        let peer = Peer::at(proxy.uri())
            .ok_or_else(|| ClientError::Proxy("is not an HTTP proxy".into()))?;
        let io = peer
            .connect()
            .await
            .map_err(|error| ClientError::Proxy(format!("is out of reach ({error})")))?;
        if self.origin.secure {
            self.origin.start_tls(self.tunnel(io, proxy).await?).await
        } else {
            Ok(io)
        }
    }

    async fn tunnel(&self, io: Box<dyn Io>, proxy: &Intercept) -> Result<Box<dyn Io>, ClientError> {
        let failed =
            |cause: hyper::Error| ClientError::Proxy(format!("opened no tunnel ({cause})"));
        let authority = self.origin.to_string();
        let request = Request::connect(&authority).header(HOST, &authority).body(Body::default());
        let mut request = request.map_err(|_| ClientError::BadUrl)?;
        request.headers_mut().extend(proxy_credentials(proxy));

        let (mut sender, driver) = http1::handshake(TokioIo::new(io)).await.map_err(failed)?;
        let answer = async {
            let status = sender.send_request(request).await.map_err(failed)?.status();
            if status.is_success() {
                Ok(())
            } else {
                Err(ClientError::Proxy(format!("answered HTTP {status}")))
            }
        };
        let ((), parts) =
            tokio::try_join!(answer, async { driver.without_shutdown().await.map_err(failed) })?;
        Ok(parts.io.into_inner())
    }
}

impl Peer {
    fn at(uri: &Uri) -> Option<Self> {
        let (secure, default_port) = match uri.scheme_str()? {
            "http" => (false, 80),
            "https" => (true, 443),
            _ => return None,
        };
        Some(Self {
            host: uri.host()?.to_owned(),
            port: uri.port_u16().unwrap_or(default_port),
            secure,
        })
    }

    fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    async fn connect(&self) -> Result<Box<dyn Io>, ClientError> {
        let stream = runtime::connect((self.bare_host(), self.port))
            .await
            .map_err(|cause| self.unreachable(cause))?;
        if self.secure { self.start_tls(Box::new(stream)).await } else { Ok(Box::new(stream)) }
    }

    async fn start_tls(&self, io: Box<dyn Io>) -> Result<Box<dyn Io>, ClientError> {
        let name =
            ServerName::try_from(self.bare_host().to_owned()).map_err(|_| ClientError::BadUrl)?;
        let handshake =
            async { tls::CONNECTOR.clone().map_err(io::Error::other)?.connect(name, io).await };
        Ok(Box::new(
            handshake.await.map_err(|cause| ClientError::Tls { peer: self.to_string(), cause })?,
        ))
    }

    fn unreachable(&self, cause: io::Error) -> ClientError {
        ClientError::Connect { peer: self.to_string(), cause }
    }
}

impl std::fmt::Display for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn proxy_credentials(proxy: &Intercept) -> Option<(http::HeaderName, HeaderValue)> {
    Some((PROXY_AUTHORIZATION, proxy.basic_auth()?.clone()))
}

/// Whether `url` names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
