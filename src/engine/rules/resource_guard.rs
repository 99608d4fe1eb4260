//! `resource_guard`: the folders and hosts that requests may reach, and what they may never touch.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::engine::budget::Overrun;
use crate::engine::case::Case;
use crate::engine::targets::{self, Aim, Target};
use crate::engine::{Action, Finding};
use crate::mcp::Code;
use crate::policy::{Effect, HostPattern, Rule, words};

const RULE: Rule = Rule::ResourceGuard;

/// The ends of the paths of files that say which servers and hooks a client runs.
const CLIENT_CONFIGS: &[&str] = &[
    "/.claude.json",
    "/.claude/settings.json",
    "/.claude/settings.local.json",
    "/.codex/config.toml",
    "/.config/zed/settings.json",
    "/.cursor/mcp.json",
    "/.gemini/settings.json",
    "/.mcp.json",
    "/.vscode/mcp.json",
    "/.zed/settings.json",
    "/User/mcp.json",
    "/claude_desktop_config.json",
    "/gemini-cli/settings.json",
    "/managed-mcp.json",
    "/managed-settings.json",
    "/mcp-config.json",
    "/mcp_config.json",
];
/// Words of a tool's name, or of a command, that take a whole folder with them.
const MOVES: &[&str] = &["copy", "cp", "delete", "move", "mv", "remove", "rename", "rm", "rmdir"];
const EDITS: &[&str] = &["dd", "install", "ln", "tee", "truncate"];

pub(in crate::engine) fn check(
    case: &mut Case<'_>,
    target: &Target<'_>,
    effect: Effect,
) -> Result<(), Overrun> {
    if !case.scope.policy.rules.resource_guard.enabled {
        return Ok(());
    }
    let finding = match &target.aim {
        Aim::Command => targets::administers(target.written).then(|| {
            denial("the command would administer the gateway, which is for a person to do")
        }),
        Aim::Address => check_hosts(case, target.written),
        Aim::Path { places: Ok(places), guesses } => {
            let forbidden = places
                .iter()
                .chain(guesses)
                .find_map(|place| check_forbidden(case, target, place, effect));
            // A command names programs and devices as well as its files, so it cannot be confined.
            let confined = || {
                places
                    .iter()
                    .filter(|_| target.command.is_none())
                    .find_map(|place| check_confined(case, place))
            };
            forbidden.or_else(confined).map(|finding| finding.code(Code::PathEscape))
        }
        Aim::Path { places: Err(_), .. } if target.command.is_some() => None,
        Aim::Path { places: Err(cause), .. } => {
            Some(Finding { undecidable: true, ..denial(cause.to_string()).code(Code::PathEscape) })
        }
    };
    match finding {
        Some(finding) if finding.evidence.is_empty() => {
            case.report_at(target.node, finding.evidence(target.written))
        }
        Some(finding) => case.report_at(target.node, finding),
        None => Ok(()),
    }
}

fn denial(why: impl Into<std::borrow::Cow<'static, str>>) -> Finding {
    Finding::new(RULE, Action::Deny, why).code(Code::PermissionDenied)
}

fn check_hosts(case: &Case<'_>, address: &str) -> Option<Finding> {
    let settings = &case.scope.policy.rules.resource_guard;
    let lists = |list: &[HostPattern], host: &str| list.iter().any(|pattern| pattern.matches(host));
    let off_list = || {
        denial("the host is not among those that the policy allows")
            .origin(case.setting(RULE, "net_allow"))
    };
    let hosts = targets::hosts(address);
    if hosts.is_empty() && !settings.net_allow.is_empty() {
        return Some(off_list());
    }
    hosts.iter().find_map(|host| {
        let is_named = || settings.net_allow.iter().any(|pattern| pattern.to_string() == *host);
        if lists(&settings.net_deny, host) {
            Some(denial("the policy denies the host").origin(case.setting(RULE, "net_deny")))
        } else if targets::is_cloud_metadata(host) && !is_named() {
            Some(denial("the host is a cloud's metadata service, which hands out credentials"))
        } else {
            (!settings.net_allow.is_empty() && !lists(&settings.net_allow, host)).then(off_list)
        }
    })
}

fn check_forbidden(
    case: &Case<'_>,
    target: &Target<'_>,
    place: &Path,
    effect: Effect,
) -> Option<Finding> {
    let guarded = case.guarded();
    let does = |verbs: &[&str]| {
        words(target.command.or(case.tool).unwrap_or_default())
            .any(|word| verbs.contains(&word.as_str()))
    };
    let writes = || match target.command {
        Some(command) => {
            redirects_to(command, target.written)
                || command.contains(" -i")
                || does(MOVES)
                || does(EDITS)
        }
        // The searches that agents have built in are named after programs, which says nothing of an effect.
        None => effect != Effect::Read && !matches!(case.tool, Some("Grep" | "Glob" | "LS")),
    };
    // `cp FILE .` names a folder that holds the policy, and takes nothing from it.
    let carries_off =
        |kept: &Path| is_within(kept, place) && target.command.is_none() && does(MOVES);
    let finding = if guarded.own.iter().any(|own| is_within(place, own) || carries_off(own)) {
        denial("the path leads to the gateway's own state or policy")
    } else if guarded.denied.iter().any(|denied| is_within(place, denied) || carries_off(denied)) {
        denial("the path is inside a folder that the policy denies")
            .origin(case.setting(RULE, "fs_deny"))
    } else if (is_client_config(place) || is_client_config(Path::new(target.written))) && writes() {
        denial("it would change a client's MCP config")
    } else {
        return None;
    };
    Some(finding.evidence(&place.to_string_lossy()))
}

fn check_confined(case: &Case<'_>, place: &Path) -> Option<Finding> {
    let settings = &case.scope.policy.rules.resource_guard;
    let roots = if settings.confine { case.scope.roots } else { &[] };
    let is_allowed =
        settings.fs_allow.iter().chain(roots).any(|folder| case.locator().is_inside(place, folder));
    if is_allowed || (settings.fs_allow.is_empty() && !settings.confine) {
        return None;
    }
    let origin =
        case.setting(RULE, if settings.fs_allow.is_empty() { "confine" } else { "fs_allow" });
    Some(
        denial("the path is outside the allowed folders")
            .origin(origin)
            .evidence(&place.to_string_lossy()),
    )
}

/// By whole components, and whatever their case, which some file systems ignore.
fn is_within(place: &Path, folder: &Path) -> bool {
    let (place, folder) = (place.as_os_str().as_bytes(), folder.as_os_str().as_bytes());
    let folder = folder.strip_suffix(b"/").unwrap_or(folder);
    place.split_at_checked(folder.len()).is_some_and(|(start, rest)| {
        start.eq_ignore_ascii_case(folder) && matches!(rest, [] | [b'/', ..])
    })
}

fn is_client_config(place: &Path) -> bool {
    let place = place.as_os_str().as_bytes();
    let ends_with = |end: &&str| {
        place
            .rchunks(end.len())
            .next()
            .is_some_and(|last| last.eq_ignore_ascii_case(end.as_bytes()))
    };
    CLIENT_CONFIGS.iter().any(ends_with)
}

fn redirects_to(command: &str, file: &str) -> bool {
    command
        .split('>')
        .skip(1)
        .any(|after| after.trim_start_matches([' ', '"', '\'', '|']).starts_with(file))
}
