//! A server's process, from its start to the end of its whole tree.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::Interest;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use super::descriptor::Descriptor;
use super::os::tree::{self, Tree};
use super::sandbox::Package;
use super::stderr::Log;
use super::{Launch, SandboxError, Stream};

/// How long a server has to exit after its stdin is closed.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long its tree has between SIGTERM and SIGKILL.
const TERM_GRACE: Duration = Duration::from_secs(1);
/// How long to wait for a dead server's last words, when a descendant still holds its stderr.
const STDERR_GRACE: Duration = Duration::from_millis(50);
const TREE_POLL: Duration = Duration::from_millis(20);

/// Exit code 127, as a shell reports a command that it could not find.
const NEVER_RAN: i32 = 127 << 8;

/// Dropping it kills the server and everything that it started, as the gateway's own death does.
pub struct Child {
    /// A sandboxed package is fetched first, while its pipes wait.
    installing: Option<JoinHandle<Option<Process>>>,
    process: Option<Process>,
}

pub struct Pipes {
    pub stdin: Stream,
    pub stdout: Stream,
}

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error(
        "cannot start `{command}`: it is not on the PATH ({path}). Install it, or give its absolute path"
    )]
    NotOnPath { command: String, path: String },
    #[error("cannot start `{command}`: there is no file {}", file.display())]
    NoFile { command: String, file: PathBuf },
    #[error("cannot start `{command}`: its working directory {} is not a folder", folder.display())]
    NoFolder { command: String, folder: PathBuf },
    #[error("cannot start `{command}`: the interpreter or loader that {} names does not exist", file.display())]
    NoInterpreter { command: String, file: PathBuf },
    #[error("cannot start `{command}` in its sandbox: {cause}")]
    Sandbox { command: String, cause: SandboxError },
    #[error("cannot start `{command}`: {cause}")]
    System { command: String, cause: io::Error },
}

impl Child {
    /// Starts the server in a session of its own. Its stderr is always drained, and `on_stderr`
    /// gets each line, cut at 4 KiB and not yet masked.
    pub fn spawn(
        launch: &Launch,
        on_stderr: impl FnMut(&str) + 'static,
    ) -> Result<(Self, Pipes), SpawnError> {
        let log = Log::new(on_stderr);
        let Some(package) = Package::of(launch) else { return Self::spawn_as_it_is(launch, log) };
        let (pipes, ends) = Pipes::new(launch)?;
        let installing = spawn_local(async move {
            let installed = package.install(log.clone()).await;
            let started = installed.and_then(|launch| Process::start(&launch, ends, log.clone()));
            started.inspect_err(|error| log.note(&error.to_string())).ok()
        });
        Ok((Self { installing: Some(installing), process: None }, pipes))
    }

    pub(super) fn spawn_as_it_is(launch: &Launch, log: Log) -> Result<(Self, Pipes), SpawnError> {
        let (pipes, ends) = Pipes::new(launch)?;
        let process = Some(Process::start(launch, ends, log)?);
        Ok((Self { installing: None, process }, pipes))
    }

    /// While the server's own process runs.
    pub fn id(&self) -> Option<u32> {
        self.process.as_ref()?.leader.id()
    }

    /// Waits until the server's own process has exited and its stderr is read. Its descendants
    /// run on until [`shutdown`](Self::shutdown) or drop. Cancel-safe, and may be called again.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        if let Some(installing) = &mut self.installing {
            self.process = installing.await.ok().flatten();
            self.installing = None;
        }
        match &mut self.process {
            Some(process) => process.wait().await,
            None => Ok(ExitStatus::from_raw(NEVER_RAN)),
        }
    }

    /// Ends a server whose stdin has been closed: waits 2 s for it to exit, then
    /// [terminates](Self::terminate) what is left.
    pub async fn shutdown(&mut self) -> io::Result<ExitStatus> {
        let _ = timeout(EXIT_GRACE, self.wait()).await;
        self.terminate().await
    }

    /// Sends SIGTERM to the whole tree, and SIGKILL to what is left of it after 1 s.
    pub async fn terminate(&mut self) -> io::Result<ExitStatus> {
        if let Some(installing) = self.installing.take() {
            installing.abort();
            self.process = installing.await.ok().flatten();
        }
        if let Some(process) = &mut self.process {
            process.end_tree().await;
        }
        self.wait().await
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.installing.iter().for_each(JoinHandle::abort);
    }
}

impl Pipes {
    /// With the server's ends of them.
    fn new(launch: &Launch) -> Result<(Self, (PipeReader, PipeWriter)), SpawnError> {
        let made = io::pipe().and_then(|(its_stdin, stdin)| {
            let (stdout, its_stdout) = io::pipe()?;
            let pipes = Self {
                stdin: stream(stdin, Interest::WRITABLE)?,
                stdout: stream(stdout, Interest::READABLE)?,
            };
            Ok((pipes, (its_stdin, its_stdout)))
        });
        made.map_err(|cause| SpawnError::System { command: launch.name(), cause })
    }
}

fn stream(end: impl Into<OwnedFd>, interest: Interest) -> io::Result<Stream> {
    Ok(Stream::new(Descriptor::pipe(end.into())?, interest))
}

struct Process {
    leader: tokio::process::Child,
    tree: Option<Tree>,
    draining: Option<JoinHandle<()>>,
    /// After `tree`, so that nothing is left to write to it when it is removed.
    _scratch: Option<TempDir>,
}

impl Process {
    fn start(
        launch: &Launch,
        (stdin, stdout): (PipeReader, PipeWriter),
        log: Log,
    ) -> Result<Self, SpawnError> {
        let environment = launch.environment();
        let file = launch.find_executable(&environment)?;
        let mut command = tokio::process::Command::new(&file);
        command.arg0(&launch.command).args(&launch.args).env_clear().envs(&environment);
        if let Some(folder) = &launch.cwd {
            command.current_dir(folder);
        }
        let confined =
            launch.sandbox.as_ref().map(|it| it.apply(&mut command, launch, &file, &environment));
        let scratch = confined
            .transpose()
            .map_err(|cause| SpawnError::Sandbox { command: launch.name(), cause })?;

        let started = io::pipe().and_then(|(stderr, its_stderr)| {
            command.stdin(stdin).stdout(stdout).stderr(its_stderr);
            let stderr = stream(stderr, Interest::READABLE)?;
            let (leader, tree) = tree::spawn(command)?;
            Ok(Self {
                leader,
                tree: Some(tree),
                draining: Some(spawn_local(log.drain(stderr))),
                _scratch: scratch,
            })
        });
        started.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => SpawnError::NoInterpreter { command: launch.name(), file },
            _ => SpawnError::System { command: launch.name(), cause },
        })
    }

    async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader.wait().await?;
        if let Some(draining) = &mut self.draining {
            let _ = timeout(STDERR_GRACE, draining).await;
            self.draining = None;
        }
        Ok(status)
    }

    async fn end_tree(&mut self) {
        if let Some(tree) = &self.tree
            && tree.terminate()
        {
            let ended = async {
                let _ = self.leader.wait().await;
                while tree.is_alive() {
                    sleep(TREE_POLL).await;
                }
            };
            let _ = timeout(TERM_GRACE, ended).await;
        }
        self.tree = None;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.draining.iter().for_each(JoinHandle::abort);
    }
}

/// A status as a shell reports it: the code, or 128 plus the signal.
pub fn exit_code(status: ExitStatus) -> u8 {
    let code = status.code().or_else(|| status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}
