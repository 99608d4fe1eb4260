//! The library: definitions, calls and results judged inside another program.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Error, Opened, Settings};
use crate::audit::Selection;
use crate::engine::ledger::{self, Entry};
use crate::engine::{Catalog, Client, Engine, Scope, Server, Ticket, Unproxied, Verdict};
use crate::frame::{OwnedFrame, Surrogates};
use crate::mcp::{Code, Executed, Message, Method, Refusal};
use crate::policy::Policy;
use crate::report::Status;
use crate::store::Store;

/// Judges an agent's tool use with the gateway's engine, registry, approvals and audit trail.
///
/// Tools, arguments and results are any types that serialize as the protocol has them. A guard
/// stays on the thread that opened it.
///
/// ```
/// use ravelin::decide::{Guard, Settings};
/// use ravelin::engine::Server;
/// use serde_json::json;
///
/// # let scratch = tempfile::tempdir()?;
/// # let home = Some(scratch.path().join("state"));
/// let mut guard = Guard::open(&Settings { home, ..Settings::default() })?;
/// let notes = Server::embedded("notes");
///
/// let tools = ["read_note", "run_shell"].map(|name| json!({ "name": name, "inputSchema": {} }));
/// assert_eq!(guard.tools(&notes, &tools)?.len(), 1, "the shell is not for the model to see");
///
/// let permit = guard.call(&notes, "read_note", &json!({ "title": "Shopping" }))?;
/// let result = json!({ "content": [{ "type": "text", "text": "Milk" }] });
/// assert_eq!(guard.result(permit, &result)?, result);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Guard {
    engine: Engine,
    opened: Opened,
    circumstances: Circumstances,
    /// By the server's identity.
    catalogs: HashMap<Arc<str>, (Server, Catalog)>,
}

struct Circumstances {
    policy: Arc<Policy>,
    client: Client,
    roots: Vec<PathBuf>,
}

/// Shows that a call was allowed and recorded. Its result is judged against it.
#[must_use = "the call's result must be judged too"]
pub struct Permit {
    server: Server,
    ticket: Ticket,
}

impl Guard {
    pub fn open(settings: &Settings) -> Result<Self, Error> {
        let opened = settings.open()?;
        let session = format!("{}-{}", std::process::id(), jiff::Timestamp::now().as_microsecond());
        let circumstances = Circumstances {
            policy: Arc::clone(&opened.policy),
            client: Client::named(&settings.client, &session),
            roots: super::root(opened.project.clone()),
        };
        Ok(Self {
            engine: opened.engine(opened.recorder.writer())?,
            opened,
            circumstances,
            catalogs: HashMap::new(),
        })
    }

    /// Inspects and pins all of a server's tools, and returns those to show the model. One that has
    /// changed comes back as it was pinned.
    pub fn tools<T: Serialize + DeserializeOwned>(
        &mut self,
        server: &Server,
        tools: &[T],
    ) -> Result<Vec<T>, Box<Refusal>> {
        #[derive(Serialize, serde::Deserialize)]
        struct Page<L> {
            tools: L,
        }
        let page: Page<Vec<T>> =
            self.reply(server, &Ticket::own(Method::ListTools, true), &Page { tools })?;
        Ok(page.tools)
    }

    /// Judges and records a call, which must not be made without the permit. A refusal that has an
    /// `approval` becomes a permit when the call is judged again after a person has allowed it.
    ///
    /// If [`Guard::tools`] was never given the server's tools, the rules on definitions have
    /// nothing to go on, and the record says so.
    pub fn call(
        &mut self,
        server: &Server,
        tool: &str,
        arguments: &impl Serialize,
    ) -> Result<Permit, Box<Refusal>> {
        self.catch_up();
        let arguments = serde_json::to_value(arguments).map_err(|cause| unfit(&cause))?;
        let params = json!({ "name": tool, "arguments": arguments });
        let request = self.frame(json!({ "method": Method::CallTool.name(), "params": params }))?;
        let message = Message::parse(request.root()).map_err(|cause| unfit(&cause))?;
        let scope = self.circumstances.scope(server, &self.engine);
        let ticket = match self
            .catalogs
            .get(&server.identity)
            .filter(|(_, catalog)| catalog.is_complete())
        {
            Some((_, catalog)) => {
                let verdict = self.engine.client_request(&scope, catalog, message, None);
                let recorded = self
                    .engine
                    .commit()
                    .map_err(|cause| Refusal::new(Code::AuditUnavailable, cause.to_string()));
                recorded.map_err(Box::new).and(passed(verdict))?.1
            }
            None => {
                let decided = self.engine.decide(&scope, message, Unproxied::default());
                decided.refusal.map_or(Ok(decided.ticket), Err)?
            }
        };
        Ok(Permit { server: server.clone(), ticket })
    }

    /// Judges and records a call's result, and returns it as the model may see it.
    pub fn result<T: Serialize + DeserializeOwned>(
        &mut self,
        permit: Permit,
        result: &T,
    ) -> Result<T, Box<Refusal>> {
        let judged = self.reply(&permit.server, &permit.ticket, result);
        judged.map_err(|refusal| Box::new(Refusal { executed: Executed::Yes, ..*refusal }))
    }

    /// Gives a person's answer to a held call. Never let the model reach this.
    pub fn answer(
        &mut self,
        approval: &str,
        answer: &ledger::Answer,
        approver: &str,
    ) -> Result<(), Error> {
        Ok(self.engine.answer(approval, answer, approver)?)
    }

    /// The pinned definitions of one server, with their standing.
    pub fn registry(&self, server: &Server) -> Result<Vec<Entry>, Error> {
        Ok(self.engine.ledger().entries(Some(&server.identity))?)
    }

    /// Approves entries of [`Guard::registry`] as they are now, with whatever was found in them.
    /// Never let the model reach this.
    pub fn approve(&mut self, entries: &[Entry]) -> Result<(), Error> {
        Ok(Store::open(&self.opened.home)?.approve(entries, true)?)
    }

    /// Writes an evidence pack of all that this guard has recorded. False if that is nothing.
    pub fn pack(&self, file: &Path) -> Result<bool, Error> {
        let selection = Selection {
            session: Some(self.circumstances.client.run.to_string()),
            ..Selection::default()
        };
        Ok(self.opened.recorder.pack(&Store::open(&self.opened.home)?, &selection, file)?.is_some())
    }

    /// The line that `ravelin status --line` prints.
    pub fn summary(&self) -> Result<String, Error> {
        Ok(Status::read(&self.opened.home)?.line())
    }

    fn reply<T: DeserializeOwned>(
        &mut self,
        server: &Server,
        ticket: &Ticket,
        result: &impl Serialize,
    ) -> Result<T, Box<Refusal>> {
        self.catch_up();
        let reply = self.frame(
            json!({ "result": serde_json::to_value(result).map_err(|cause| unfit(&cause))? }),
        )?;
        let message = Message::parse(reply.root()).map_err(|cause| unfit(&cause))?;
        let scope = self.circumstances.scope(server, &self.engine);
        let (_, catalog) = self
            .catalogs
            .entry(Arc::clone(&server.identity))
            .or_insert_with(|| (server.clone(), Catalog::default()));
        let verdict = self.engine.server_reply(&scope, catalog, ticket, message);
        // The call has run, so its result is not withheld for want of a record. The trail notes the gap.
        let _ = self.engine.commit();
        let (cleared, ()) = passed(verdict)?;
        let result =
            message.result().map(|result| cleared.splice().apply(result)).unwrap_or_default();
        serde_json::from_slice(&result)
            .map_err(|_| unfit(&"once its secrets are masked, it no longer fits its type"))
    }

    fn frame(&self, mut message: Value) -> Result<OwnedFrame, Box<Refusal>> {
        message.as_object_mut().into_iter().for_each(|members| {
            members.extend([("jsonrpc".into(), "2.0".into()), ("id".into(), 0.into())])
        });
        let (bytes, limit) =
            (message.to_string().into_bytes(), self.circumstances.policy.limits.message_bytes);
        if bytes.len() > limit {
            return Err(Refusal::new(
                Code::ResourceLimit,
                super::Malformed::TooLarge(limit).to_string(),
            )
            .into());
        }
        OwnedFrame::scan(bytes, Surrogates::Refuse).map_err(|cause| unfit(&cause))
    }

    fn catch_up(&mut self) {
        if self.engine.refresh() {
            for (server, catalog) in self.catalogs.values_mut() {
                self.engine.review(&self.circumstances.scope(server, &self.engine), catalog);
            }
        }
    }
}

impl Circumstances {
    fn scope<'a>(&'a self, server: &'a Server, engine: &Engine) -> Scope<'a> {
        let Self { policy, client, roots } = self;
        Scope {
            policy,
            client,
            server,
            session: &client.run,
            job: None,
            roots,
            received: engine.now(),
            sweep: None,
        }
    }
}

fn passed<T>(verdict: Verdict<'_, T>) -> Result<(crate::engine::Cleared<'_>, T), Box<Refusal>> {
    match verdict {
        Verdict::Allow(cleared, ticket) => Ok((cleared, ticket)),
        Verdict::Ask(held) => Err(held.refusal.into()),
        Verdict::Deny(refusal) => Err(refusal.into()),
    }
}

fn unfit(cause: &dyn std::fmt::Display) -> Box<Refusal> {
    Refusal::new(Code::InvalidInput, format!("Ravelin cannot pass this on: {cause}.")).into()
}
