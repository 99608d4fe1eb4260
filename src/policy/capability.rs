//! One entry of the capability table.

use std::collections::BTreeMap;
use std::ops::BitOr;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::ArgumentPath;
use super::bundled::RuleSet;
use super::condition::{Condition, Truth, Under};
use super::diagnostic::{Diagnostic, Origin};
use super::pattern::Pattern;
use super::values::{Invalid, List, given};
use super::yaml::Source;
use super::{Decision, Effect};
use crate::frame::Json;

/// Calls to match, and what to do with them. A key that is left out matches anything.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Capability {
    /// Names of servers, as globs.
    #[serde(deserialize_with = "given")]
    pub server: Option<List<Pattern>>,
    /// Names of tools as their server gives them, as globs.
    #[serde(deserialize_with = "given")]
    pub tool: Option<List<Pattern>>,
    /// Names of clients, as globs.
    #[serde(deserialize_with = "given")]
    pub client: Option<List<Pattern>>,
    /// What the call is inferred to do.
    #[serde(deserialize_with = "given")]
    pub effect: Option<List<Effect>>,
    /// Conditions by argument: `title`, `options.mode`, `edits[*].path`, or `**` for every string.
    #[serde(deserialize_with = "some_conditions")]
    #[schemars(with = "BTreeMap<String, Condition>")]
    pub args: BTreeMap<ArgumentPath, Condition>,
    /// Without one, the entry only adds labels and the search goes on.
    #[serde(deserialize_with = "given")]
    pub decision: Option<Decision>,
    /// Shown when the entry refuses or asks.
    pub reason: Option<String>,
    /// An outward call asks once the client has made an untrusted and a private one.
    #[serde(alias = "label")]
    pub labels: List<Label>,
    /// Stands for the entries of bundled rule sets: for the servers named by `server`, or else for
    /// those that are launched from the set's package or URL.
    pub rule_set: List<RuleSet>,
    #[serde(skip)]
    pub origin: Origin,
}

/// `args:` with nothing under it would allow any arguments.
fn some_conditions<'de, D: serde::Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<ArgumentPath, Condition>, D::Error> {
    let blank =
        || serde::de::Error::custom("`args` is blank; write conditions, `{}`, or no `args`");
    Option::deserialize(input)?.ok_or_else(blank)
}

impl Capability {
    pub fn has_effect(&self, effect: Effect) -> bool {
        self.effect.as_ref().is_none_or(|effects| effects.contains(&effect))
    }

    /// Where a path leads to several values, an `allow` needs all of them to meet the condition,
    /// and anything else just one.
    pub fn test_arguments(&self, args: Option<Json<'_>>, under: Under<'_>) -> Truth {
        let needs_all = self.decision == Some(Decision::Allow);
        let test = |(path, condition): (&ArgumentPath, &Condition)| {
            let mut truth = if needs_all { Truth::Yes } else { Truth::No };
            path.visit(args, &mut |reached| {
                let next = condition.test(reached, under);
                truth = if needs_all { truth.min(next) } else { truth.max(next) };
            });
            truth
        };
        self.args.iter().map(test).min().unwrap_or(Truth::Yes)
    }

    /// Ties the entry at `position` to its place in `source`, and says what is wrong with it.
    pub fn settle(&mut self, source: &Source, position: usize, errors: &mut Vec<Diagnostic>) {
        let position = position.to_string();
        self.origin = source.near(&["capabilities", &position]);
        errors.extend(self.check().err().map(|invalid| invalid.at(self.origin.clone())));
        for (path, condition) in &mut self.args {
            let origin = source.near(&["capabilities", &position, "args", &path.text]);
            errors.extend(condition.check().err().map(|invalid| invalid.at(origin)));
            condition.anchor(Path::new(&*source.name));
        }
    }

    fn check(&self) -> Result<(), Invalid> {
        let names = [&self.server, &self.tool, &self.client];
        let does_something = self.decision.is_some() || !self.labels.is_empty();
        let narrows = self.tool.is_some()
            || self.client.is_some()
            || self.effect.is_some()
            || !self.args.is_empty();
        if names.into_iter().flatten().any(|it| it.is_empty())
            || self.effect.iter().any(|it| it.is_empty())
        {
            Err(Invalid::new(
                "an empty list matches no call",
                "list a name, or leave the key out to match any",
            ))
        } else if !self.rule_set.is_empty() && (does_something || narrows) {
            Err(Invalid::new(
                "`rule_set` goes only with `server`",
                "move the other keys to an entry before it",
            ))
        } else if self.rule_set.is_empty() && !does_something {
            Err(Invalid::new(
                "the entry has no `decision`",
                "add `decision: allow`, `require_approval` or `deny`",
            ))
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    /// The result may hold text that a stranger wrote.
    Untrusted,
    /// The result may hold what must not get out.
    Private,
    /// The arguments can reach a stranger.
    Outward,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    pub untrusted: bool,
    pub private: bool,
    pub outward: bool,
}

impl Labels {
    pub fn of(labels: &[Label]) -> Self {
        Self {
            untrusted: labels.contains(&Label::Untrusted),
            private: labels.contains(&Label::Private),
            outward: labels.contains(&Label::Outward),
        }
    }
}

impl BitOr for Labels {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            untrusted: self.untrusted || other.untrusted,
            private: self.private || other.private,
            outward: self.outward || other.outward,
        }
    }
}
