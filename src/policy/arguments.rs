//! Paths into a call's arguments, such as `options.mode` and `edits[*].path`.

use std::str::FromStr;

use super::values::{Invalid, from_text};
use crate::frame::{Json, Kind, is_case_variant};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ArgumentPath {
    steps: Vec<Step>,
    pub text: String,
}

from_text!(ArgumentPath, "string");

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    /// A key, or a position in an array.
    Key(String),
    /// `*`: each element or member.
    Each,
    /// `**`: each string at any depth.
    Strings,
}

/// What a path leads to.
#[derive(Clone, Copy)]
pub(super) enum Reached<'f> {
    Value(Json<'f>),
    Absent,
    /// Something on the way has the wrong type, or a key that only some parsers would take.
    Unclear,
}

impl ArgumentPath {
    /// Visits each place that the path leads to, which is always at least one.
    pub fn visit<'f>(&self, args: Option<Json<'f>>, visit: &mut impl FnMut(Reached<'f>)) {
        match args.filter(|args| !args.is_null()) {
            Some(args) => descend(&self.steps, args, visit),
            None => visit(Reached::Absent),
        }
    }

    /// Whether the value at `keys` is one that this path leads to, or lies inside one.
    pub fn contains<'a>(&self, mut keys: impl Iterator<Item = &'a str>) -> bool {
        self.steps.iter().all(|step| match step {
            Step::Key(name) => keys.next() == Some(name),
            Step::Each => keys.next().is_some(),
            Step::Strings => true,
        })
    }
}

fn descend<'f>(steps: &[Step], value: Json<'f>, visit: &mut impl FnMut(Reached<'f>)) {
    let Some((step, rest)) = steps.split_first() else { return visit(Reached::Value(value)) };
    let found = match (step, value.kind()) {
        (Step::Strings, _) => {
            let strings = value.strings().filter(|(string, _)| !string.is_key());
            strings.map(|(string, _)| visit(Reached::Value(string))).count()
        }
        (Step::Each, Kind::Object | Kind::Array) => {
            let children = value.items().chain(value.members().map(|(_, member)| member));
            children.map(|child| descend(rest, child, visit)).count()
        }
        (Step::Key(name), Kind::Object)
            if !value.members().any(|(key, _)| is_case_variant(key, name)) =>
        {
            value.get(name).map(|member| descend(rest, member, visit)).iter().count()
        }
        (Step::Key(name), Kind::Array) if let Ok(position) = name.parse() => {
            value.items().nth(position).map(|item| descend(rest, item, visit)).iter().count()
        }
        _ => return visit(Reached::Unclear),
    };
    if found == 0 {
        visit(Reached::Absent);
    }
}

/// The keys of `edits[0].path` or `edits.0.path`.
pub(super) fn keys(path: &str) -> impl Iterator<Item = &str> {
    path.split(['.', '[', ']']).filter(|key| !key.is_empty())
}

impl FromStr for ArgumentPath {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // A dot that belongs to a key is put aside while the path is split.
        let escaped = text.replace("\\.", "\0").replace("[]", "[*]");
        let steps = keys(&escaped).map(|key| match key {
            "*" => Step::Each,
            "**" => Step::Strings,
            key => Step::Key(key.replace('\0', ".")),
        });
        let steps: Vec<_> = steps.collect();
        let is_partial_glob = |step: &Step| matches!(step, Step::Key(key) if key.contains('*'));
        match steps.split_last() {
            Some((_, before))
                if !before.contains(&Step::Strings) && !steps.iter().any(is_partial_glob) =>
            {
                Ok(Self { steps, text: text.to_owned() })
            }
            _ => Err(Invalid::new(
                format!("`{text}` is not the path of an argument"),
                "write one like title, options.mode or edits[*].path; `**` may only come last",
            )),
        }
    }
}
