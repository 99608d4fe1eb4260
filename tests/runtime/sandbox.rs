use std::fs;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use ravelin::runtime::{
    Backend, Child, Launch, Network, Sandbox, SandboxError, SpawnError, block_on,
};
use tempfile::TempDir;

use crate::children::output_of;
use crate::shell;
use crate::support::{Client, Scratch};

/// Folders `docs`, `work`, `private` and `state`, each with a file `note`.
fn site() -> TempDir {
    let site = tempfile::tempdir().unwrap();
    for folder in ["docs", "work", "private", "state"] {
        fs::create_dir(site.path().join(folder)).unwrap();
        fs::write(site.path().join(folder).join("note"), folder).unwrap();
    }
    site
}

fn confined(site: &Path, launch: Launch, read: &[&str], write: &[&str]) -> Launch {
    let paths = |names: &[&str]| names.iter().map(|name| site.join(name)).collect();
    let sandbox = Sandbox { read: paths(read), write: paths(write), ..Sandbox::default() };
    Launch {
        cwd: Some(site.into()),
        sandbox: Some(sandbox),
        protected: vec![site.join("state")],
        ..launch
    }
}

fn run(launch: &Launch) -> (u8, String, String) {
    block_on(Backend::Poll, output_of(launch)).unwrap()
}

fn refusal(launch: &Launch) -> Option<SpawnError> {
    block_on(Backend::Poll, async { Child::spawn(launch, |_| {}).err() }).unwrap()
}

/// On a kernel that cannot enforce it, refusing to start is the behaviour that is promised.
pub fn can_enforce(network: Network) -> bool {
    match refusal(&Launch {
        sandbox: Some(Sandbox { network, ..Sandbox::default() }),
        ..shell(":")
    }) {
        None => true,
        Some(SpawnError::Sandbox { cause: SandboxError::Unsupported(_), .. }) => false,
        Some(other) => panic!("{other}"),
    }
}

fn assert_outcomes(site: &Path, read: &[&str], write: &[&str], cases: &[(&str, bool)]) {
    if !can_enforce(Network::default()) {
        return;
    }
    for &(script, allowed) in cases {
        let (status, _, stderr) = run(&confined(site, shell(script), read, write));
        assert_eq!(status == 0, allowed, "{script}: {stderr}");
        assert!(allowed || stderr.contains("Permission denied"), "{script}: {stderr}");
    }
}

#[test]
fn files_are_confined_to_the_roots() {
    let site = site();
    let cases = [
        ("cat docs/note work/note; ls docs", true),
        ("mkdir work/sub && echo new > work/sub/a && mv work/sub/a work/b && rm work/b", true),
        ("echo scratch > $TMPDIR/a && cat $TMPDIR/a > /dev/null", true),
        ("cat private/note", false),
        ("ls private", false),
        ("ln -s ../private/note work/link && cat work/link", false),
        ("echo changed > docs/note", false),
        ("echo changed > private/note", false),
        ("echo new > private/new", false),
        ("rm private/note", false),
        ("cat /proc/$PPID/environ", false),
    ];
    assert_outcomes(site.path(), &["docs"], &["work"], &cases);
    assert_eq!(fs::read_to_string(site.path().join("private/note")).unwrap(), "private");
}

#[test]
fn the_state_is_out_of_reach_even_inside_a_root() {
    let site = site();
    symlink("state", site.path().join("shortcut")).unwrap();
    let cases = [
        ("cat private/note && echo new > work/new", true),
        ("cat state/note", false),
        ("cat shortcut/note", false),
        ("ls state", false),
        ("echo changed > state/note", false),
        ("mv state elsewhere", false),
    ];
    assert_outcomes(site.path(), &[], &["."], &cases);
}

#[test]
fn a_root_that_is_missing_or_protected_stops_the_server() {
    let site = site();
    for (root, cause) in [("absent", "No such file"), ("state/note", "the gateway's own state")] {
        let message =
            refusal(&confined(site.path(), shell(":"), &[root], &[])).unwrap().to_string();
        assert!(message.contains(root) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_link_in_an_installation_grants_nothing() {
    let site = site();
    fs::create_dir(site.path().join("work/bin")).unwrap();
    symlink("../private", site.path().join("work/lib")).unwrap();
    symlink("../private", site.path().join("work/sbin")).unwrap();
    let path = format!("{0}/work/bin:{0}/work/sbin:/usr/bin:/bin", site.path().display());
    let launch = Launch { env: vec![("PATH".into(), path.into())], ..shell("cat private/note") };
    if can_enforce(Network::default()) {
        assert!(
            run(&confined(site.path(), launch, &[], &["work"])).2.contains("Permission denied")
        );
    }
}

/// The confined program of the next test.
#[test]
#[ignore = "run by the_network_is_off_or_limited_to_its_ports"]
fn network_user() {
    let Ok(ports) = std::env::var("PORTS") else { return };
    let reached: Vec<_> = ports
        .split(' ')
        .map(|port| TcpStream::connect(format!("127.0.0.1:{port}")).is_ok())
        .collect();
    println!(
        "\ntcp {reached:?} listen {} udp {}",
        TcpListener::bind("127.0.0.1:0").is_ok(),
        UdpSocket::bind("127.0.0.1:0").is_ok()
    );
    let denied = |error: std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
    let dccp = socket2::Socket::new(socket2::Domain::IPV4, 6.into(), None);
    println!("dccp denied {}", dccp.is_err_and(denied));
}

#[test]
fn the_network_is_off_or_limited_to_its_ports() {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [listed, other] =
        listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());
    for (network, expected) in [
        (Network::Allowed(false), "tcp [false, false] listen false udp false"),
        (Network::Ports(vec![listed]), "tcp [true, false] listen false udp true"),
        (Network::Allowed(true), "tcp [true, true] listen true udp true"),
    ] {
        let launch = Launch {
            command: std::env::current_exe().unwrap().into(),
            args: ["--ignored", "--nocapture", "network_user"].map(Into::into).into(),
            env: vec![("PORTS".into(), format!("{listed} {other}").into())],
            sandbox: Some(Sandbox { network: network.clone(), ..Sandbox::default() }),
            ..Launch::default()
        };
        if can_enforce(network.clone()) {
            let (_, stdout, stderr) = run(&launch);
            assert!(stdout.contains(expected), "{stdout}{stderr}");
            assert!(network == Network::Allowed(true) || stdout.contains("dccp denied true"));
        }
    }
}

/// The confined program of the next test.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "run by a_server_can_set_no_limits_but_its_own"]
fn limit_setter() {
    use rustix::process::{Resource, getppid, getrlimit, prlimit};
    let set = |pid| prlimit(pid, Resource::Core, getrlimit(Resource::Core)).is_ok();
    println!("\nown {} other {}", set(None), set(getppid()));
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_can_set_no_limits_but_its_own() {
    let launch = Launch {
        command: std::env::current_exe().unwrap().into(),
        args: ["--ignored", "--nocapture", "limit_setter"].map(Into::into).into(),
        sandbox: Some(Sandbox { network: Network::Allowed(true), ..Sandbox::default() }),
        ..Launch::default()
    };
    if can_enforce(Network::default()) {
        let (_, stdout, stderr) = run(&launch);
        assert!(stdout.contains("own true other false"), "{stdout}{stderr}");
    }
}

fn write_script(path: PathBuf, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, format!("#!/bin/sh\n{text}")).unwrap();
    fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn npx_runs_the_projects_own_package_without_fetching() {
    let site = site();
    write_script(site.path().join("node_modules/.bin/notes"), r#"cat "$1""#);
    let launch = Launch {
        command: "npx".into(),
        args: ["-y", "notes", "docs/note"].map(Into::into).into(),
        ..Launch::default()
    };
    if can_enforce(Network::default()) {
        assert_eq!(run(&confined(site.path(), launch, &["docs"], &[])).1, "docs");
    }
}

#[test]
fn a_package_that_cannot_be_installed_ends_the_server_with_the_reason() {
    let launch = Launch {
        command: "uvx".into(),
        args: vec!["notes".into()],
        env: vec![("PATH".into(), "/nowhere".into())],
        sandbox: Some(Sandbox::default()),
        ..Launch::default()
    };
    let (status, _, stderr) = run(&launch);
    assert_eq!(status, 127);
    assert!(stderr.contains("`uvx`: it is not on the PATH (/nowhere)"), "{stderr}");
}

#[test]
fn a_launcher_installs_without_the_servers_secrets_and_the_server_runs_without_the_launchers() {
    if !can_enforce(Network::default()) {
        return;
    }
    let scratch = Scratch::new();
    let (note, npmrc) =
        (scratch.write("docs/note", "the note"), scratch.write("home/.npmrc", "the login"));
    let launcher = format!(
        r#"echo "launcher: $(cat {npmrc}) / $(cat {note}) / ${{#SECRET}}." >&2
mkdir -p "$UV_CACHE_DIR/bin" && cd "$UV_CACHE_DIR/bin" && pwd
echo '#!/bin/sh
echo "server: $(cat {npmrc}) / $(cat "$1") / ${{#SECRET}}." >&2; touch "$0.changed" || exit 9' > notes
chmod +x notes"#
    );
    write_script(scratch.path("tools/uvx").into(), &launcher);
    let mut command = scratch.ravelin(&[
        "stdio",
        "--sandbox-read",
        &note,
        "--",
        &scratch.path("tools/uvx"),
        "notes@2",
        &note,
    ]);
    let mut gateway = Client::spawn(command.env("SECRET", "the key"));
    gateway.send_raw(crate::wrapper::OPENING);
    assert_eq!(gateway.process().wait(), Some(9));
    let shown = gateway.process().stderr();
    assert!(
        shown.contains("launcher: the login /  / 0.") && shown.contains("server:  / the note / 7."),
        "{shown}"
    );
}
