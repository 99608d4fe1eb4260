//! Launchers that fetch a package each time they start.

use std::path::Path;

/// The package that a command fetches at whatever version is newest. A new version can do anything
/// on the machine without a word of it crossing the gateway.
pub fn unpinned_package<'a>(command: &Path, args: &'a [String]) -> Option<&'a str> {
    let mut words = args.iter().map(String::as_str);
    let verbs: &[&str] = match command.file_name()?.to_str()? {
        "npx" | "bunx" | "pnpx" | "uvx" => &[],
        "pnpm" | "yarn" => &["dlx"],
        "npm" => &["exec"],
        "pipx" => &["run"],
        "uv" => &["tool", "run"],
        _ => return None,
    };
    if !verbs.iter().all(|verb| words.next() == Some(verb)) {
        return None;
    }
    let package = loop {
        let word = words.next()?;
        match word.split_once('=').filter(|_| word.starts_with('-')) {
            Some((flag, package)) if PACKAGE_FLAGS.contains(&flag) => break package,
            None if PACKAGE_FLAGS.contains(&word) => break words.next()?,
            None if VALUE_FLAGS.contains(&word) => _ = words.next(),
            None if !word.starts_with('-') => break word,
            _ => {}
        }
    };
    (!is_exact(package)).then_some(package)
}

/// A path, a version such as `1.2.3`, or a commit. Not a tag such as `latest`, nor a range.
fn is_exact(package: &str) -> bool {
    let version = package
        .rsplit_once("==")
        .or_else(|| package.rsplit_once(['@', '#']))
        .map_or("", |(_, version)| version);
    let version = version.trim_start_matches('v');
    let is_release = version.starts_with(|c: char| c.is_ascii_digit())
        && version.contains('.')
        && !version.contains(['*', 'x', ' ']);
    let is_commit = version.len() >= 7 && version.chars().all(|c| c.is_ascii_hexdigit());
    package.starts_with(['/', '.', '~']) || is_release || is_commit
}

const PACKAGE_FLAGS: [&str; 3] = ["--from", "--package", "--spec"];
const VALUE_FLAGS: [&str; 7] =
    ["--cache", "--directory", "--index", "--index-url", "--python", "--registry", "--with"];

#[cfg(test)]
mod tests {
    use super::*;

    fn unpinned(line: &str) -> Option<String> {
        let words: Vec<_> = line.split(' ').map(String::from).collect();
        unpinned_package(words[0].as_ref(), &words[1..]).map(String::from)
    }

    #[test]
    fn only_an_exact_version_is_pinned() {
        for pinned in [
            "npx -y @acme/files@1.2.3 /srv",
            "uvx mcp-git==0.6.2",
            "uvx --from git+https://h/r@0a1b2c3d run",
            "npx ./own",
            "node a.js",
        ] {
            assert_eq!(unpinned(pinned), None, "{pinned}");
        }
        for (line, package) in [
            ("/usr/bin/npx -y @acme/files /srv", "@acme/files"),
            ("npx files@latest", "files@latest"),
            ("pnpm dlx files@^1.2.0", "files@^1.2.0"),
            ("uvx --python 3.12 mcp-git", "mcp-git"),
            ("npx --package=files serve@1.0.0", "files"),
        ] {
            assert_eq!(unpinned(line).as_deref(), Some(package));
        }
    }
}
