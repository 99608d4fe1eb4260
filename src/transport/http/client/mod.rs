//! A pooled HTTP client that knows whether a request may have reached the server.

mod connection;
mod dial;
mod pool;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use base64::Engine as _;
use bytes::Bytes;
use http::header::{AUTHORIZATION, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use url::Url;

pub use self::connection::ResponseBody;
pub use self::dial::is_loopback;
use self::pool::Pool;
use super::body::{self, Body, ReadError};
use super::headers::{self, EncodingError};

/// Redirects followed for one request, all within its origin.
const MAX_REDIRECTS: usize = 3;
/// The time for a whole [`Endpoint::fetch`].
pub(super) const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

/// No message holds a URL's path or query, which can be secret.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the URL must start with http:// or https:// and name a host")]
    BadUrl,
    #[error("cannot connect to {peer}: {cause}")]
    Connect { peer: String, cause: io::Error },
    #[error("the proxy that the environment names {0}; check HTTPS_PROXY, HTTP_PROXY and NO_PROXY")]
    Proxy(String),
    #[error("TLS with {peer} failed: {cause}; to trust a private authority, set SSL_CERT_FILE")]
    Tls { peer: String, cause: io::Error },
    #[error("the server closed the connection before the request was written")]
    Closed,
    #[error("the server redirects to another origin, or in a loop; configure its final URL")]
    Redirect,
    #[error("the connection broke: {0}")]
    Broken(hyper::Error),
    #[error("the server did not answer in time")]
    TimedOut,
    #[error("the answer is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the server's answer is refused: {0}")]
    Encoding(#[from] EncodingError),
}

impl ClientError {
    /// False only if the server certainly did not act on the request.
    pub fn may_have_run(&self) -> bool {
        matches!(self, Self::Broken(_) | Self::TimedOut | Self::TooLarge(_) | Self::Encoding(_))
    }
}

/// A URL, parsed once, with connections to its origin. Clones share the connections.
#[derive(Clone)]
pub struct Endpoint {
    url: Rc<Url>,
    target: Uri,
    pool: Rc<Pool>,
    /// From the URL's user name and password.
    basic: Option<HeaderValue>,
}

/// One request. Its headers are made on demand, as a second attempt is too rare to pay for a copy.
pub struct Call<'a> {
    pub method: Method,
    pub headers: &'a dyn Fn() -> HeaderMap,
    pub body: &'a Bytes,
    /// It may be sent again if a reused connection breaks before any answer.
    pub repeatable: bool,
}

impl Endpoint {
    pub fn new(url: &Url) -> Result<Self, ClientError> {
        let pool = Rc::new(Pool::new(url)?);
        Ok(Self {
            url: Rc::new(url.clone()),
            target: pool.route.target(url)?,
            pool,
            basic: basic_credentials(url),
        })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Resolves a reference from the server, which must stay on this origin.
    pub fn join(&self, reference: &str) -> Result<Self, ClientError> {
        let url = self.url.join(reference).ok().filter(|url| url.origin() == self.url.origin());
        let url = url.ok_or(ClientError::Redirect)?;
        Ok(Self { target: self.pool.route.target(&url)?, url: Rc::new(url), ..self.clone() })
    }

    /// Sends a request and reads its whole answer, of at most `limit` bytes.
    pub async fn fetch(
        &self,
        method: Method,
        headers: &HeaderMap,
        body: Bytes,
        limit: usize,
    ) -> Result<Response<Bytes>, ClientError> {
        let call = Call {
            repeatable: method.is_idempotent(),
            method,
            headers: &|| headers.clone(),
            body: &body,
        };
        let exchange = async {
            let (head, mut body) = self.send(&call).await?.into_parts();
            Ok(Response::from_parts(head, body.read_to_end(limit).await?))
        };
        tokio::time::timeout(FETCH_TIMEOUT, exchange).await.unwrap_or(Err(ClientError::TimedOut))
    }

    /// Sends a request and waits, for as long as the caller does, for the head of its answer.
    pub async fn send(&self, call: &Call<'_>) -> Result<Response<ResponseBody>, ClientError> {
        let mut moved = None;
        for _ in 0..=MAX_REDIRECTS {
            let endpoint = moved.as_ref().unwrap_or(self);
            let response = self.pool.send(|| endpoint.request(call), call.repeatable).await?;
            let Some(location) = redirection(&call.method, &response) else {
                headers::check_encoding(response.headers())
                    .or_else(|error| tolerate(error, response.status()))?;
                return Ok(response);
            };
            moved = Some(endpoint.join(location)?);
        }
        Err(ClientError::Redirect)
    }

    fn request(&self, call: &Call<'_>) -> Request<Body> {
        const PRODUCT: HeaderValue =
            HeaderValue::from_static(concat!("ravelin/", env!("CARGO_PKG_VERSION")));

        let mut headers = (call.headers)();
        self.pool.route.add_headers(&mut headers);
        headers.entry(USER_AGENT).or_insert(PRODUCT);
        if let Some(basic) = &self.basic {
            headers.entry(AUTHORIZATION).or_insert_with(|| basic.clone());
        }
        let mut request = Request::new(call.body.clone().into());
        *request.method_mut() = call.method.clone();
        *request.uri_mut() = self.target.clone();
        *request.headers_mut() = headers;
        request
    }
}

impl ResponseBody {
    pub async fn read_to_end(&mut self, limit: usize) -> Result<Bytes, ClientError> {
        body::read_to_end(self, limit, async |_| ()).await.map_err(|error| match error {
            ReadError::TooLarge => ClientError::TooLarge(limit),
            ReadError::Broken(cause) => cause,
        })
    }
}

/// Web servers write their error pages in any charset, and the status is what matters about those.
fn tolerate(error: EncodingError, status: StatusCode) -> Result<(), EncodingError> {
    if status.is_success() { Err(error) } else { Ok(()) }
}

/// Where the same request is to be sent instead. Only 307 and 308 say so about a POST.
fn redirection<'r>(method: &Method, response: &'r Response<ResponseBody>) -> Option<&'r str> {
    let status = response.status().as_u16();
    let moved =
        matches!(status, 307 | 308) || (matches!(status, 301..=303) && method == Method::GET);
    moved.then(|| response.headers().get(LOCATION)?.to_str().ok())?
}

fn basic_credentials(url: &Url) -> Option<HeaderValue> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let encoded = base64::engine::general_purpose::STANDARD
        .encode(percent_decode_str(&pair).collect::<Vec<_>>());
    format!("Basic {encoded}").try_into().ok()
}
