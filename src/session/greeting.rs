//! The server's answer to the handshake, and each client's copy of it.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use super::from_client::with_id;
use super::parties::Declared;
use super::{ClientKey, Context, Delivery, Incoming, Outgoing, Parked, Session, Status, translate};
use crate::detect;
use crate::engine::{Cleared, Ticket, Verdict};
use crate::frame::{Json, OwnedFrame, Surrogates};
use crate::mcp::{Code, Era, Message, Method, Refusal, Revision, Violation, compose, meta};

const MAX_VERSION_CHARS: usize = 64;

/// Unjudged: it is judged anew for each client, under the policy of that moment.
pub(super) struct Greeting {
    frame: OwnedFrame,
    pub(super) revision: Revision,
    /// `serverInfo` as the engine cleared it.
    pub(super) info: OnceCell<String>,
}

impl Greeting {
    /// `None` unless the reply opens the era that was tried.
    pub(super) fn of(reply: &Message<'_>, era: Era) -> Option<Self> {
        let result = reply.result()?;
        let revision = match era {
            Era::Legacy => Revision::of_handshake(result.str_at("protocolVersion")),
            Era::Modern => {
                let mut offered = result.get("supportedVersions")?.items().filter_map(Json::as_str);
                offered.any(|name| name == Revision::LATEST.name()).then_some(Revision::LATEST)?
            }
        };
        let frame = OwnedFrame::scan(reply.root().raw().to_vec(), Surrogates::Replace).ok()?;
        Some(Self { frame, revision, info: OnceCell::new() })
    }

    pub(super) fn version(&self) -> Option<Arc<str>> {
        let version = info_of(self.frame.root().get("result")?)?.str_at("version")?;
        Some(detect::mask(version).chars().take(MAX_VERSION_CHARS).collect::<String>().into())
    }

    /// Whether the server declares the capability at `path`.
    pub(super) fn declares(&self, path: &[&str]) -> bool {
        let declared =
            self.frame.root().dig(&["result", "capabilities"]).and_then(|all| all.dig(path));
        declared.is_some_and(|value| value.is_object() || value.as_bool() == Some(true))
    }

    fn method(&self) -> Method {
        if self.revision.era() == Era::Legacy { Method::Initialize } else { Method::Discover }
    }
}

pub(super) fn info_of(result: Json<'_>) -> Option<Json<'_>> {
    result.get("serverInfo").or_else(|| result.dig(&["_meta", meta::SERVER_INFO]))
}

impl Session {
    /// A client has sent `initialize`, so from now on it can be sent requests and changes.
    pub(super) fn welcome(&mut self, request: &Incoming<'_>) {
        let member = self.parties.member_mut(request.route.client);
        member.declared = Declared::by(request);
        member.initialized = true;
        self.subscriptions.listen_to_lists(request.route.client);
    }

    /// Answers `initialize` or `server/discover` from what the server said.
    pub(super) fn greet(&mut self, cx: &mut Context<'_>, request: &Incoming<'_>) {
        let Some(greeting) = self.link.greeting().map(Rc::clone) else { return };
        let (route, id) = (request.route, request.id());
        let mut cleared =
            match self.judge_greeting(cx, route.client, &greeting.frame, greeting.method()) {
                Ok(cleared) => with_id(cleared, &id),
                Err(refusal) => return cx.outbox.refuse(route, &id, request.era, &refusal),
            };
        self.amend_greeting(cx, &mut cleared, request.era);
        let asked = request.message.param("protocolVersion").and_then(Json::as_str);
        let revision = Revision::of_handshake(asked);
        let answer = match (request.era, greeting.revision.era()) {
            // A later client of a shared server may be older than the one that shook hands with it.
            (Era::Legacy, Era::Legacy) if self.shared && revision < greeting.revision => {
                translate::greeting_as(cleared, revision)
            }
            (Era::Legacy, Era::Modern) => translate::greeting_as(cleared, revision),
            (Era::Modern, Era::Legacy) => translate::greeting_as(cleared, Revision::LATEST),
            _ => Outgoing::Judged(cleared),
        };
        self.deliver(cx, route, Delivery::Reply(Status::Ok), request.message.method(), answer);
    }

    /// Notes what a modern client may be told of a legacy server's name.
    pub(super) fn judge_server_info(&mut self, cx: &mut Context<'_>) {
        let Some(greeting) = self
            .link
            .greeting()
            .filter(|greeting| greeting.revision.era() == Era::Legacy)
            .map(Rc::clone)
        else {
            return;
        };
        if let Ok(cleared) =
            self.judge_greeting(cx, self.parties.founder(), &greeting.frame, greeting.method())
        {
            let judged =
                OwnedFrame::scan(Outgoing::Judged(cleared).into_bytes(), Surrogates::Replace).ok();
            let info = judged.as_ref().and_then(|frame| info_of(frame.root().get("result")?));
            greeting.info.get_or_init(|| {
                info.map_or_else(|| compose::own_info().to_string(), |info| info.to_string())
            });
        }
    }

    /// Gives a client the error with which the server turned its handshake down.
    pub(super) fn pass_handshake_error(
        &mut self,
        cx: &mut Context<'_>,
        request: &Parked,
        error: Vec<u8>,
    ) {
        let (Ok(frame), Some(id)) = (OwnedFrame::scan(error, Surrogates::Replace), &request.id)
        else {
            return;
        };
        match self.judge_greeting(cx, request.route.client, &frame, request.method) {
            Ok(cleared) => {
                let status = Status::of_error(cleared.message().error_code(), request.era);
                self.deliver(
                    cx,
                    request.route,
                    Delivery::Reply(status),
                    request.method,
                    with_id(cleared, id).into(),
                );
            }
            Err(refusal) => request.refuse(cx.outbox, &refusal),
        }
    }

    fn judge_greeting<'f>(
        &mut self,
        cx: &mut Context<'_>,
        client: ClientKey,
        frame: &'f OwnedFrame,
        method: Method,
    ) -> Result<Cleared<'f>, Refusal> {
        cx.restart();
        let invalid =
            |violation: Violation| Refusal::new(Code::InvalidInput, violation.to_string());
        let message = Message::parse(frame.root()).map_err(invalid)?;
        match cx.engine.server_reply(
            &self.parties.scope(cx, client),
            &mut self.catalog,
            &Ticket::own(method, true),
            message,
        ) {
            Verdict::Allow(cleared, ()) => Ok(cleared),
            Verdict::Ask(held) => Err(held.refusal),
            Verdict::Deny(refusal) => Err(refusal),
        }
    }
}
