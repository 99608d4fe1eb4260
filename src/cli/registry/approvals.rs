//! `approvals`: held calls and remembered answers.

use std::fmt::Write as _;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::authority::{self, authorise, operator};
use super::tools::require_one_server;
use super::{State, record, watch};
use crate::audit::Change;
use crate::cli::output::{Format, table};
use crate::cli::{Exit, Failure};
use crate::engine::ledger::{self, Answer, AnswerError, Grant, Ledger, Remember, Request, Span};
use crate::policy::Rule;
use crate::store::{Home, Store};

#[derive(Subcommand)]
pub enum Command {
    /// Show the calls that wait for an answer, and the remembered answers
    List(Filter),
    /// Let a held call run, by its id; or remember that a --server's --tool may always be called
    #[command(after_help = authority::HELP)]
    Allow {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        reach: Reach,
    },
    /// Refuse a held call, by its id; or remember that a --server's --tool may never be called
    Deny(Subject),
    /// Take back answers, by id or by --server, --tool and --client
    #[command(
        after_help = "Taking back a denial loosens, and so needs a terminal or RAVELIN_ADMIN_TOKEN."
    )]
    Revoke(Subject),
    /// Show calls as they are held, and answer them. Held calls wait while this runs
    Watch(Filter),
}

#[derive(Args)]
pub struct Filter {
    /// A server's name or identity
    #[arg(long)]
    server: Option<String>,
    /// A tool, or a method such as sampling/createMessage
    #[arg(long)]
    tool: Option<String>,
    /// A client's id. Without it, all clients
    #[arg(long)]
    client: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

#[derive(Args)]
pub struct Subject {
    /// The id that the refusal and `approvals list` show
    #[arg(conflicts_with_all = ["server", "tool", "client"], required_unless_present_any = ["server", "tool", "client"])]
    id: Option<String>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Args)]
pub struct Reach {
    /// Allow only this very call, once (the default for an id)
    #[arg(long, conflicts_with_all = ["span", "server"])]
    once: bool,
    /// Also allow this tool for the rest of the client's session
    #[arg(long, group = "span", conflicts_with = "server")]
    session: bool,
    /// Also allow this tool for as long as its definition stays the same
    #[arg(long, group = "span")]
    always: bool,
    /// Remember the answer only for calls with the same value of this argument. May be repeated
    #[arg(long, value_name = "ARGUMENT", requires = "span", conflicts_with = "server")]
    same: Vec<String>,
    /// Remember the answer for every client, not only the one that asked
    #[arg(long, requires = "always", conflicts_with_all = ["client", "session"])]
    all_clients: bool,
}

impl Command {
    pub(super) fn run(self, state: &State) -> Result<Exit, Failure> {
        match self {
            Self::List(filter) => list(&filter, &state.store),
            Self::Allow { subject: Subject { id: Some(id), filter }, reach } => {
                respond(&id, &reach.answer(), filter.format, state)
            }
            Self::Allow { subject, .. } => remember(&subject.filter, true, state),
            Self::Deny(Subject { id: Some(id), filter }) => {
                respond(&id, &Answer::Deny, filter.format, state)
            }
            Self::Deny(subject) => remember(&subject.filter, false, state),
            Self::Revoke(subject) => revoke(&subject, state),
            Self::Watch(filter) => watch::run(&filter, state),
        }
        .map(|()| Exit::Success)
    }
}

impl Reach {
    fn answer(self) -> Answer {
        let remember = |span| {
            Answer::Remember(Remember { span, same: self.same, all_clients: self.all_clients })
        };
        match (self.session, self.always) {
            (true, _) => remember(Span::Session),
            (_, true) => remember(Span::Always),
            _ => Answer::Once,
        }
    }
}

impl Filter {
    pub(super) fn requests(&self, mut requests: Vec<Request>) -> Vec<Request> {
        requests.retain(|request| {
            self.admits(
                &request.server,
                Some(&request.identity),
                &request.tool,
                Some(&request.client),
            )
        });
        requests
    }

    fn grants(&self, mut grants: Vec<Grant>) -> Vec<Grant> {
        grants.retain(|grant| {
            self.admits(&grant.server, grant.identity.as_ref(), &grant.tool, grant.client.as_ref())
        });
        grants
    }

    fn admits(
        &self,
        server: &str,
        identity: Option<&String>,
        tool: &str,
        client: Option<&String>,
    ) -> bool {
        self.server.as_ref().is_none_or(|wanted| wanted == server || Some(wanted) == identity)
            && self.tool.as_ref().is_none_or(|wanted| wanted == tool)
            && self.client.as_ref().is_none_or(|wanted| Some(wanted) == client)
    }
}

fn list(filter: &Filter, store: &Store) -> Result<(), Failure> {
    let (pending, unspent) = (filter.requests(store.pending()?), filter.requests(store.unspent()?));
    let grants = filter.grants(store.grants()?);
    let mut text = String::new();
    for request in &pending {
        let _ = writeln!(
            text,
            "{}\nAnswer with `ravelin approvals allow {1}` or `ravelin approvals deny {1}`.\n",
            show(request),
            request.id
        );
    }
    if pending.is_empty() {
        text.push_str("No call is waiting.\n\n");
    }
    if !grants.is_empty() || !unspent.is_empty() {
        text.push_str(&answers(&grants, &unspent));
    }
    let to_json = |requests: &[Request]| requests.iter().map(Request::to_json).collect::<Value>();
    Ok(filter.format.print(&json!({ "pending": to_json(&pending), "allowed_once": to_json(&unspent), "remembered": grants }), |_| text)?)
}

pub(super) fn show(request: &Request) -> String {
    format!("Request {} (expires {:.0})\n{}", request.id, request.expires, request.question())
}

fn answers(grants: &[Grant], unspent: &[Request]) -> String {
    let remembered = grants.iter().map(|grant| {
        let answer = match (grant.allow, &grant.run) {
            (false, _) => "deny always",
            (true, Some(_)) => "allow this session",
            (true, None) => "allow always",
        };
        let same: Vec<_> =
            grant.same.iter().map(|same| format!("{} = {}", same.argument, same.value)).collect();
        [
            &*grant.id,
            answer,
            &grant.server,
            &grant.tool,
            grant.client.as_deref().unwrap_or("(all)"),
            &same.join(", "),
        ]
        .map(String::from)
    });
    let once = unspent.iter().map(|call| {
        [&*call.id, "allow once", &call.server, &call.tool, &call.client, ""].map(String::from)
    });
    table(["ID", "ANSWER", "SERVER", "TOOL", "CLIENT", "ONLY WITH"], remembered.chain(once))
}

fn respond(
    id: &str,
    answer: &Answer,
    format: Format,
    State { home, store }: &State,
) -> Result<(), Failure> {
    let request =
        store.request(id)?.ok_or_else(|| Failure::bad_input(AnswerError::NotPending(id.into())))?;
    let approver = match answer {
        Answer::Deny => operator(),
        _ => authorise(home, &show(&request), &format!("Allow {}?", reach(answer)))?,
    };
    ledger::answer(store, id, answer, &approver).map_err(|error| match error {
        AnswerError::Ledger(cause) => Failure::could_not_run(cause),
        mistake => Failure::bad_input(mistake),
    })?;
    record_answer(home, &request, answer, &approver)?;
    let data = json!({ "id": id, "allowed": *answer != Answer::Deny, "approver": approver });
    Ok(format.print(&data, |_| outcome(&request, answer))?)
}

pub(super) fn record_answer(
    home: &Home,
    request: &Request,
    answer: &Answer,
    approver: &str,
) -> Result<(), Failure> {
    let command = if *answer == Answer::Deny { "approvals deny" } else { "approvals allow" };
    let reach = if *answer == Answer::Deny { None } else { Some(reach(answer)) };
    let details = json!({ "client": request.client, "reach": reach });
    record(home, &Change { command, approver, details, ..about(request) })
}

fn about(request: &Request) -> Change<'_> {
    Change {
        server: Some(&request.server),
        tool: Some(&request.tool),
        approval: Some(&request.id),
        ..Change::default()
    }
}

pub fn record_grant(
    home: &Home,
    command: &str,
    grant: &Grant,
    approver: &str,
) -> Result<(), Failure> {
    let change = Change {
        command,
        server: Some(&grant.server),
        tool: Some(&grant.tool),
        approval: Some(&grant.id),
        approver,
        details: json!({ "allow": grant.allow, "client": grant.client, "definition": grant.definition }),
    };
    record(home, &change)
}

pub(super) fn outcome(request: &Request, answer: &Answer) -> String {
    let call = request.callee();
    match answer {
        Answer::Deny => format!("Denied {call}."),
        _ => format!(
            "Allowed {call} {}. If the call is no longer waiting, have the agent make it again.",
            reach(answer)
        ),
    }
}

fn reach(answer: &Answer) -> String {
    let Answer::Remember(Remember { span, same, all_clients }) = answer else {
        return "this once".into();
    };
    let span = if *span == Span::Session {
        "for this session"
    } else {
        "for as long as its definition stays the same"
    };
    let same = if same.is_empty() {
        String::new()
    } else {
        format!(", with the same {}", same.join(" and "))
    };
    format!("{span}{same}{}", if *all_clients { ", for all clients" } else { "" })
}

/// Remembers an answer ahead of any call.
fn remember(filter: &Filter, allow: bool, State { home, store }: &State) -> Result<(), Failure> {
    let (Some(server), Some(tool)) = (&filter.server, &filter.tool) else {
        return Err(Failure::bad_input("give a request's id, or both --server and --tool"));
    };
    let mut entries = store.entries(Some(server))?;
    let name = entries.first().map_or(server, |entry| &entry.server).clone();
    entries.retain(|entry| entry.tool == *tool);
    let entry = entries.first();
    let clients = filter.client.as_deref().unwrap_or("all clients");
    let unseen = if entry.is_none() {
        "\nNo such tool is pinned yet, so this goes by the names alone."
    } else {
        ""
    };
    let mut grant = Grant {
        identity: (name != *server).then(|| server.clone()),
        client: filter.client.clone(),
        allow,
        server: name,
        tool: tool.clone(),
        approver: operator(),
        ..Grant::default()
    };
    if allow {
        require_one_server(&entries)?;
        grant.approver = authorise(
            home,
            unseen.trim_start(),
            &format!("Always allow {server}/{tool} for {clients}?"),
        )?;
        grant.identity = entry.map(|entry| entry.identity.clone()).or(grant.identity);
        grant.definition = entry.map(|entry| entry.digest);
        grant.rules = vec![Rule::CapabilityGrant.name().into()];
    }
    let grant = store.remember(grant)?;
    let (command, verb) =
        if allow { ("approvals allow", "Allowed") } else { ("approvals deny", "Denied") };
    record_grant(home, command, &grant, &grant.approver)?;
    let limit = if allow { "\nIf the policy denies the tool, it stays denied." } else { "" };
    let text = format!(
        "{verb} {server}/{tool} for {clients}. `ravelin approvals revoke {}` takes it back.{limit}{unseen}",
        grant.id
    );
    Ok(filter.format.print(&grant, |_| text)?)
}

fn revoke(Subject { id, filter }: &Subject, State { home, store }: &State) -> Result<(), Failure> {
    let is_wanted = |candidate: &String| id.as_ref().is_none_or(|id| id == candidate);
    let (mut grants, mut unspent) =
        (filter.grants(store.grants()?), filter.requests(store.unspent()?));
    grants.retain(|grant| is_wanted(&grant.id));
    unspent.retain(|request| is_wanted(&request.id));
    let ids: Vec<&str> = grants
        .iter()
        .map(|grant| &*grant.id)
        .chain(unspent.iter().map(|request| &*request.id))
        .collect();
    if ids.is_empty() {
        return Err(Failure::bad_input(
            "no remembered answer matches. `ravelin approvals list` shows them",
        ));
    }
    let shown = answers(&grants, &unspent);
    let approver = &match grants.iter().any(|grant| !grant.allow) {
        true => authorise(home, &shown, "Take these back, denials included?")?,
        false => operator(),
    };
    store.revoke(&ids)?;
    let command = "approvals revoke";
    grants.iter().try_for_each(|grant| record_grant(home, command, grant, approver))?;
    for request in &unspent {
        let details = json!({ "allow": true, "client": request.client });
        record(home, &Change { command, approver, details, ..about(request) })?;
    }
    Ok(filter.format.print(&json!({ "revoked": ids }), |_| format!("Revoked:\n{shown}"))?)
}
