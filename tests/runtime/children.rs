use std::cell::RefCell;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use ravelin::runtime::{Child, Inherit, Launch, Pipes, exit_code};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};

use crate::support::wait_until;
use crate::{PATIENCE, on_each_backend, shell};

/// Shell, launcher and worker, and on Linux a stray in a session of its own with no environment.
/// The last two ignore SIGTERM. Each prints its pid, and all end by themselves after two minutes.
pub const TREE: &str = r#"
worker='trap "" TERM; echo $$; exec sleep 120'
echo $$
[ "$(uname)" = Linux ] && env -i setsid sh -c "$worker" &
sh -c 'echo $$; sh -c "$0"; :' "$worker"
:"#;
pub const TREE_SIZE: usize = if cfg!(target_os = "linux") { 4 } else { 3 };

fn is_running(pid: &str) -> bool {
    if cfg!(target_os = "linux") {
        return std::fs::read_to_string(format!("/proc/{pid}/stat"))
            .is_ok_and(|stat| !stat.contains(") Z "));
    }
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    state.first().is_some_and(|&state| state != b'Z')
}

/// The shell that finds strays after its owner's death starts a moment after the first server.
pub fn wait_for_watcher(owner: u32) {
    let is_watcher = |process: std::fs::DirEntry| {
        let read = |file| {
            String::from_utf8_lossy(&std::fs::read(process.path().join(file)).unwrap_or_default())
                .into_owned()
        };
        read("status").contains(&format!("PPid:\t{owner}\n"))
            && read("cmdline").contains("tree-watcher")
    };
    if cfg!(target_os = "linux") {
        wait_until("the watcher", || std::fs::read_dir("/proc").unwrap().flatten().any(is_watcher));
    }
}

pub fn assert_all_end(pids: &[String]) {
    let start = Instant::now();
    while let Some(pid) = pids.iter().find(|pid| is_running(pid)) {
        assert!(start.elapsed() < PATIENCE / 2, "{pid} of {pids:?} is still running");
        std::thread::sleep(Duration::from_millis(10));
    }
}

async fn start_tree() -> (Child, Vec<String>) {
    let (child, Pipes { stdout, .. }) = Child::spawn(&shell(TREE), |_| {}).unwrap();
    let (mut lines, mut pids) = (tokio::io::BufReader::new(stdout).lines(), Vec::new());
    while pids.len() < TREE_SIZE {
        pids.push(lines.next_line().await.unwrap().unwrap());
    }
    assert!(pids.iter().all(|pid| is_running(pid)));
    (child, pids)
}

pub async fn output_of(launch: &Launch) -> (u8, String, String) {
    let (mut child, Pipes { mut stdout, .. }, stderr) = spawn_with_stderr(launch);
    let mut output = String::new();
    stdout.read_to_string(&mut output).await.unwrap();
    (exit_code(child.wait().await.unwrap()), output, stderr.take().join("\n"))
}

fn spawn_with_stderr(launch: &Launch) -> (Child, Pipes, Rc<RefCell<Vec<String>>>) {
    let lines = Rc::new(RefCell::new(Vec::new()));
    let seen = Rc::clone(&lines);
    let (child, pipes) =
        Child::spawn(launch, move |line| seen.borrow_mut().push(line.to_owned())).unwrap();
    (child, pipes, lines)
}

#[test]
fn shutdown_ends_the_whole_tree_and_no_other() {
    on_each_backend(async || {
        let ((mut child, pids), (_neighbour, its_pids)) = (start_tree().await, start_tree().await);
        assert_eq!(exit_code(child.shutdown().await.unwrap()), 128 + 15);
        assert_all_end(&pids);
        assert!(its_pids.iter().all(|pid| is_running(pid)));
    });
}

#[test]
fn dropping_a_child_ends_the_whole_tree() {
    on_each_backend(async || {
        let (child, pids) = start_tree().await;
        drop(child);
        assert_all_end(&pids);
    });
}

/// The program that embeds the library in the next test.
#[test]
#[ignore = "run by the_tree_ends_when_its_owner_is_killed"]
fn owner_of_a_tree() {
    on_each_backend(async || {
        let (_child, pids) = start_tree().await;
        // Timers fire in order, so the watcher has started by the end of this one.
        tokio::time::sleep(Duration::from_millis(50)).await;
        ravelin::runtime::yield_now().await;
        println!("\ntree {}", pids.join(" "));
        let _ = std::io::stdin().read_line(&mut String::new());
    });
}

#[test]
fn the_tree_ends_when_its_owner_is_killed() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--ignored", "--nocapture", "owner_of_a_tree"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut owner = command.spawn().unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines().map(Result::unwrap);
    let announced = lines.find(|line| line.starts_with("tree ")).unwrap();
    owner.kill().unwrap();
    owner.wait().unwrap();
    assert_all_end(&announced.split(' ').skip(1).map(String::from).collect::<Vec<_>>());
}

#[test]
fn a_server_that_exits_on_end_of_input_keeps_its_status() {
    on_each_backend(async || {
        let (mut child, pipes, stderr) =
            spawn_with_stderr(&shell("cat; echo last words >&2; exit 7"));
        drop(pipes.stdin);
        assert_eq!(exit_code(child.shutdown().await.unwrap()), 7);
        assert_eq!(stderr.take(), ["last words"]);
    });
}

#[test]
fn a_flood_on_stderr_is_drained_and_bounded() {
    on_each_backend(async || {
        let flood =
            shell("head -c 10000000 /dev/zero | tr '\\0' x >&2; echo ' the end' >&2; echo answer");
        let (mut child, mut pipes, stderr) = spawn_with_stderr(&flood);
        let mut answer = String::new();
        pipes.stdout.read_to_string(&mut answer).await.unwrap();
        child.wait().await.unwrap();
        assert_eq!(answer, "answer\n");
        assert_eq!(stderr.take(), [format!("{} [cut]", "x".repeat(4096))]);
    });
}

#[test]
fn a_missing_executable_names_the_command_and_the_path() {
    let launch = Launch {
        command: "no-such-server".into(),
        env: vec![("PATH".into(), "/a:/b".into())],
        ..Launch::default()
    };
    let message = launch.executable().unwrap_err().to_string();
    assert!(message.contains("`no-such-server`") && message.contains("(/a:/b)"), "{message}");
    let launch = Launch { cwd: Some("/no/such/folder".into()), ..shell(":") };
    assert!(
        launch.executable().unwrap_err().to_string().contains("/no/such/folder is not a folder")
    );
}

#[test]
fn a_configured_child_gets_the_basics_and_its_own_variables() {
    on_each_backend(async || {
        let script = shell("echo ${PATH:+path} ${CARGO_MANIFEST_DIR:+inherited} $OWN");
        let launch = Launch { env: vec![("OWN".into(), "own".into())], ..script };
        assert_eq!(output_of(&launch).await.1, "path own\n");
        assert_eq!(
            output_of(&Launch { inherit: Inherit::All, ..launch }).await.1,
            "path inherited own\n"
        );
    });
}
