//! The checks on each server: those that need only its entry, and those that need it running.

use std::path::Path;
use std::sync::Arc;

use super::checks::{Report, Status};
use crate::cli::Failure;
use crate::cli::setup::files::Files;
use crate::cli::setup::subject;
use crate::cli::setup::survey::{self, Survey};
use crate::clients::{Backups, ConfigFile, Entry, Places, Wrapper, unpinned_package};
use crate::gateway::config::{Config, Endpoint, ServerConfig};
use crate::policy::Policy;
use crate::report::counted;
use crate::runtime::Launch;
use crate::store::{Home, Store};
use crate::transport::http::oauth::Vault;

/// A server that could be started.
pub(super) struct Patient {
    pub subject: String,
    pub config: Arc<ServerConfig>,
    policy: Arc<Policy>,
}

pub(super) fn of_clients(
    report: &mut Report,
    files: &Files,
    policy: &Path,
) -> Result<Vec<Patient>, Failure> {
    let places = files.places()?;
    let wrapped = Home::open().map(|home| Backups(&home).files()).unwrap_or_default();
    let files = files.choose(&places, &wrapped);
    if files.is_empty() {
        report.add(
            Status::Note,
            "clients",
            "no client's config was found",
            "name the files, or a gateway's config with --config",
        );
    }
    let mut patients = Vec::new();
    for file in files {
        match file.entries() {
            Ok(entries) => patients.extend(
                entries.iter().flat_map(|entry| of_entry(report, &places, &file, entry, policy)),
            ),
            Err(fault) => report.add(
                Status::Fail,
                &file.path.to_string_lossy(),
                fault,
                "its client cannot read it either",
            ),
        }
    }
    Ok(patients)
}

pub(super) fn of_config(report: &mut Report, path: &Path, policy: &Path) -> Vec<Patient> {
    let subject = &format!("config {}", path.display());
    let Ok(config) = Config::open(path).inspect_err(|errors| {
        report.add(Status::Fail, subject, errors, "mend it, and check it with `ravelin lint`")
    }) else {
        return Vec::new();
    };
    report.pass(subject, "it loads");
    for problem in config.problems() {
        report.add(Status::Fail, subject, problem, "supply what is missing where the gateway runs");
    }
    let policy = config.policy.as_deref().unwrap_or(policy);
    let sandbox_fix = "give it a `sandbox` in the config";
    let admit = |server: &Arc<ServerConfig>| {
        admit(
            report,
            format!("{} in {}", server.name, path.display()),
            Arc::clone(server),
            policy,
            sandbox_fix,
        )
    };
    config.servers.values().filter_map(admit).collect()
}

fn of_entry(
    report: &mut Report,
    places: &Places,
    file: &ConfigFile,
    entry: &Entry,
    policy: &Path,
) -> Vec<Patient> {
    let subject = format!("{} in {}", entry.name, file.path.display());
    if entry.is_disabled() {
        report.pass(&subject, "it is disabled");
        return Vec::new();
    }
    let wrapper = entry.wrapper();
    check_wrapper(report, &subject, wrapper.as_ref());
    let flag = |name| wrapper.as_ref().and_then(|wrapper| wrapper.flag(name)).map(Path::new);
    let policy = flag("--policy").unwrap_or(policy);
    if let Some(home) = flag("--home").filter(|&home| Home::locate().is_ok_and(|own| own != home)) {
        let message = format!(
            "it keeps its state in {}, where commands run from here do not look",
            home.display()
        );
        report.add(Status::Warn, &subject, message, "set RAVELIN_HOME to that folder");
    }
    if let Some(config) = flag("--config") {
        return of_config(report, &places.project.join(config), policy);
    }
    match subject::server(places, file, entry) {
        Ok(config) => Vec::from_iter(admit(
            report,
            subject,
            Arc::new(config),
            policy,
            "add `--sandbox` and its folders to the entry, before `--`",
        )),
        Err(why) => {
            report.policy(policy);
            report.add(
                Status::Note,
                &subject,
                format!("it was not checked further: {why}"),
                "use it in its client, and then see `ravelin status`",
            );
            Vec::new()
        }
    }
}

fn check_wrapper(report: &mut Report, subject: &str, wrapper: Option<&Wrapper>) {
    match wrapper.map(|wrapper| Path::new(&wrapper.program)) {
        None => report.add(
            Status::Warn,
            subject,
            "it is not wrapped, so nothing guards it",
            "run `ravelin wrap`",
        ),
        Some(program) if !program.is_absolute() => {
            report.add(Status::Warn, subject, "the gateway is not named by an absolute path, and a desktop client may not find it", "run `ravelin wrap`");
        }
        Some(program) if !program.exists() => {
            report.add(
                Status::Fail,
                subject,
                format!("the gateway is no longer at {}", program.display()),
                "run `ravelin wrap`",
            );
        }
        Some(_) => report.pass(subject, "it is wrapped"),
    }
}

/// `None` if there is no point in starting the server.
fn admit(
    report: &mut Report,
    subject: String,
    config: Arc<ServerConfig>,
    policy: &Path,
    sandbox_fix: &str,
) -> Option<Patient> {
    let policy = report.policy(policy);
    let can_start = match config.endpoint.as_ref().ok()? {
        Endpoint::Child(launch) => check_launch(report, &subject, launch, sandbox_fix),
        Endpoint::Remote(_) => true,
    };
    Some(Patient { subject, config, policy: policy.filter(|_| can_start)? })
}

fn check_launch(report: &mut Report, subject: &str, launch: &Launch, sandbox_fix: &str) -> bool {
    let executable = launch.executable();
    match &executable {
        Ok(path) => report.pass(subject, format!("its launcher is {}", path.display())),
        Err(why) => report.add(
            Status::Fail,
            subject,
            why,
            "install it, or name it by its absolute path, since a desktop client has a short PATH",
        ),
    }
    let args: Vec<_> = launch.args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    if let Some(package) = unpinned_package(Path::new(&launch.command), &args) {
        let message = format!(
            "{} is fetched at whatever version is newest, and what its code does never crosses the gateway",
            crate::detect::mask(package)
        );
        report.add(Status::Warn, subject, message, "name an exact version, as in PACKAGE@1.2.3");
    }
    if launch.sandbox.is_none() {
        report.add(
            Status::Note,
            subject,
            "it is not sandboxed, so its own code can reach all your files",
            sandbox_fix,
        );
    }
    executable.is_ok()
}

impl Patient {
    /// Starts the server and lists its tools. Only one that needs its stored login is given the state
    /// folder, so no other is pinned.
    pub fn examine(&self, report: &mut Report, home: &Home, store: &Store) {
        let (subject, name) = (&self.subject, &self.config.name);
        let has_login = matches!(&self.config.endpoint, Ok(Endpoint::Remote(remote)) if Vault::new(home, &remote.url, None).exists());
        let mut catalog = match survey::list_tools(
            &self.config,
            &self.policy,
            has_login.then_some(home),
        ) {
            Ok(catalog) => catalog,
            Err(why) => {
                let fix = match self.config.endpoint {
                    Ok(Endpoint::Remote(_)) => {
                        "check its URL and headers; if it wants a login, run `ravelin login` with its URL"
                    }
                    _ => "run its command by hand, with the entry's variables, to see why",
                };
                return report.add(
                    Status::Fail,
                    subject,
                    format!("the handshake failed: {why}"),
                    fix,
                );
            }
        };
        let survey = Survey::of(&mut catalog, &self.config.server, &self.policy, store);
        report.pass(subject, format!("the handshake works, and it has {}", survey.summary()));
        let review =
            format!("once a client has listed it, see `ravelin tools diff --server {name}`");
        for (status, kind, tools, fix) in [
            (Status::Warn, "withheld", &survey.withheld, &*review),
            (Status::Warn, "changed or added since it was pinned", &survey.changed, &review),
            (
                Status::Note,
                "hidden by the policy",
                &survey.hidden,
                "to offer one, allow it under `capabilities` in the policy",
            ),
        ] {
            if !tools.is_empty() {
                report.add(status, subject, format!("{kind}: {}", tools.join(", ")), fix);
            }
        }
        if survey.unapproved > 0 {
            let message = format!(
                "not offered until approved: {}",
                counted(survey.unapproved as u64, "tool")
            );
            report.add(
                Status::Warn,
                subject,
                message,
                format!(
                    "once a client has listed them, run `ravelin tools approve --server {name}`"
                ),
            );
        }
    }
}
