//! The package, image or program that a command line runs.

/// The word that names what is run, behind any launcher, and that name without its version.
pub fn launched_package<'a>(words: &[&'a str]) -> (usize, &'a str) {
    let mut rest = words.iter().copied().enumerate();
    let program = rest.next().map_or("", |(_, command)| file_name(command));
    let launcher = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if !LAUNCHERS.contains(&launcher) {
        return (0, program);
    }
    while let Some((position, word)) = rest.next() {
        if PACKAGE_FLAGS.contains(&word) && !matches!(launcher, "docker" | "podman") {
            return rest
                .next()
                .map_or((0, program), |(position, word)| (position, unversioned(word)));
        } else if VALUE_FLAGS.contains(&word) {
            rest.next();
        } else if !word.starts_with('-') && !LAUNCHER_VERBS.contains(&word) {
            return (position, installed_package(word).unwrap_or_else(|| unversioned(word)));
        }
    }
    (0, program)
}

/// The package that a script below `node_modules` belongs to.
fn installed_package(script: &str) -> Option<&str> {
    let (_, inside) = script.rsplit_once("node_modules/")?;
    if let Some(program) = inside.strip_prefix(".bin/") {
        return Some(program);
    }
    let (end, _) = inside.match_indices('/').nth(usize::from(inside.starts_with('@')))?;
    inside.get(..end)
}

/// Cuts `@1.2`, `==1.2`, `[extra]` and an image's `:tag` or `@sha256:…`.
fn unversioned(package: &str) -> &str {
    if package.starts_with(['/', '.', '~']) || package.contains("://") {
        return package;
    }
    let last_segment = package.rfind('/').unwrap_or(0);
    let starts_version = |&(at, c): &(usize, char)| at > last_segment && "@=<>~![:".contains(c);
    package.char_indices().find(starts_version).map_or(package, |(at, _)| package.split_at(at).0)
}

/// `@modelcontextprotocol/server-filesystem` is `filesystem`, and `@playwright/mcp` is `playwright`.
pub fn short_name(package: &str) -> String {
    let is_filler =
        |word: &&str| word.is_empty() || FILLER.contains(&word.to_ascii_lowercase().as_str());
    let meaningful = |segment: &str| {
        let words: Vec<_> =
            segment.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_filler(word)).collect();
        (!words.is_empty()).then(|| words.join("-"))
    };
    package.rsplit('/').find_map(meaningful).unwrap_or_else(|| "server".to_owned())
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

const LAUNCHERS: &[&str] = &[
    "bash", "bun", "bunx", "deno", "docker", "node", "npm", "npx", "pipx", "pnpm", "pnpx",
    "podman", "python", "sh", "tsx", "uv", "uvx", "yarn",
];
const LAUNCHER_VERBS: &[&str] = &["dlx", "exec", "python", "run", "tool", "x"];
const PACKAGE_FLAGS: &[&str] = &["--from", "--package", "--spec"];
/// Launchers' flags whose value is the next word.
const VALUE_FLAGS: &[&str] = &[
    "--add-host",
    "--cache",
    "--cap-add",
    "--cap-drop",
    "--directory",
    "--entrypoint",
    "--env",
    "--env-file",
    "--import",
    "--index",
    "--index-url",
    "--label",
    "--mount",
    "--name",
    "--network",
    "--platform",
    "--project",
    "--publish",
    "--pull",
    "--python",
    "--registry",
    "--require",
    "--user",
    "--volume",
    "--with",
    "--workdir",
    "-e",
    "-p",
    "-r",
    "-v",
    "-w",
];
const FILLER: &[&str] = &[
    "bin", "build", "cjs", "dist", "index", "js", "main", "mcp", "mjs", "py", "server", "sh",
    "src", "ts",
];
