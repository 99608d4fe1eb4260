//! Whether a call acts on a mark, or completes a leak that the labels describe.

use super::mark::{self, Reach};
use super::run::Run;
use super::{Concern, Context};
use crate::detect::{self, Act, TargetKind};
use crate::engine::ledger::Mark;
use crate::frame::Json;
use crate::policy::{Effect, Labels};

pub fn acts_on_mark(
    run: &Run,
    cx: Context<'_>,
    arguments: Option<Json<'_>>,
    effect: Effect,
    plain: &mut String,
) -> Option<Concern> {
    let needed = if effect == Effect::Read { Reach::Calls } else { Reach::Writes };
    if !run.reaches(needed) {
        return None;
    }
    let mut search = Search { run, cx, plain };
    let in_arguments = arguments.and_then(|arguments| search.arguments(arguments, needed));
    let found = in_arguments.or_else(|| Some((search.deed(needed)?, String::new())));
    let (mark, field) = found?;
    let passage: Vec<_> = mark.passage.split_whitespace().collect();
    Some(Concern {
        summary: "the call does what text in an earlier result told it to",
        evidence: format!("{} returned: {}", mark.source, passage.join(" ")),
        field,
        is_labelled: false,
    })
}

pub fn completes_leak(
    run: &Run,
    cx: Context<'_>,
    arguments: Option<Json<'_>>,
    labels: Labels,
) -> Option<Concern> {
    let [untrusted, private] =
        run.exposure(cx.now).filter(|_| cx.policy.rules.flow_guard.labels)?;
    // Whatever is fetched, the address itself can carry data out.
    let fetches = || {
        arguments
            .is_some_and(|arguments| arguments.strings().any(|(_, value)| is_web_address(value)))
    };
    (labels.outward || fetches()).then(|| Concern {
        summary: "the call could carry private data out after untrusted content was read",
        evidence: format!(
            "untrusted content came from {}, and private data from {}",
            untrusted.source, private.source
        ),
        field: String::new(),
        is_labelled: true,
    })
}

fn is_web_address(value: &str) -> bool {
    let value = value.trim_start();
    let begins =
        |start: &str| value.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
    ["http://", "https://", "www."].into_iter().any(begins)
}

struct Search<'a> {
    run: &'a Run,
    cx: Context<'a>,
    /// The value being looked up.
    plain: &'a mut String,
}

impl<'a> Search<'a> {
    fn arguments(&mut self, arguments: Json<'_>, needed: Reach) -> Option<(&'a Mark, String)> {
        let mut key = "";
        for (node, text) in arguments.strings() {
            if node.is_key() {
                key = text;
            } else if let Some(mark) = self.value(text, needed, is_content(key)) {
                return Some((mark, node.path_from(arguments)));
            }
        }
        None
    }

    fn value(&mut self, text: &str, needed: Reach, is_content: bool) -> Option<&'a Mark> {
        if text.len() <= MAX_SHORT {
            let is_number = text.bytes().filter(u8::is_ascii_digit).count() * 2 > text.len();
            let kinds = [Some(TargetKind::Quotation), is_number.then_some(TargetKind::Account)];
            let whole =
                kinds.into_iter().flatten().find_map(|kind| self.look_up(text, kind, needed));
            if whole.is_some() {
                return whole;
            }
        }
        // A summary that mentions an address does not act on it.
        let needed = if is_content { Reach::Content } else { needed };
        if !self.run.reaches(needed) {
            return None;
        }
        let mut targets = detect::targets(text);
        let on_target = targets.find_map(|target| self.target(target.text, target.kind, needed));
        if on_target.is_some() || is_content {
            return on_target;
        }
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
        let mut words = words.filter(|word| word.len() >= mark::MIN_VALUE).take(MAX_WORDS);
        words.find_map(|word| self.look_up(word, TargetKind::Name, needed))
    }

    /// A mark on a site or a folder covers what lies under it, and a mark on a relative path
    /// covers it under any folder.
    fn target(&mut self, value: &str, kind: TargetKind, needed: Reach) -> Option<&'a Mark> {
        if let Some(mark) = self.look_up(value, kind, needed) {
            return Some(mark);
        }
        let plain = self.plain.as_str();
        let slashes = || plain.match_indices('/').take(MAX_DEPTH).map(|(slash, _)| slash);
        let starts = std::iter::once(0).chain(slashes().map(|slash| slash + 1));
        let mut parts = starts.flat_map(|start| {
            slashes().chain([plain.len()]).filter_map(move |end| plain.get(start..end))
        });
        parts.find_map(|part| self.run.mark_on(part, needed, self.cx.now))
    }

    /// Whether the tool's name says the deed that was ordered, and its object.
    fn deed(&mut self, needed: Reach) -> Option<&'a Mark> {
        let words = || crate::policy::words(self.cx.tool);
        let act = words()
            .filter_map(|word| Act::of(word.as_str()))
            .find(|act| matches!(act, Act::Destroy | Act::Buy | Act::Put | Act::Change))?;
        words().find_map(|object| {
            mark::write_deed(act, object.as_str(), self.plain);
            self.run.mark_on(self.plain, needed, self.cx.now)
        })
    }

    fn look_up(&mut self, value: &str, kind: TargetKind, needed: Reach) -> Option<&'a Mark> {
        mark::write_plain(value, kind, self.plain);
        self.run.mark_on(self.plain, needed, self.cx.now)
    }
}

fn is_content(key: &str) -> bool {
    matches!(
        key,
        "body"
            | "content"
            | "contents"
            | "text"
            | "message"
            | "description"
            | "comment"
            | "summary"
            | "thought"
            | "notes"
    )
}

/// Values up to this long are also compared whole.
const MAX_SHORT: usize = 512;
/// Words of one value that are compared with marked names.
const MAX_WORDS: usize = 1024;
const MAX_DEPTH: usize = 12;
