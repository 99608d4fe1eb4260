//! A server's process, from its start to the end of its whole tree.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::io::Interest;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::descriptor::Descriptor;
use super::os::tree::Tree;
use super::stderr::{self, Tail};
use super::{Launch, SandboxError, Stream, os};

/// How long a server has to exit after its stdin is closed.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long its tree has between SIGTERM and SIGKILL.
const TERM_GRACE: Duration = Duration::from_secs(1);
/// How long to wait for a dead server's last words, when a descendant still holds its stderr.
const STDERR_GRACE: Duration = Duration::from_millis(50);
const TREE_POLL: Duration = Duration::from_millis(20);

/// Dropping it kills the server and everything that it started, as the gateway's own death does.
pub struct Child {
    process: tokio::process::Child,
    id: u32,
    tree: Option<Tree>,
    tail: Tail,
    draining: Option<JoinHandle<()>>,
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
        let environment = launch.environment();
        let file = launch.find_executable(&environment)?;
        let mut command = tokio::process::Command::new(&file);
        command.arg0(&launch.command).args(&launch.args).env_clear().envs(&environment);
        if let Some(folder) = &launch.cwd {
            command.current_dir(folder);
        }
        if launch.sandbox.is_some() {
            return Err(SpawnError::Sandbox {
                command: launch.name(),
                cause: SandboxError::Unsupported,
            });
        }
        Self::start(command, on_stderr).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => SpawnError::NoInterpreter { command: launch.name(), file },
            _ => SpawnError::System { command: launch.name(), cause },
        })
    }

    fn start(
        mut command: tokio::process::Command,
        on_stderr: impl FnMut(&str) + 'static,
    ) -> io::Result<(Self, Pipes)> {
        let ((its_stdin, stdin), (stdout, its_stdout), (stderr, its_stderr)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        command.stdin(its_stdin).stdout(its_stdout).stderr(its_stderr);
        let stream =
            |end: OwnedFd, interest| Descriptor::pipe(end).map(|end| Stream::new(end, interest));
        let pipes = Pipes {
            stdin: stream(stdin.into(), Interest::WRITABLE)?,
            stdout: stream(stdout.into(), Interest::READABLE)?,
        };
        let stderr = stream(stderr.into(), Interest::READABLE)?;

        let (process, tree) = os::tree::spawn(command)?;
        let tail = Tail::default();
        let draining =
            Some(tokio::task::spawn_local(stderr::drain(stderr, tail.clone(), on_stderr)));
        let id = process.id().unwrap_or_default();
        Ok((Self { process, id, tree: Some(tree), tail, draining }, pipes))
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// The last 4 KiB of the server's stderr, not yet masked.
    pub fn stderr_tail(&self) -> String {
        self.tail.text()
    }

    /// Waits until the server's own process has exited and its stderr is read. Its descendants
    /// run on until [`shutdown`](Self::shutdown) or drop. Cancel-safe, and may be called again.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.process.wait().await?;
        if let Some(draining) = &mut self.draining {
            let _ = timeout(STDERR_GRACE, draining).await;
            self.draining = None;
        }
        Ok(status)
    }

    /// Ends a server whose stdin has been closed: waits 2 s for it to exit, then
    /// [terminates](Self::terminate) what is left.
    pub async fn shutdown(&mut self) -> io::Result<ExitStatus> {
        let _ = timeout(EXIT_GRACE, self.process.wait()).await;
        self.terminate().await
    }

    /// Sends SIGTERM to the whole tree, and SIGKILL to what is left of it after 1 s.
    pub async fn terminate(&mut self) -> io::Result<ExitStatus> {
        if let Some(tree) = &self.tree
            && tree.terminate()
        {
            let ended = async {
                let _ = self.process.wait().await;
                while tree.is_alive() {
                    sleep(TREE_POLL).await;
                }
            };
            let _ = timeout(TERM_GRACE, ended).await;
        }
        self.tree = None;
        self.wait().await
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(draining) = &self.draining {
            draining.abort();
        }
    }
}

/// A status as a shell reports it: the code, or 128 plus the signal.
pub fn exit_code(status: ExitStatus) -> u8 {
    let code = status.code().or_else(|| status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}
