//! What a tool does, inferred from its name, its annotations and the arguments of a call.

mod call;
mod vocabulary;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) use self::call::carries_url;
use self::vocabulary::*;
use super::words::{Word, words};
use crate::frame::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Read,
    Write,
    /// A shell, or general code.
    Execute,
    Unknown,
}

/// What a definition's annotations claim.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    pub read_only: Option<bool>,
    pub destructive: Option<bool>,
}

impl Hints {
    pub fn of(definition: Json<'_>) -> Self {
        let hint = |name| definition.get("annotations")?.get(name)?.as_bool();
        Self { read_only: hint("readOnlyHint"), destructive: hint("destructiveHint") }
    }
}

impl Effect {
    pub(super) const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Execute, Self::Unknown];

    /// The effect of a tool, whatever its arguments. Hints make it stricter, and milder only when
    /// the definition is approved.
    pub fn of_tool(name: &str, hints: Hints, approved: bool) -> Self {
        let words: Vec<_> = words(name).take(MAX_WORDS).collect();
        let words: Vec<_> = words.iter().map(Word::as_str).collect();
        let named = match words.len() {
            MAX_WORDS => Self::of_words(&words).stricter(Self::Unknown),
            _ => Self::of_words(&words),
        };
        // The protocol gives `destructiveHint` a meaning only for a tool that is not read-only.
        let claims_write =
            hints.read_only.map_or(hints.destructive == Some(true), |read_only| !read_only);
        let effect = match named {
            Self::Read if claims_write => Self::Write,
            Self::Unknown if approved && claims_write => Self::Write,
            Self::Write | Self::Unknown if approved && hints.read_only == Some(true) => Self::Read,
            named => named,
        };
        if effect == Self::Read && names_credentials(&words) { Self::Unknown } else { effect }
    }

    /// The effect of one call of a tool that has this effect.
    #[must_use]
    pub fn of_call(self, args: Option<Json<'_>>) -> Self {
        match args {
            Some(args) if self == Self::Read => call::carried_by(args),
            _ => self,
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Execute => "execute",
            Self::Unknown => "unknown",
        }
    }

    /// The effects that calls of a tool with this effect can have.
    pub(super) fn possible(self) -> &'static [Self] {
        match self {
            Self::Read => &[Self::Read, Self::Write, Self::Unknown],
            Self::Write => &[Self::Write],
            Self::Execute => &[Self::Execute],
            Self::Unknown => &[Self::Unknown],
        }
    }

    fn stricter(self, other: Self) -> Self {
        let strictest_first = [Self::Execute, Self::Write, Self::Unknown];
        strictest_first
            .into_iter()
            .find(|effect| [self, other].contains(effect))
            .unwrap_or(Self::Read)
    }

    /// A name such as `read_and_exec` does what the strictest of its clauses does.
    fn of_words(words: &[&str]) -> Self {
        let clauses = words.split(|word| CONJUNCTIONS.contains(word));
        clauses.filter_map(Self::of_clause).reduce(Self::stricter).unwrap_or(Self::Unknown)
    }

    /// Nothing, for a clause of nouns such as the end of `list_users_and_groups`.
    fn of_clause(words: &[&str]) -> Option<Self> {
        let has = |table: &[&str]| words.iter().any(|word| table.contains(word));
        let verb = words
            .iter()
            .find(|word| [READS, WRITES, ALWAYS_WRITES, RUNS].iter().any(|it| it.contains(word)));
        // After a verb of reading, `run`, `post` and `shell` are nouns: `get_workflow_run`.
        if verb.is_some_and(|verb| READS.contains(verb))
            && !words.last().is_some_and(|it| EXECS.contains(it))
        {
            let runs_too = words
                .windows(2)
                .any(|it| matches!(it, [a, b] if RUNS.contains(a) && CODE.contains(b)));
            Some(if runs_too || has(&["execute"]) {
                Self::Unknown
            } else if has(ALWAYS_WRITES) {
                Self::Write
            } else {
                Self::Read
            })
        } else if runs_code(words) {
            Some(Self::Execute)
        } else if verb.is_some() {
            Some(Self::Write)
        } else {
            words.last().filter(|word| REPORTS.contains(word)).map(|_| Self::Read)
        }
    }
}

fn runs_code(words: &[&str]) -> bool {
    let has = |table: &[&str]| words.iter().any(|word| table.contains(word));
    let is_bare = words.iter().all(|word| [RUNS, CODE, FILLERS].iter().any(|it| it.contains(word)));
    let is_menu = matches!(words, [.., app, "command" | "commands"] if APPS.contains(app));
    has(SHELLS)
        || (is_bare && (has(CODE) || has(&["run", "execute", "spawn"])))
        || (has(EXECS) && !has(DATA))
        || (has(RUNS) && has(CODE) && !has(DATA) && !is_menu)
        || (has(&["evaluate"]) && (has(CODE) || has(PAGES)))
        || (has(&["terminal", "console"]) && has(&["write", "send", "type", "input"]))
}

fn names_credentials(words: &[&str]) -> bool {
    let qualifies_key = |word: &&str| KEY_KINDS.contains(word);
    words.iter().any(|word| CREDENTIALS.contains(word))
        || words.windows(2).any(|pair| match pair {
            [kind, "key" | "keys" | "token" | "tokens"] => qualifies_key(kind),
            ["environment", "variable" | "variables" | "vars"] | ["connection", "string"] => true,
            _ => false,
        })
        || matches!(words, [.., verb, "token"] if READS.contains(verb))
}

/// A longer name is not read to its end, and so is never a read.
const MAX_WORDS: usize = 32;
