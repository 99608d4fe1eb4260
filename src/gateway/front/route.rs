//! Which servers a request is for, which session it belongs to, and which worker owns that.

use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use sha2::{Digest as _, Sha256};

use super::Front;
use super::access::Principal;
use super::refusal::Refused;
use crate::frame::{OwnedFrame, Surrogates};
use crate::gateway::{LARGE_FRAME, Target};
use crate::mcp::{Era, Method, Revision, meta};
use crate::transport::http::headers::{PROTOCOL_VERSION, SESSION_ID};
use crate::transport::http::server::only;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Session(SessionId),
    /// The modern era: one standing session for each client and target.
    Stateless,
    /// No header says where it belongs, as is right only for `initialize`.
    New,
}

/// `/mcp` or `/mcp/NAME`, with or without a last slash.
pub(super) fn target(path: &str) -> Option<Target> {
    match path.strip_suffix('/').unwrap_or(path).strip_prefix("/mcp")? {
        "" => Some(Target::All),
        rest => Some(Target::Server(
            percent_decode_str(rest.strip_prefix('/')?).decode_utf8().ok()?.into(),
        )),
    }
}

/// `None` without the header, and `Some(None)` for a revision that is not known.
pub(super) fn era(headers: &HeaderMap) -> Option<Option<Era>> {
    let named = || only(headers, PROTOCOL_VERSION).and_then(Revision::from_name).map(Revision::era);
    headers.contains_key(PROTOCOL_VERSION).then(named)
}

impl Place {
    pub fn by_headers(headers: &HeaderMap) -> Result<Self, Refused> {
        match (era(headers), headers.contains_key(SESSION_ID)) {
            (Some(Some(Era::Modern)), _) => Ok(Self::Stateless),
            (Some(None), true) => Err(Refused::Version),
            (_, true) => only(headers, SESSION_ID)
                .and_then(SessionId::parse)
                .map(Self::Session)
                .ok_or(Refused::UnknownSession),
            (_, false) => Ok(Self::New),
        }
    }

    /// Settles [`Place::New`]. What only looks modern goes where the hub can say what is wrong with it.
    pub fn by_body(headers: &HeaderMap, body: &[u8]) -> Result<Self, Refused> {
        if body.len() > LARGE_FRAME {
            return Err(Refused::NoSession);
        }
        let frame =
            OwnedFrame::scan(body.to_vec(), Surrogates::Refuse).map_err(Refused::Malformed)?;
        let method = frame.root().str_at("method").map(Method::from_name);
        let is_modern = frame.root().dig(&["params", "_meta", meta::PROTOCOL_VERSION]).is_some();
        match method {
            Some(Method::Initialize) if !is_modern => Ok(Self::New),
            Some(Method::Discover | Method::Listen) => Ok(Self::Stateless),
            _ if is_modern || era(headers) == Some(None) || !frame.root().is_object() => {
                Ok(Self::Stateless)
            }
            _ => Err(Refused::NoSession),
        }
    }

    /// `None` if any worker will do.
    pub fn owner(self, front: &Front, principal: &Principal, target: &Target) -> Option<usize> {
        let home = || front.gateway.home_worker(target, &principal.client.name);
        match self {
            Self::Session(id) => Some(id.owner(front.inboxes.len())),
            Self::Stateless => {
                home().or(Some(SessionId::standing(principal, target).owner(front.inboxes.len())))
            }
            Self::New => home(),
        }
    }
}

/// Two bytes that name the owning worker, and 144 random bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct SessionId([u8; 20]);

impl SessionId {
    pub fn random(owner: usize) -> Result<Self, getrandom::Error> {
        let mut id = [0; 20];
        getrandom::fill(&mut id)?;
        let [high, low, ..] = &mut id;
        [*high, *low] = (owner as u16).to_be_bytes();
        Ok(Self(id))
    }

    /// Stands in for the id that a modern client does not have. It is never accepted from outside.
    pub fn standing(principal: &Principal, target: &Target) -> Self {
        let server = match target {
            Target::All => "",
            Target::Server(name) => name,
        };
        let digest: [u8; 32] = Sha256::new()
            .chain_update(&*principal.client.name)
            .chain_update([0])
            .chain_update(server)
            .finalize()
            .into();
        Self(digest.first_chunk().copied().unwrap_or_default())
    }

    pub fn parse(text: &str) -> Option<Self> {
        const_hex::decode_to_array(text).ok().map(Self)
    }

    pub fn header(self) -> Option<HeaderValue> {
        const_hex::encode(self.0).try_into().ok()
    }

    pub fn owner(self, workers: usize) -> usize {
        let [high, low, ..] = self.0;
        usize::from(u16::from_be_bytes([high, low])) % workers
    }
}
