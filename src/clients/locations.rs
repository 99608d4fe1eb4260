//! Where each client keeps its list of servers.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde::Serialize;

use super::{ClientError, ConfigFile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Copilot,
    Cursor,
    Gemini,
    Vscode,
    Windsurf,
    Zed,
}

/// The folders that clients' files are found from.
#[derive(Clone, Debug)]
pub struct Places {
    pub home: PathBuf,
    pub project: PathBuf,
    /// `~/.config`, on every platform.
    pub config: PathBuf,
    /// Where desktop applications keep their settings.
    applications: PathBuf,
}

impl Places {
    pub fn new(project: PathBuf) -> Result<Self, ClientError> {
        let base = etcetera::choose_base_strategy().map_err(|_| ClientError::NoHome)?;
        let (home, config) = (base.home_dir().to_owned(), base.config_dir());
        let applications = if cfg!(target_os = "macos") {
            home.join("Library/Application Support")
        } else {
            config.clone()
        };
        Ok(Self { home, project, config, applications })
    }

    /// The known files that exist, each once.
    pub fn discover(&self) -> Vec<ConfigFile> {
        let mut seen = HashSet::new();
        self.known()
            .into_iter()
            .filter(|file| fs::canonicalize(&file.path).is_ok_and(|real| seen.insert(real)))
            .collect()
    }

    /// A file that the user named, taken for a client's own if it lies where that client's would.
    pub fn named(&self, path: &Path) -> ConfigFile {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let known = self.known().into_iter().find(|file| file.path == path);
        let in_project = PROJECT_FILES.iter().find(|(_, ending)| path.ends_with(ending));
        let client =
            known.as_ref().and_then(|file| file.client).or(in_project.map(|&(client, _)| client));
        ConfigFile {
            client,
            in_project: known.map_or(in_project.is_some(), |file| file.in_project),
            managed: false,
            path,
        }
    }

    /// Where Claude Code's hooks are set.
    pub fn claude_settings(&self) -> ConfigFile {
        self.user_file(
            Client::ClaudeCode,
            self.folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"),
        )
    }

    fn known(&self) -> Vec<ConfigFile> {
        let user = [
            (Client::ClaudeCode, self.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json")),
            (Client::ClaudeDesktop, self.applications.join("Claude/claude_desktop_config.json")),
            (Client::Codex, self.folder("CODEX_HOME", ".codex").join("config.toml")),
            (Client::Copilot, self.folder("COPILOT_HOME", ".copilot").join("mcp-config.json")),
            (Client::Cursor, self.home.join(".cursor/mcp.json")),
            (Client::Gemini, self.home.join(".gemini/settings.json")),
            (Client::Vscode, self.applications.join("Code/User/mcp.json")),
            (Client::Vscode, self.applications.join("Code - Insiders/User/mcp.json")),
            (Client::Windsurf, self.home.join(".codeium/windsurf/mcp_config.json")),
            (Client::Windsurf, self.home.join(".codeium/mcp_config.json")),
            (Client::Zed, self.config.join("zed/settings.json")),
        ]
        .map(|(client, path)| self.user_file(client, path));
        let project = PROJECT_FILES.map(|(client, path)| ConfigFile {
            in_project: true,
            ..self.user_file(client, self.project.join(path))
        });
        let managed = MANAGED_FILES.map(|(client, path)| ConfigFile {
            managed: true,
            ..self.user_file(client, path.into())
        });
        user.into_iter().chain(project).chain(managed).collect()
    }

    fn user_file(&self, client: Client, path: PathBuf) -> ConfigFile {
        ConfigFile {
            path: self.project.join(path),
            client: Some(client),
            in_project: false,
            managed: false,
        }
    }

    fn folder(&self, variable: &str, default: &str) -> PathBuf {
        std::env::var_os(variable)
            .filter(|path| !path.is_empty())
            .map_or_else(|| self.home.join(default), PathBuf::from)
    }
}

/// `.mcp.json` also serves VS Code and Copilot.
const PROJECT_FILES: [(Client, &str); 6] = [
    (Client::ClaudeCode, ".mcp.json"),
    (Client::Codex, ".codex/config.toml"),
    (Client::Cursor, ".cursor/mcp.json"),
    (Client::Gemini, ".gemini/settings.json"),
    (Client::Vscode, ".vscode/mcp.json"),
    (Client::Zed, ".zed/settings.json"),
];
const MANAGED_FILES: [(Client, &str); 3] = [
    (Client::ClaudeCode, "/etc/claude-code/managed-mcp.json"),
    (Client::ClaudeCode, "/Library/Application Support/ClaudeCode/managed-mcp.json"),
    (Client::Gemini, "/etc/gemini-cli/settings.json"),
];
