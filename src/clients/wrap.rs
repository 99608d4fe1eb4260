//! Putting the gateway in front of an entry's server.

use std::path::Path;

use clap::ValueEnum;
use serde_json::Value;
use url::{Host, Url};

use super::document::{Document, Edit};
use super::entry::{
    BEARER_VARIABLE, ENV_HEADERS, HEADER_VARIABLE, PASSED_VARIABLES, names_secret, pairs,
};
use super::{ClientError, ConfigFile, Entry, Launch, Plan, Wrapper};
use crate::policy::Mode;

/// How the gateway is to be started.
pub struct Guard<'a> {
    /// An absolute path, since desktop clients have a PATH of their own.
    pub program: String,
    pub policy: String,
    /// The policy was asked for, so it also replaces that of an entry that is wrapped already.
    pub policy_given: bool,
    pub mode: Option<Mode>,
    /// The state folder. The environment that a client or an entry sets up might lead to another.
    pub home: String,
    /// Whether the gateway can get into a remote server for which the entry holds no credential.
    pub can_reach: &'a dyn Fn(&str, Option<&Url>) -> bool,
}

impl Guard<'_> {
    pub fn plan(&self, file: &ConfigFile) -> Result<Plan, ClientError> {
        Plan::of_entries(file, &file.read()?, |document, entry| {
            if file.managed {
                return Ok(Some(
                    "the file is the administrator's. Name it on the command line to wrap it"
                        .into(),
                ));
            }
            if let Some(wrapper) = entry.wrapper() {
                return Ok((!self.update(document, entry, wrapper)?)
                    .then(|| "it is wrapped already".into()));
            }
            let Some(launch) = entry.launch() else {
                return Ok(Some("it has neither a command with a list of args nor a URL".into()));
            };
            match (self.obstacle(entry, &launch), launch) {
                (Some(obstacle), _) => return Ok(Some(obstacle)),
                (None, Launch::Command { command, .. }) => {
                    self.wrap_command(document, entry, self.flags(file, entry), &command)?
                }
                (None, Launch::Url(url)) => {
                    self.wrap_url(document, entry, self.flags(file, entry), &url)?
                }
            }
            Ok(None)
        })
    }

    /// `--policy` and the others that `stdio` and `hook` share.
    pub(super) fn settings(&self) -> Vec<String> {
        let settings = [
            ("--policy", Some(&*self.policy)),
            ("--mode", self.mode.map(Mode::name)),
            ("--home", Some(&self.home)),
        ];
        settings
            .into_iter()
            .filter_map(|(name, value)| Some(flag(name, value?)))
            .flatten()
            .collect()
    }

    /// The client is named, so that an answer remembered for one does not serve the others.
    fn flags(&self, file: &ConfigFile, entry: &Entry) -> Vec<String> {
        let client = file.client.and_then(|client| client.to_possible_value());
        let client = client.map(|client| flag("--client", client.get_name())).unwrap_or_default();
        [vec!["stdio".into()], flag("--name", &entry.name), client, self.settings()].concat()
    }

    /// Why the entry would stop working, and what to do about it.
    fn obstacle(&self, entry: &Entry, launch: &Launch) -> Option<String> {
        let url = match launch {
            Launch::Url(url) => url,
            Launch::Command { command, args } => {
                let is_line = args.is_empty()
                    && command.contains(' ')
                    && !command.contains('$')
                    && !Path::new(command).exists();
                return if is_line {
                    Some("its command is a whole command line. Split it into `command` and `args`, and wrap again".into())
                } else if entry.value.get("sandboxEnabled") == Some(&Value::Bool(true))
                    || entry.value.get("sandbox").is_some_and(|on| *on != false)
                {
                    Some("the client's sandbox would keep the gateway from its state. Use the gateway's sandbox instead, and wrap again".into())
                } else {
                    None
                };
            }
        };
        if entry.setting("type") == Some("ws") || url.starts_with("ws") {
            return Some("the gateway does not speak WebSocket. Use the server's HTTP address, and wrap again".into());
        }
        if let Some(key) = ["headersHelper", "authProviderType", "env", "args", PASSED_VARIABLES]
            .into_iter()
            .find(|key| entry.has(key))
        {
            return Some(format!(
                "the gateway cannot stand in for its `{key}`. Remove that, with any credential in `headers`, and wrap again"
            ));
        }
        let parsed = Url::parse(url).ok();
        let mut query = parsed.iter().flat_map(Url::query_pairs);
        let has_credential = entry.headers().iter().any(|(name, _)| names_secret(name))
            || query.any(|(name, _)| names_secret(&name));
        let client_logs_in = ["oauth", "auth"].iter().any(|key| entry.has(key));
        let is_open =
            !client_logs_in && (has_credential || parsed.as_ref().is_some_and(is_loopback));
        (!is_open && !(self.can_reach)(&entry.name, parsed.as_ref())).then(|| {
            let (holds, url, name) = (if client_logs_in { "holds" } else { "may hold" }, launch.describe(), &entry.name);
            format!("the client {holds} its login. Run `ravelin login {url}` and wrap again; if it needs no login, add `--public {name}`")
        })
    }

    /// The entry's own arguments stay where they are, with their comments.
    fn wrap_command(
        &self,
        document: &mut Document,
        entry: &Entry,
        flags: Vec<String>,
        command: &str,
    ) -> Result<(), ClientError> {
        let (keys, process, command_key) = entry.process();
        let front =
            flags.into_iter().chain(["--".into(), command.into()]).map(Value::from).collect();
        document.edit(&keys, command_key, Edit::Set(self.program.as_str().into()))?;
        let has_args = process.get("args").is_some_and(Value::is_array);
        document.edit(
            &keys,
            "args",
            if has_args { Edit::Splice(0..0, front) } else { Edit::Set(front.into()) },
        )
    }

    /// Headers become variables: the client goes on expanding them, and they stay off the command line.
    fn wrap_url(
        &self,
        document: &mut Document,
        entry: &Entry,
        flags: Vec<String>,
        url: &str,
    ) -> Result<(), ClientError> {
        let mut args = [flags, flag("--upstream", url)].concat();
        if let Some(key) = entry.headers_key() {
            for (number, (header, _)) in (1..).zip(pairs(entry.value.get(key))) {
                let variable = format!("{HEADER_VARIABLE}{number}");
                args.extend(flag("--header-env", &format!("{header}={variable}")));
                document.edit(&entry.inside(key), &header, Edit::Rename(variable))?;
            }
            document.edit(&entry.keys, key, Edit::Rename("env".into()))?;
        }
        args.extend(pass_variables(document, entry)?);
        if entry.has("type") {
            document.edit(&entry.keys, "type", Edit::Set("stdio".into()))?;
        }
        document.replace(
            &entry.keys,
            entry.url_key().unwrap_or("url"),
            "command",
            self.program.as_str().into(),
        )?;
        document.edit(&entry.keys, "args", Edit::Set(args.into()))
    }

    /// Brings a wrapped entry up to date and leaves its other flags alone. False if there is nothing to do.
    fn update(
        &self,
        document: &mut Document,
        entry: &Entry,
        mut wrapper: Wrapper,
    ) -> Result<bool, ClientError> {
        let (keys, _, command_key) = entry.process();
        let program = Path::new(&wrapper.program);
        let is_found = program.is_absolute() && program.exists();
        let is_lost = !is_found && !wrapper.program.contains('$');
        if is_lost {
            document.edit(&keys, command_key, Edit::Set(self.program.as_str().into()))?;
        }
        let mut updated = is_lost;
        for (name, value) in [
            ("--policy", self.policy_given.then_some(&*self.policy)),
            ("--mode", self.mode.map(Mode::name)),
        ] {
            let Some(value) = value.filter(|&value| wrapper.flag(name) != Some(value)) else {
                continue;
            };
            let (old, new) = (wrapper.place_of(name), flag(name, value));
            document.edit(
                &keys,
                "args",
                Edit::Splice(old.clone(), new.iter().map(|word| word.as_str().into()).collect()),
            )?;
            wrapper.flags.splice(old, new);
            updated = true;
        }
        Ok(updated)
    }
}

impl Wrapper {
    /// The words that a flag and its value take up, or the place for it if it is not there.
    fn place_of(&self, name: &str) -> std::ops::Range<usize> {
        let place =
            self.flags.iter().enumerate().find_map(|(at, flag)| match flag.strip_prefix(name)? {
                "" => Some(at..self.flags.len().min(at + 2)),
                joined => joined.starts_with('=').then_some(at..at + 1),
            });
        place.unwrap_or(1..1)
    }
}

/// Has Codex pass on the variables that it used to read credentials from, and gives the flags that name them.
fn pass_variables(document: &mut Document, entry: &Entry) -> Result<Vec<String>, ClientError> {
    let (bearer, headers) = (entry.setting(BEARER_VARIABLE), pairs(entry.value.get(ENV_HEADERS)));
    let mut replaced = [BEARER_VARIABLE, ENV_HEADERS].into_iter().filter(|key| entry.has(key));
    if let Some(first) = replaced.next() {
        let variables = bearer.into_iter().chain(headers.iter().map(|(_, variable)| &**variable));
        document.replace(&entry.keys, first, PASSED_VARIABLES, variables.collect())?;
    }
    replaced.try_for_each(|key| document.edit(&entry.keys, key, Edit::Remove))?;
    let header_flags = headers
        .iter()
        .map(|(header, variable)| flag("--header-env", &format!("{header}={variable}")));
    Ok(bearer
        .map(|variable| flag("--bearer-env", variable))
        .into_iter()
        .chain(header_flags)
        .flatten()
        .collect())
}

fn flag(name: &str, value: &str) -> Vec<String> {
    if value.starts_with('-') {
        vec![format!("{name}={value}")]
    } else {
        vec![name.into(), value.into()]
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
