//! Conditions on one argument.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Number, Value};

use super::arguments::Reached;
use super::host::{HostPattern, host_of};
use super::pattern::Pattern;
use super::values::{Invalid, List, beside, check_folder, from_text, given};
use crate::frame::{Json, Kind, OwnedFrame, Surrogates};

/// Whether a path from a call lies in a folder once both are resolved; `None` if that is unclear.
pub type Under<'a> = &'a dyn Fn(&str, &Path) -> Option<bool>;

/// Ordered so that "and" is the minimum and "or" the maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Truth {
    No,
    /// The value has an unexpected type. That never satisfies an `allow`, and always a `deny`.
    Unclear,
    Yes,
}

impl From<Option<bool>> for Truth {
    fn from(known: Option<bool>) -> Self {
        known.map_or(Self::Unclear, |holds| if holds { Self::Yes } else { Self::No })
    }
}

/// Tests on an argument, all of which must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a condition, such as { in: [a, b] }")]
pub(super) struct Condition {
    /// Equals one of these strings, numbers or booleans.
    #[serde(rename = "in", deserialize_with = "given")]
    one_of: Option<List<Value>>,
    /// Is a string that one of these globs matches whole.
    #[serde(deserialize_with = "given")]
    glob: Option<List<Pattern>>,
    /// Is a string in which one of these regular expressions finds a match.
    #[serde(deserialize_with = "given")]
    regex: Option<List<Regex>>,
    /// Is a path in one of these folders, after `..` and links are resolved.
    #[serde(deserialize_with = "given")]
    under: Option<List<PathBuf>>,
    /// Is a URL or a host name on one of these hosts.
    #[serde(deserialize_with = "given")]
    host: Option<List<HostPattern>>,
    /// Is a number no less than this.
    #[serde(deserialize_with = "given")]
    min: Option<Number>,
    /// Is a number no greater than this.
    #[serde(deserialize_with = "given")]
    max: Option<Number>,
    /// Is a string of at most this many characters.
    #[serde(deserialize_with = "given")]
    max_length: Option<usize>,
    /// Is an array of at most this many elements.
    #[serde(deserialize_with = "given")]
    max_items: Option<usize>,
    /// Is there at all, or is not.
    #[serde(deserialize_with = "given")]
    present: Option<bool>,
    /// Does not meet this condition.
    #[serde(deserialize_with = "given")]
    not: Option<Box<Condition>>,
}

impl Condition {
    pub fn test(&self, reached: Reached<'_>, under: Under<'_>) -> Truth {
        match reached {
            Reached::Value(value) => self.test_value(value, under).into(),
            Reached::Absent => self.test_absence(),
            Reached::Unclear => Truth::Unclear,
        }
    }

    fn test_value(&self, value: Json<'_>, under: Under<'_>) -> Option<bool> {
        let text = value.as_str();
        // Every test runs, so that a wrong type is noticed whichever test fails first.
        let tests = [
            self.one_of.as_ref().map(|choices| is_one_of(value, choices)),
            self.glob.as_ref().map(|globs| any(globs, |glob| Some(glob.matches(text?)))),
            self.regex.as_ref().map(|regexes| any(regexes, |regex| Some(regex.0.is_match(text?)))),
            self.under.as_ref().map(|folders| any(folders, |folder| under(text?, folder))),
            self.host
                .as_ref()
                .map(|hosts| host_of(text?).map(|host| hosts.iter().any(|it| it.matches(&host)))),
            self.min.as_ref().map(|min| compare(value, min).map(Ordering::is_ge)),
            self.max.as_ref().map(|max| compare(value, max).map(Ordering::is_le)),
            self.max_length.map(|length| Some(text?.chars().nth(length).is_none())),
            self.max_items.map(|items| (value.kind() == Kind::Array).then(|| value.len() <= items)),
            self.present.map(Some),
            self.not.as_ref().map(|inner| inner.test_value(value, under).map(|holds| !holds)),
        ];
        tests.into_iter().flatten().try_fold(true, |all, holds| Some(holds? && all))
    }

    /// The server will use a default that nobody here can see. So no test of a value holds, and
    /// its negation is unclear.
    fn test_absence(&self) -> Truth {
        match (self.present, &self.not) {
            (Some(true), _) => Truth::No,
            _ if !self.types().is_empty() => Truth::No,
            (_, Some(inner)) if inner.reads_value() => Truth::Unclear,
            (_, Some(inner)) => Some(inner.test_absence() == Truth::No).into(),
            (_, None) => Truth::Yes,
        }
    }

    fn reads_value(&self) -> bool {
        !self.types().is_empty() || self.not.as_ref().is_some_and(|inner| inner.reads_value())
    }

    /// The types that the tests ask for, not counting those under `not`.
    fn types(&self) -> smallvec::SmallVec<[&'static str; 4]> {
        let on_text = self.glob.is_some()
            || self.regex.is_some()
            || self.under.is_some()
            || self.host.is_some();
        let types = [
            (on_text || self.max_length.is_some(), "a string"),
            (self.min.is_some() || self.max.is_some(), "a number"),
            (self.max_items.is_some(), "an array"),
            (self.one_of.is_some(), LISTED),
        ];
        types.into_iter().filter_map(|(asked, name)| asked.then_some(name)).collect()
    }

    /// Makes folders relative to the file that names them.
    pub fn anchor(&mut self, file: &Path) {
        for folder in self.under.iter_mut().flat_map(|folders| &mut folders.0) {
            *folder = beside(file, folder);
        }
        self.not.iter_mut().for_each(|inner| inner.anchor(file));
    }

    /// Refuses a condition that says nothing, or that no value can meet.
    pub fn check(&self) -> Result<(), Invalid> {
        self.not.iter().try_for_each(|inner| inner.check())?;
        self.under.iter().flatten().try_for_each(|folder| check_folder(folder))?;
        if self.types().is_empty() && self.present.is_none() && self.not.is_none() {
            return Err(Invalid::new(
                "the condition is empty",
                "add a test, such as `in` or `present`",
            ));
        }
        if self.one_of.iter().flatten().any(|choice| choice.is_array() || choice.is_object()) {
            return Err(Invalid::new(
                "`in` lists a nested value",
                "name what is inside it, as in options.mode",
            ));
        }
        self.contradiction().map_or(Ok(()), |(why, suggestion)| {
            Err(Invalid::new(format!("no value can meet this condition: {why}"), suggestion))
        })
    }

    fn contradiction(&self) -> Option<(String, &'static str)> {
        let mut types = self.types();
        types.retain(|name| *name != LISTED);
        let lengths = [
            self.one_of.as_deref().map(<[_]>::len),
            self.glob.as_deref().map(<[_]>::len),
            self.regex.as_deref().map(<[_]>::len),
            self.under.as_deref().map(<[_]>::len),
            self.host.as_deref().map(<[_]>::len),
        ];
        let bounds = self
            .min
            .as_ref()
            .and_then(Number::as_f64)
            .zip(self.max.as_ref().and_then(Number::as_f64));
        if lengths.contains(&Some(0)) {
            Some(("a list is empty".into(), "list at least one value"))
        } else if let [first, second, ..] = types.as_slice() {
            Some((format!("it would be both {first} and {second}"), "write an entry for each type"))
        } else if bounds.is_some_and(|(min, max)| min > max) {
            Some(("`min` is above `max`".into(), "swap them"))
        } else if self.present == Some(false) && self.reads_value() {
            Some((
                "an absent argument has no value".into(),
                "write `present: false` in an entry of its own",
            ))
        } else if self
            .one_of
            .as_ref()
            .is_some_and(|choices| !choices.iter().any(|it| self.may_hold_for(it)))
        {
            Some((
                "the other tests rule out everything under `in`".into(),
                "remove the test that is wrong",
            ))
        } else {
            self.negates_itself()
                .then(|| ("`not` rules out what the other tests ask for".into(), "remove one"))
        }
    }

    fn may_hold_for(&self, choice: &Value) -> bool {
        let document = serde_json::json!({ "value": choice }).to_string().into_bytes();
        let Ok(frame) = OwnedFrame::scan(document, Surrogates::Refuse) else {
            return true;
        };
        let Some(value) = frame.root().get("value") else { return true };
        // Where a path leads is not known yet, so either answer must do.
        [true, false]
            .into_iter()
            .any(|inside| self.test_value(value, &|_, _| Some(inside)) == Some(true))
    }

    fn negates_itself(&self) -> bool {
        let Some(inner) = &self.not else { return false };
        let outer = Self { not: None, ..self.clone() };
        outer == **inner
            || (inner.present == Some(true) && !inner.reads_value() && outer.reads_value())
    }
}

fn any<T>(items: &[T], test: impl Fn(&T) -> Option<bool>) -> Option<bool> {
    match items.iter().map(|item| Truth::from(test(item))).max()? {
        Truth::Unclear => None,
        truth => Some(truth == Truth::Yes),
    }
}

/// Unclear when no choice has the value's type.
fn is_one_of(value: Json<'_>, choices: &[Value]) -> Option<bool> {
    let equals = |choice: &Value| match choice {
        Value::String(text) => Some(value.as_str()? == text),
        Value::Number(number) => compare(value, number).map(Ordering::is_eq),
        Value::Bool(flag) => Some(value.as_bool()? == *flag),
        _ => value.is_null().then_some(true),
    };
    choices.iter().filter_map(equals).max()
}

/// Whole numbers are compared exactly: ids beyond 2^53 would be rounded together as floats.
fn compare(value: Json<'_>, bound: &Number) -> Option<Ordering> {
    let whole = value.as_i64().map(i128::from).or(value.as_u64().map(i128::from));
    match whole.zip(bound.as_i128()) {
        Some((value, bound)) => Some(value.cmp(&bound)),
        None => value.as_f64()?.partial_cmp(&bound.as_f64()?),
    }
}

#[derive(Clone, Debug)]
struct Regex(regex::Regex);

from_text!(Regex, "string");

impl PartialEq for Regex {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl FromStr for Regex {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        regex::RegexBuilder::new(text).size_limit(MAX_REGEX_BYTES).build().map(Self).map_err(
            |error| {
                let error = error.to_string();
                let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Invalid::new(
                    format!("the regex does not compile: {cause}"),
                    "put it in single quotes; for look-around, use `not`",
                )
            },
        )
    }
}

const LISTED: &str = "a listed value";
/// The compiled size of one regex.
const MAX_REGEX_BYTES: usize = 4 << 20;
