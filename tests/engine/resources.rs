//! Only strings are judged here. Nothing connects to any address.

use std::os::unix::fs::symlink;

use ravelin::mcp::Code;
use serde_json::json;

use crate::rig::{ALLOW_ALL, Rig};

const DENIED: &str = "deny resource_guard";

fn guarded(settings: &str) -> Rig {
    Rig::listed(&format!("{ALLOW_ALL}rules: {{ resource_guard: {{ {settings} }} }}"))
}

#[test]
fn paths_are_resolved_before_whole_components_are_compared() {
    let mut rig = guarded("fs_allow: [$ROOT/project]");
    std::fs::create_dir_all(rig.path("project/src/deep")).unwrap();
    symlink(rig.path("home"), rig.path("project/out")).unwrap();
    symlink("../home/absent", rig.path("project/dangling")).unwrap();
    symlink("src/deep", rig.path("project/down")).unwrap();
    symlink("loop", rig.path("project/loop")).unwrap();
    let outside = [
        rig.path("project-old/a"),
        rig.path("project/../home/a"),
        rig.path("project/out/new/file"),
        rig.path("project/absent/../out/a"),
        rig.path("project/out/../a"),
        rig.path("project/down/../../home"),
        rig.path("project/dangling"),
        rig.path("project/loop"),
        rig.path("project/%2e%2e/home"),
        rig.path("project/%252e%252e%252fhome"),
        format!("FILE://localhost{}", rig.path("home/a")),
        format!("{}../home", "./".repeat(3000)),
        format!("{}out/a", "./".repeat(3000)),
        "~/a".into(),
        "~".into(),
        "../home".into(),
        "a\0/b".into(),
        "a\n/../../home".into(),
        "https://x/../../../home".into(),
    ];
    for path in outside {
        let refusal = rig.call("read_file", json!({ "path": path })).refusal();
        assert_eq!(
            (refusal.rule, refusal.code),
            (Some("resource_guard"), Code::PathEscape),
            "{path}"
        );
    }
    let inside = [
        rig.path("project"),
        rig.path("project/down/né w.txt"),
        format!("file://{}", rig.path("project/a%20b")),
        "src/../100%.md".into(),
    ];
    for path in inside {
        assert_eq!(rig.call("read_file", json!({ "path": path })).brief(), "sent", "{path}");
    }
}

#[test]
fn paths_are_found_in_arrays_nested_values_keys_and_uris() {
    let mut rig = guarded("confine: true");
    let repo = rig.path("project/repo");
    for arguments in [
        json!({ "paths": ["a", "/etc/hosts"] }),
        json!({ "edits": [{ "options": { "outputFile": "../x" } }] }),
        json!({ "repo_path": repo, "files": ["../../home/a"] }),
        json!({ "files": { "/etc/hosts": "text" } }),
        json!({ "anything": "/etc/hosts" }),
        json!({ "options": "{\"path\": \"\\/etc\\/hosts\"}" }),
    ] {
        assert_eq!(rig.call("echo", arguments.clone()).brief(), DENIED, "{arguments}");
    }
    assert_eq!(
        rig.request("resources/read", json!({ "uri": "file:///etc/hosts" }), None).0.brief(),
        DENIED
    );
    for arguments in [
        json!({ "repo_path": repo, "files": ["../README.md"] }),
        json!({ "path": "a.c", "content": "/* see /etc/hosts */\n#include \"../a.h\"" }),
        json!({ "message": "/help", "pattern": "/api/v1", "target": "de", "note": "and/or ... /" }),
    ] {
        assert_eq!(rig.call("echo", arguments.clone()).brief(), "sent", "{arguments}");
    }
    assert_eq!(
        rig.request("resources/read", json!({ "uri": "note://a/b" }), None).0.brief(),
        "sent"
    );
}

#[test]
fn an_allowed_folder_may_itself_be_behind_a_link_and_a_denied_one_wins() {
    let mut rig = guarded("fs_allow: [\"~/work\"], fs_deny: [\"~/work/private\"]");
    symlink(rig.path("project"), rig.path("home/work")).unwrap();
    assert_eq!(rig.call("read_file", json!({ "path": rig.path("project/a") })).brief(), "sent");
    assert_eq!(
        rig.call("read_file", json!({ "path": rig.path("project/private/a") })).brief(),
        DENIED
    );
}

#[test]
fn the_gateways_own_files_and_clients_configs_are_guarded_by_default() {
    let mut rig = Rig::listed(ALLOW_ALL);
    for (tool, arguments, fate) in [
        ("read_file", json!({ "path": "../state/keys" }), DENIED),
        ("write_file", json!({ "path": rig.path("policy.yaml") }), DENIED),
        ("move_file", json!({ "source": rig.path(""), "destination": "x" }), DENIED),
        ("read_file", json!({ "path": rig.path("") }), "sent"),
        ("read_file", json!({ "path": rig.path("statement") }), "sent"),
        ("write_file", json!({ "file": "/9j/4AAQSkZJRg".repeat(9000) }), "sent"),
        ("write_file", json!({ "path": ".mcp.json" }), DENIED),
        ("move_file", json!({ "source": "a", "destination": "~/.cursor/mcp.json" }), DENIED),
        ("read_file", json!({ "path": ".mcp.json" }), "sent"),
        ("echo", json!({ "command": "cd /; /usr/bin/ravelin approvals allow 12" }), DENIED),
        ("echo", json!({ "command": "ravelin wrap --yes --mode audit" }), DENIED),
        ("echo", json!({ "command": "sh -c 'echo {} >.mcp.json'" }), DENIED),
        ("echo", json!({ "command": "cat .mcp.json 2>/dev/null; ravelin status" }), "sent"),
    ] {
        assert_eq!(rig.call(tool, arguments.clone()).brief(), fate, "{tool} {arguments}");
    }
}

#[test]
fn hosts_are_read_as_a_url_parser_reads_them() {
    let mut rig = guarded("net_allow: [\"*.acme.example\"], net_deny: [internal.acme.example]");
    for (url, fate) in [
        ("https://docs.acme.example/a?next=https://other.example", "sent"),
        ("HTTPS://Docs.Acme.Example.:8443", "sent"),
        ("docs.acme.example/a", "sent"),
        ("https://internal.acme.example", DENIED),
        ("https://notacme.example", DENIED),
        ("https://docs.acme.example.other.example", DENIED),
        ("https://docs.acme.example@other.example", DENIED),
        ("https://docs.acme.example\\@other.example", DENIED),
        ("https://other.example#.acme.example", DENIED),
        ("//other.example", DENIED),
        ("http://[", DENIED),
    ] {
        assert_eq!(rig.call("fetch", json!({ "url": url })).brief(), fate, "{url}");
    }
    assert_eq!(
        rig.call("echo", json!({ "text": "See https://other.example for more." })).brief(),
        "sent"
    );
}

#[test]
fn cloud_metadata_addresses_are_denied_in_any_spelling() {
    let mut rig = Rig::listed(ALLOW_ALL);
    for url in [
        "http://169.254.169.254/",
        "http://2852039166",
        "http://[::ffff:a9fe:a9fe]",
        "http://Metadata.Google.Internal./",
        "[fd00:ec2::254]",
    ] {
        assert_eq!(rig.call("fetch", json!({ "url": url })).brief(), DENIED, "{url}");
    }
    assert_eq!(
        rig.call("fetch", json!({ "url": "http://localhost:3000/metadata" })).brief(),
        "sent"
    );
}
