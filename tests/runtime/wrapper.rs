//! `ravelin stdio` on each kind of stdin and stdout, and its server's life.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::children::{TREE, TREE_SIZE, assert_all_end, wait_for_watcher};
use crate::support::{Client, Era, Mock, Scratch, eventually, json, on_both_backends, text};

pub const OPENING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}
"#;

fn wrapper(scratch: &Scratch) -> Command {
    scratch.ravelin(&["stdio", "--", env!("CARGO_BIN_EXE_ravelin"), "sample-server"])
}

/// A wrapper whose server is `script`, which ends by running the mock as "$@".
fn wrapper_of_script(scratch: &Scratch, script: &str, mock: &Mock) -> Client {
    let mut command = scratch.ravelin(&["stdio"]);
    command.args(["--", "sh", "-c", script, "sh"]).args(&mock.server_args()[1..]);
    Client::spawn(&mut command).open(Era::Legacy)
}

#[test]
fn it_works_on_files_and_on_the_null_device() {
    on_both_backends(|scratch| {
        let (input, output) = (scratch.write("input", OPENING), scratch.path("output"));
        let mut command = wrapper(scratch);
        assert!(
            command
                .stdin(File::open(input).unwrap())
                .stdout(File::create(&output).unwrap())
                .status()
                .unwrap()
                .success()
        );
        assert!(fs::read_to_string(output).unwrap().contains("ravelin-sample"));
        assert!(
            wrapper(scratch).stdin(Stdio::null()).stdout(Stdio::null()).status().unwrap().success()
        );
    });
}

#[test]
fn it_works_on_one_socket_for_both_directions() {
    on_both_backends(|scratch| {
        let (mut near, far) = UnixStream::pair().unwrap();
        let far = OwnedFd::from(far);
        let mut gateway =
            wrapper(scratch).stdin(far.try_clone().unwrap()).stdout(far).spawn().unwrap();
        near.write_all(OPENING.as_bytes()).unwrap();
        near.shutdown(Shutdown::Write).unwrap();
        let mut reply = String::new();
        near.read_to_string(&mut reply).unwrap();
        assert!(reply.contains("ravelin-sample") && gateway.wait().unwrap().success());
    });
}

#[expect(unsafe_code, reason = "the standard library cannot open a terminal")]
fn pseudo_terminal() -> (File, OwnedFd) {
    use std::os::fd::FromRawFd;
    use std::ptr::null_mut;
    let (mut near, mut far) = (0, 0);
    // SAFETY: `openpty` writes two new descriptors, which nothing else owns.
    unsafe {
        assert_eq!(
            libc::openpty(&raw mut near, &raw mut far, null_mut(), null_mut(), null_mut()),
            0
        );
        (File::from_raw_fd(near), OwnedFd::from_raw_fd(far))
    }
}

#[test]
fn it_works_on_a_terminal_and_leaves_it_blocking() {
    use rustix::fs::{OFlags, fcntl_getfl};
    on_both_backends(|scratch| {
        let (mut keyboard, terminal) = pseudo_terminal();
        let mut gateway = wrapper(scratch)
            .stdin(terminal.try_clone().unwrap())
            .stdout(terminal.try_clone().unwrap())
            .spawn()
            .unwrap();
        keyboard.write_all(OPENING.as_bytes()).unwrap();
        assert!(
            BufReader::new(&keyboard).lines().any(|line| line.unwrap().contains("ravelin-sample"))
        );
        assert!(!fcntl_getfl(&terminal).unwrap().contains(OFlags::NONBLOCK));
        keyboard.write_all(b"\x04").unwrap();
        assert!(gateway.wait().unwrap().success());
    });
}

#[test]
fn the_servers_tree_ends_however_the_session_does() {
    let script = r#"sh tree.sh >> pids < /dev/null & exec "$@""#;
    on_both_backends(|scratch| {
        scratch.write("work/tree.sh", TREE);
        for ending in [None, Some(Signal::TERM), Some(Signal::KILL)] {
            let pids = scratch.write("work/pids", "");
            let mut client = wrapper_of_script(scratch, script, &scratch.mock("files", json!({})));
            let read =
                || fs::read_to_string(&pids).unwrap().lines().map(String::from).collect::<Vec<_>>();
            let pids = eventually("the whole tree", || {
                Some(read()).filter(|pids| pids.len() == TREE_SIZE)
            });
            wait_for_watcher(client.process().pid());
            match ending {
                None => client.hang_up(),
                Some(signal) => client.process().signal(signal),
            }
            client.process().wait();
            assert_all_end(&pids);
        }
    });
}

#[test]
fn a_call_completes_behind_a_flood_on_stderr() {
    on_both_backends(|scratch| {
        let script = r#"head -c 10000000 /dev/zero | tr '\0' x >&2; exec "$@""#;
        let mut client = wrapper_of_script(scratch, script, &scratch.mock("files", json!({})));
        assert_eq!(text(&client.call("get_count", json!({}))), "1");
        let shown = eventually("its stderr", || {
            Some(client.process().stderr()).filter(|shown| shown.contains("xxxx"))
        });
        assert!(shown.len() < 10_000);
    });
}

#[test]
fn a_missing_executable_disables_only_its_own_server() {
    let scratch = Scratch::new();
    let missing = json!({"command": "no-such-server", "env": {"PATH": "/a:/b"}});
    let config = scratch.config(
        json!({"servers": {"files": scratch.mock("files", json!({})).entry(), "absent": missing}}),
    );
    let mut client =
        Client::spawn(&mut scratch.ravelin(&["stdio", "--config", &config])).open(Era::Legacy);
    assert_eq!(text(&client.call("files__get_count", json!({}))), "1");
    eventually("the reason", || {
        client
            .process()
            .stderr()
            .contains("`no-such-server`: it is not on the PATH (/a:/b)")
            .then_some(())
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_sandbox_flags_confine_the_server_and_hide_the_state() {
    if !crate::sandbox::can_enforce(Default::default()) {
        return;
    }
    let scratch = Scratch::new();
    let (inside, outside) = (scratch.write("docs/note", "inside"), Scratch::new());
    let script = r#"cat "$1" "$2" >&2; ls "$RAVELIN_HOME"; exit 9"#;
    let flags = [
        "stdio",
        "--sandbox-read",
        &scratch.path(""),
        "--",
        "sh",
        "-c",
        script,
        "sh",
        &inside,
        &outside.write("note", ""),
    ];
    let mut gateway = Client::spawn(&mut scratch.ravelin(&flags));
    gateway.send_raw(OPENING);
    assert_eq!(gateway.process().wait(), Some(9));
    let shown = gateway.process().stderr();
    assert!(shown.contains("inside") && shown.matches("Permission denied").count() == 2, "{shown}");
}
