//! Paths of the files and folders where credentials are kept.

use std::path::Path;

use smallvec::SmallVec;

use super::bytes::Around;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CredentialPath {
    /// A user's or the system's store, such as `~/.ssh`, with a label for it.
    Store(&'static str),
    /// A project's settings file of this name, such as a `.env` with real values.
    Project(&'static str),
}

impl CredentialPath {
    /// What the file is, given where it lies: an `.npmrc` is the user's login only in a home folder.
    pub fn at(self, path: &Path, home: Option<&Path>) -> Self {
        let is_home = |folder: &Path| {
            let is_in = |homes: &str| folder.parent().is_some_and(|parent| parent == homes);
            Some(folder) == home
                || ["~", "$HOME", "${HOME}", "/root"].iter().any(|name| folder == *name)
                || ["/home", "/Users"].into_iter().any(is_in)
        };
        let is_projects = self == Self::Store(NPM) && !path.parent().is_some_and(is_home);
        if is_projects { Self::Project(".npmrc") } else { self }
    }
}

/// Classifies a value that is one path. Prose that mentions a path is none, and neither are
/// public keys and templates such as `.env.example`.
pub fn credential_path(path: &str) -> Option<CredentialPath> {
    if path.len() > MAX_PATH || path.starts_with('!') || path.contains('\n') {
        return None;
    }
    let parts: SmallVec<[&str; 16]> =
        path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    let file = parts.last()?.as_bytes();
    if PUBLIC_ENDINGS.iter().any(|ending| file.ends_with_any_case(ending)) {
        return None;
    }
    if file.starts_with_any_case(".env") && is_env_ending(file.part(4..file.len())) {
        return Some(CredentialPath::Project(".env"));
    }
    let store = (0..parts.len()).find_map(|start| store_at(parts.get(start..)?));
    store.or_else(|| system_store(path, &parts)).map(CredentialPath::Store)
}

fn is_env_ending(ending: &[u8]) -> bool {
    match ending {
        [] | b"rc" => true,
        [b'.', stage @ ..] => !stage.contains(&b' '),
        _ => false,
    }
}

/// The store that begins with the first of `parts`.
fn store_at(parts: &[&str]) -> Option<&'static str> {
    let begins = |store: &[&str]| {
        store.len() <= parts.len()
            && store.iter().zip(parts).all(|(a, b)| a.eq_ignore_ascii_case(b))
    };
    STORES.iter().find(|(store, _)| begins(store)).map(|(_, label)| *label)
}

fn system_store(path: &str, parts: &[&str]) -> Option<&'static str> {
    let parts = parts.strip_prefix(&["private"]).unwrap_or(parts);
    match parts {
        _ if !path.starts_with('/') => None,
        ["etc", "shadow" | "shadow-" | "gshadow" | "master.passwd"] => Some("system-passwords"),
        ["etc", "ssh", key] if key.ends_with("_key") => Some("ssh"),
        ["etc", "ssl", "private", ..] => Some("tls-keys"),
        ["proc", .., "environ"] => Some("process-environment"),
        ["run", "secrets", ..] | ["var", "run", "secrets", ..] => Some("mounted-secrets"),
        _ => None,
    }
}

/// Components that follow one another anywhere in a path.
const STORES: &[(&[&str], &str)] = &[
    (&[".ssh"], "ssh"),
    (&["id_rsa"], "ssh"),
    (&["id_dsa"], "ssh"),
    (&["id_ecdsa"], "ssh"),
    (&["id_ed25519"], "ssh"),
    (&[".aws"], "aws"),
    (&[".azure"], "azure"),
    (&[".gnupg"], "gnupg"),
    (&[".password-store"], "password-store"),
    (&[".kube", "config"], "kubernetes"),
    (&[".docker", "config.json"], "docker"),
    (&[".config", "gcloud"], "gcloud"),
    (&[".config", "gh", "hosts.yml"], "github-cli"),
    (&[".config", "git", "credentials"], "git"),
    (&[".config", "op"], "1password"),
    (&[".config", "rclone", "rclone.conf"], "rclone"),
    (&[".git-credentials"], "git"),
    (&[".netrc"], "netrc"),
    (&["_netrc"], "netrc"),
    (&[".npmrc"], NPM),
    (&[".pypirc"], "pypi"),
    (&[".pgpass"], "postgres"),
    (&[".my.cnf"], "mysql"),
    (&[".s3cfg"], "aws"),
    (&[".vault-token"], "vault"),
    (&[".cargo", "credentials"], "cargo"),
    (&[".cargo", "credentials.toml"], "cargo"),
    (&[".gem", "credentials"], "rubygems"),
    (&[".terraform.d", "credentials.tfrc.json"], "terraform"),
    (&[".cache", "huggingface", "token"], "huggingface"),
    (&[".claude", ".credentials.json"], "agent-login"),
    (&[".codex", "auth.json"], "agent-login"),
    (&[".mcp-auth"], "agent-login"),
    (&[".local", "share", "keyrings"], "keyring"),
    (&["Library", "Keychains"], "keychain"),
    (&["Default", "Login Data"], "browser"),
    (&["Default", "Cookies"], "browser"),
    (&["key4.db"], "browser"),
    (&["cookies.sqlite"], "browser"),
    (&["wallet.dat"], "wallet"),
];

const NPM: &str = "npm";
const PUBLIC_ENDINGS: &[&str] = &[".pub", ".example", ".sample", ".template", ".dist", ".defaults"];
const MAX_PATH: usize = 4096;
