//! What the engine answers with. Only it can make the value that the send path accepts.

use std::sync::Arc;

use super::catalog::Tool;
use super::journal::{Entry, Kind, Outcome, RecordId};
use crate::frame::Splice;
use crate::mcp::{Message, Method, Refusal};
use crate::policy::Rule;

/// `T` is a [`Ticket`] for a client's request, and nothing for any other message.
#[must_use]
pub enum Verdict<'f, T = ()> {
    Allow(Cleared<'f>, T),
    Ask(Box<Held>),
    Deny(Refusal),
}

/// A message that may be sent: the judged bytes, and the engine's own edits to them.
pub struct Cleared<'f> {
    message: Message<'f>,
    splice: Splice,
}

impl<'f> Cleared<'f> {
    pub(super) fn new(message: Message<'f>, splice: Splice) -> Self {
        Self { message, splice }
    }

    /// The message as it arrived, without the edits.
    pub fn message(&self) -> Message<'f> {
        self.message
    }

    pub fn splice(&self) -> &Splice {
        &self.splice
    }

    /// For rewriting ids and declared capabilities.
    pub fn splice_mut(&mut self) -> &mut Splice {
        &mut self.splice
    }

    pub fn write_to(&self, out: &mut Vec<u8>) {
        self.splice.write(self.message.root(), out);
    }
}

/// A request that waits for a person.
#[derive(Clone, Debug)]
pub struct Held {
    /// The id under which it can be answered.
    pub approval: String,
    /// Server, tool, the masked arguments and why it was held. For a person, never for the model.
    pub question: String,
    /// The names of its first arguments, one of which a remembered answer can be tied to.
    pub arguments: Vec<String>,
    /// The answer to give when nobody can be asked, or nobody answers in time.
    pub refusal: Refusal,
}

/// What the engine needs to judge the reply to a request that it allowed.
#[derive(Clone)]
pub struct Ticket {
    pub(super) method: Method,
    pub(super) first_page: bool,
    pub(super) tool: Option<Arc<Tool>>,
    /// The name of a tool that was called without a definition.
    pub(super) unlisted: Option<Arc<str>>,
    pub(super) record: Option<RecordId>,
    /// The request reads a `.env` file, whose values are masked whatever their format.
    pub(super) reads_env: bool,
    pub(super) approved: Option<Arc<Approved>>,
}

/// A person's answer, which stands for the later rounds of the same request.
pub(super) struct Approved {
    /// Of the definition, the policy and the arguments.
    pub(super) subject: String,
    pub(super) rules: Vec<Option<Rule>>,
    pub(super) approver: String,
}

impl Ticket {
    /// For a request that the gateway itself sends.
    pub fn own(method: Method, first_page: bool) -> Self {
        Self {
            method,
            first_page,
            tool: None,
            unlisted: None,
            record: None,
            reads_env: false,
            approved: None,
        }
    }

    pub fn method(&self) -> Method {
        self.method
    }

    pub fn tool_name(&self) -> Option<&str> {
        self.tool.as_ref().map(|tool| &*tool.name).or(self.unlisted.as_deref())
    }

    pub(super) fn entry(&self, outcome: Outcome) -> Entry<'_> {
        Entry {
            tool: self.tool_name(),
            request: self.record,
            ..Entry::new(Kind::Result, self.method.name(), outcome)
        }
    }
}

/// Why a request ended without a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abandoned {
    Cancelled,
    TimedOut,
    UpstreamLost,
    /// Its reply was malformed or too large.
    Rejected,
}

impl From<Abandoned> for Outcome {
    fn from(why: Abandoned) -> Self {
        match why {
            Abandoned::Cancelled => Self::Cancelled,
            Abandoned::TimedOut => Self::TimedOut,
            Abandoned::UpstreamLost => Self::UpstreamLost,
            Abandoned::Rejected => Self::Refused,
        }
    }
}
