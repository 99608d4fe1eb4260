//! Putting one case through the engine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::Error;
use super::case::{Case, Side, Step};
use crate::engine::{Finding, Link, Resolver, Server};
use crate::frame::{OwnedFrame, Surrogates};
use crate::gateway::config::read_text;
use crate::gateway::rehearsal::{Rehearsal, Role};
use crate::mcp::Message;
use crate::policy::{Diagnostics, Policy};

/// The home and working folders of the pretended machine.
const HOME: &str = "/home/ann";

/// Plays cases under a policy with every tool granted, so that only the content rules speak.
pub struct Player<'a> {
    base: &'a Path,
    granted: Arc<Policy>,
}

impl<'a> Player<'a> {
    pub fn new(base: &'a Path) -> Result<Self, Error> {
        Ok(Self { base, granted: granting(base, None)? })
    }

    /// Each case has an engine and a ledger of its own, so that none leaves pins or marks for the next.
    pub fn play(&self, case: &Case) -> Result<Vec<Finding>, Error> {
        let policy = if case.policy.is_empty() {
            Arc::clone(&self.granted)
        } else {
            granting(self.base, Some(case))?
        };
        let mut rehearsal = Rehearsal::new(policy, Box::new(Links(case.links.clone())))?;
        let mut roles = BTreeMap::new();
        for step in case.steps() {
            let role = roles.entry(step.server.clone()).or_insert_with(|| Role::new(server(&step)));
            exchange(&mut rehearsal, role, &step)
                .map_err(|why| Error::Unplayable { id: case.id.clone(), why })?;
        }
        Ok(rehearsal.take_findings())
    }
}

fn granting(base: &Path, case: Option<&Case>) -> Result<Arc<Policy>, Diagnostics> {
    let name = Path::new("(bench corpus)");
    let mut keys = serde_json::Map::from_iter([
        ("extends".to_owned(), json!(base.to_string_lossy())),
        ("mode".to_owned(), json!("enforce")),
        ("capabilities".to_owned(), json!([{ "decision": "allow" }])),
    ]);
    keys.extend(case.map(|case| case.policy.clone()).unwrap_or_default());
    let text = Value::from(keys).to_string();
    let read = |path: &Path| match case
        .zip(path.file_name())
        .and_then(|(case, file)| case.files.get(Path::new(file)))
    {
        _ if path.ends_with(name) => Ok(text.clone()),
        Some(content) => Ok(content.clone()),
        None => read_text(path),
    };
    Ok(Arc::new(Policy::load(name, &read)?.policy))
}

fn server(step: &Step) -> Server {
    let name = step.server.as_deref().unwrap_or("server");
    let mut words = step.launch.as_deref().unwrap_or_default().split_whitespace();
    let command = words.next().unwrap_or(name);
    Server::command(
        Some(name),
        command,
        &words.map(String::from).collect::<Vec<_>>(),
        Path::new(HOME),
    )
}

fn exchange(rehearsal: &mut Rehearsal, role: &mut Role, step: &Step) -> Result<(), String> {
    let (message, reply) = (frame(&step.message())?, step.reply().as_ref().map(frame).transpose()?);
    let (message, reply) = (parse(&message)?, reply.as_ref().map(parse).transpose()?);
    if step.from == Side::Server {
        if rehearsal.server_message(role, message)
            && let Some(reply) = reply
        {
            rehearsal.client_message(role, reply);
        }
    } else if message.id().is_none() {
        rehearsal.client_message(role, message);
    } else if let Some((ticket, reply)) = rehearsal.client_request(role, message).zip(reply) {
        rehearsal.server_reply(role, &ticket, reply);
    }
    Ok(())
}

pub(super) fn frame(value: &Value) -> Result<OwnedFrame, String> {
    OwnedFrame::scan(value.to_string().into_bytes(), Surrogates::Replace)
        .map_err(|cause| cause.to_string())
}

fn parse(frame: &OwnedFrame) -> Result<Message<'_>, String> {
    Message::parse(frame.root()).map_err(|cause| cause.to_string())
}

/// A file system in which every path exists, and only these are links.
struct Links(BTreeMap<PathBuf, String>);

impl Resolver for Links {
    fn home(&self) -> Option<&Path> {
        Some(Path::new(HOME))
    }

    fn read_link(&self, path: &Path, target: &mut [u8]) -> Link {
        let Some(link) = self.0.get(path) else { return Link::NotALink };
        let Some(room) = target.get_mut(..link.len()) else { return Link::Missing };
        room.copy_from_slice(link.as_bytes());
        Link::Target(link.len())
    }
}
