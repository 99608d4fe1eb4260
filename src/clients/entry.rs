//! One server in a client's config, whichever client's shape it has.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::detect;
use crate::gateway::config;

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    /// The project that it is for, where one file holds the servers of several.
    pub project: Option<PathBuf>,
    /// The keys that lead to it.
    pub(super) keys: Vec<String>,
    pub(super) value: Value,
}

/// How a server is reached, as written: variables are not expanded.
#[derive(Clone, PartialEq, Eq)]
pub enum Launch {
    Command { command: String, args: Vec<String> },
    Url(String),
}

/// The gateway's own command line, in an entry that is wrapped.
#[derive(Clone)]
pub struct Wrapper {
    pub program: String,
    /// From `stdio` up to any `--`.
    pub(super) flags: Vec<String>,
    /// `None` if it fronts a `--config`.
    pub server: Option<Launch>,
}

impl Entry {
    pub(super) fn all(root: &Value) -> Vec<Self> {
        let projects = root
            .get("projects")
            .and_then(Value::as_object)
            .into_iter()
            .flat_map(|projects| projects.keys());
        let lists = LISTS.iter().map(|keys| (keys.to_vec(), None));
        let lists = lists.chain(
            projects.map(|project| (vec!["projects", project, "mcpServers"], Some(project))),
        );
        let mut entries = Vec::new();
        for (keys, project) in lists {
            let list = keys.iter().try_fold(root, |at, key| at.get(key)).and_then(Value::as_object);
            entries.extend(list.into_iter().flatten().map(|(name, value)| Self {
                name: name.clone(),
                project: project.map(PathBuf::from),
                keys: keys.iter().map(|&key| key.to_owned()).chain([name.clone()]).collect(),
                value: value.clone(),
            }));
        }
        entries
    }

    /// What the client starts or connects to.
    pub fn launch(&self) -> Option<Launch> {
        let (_, process, key) = self.process();
        let Some(command) =
            process.get(key).and_then(Value::as_str).filter(|command| !command.trim().is_empty())
        else {
            return Some(Launch::Url(self.value.get(self.url_key()?)?.as_str()?.to_owned()));
        };
        let args = match process.get("args") {
            None | Some(Value::Null) => Vec::new(),
            Some(args) => args.as_array()?.iter().map(text).collect(),
        };
        Some(Launch::Command { command: command.to_owned(), args })
    }

    pub fn wrapper(&self) -> Option<Wrapper> {
        let Launch::Command { command: program, args } = self.launch()? else { return None };
        if !is_gateway(&program) || args.first()? != "stdio" {
            return None;
        }
        let mut parts = args.splitn(2, |arg| arg == "--");
        let mut wrapper = Wrapper { program, flags: parts.next()?.to_vec(), server: None };
        wrapper.server = match parts.next().and_then(<[_]>::split_first) {
            Some((command, args)) => {
                Some(Launch::Command { command: command.clone(), args: args.to_vec() })
            }
            None => wrapper.flag("--upstream").map(|url| Launch::Url(url.to_owned())),
        };
        Some(wrapper)
    }

    /// The server itself, behind the gateway if the entry is wrapped.
    pub fn server(&self) -> Option<Launch> {
        self.wrapper().map_or_else(|| self.launch(), |wrapper| wrapper.server)
    }

    pub fn is_disabled(&self) -> bool {
        config::is_disabled(&self.value)
    }

    pub fn setting(&self, key: &str) -> Option<&str> {
        self.value.get(key)?.as_str()
    }

    pub fn env(&self) -> Vec<(String, String)> {
        pairs(self.process().1.get("env"))
    }

    /// The headers that reach a remote server, with `${VAR}` for those that come from the environment.
    pub fn headers(&self) -> Vec<(String, String)> {
        let (mut headers, from_env, bearer) = match self.wrapper() {
            Some(wrapper) => (
                Vec::new(),
                wrapper.header_variables(),
                wrapper.flag("--bearer-env").map(str::to_owned),
            ),
            None => (
                pairs(self.headers_key().and_then(|key| self.value.get(key))),
                pairs(self.value.get(ENV_HEADERS)),
                self.setting(BEARER_VARIABLE).map(str::to_owned),
            ),
        };
        let env = self.env();
        let value = |variable: String| {
            env.iter()
                .find(|(name, _)| *name == variable)
                .map_or(format!("${{{variable}}}"), |(_, value)| value.clone())
        };
        headers.extend(from_env.into_iter().map(|(header, variable)| (header, value(variable))));
        headers.extend(
            bearer.map(|variable| ("Authorization".into(), format!("Bearer {}", value(variable)))),
        );
        headers
    }

    /// The keys of the object that holds the command, that object, and the command's key in it.
    /// Older Zed files nest it.
    pub(super) fn process(&self) -> (Vec<String>, &Value, &'static str) {
        match self.value.get("command") {
            Some(nested @ Value::Object(_)) => (self.inside("command"), nested, "path"),
            _ => (self.keys.clone(), &self.value, "command"),
        }
    }

    pub(super) fn inside(&self, key: &str) -> Vec<String> {
        [&self.keys[..], &[key.to_owned()]].concat()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.value.get(key).is_some()
    }

    pub(super) fn url_key(&self) -> Option<&'static str> {
        config::URL_KEYS.into_iter().find(|key| self.has(key))
    }

    pub(super) fn headers_key(&self) -> Option<&'static str> {
        ["headers", "http_headers"]
            .into_iter()
            .find(|key| self.value.get(key).is_some_and(Value::is_object))
    }
}

impl Wrapper {
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.values(name).next()
    }

    /// The `--sandbox` flags, with their values.
    pub fn sandbox_flags(&self) -> impl Iterator<Item = &String> {
        let flags = self.flags.chunk_by(|_, next| !next.starts_with("--"));
        flags
            .filter(|words| words.first().is_some_and(|flag| flag.starts_with("--sandbox")))
            .flatten()
    }

    /// Each `--header-env`, as a header and a variable.
    pub(super) fn header_variables(&self) -> Vec<(String, String)> {
        self.values("--header-env")
            .filter_map(|pair| pair.split_once('='))
            .map(|(header, variable)| (header.into(), variable.into()))
            .collect()
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.flags.iter().enumerate().filter_map(move |(at, flag)| {
            match flag.strip_prefix(name)? {
                "" => self.flags.get(at + 1).map(String::as_str),
                joined => joined.strip_prefix('='),
            }
        })
    }
}

impl Launch {
    /// One line for people, with secrets masked.
    pub fn describe(&self) -> String {
        let (first, args) = match self {
            Self::Url(url) => (url, &[][..]),
            Self::Command { command, args } => (command, &args[..]),
        };
        let shown = std::iter::once(first).chain(args).zip(args).map(|(previous, arg)| {
            let is_secret = previous.starts_with('-')
                && !previous.contains('=')
                && names_secret(previous)
                && !arg.starts_with('-');
            if is_secret { HIDDEN.into() } else { masked(arg) }
        });
        let quoted = |word: String| {
            if word.is_empty() || word.contains(' ') { format!("{word:?}") } else { word }
        };
        std::iter::once(masked(first)).chain(shown).map(quoted).collect::<Vec<_>>().join(" ")
    }
}

/// Hides what looks like a secret, and whatever a flag or a query says is one.
fn masked(word: &str) -> String {
    let hide = |part: &str| match part.split_once('=') {
        Some((name, value)) if names_secret(name) && !value.starts_with(HEADER_VARIABLE) => {
            format!("{name}={HIDDEN}{}", if value.ends_with('&') { "&" } else { "" })
        }
        _ => part.to_owned(),
    };
    detect::mask(word).split_inclusive(['?', '&']).map(hide).collect()
}

pub(super) fn names_secret(name: &str) -> bool {
    detect::is_credential_name(name)
        || ["key", "authorization"].contains(&&*name.trim_start_matches('-').to_lowercase())
}

pub fn is_gateway(program: impl AsRef<Path>) -> bool {
    let program = program.as_ref();
    program.file_name().is_some_and(|name| name == "ravelin")
        || std::env::current_exe().is_ok_and(|own| own == program)
}

pub(super) fn pairs(object: Option<&Value>) -> Vec<(String, String)> {
    object
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.clone(), text(value)))
        .collect()
}

/// People write ports and switches without quotes.
fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

const HIDDEN: &str = "***";
/// With a number, the variable that carries a header of a wrapped remote entry.
pub(super) const HEADER_VARIABLE: &str = "RAVELIN_HEADER_";
/// Where the clients keep their servers: most of them, VS Code (two places), Zed and Codex.
const LISTS: [&[&str]; 5] =
    [&["mcpServers"], &["servers"], &["mcp", "servers"], &["context_servers"], &["mcp_servers"]];
/// Codex names the variables that credentials come from, and passes a child only those in `env_vars`.
pub(super) const BEARER_VARIABLE: &str = "bearer_token_env_var";
pub(super) const ENV_HEADERS: &str = "env_http_headers";
pub(super) const PASSED_VARIABLES: &str = "env_vars";
