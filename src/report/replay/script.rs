//! The captured server, as a replayed session meets it.
//!
//! A replay forwards requests that the gateway refused, so its ids run ahead of the captured ones.
//! Requests are paired by what they ask.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use hashbrown::HashMap;

use crate::frame::{Json, OwnedFrame, Splice, Surrogates};

#[derive(Default)]
pub(super) struct Script {
    /// The replay's requests that have no captured counterpart yet, oldest first, with what they ask.
    unpaired: VecDeque<(u64, u64)>,
    /// The replay's id for each captured one.
    ids: HashMap<u64, u64>,
}

impl Script {
    pub fn replayed_request(&mut self, id: u64, request: Json<'_>) {
        self.unpaired.push_back((id, gist(request)));
    }

    pub fn captured_request(&mut self, request: Json<'_>) {
        let wanted = gist(request);
        let position = self.unpaired.iter().position(|&(_, gist)| gist == wanted);
        let replayed =
            position.and_then(|position| self.unpaired.remove(position)).map(|(id, _)| id);
        self.ids.extend(request.get("id").and_then(Json::as_u64).zip(replayed));
    }

    pub fn replayed_id(&self, captured: u64) -> Option<u64> {
        self.ids.get(&captured).copied()
    }

    /// A captured message with the replay's id, unless it answers a request that the replay did not make.
    pub fn readdress(&mut self, message: OwnedFrame) -> Option<OwnedFrame> {
        let root = message.root();
        let is_reply = root.get("method").is_none();
        let address =
            if is_reply { root.get("id") } else { root.dig(&["params", "progressToken"]) };
        let Some((address, captured)) =
            address.and_then(|address| Some((address, address.as_u64()?)))
        else {
            return Some(message);
        };
        let replayed = if is_reply {
            self.ids.remove(&captured)?
        } else {
            self.replayed_id(captured).unwrap_or(captured)
        };
        let mut splice = Splice::default();
        splice.replace(address.span(), replayed.to_string().as_bytes());
        OwnedFrame::scan(splice.apply(root), Surrogates::Replace).ok()
    }

    /// An error for a request that the captured server never saw, once there are so many that they
    /// would fill the session.
    pub fn give_up(&mut self) -> Option<OwnedFrame> {
        let (id, _) = (self.unpaired.len() > MAX_UNPAIRED).then(|| self.unpaired.pop_front())??;
        let reply = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32603,"message":"not captured"}}}}"#
        );
        OwnedFrame::scan(reply.into_bytes(), Surrogates::Refuse).ok()
    }
}

fn gist(request: Json<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    request.str_at("method").hash(&mut hasher);
    for key in ["name", "uri", "cursor", "taskId", "arguments"] {
        request.dig(&["params", key]).map(Json::raw).hash(&mut hasher);
    }
    hasher.finish()
}

/// Half of the default for `limits.open_requests`.
const MAX_UNPAIRED: usize = 2048;
