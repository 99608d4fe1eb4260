//! What loads, but is unlikely to be what its author meant.

use super::Effect;
use super::capability::Capability;
use super::diagnostic::{Diagnostic, closest};
use super::document::Document;
use super::pattern::Pattern;
use super::values::List;
use super::yaml::Source;
use crate::mcp::Method;

/// Each entry is compared with at most this many before it, so that loading stays linear.
const LOOK_BACK: usize = 256;

/// Only entries of one file are compared: overriding an inherited entry is what `extends` is for.
pub(super) fn of(source: &Source, document: &Document) -> Vec<Diagnostic> {
    let entries = &document.capabilities;
    let unreachable = entries.iter().enumerate().filter_map(|(position, entry)| {
        let earlier = entries
            .iter()
            .take(position)
            .rev()
            .take(LOOK_BACK)
            .find(|earlier| hides(earlier, entry))?;
        Some(Diagnostic::new(
            entry.origin.clone(),
            format!(
                "unreachable entry: the one on line {} decides all its calls first",
                earlier.origin.line
            ),
            "move it above that entry, or remove it",
        ))
    });
    let misspelt = document.methods.keys().filter_map(|name| {
        let known = closest(name, Method::KNOWN.iter().map(|method| method.name()))?;
        (known != name && !name.contains('*') && strsim::levenshtein(known, name) <= 3).then(|| {
            let message = format!("`{name}` is not a method of the protocol");
            Diagnostic::new(
                source.near(&["methods", name]),
                message,
                format!("did you mean `{known}`?"),
            )
        })
    });
    let unfilled = document.approved.iter().filter(|it| it.digest.is_placeholder()).map(|it| {
        Diagnostic::new(
            source.near(&["approved"]),
            format!(
                "the digest of {}/{} is a placeholder, and approves nothing",
                it.server, it.tool
            ),
            "copy it from `ravelin tools list`",
        )
    });
    unreachable.chain(misspelt).chain(unfilled).collect()
}

fn hides(earlier: &Capability, later: &Capability) -> bool {
    // Over several values an `allow` asks for more than a `deny` with the same condition does.
    let reads_alike = |path: &str| !path.contains(['*', '[']) || earlier.decision == later.decision;
    earlier.decision.is_some()
        && (later.decision.is_some() || !later.rule_set.is_empty())
        && covers(&earlier.tool, &later.tool)
        && covers(&earlier.server, &later.server)
        && covers(&earlier.client, &later.client)
        && Effect::ALL
            .into_iter()
            .all(|effect| earlier.has_effect(effect) || !later.has_effect(effect))
        && earlier
            .args
            .iter()
            .all(|(path, it)| later.args.get(path) == Some(it) && reads_alike(&path.text))
}

fn covers(earlier: &Option<List<Pattern>>, later: &Option<List<Pattern>>) -> bool {
    match (earlier, later) {
        (None, _) => true,
        (Some(earlier), None) => earlier.iter().any(|pattern| pattern.text() == "*"),
        (Some(earlier), Some(later)) => {
            later.iter().all(|it| earlier.iter().any(|pattern| pattern.covers(it)))
        }
    }
}
