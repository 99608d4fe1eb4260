//! Which files `wrap` and `unwrap` change, and when.

use std::path::Path;

use crate::support::{Scratch, json};
use crate::terminal::Terminal;
use crate::{project, read, run};

const APPLICATIONS: &str =
    if cfg!(target_os = "macos") { "home/Library/Application Support" } else { "home/.config" };

/// A file of each client as people save them, with the client's name.
fn every_clients_file() -> Vec<(&'static str, String, String)> {
    let json = |list: &str| {
        format!(
            "\u{feff}// mine\r\n{{\r\n\t\"{list}\": {{\r\n\t\t\"é\": {{ \"command\": \"missing\", \"args\": [\"${{X}}\",], }}, // too\r\n\t}},\r\n}}"
        )
    };
    let toml = "\u{feff}# mine\r\n[mcp_servers.\"é\"]\r\ncommand = 'missing' # too\r\nargs = ['${X}',]\r\n";
    let files = [
        ("claude-code", "home/.claude.json", json("mcpServers")),
        ("claude-code", "work/.mcp.json", json("mcpServers")),
        (
            "claude-desktop",
            &format!("{APPLICATIONS}/Claude/claude_desktop_config.json"),
            json("mcpServers"),
        ),
        ("codex", "home/.codex/config.toml", toml.into()),
        ("codex", "work/.codex/config.toml", toml.into()),
        ("copilot", "home/.copilot/mcp-config.json", json("mcpServers")),
        ("cursor", "home/.cursor/mcp.json", json("mcpServers")),
        ("cursor", "work/.cursor/mcp.json", json("mcpServers")),
        ("gemini", "home/.gemini/settings.json", json("mcpServers")),
        ("gemini", "work/.gemini/settings.json", json("mcpServers")),
        ("vscode", &format!("{APPLICATIONS}/Code/User/mcp.json"), json("servers")),
        ("vscode", "work/.vscode/mcp.json", json("servers")),
        ("windsurf", "home/.codeium/windsurf/mcp_config.json", json("mcpServers")),
        ("windsurf", "home/.codeium/mcp_config.json", json("mcpServers")),
        ("zed", "home/.config/zed/settings.json", json("context_servers")),
        ("zed", "work/.zed/settings.json", json("context_servers")),
    ];
    files.map(|(client, path, text)| (client, path.to_owned(), text)).into()
}

#[test]
fn every_clients_files_are_found_wrapped_once_and_restored_exactly() {
    let (scratch, files) = (Scratch::new(), every_clients_file());
    let paths: Vec<_> = files.iter().map(|(_, path, text)| scratch.write(path, text)).collect();
    let report = run(&scratch, &["wrap", "--yes", "--format", "json"]).expect(0).json();
    let wrapped: Vec<_> = paths.iter().map(|path| read(path)).collect();
    for ((path, (client, ..)), text) in paths.iter().zip(&files).zip(&wrapped) {
        let listed =
            report["files"].as_array().unwrap().iter().find(|file| file["path"] == **path).unwrap();
        assert_eq!(
            (&listed["client"], &listed["changes"][0]["name"]),
            (&json!(client), &json!("é"))
        );
        assert!(
            ["\u{feff}", "mine\r\n", "too\r\n", "${X}", "stdio", "--policy", client]
                .iter()
                .all(|kept| text.contains(kept)),
            "{text}"
        );
    }
    assert!(
        run(&scratch, &["wrap", "--yes"])
            .expect(0)
            .stdout
            .contains("é is skipped: it is wrapped already")
    );
    assert_eq!(paths.iter().map(|path| read(path)).collect::<Vec<_>>(), wrapped);
    run(&scratch, &["unwrap", "--yes", "--client", "zed"]).expect(0);
    for (path, (client, _, text)) in paths.iter().zip(&files) {
        assert_eq!(read(path) == *text, *client == "zed", "{path}");
    }
    run(&scratch, &["unwrap", "--yes"]).expect(0);
    paths.iter().zip(&files).for_each(|(path, (.., text))| assert_eq!(read(path), *text));
}

#[test]
fn nothing_is_written_without_consent() {
    let scratch = Scratch::new();
    let file = project(&scratch, json!({ "a": { "command": "serve" } }));
    let original = read(&file);
    assert!(run(&scratch, &["wrap", "--dry-run"]).expect(0).stdout.contains("- serve\n    + /"));
    assert!(run(&scratch, &["wrap"]).expect(5).stderr.contains("--yes"));
    let mut terminal = Terminal::spawn(scratch.ravelin(&["wrap"]));
    terminal.answer("[y/N]", "");
    terminal.finish(5);
    assert!(read(&file) == original && scratch.state_files().is_empty());
}

#[test]
fn what_a_client_saves_while_the_question_is_open_is_kept() {
    let scratch = Scratch::new();
    let file = scratch.write(
        "home/.cursor/mcp.json",
        r#"{"mcpServers": {"a": {"command": "serve"}}, "starts": 1}"#,
    );
    let mut terminal = Terminal::spawn(scratch.ravelin(&["wrap"]));
    terminal.wait_for("[y/N]");
    std::fs::write(&file, read(&file).replace(": 1", ": 2")).unwrap();
    terminal.answer("", "y\nn");
    terminal.finish(0);
    assert!(read(&file).contains("stdio") && read(&file).contains("\"starts\": 2"));
}

#[test]
fn the_policy_is_made_once_and_one_that_is_given_must_load() {
    let scratch = Scratch::new();
    let file = project(&scratch, json!({ "a": { "command": "serve" } }));
    scratch.write("work/own.yaml", "rulez: {}");
    assert!(
        run(&scratch, &["wrap", "--yes", "--policy", "own.yaml"])
            .expect(2)
            .stderr
            .contains("rulez")
    );
    assert!(!read(&file).contains("stdio"));

    let mut in_own_home = scratch.ravelin(&["wrap", "--yes"]);
    in_own_home.env_remove("RAVELIN_HOME");
    crate::headless(in_own_home).expect(0);
    let policy = scratch.path("home/.config/ravelin/policy.yaml");
    assert!(read(&file).contains(&policy) && read(&policy).contains("extends: default"));
    // Its examples are valid once they are uncommented.
    let examples = read(&policy)
        .replace("# capabilities", "capabilities")
        .replace("# rules", "rules")
        .replace("#   ", "  ");
    run(&scratch, &["lint", &scratch.write("work/own.yaml", examples)]).expect(0);

    run(&scratch, &["wrap", "--yes", "--policy", "own.yaml", "--mode", "audit"]).expect(0);
    assert!(
        read(&file).contains(&scratch.path("work/own.yaml"))
            && read(&file).contains("audit")
            && !read(&file).contains(&policy)
    );
}

#[test]
fn a_broken_file_is_named_and_holds_up_no_other() {
    let scratch = Scratch::new();
    let good = project(&scratch, json!({ "a": { "command": "serve" } }));
    scratch.write("home/.cursor/mcp.json", "{\n\"mcpServers\": {\n");
    scratch.write("home/.codex/config.toml", "a = 1\ntoken = hunter2-hunter2\n");
    scratch.write("home/.gemini/settings.json", b"\xff\xfe{\0}\0");
    scratch.write("home/.claude.json", "");
    let errors = run(&scratch, &["wrap", "--yes"]).expect(2).stderr;
    assert!(
        ["mcp.json is not valid JSON", "on line 2", "Save it as UTF-8"]
            .iter()
            .all(|cause| errors.contains(cause)),
        "{errors}"
    );
    assert!(
        read(&good).contains("stdio")
            && !errors.contains("hunter2")
            && !errors.contains(".claude.json")
    );
    assert!(
        run(&scratch, &["wrap", "--yes", "absent.json"]).expect(2).stderr.contains("absent.json")
    );
}

#[test]
fn no_secret_is_shown_and_a_named_file_is_found_again() {
    let scratch = Scratch::new();
    let servers = json!({ "mcpServers": {
        "a": { "command": "serve", "args": ["--api-key", "Zk3Lq8-s3cret-Vw1", "--token=s3cret", "postgres://ann:s3cret@db/app"], "env": { "X": "s3cret" } },
        "b": { "url": "https://b.example/mcp?api_key=s3cret", "headers": { "X-Team": "s3cret" } },
    } });
    let file = scratch.write("some folder/servers.json", servers.to_string());
    let shown = [
        run(&scratch, &["wrap", "--yes", &file]).expect(0),
        run(&scratch, &["doctor"]),
        run(&scratch, &["unwrap", "--yes"]).expect(0),
    ];
    shown.iter().for_each(|output| {
        assert!(output.stdout.contains(&file) && !output.stdout.contains("s3cret"), "{output:?}")
    });
    assert_eq!(read(&file), servers.to_string());
}

#[test]
fn the_hook_is_added_on_request_and_taken_out_with_the_rest() {
    let scratch = Scratch::new();
    let settings = scratch.path("home/.claude/settings.json");
    run(&scratch, &["wrap", "--yes"]).expect(0);
    assert!(!Path::new(&settings).exists());
    run(&scratch, &["wrap", "--yes", "--hook"]).expect(0);
    let hooks: crate::Value = serde_json::from_str(&read(&settings)).unwrap();
    let mut shell = std::process::Command::new("/bin/sh");
    shell
        .args(["-c", hooks["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap()])
        .env_clear()
        .env("HOME", scratch.path("home"));
    let call = json!({ "session_id": "s", "cwd": scratch.path("work"), "tool_name": "Read", "tool_input": { "file_path": "~/.ssh/id_rsa" } });
    assert!(crate::Output::of(&mut shell, &call.to_string()).stdout.contains("\"deny\""));
    run(&scratch, &["unwrap", "--yes"]).expect(0);
    assert!(!Path::new(&settings).exists());
}
