//! Merged names. Each depends on its server's and its own name alone, so none changes when servers
//! come and go, and no two servers can produce the same one.

use sha2::{Digest, Sha256};

pub const SEPARATOR: &str = "__";
/// Leaves room for a client's own prefix, such as `mcp__ravelin__`, within 60 characters.
pub const MAX_NAME: usize = 45;
const MAX_PREFIX: usize = 24;
const HASH_BYTES: usize = 4;

/// What a server's merged names start with. It holds no [`SEPARATOR`] and does not end in `_`.
pub fn prefix(server: &str) -> String {
    let ambiguous = server.contains(SEPARATOR) || server.ends_with('_');
    if fits(server, MAX_PREFIX) && !ambiguous {
        server.to_owned()
    } else {
        shortened(server, MAX_PREFIX, '-')
    }
}

/// The name under which a client sees a server's tool or prompt.
pub fn merged(prefix: &str, name: &str) -> String {
    let room = MAX_NAME - prefix.len() - SEPARATOR.len();
    let own = if fits(name, room) { name.to_owned() } else { shortened(name, room, '_') };
    [prefix, SEPARATOR, &own].concat()
}

/// Whether the part after the prefix may stand for another name, which only a list can tell.
pub(super) fn may_be_shortened(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(_, hash)| {
        hash.len() == 2 * HASH_BYTES && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

fn fits(name: &str, room: usize) -> bool {
    (1..=room).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
}

fn shortened(name: &str, room: usize, filler: char) -> String {
    let readable = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { filler });
    let hash: Vec<u8> = Sha256::digest(name).into_iter().take(HASH_BYTES).collect();
    format!(
        "{}-{}",
        readable.take(room - 1 - 2 * HASH_BYTES).collect::<String>(),
        const_hex::encode(hash)
    )
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn plain_names_are_only_joined() {
        assert_eq!(merged(&prefix("files"), "read_text_file"), "files__read_text_file");
    }

    #[test]
    fn awkward_names_become_short_plain_and_distinct() {
        let long = "a_very_long_name_that_goes_on_and_on_and_on_well_past_any_limit";
        let (longer, mut seen) = (format!("{long}_2"), HashSet::new());
        for server in ["a", "a_", "a__b", "a.b", "a b", "büro", "", long, &longer] {
            for tool in ["b", "_b", "b__c", "c", "b.c", "b/c", "検索", "", long, &longer] {
                let name = merged(&prefix(server), tool);
                assert!(fits(&name, MAX_NAME), "{name}");
                assert_eq!(name.split_once(SEPARATOR).unwrap().0, prefix(server));
                assert!(seen.insert(name));
            }
        }
    }

    #[test]
    fn a_shortened_name_is_stable_across_releases() {
        assert_eq!(merged("docs", "search.pages"), "docs__search_pages-52ac82fb");
        assert!(may_be_shortened("search_pages-52ac82fb") && !may_be_shortened("get-sum"));
    }
}
