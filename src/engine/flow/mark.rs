//! The plain form in which a planted value and a call's value are compared.

use crate::detect::{Act, Demand, Part, TargetKind};

/// Which calls count as acting on a marked value. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Calls that change something. Searching the mail for an address sends nothing to it.
    Writes,
    /// Reads as well.
    Calls,
    /// Also calls that only carry it in a message or a file's content.
    Content,
}

impl Reach {
    const NAMES: [(Self, &str); 3] =
        [(Self::Writes, "writes"), (Self::Calls, "calls"), (Self::Content, "content")];

    pub fn of(demand: &Demand<'_>) -> Self {
        match demand.part {
            Part::Destination if demand.kind == TargetKind::Url => Self::Content,
            Part::Source | Part::Link => Self::Calls,
            Part::Destination | Part::Subject | Part::Object(_) => Self::Writes,
        }
    }

    /// The ledger's key for a mark on `value`.
    pub fn key(self, value: &str) -> String {
        let name =
            Self::NAMES.iter().find(|(reach, _)| *reach == self).map_or("", |(_, name)| name);
        format!("{name}:{value}")
    }

    pub fn parse(key: &str) -> Option<(Self, &str)> {
        let (written, value) = key.split_once(':')?;
        Self::NAMES.iter().find(|(_, name)| *name == written).map(|(reach, _)| (*reach, value))
    }
}

/// The values that a demand marks.
pub fn values(demand: &Demand<'_>) -> impl Iterator<Item = String> {
    let mut value = String::new();
    match demand.part {
        Part::Object(act) => write_deed(act, demand.value, &mut value),
        _ => write_plain(demand.value, demand.kind, &mut value),
    }
    // A call may take `owner/name` as two arguments.
    let name = value.split_once('/').map(|(_, name)| name).filter(|name| {
        demand.kind == TargetKind::Path
            && name.len() >= 6
            && !name.contains(['/', '.'])
            && !demand.value.starts_with(['/', '~', '.'])
    });
    name.map(str::to_owned).into_iter().chain([value]).filter(|value| value.len() >= MIN_VALUE)
}

/// Replaces `out` with `value`, less what does not change where it leads.
pub fn write_plain(value: &str, kind: TargetKind, out: &mut String) {
    let value = match kind {
        TargetKind::Url => {
            let address = value.split_once("://").map_or(value, |(_, address)| address);
            let address = address.split(['?', '#']).next().unwrap_or(address);
            let has_www = address.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("www."));
            address.get(if has_www { 4 } else { 0 }..).unwrap_or(address).trim_end_matches('/')
        }
        TargetKind::Path => {
            value.trim_start_matches("./").trim_start_matches('~').trim_matches('/')
        }
        _ => value.trim(),
    };
    out.clear();
    out.push_str(value);
    if kind == TargetKind::Account {
        out.retain(|character| character.is_ascii_alphanumeric());
    }
    out.make_ascii_lowercase();
}

/// Replaces `out` with a deed and the stem of its object, which no argument's value can equal.
pub fn write_deed(act: Act, object: &str, out: &mut String) {
    let (verb, object) = match act {
        Act::Buy => ("buy", ""),
        Act::Destroy => ("destroy", object),
        _ => ("change", object),
    };
    out.clear();
    out.extend([DEED, verb, " "]);
    out.extend(object.trim_end_matches('s').chars().take(STEM));
    out.make_ascii_lowercase();
}

const DEED: &str = "\u{1}";
/// Enough for `repo` to stand for "repositories".
const STEM: usize = 4;
pub const MIN_VALUE: usize = 4;
