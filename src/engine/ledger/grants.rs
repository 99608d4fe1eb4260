//! Remembered answers.

use hashbrown::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Digest;
use crate::frame::Json;

/// An answer that stands for later calls to one tool. A part that is `None` matches anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// The request that it answered, or an id of its own.
    pub id: String,
    /// False for a remembered denial.
    pub allow: bool,
    pub server: String,
    pub identity: Option<String>,
    /// A tool, or a method.
    pub tool: String,
    pub definition: Option<Digest>,
    pub client: Option<String>,
    /// Set for an answer that lasts for one session.
    pub run: Option<String>,
    pub same: Vec<SameValue>,
    /// The rules whose questions it answers.
    pub rules: Vec<String>,
    pub approver: String,
    pub created: Timestamp,
}

/// An argument that must keep the value that the person saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SameValue {
    /// An argument's name, or a dotted path to a nested one.
    pub argument: String,
    pub value: Value,
}

/// A call, as far as remembered answers are concerned.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub server: &'a str,
    /// `None` when only the server's name is known.
    pub identity: Option<&'a str>,
    pub tool: &'a str,
    pub definition: Option<Digest>,
    pub client: &'a str,
    pub run: &'a str,
    pub arguments: Option<Json<'a>>,
}

/// Grants by tool, so that a call's cost does not grow with their number.
#[derive(Debug, Default)]
pub struct Grants(HashMap<String, Vec<Grant>>);

impl Grants {
    /// The grant that answers `rule`'s question about this call.
    pub fn allowing(&self, caller: &Caller<'_>, rule: &str) -> Option<&Grant> {
        let answers =
            |grant: &&Grant| grant.allow && grant.rules.iter().any(|answered| answered == rule);
        self.0.get(caller.tool)?.iter().filter(answers).find(|grant| grant.covers(caller))
    }

    pub fn denying(&self, caller: &Caller<'_>) -> Option<&Grant> {
        self.0.get(caller.tool)?.iter().find(|grant| !grant.allow && grant.covers(caller))
    }
}

impl FromIterator<Grant> for Grants {
    fn from_iter<I: IntoIterator<Item = Grant>>(grants: I) -> Self {
        let mut by_tool = HashMap::<_, Vec<_>>::new();
        grants
            .into_iter()
            .for_each(|grant| by_tool.entry(grant.tool.clone()).or_default().push(grant));
        Self(by_tool)
    }
}

impl Grant {
    fn covers(&self, caller: &Caller<'_>) -> bool {
        self.server == caller.server
            && agree(self.identity.as_deref(), caller.identity)
            && agree(self.definition, caller.definition)
            && agree(self.client.as_deref(), Some(caller.client))
            && agree(self.run.as_deref(), Some(caller.run))
            && self.same.iter().all(|same| same.holds(caller.arguments))
    }
}

fn agree<T: PartialEq>(granted: Option<T>, called: Option<T>) -> bool {
    granted.zip(called).is_none_or(|(granted, called)| granted == called)
}

impl SameValue {
    fn holds(&self, arguments: Option<Json<'_>>) -> bool {
        let found = arguments.and_then(|arguments| {
            self.argument.split('.').try_fold(arguments, |at, key| at.get(key))
        });
        found.is_some_and(|found| match &self.value {
            Value::String(text) => found.as_str() == Some(text),
            Value::Bool(flag) => found.as_bool() == Some(*flag),
            other => found.to_value() == *other,
        })
    }
}
