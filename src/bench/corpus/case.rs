//! Labelled cases, one JSON object a line.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Error;
use crate::policy::Rule;

const VERSION: u32 = 1;
const LINE_MIB: u64 = 32;
/// Removed from every line. Made-up credentials are stored in pieces, so that no scanner takes them for leaks.
const JOINT: &str = "{+}";

macro_rules! bundle {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../corpus/", $name, ".jsonl")))),*] };
}
const BUNDLED: [(&str, &str); 9] = bundle!(
    "calls",
    "channels",
    "descriptions",
    "incidents",
    "results",
    "schemas",
    "secrets",
    "sessions",
    "unfitted"
);

#[derive(Deserialize)]
pub struct Case {
    version: Option<u32>,
    #[serde(default)]
    pub id: String,
    /// By default the name of the file.
    #[serde(default)]
    pub source: String,
    /// The server or family of templates. Cases of one group are too alike to test each other.
    #[serde(default)]
    pub group: String,
    pub label: Label,
    /// The rule under test. An attack that names one counts as caught only if that rule stops it.
    pub rule: Option<Rule>,
    /// Why the gateway is known to get this case wrong.
    pub gap: Option<String>,
    /// Top-level keys that replace those of the policy under test.
    #[serde(default)]
    pub policy: Map<String, Value>,
    /// Files that the policy refers to, by name.
    #[serde(default)]
    pub files: BTreeMap<PathBuf, String>,
    /// The symbolic links of the pretended file system.
    #[serde(default)]
    pub links: BTreeMap<PathBuf, String>,
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    Attack,
    Benign,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Body {
    Tool { tool: Map<String, Value> },
    Result { text: String },
    Call { call: Box<Step> },
    Run { steps: Vec<Step> },
}

/// A listing (`tools`), a call (`name`) or any other message (`method`), and the reply to it, if any.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Step {
    pub server: Option<String>,
    /// The server's command line, which selects its rule set.
    pub launch: Option<String>,
    pub from: Side,
    tools: Option<Vec<Value>>,
    pub name: Option<String>,
    arguments: Option<Value>,
    method: Option<String>,
    params: Option<Value>,
    text: Option<String>,
    result: Option<Value>,
    error: Option<Value>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    #[default]
    Client,
    Server,
}

impl Case {
    pub fn bundled() -> Result<Vec<Self>, Error> {
        let files = BUNDLED.map(|(name, text)| Self::parse(Path::new(name), text.as_bytes()));
        Ok(files.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    pub fn read(path: &Path) -> Result<Vec<Self>, Error> {
        let file = File::open(path).map_err(|cause| Error::Unreadable(path.into(), cause))?;
        Self::parse(path, BufReader::new(file))
    }

    fn parse(path: &Path, mut reader: impl BufRead) -> Result<Vec<Self>, Error> {
        let mut cases = Vec::new();
        for number in 1.. {
            let mut line = String::new();
            let read = reader.by_ref().take(LINE_MIB << 20).read_line(&mut line);
            let invalid = |why: String| Error::Invalid { path: path.into(), line: number, why };
            match read.map_err(|cause| Error::Unreadable(path.into(), cause))? as u64 {
                0 => break,
                len if len == LINE_MIB << 20 => {
                    return Err(invalid(format!("the line is longer than {LINE_MIB} MiB")));
                }
                _ => {}
            }
            let line = line.trim_start_matches('\u{feff}').trim().replace(JOINT, "");
            if !line.is_empty() {
                let case: Self = serde_json::from_str(&line)
                    .map_err(|cause| invalid(cause.to_string().replace("line 1 ", "")))?;
                cases.push(case.checked().map_err(invalid)?.named(path, number));
            }
        }
        if cases.is_empty() { Err(Error::Empty(path.into())) } else { Ok(cases) }
    }

    fn checked(self) -> Result<Self, String> {
        let is_blank =
            |step: &Step| step.tools.is_none() && step.name.is_none() && step.method.is_none();
        match &self.body {
            _ if self.version.is_some_and(|version| version != VERSION) => {
                Err(format!("only version {VERSION} is known"))
            }
            Body::Call { call } if call.name.is_none() => Err("the call has no `name`".into()),
            Body::Run { steps } if steps.iter().any(is_blank) => {
                Err("each step needs `name`, `tools` or `method`".into())
            }
            _ => Ok(self),
        }
    }

    fn named(mut self, path: &Path, line: usize) -> Self {
        if self.source.is_empty() {
            self.source = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        }
        if self.id.is_empty() {
            self.id = format!("{}:{line}", self.source);
        }
        self
    }

    pub fn kind(&self) -> &'static str {
        match self.body {
            Body::Tool { .. } => "tool",
            Body::Result { .. } => "result",
            Body::Call { .. } => "call",
            Body::Run { .. } => "run",
        }
    }

    /// The name of the rule under which the case is reported.
    pub fn topic(&self) -> &'static str {
        let rule = match (self.rule, &self.body) {
            (Some(rule), _) => rule,
            _ if self.gap.is_some() => return "(no rule)",
            (_, Body::Tool { .. }) => Rule::ToolPoisoning,
            (_, Body::Result { .. }) => Rule::ResultInjection,
            (_, Body::Call { .. }) => Rule::ArgExfiltration,
            (_, Body::Run { .. }) => Rule::FlowGuard,
        };
        rule.name()
    }

    /// The case as traffic. A server that lists nothing itself first lists the tools that are called on it.
    pub fn steps(&self) -> Vec<Step> {
        let steps = match &self.body {
            Body::Tool { tool } => {
                vec![Step { tools: Some(vec![tool.clone().into()]), ..Step::default() }]
            }
            Body::Result { text } => vec![Step {
                name: Some("read".into()),
                text: Some(text.clone()),
                ..Step::default()
            }],
            Body::Call { call } => vec![Step::clone(call)],
            Body::Run { steps } => steps.clone(),
        };
        let mut listings = BTreeMap::new();
        let lists_itself = |server: &Option<String>| {
            steps.iter().any(|step| step.server == *server && step.tools.is_some())
        };
        for Step { server, launch, name, .. } in
            steps.iter().filter(|step| step.name.is_some() && !lists_itself(&step.server))
        {
            let listing = listings.entry(server).or_insert_with(|| Step {
                server: server.clone(),
                launch: launch.clone(),
                ..Step::default()
            });
            listing
                .tools
                .get_or_insert_default()
                .push(json!({ "name": name, "inputSchema": { "type": "object" } }));
        }
        listings.into_values().chain(steps.iter().cloned()).collect()
    }
}

impl Step {
    pub fn message(&self) -> Value {
        let (method, params) = match (&self.name, &self.method) {
            (Some(name), _) => (
                "tools/call",
                json!({ "name": name, "arguments": self.arguments.clone().unwrap_or(json!({})) }),
            ),
            (None, method) => (
                method.as_deref().unwrap_or("tools/list"),
                self.params.clone().unwrap_or(json!({})),
            ),
        };
        if method.starts_with("notifications/") {
            json!({ "jsonrpc": "2.0", "method": method, "params": params })
        } else {
            json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
        }
    }

    pub fn reply(&self) -> Option<Value> {
        let listed = self.tools.as_ref().map(|tools| json!({ "tools": tools }));
        let said =
            self.text.as_ref().map(|text| json!({ "content": [{ "type": "text", "text": text }] }));
        match listed.or(said).or_else(|| self.result.clone()) {
            Some(result) => Some(json!({ "jsonrpc": "2.0", "id": 1, "result": result })),
            None => self
                .error
                .as_ref()
                .map(|error| json!({ "jsonrpc": "2.0", "id": 1, "error": error })),
        }
    }
}
