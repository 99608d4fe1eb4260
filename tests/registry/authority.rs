//! Who may loosen what.

use crate::support::{Value, json};
use crate::terminal::headless;
use crate::{Desk, held, words, write};

/// A state in which each command that loosens has something to loosen, and those commands.
fn tightened() -> (Desk, Vec<String>) {
    let desk = Desk::new(json!({}), "");
    let id = held(&write(&mut desk.connect(), "a.txt"));
    for tighten in
        ["tools block --tool echo", "approvals deny --server files --tool get_count", "stop"]
    {
        desk.run(tighten).expect(0);
    }
    let commands = [
        &format!("approvals allow {id}"),
        "approvals allow --server files --tool write_file",
        "approvals revoke --tool get_count",
        "tools approve --tool echo",
        "tools approve --server files",
        "tools forget --server files",
        "resume",
    ];
    (desk, commands.map(String::from).into())
}

fn state(desk: &Desk) -> [Value; 3] {
    ["tools list", "approvals list", "stop --job probe"].map(|line| desk.json(line))
}

#[test]
fn on_a_headless_host_with_no_admin_token_nothing_loosens() {
    let (desk, commands) = tightened();
    let before = state(&desk);
    let listener_token = desk.run("token").expect(0).stdout;
    for line in commands.iter().map(String::as_str).chain(["token --admin"]) {
        assert!(desk.run(line).expect(5).stderr.contains("terminal"), "{line}");
        for token in ["", " ", "guess", listener_token.trim()] {
            let mut command = desk.scratch.ravelin(&words(line));
            command.env("RAVELIN_ADMIN_TOKEN", token);
            headless(command).expect(5);
        }
    }
    assert_eq!(state(&desk), before);
}

#[test]
fn only_a_yes_on_the_terminal_loosens() {
    let (desk, commands) = tightened();
    for line in &commands {
        let before = state(&desk);
        for (typed, code) in [("", 5), ("no", 5), ("Y", 0)] {
            assert_eq!(state(&desk), before, "{line}");
            let mut terminal = desk.terminal(line);
            terminal.answer("[y/N]", typed);
            terminal.finish(code);
        }
        assert_ne!(state(&desk), before, "{line}");
    }
}

#[test]
fn the_admin_token_is_made_on_a_terminal_and_then_works_without_one() {
    let (desk, commands) = tightened();
    let mut terminal = desk.terminal("token --admin");
    terminal.answer("[y/N]", "y");
    let token = terminal.finish(0).split_whitespace().last().unwrap().to_owned();
    for line in &commands {
        let mut command = desk.scratch.ravelin(&words(line));
        command.env("RAVELIN_ADMIN_TOKEN", &token);
        headless(command).expect(0);
    }
    for file in desk.scratch.state_files() {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(&token),
            "{file:?}"
        );
    }
}

#[test]
fn the_listeners_token_stays_the_same() {
    let desk = Desk::new(json!({}), "");
    let token = desk.run("token").expect(0).stdout;
    assert_eq!((token.trim().len(), &desk.json("token")["token"]), (64, &json!(token.trim())));
}
