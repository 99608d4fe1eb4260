//! Following `extends`, and merging the files into one policy.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_yaml::Value;
use sha2::{Digest, Sha256};

use super::diagnostic::{Diagnostic, Diagnostics, Origin, closest};
use super::document::Document;
use super::values::{absolute, beside};
use super::yaml::Source;
use super::{Approvals, Audit, Bundled, Decision, Limits, Policy, Rules, bundled, warnings};

/// How files are handed in. A path may start with `~`.
pub type Read<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

/// The files of one chain of `extends`.
const MAX_FILES: usize = 16;
const DEFAULT_BUDGET: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub struct Loaded {
    pub policy: Policy,
    pub warnings: Vec<Diagnostic>,
}

impl Policy {
    /// `spec` is the name of a bundled policy, or a path.
    pub fn load(spec: impl AsRef<Path>, read: Read<'_>) -> Result<Loaded, Diagnostics> {
        let spec = spec.as_ref();
        let mut chain = Chain { read, layers: Vec::new(), files: Vec::new() };
        let mut next = Some(chain.open(spec, spec.to_owned(), None)?);
        while let Some(source) = next {
            next = chain.push(source)?;
        }
        chain.merge()
    }

    #[expect(clippy::expect_used, reason = "the text is compiled in, and a test loads it")]
    pub fn bundled(bundled: Bundled) -> Self {
        Self::load(bundled.name(), &no_files).expect("a bundled policy is valid").policy
    }

    /// A policy from text alone. It can extend a bundled policy, but no file.
    pub fn parse(text: &str) -> Result<Self, Diagnostics> {
        let name = Path::new("policy.yaml");
        let read = |path: &Path| if path == name { Ok(text.to_owned()) } else { no_files(path) };
        Self::load(name, &read).map(|loaded| loaded.policy)
    }
}

fn no_files(_: &Path) -> io::Result<String> {
    Err(io::ErrorKind::NotFound.into())
}

/// A file and those that it extends, in that order.
struct Chain<'a> {
    read: Read<'a>,
    layers: Vec<(Source, Document)>,
    files: Vec<PathBuf>,
}

/// The sections that merge key by key.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    rules: Rules,
    approvals: Approvals,
    audit: Audit,
    limits: Limits,
}

impl Chain<'_> {
    fn open(
        &mut self,
        spec: &Path,
        path: PathBuf,
        named_at: Option<Origin>,
    ) -> Result<Source, Diagnostics> {
        let spec = spec.to_string_lossy();
        if let Some(bundled) = Bundled::from_name(&spec) {
            return bundled.source();
        }
        let name = path.display().to_string();
        let which = named_at.as_ref().map(|_| format!(" {spec}")).unwrap_or_default();
        let origin = named_at.unwrap_or_else(|| Origin { file: name.as_str().into(), line: 0 });
        let absolute = absolute(&path);
        if self.files.contains(&absolute) || self.files.len() == MAX_FILES {
            let message =
                format!("`extends` goes in a circle, or through more than {MAX_FILES} files");
            return Err(
                Diagnostic::new(origin, message, "end the chain at a bundled policy").into()
            );
        }
        let text = (self.read)(&path).map_err(|error| {
            let suggestion = match closest(&spec, Bundled::ALL.map(Bundled::name)) {
                Some(name) => format!("did you mean the bundled policy `{name}`?"),
                None => "name a UTF-8 YAML file, or one of minimal, default and strict".to_owned(),
            };
            Diagnostic::new(origin, format!("cannot read the policy{which}: {error}"), suggestion)
        })?;
        self.files.push(absolute);
        Ok(Source::new(&name, &text)?)
    }

    /// Adds a file, and opens the one that it extends.
    fn push(&mut self, source: Source) -> Result<Option<Source>, Diagnostics> {
        let document = Document::read(&source)?;
        let parent = document.extends.as_ref().map(|spec| Path::new(&spec.0)).map(|spec| {
            self.open(spec, beside(Path::new(&*source.name), spec), Some(source.near(&["extends"])))
        });
        self.layers.push((source, document));
        parent.transpose()
    }

    fn merge(mut self) -> Result<Loaded, Diagnostics> {
        let Settings { rules, approvals, audit, limits } = self.settings()?;
        let methods = self.layers.iter().map(|(source, document)| document.methods(source));
        let methods = methods.collect::<Result<Vec<_>, _>>()?.concat();
        let warnings = self
            .layers
            .iter()
            .flat_map(|(source, document)| warnings::of(source, document))
            .collect();
        let (sources, mut documents): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.layers).into_iter().unzip();
        let file = sources.first().map(|source| source.name.clone()).unwrap_or_default();
        let stem = Path::new(&*file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let default_decision = documents.iter().zip(&sources).find_map(|(document, source)| {
            Some((document.default_decision?, source.near(&["default_decision"])))
        });
        let capabilities: Vec<_> =
            documents.iter_mut().flat_map(|it| it.capabilities.drain(..)).map(Arc::new).collect();
        let mut policy = Policy {
            name: documents.first().and_then(|document| document.name.clone()).unwrap_or(stem),
            mode: documents.iter().find_map(|document| document.mode).unwrap_or_default(),
            budget: documents
                .iter()
                .find_map(|document| document.budget_ms)
                .map_or(DEFAULT_BUDGET, |it| it.0),
            digest: digest(
                sources
                    .iter()
                    .map(|it| &*it.text)
                    .chain(bundled::included(&capabilities).map(|it| it.text())),
            ),
            default_decision: default_decision
                .unwrap_or((Decision::RequireApproval, Origin { file, line: 0 })),
            approved: documents
                .iter_mut()
                .flat_map(|document| document.approved.drain(..))
                .collect(),
            exceptions: documents
                .iter_mut()
                .flat_map(|document| document.exceptions.drain(..))
                .collect(),
            tests: documents.into_iter().next().map(|document| document.tests).unwrap_or_default(),
            files: std::mem::take(&mut self.files),
            rules,
            approvals,
            audit,
            limits,
            capabilities,
            methods,
            sources,
        };
        anchor_folders(&mut policy);
        self.read_snapshot(&mut policy)?;
        Ok(Loaded { policy, warnings })
    }

    fn settings(&self) -> Result<Settings, Diagnostic> {
        let mut merged = Value::Mapping(serde_yaml::Mapping::new());
        let mut origin = Origin::default();
        for (source, _) in self.layers.iter().rev() {
            if ["rules", "approvals", "audit", "limits"]
                .iter()
                .any(|key| source.origin_of(&[key]).is_some())
            {
                overlay(&mut merged, source.parse()?);
                origin = source.line(0);
            }
        }
        serde_yaml::from_value(merged).map_err(|error| {
            Diagnostic::new(
                origin,
                error.to_string(),
                "put quotes around `~`, and a name that is a number",
            )
        })
    }

    /// A snapshot that cannot be read does not stop the policy from loading: the rule fails closed.
    fn read_snapshot(&self, policy: &mut Policy) -> Result<(), Diagnostic> {
        let file = file_of(policy, &["rules", "server_trust", "snapshot"]);
        let keys = ["snapshot", "enabled", "min_score", "max_age", "publishers", "decision"];
        let configured =
            keys.iter().find_map(|key| policy.origin_of(&["rules", "server_trust", key])).cloned();
        let trust = &mut policy.rules.server_trust;
        match (&mut trust.snapshot, configured) {
            (Some(path), _) => {
                *path = beside(&file, path);
                trust.text =
                    Some((self.read)(path).map(Arc::from).map_err(|error| error.to_string()));
                policy.files.push(path.clone());
            }
            (None, Some(origin)) if trust.enabled => {
                let suggestion = "add `snapshot: FILE`, or write `enabled: false`";
                return Err(Diagnostic::new(
                    origin,
                    "`server_trust` has no snapshot to check against",
                    suggestion,
                ));
            }
            (None, _) => trust.enabled = false,
        }
        Ok(())
    }
}

/// Mappings merge, and anything else is replaced. A section that is left empty changes nothing.
fn overlay(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Mapping(base), Value::Mapping(over)) => {
            for (key, value) in over {
                let turns_collector_off = key == "otlp" && value.is_null();
                match base.get_mut(&key) {
                    Some(inherited) if !turns_collector_off => overlay(inherited, value),
                    _ => _ = base.insert(key, value),
                }
            }
        }
        (Value::Mapping(_), Value::Null) => {}
        (base, over) => *base = over,
    }
}

fn anchor_folders(policy: &mut Policy) {
    let [allow, deny] =
        ["fs_allow", "fs_deny"].map(|key| file_of(policy, &["rules", "resource_guard", key]));
    let guard = &mut policy.rules.resource_guard;
    for (folders, file) in [(&mut guard.fs_allow, allow), (&mut guard.fs_deny, deny)] {
        folders.0.iter_mut().for_each(|folder| *folder = beside(&file, folder));
    }
}

fn file_of(policy: &Policy, keys: &[&str]) -> PathBuf {
    policy.origin_of(keys).map(|origin| PathBuf::from(&*origin.file)).unwrap_or_default()
}

fn digest<'a>(texts: impl Iterator<Item = &'a str>) -> Arc<str> {
    let hash = texts.fold(Sha256::new(), |hash, text| {
        hash.chain_update((text.len() as u64).to_le_bytes()).chain_update(text)
    });
    format!("sha256:{}", const_hex::encode(hash.finalize())).into()
}
