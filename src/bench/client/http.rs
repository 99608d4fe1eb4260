//! One MCP session over one HTTP connection.

use std::collections::VecDeque;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use url::Url;

use crate::bench::Error;
use crate::bench::sample::MESSAGE_BYTES;
use crate::mcp::{Era, Method, Revision};
use crate::transport::http::client::Endpoint;
use crate::transport::http::{headers, sse};

pub struct Remote {
    endpoint: Endpoint,
    headers: HeaderMap,
    mirrors: bool,
    /// The messages of the last answer, and the one of them that was last given out.
    received: VecDeque<Bytes>,
    current: Bytes,
}

impl Remote {
    pub fn new(url: &Url, token: Option<&str>) -> Result<Self, Error> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(headers::JSON));
        headers.insert(ACCEPT, HeaderValue::from_static(headers::JSON_OR_EVENTS));
        headers.extend(
            token.and_then(|token| {
                Some((AUTHORIZATION, format!("Bearer {token}").try_into().ok()?))
            }),
        );
        Ok(Self {
            endpoint: Endpoint::new(url)?,
            headers,
            mirrors: false,
            received: VecDeque::new(),
            current: Bytes::new(),
        })
    }

    pub(super) fn agree(&mut self, revision: Revision) {
        self.headers.insert(headers::PROTOCOL_VERSION, HeaderValue::from_static(revision.name()));
        self.mirrors = revision.era() == Era::Modern;
    }

    pub(super) async fn post(
        &mut self,
        message: &[u8],
        method: Method,
        name: &str,
    ) -> Result<(), Error> {
        if self.mirrors {
            self.headers.insert(headers::METHOD, HeaderValue::from_static(method.name()));
            match headers::encode_mirrored(name).filter(|_| !name.is_empty()) {
                Some(name) => self.headers.insert(headers::NAME, name),
                None => self.headers.remove(headers::NAME),
            };
        }
        let body = Bytes::copy_from_slice(message);
        let (head, body) = self
            .endpoint
            .fetch(http::Method::POST, &self.headers, body, MESSAGE_BYTES)
            .await?
            .into_parts();
        if !head.status.is_success() {
            return Err(Error::wrong_reply(
                &format!("{} (HTTP {})", method.name(), head.status),
                &body,
            ));
        }
        if method == Method::Initialize {
            self.headers.extend(
                head.headers.get(headers::SESSION_ID).map(|id| (headers::SESSION_ID, id.clone())),
            );
        }
        self.received.clear();
        if headers::has_type(&head.headers, headers::EVENT_STREAM) {
            let (mut decoder, mut rest) = (sse::Decoder::new(MESSAGE_BYTES), &*body);
            while let Some(sse::Event::Data { data, .. }) = decoder.next(&mut rest) {
                self.received.push_back(Bytes::copy_from_slice(data));
            }
        } else {
            self.received.push_back(body);
        }
        Ok(())
    }

    pub(super) fn next_message(&mut self) -> Result<&[u8], Error> {
        self.current = self.received.pop_front().ok_or(Error::Ended)?;
        Ok(&self.current)
    }
}
