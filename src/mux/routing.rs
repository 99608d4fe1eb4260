//! Takes each of the client's messages to the server that it is for.

use super::lists::{self, PROMPTS, RESOURCES, TEMPLATES, TOOLS};
use super::{Asker, Board, Errand, Member, Mux, names, refusal};
use crate::engine::Server;
use crate::frame::{Json, Splice};
use crate::mcp::{Code, Era, Form, Id, Method, Refusal, Shape, code, meta};
use crate::session::{Incoming, Route, SessionKey};

/// Whether lists have been fetched to find out where a request goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lookup {
    Untried,
    Awaited,
    Done,
}

/// Where a request goes.
enum Destination {
    /// To this session, with the value that named it replaced.
    Session(SessionKey, String),
    /// These lists may tell: one member's, or every member's.
    AfterLists(Option<usize>, &'static [usize]),
    Unknown,
}

impl Mux {
    pub(super) fn handle_client(&mut self, board: &mut Board<'_, '_>, incoming: Incoming<'_>) {
        match incoming.message.shape() {
            Shape::Request => self.take_request(board, incoming),
            Shape::Notification => {
                if let (Method::Cancelled, Some(id)) = (
                    incoming.message.method(),
                    incoming.message.param("requestId").and_then(Id::of),
                ) {
                    self.cancel_where(board, |_, open| *open == id);
                }
                self.sessions().for_each(|session| board.send(session, incoming));
            }
            Shape::Result | Shape::Error => self.take_answer(board, incoming),
        }
    }

    /// Gives up the requests that the mux itself holds and that `chosen` picks.
    pub(super) fn cancel_where(
        &mut self,
        board: &mut Board<'_, '_>,
        chosen: impl Fn(Route, &Id) -> bool,
    ) {
        let mut keep = |route: Route, id: Option<&Id>| {
            let cancelled = id.is_some_and(|id| chosen(route, id));
            if cancelled {
                board.cx.outbox.accept(route);
            }
            !cancelled
        };
        self.greetings.retain(|(asker, _)| keep(asker.route, Some(&asker.id)));
        self.listings.retain(|(asker, _)| keep(asker.route, Some(&asker.id)));
        self.unrouted.retain(|request| keep(request.route, request.id.as_ref()));
        self.cancel_listens(board, chosen);
    }

    fn take_request(&mut self, board: &mut Board<'_, '_>, request: Incoming<'_>) {
        if self.load() >= board.cx.policy.limits.open_requests {
            return self.refuse(
                board,
                &request,
                Code::ResourceLimit,
                code::REFUSED,
                "too many requests are open (`limits.open_requests`)",
            );
        }
        let method = request.message.method();
        match method {
            Method::Initialize | Method::Discover => self.take_greeting(board, request),
            Method::Listen => self.take_listen(board, request),
            Method::Ping | Method::SetLevel => {
                for session in
                    self.sessions().filter(|_| method == Method::SetLevel).collect::<Vec<_>>()
                {
                    board.send(session, request.rerouted(self.errand(session, Errand::Notice)));
                }
                Asker::of(&request).answer(board.cx, "{}");
            }
            _ => match lists::kind_of(method) {
                Some(kind) => self.take_list(board, request, kind),
                None => self.route(board, request, Lookup::Untried),
            },
        }
    }

    /// Sends a request that names one tool, prompt, resource or task to its server.
    fn route(&mut self, board: &mut Board<'_, '_>, request: Incoming<'_>, lookup: Lookup) {
        let may_list = lookup != Lookup::Done;
        let (message, method) = (request.message, request.message.method());
        let reference = |key| message.param("ref")?.get(key);
        let text =
            |value: Option<Json<'_>>| value.and_then(Json::as_str).unwrap_or_default().to_owned();
        let (subject, destination) = match method {
            Method::CallTool => {
                (message.param("name"), self.by_name(TOOLS, &text(message.param("name")), may_list))
            }
            Method::GetPrompt => (
                message.param("name"),
                self.by_name(PROMPTS, &text(message.param("name")), may_list),
            ),
            Method::Complete if reference("name").is_some() => {
                (reference("name"), self.by_name(PROMPTS, &text(reference("name")), may_list))
            }
            Method::Complete => (reference("uri"), self.by_uri(&text(reference("uri")), may_list)),
            Method::ReadResource | Method::Subscribe | Method::Unsubscribe => {
                (message.param("uri"), self.by_uri(&text(message.param("uri")), may_list))
            }
            _ if method.is_about_tasks() => {
                (message.param("taskId"), self.by_task(&text(message.param("taskId"))))
            }
            _ => {
                return self.refuse(
                    board,
                    &request,
                    Code::PermissionDenied,
                    code::METHOD_NOT_FOUND,
                    "this method is offered only on one server's own route",
                );
            }
        };
        match (subject, destination) {
            (Some(subject), Destination::Session(session, own_name)) => {
                let mut splice = Splice::default();
                splice.replace_string(subject, &own_name);
                board.send_parked(session, request.park_as(splice.apply(message.root())));
            }
            (Some(_), Destination::AfterLists(member, kinds)) if lookup == Lookup::Untried => {
                self.look_up(board, &request, member, kinds);
            }
            (Some(_), Destination::AfterLists(..)) => self.unrouted.push(request.park()),
            _ => {
                let legacy_resource = request.era == Era::Legacy && message.param("uri").is_some();
                let protocol_code =
                    if legacy_resource { code::RESOURCE_NOT_FOUND } else { code::INVALID_PARAMS };
                self.refuse(
                    board,
                    &request,
                    Code::InvalidInput,
                    protocol_code,
                    "no server offers what the request names",
                );
            }
        }
    }

    /// Puts a request aside while the lists that may tell its server are fetched.
    fn look_up(
        &mut self,
        board: &mut Board<'_, '_>,
        request: &Incoming<'_>,
        member: Option<usize>,
        kinds: &[usize],
    ) {
        let waiting: usize = self.unrouted.iter().map(|request| request.bytes.len()).sum();
        if waiting + request.message.root().raw().len() > board.cx.policy.limits.message_bytes {
            let why = "too much is already waiting for the servers' lists";
            return self.refuse(board, request, Code::ResourceLimit, code::REFUSED, why);
        }
        self.unrouted.push(request.park());
        self.fetch_for(board, request, member, kinds);
        if !self.awaits_lists(board.cx.now) {
            self.reroute(board);
        }
    }

    /// What has become routable goes at once, however slow the other servers are.
    pub(super) fn reroute(&mut self, board: &mut Board<'_, '_>) {
        if self.unrouted.is_empty() {
            return;
        }
        let lookup = if self.awaits_lists(board.cx.now) { Lookup::Awaited } else { Lookup::Done };
        for request in std::mem::take(&mut self.unrouted) {
            let sessions = &mut *board.sessions;
            request.resume(board.cx, |cx, request| {
                self.route(&mut Board { cx, sessions }, request, lookup)
            });
        }
    }

    /// The member that a merged name or task id belongs to, and the rest of the name.
    pub(super) fn split<'n>(&self, merged: &'n str) -> Option<(usize, &Member, &'n str)> {
        let (prefix, rest) = merged.split_once(names::SEPARATOR)?;
        let index = *self.by_prefix.get(prefix)?;
        Some((index, self.members.get(index)?, rest))
    }

    fn by_name(&self, kind: usize, merged: &str, may_list: bool) -> Destination {
        let Some((index, member, rest)) = self.split(merged) else { return Destination::Unknown };
        match member.shelves.get(kind).and_then(|shelf| shelf.original(merged)) {
            Some(original) => Destination::Session(member.session, original.to_owned()),
            None if may_list && names::may_be_shortened(rest) => Destination::AfterLists(
                Some(index),
                if kind == TOOLS { &[TOOLS] } else { &[PROMPTS] },
            ),
            // The session refuses, and records, a tool that is hidden or unknown.
            None => Destination::Session(member.session, rest.to_owned()),
        }
    }

    fn by_uri(&self, uri: &str, may_list: bool) -> Destination {
        match self.owner_of(uri, !may_list) {
            Some((session, own_uri)) => Destination::Session(session, own_uri.to_owned()),
            None if may_list => Destination::AfterLists(None, &[RESOURCES, TEMPLATES]),
            None => Destination::Unknown,
        }
    }

    fn by_task(&self, task: &str) -> Destination {
        self.split(task).map_or(Destination::Unknown, |(_, member, rest)| {
            Destination::Session(member.session, rest.to_owned())
        })
    }

    /// The id of a request to the client tells which session sent it.
    fn take_answer(&mut self, board: &mut Board<'_, '_>, answer: Incoming<'_>) {
        let asker = answer.message.id().and_then(Json::as_u64).and_then(SessionKey::of_ask);
        let Some(session) = self.sessions().find(|session| Some(*session) == asker) else { return };
        let task = answer.message.meta(meta::RELATED_TASK).and_then(|task| task.get("taskId"));
        match task.and_then(|task| Some((task, self.split(task.as_str()?)?.2))) {
            Some((task, own_id)) => {
                let mut splice = Splice::default();
                splice.replace_string(task, own_id);
                board.send_parked(session, answer.park_as(splice.apply(answer.message.root())));
            }
            None => board.send(session, answer),
        }
    }

    pub(super) fn refuse(
        &self,
        board: &mut Board<'_, '_>,
        request: &Incoming<'_>,
        code: Code,
        protocol_code: i64,
        why: &str,
    ) {
        let refusal = refusal(
            board.cx,
            &self.peer,
            &Server::named(""),
            request.message.method().name(),
            code,
            why,
        );
        board.cx.outbox.refuse(
            request.route,
            &request.id(),
            request.era,
            &Refusal { form: Form::Error(protocol_code), ..refusal },
        );
    }
}
