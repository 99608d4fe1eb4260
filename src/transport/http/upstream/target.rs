//! Where a server is, and how the gateway proves itself to it.

use std::rc::Rc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use url::Url;

use super::UpstreamError;
use crate::store::Home;
use crate::transport::http::client::{Call, Endpoint, ResponseBody};
use crate::transport::http::oauth::Bearer;

/// A server's URL and credentials. Clones share connections, so make one for each server and thread.
#[derive(Clone)]
pub struct Target {
    pub(super) endpoint: Endpoint,
    pub(super) headers: Rc<HeaderMap>,
    bearer: Option<Rc<Bearer>>,
}

impl Target {
    pub fn new<'h>(
        url: &Url,
        headers: impl IntoIterator<Item = (&'h str, &'h str)>,
    ) -> Result<Self, UpstreamError> {
        let headers = headers.into_iter().map(|(name, value)| {
            let header =
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
            header.ok_or_else(|| UpstreamError::BadHeader(name.to_owned()))
        });
        Ok(Self {
            endpoint: Endpoint::new(url)?,
            headers: Rc::new(headers.collect::<Result<_, _>>()?),
            bearer: None,
        })
    }

    /// Uses what `ravelin login` saves for this server, unless its URL or headers hold credentials.
    /// A login made for the gateway's `client` comes before the common one.
    pub fn with_login(self, home: &Home, client: Option<&str>) -> Self {
        let url = self.endpoint.url();
        let wanted = !self.headers.contains_key(AUTHORIZATION) && url.username().is_empty();
        Self { bearer: wanted.then(|| Bearer::new(home, url, client)), ..self }
    }

    /// Sends a request with the login's token, and once more if it is refused and a newer token exists.
    pub(super) async fn send(
        &self,
        endpoint: &Endpoint,
        call: &Call<'_>,
    ) -> Result<Response<ResponseBody>, UpstreamError> {
        let mut may_retry = true;
        loop {
            let token = match &self.bearer {
                Some(bearer) => bearer.header().await?,
                None => None,
            };
            let headers = || {
                let mut headers = (call.headers)();
                headers.extend(token.clone().map(|token| (AUTHORIZATION, token)));
                headers
            };
            let response = endpoint
                .send(&Call { method: call.method.clone(), headers: &headers, ..*call })
                .await?;
            let refused =
                matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
            match self.bearer.as_ref().filter(|_| refused && std::mem::take(&mut may_retry)) {
                Some(bearer) if Box::pin(bearer.recover(token, &response)).await? => {}
                _ => return Ok(response),
            }
        }
    }
}
