//! `wrap`, `unwrap`, `doctor` and `completions`, through the binary and on a scratch home.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "test code")]

mod doctor;
mod files;
mod guarded;
#[path = "../support/mod.rs"]
mod support;
#[path = "../registry/terminal.rs"]
mod terminal;

use std::process::Command;

use self::support::{Client, Output, Scratch, Value, json};
use self::terminal::{Terminal, headless};

fn run(scratch: &Scratch, args: &[&str]) -> Output {
    headless(scratch.ravelin(args))
}

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// Writes the project's `.mcp.json`, and gives its path.
fn project(scratch: &Scratch, servers: Value) -> String {
    scratch.write("work/.mcp.json", format!("{:#}\n", json!({ "mcpServers": servers })))
}

/// Starts an entry as a desktop client does: with its own variables and none of the shell's.
fn launch(scratch: &Scratch, file: &str, name: &str) -> Client {
    let entry = &serde_json::from_str::<Value>(&read(file)).unwrap()["mcpServers"][name];
    let mut command = Command::new(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    command.current_dir(scratch.path("work")).env_clear().env("PATH", "/nonexistent");
    command.envs(
        entry["env"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name, value.as_str().unwrap())),
    );
    Client::spawn(&mut command)
}

#[test]
fn every_command_in_the_manual_runs() {
    let scratch = Scratch::new();
    let file = project(&scratch, json!({ "files": scratch.mock("files", json!({})).entry() }));
    let original = read(&file);
    let pages = [include_str!("../../README.md"), include_str!("../../docs/setup.md")];
    let commands = pages.map(terminal::documented).concat();
    assert!(commands.len() > 8);
    for args in commands {
        let mut terminal =
            Terminal::spawn(scratch.ravelin(&args.iter().map(String::as_str).collect::<Vec<_>>()));
        terminal.answer("", &["y"; 5].join("\n"));
        terminal.finish(0);
    }
    assert_eq!(read(&file), original);
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = run(&Scratch::new(), &["completions", shell]).expect(0).stdout;
        assert!(script.contains("approvals") && script.contains("all-clients"), "{shell}");
    }
}
