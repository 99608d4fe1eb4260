//! Tasks: calls whose result is fetched later. Each belongs to the client that started it.

use std::collections::VecDeque;

use super::open::{Open, Token};
use super::{ClientKey, Context, Incoming, Route, Session};
use crate::engine::{Cleared, Ticket};
use crate::frame::Json;
use crate::mcp::{Message, Method, code, meta};

/// The oldest task is forgotten for a new one. On a shared server nobody can then reach it.
const MAX_TASKS: usize = 1024;
const MAX_TASK_ID_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Tasks(VecDeque<Task>);

struct Task {
    id: String,
    client: ClientKey,
    /// The call's ticket, under which the result is judged and recorded.
    ticket: Ticket,
    token: Option<Token>,
    /// Requests for its state or result. A client may poll while it waits for the result.
    fetches: Vec<u64>,
}

impl Tasks {
    /// Takes note of a call's result if it is a task, in either era's form.
    #[inline]
    pub(super) fn note_creation(&mut self, open: &Open, reply: &Message<'_>) {
        let task = reply.result().and_then(|result| {
            result.get("task").or(Some(result).filter(|_| reply.result_type() == Some("task")))
        });
        let Some(id) =
            task.and_then(|task| task.str_at("taskId")).filter(|id| id.len() <= MAX_TASK_ID_BYTES)
        else {
            return;
        };
        let token = open.relay().and_then(|relay| relay.token.clone());
        self.0.retain(|task| task.id != id);
        self.0.truncate(MAX_TASKS - 1);
        self.0.push_front(Task {
            id: id.to_owned(),
            client: open.client,
            ticket: open.ticket.clone(),
            token,
            fetches: Vec::new(),
        });
    }

    /// The call's ticket, if this reply to the request `id` carries a task's result.
    #[inline]
    pub(super) fn ticket_for(
        &self,
        id: u64,
        method: Method,
        reply: &Message<'_>,
    ) -> Option<&Ticket> {
        let carries_result = method == Method::TaskResult
            || (method == Method::GetTask && reply.result()?.get("result").is_some());
        self.0
            .iter()
            .take_while(|_| carries_result)
            .find(|task| task.fetches.contains(&id))
            .map(|task| &task.ticket)
    }

    /// The ticket of the call that started the task which a notification is about.
    pub(super) fn call_of(&self, notice: &Message<'_>) -> Option<&Ticket> {
        let id = notice.param("taskId")?.as_str()?;
        self.0.iter().find(|task| task.id == id).map(|task| &task.ticket)
    }

    pub(super) fn owner(&self, task: &str) -> Option<ClientKey> {
        self.0.iter().find(|known| known.id == task).map(|task| task.client)
    }

    /// Whether a server's message says that it belongs to a task of another client.
    pub(super) fn concerns_another(&self, client: ClientKey, message: &Message<'_>) -> bool {
        let task = message.meta(meta::RELATED_TASK).and_then(|task| task.str_at("taskId"));
        task.and_then(|task| self.owner(task)).is_some_and(|owner| owner != client)
    }

    /// A task's progress goes on after its call has been answered.
    pub(super) fn tokens(&self) -> impl Iterator<Item = (Route, &Token)> {
        self.0.iter().filter_map(|task| Some((Route::general(task.client), task.token.as_ref()?)))
    }

    pub(super) fn hide_others(&self, client: ClientKey, list: &mut Cleared<'_>) {
        if let Some(tasks) = list.message().result().and_then(|result| result.get("tasks")) {
            list.splice_mut().retain_items(tasks, |task| {
                task.str_at("taskId").and_then(|id| self.owner(id)) == Some(client)
            });
        }
    }
}

impl Session {
    pub(super) fn may_see_task(&self, client: ClientKey, task: &str) -> bool {
        !self.shared || self.tasks.owner(task) == Some(client)
    }

    pub(super) fn take_task_request(&mut self, cx: &mut Context<'_>, request: Incoming<'_>) {
        let id = request.message.param("taskId").and_then(Json::as_str).unwrap_or_default();
        if request.message.method() != Method::ListTasks
            && !self.may_see_task(request.route.client, id)
        {
            return self.refuse_as(
                cx,
                &request,
                code::INVALID_PARAMS,
                "this client has no such task",
            );
        }
        let Some((cleared, ticket)) = self.judge_request(cx, &request) else { return };
        let fetches = matches!(ticket.method(), Method::GetTask | Method::TaskResult);
        self.forward(cx, &request, cleared, ticket);
        if let Some(task) = self.tasks.0.iter_mut().find(|task| fetches && task.id == id) {
            task.fetches.retain(|fetch| self.open.contains_key(fetch));
            task.fetches.push(self.last_id);
        }
    }
}
