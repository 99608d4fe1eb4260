//! What a parameter's name, and a value's shape, say about whether it is a path or an address.

use super::host::scheme;
use super::path::is_file_url;
use crate::policy::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Always a path, unless it is a URL.
    Path,
    /// A name such as `source` or `target`, which is often a path and often not.
    MaybePath,
    /// A URL, with or without its scheme, or a host.
    Address,
    /// A URI of any scheme, of which only some name a file or a host.
    Uri,
    Command,
    /// What to leave out, which names files in order not to touch them.
    Exclusion,
    /// Text, in which only an unmistakable path counts.
    Prose,
    Other,
}

/// The first components of absolute paths on Linux and macOS.
const SYSTEM_FOLDERS: &[&str] = &[
    "Applications",
    "Library",
    "System",
    "Users",
    "Volumes",
    "bin",
    "boot",
    "dev",
    "etc",
    "home",
    "lib",
    "media",
    "mnt",
    "opt",
    "private",
    "proc",
    "root",
    "run",
    "sbin",
    "srv",
    "sys",
    "tmp",
    "usr",
    "var",
];
/// Schemes under which programs connect to a host. Others, such as `note://`, are a server's own.
const NETWORK_SCHEMES: &[&str] = &[
    "amqp",
    "amqps",
    "dict",
    "ftp",
    "ftps",
    "git",
    "gopher",
    "grpc",
    "http",
    "https",
    "imap",
    "imaps",
    "ldap",
    "ldaps",
    "mongodb",
    "mqtt",
    "mysql",
    "nfs",
    "postgres",
    "postgresql",
    "redis",
    "rediss",
    "rsync",
    "rtsp",
    "scp",
    "sftp",
    "smb",
    "smtp",
    "smtps",
    "ssh",
    "tcp",
    "telnet",
    "tftp",
    "udp",
    "ws",
    "wss",
];
/// Longer text is content, whatever it starts with.
const MAX_SHAPED_BYTES: usize = 64 << 10;

impl Role {
    /// The last word decides: `file_path` is a path and `file_text` is not.
    pub(super) fn of(name: &str) -> Self {
        // Claude Code's web search. Other names with that word, such as `blocked_path`, may be opened.
        if name == "blocked_domains" {
            return Self::Exclusion;
        }
        let mut role = Self::Other;
        let mut follows_file = false;
        for word in words(name) {
            let word = word.as_str();
            role = match word.strip_suffix('s').unwrap_or(word) {
                "exclude" | "excluded" | "exclusion" | "ignore" | "ignored" => {
                    return Self::Exclusion;
                }
                "path" | "file" | "filename" | "filepath" | "pathname" | "dir" | "dirname"
                | "directory" | "directorie" | "folder" | "cwd" | "workdir" => Self::Path,
                "name" if follows_file => Self::Path,
                "source" | "src" | "destination" | "dest" | "dst" | "target" | "from" | "to"
                | "input" | "output" | "location" | "root" | "attachment" | "image"
                | "document" | "database" => Self::MaybePath,
                "url" | "host" | "hostname" | "domain" | "endpoint" | "href" | "link"
                | "website" | "webhook" | "ip" => Self::Address,
                "uri" => Self::Uri,
                "command" | "cmd" | "commandline" | "argv" => Self::Command,
                "content" | "text" | "body" | "message" | "description" | "title" | "comment"
                | "query" | "pattern" | "regex" | "glob" | "prompt" | "string" | "str" | "code"
                | "thought" | "selector" | "xpath" | "pointer" => Self::Prose,
                _ => Self::Other,
            };
            follows_file = matches!(word, "file" | "dir" | "directory" | "folder");
        }
        role
    }

    pub(super) fn is_address(self, value: &str) -> bool {
        let value = value.trim_matches(|c: char| c <= ' ');
        match (self, scheme(value)) {
            _ if self == Self::Exclusion || is_file_url(value.as_bytes()) => false,
            (Self::Address, Some(_)) => true,
            (Self::Prose, Some(scheme)) => is_network(scheme) && is_one_word(value),
            (_, Some(scheme)) => is_network(scheme),
            (Self::Address, None) => {
                let is_local = value.starts_with(['#', '?', '.'])
                    || (value.starts_with('/') && !value.starts_with("//"));
                !(value.is_empty()
                    || is_local
                    || value.starts_with("data:")
                    || value.starts_with("about:"))
            }
            (_, None) => value.starts_with("git@") && value.contains(':') && is_one_word(value),
        }
    }

    pub(super) fn is_path(self, value: &str) -> bool {
        let value = value.trim_ascii();
        if value.is_empty() || self == Self::Exclusion {
            return false;
        } else if is_file_url(value.as_bytes()) && (self != Self::Prose || is_one_word(value)) {
            return !value.get(5..).is_some_and(|rest| rest.starts_with(' '));
        } else if scheme(value).is_some() {
            // To a file server, `https://x/../../etc` is a relative path.
            return self == Self::Path && value.contains("..");
        }
        match self {
            Self::Path => true,
            Self::Address => value.starts_with("~/") || in_system_folder(value),
            _ if value.len() > MAX_SHAPED_BYTES => false,
            Self::MaybePath => {
                has_path_shape(value) || (value.contains(['/', '.']) && is_one_word(value))
            }
            _ if !value.starts_with(['/', '~', '.', '$', '%']) && !climbs(value) => false,
            Self::Prose => is_unmistakable(value) && is_one_word(value),
            _ => has_path_shape(value) || (value.starts_with('.') && is_one_word(value)),
        }
    }
}

/// Whether a parameter names the folder that its siblings' relative paths start from.
pub(super) fn names_base(name: &str) -> bool {
    let is_base = |word: &str| {
        matches!(
            word,
            "repo" | "repository" | "cwd" | "workdir" | "dir" | "directory" | "root" | "base"
        )
    };
    Role::of(name) == Role::Path && words(name).any(|word| is_base(word.as_str()))
}

fn is_network(scheme: &str) -> bool {
    scheme
        .split('+')
        .any(|part| NETWORK_SCHEMES.iter().any(|known| part.eq_ignore_ascii_case(known)))
}

fn is_one_word(value: &str) -> bool {
    value.len() <= MAX_SHAPED_BYTES && !value.contains(char::is_whitespace)
}

fn has_path_shape(value: &str) -> bool {
    (is_unmistakable(value) || is_rooted(value)) && !value.contains('\n')
}

fn is_unmistakable(value: &str) -> bool {
    let from_home = value.starts_with(['~', '$'])
        && value.split_once('/').is_some_and(|(first, _)| is_home(first));
    from_home || value.starts_with("./") || in_system_folder(value) || climbs(value)
}

fn is_home(first: &str) -> bool {
    let is_user = |user: &str| user.bytes().all(|byte| byte.is_ascii_lowercase());
    matches!(first, "$HOME" | "${HOME}") || first.strip_prefix('~').is_some_and(is_user)
}

fn in_system_folder(value: &str) -> bool {
    let first = value.split('/').find(|component| !matches!(*component, "" | "."));
    value.starts_with('/') && first.is_some_and(|first| SYSTEM_FOLDERS.contains(&first))
}

fn is_rooted(value: &str) -> bool {
    let starts_name = |c: char| c.is_alphanumeric() || matches!(c, '.' | '_');
    value.strip_prefix('/').is_some_and(|rest| rest.starts_with(starts_name) && !rest.contains(' '))
}

/// Whether the value's first word goes up a folder, in any spelling.
fn climbs(value: &str) -> bool {
    let word = value.as_bytes().split(u8::is_ascii_whitespace).next().unwrap_or_default();
    let is_parent = |part: &[u8]| {
        [&b".."[..], b"%2e%2e", b".%2e", b"%2e."].iter().any(|dots| {
            part.split_at_checked(dots.len()).is_some_and(|(start, rest)| {
                start.eq_ignore_ascii_case(dots) && matches!(rest, [] | [b'%', ..])
            })
        })
    };
    word.len() > 2 && word.split(|byte| matches!(byte, b'/' | b'\\')).any(is_parent)
}
