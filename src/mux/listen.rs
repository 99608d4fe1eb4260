//! A modern client's subscription, made up of one at each server.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Board, Errand, Mux};
use crate::frame::Json;
use crate::mcp::{Code, Era, Id, Method, code, compose, meta};
use crate::session::{
    Context, Delivery, Incoming, Parked, Route, SessionKey, Status, change_notice, subscription_end,
};

/// How long the acknowledgement waits for the servers'.
const PATIENCE: Duration = Duration::from_secs(2);
/// How often a server that could not be subscribed to is tried again.
const RETRY_EVERY: Duration = Duration::from_secs(5);
/// A client's subscriptions, and the size of the request for each, which is kept.
const MAX_LISTENS: usize = 64;
const MAX_LISTEN_BYTES: usize = 256 << 10;
const LISTS: [(Method, &str); 3] = [
    (Method::ToolsChanged, "toolsListChanged"),
    (Method::PromptsChanged, "promptsListChanged"),
    (Method::ResourcesChanged, "resourcesListChanged"),
];

pub(super) struct Listen {
    number: u64,
    route: Route,
    id: Id,
    meta: String,
    filter: Value,
    since: Instant,
    /// When the parts were last sent.
    tried: Option<Instant>,
    /// Until the client has its acknowledgement: the servers that have yet to give theirs.
    awaited: Option<Vec<SessionKey>>,
}

impl Listen {
    fn wants(&self, change: Method) -> bool {
        LISTS.iter().any(|(method, key)| {
            *method == change && self.filter.get(key) == Some(&Value::Bool(true))
        })
    }

    fn subjects(&self, key: &str) -> impl Iterator<Item = &str> {
        self.filter
            .get(key)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    }
}

impl Mux {
    pub(super) fn take_listen(&mut self, board: &mut Board<'_, '_>, request: Incoming<'_>) {
        if self.listens.len() >= MAX_LISTENS
            || request.message.root().raw().len() > MAX_LISTEN_BYTES
        {
            return self.refuse(
                board,
                &request,
                Code::ResourceLimit,
                code::REFUSED,
                "the subscription is too large, or too many are open",
            );
        }
        let is_known = |key: &str| {
            matches!(key, "resourceSubscriptions" | "taskIds")
                || LISTS.iter().any(|(_, list)| *list == key)
        };
        let asked = request.message.param("notifications").into_iter().flat_map(Json::members);
        self.last_stream += 1;
        self.listens.push(Listen {
            number: self.last_stream,
            route: request.route,
            id: request.id(),
            meta: request.message.param("_meta").map(|meta| meta.to_string()).unwrap_or_default(),
            filter: Value::Object(
                asked
                    .filter(|(key, _)| is_known(key))
                    .map(|(key, value)| (key.to_owned(), value.to_value()))
                    .collect(),
            ),
            since: board.cx.now,
            tried: None,
            awaited: Some(self.sessions().collect()),
        });
        self.tend_listens(board);
    }

    /// Subscribes wherever a part is missing, and acknowledges what has waited long enough.
    pub(super) fn tend_listens(&mut self, board: &mut Board<'_, '_>) {
        let (now, mut listens) = (board.cx.now, std::mem::take(&mut self.listens));
        for listen in &mut listens {
            if listen.tried.is_none_or(|tried| tried + RETRY_EVERY <= now) {
                listen.tried = Some(now);
                let present: Vec<SessionKey> =
                    self.parts_of(listen.number).map(|(session, _)| session).collect();
                for session in
                    self.sessions().filter(|session| !present.contains(session)).collect::<Vec<_>>()
                {
                    let route = self.errand(session, Errand::Listen(listen.number));
                    let request = self.part(listen, session);
                    board.send_parked(
                        session,
                        Parked::own(
                            route,
                            Era::Modern,
                            Some(listen.id.clone()),
                            Method::Listen,
                            request,
                        ),
                    );
                }
            }
            if listen
                .awaited
                .take_if(|awaited| awaited.is_empty() || listen.since + PATIENCE <= now)
                .is_some()
            {
                let params = format!(
                    r#"{{"_meta":{{"{}":{}}},"notifications":{}}}"#,
                    meta::SUBSCRIPTION_ID,
                    listen.id,
                    listen.filter
                );
                board.cx.outbox.tell(
                    listen.route,
                    Delivery::Message,
                    compose::notification(Method::Acknowledged, params),
                );
            }
        }
        self.listens = listens;
    }

    /// The request for one server, which learns only of its own resources and tasks.
    fn part(&self, listen: &Listen, session: SessionKey) -> Vec<u8> {
        let resources =
            listen.subjects("resourceSubscriptions").filter_map(|uri| self.owner_of(uri, true));
        let tasks = listen
            .subjects("taskIds")
            .filter_map(|task| self.split(task))
            .map(|(_, member, own)| (member.session, own));
        let own = |(owner, subject)| (owner == session).then_some(subject);
        let subjects = [
            ("resourceSubscriptions", resources.filter_map(own).collect::<Vec<&str>>()),
            ("taskIds", tasks.filter_map(own).collect()),
        ];
        let lists = LISTS.map(|(method, key)| (key, json!(listen.wants(method))));
        let filter: Value = lists
            .into_iter()
            .chain(subjects.map(|(key, subjects)| (key, json!(subjects))))
            .collect();
        compose::request(
            &listen.id,
            Method::Listen,
            format_args!(r#"{{"_meta":{},"notifications":{filter}}}"#, listen.meta),
        )
    }

    fn parts_of(&self, number: u64) -> impl Iterator<Item = (SessionKey, Route)> {
        let parts =
            self.errands.iter().filter(move |(_, (_, errand))| *errand == Errand::Listen(number));
        parts.map(|(stream, (session, _))| {
            (*session, Route { client: self.client, stream: *stream })
        })
    }

    /// A server has acknowledged its part, or turned it down.
    pub(super) fn note_part(
        &mut self,
        board: &mut Board<'_, '_>,
        session: SessionKey,
        number: u64,
        acknowledged: bool,
    ) {
        let Some(listen) = self.listens.iter_mut().find(|listen| listen.number == number) else {
            return;
        };
        match &mut listen.awaited {
            Some(awaited) => awaited.retain(|other| *other != session),
            // The server has come late, and what it offers is news.
            None if acknowledged => self.announce_all(board.cx),
            None => {}
        }
        self.tend_listens(board);
    }

    /// Where the notifications of a subscription go, once it has been acknowledged.
    pub(super) fn listen_route(&self, number: u64) -> Option<Route> {
        self.listens
            .iter()
            .find(|listen| listen.number == number && listen.awaited.is_none())
            .map(|listen| listen.route)
    }

    pub(super) fn cancel_listens(
        &mut self,
        board: &mut Board<'_, '_>,
        chosen: impl Fn(Route, &Id) -> bool,
    ) {
        for listen in self
            .listens
            .extract_if(.., |listen| chosen(listen.route, &listen.id))
            .collect::<Vec<_>>()
        {
            for (session, route) in self.parts_of(listen.number) {
                if let Some(session) = board.sessions.get_mut(session.0 as usize) {
                    session.handle_hang_up(board.cx, route);
                }
            }
            board.cx.outbox.accept(listen.route);
        }
    }

    pub(super) fn end_listens(&mut self, cx: &mut Context<'_>) {
        for listen in self.listens.drain(..) {
            cx.outbox.tell(listen.route, Delivery::Reply(Status::Ok), subscription_end(&listen.id));
        }
    }

    pub(super) fn announce_all(&self, cx: &mut Context<'_>) {
        LISTS.into_iter().for_each(|(change, _)| self.announce(cx, change));
    }

    /// Tells the client, in whichever era it listens, that a merged list has changed.
    pub(super) fn announce(&self, cx: &mut Context<'_>, change: Method) {
        if self.is_greeted() {
            cx.outbox.tell(
                Route::general(self.client),
                Delivery::Message,
                change_notice(change, None),
            );
        }
        for listen in
            self.listens.iter().filter(|listen| listen.awaited.is_none() && listen.wants(change))
        {
            cx.outbox.tell(
                listen.route,
                Delivery::Message,
                change_notice(change, Some(&listen.id)),
            );
        }
    }

    /// Whether a legacy client has its `initialize` answered.
    pub(super) fn is_greeted(&self) -> bool {
        self.hello.is_some() && self.greetings.is_empty()
    }
}
