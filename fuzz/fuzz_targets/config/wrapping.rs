//! Putting the gateway into a client's config, and taking it out again, changes no server.

use std::fs;
use std::sync::LazyLock;

use ravelin::clients::{Backups, ConfigFile, Entry, Guard};
use ravelin::store::Home;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("a scratch folder"));

pub fn check(text: &str) {
    if !text.contains("command") && !text.contains("rl") {
        return;
    }
    let name = if text.contains("mcp_servers") { "config.toml" } else { "mcp.json" };
    let path = FOLDER.path().join(name);
    fs::write(&path, text).expect("a scratch file");
    let file = ConfigFile { path, client: None, in_project: false, managed: false };
    let Ok(before) = file.entries() else { return };
    let guard = Guard {
        program: "/opt/ravelin".into(),
        policy: "strict".into(),
        policy_given: false,
        mode: None,
        home: "/state".into(),
        can_reach: &|_, _| true,
    };
    let Some(plan) = guard.plan(&file).ok().filter(|plan| plan.changes_file()) else { return };
    let state = TempDir::new_in(FOLDER.path()).expect("a scratch folder");
    let home = Home::at(state.path().join("state")).expect("a state folder");
    let backups = Backups(&home);
    backups.wrap(&plan).expect("a scratch file");
    assert_same(&file, &before, "wrapping");

    // An edit since the wrapping rules out the backup, so each entry has to be undone.
    fs::write(&file.path, file.read().expect("a scratch file") + "\n").expect("a scratch file");
    backups.unwrap(&backups.plan_unwrap(&file).expect("it cannot be unwrapped")).expect("a file");
    assert_same(&file, &before, "unwrapping");
}

fn assert_same(file: &ConfigFile, before: &[Entry], step: &str) {
    let servers = |entries: &[Entry]| -> Vec<_> {
        entries.iter().map(|entry| (entry.name.clone(), entry.server())).collect()
    };
    let after = file.entries().expect("it can no longer be read");
    assert!(servers(&after) == servers(before), "{step} changed a server: {:?}", file.read());
}
