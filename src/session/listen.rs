//! Change notifications, to which clients of both eras subscribe at the gateway.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::json;

use super::from_client::answer_empty;
use super::{
    Action, ClientKey, Context, Delivery, Incoming, Route, Session, Status, capabilities, translate,
};
use crate::engine::Verdict;
use crate::frame::Json;
use crate::mcp::{Code, Era, Id, Message, Method, compose, meta};

/// Subscriptions of one client, resources or tasks in one subscription, and the name of each.
const MAX_LISTENERS: usize = 64;
const MAX_SUBJECTS: usize = 1024;
const MAX_SUBJECT_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Subscriptions {
    listeners: Vec<Listener>,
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
pub(super) struct Filter {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) resource_subscriptions: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    task_ids: BTreeSet<String>,
}

impl Filter {
    pub(super) fn all_lists() -> Self {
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

    fn legacy_filter(&mut self, client: ClientKey) -> Option<&mut Filter> {
        let listener = self
            .listeners
            .iter_mut()
            .find(|listener| listener.route.client == client && listener.id.is_none());
        listener.map(|listener| &mut listener.filter)
    }

    pub(super) fn union(&self) -> Filter {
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
            Method::Subscribe if own.len() >= MAX_SUBJECTS || uri.len() > MAX_SUBJECT_BYTES => {
                return self.refuse(
                    cx,
                    &request,
                    Code::ResourceLimit,
                    "the URI is too long, or too many resources are subscribed to",
                );
            }
            Method::Subscribe => own.insert(uri.clone()),
            _ => own.remove(&uri),
        };
        let union = self.subscriptions.union();
        let others_need_it =
            method == Method::Unsubscribe && union.resource_subscriptions.contains(&uri);
        if self.link.era() == Some(Era::Legacy) && !others_need_it {
            self.feed.asked = Some(union);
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
                .filter(|subject| subject.len() <= MAX_SUBJECT_BYTES)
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

    pub(super) fn acknowledge(&mut self, cx: &mut Context<'_>) {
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
        let call = self.tasks.call_of(&notice).filter(|_| method == Method::TaskChanged);
        for Listener { route, id, filter, .. } in
            self.subscriptions.listeners.iter().filter(|listener| listener.acknowledged)
        {
            // With no era to cross and nobody else to tell, the client gets what it would directly.
            let direct = legacy_server && id.is_none();
            if (filter.wants(method, subject) || (direct && !self.shared))
                && let Verdict::Allow(cleared, ()) = cx.engine.server_message_about(
                    &self.parties.scope(cx, route.client),
                    call,
                    notice,
                )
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
