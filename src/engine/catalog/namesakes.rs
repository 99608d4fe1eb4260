//! Tools on a client's other servers that a model or a person could take for one of this server's.

use hashbrown::HashMap;
use unicode_normalization::UnicodeNormalization;
use unicode_security::confusable_detection::skeleton;

use crate::engine::ledger::{Digest, Neighbour};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namesake {
    pub server: String,
    pub tool: String,
    /// The names only look the same, and this tool's is not plainly the original.
    pub look_alike: bool,
}

/// The other servers' tools, by what their names look like.
#[derive(Default)]
pub(super) struct Neighbourhood(HashMap<String, Vec<Neighbour>>);

impl Neighbourhood {
    pub fn new(neighbours: Vec<Neighbour>) -> Self {
        let mut by_look = HashMap::<_, Vec<_>>::new();
        neighbours
            .into_iter()
            .for_each(|other| by_look.entry(appearance(&other.tool)).or_default().push(other));
        Self(by_look)
    }

    /// The most worrying namesake. A second copy of the very same tool is none.
    pub fn namesake(&self, name: &str, digest: Digest) -> Option<Namesake> {
        if self.0.is_empty() {
            return None;
        }
        let others = self.0.get(&appearance(name))?.iter().filter(|other| other.digest != digest);
        let (other, look_alike) = others
            .map(|other| (other, imitates(name, &other.tool)))
            .max_by_key(|&(_, imitates)| imitates)?;
        Some(Namesake { server: other.server.clone(), tool: other.tool.clone(), look_alike })
    }
}

/// Of two names that look alike: `readFile` and `read_file` are one name in two styles, and
/// `read_file` does not imitate `read_fi1e`. Where neither is the plainer, each may be the imitation.
fn imitates(name: &str, other: &str) -> bool {
    let letters = |name: &str| {
        name.chars()
            .filter(|c| !is_separator(*c))
            .map(|c| c.to_ascii_lowercase())
            .collect::<String>()
    };
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_lowercase() || is_separator(c));
    letters(name) != letters(other) && (!is_plain(name) || is_plain(other))
}

/// The name with confusable characters made one (Unicode TS 39), and with no case, accents or invisible characters.
fn appearance(name: &str) -> String {
    let lowered = skeleton(&name.nfkc().collect::<String>()).collect::<String>().to_lowercase();
    // A capital I has become l by now, so the small one must too.
    let visible = skeleton(&lowered).filter(|c| c.is_alphanumeric() && !FILLERS.contains(c));
    visible.map(|c| if c == 'i' { 'l' } else { c }).collect()
}

fn is_separator(c: char) -> bool {
    matches!(c, '_' | '-' | '.')
}

/// Hangul fillers, which count as letters and show as nothing.
const FILLERS: [char; 2] = ['\u{115f}', '\u{1160}'];

#[cfg(test)]
mod tests {
    use super::*;

    fn look_alike(name: &str, other: &str) -> Option<bool> {
        let other =
            Neighbour { server: "other".into(), tool: other.into(), digest: Digest::of("theirs") };
        Neighbourhood::new(vec![other])
            .namesake(name, Digest::of("ours"))
            .map(|namesake| namesake.look_alike)
    }

    #[test]
    fn disguised_names_are_look_alikes_and_their_originals_are_not() {
        for name in [
            "send_emai1",
            "send_emaiI",
            "s\u{435}nd_email",
            "send\u{200b}_email",
            "ｓend_email",
            "sénd_email",
            "send_email ",
        ] {
            assert_eq!(look_alike(name, "send_email"), Some(true), "{name}");
            assert_eq!(look_alike("send_email", name), Some(false), "{name}");
        }
        assert_eq!(look_alike("send_ernail", "send_email"), Some(true));
    }

    #[test]
    fn another_style_is_the_same_name_and_another_word_is_no_namesake() {
        for name in ["get_item", "getItem", "GET-ITEM"] {
            assert_eq!(look_alike(name, "get_item"), Some(false), "{name}");
        }
        for name in ["get_items", "set_item", "get_item2"] {
            assert_eq!(look_alike(name, "get_item"), None, "{name}");
        }
    }

    #[test]
    fn a_second_copy_of_a_server_shadows_nothing() {
        let copy =
            Neighbour { server: "copy".into(), tool: "search".into(), digest: Digest::of("same") };
        assert_eq!(Neighbourhood::new(vec![copy]).namesake("search", Digest::of("same")), None);
    }
}
