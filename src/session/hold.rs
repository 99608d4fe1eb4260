//! Messages that wait for a person. Other traffic flows meanwhile.

use std::time::{Duration, Instant};

use super::asks::Topic;
use super::open::Open;
use super::parties::Declared;
use super::{ClientKey, Context, Delivery, Incoming, Parked, Route, Session, question};
use crate::engine::Held;
use crate::engine::ledger::Approval;
use crate::frame::Json;
use crate::mcp::{Era, Id, Message, Method, compose};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Hold {
    subject: Subject,
    held: Box<Held>,
    route: Route,
    deadline: Instant,
    /// The elicitation that puts the question to the client.
    question: Option<u64>,
    progress: Option<Progress>,
}

enum Subject {
    Request(Box<Parked>),
    /// The server's request with the id `id`.
    Ask {
        id: Id,
        parent: Option<u64>,
        bytes: Vec<u8>,
    },
    /// The server's `input_required` reply to the request `id`, which stays open meanwhile.
    Reply {
        id: u64,
        bytes: Vec<u8>,
    },
}

struct Progress {
    token: Id,
    sent: u32,
    due: Instant,
}

impl Hold {
    pub(super) fn is_request_of(&self, client: ClientKey) -> bool {
        self.route.client == client && matches!(self.subject, Subject::Request(_))
    }
}

impl Session {
    pub(super) fn hold_request(
        &mut self,
        cx: &mut Context<'_>,
        request: &Incoming<'_>,
        held: Box<Held>,
    ) {
        let may_approve = self.parties.member(request.route.client).peer.may_approve;
        let by_retry = request.era == Era::Modern && request.message.method().may_need_input();
        if by_retry
            && may_approve
            && !request.history.questioned
            && Declared::by(request).shows_forms
        {
            return self.put_question(cx, request, held);
        }
        let token = request.message.meta("progressToken").and_then(Id::of);
        self.hold(cx, request.route, Subject::Request(Box::new(request.park())), held, token);
    }

    pub(super) fn hold_ask(
        &mut self,
        cx: &mut Context<'_>,
        route: Route,
        parent: Option<u64>,
        request: &Message<'_>,
        held: Box<Held>,
    ) {
        let id = request.id().and_then(Id::of).unwrap_or_else(Id::null);
        // A shared server's request stays with the call that it was tied to, whoever calls meanwhile.
        let tied = || self.parent_of(None, |_, relay| relay.away.is_none()).filter(|_| self.shared);
        let parent = parent.or_else(tied);
        self.hold(
            cx,
            route,
            Subject::Ask { id, parent, bytes: request.root().raw().to_vec() },
            held,
            None,
        );
    }

    pub(super) fn hold_reply(
        &mut self,
        cx: &mut Context<'_>,
        id: u64,
        open: Open,
        reply: &Message<'_>,
        held: Box<Held>,
    ) {
        let Some(route) = open.relay().map(|relay| relay.route) else { return };
        self.keep_open(id, open);
        self.hold(cx, route, Subject::Reply { id, bytes: reply.root().raw().to_vec() }, held, None);
    }

    /// Waits only while someone could answer. Otherwise the refusal names the request and the
    /// command, so that a retry succeeds after approval.
    fn hold(
        &mut self,
        cx: &mut Context<'_>,
        route: Route,
        subject: Subject,
        held: Box<Held>,
        token: Option<Id>,
    ) {
        let member = self.parties.member(route.client);
        let can_be_asked =
            member.peer.may_approve && member.initialized && member.declared.shows_forms;
        let others = || self.holds.iter().filter(|hold| hold.route.client == route.client);
        let has_room =
            others().count() < cx.policy.limits.held_calls && !cx.policy.approvals.wait.is_zero();
        let already_asked =
            others().any(|hold| hold.question.is_some() && hold.held.approval == held.approval);
        let progress = token.map(|token| Progress { token, sent: 0, due: cx.now });
        let mut hold = Hold {
            subject,
            held,
            route,
            deadline: cx.now + cx.policy.approvals.wait,
            question: None,
            progress,
        };
        if !has_room || !(can_be_asked || cx.engine.someone_is_watching()) {
            return self.refuse_hold(cx, hold);
        }
        if can_be_asked && !already_asked {
            hold.question = Some(self.ask(
                cx,
                route,
                Topic::Approval,
                Method::Elicit,
                &question::form(&hold.held),
            ));
        }
        self.holds.push(hold);
        self.report_waiting(cx);
    }

    /// The client has answered the question `ask`, or failed to.
    pub(super) fn take_decision(
        &mut self,
        cx: &mut Context<'_>,
        ask: u64,
        result: Option<Json<'_>>,
    ) {
        let Some(hold) = self.holds.iter_mut().find(|hold| hold.question == Some(ask)) else {
            return;
        };
        hold.question = None;
        let approval = hold.held.approval.clone();
        if !question::record_answer(
            cx,
            &self.parties.member(hold.route.client).peer,
            &hold.held,
            result,
        ) && !cx.engine.someone_is_watching()
        {
            for hold in self.take_holds(|hold| hold.held.approval == approval) {
                self.refuse_hold(cx, hold);
            }
        }
        self.settle_holds(cx);
    }

    /// Takes up whatever has been answered. The engine judges it again, and spends the answer then.
    pub(super) fn settle_holds(&mut self, cx: &mut Context<'_>) {
        // One at a time: of two requests that wait for one answer, only the first can spend it.
        while let Some((position, approval)) = self
            .holds
            .iter()
            .map(|hold| cx.engine.approval(&hold.held.approval))
            .enumerate()
            .find(|(_, approval)| *approval != Approval::Pending)
        {
            let mut hold = self.holds.remove(position);
            if approval == Approval::Gone {
                self.refuse_hold(cx, hold);
                continue;
            }
            self.close_question(cx, &mut hold);
            match hold.subject {
                Subject::Request(parked) => self.resume(cx, *parked),
                Subject::Ask { parent, bytes, .. } => self.resume_server(cx, parent, bytes),
                Subject::Reply { bytes, .. } => self.resume_server(cx, None, bytes),
            }
        }
    }

    pub(super) fn tend_holds(&mut self, cx: &mut Context<'_>) {
        if self.holds.is_empty() {
            return;
        }
        self.settle_holds(cx);
        let (now, watched) = (cx.now, cx.engine.someone_is_watching());
        let asked: Vec<String> = self
            .holds
            .iter()
            .filter(|hold| hold.question.is_some())
            .map(|hold| hold.held.approval.clone())
            .collect();
        for hold in self.take_holds(|hold| {
            hold.deadline <= now || !(watched || asked.contains(&hold.held.approval))
        }) {
            self.refuse_hold(cx, hold);
        }
        self.report_waiting(cx);
    }

    /// Progress keeps a client's own timeout from firing.
    fn report_waiting(&mut self, cx: &mut Context<'_>) {
        for Hold { route, held, progress, .. } in &mut self.holds {
            let Some(Progress { token, sent, due }) =
                progress.as_mut().filter(|progress| progress.due <= cx.now)
            else {
                continue;
            };
            // Progress must rise, and the server's own may follow and start at zero.
            let (done, request) = (-1e-6 / f64::from(*sent + 1), &held.approval);
            let params = format!(
                r#"{{"progressToken":{token},"progress":{done},"message":"Waiting for approval of request {request}"}}"#
            );
            cx.outbox.tell(
                *route,
                Delivery::Message,
                compose::notification(Method::Progress, params),
            );
            (*sent, *due) = (*sent + 1, cx.now + PROGRESS_EVERY);
        }
    }

    fn take_holds(&mut self, mut wanted: impl FnMut(&Hold) -> bool) -> Vec<Hold> {
        self.holds.extract_if(.., |hold| wanted(hold)).collect()
    }

    fn close_question(&mut self, cx: &mut Context<'_>, hold: &mut Hold) {
        if let Some(ask) = hold.question.take() {
            self.withdraw_ask(cx, ask, "The request no longer waits for this answer.");
        }
    }

    fn refuse_hold(&mut self, cx: &mut Context<'_>, mut hold: Hold) {
        self.close_question(cx, &mut hold);
        let refusal = &hold.held.refusal;
        match hold.subject {
            Subject::Request(parked) => parked.refuse(cx.outbox, refusal),
            Subject::Ask { id, .. } => self.send_notice(cx, None, refusal.reply(&id, Era::Legacy)),
            Subject::Reply { id, .. } => {
                if let Some(relay) = self.take_open(id).as_ref().and_then(Open::relay) {
                    cx.outbox.refuse(relay.route, &relay.id, relay.era, refusal);
                }
            }
        }
    }

    pub(super) fn fail_holds(&mut self, cx: &mut Context<'_>, chosen: impl Fn(Route) -> bool) {
        for hold in self.take_holds(|hold| chosen(hold.route)) {
            self.refuse_hold(cx, hold);
        }
    }

    /// The request stays pending in the ledger, but an approval now runs nothing by itself.
    pub(super) fn cancel_holds(
        &mut self,
        cx: &mut Context<'_>,
        chosen: impl Fn(Route, &Id) -> bool,
    ) {
        let is_chosen = |hold: &Hold| matches!(&hold.subject, Subject::Request(parked) if parked.id.as_ref().is_some_and(|id| chosen(hold.route, id)));
        for mut hold in self.take_holds(is_chosen) {
            self.close_question(cx, &mut hold);
            cx.outbox.accept(hold.route);
        }
    }

    /// Forgets the server's held request `target`, or all of them.
    pub(super) fn drop_held_asks(&mut self, cx: &mut Context<'_>, target: Option<&Id>) {
        for mut hold in self.take_holds(|hold| matches!(&hold.subject, Subject::Ask { id, .. } if target.is_none_or(|target| target == id))) {
            self.close_question(cx, &mut hold);
        }
    }
}
