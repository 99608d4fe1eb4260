//! Change notifications. Clients of both eras subscribe to the gateway, which keeps one subscription
//! at the server for all of them and renews it after a restart.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;

use super::from_client::answer_empty;
use super::open::Purpose;
use super::translate::{self, Level};
use super::{Action, ClientKey, Context, Delivery, Incoming, Route, Session, Status, capabilities};
use crate::frame::Json;
use crate::mcp::{Code, Era, Id, Message, Method, compose, meta};

/// Subscriptions of one client, and resources or tasks in one subscription.
const MAX_LISTENERS: usize = 64;
const MAX_SUBJECTS: usize = 1024;
/// How long a client's acknowledgement waits for the server's, and the pause before listening again.
const FEED_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Subscriptions {
    listeners: Vec<Listener>,
    /// What the server has been asked to report.
    asked: Option<Filter>,
    /// The gateway's `subscriptions/listen` in force, and the one that is to replace it.
    feed: Option<u64>,
    next_feed: Option<(u64, Instant)>,
    listen_again_at: Option<Instant>,
    /// What a legacy server's log level has been set to.
    level: Option<Level>,
}

struct Listener {
    route: Route,
    /// The id of a modern client's `subscriptions/listen`.
    id: Option<Id>,
    filter: Filter,
    acknowledged: bool,
}

#[derive(Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Filter {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    resource_subscriptions: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    task_ids: BTreeSet<String>,
}

impl Filter {
    fn all_lists() -> Self {
        Self {
            tools_list_changed: true,
            prompts_list_changed: true,
            resources_list_changed: true,
            ..Self::default()
        }
    }

    fn wants(&self, notice: Method, subject: &str) -> bool {
        match notice {
            Method::ToolsChanged => self.tools_list_changed,
            Method::PromptsChanged => self.prompts_list_changed,
            Method::ResourcesChanged => self.resources_list_changed,
            // An update may name a part of what was subscribed to.
            Method::ResourceUpdated => {
                self.resource_subscriptions.iter().any(|uri| is_within(subject, uri))
            }
            _ => self.task_ids.contains(subject),
        }
    }
}

fn is_within(uri: &str, whole: &str) -> bool {
    uri.strip_prefix(whole).is_some_and(|rest| {
        rest.is_empty() || whole.ends_with('/') || rest.starts_with(['/', '#', '?'])
    })
}

impl Subscriptions {
    pub(super) fn has_listeners(&self) -> bool {
        !self.listeners.is_empty()
    }

    /// A legacy client hears of every list's changes without asking.
    pub(super) fn listen_to_lists(&mut self, client: ClientKey) {
        if self.legacy_filter(client).is_none() {
            self.listeners.push(Listener {
                route: Route::general(client),
                id: None,
                filter: Filter::all_lists(),
                acknowledged: true,
            });
        }
    }

    pub(super) fn forget_server(&mut self) {
        *self = Self { listeners: std::mem::take(&mut self.listeners), ..Self::default() };
    }

    fn legacy_filter(&mut self, client: ClientKey) -> Option<&mut Filter> {
        let listener = self
            .listeners
            .iter_mut()
            .find(|listener| listener.route.client == client && listener.id.is_none());
        listener.map(|listener| &mut listener.filter)
    }

    fn union(&self) -> Filter {
        let filters = || self.listeners.iter().map(|listener| &listener.filter);
        Filter {
            resource_subscriptions: filters()
                .flat_map(|filter| &filter.resource_subscriptions)
                .cloned()
                .collect(),
            task_ids: filters().flat_map(|filter| &filter.task_ids).cloned().collect(),
            ..Filter::all_lists()
        }
    }
}

impl Session {
    /// `subscriptions/listen`, `resources/subscribe` or `resources/unsubscribe`.
    pub(super) fn take_subscription(&mut self, cx: &mut Context<'_>, request: Incoming<'_>) {
        let Some((cleared, ticket)) = self.judge_request(cx, &request) else { return };
        let (client, method) = (request.route.client, request.message.method());
        if method == Method::Listen {
            return self.add_listener(cx, &request);
        }
        let uri =
            request.message.param("uri").and_then(Json::as_str).unwrap_or_default().to_owned();
        self.subscriptions.listen_to_lists(client);
        let Some(own) = self
            .subscriptions
            .legacy_filter(client)
            .map(|filter| &mut filter.resource_subscriptions)
        else {
            return;
        };
        match method {
            Method::Subscribe if own.len() >= MAX_SUBJECTS => {
                return self.refuse(
                    cx,
                    &request,
                    Code::ResourceLimit,
                    "too many resources are subscribed to",
                );
            }
            Method::Subscribe => own.insert(uri.clone()),
            _ => own.remove(&uri),
        };
        let union = self.subscriptions.union();
        let others_need_it =
            method == Method::Unsubscribe && union.resource_subscriptions.contains(&uri);
        if self.link.era() == Some(Era::Legacy) && !others_need_it {
            self.subscriptions.asked = Some(union);
            self.forward(cx, &request, cleared, ticket);
        } else {
            self.update_feed(cx);
            answer_empty(cx, &request);
        }
    }

    fn add_listener(&mut self, cx: &mut Context<'_>, request: &Incoming<'_>) {
        let (Some(greeting), client) = (self.link.greeting(), request.route.client) else { return };
        let asked = |name| request.message.param("notifications").and_then(|all| all.get(name));
        let flag = |name, path: &[&str]| {
            asked(name).and_then(Json::as_bool) == Some(true) && greeting.declares(path)
        };
        let names = |name, path: &[&str]| {
            let offered = asked(name).filter(|_| greeting.declares(path));
            offered
                .into_iter()
                .flat_map(Json::items)
                .filter_map(Json::as_str)
                .take(MAX_SUBJECTS)
                .map(str::to_owned)
        };
        let task_ids = names("taskIds", &["extensions", capabilities::TASKS_EXTENSION]);
        let filter = Filter {
            tools_list_changed: flag("toolsListChanged", &["tools"]),
            prompts_list_changed: flag("promptsListChanged", &["prompts", "listChanged"]),
            resources_list_changed: flag("resourcesListChanged", &["resources", "listChanged"]),
            resource_subscriptions: names("resourceSubscriptions", &["resources", "subscribe"])
                .collect(),
            task_ids: task_ids.filter(|task| self.may_see_task(client, task)).collect(),
        };
        if self
            .subscriptions
            .listeners
            .iter()
            .filter(|listener| listener.route.client == client)
            .count()
            >= MAX_LISTENERS
        {
            return self.refuse(
                cx,
                request,
                Code::ResourceLimit,
                "too many subscriptions are open",
            );
        }
        self.declare_if_modern(request);
        self.subscriptions.listeners.push(Listener {
            route: request.route,
            id: Some(request.id()),
            filter,
            acknowledged: false,
        });
        self.update_feed(cx);
    }

    /// Brings the server's subscription into line with the clients'.
    fn update_feed(&mut self, cx: &mut Context<'_>) {
        let (wanted, client) = (self.subscriptions.union(), self.parties.founder());
        let Some(greeting) = self.link.greeting() else { return };
        let lists = ["tools", "prompts", "resources"]
            .into_iter()
            .any(|list| greeting.declares(&[list, "listChanged"]));
        let worthwhile =
            self.subscriptions.has_listeners() && (lists || wanted != Filter::all_lists());
        let asked = self.subscriptions.asked.take();
        if greeting.revision.era() == Era::Legacy {
            let (before, after) =
                (asked.unwrap_or_default().resource_subscriptions, &wanted.resource_subscriptions);
            let changes = after.difference(&before).map(|uri| (Method::Subscribe, uri));
            for (method, uri) in
                changes.chain(before.difference(after).map(|uri| (Method::Unsubscribe, uri)))
            {
                // If it is refused there are no updates, and the refusal is on record.
                let _ = self.send_own(
                    cx,
                    client,
                    Purpose::Chore,
                    method,
                    &json!({ "uri": uri }).to_string(),
                );
            }
        } else if !worthwhile {
            self.replace_feed(cx, None);
            self.drop_next_feed(cx);
            return self.acknowledge(cx);
        } else if asked.as_ref() != Some(&wanted) {
            self.drop_next_feed(cx);
            let params =
                self.own_params(client, Some(format!(r#""notifications":{}"#, json!(wanted))));
            self.subscriptions.next_feed = self
                .send_own(cx, client, Purpose::Feed, Method::Listen, &params)
                .ok()
                .map(|id| (id, cx.now));
        }
        self.subscriptions.asked = Some(wanted);
        // A client may rely on hearing of every change made after its acknowledgement.
        if self.subscriptions.next_feed.is_none() {
            self.acknowledge(cx);
        }
    }

    fn drop_next_feed(&mut self, cx: &mut Context<'_>) {
        let next = self.subscriptions.next_feed.take();
        self.close_feed(cx, next.map(|(id, _)| id));
    }

    fn replace_feed(&mut self, cx: &mut Context<'_>, feed: Option<u64>) {
        let old = std::mem::replace(&mut self.subscriptions.feed, feed);
        self.close_feed(cx, old);
    }

    fn close_feed(&mut self, cx: &mut Context<'_>, feed: Option<u64>) {
        if let Some(id) = feed.filter(|id| self.take_open(*id).is_some()) {
            self.withdraw(cx, id, None, None);
        }
    }

    fn acknowledge(&mut self, cx: &mut Context<'_>) {
        for listener in
            self.subscriptions.listeners.iter_mut().filter(|listener| !listener.acknowledged)
        {
            let Some(id) = &listener.id else { continue };
            listener.acknowledged = true;
            let params = format!(
                r#"{{{},"notifications":{}}}"#,
                subscription_meta(id),
                json!(listener.filter)
            );
            let action = Action::Deliver {
                route: listener.route,
                delivery: Delivery::Message,
                method: Method::Acknowledged,
                from: Some(self.key),
            };
            cx.outbox.push(action, compose::notification(Method::Acknowledged, params));
        }
    }

    pub(super) fn take_acknowledgement(&mut self, cx: &mut Context<'_>, notice: &Message<'_>) {
        let named = notice.meta(meta::SUBSCRIPTION_ID).and_then(Json::as_u64);
        if self.subscriptions.next_feed.is_some_and(|(id, _)| named.is_none_or(|named| named == id))
        {
            self.promote_feed(cx);
        }
    }

    fn promote_feed(&mut self, cx: &mut Context<'_>) {
        let next = self.subscriptions.next_feed.take();
        self.replace_feed(cx, next.map(|(id, _)| id));
        self.acknowledge(cx);
    }

    /// The server has ended the subscription `id`. One that it refused is not tried `again`.
    pub(super) fn end_feed(&mut self, cx: &mut Context<'_>, id: u64, again: bool) {
        let subscriptions = &mut self.subscriptions;
        if subscriptions
            .feed
            .take_if(|feed| *feed == id)
            .or(subscriptions.next_feed.take_if(|(next, _)| *next == id).map(|_| id))
            .is_some()
        {
            subscriptions.listen_again_at = again.then(|| cx.now + FEED_PATIENCE);
            self.listing.stale |= again;
            self.take_open(id);
            self.acknowledge(cx);
        }
    }

    pub(super) fn tend_subscriptions(&mut self, cx: &mut Context<'_>) {
        if self.subscriptions.next_feed.is_some_and(|(_, since)| since + FEED_PATIENCE <= cx.now) {
            self.promote_feed(cx);
        }
        if self.subscriptions.listen_again_at.take_if(|at| *at <= cx.now).is_some() {
            self.subscriptions.asked = None;
            self.update_feed(cx);
        }
    }

    /// Tells a server that has just started what its last life was told.
    pub(super) fn restore_subscriptions(&mut self, cx: &mut Context<'_>) {
        self.update_feed(cx);
        let client = self.parties.founder();
        self.lower_server_level(cx, client, self.parties.lowest_level());
    }

    /// A change that the server reports.
    pub(super) fn take_change(&mut self, cx: &mut Context<'_>, notice: Message<'_>) {
        let method = notice.method();
        self.listing.stale |= method == Method::ToolsChanged;
        let subject = notice
            .param("uri")
            .or_else(|| notice.param("taskId"))
            .and_then(Json::as_str)
            .unwrap_or_default();
        let legacy_server = self.link.era() != Some(Era::Modern);
        for Listener { route, id, filter, .. } in
            self.subscriptions.listeners.iter().filter(|listener| listener.acknowledged)
        {
            // With no era to cross and nobody else to tell, the client gets what it would directly.
            let direct = legacy_server && id.is_none();
            if (filter.wants(method, subject) || (direct && !self.shared))
                && let Some(cleared) = self.judge_notice(cx, *route, notice)
            {
                let outgoing = if direct {
                    cleared.into()
                } else {
                    translate::for_subscription(cleared, id.as_ref().map(Id::as_bytes))
                };
                self.deliver(cx, *route, Delivery::Message, method, outgoing);
            }
        }
    }

    pub(super) fn announce_tools_changed(&self, cx: &mut Context<'_>) {
        self.announce(cx, Method::ToolsChanged);
    }

    pub(super) fn announce_all_changed(&self, cx: &mut Context<'_>) {
        let lists = [
            ("tools", Method::ToolsChanged),
            ("prompts", Method::PromptsChanged),
            ("resources", Method::ResourcesChanged),
        ];
        for (list, method) in lists {
            let path: &[&str] =
                if method == Method::ToolsChanged { &[list] } else { &[list, "listChanged"] };
            if self.link.greeting().is_some_and(|greeting| greeting.declares(path)) {
                self.announce(cx, method);
            }
        }
    }

    fn announce(&self, cx: &mut Context<'_>, method: Method) {
        for listener in self
            .subscriptions
            .listeners
            .iter()
            .filter(|listener| listener.acknowledged && listener.filter.wants(method, ""))
        {
            self.deliver(
                cx,
                listener.route,
                Delivery::Message,
                method,
                change_notice(method, listener.id.as_ref()).into(),
            );
        }
    }

    pub(super) fn cancel_listeners(
        &mut self,
        cx: &mut Context<'_>,
        chosen: impl Fn(Route, &Id) -> bool,
    ) {
        let is_chosen = |listener: &mut Listener| {
            listener.id.as_ref().is_some_and(|id| chosen(listener.route, id))
        };
        let ended = self
            .subscriptions
            .listeners
            .extract_if(.., is_chosen)
            .map(|listener| cx.outbox.accept(listener.route))
            .count();
        if ended > 0 {
            self.update_feed(cx);
        }
    }

    pub(super) fn stop_listening(&mut self, cx: &mut Context<'_>, client: ClientKey) {
        self.subscriptions.listeners.retain(|listener| listener.route.client != client);
        if self.shared {
            self.update_feed(cx);
        }
    }

    pub(super) fn end_subscriptions(
        &mut self,
        cx: &mut Context<'_>,
        chosen: impl Fn(Route) -> bool,
    ) {
        for Listener { route, id, .. } in
            self.subscriptions.listeners.extract_if(.., |listener| chosen(listener.route))
        {
            if let Some(id) = id {
                cx.outbox.tell(route, Delivery::Reply(Status::Ok), subscription_end(&id));
            }
        }
    }

    /// `logging/setLevel`. The server of a lone legacy client gets it as it is.
    pub(super) fn take_level(&mut self, cx: &mut Context<'_>, request: Incoming<'_>) {
        let (client, level) =
            (request.route.client, request.message.param("level").and_then(Level::of));
        self.parties.member_mut(client).level = level;
        if !self.shared && self.link.era() == Some(Era::Legacy) {
            self.subscriptions.level = level;
            return self.relay(cx, request);
        }
        self.lower_server_level(cx, client, level);
        answer_empty(cx, &request);
    }

    /// Makes a legacy server log at `level` at least. Each client is then sent what it asked for.
    pub(super) fn lower_server_level(
        &mut self,
        cx: &mut Context<'_>,
        client: ClientKey,
        level: Option<Level>,
    ) {
        let Some(level) =
            level.filter(|level| self.subscriptions.level.is_none_or(|set| *level < set))
        else {
            return;
        };
        if self.link.greeting().is_some_and(|greeting| {
            greeting.revision.era() == Era::Legacy && greeting.declares(&["logging"])
        }) {
            self.subscriptions.level = Some(level);
            // If it is refused the server keeps its level, and the refusal is on record.
            let _ = self.send_own(
                cx,
                client,
                Purpose::Chore,
                Method::SetLevel,
                &json!({ "level": level.name() }).to_string(),
            );
        }
    }
}

/// The gateway's own word that a list has changed, for a modern subscription or a legacy client.
pub fn change_notice(method: Method, subscription: Option<&Id>) -> Vec<u8> {
    compose::notification(
        method,
        format_args!("{{{}}}", subscription.map(subscription_meta).unwrap_or_default()),
    )
}

/// The result that ends a subscription in good order.
pub fn subscription_end(id: &Id) -> Vec<u8> {
    compose::result(id, format_args!(r#"{{"resultType":"complete",{}}}"#, subscription_meta(id)))
}

fn subscription_meta(id: &Id) -> String {
    format!(r#""_meta":{{"{}":{id}}}"#, meta::SUBSCRIPTION_ID)
}
