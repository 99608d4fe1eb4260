//! Auditing what servers offer, once, without pinning or recording anything.

mod file;
mod issue;

use std::sync::Arc;

use serde::Serialize;

pub use self::issue::Issue;
use crate::engine::{Lexical, Server, Ticket};
use crate::frame::{Json, OwnedFrame};
use crate::gateway::rehearsal::{Rehearsal, Role};
use crate::mcp::{Message, Method};
use crate::policy::Policy;
use crate::report::sarif::Level;
use crate::store::StoreError;

/// What one server said about itself, unfiltered.
pub struct Offer {
    pub server: Server,
    pub replies: Vec<Reply>,
}

/// The reply to `initialize`, or one page of a list.
pub struct Reply {
    pub method: Method,
    pub frame: OwnedFrame,
    /// For a saved catalog, the line on which each entry starts.
    pub lines: Vec<usize>,
}

#[derive(Default, Serialize)]
pub struct Scan {
    pub servers: Vec<Size>,
    pub findings: Vec<Issue>,
}

#[derive(Default, Serialize)]
pub struct Size {
    pub name: String,
    pub tools: usize,
    /// Of the tools' definitions without layout, which a client puts into the model's context.
    pub bytes: usize,
    pub pages: usize,
    /// The tools that a client would be shown.
    pub shown: usize,
    /// The tools that the capability table denies whatever their arguments. That is no finding.
    pub hidden: Vec<String>,
    pub prompts: usize,
    pub resources: usize,
}

impl Reply {
    fn result(&self) -> Option<Json<'_>> {
        self.frame.root().get("result")
    }

    fn entries(&self) -> Option<Json<'_>> {
        self.result()?.get(self.method.list_member()?)
    }
}

impl Scan {
    /// Judges the offers as one client would meet them, so that servers are compared with each other.
    pub fn of(offers: Vec<Offer>, policy: Arc<Policy>) -> Result<Self, StoreError> {
        let mut rehearsal = Rehearsal::new(policy, Box::new(Lexical::default()))?;
        let mut scan = Self::default();
        for Offer { server, replies } in offers {
            let mut size = Size { name: server.name.to_string(), ..Size::default() };
            let mut role = Role::new(server);
            let mut previous = None;
            for reply in &replies {
                let ticket =
                    Ticket::own(reply.method, previous.replace(reply.method) != Some(reply.method));
                match Message::parse(reply.frame.root()) {
                    Ok(message) => rehearsal.server_reply(&mut role, &ticket, message),
                    Err(violation) => scan.findings.push(Issue::about(
                        &size.name,
                        "",
                        Level::Error,
                        violation.to_string(),
                    )),
                }
                scan.findings.extend(issue::explain(&size.name, reply, rehearsal.take_findings()));
                size.count(reply);
            }
            scan.take_stock(&rehearsal, &role, size);
        }
        Ok(scan)
    }

    /// Whether a gate should fail. Notes do not make it.
    pub fn has_failed(&self) -> bool {
        self.findings.iter().any(|issue| issue.level != Level::Note)
    }

    fn take_stock(&mut self, rehearsal: &Rehearsal, role: &Role, mut size: Size) {
        for (tool, is_shown) in role.catalog.tools() {
            size.shown += usize::from(is_shown);
            if rehearsal.hides(role, tool) {
                size.hidden.push(tool.name.to_string());
            }
            self.findings.extend(
                tool.schema_problem()
                    .map(|problem| Issue::unusable_schema(&size.name, &tool.name, problem)),
            );
        }
        self.servers.push(size);
    }
}

impl Size {
    fn count(&mut self, reply: &Reply) {
        let Some(entries) = reply.entries() else { return };
        match reply.method {
            Method::ListTools => {
                self.tools += entries.len();
                self.bytes +=
                    entries.items().map(|tool| tool.to_value().to_string().len()).sum::<usize>();
                self.pages += 1;
            }
            Method::ListPrompts => self.prompts += entries.len(),
            _ => self.resources += entries.len(),
        }
    }
}
