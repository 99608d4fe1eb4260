//! Wrapping and unwrapping each client's shape of entry.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::document::Document;
use super::*;
use crate::policy::Mode;
use crate::store::Home;

struct Scratch {
    folder: TempDir,
    home: Home,
    file: ConfigFile,
}

fn guard() -> Guard<'static> {
    let program = std::env::current_exe().unwrap().to_str().unwrap().into();
    Guard {
        program,
        policy: "strict".into(),
        policy_given: true,
        mode: None,
        home: "/state".into(),
        can_reach: &|name, _| name == "open",
    }
}

impl Scratch {
    fn new(name: &str, text: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let file = ConfigFile {
            path: folder.path().join(name),
            client: None,
            in_project: false,
            managed: false,
        };
        fs::write(&file.path, text).unwrap();
        Self { home: Home::at(folder.path().join("state")).unwrap(), file, folder }
    }

    fn wrap(&self, guard: &Guard<'_>) -> Plan {
        let plan = guard.plan(&self.file).unwrap();
        Backups(&self.home).wrap(&plan).unwrap();
        plan
    }

    fn unwrap(&self) {
        Backups(&self.home).unwrap(&Backups(&self.home).plan_unwrap(&self.file).unwrap()).unwrap();
    }

    fn text(&self) -> String {
        self.file.read().unwrap()
    }

    fn value(&self) -> Value {
        Document::parse(&self.file.path, &self.text()).unwrap().value()
    }

    fn edit(&self, from: &str, to: &str) {
        assert!(self.text().contains(from));
        fs::write(&self.file.path, self.text().replacen(from, to, 1)).unwrap();
    }
}

const JSON: &str = r#"// note 1
{
  "theme": "dark", /* note 2 */
  "mcpServers": {
    "files": {
      "command": "npx", // note 3
      "args": [
        // note 4
        "-y", "files@1.0.0", // note 5
        "${HOME}/é \"x\"",
      ],
      "env": { "LEVEL": "warn" },
    },
    "-bare": { "command": "serve" },
    "tracker": {
      "type": "sse",
      // note 6
      "url": "https://tracker.example/${TEAM}/mcp",
      "headers": {
        "Authorization": "Bearer ${input:token}", // note 7
      },
    },
  },
  "context_servers": { "old": { "command": { "path": "zed-server", "args": [] } } },
  "projects": { "/work/a.b": { "mcpServers": { "open": { "serverUrl": "https://open.example/mcp" } } } },
}
"#;

const TOML: &str = r#"# note 1
theme = "dark" # note 2

[mcp_servers.files]
command = "npx" # note 3
args = [
  # note 4
  "-y", "files@1.0.0", # note 5
]

[mcp_servers.tracker]
# note 6
url = "https://tracker.example/mcp"
bearer_token_env_var = "TOKEN" # note 7
env_http_headers = { X-User = "LOGIN" }
enabled = true

[mcp_servers.tracker.http_headers]
X-Team = "core"

[mcp_servers]
inline = { command = "serve" }
dotted.url = "http://localhost:9/mcp"
"#;

fn samples() -> impl Iterator<Item = (&'static str, String)> {
    let saved = |text: &str| [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))];
    [("mcp.json", JSON), ("config.toml", TOML)]
        .into_iter()
        .flat_map(move |(name, text)| saved(text).map(|text| (name, text)))
}

#[track_caller]
fn assert_looks_like(text: &str, original: &str) {
    assert!((1..=7).all(|note| text.contains(&format!("note {note}"))), "{text}");
    assert_eq!(text.starts_with('\u{feff}'), original.starts_with('\u{feff}'));
    assert_eq!(
        text.matches("\r\n").count(),
        if original.contains('\r') { text.matches('\n').count() } else { 0 }
    );
}

#[test]
fn wrapping_keeps_each_server_and_the_files_looks_and_is_undone_exactly() {
    for (name, original) in samples() {
        let scratch = Scratch::new(name, &original);
        let before = scratch.file.entries().unwrap();
        assert!(scratch.wrap(&guard()).skipped.is_empty());
        assert_looks_like(&scratch.text(), &original);
        for (before, after) in before.iter().zip(scratch.file.entries().unwrap()) {
            assert_eq!(after.wrapper().unwrap().flag("--name"), Some(&*before.name));
            assert!(after.server() == before.server() && after.url_key().is_none());
            assert_eq!(after.headers(), before.headers());
        }
        assert!(!scratch.wrap(&guard()).changes_file());
        scratch.unwrap();
        assert_eq!(scratch.text(), original);
    }
}

#[test]
fn unwrapping_keeps_later_edits() {
    for (name, original) in samples() {
        let (scratch, expected) = (Scratch::new(name, &original), Scratch::new(name, &original));
        scratch.wrap(&guard());
        for file in [&scratch, &expected] {
            file.edit("dark", "light");
            file.edit("files@1.0.0", "files@2.0.0");
        }
        scratch.unwrap();
        assert_eq!(scratch.value(), expected.value());
        assert_looks_like(&scratch.text(), &original);
    }
}

#[test]
fn wrapping_again_changes_the_settings_and_still_unwraps_exactly() {
    let scratch = Scratch::new("mcp.json", JSON);
    scratch.wrap(&guard());
    scratch.wrap(&Guard { policy: "minimal".into(), mode: Some(Mode::Audit), ..guard() });
    let args = &scratch.value()["mcpServers"]["-bare"]["args"];
    assert_eq!(
        *args,
        json!([
            "stdio",
            "--mode",
            "audit",
            "--name=-bare",
            "--policy",
            "minimal",
            "--home",
            "/state",
            "--",
            "serve"
        ])
    );
    scratch.unwrap();
    assert_eq!(scratch.text(), JSON);
}

#[test]
fn a_server_added_between_two_wraps_survives_unwrapping() {
    let scratch = Scratch::new("mcp.json", r#"{"servers": {"a": {"command": "a"}}}"#);
    scratch.wrap(&guard());
    scratch.edit(r#"{"a""#, r#"{"b": {"command": "b"}, "a""#);
    assert_eq!(scratch.wrap(&guard()).changes.len(), 1);
    scratch.unwrap();
    assert_eq!(scratch.value(), json!({"servers": {"b": {"command": "b"}, "a": {"command": "a"}}}));
}

#[test]
fn entries_that_would_stop_working_are_skipped_with_the_next_step() {
    for (entry, next_step) in [
        (json!({"url": "https://a.example/mcp"}), "ravelin login https://a.example/mcp"),
        (json!({"url": "http://localhost/mcp", "oauth": {}}), "the client holds its login"),
        (json!({"url": "https://a.example/mcp", "headersHelper": "sign"}), "headersHelper"),
        (json!({"type": "ws", "url": "wss://a.example"}), "HTTP address"),
        (json!({"command": "npx -y files"}), "Split it"),
        (json!({"command": "npx", "sandboxEnabled": true}), "sandbox"),
        (json!({"command": "npx", "args": "-y"}), "list of args"),
        (json!({"source": "extension"}), "neither"),
        (json!(null), "neither"),
    ] {
        let plan = Scratch::new("mcp.json", &json!({"mcpServers": {"a": entry}}).to_string())
            .wrap(&guard());
        assert!(
            !plan.changes_file() && plan.skipped[0].reason.contains(next_step),
            "{:?}",
            plan.skipped
        );
    }
}

#[test]
fn a_link_stays_a_link_and_the_mode_is_kept() {
    let mut scratch = Scratch::new("real.json", JSON);
    let real = std::mem::replace(&mut scratch.file.path, scratch.folder.path().join("link.json"));
    std::os::unix::fs::symlink(&real, &scratch.file.path).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    assert!(scratch.wrap(&guard()).changes_file() && scratch.file.path.is_symlink());
    assert_eq!(fs::metadata(real).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn the_hook_joins_other_hooks_once_and_leaves_them_when_it_goes() {
    let theirs = json!({"model": "a", "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "lint"}]}]}});
    let scratch = Scratch::new("settings.json", &format!("{theirs:#}"));
    for changes in [1, 0] {
        let plan = guard().plan_hook(&scratch.file).unwrap();
        assert_eq!(plan.changes.len(), changes);
        Backups(&scratch.home).wrap(&plan).unwrap();
    }
    let handler = &scratch.value()["hooks"]["PreToolUse"][1]["hooks"][0];
    assert!(handler["command"].as_str().unwrap().ends_with("hook --policy strict --home /state"));
    assert_eq!(handler["onFailure"], "block");
    scratch.edit("\"a\"", "\"b\"");
    scratch.unwrap();
    assert_eq!(scratch.value(), json!({"model": "b", "hooks": theirs["hooks"]}));
}

#[test]
fn a_hook_that_runs_without_a_shell_is_not_added_again() {
    let handler = json!({"type": "command", "command": "/my tools/ravelin", "args": ["hook"]});
    let settings = json!({"hooks": {"PreToolUse": [{"hooks": [handler]}]}});
    let scratch = Scratch::new("settings.json", &settings.to_string());
    assert!(guard().plan_hook(&scratch.file).unwrap().changes.is_empty());
}

#[test]
fn settings_made_for_the_hook_go_with_it() {
    let scratch = Scratch::new("settings.json", "");
    fs::remove_file(&scratch.file.path).unwrap();
    Backups(&scratch.home).wrap(&guard().plan_hook(&scratch.file).unwrap()).unwrap();
    assert!(scratch.file.path.exists());
    scratch.unwrap();
    assert!(!scratch.file.path.exists());
}

#[test]
fn variables_are_expanded_as_their_client_would() {
    let mut scratch = Scratch::new("mcp.json", r#"{"servers": {"a": {}}}"#);
    let (places, entry) =
        (Places::new("/work/app".into()).unwrap(), &scratch.file.entries().unwrap()[0]);
    let path = std::env::var("PATH").unwrap();
    let variables = Variables::new(&places, &scratch.file, entry);
    let expanded =
        variables.expand("${workspaceFolder} ${env:PATH} ${RAVELIN_UNSET:-none} $PATH ${");
    assert_eq!(expanded.unwrap(), format!("/work/app {path} none $PATH ${{"));
    assert!(variables.expand("${input:token}").unwrap_err().to_string().contains("${input:token}"));
    scratch.file.client = Some(Client::Gemini);
    assert_eq!(
        Variables::new(&places, &scratch.file, entry).expand("$PATH/$").unwrap(),
        format!("{path}/$")
    );
}
