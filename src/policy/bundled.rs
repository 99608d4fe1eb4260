//! The policies and rule sets that are compiled in.

use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::Deserialize;

use super::capability::Capability;
use super::document::Document;
use super::yaml::Source;
use super::{Diagnostics, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bundled {
    Minimal,
    Default,
    Strict,
}

impl Bundled {
    pub const ALL: [Self; 3] = [Self::Minimal, Self::Default, Self::Strict];

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|bundled| bundled.name() == name)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Minimal => "minimal",
            Self::Default => "default",
            Self::Strict => "strict",
        }
    }

    pub(super) fn source(self) -> Result<Source, Diagnostics> {
        let text = match self {
            Self::Minimal => include_str!("../../policies/minimal.yaml"),
            Self::Default => include_str!("../../policies/default.yaml"),
            Self::Strict => include_str!("../../policies/strict.yaml"),
        };
        Ok(Source::new(&format!("{}{}", Origin::BUNDLED, self.name()), text)?)
    }
}

macro_rules! rule_sets {
    ($($variant:ident $name:literal $launches:tt)*) => {
        /// The entries for one well-known server.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
        pub(super) enum RuleSet {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl RuleSet {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            fn definition(self) -> &'static Definition {
                match self {$(Self::$variant => {
                    static DEFINITION: Definition = Definition {
                        name: $name,
                        launches: &$launches,
                        text: include_str!(concat!("../../policies/servers/", $name, ".yaml")),
                        entries: OnceLock::new(),
                    };
                    &DEFINITION
                })*}
            }
        }
    };
}

rule_sets! {
    Filesystem "filesystem" ["@modelcontextprotocol/server-filesystem", "mcp-server-filesystem", "mcp/filesystem"]
    Git "git" ["mcp-server-git", "mcp_server_git", "mcp/git"]
    Fetch "fetch" ["mcp-server-fetch", "mcp_server_fetch", "mcp/fetch"]
    Memory "memory" ["@modelcontextprotocol/server-memory", "mcp-server-memory", "mcp/memory"]
    SequentialThinking "sequential-thinking" [
        "@modelcontextprotocol/server-sequential-thinking", "mcp-server-sequential-thinking", "mcp/sequentialthinking"
    ]
    Github "github" [
        "ghcr.io/github/github-mcp-server", "github-mcp-server", "@modelcontextprotocol/server-github",
        "mcp-server-github", "mcp/github", "https://api.githubcopilot.com"
    ]
    Playwright "playwright" [
        "@playwright/mcp", "playwright-mcp", "mcp-server-playwright", "mcr.microsoft.com/playwright/mcp",
        "mcp/playwright"
    ]
    Context7 "context7" ["@upstash/context7-mcp", "context7-mcp", "mcp/context7", "https://mcp.context7.com"]
    Supabase "supabase" ["@supabase/mcp-server-supabase", "mcp-server-supabase", "https://mcp.supabase.com"]
}

struct Definition {
    name: &'static str,
    /// Packages, images, programs and origins.
    launches: &'static [&'static str],
    text: &'static str,
    entries: OnceLock<Vec<Arc<Capability>>>,
}

impl RuleSet {
    pub fn launches(self, launch: &str) -> bool {
        self.definition().launches.iter().any(|known| match launch.strip_prefix(known) {
            Some(path) => path.is_empty() || (known.starts_with("https:") && path.starts_with('/')),
            // A script that an interpreter is given by its path.
            None => launch.starts_with(['/', '.']) && launch.rsplit('/').next() == Some(known),
        })
    }

    pub fn text(self) -> &'static str {
        self.definition().text
    }

    pub fn source(self) -> Source {
        Source::unread(&self.file(), self.text())
    }

    /// Parsed when a server first matches, so that loading a policy does not pay for all of them.
    #[expect(clippy::expect_used, reason = "the text is compiled in, and a test parses it")]
    pub fn entries(self) -> &'static [Arc<Capability>] {
        let parse = || Document::read(&Source::new(&self.file(), self.text())?);
        self.definition().entries.get_or_init(|| {
            parse()
                .expect("a bundled rule set is valid")
                .capabilities
                .into_iter()
                .map(Arc::new)
                .collect()
        })
    }

    fn file(self) -> String {
        format!("{}servers/{}", Origin::BUNDLED, self.definition().name)
    }
}

pub(super) fn included(entries: &[Arc<Capability>]) -> impl Iterator<Item = RuleSet> {
    RuleSet::ALL
        .iter()
        .copied()
        .filter(|set| entries.iter().any(|entry| entry.rule_set.contains(set)))
}
