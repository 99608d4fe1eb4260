//! The words of a shell command that may name a file or a host.
//!
//! This reads a command as a person would. It is no shell, and one that builds a path at run time
//! gets past it.

use super::role::Role;
use crate::engine::budget::Overrun;

/// Flags whose value is a message for people.
const MESSAGE_FLAGS: &[&str] = &["--body", "--message", "--title", "-am", "-m"];

/// The gateway's own commands that loosen something, or give out a token.
const LOOSENING: &[&[&str]] = &[
    &["approvals", "allow"],
    &["approvals", "revoke"],
    &["approvals", "watch"],
    &["tools", "approve"],
    &["tools", "forget"],
    &["resume"],
    &["token"],
    &["unwrap"],
    &["wrap"],
];
const OWN_VARIABLES: &[&str] = &[
    "$RAVELIN_HOME",
    "${RAVELIN_HOME",
    "RAVELIN_ADMIN_TOKEN=",
    "$RAVELIN_ADMIN_TOKEN",
    "${RAVELIN_ADMIN",
];
/// Programs that only look their operands up.
const QUOTERS: &[&str] = &["grep", "rg", "man"];

/// Programs that use a credential file without showing or sending it, and the options that name
/// the file. Where there are none, any operand does.
const USERS: &[(&[&str], &[&str])] = &[
    (&["scp", "sftp", "ssh", "ssh-copy-id"], &["-i", "IdentityFile"]),
    (&["ssh-keygen"], &["-f"]),
    (&["helm", "kubectl"], &["--kubeconfig"]),
    (&["chmod", "ls", "mkdir", "ssh-add"], &[]),
];

/// Whether a command would change what the gateway allows.
pub(in crate::engine) fn administers(command: &str) -> bool {
    let unquoted = unquoted(command);
    let is_gateway = |word: &&str| word.rsplit('/').next() == Some("ravelin");
    let loosens = |simple: &str| {
        let operands: Vec<_> = simple
            .split_whitespace()
            .skip_while(|word| !is_gateway(word))
            .skip(1)
            .take(2)
            .collect();
        let quotes =
            simple.split_whitespace().next().is_some_and(|program| QUOTERS.contains(&program));
        !quotes && LOOSENING.iter().any(|words| operands.starts_with(words))
    };
    OWN_VARIABLES.iter().any(|variable| unquoted.contains(variable))
        || unquoted.split([';', '|', '&', '(', ')', '`', '\n']).any(loosens)
}

/// Whether, wherever a command names `file`, it is for a program that does not give its content away.
pub(in crate::engine) fn only_uses(command: &str, file: &str) -> bool {
    let unquoted = unquoted(command);
    // What a substitution or a pipe makes of a listed name cannot be told.
    let (passes_names, has_pipe) =
        (["$(", "`", "$_"].iter().any(|sign| unquoted.contains(sign)), unquoted.contains('|'));
    let simple_commands = unquoted.split([';', '|', '&', '\n']);
    let mut mentions =
        simple_commands.flat_map(|simple| uses_in(simple, file, has_pipe)).peekable();
    !passes_names && mentions.peek().is_some() && mentions.all(|is_use| is_use)
}

/// For each word of a simple command that names `file`, whether it is for one of the [`USERS`].
fn uses_in(simple: &str, file: &str, has_pipe: bool) -> impl Iterator<Item = bool> {
    let (mut program, mut previous) = ("", "");
    // After `--` nothing is an option, and `kubectl config` prints the file.
    let has_options = !simple.split_whitespace().any(|word| matches!(word, "--" | "config"));
    simple.split_whitespace().filter_map(move |word| {
        let option = word.split_once('=').map_or(previous, |(name, _)| name);
        let is_use = |&(programs, options): &(&[&str], &[&str])| {
            let takes_it = if options.is_empty() {
                !has_pipe
            } else {
                has_options && options.contains(&option)
            };
            programs.contains(&program) && takes_it
        };
        let mention = word.split(['<', '>', '(', ')', ',']).any(|part| operand(part) == file);
        let mention = mention.then(|| operand(word) == file && USERS.iter().any(is_use));
        // git and rsync are given the `ssh` that they are to run.
        let is_transport = matches!(
            (program, option, operand(word)),
            ("", "GIT_SSH_COMMAND", "ssh")
                | ("git", "core.sshCommand", "ssh")
                | ("rsync", "-e" | "--rsh", "ssh")
        );
        if is_transport || (matches!(program, "" | "sudo") && !word.contains('=')) {
            program = operand(word).trim_start_matches("/usr/bin/").trim_start_matches("/bin/");
        }
        // What follows a redirection is not the program's.
        program = if word.contains(['<', '>']) { "<" } else { program };
        previous = word;
        mention
    })
}

fn unquoted(command: &str) -> String {
    without_documents(command).replace(['"', '\'', '\\'], "")
}

pub(super) fn each_operand(
    command: &str,
    visit: &mut dyn FnMut(&str, Role) -> Result<(), Overrun>,
) -> Result<(), Overrun> {
    let command = without_documents(command);
    let words = shlex::split(&command).unwrap_or_else(|| vec![command.replace(['"', '\''], " ")]);
    let previous = std::iter::once("").chain(words.iter().map(String::as_str));
    for (word, _) in
        words.iter().zip(previous).filter(|(word, previous)| !is_only_mentioned(word, previous))
    {
        // A quoted word may be a script of its own, as after `sh -c`, or one path with spaces in it.
        let parts = word.split(|c: char| c.is_whitespace() || ";|&<>()`,\"'".contains(c));
        let whole = Some(word.as_str())
            .filter(|word| word.starts_with(['/', '~', '$']) && word.contains(' '));
        for operand in parts.chain(whole).map(operand).filter(|operand| !operand.is_empty()) {
            let is_address = operand.starts_with(|c: char| c.is_ascii_digit())
                && operand.matches('.').count() >= 3;
            visit(operand, if is_address { Role::Address } else { Role::MaybePath })?;
        }
    }
    Ok(())
}

/// The command less the bodies of the here-documents that only `cat` reads, which are text.
fn without_documents(command: &str) -> String {
    let mut kept = String::with_capacity(command.len());
    let mut lines = command.lines();
    while let Some(line) = lines.next() {
        kept.extend([line, "\n"]);
        let opening = line
            .split_once("<<")
            .filter(|(before, after)| before.contains("cat ") && !after.contains('|'));
        let end = opening.and_then(|(_, after)| after.split(['\'', '"']).nth(1));
        if end.is_some() {
            lines.find(|line| Some(line.trim()) == end);
        }
    }
    kept
}

fn is_only_mentioned(word: &str, previous: &str) -> bool {
    let excludes = |flag: &str| flag.starts_with("--exclude") || flag.starts_with("--ignore");
    let is_named = excludes(word)
        || (excludes(previous) && !previous.contains('='))
        || MESSAGE_FLAGS.contains(&previous)
        || (matches!(previous, "echo" | "jq" | "-name" | "check-ignore") && !word.contains('/'));
    is_named && !word.contains(['`', ';', '|', '&']) && !word.contains("$(")
}

/// The file in `--key=FILE`, `NAME=FILE` and curl's `@FILE`.
fn operand(word: &str) -> &str {
    let value = word
        .split_once('=')
        .filter(|(name, _)| !name.contains(['/', ':']))
        .map_or(word, |(_, value)| value);
    value.trim_start_matches('@')
}
