//! What a server is, going by how it is launched and never by what it calls itself.

mod package;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use url::Url;

use self::package::{launched_package, short_name};
use crate::detect;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub name: Arc<str>,
    /// `NAME#HASH`, of the name and `endpoint`. Pins and remembered answers belong to it.
    pub identity: Arc<str>,
    /// The package, image, program or URL, without a version. Rule sets are chosen by it.
    pub launch: Arc<str>,
    /// The whole command line or the URL, less secrets and the package's version.
    pub endpoint: Arc<str>,
    /// Where a child resolves relative paths. A remote server has none.
    pub cwd: Option<PathBuf>,
    /// The absolute paths on a child's command line. File servers resolve relative paths in them.
    pub folders: Vec<PathBuf>,
    /// What the server says of its version. For records only.
    pub version: Option<Arc<str>>,
}

impl Server {
    /// A child process, started in `cwd`. Without a name it is named after its package.
    pub fn command(name: Option<&str>, command: &str, args: &[String], cwd: &Path) -> Self {
        let words: Vec<&str> =
            std::iter::once(command).chain(args.iter().map(String::as_str)).collect();
        let (position, package) = launched_package(&words);
        let mut stable = without_secrets(&words);
        if let (Some(stable), Some(word)) = (stable.get_mut(position), words.get(position)) {
            // A script's own path says which project it is from, so only a version is taken off.
            if word.starts_with(package) {
                package.clone_into(stable);
            }
        }
        let mut endpoint = stable.join(" ");
        if words.iter().any(|word| is_relative_path(word)) {
            endpoint = format!("{endpoint} (in {})", cwd.display());
        }
        let derived = short_name(package);
        let operands = words.iter().skip(position + 1).filter(|word| word.starts_with(['/', '~']));
        let folders = operands.take(MAX_FOLDERS).map(PathBuf::from).collect();
        Self {
            cwd: Some(cwd.to_owned()),
            folders,
            ..Self::new(name.unwrap_or(&derived), package, &endpoint)
        }
    }

    /// A remote server. Without a name it is named after its host.
    pub fn url(name: Option<&str>, url: &Url) -> Self {
        let origin = url.origin().ascii_serialization();
        let launch = format!("{origin}{}", detect::mask(url.path()));
        let query: Vec<String> =
            url.query_pairs().map(|(key, value)| format!("{key}={value}")).collect();
        let query =
            without_secrets(&query.iter().map(String::as_str).collect::<Vec<_>>()).join("&");
        let endpoint = if query.is_empty() { launch.clone() } else { format!("{launch}?{query}") };
        Self::new(name.or(url.host_str()).unwrap_or("server"), &launch, &endpoint)
    }

    /// Tools inside the program that uses the library.
    pub fn embedded(name: &str) -> Self {
        Self::new(name, "", "embedded")
    }

    /// A server of which only the name is known, as when a call is decided without being proxied.
    pub fn named(name: &str) -> Self {
        Self::new(name, "", "")
    }

    /// Takes its package or URL from the `endpoint` of a server that was proxied under this name.
    pub(super) fn launched_as(self, endpoint: &str) -> Self {
        let words: Vec<&str> = endpoint.split(' ').collect();
        let url =
            endpoint.split('?').next().filter(|url| url.starts_with("http") && words.len() == 1);
        Self { launch: url.unwrap_or_else(|| launched_package(&words).1).into(), ..self }
    }

    fn new(name: &str, launch: &str, endpoint: &str) -> Self {
        let digest =
            Sha256::new().chain_update(name).chain_update([0]).chain_update(endpoint).finalize();
        Self {
            name: name.into(),
            identity: format!("{name}#{:.24}", const_hex::encode(digest)).into(),
            launch: launch.into(),
            endpoint: endpoint.into(),
            cwd: None,
            folders: Vec::new(),
            version: None,
        }
    }
}

/// The words with every secret replaced alike, so that rotating one changes nothing.
fn without_secrets(words: &[&str]) -> Vec<String> {
    let names_secret =
        |name: &str| detect::is_credential_name(name) || name.trim_start_matches('-') == "key";
    let mut follows_secret_flag = false;
    let stable = |word: &&str| {
        let is_value = std::mem::replace(
            &mut follows_secret_flag,
            word.starts_with('-') && !word.contains('=') && names_secret(word),
        );
        match word.split_once('=') {
            _ if is_value && !word.starts_with('-') => SECRET.to_owned(),
            Some((name, _)) if names_secret(name) => format!("{name}={SECRET}"),
            _ => detect::mask(word).into_owned(),
        }
    };
    words.iter().map(stable).collect()
}

/// A word that means something else in another folder.
fn is_relative_path(word: &str) -> bool {
    let is_script = SCRIPTS.iter().any(|ending| word.ends_with(ending))
        && !word.starts_with(['/', '~', '@', '-']);
    word == "." || word.starts_with("./") || word.starts_with("../") || is_script
}

const MAX_FOLDERS: usize = 8;
const SECRET: &str = "***";
const SCRIPTS: &[&str] = &[".cjs", ".js", ".mjs", ".py", ".sh", ".ts"];
