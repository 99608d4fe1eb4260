//! What a program must read just to run, so that nobody has to list it.
//!
//! A server can often change its own installation, and so the links in it. Whatever is found by
//! following one is therefore granted only if its real name shows it to be code.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::roots::with_home;
use crate::runtime::Launch;
use crate::runtime::launch::Environment;

pub(super) const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// Not all of `/usr`, `/etc` or `/opt`: applications keep their data and secrets there.
const SYSTEM: &str = "/bin /sbin /lib /lib32 /lib64 /nix/store /snap /proc /sys/devices/system/cpu /sys/fs/cgroup \
    /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include /usr/share \
    /usr/local/bin /usr/local/lib /usr/local/libexec /usr/local/include /usr/local/share \
    /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/alternatives /etc/os-release /etc/debian_version \
    /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/host.conf /etc/resolv.conf /etc/gai.conf \
    /etc/services /etc/protocols /etc/localtime /etc/timezone /etc/locale.alias /etc/mime.types /etc/fonts \
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates /etc/crypto-policies \
    /etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/openssl.cnf /etc/gitconfig /etc/gitattributes";

/// git refuses to run when these exist and cannot be read.
const PERSONAL: &[&str] =
    &["~/.gitconfig", "~/.config/git/config", "~/.config/git/ignore", "~/.config/git/attributes"];

/// Debian keeps part of each Python and Java under `/etc`, in folders named after the version.
const VERSIONED_IN_ETC: &[&str] = &["python3", "java-"];

/// What lies beside a `bin` folder and belongs to the same programs.
const BESIDE_BIN: &[&str] =
    &["lib", "lib64", "libexec", "include", "pyvenv.cfg", "ssl/openssl.cnf", "ssl/cacert.pem"];

const SCRIPT_EXTENSIONS: &[&str] = &["js", "mjs", "cjs", "ts", "py", "rb", "php", "sh", "jar"];

/// Paths that may not exist. `file` is the executable that `launch` runs.
pub(super) fn needs(launch: &Launch, file: &Path, environment: &Environment) -> Vec<PathBuf> {
    let mut needs: Vec<PathBuf> = SYSTEM.split(' ').map(PathBuf::from).collect();
    needs.extend(PERSONAL.iter().map(|path| with_home(Path::new(path))));
    needs.extend(versioned_settings());
    needs.extend(
        crate::runtime::launch::CA_VARIABLES
            .iter()
            .filter_map(|name| environment.get(OsStr::new(name)))
            .map(PathBuf::from),
    );

    let search_path = environment.get(OsStr::new("PATH")).map(std::env::split_paths);
    for folder in search_path.into_iter().flatten().filter(|folder| folder.is_absolute()) {
        add_installation(&folder, &mut needs);
    }
    for program in [Some(file.to_owned()), interpreter(file), script(launch)].into_iter().flatten()
    {
        let Ok(real) = program.canonicalize() else { continue };
        // A virtual environment's python is a link out of it, and both sides are needed.
        for folder in [program.parent(), real.parent()].into_iter().flatten() {
            add_installation(folder, &mut needs);
        }
        needs.extend(
            real.ancestors().filter(|folder| folder.ends_with("node_modules")).map(Path::to_owned),
        );
        needs.extend(real.is_file().then_some(real));
    }
    needs
}

fn versioned_settings() -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir("/etc").into_iter().flatten().flatten();
    entries
        .filter(|entry| {
            VERSIONED_IN_ETC
                .iter()
                .any(|name| entry.file_name().as_bytes().starts_with(name.as_bytes()))
        })
        .map(|entry| entry.path())
}

/// Adds a folder of programs, with their libraries.
fn add_installation(folder: &Path, needs: &mut Vec<PathBuf>) {
    let Ok(folder) = folder.canonicalize() else { return };
    let Some(prefix) = folder.parent() else { return };
    match folder.file_name().and_then(OsStr::to_str) {
        Some("bin" | "sbin") => {
            needs.extend(
                BESIDE_BIN.iter().map(|name| prefix.join(name)).filter(|path| !path.is_symlink()),
            );
            needs.push(folder);
        }
        // pyenv, asdf and their kind keep the programs that they stand for next to their shims.
        Some("shims") if ["versions", "installs"].iter().any(|name| prefix.join(name).is_dir()) => {
            needs.push(prefix.to_owned());
        }
        _ => {}
    }
}

/// The program on a script's `#!` line.
fn interpreter(file: &Path) -> Option<PathBuf> {
    let mut head = Vec::new();
    File::open(file).ok()?.take(256).read_to_end(&mut head).ok()?;
    let name =
        head.strip_prefix(b"#!")?.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
    Some(PathBuf::from(OsStr::from_bytes(name)))
}

/// The `server.py` of `python -u server.py`.
fn script(launch: &Launch) -> Option<PathBuf> {
    let operand = launch.args.iter().find(|arg| !arg.as_bytes().starts_with(b"-"))?;
    let real = launch.folder().ok()?.join(operand).canonicalize().ok()?;
    SCRIPT_EXTENSIONS.contains(&real.extension()?.to_str()?).then_some(real)
}
