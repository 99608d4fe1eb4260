//! Fetching an `npx` or `uvx` server before it is confined.
//!
//! A launcher needs the network, registry credentials and a cache that it can write to, and the
//! server must have none of them. So the launcher runs first, in a sandbox of its own that holds
//! none of the server's roots or secrets, and then the program that it installed is run directly.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;

use super::roots::with_home;
use super::{Network, Sandbox, SandboxError};
use crate::runtime::stderr::Log;
use crate::runtime::{Child, Inherit, Launch, Pipes, SpawnError};

const TIME_LIMIT: Duration = Duration::from_secs(300);
const OUTPUT_BYTES: u64 = 64 << 10;

/// The launchers' options that take no value.
const SWITCHES: &str = "-y --yes --no -q --quiet -s --silent -v --verbose --offline --prefer-offline --prefer-online \
    --ignore-scripts --no-install --isolated --refresh --reinstall -U --upgrade --no-config --no-progress \
    --native-tls --system-certs --no-index --no-build --managed-python --no-managed-python --no-python-downloads";

const LAUNCHER_SETTINGS: &[&str] = &[
    "~/.npmrc",
    "/etc/npmrc",
    "/usr/etc/npmrc",
    "/usr/local/etc/npmrc",
    "~/.config/uv",
    "/etc/uv",
    "~/.netrc",
];
const LAUNCHER_VARIABLES: &[&str] = &["npm_config_", "NPM_", "UV_"];
const MANAGED_PYTHONS: &str = "~/.local/share/uv/python";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Launcher {
    Npx,
    Uvx,
}

/// A sandboxed launch of the form `LAUNCHER OPTIONS.. OPERAND ARGS..`.
pub(in crate::runtime) struct Package {
    launch: Launch,
    launcher: Launcher,
    options: Vec<String>,
    /// The package, or the program if an option names the package.
    operand: String,
    args: Vec<OsString>,
}

impl Package {
    pub fn of(launch: &Launch) -> Option<Self> {
        launch.sandbox.as_ref()?;
        let launcher = match Path::new(&launch.command).file_name()?.to_str()? {
            "npx" => Launcher::Npx,
            "uvx" => Launcher::Uvx,
            _ => return None,
        };
        let (mut words, mut options) = (launch.args.iter(), Vec::new());
        let operand = loop {
            match words.next()?.to_str()? {
                "--" => {}
                option if option.starts_with('-') => {
                    options.push(option.to_owned());
                    if !option.contains('=') && !SWITCHES.split(' ').any(|switch| switch == option)
                    {
                        options.push(words.next()?.to_str()?.to_owned());
                    }
                }
                operand => break operand.to_owned(),
            }
        };
        Some(Self {
            launch: launch.clone(),
            launcher,
            options,
            operand,
            args: words.cloned().collect(),
        })
    }

    /// The launch that runs the package's program directly. `log` gets the launcher's messages.
    pub async fn install(&self, log: Log) -> Result<Launch, SpawnError> {
        if let Some(program) = self.already_installed() {
            return Ok(self.running(program));
        }
        let executable = self.launch.executable()?;
        let folder = self.folder().map_err(|cause| self.failure(cause))?;
        let launcher = Child::spawn_as_it_is(&self.fetching(executable, &folder), log)?;
        let printed = output_of(launcher).await.map_err(|cause| self.failure(cause))?;
        let missing = || {
            self.failure(SandboxError::Install(format!(
                "`{}` provides no such program",
                self.operand
            )))
        };
        let mut installed = self.running(self.program(&printed, &folder).ok_or_else(missing)?);
        installed.sandbox.get_or_insert_default().read.push(folder);
        Ok(installed)
    }

    fn failure(&self, cause: SandboxError) -> SpawnError {
        SpawnError::Sandbox { command: self.launch.name(), cause }
    }

    fn names_package_apart(&self) -> bool {
        let names: &[_] =
            if self.launcher == Launcher::Npx { &["-p", "--package"] } else { &["--from"] };
        self.options
            .iter()
            .filter_map(|option| option.split('=').next())
            .any(|option| names.contains(&option))
    }

    /// npx prefers what the project or the system has, and a registry's package of the same name
    /// may be a stranger's.
    fn already_installed(&self) -> Option<PathBuf> {
        if self.launcher != Launcher::Npx || self.names_package_apart() {
            return None;
        }
        let in_project = self
            .launch
            .folder()
            .ok()?
            .ancestors()
            .map(|folder| folder.join("node_modules"))
            .find_map(|modules| {
                let named = modules.join(".bin").join(&self.operand);
                named.is_file().then_some(named).or_else(|| default_bin(&modules, &self.operand))
            });
        let on_path = || {
            Launch { command: self.operand.clone().into(), ..self.launch.clone() }.executable().ok()
        };
        in_project.or_else(on_path).filter(|program| program.is_file())
    }

    /// One for each package, so that none can tamper with another or with the user's own caches.
    fn folder(&self) -> Result<PathBuf, SandboxError> {
        let digest =
            Sha256::digest(format!("{:?} {:?} {}", self.launcher, self.options, self.operand));
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|cache| cache.is_absolute());
        let cache = cache.unwrap_or_else(|| with_home(Path::new("~/.cache")));
        let folder = cache.join("ravelin/packages").join(const_hex::encode(digest.split_at(16).0));
        // With `node_modules` there, npm does not take a folder further up for the project.
        let made = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder.join("node_modules"))
            .and_then(|()| folder.canonicalize());
        made.map_err(|cause| SandboxError::Root { root: folder, cause })
    }

    /// Has the launcher install into `folder`, and print where the package's programs are.
    fn fetching(&self, launcher: PathBuf, folder: &Path) -> Launch {
        let (from, print): (_, &[_]) = match self.launcher {
            Launcher::Npx => ("--package", &["--yes", "--", "node", "-p", "process.env.PATH"]),
            Launcher::Uvx => {
                ("--from", &["python", "-I", "-c", "import sys; print(sys.prefix + '/bin')"])
            }
        };
        let package = (!self.names_package_apart()).then_some([from, &self.operand]);
        let options = self.options.iter().map(String::as_str).chain(package.into_iter().flatten());
        let args = options.chain(print.iter().copied()).map(OsString::from).collect();

        let mut env: Vec<_> = self
            .launch
            .environment()
            .into_iter()
            .filter(|(name, _)| concerns_launcher(name))
            .collect();
        let has_pythons = with_home(Path::new(MANAGED_PYTHONS)).is_dir();
        let private = ["npm_config_cache", "UV_CACHE_DIR", "UV_TOOL_DIR"]
            .into_iter()
            .chain((!has_pythons).then_some("UV_PYTHON_INSTALL_DIR"));
        env.extend(private.map(|name| (name.into(), folder.join(name.to_lowercase()).into())));

        let readable = LAUNCHER_SETTINGS
            .iter()
            .chain([&MANAGED_PYTHONS])
            .map(|path| with_home(Path::new(path)));
        let read = readable.filter(|path| path.exists()).collect();
        Launch {
            command: launcher.into(),
            args,
            inherit: Inherit::Basics,
            env,
            cwd: Some(folder.to_owned()),
            sandbox: Some(Sandbox {
                read,
                write: vec![folder.to_owned()],
                network: Network::Allowed(true),
            }),
            protected: self.launch.protected.clone(),
        }
    }

    fn program(&self, printed: &str, folder: &Path) -> Option<PathBuf> {
        let mut search_path = std::env::split_paths(printed.lines().last()?);
        let bin = search_path.find(|bin| bin.starts_with(folder) && bin.is_dir())?;
        let program = match self.launcher {
            Launcher::Uvx => {
                bin.join(self.operand.split(['@', '=', '<', '>', '~', '!', '[']).next()?)
            }
            Launcher::Npx if self.names_package_apart() => bin.join(&self.operand),
            Launcher::Npx => {
                let modules = bin.parent()?;
                let wanted = manifest(modules.parent()?)?;
                default_bin(modules, wanted.get("dependencies")?.as_object()?.keys().next()?)?
            }
        };
        // The package's own code may have chosen what was printed.
        program.canonicalize().ok()?.starts_with(folder).then_some(program)
    }

    /// The launch, running `program` with its neighbours on the `PATH`, as the launcher would.
    fn running(&self, program: PathBuf) -> Launch {
        let mut search_path = program.parent().unwrap_or(&program).as_os_str().to_owned();
        if let Some(rest) = self.launch.environment().get(OsStr::new("PATH")) {
            search_path.extend([OsStr::new(":"), rest]);
        }
        let mut running =
            Launch { command: program.into(), args: self.args.clone(), ..self.launch.clone() };
        running.env.push(("PATH".into(), search_path));
        running
    }
}

/// What the launcher prints. Whatever it leaves running is killed.
async fn output_of((mut child, pipes): (Child, Pipes)) -> Result<String, SandboxError> {
    drop(pipes.stdin);
    let mut printed = String::new();
    let finished = async {
        pipes.stdout.take(OUTPUT_BYTES).read_to_string(&mut printed).await?;
        child.wait().await
    };
    let too_slow = |_| SandboxError::Install(format!("The launcher took more than {TIME_LIMIT:?}"));
    let status = tokio::time::timeout(TIME_LIMIT, finished).await.map_err(too_slow)??;
    status
        .success()
        .then_some(printed)
        .ok_or_else(|| SandboxError::Install(format!("The launcher ended with {status}")))
}

fn concerns_launcher(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy();
    Inherit::Basics.passes(variable) && name != "TMPDIR"
        || LAUNCHER_VARIABLES.iter().any(|prefix| name.starts_with(prefix))
}

/// The program that npx runs for a package: the one named after it, or else its only one.
fn default_bin(modules: &Path, package: &str) -> Option<PathBuf> {
    let unscoped = package.rsplit('/').next()?;
    let name = match manifest(&modules.join(package))?.get("bin")? {
        Value::Object(programs) if !programs.contains_key(unscoped) => {
            let (first, file) = programs.iter().next()?;
            programs.values().all(|other| other == file).then(|| first.clone())?
        }
        _ => unscoped.to_owned(),
    };
    Some(modules.join(".bin").join(name))
}

fn manifest(package: &Path) -> Option<Value> {
    let file = package.join("package.json");
    // Its author could make it a pipe or a gigabyte.
    fs::metadata(&file).ok().filter(|file| file.is_file() && file.len() < 1 << 20)?;
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_package_is_found_among_the_options() {
        for (line, operand, apart, args) in [
            ("npx -y @scope/files@1.2 /srv --flag", "@scope/files@1.2", false, 2),
            ("/usr/bin/npx --registry https://r.example --yes -- files", "files", false, 0),
            ("npx --package=tools files -p", "files", true, 1),
            ("uvx -p 3.12 --with extra git-server==2 -r .", "git-server==2", false, 2),
            ("uvx --from tools[all] git-server", "git-server", true, 0),
        ] {
            let mut words = line.split(' ').map(OsString::from);
            let launch = Launch {
                command: words.next().unwrap(),
                args: words.collect(),
                ..Launch::default()
            };
            let package =
                Package::of(&Launch { sandbox: Some(Sandbox::default()), ..launch }).unwrap();
            assert_eq!(
                (&*package.operand, package.names_package_apart(), package.args.len()),
                (operand, apart, args)
            );
        }
    }
}
