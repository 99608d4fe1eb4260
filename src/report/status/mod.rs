//! What ran, what was blocked, and what needs attention.

mod text;

use std::path::PathBuf;

use clap::ValueEnum;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

pub(super) use self::text::describe;
use super::Error;
use super::fix::shell_word;
use super::words::{counted, local_time};
use crate::audit::{Order, Overview, Record, Role, Tally, Trail};
use crate::engine::ledger::{Entry, Ledger, Standing};
use crate::gateway::{Health, ServerState};
use crate::policy::Mode;
use crate::runtime::{Backend, Choice};
use crate::store::{self, Home, Presence, Store};

#[derive(Debug, Serialize)]
pub struct Status {
    pub state: State,
    pub home: PathBuf,
    /// The gateways that are running.
    pub gateways: Vec<Health>,
    /// The mode of the newest record.
    pub mode: Option<Mode>,
    /// The backend of the first gateway, or else the one that a gateway started here would get.
    pub backend: String,
    pub counts: Tally,
    pub attention: Vec<Concern>,
    /// The last refusals, newest first, if they are among the most recent records.
    pub refusals: Vec<Record>,
    pub trail: Overview,
    #[serde(skip)]
    pub(super) tools: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ok,
    Attention,
    Stopped,
}

/// Something that is in the way, and what to do about it.
#[derive(Debug, Serialize)]
pub struct Concern {
    pub kind: Topic,
    pub message: String,
    /// A command, or a line of the policy.
    pub next: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Stopped,
    Trail,
    Reload,
    Server,
    Pending,
    Withheld,
    Changed,
    Blocked,
    Hidden,
}

impl Status {
    /// Reads the registry, the chains' heads and at most a few thousand records.
    pub fn read(home: &Home) -> Result<Self, Error> {
        let trail = Trail::at(home.path());
        let overview = trail.overview()?;
        let newest =
            trail.records(Order::NewestFirst, None)?.take(RECENT_RECORDS).map_while(Result::ok);
        // An operator's change and a gap have no mode, and are no refusal.
        let mut recent = newest.filter(|record| record.mode.is_some()).peekable();
        let gateways: Vec<Health> = Presence::published(home, store::Role::Gateway);
        let mut status = Self {
            state: State::Ok,
            home: home.path().to_owned(),
            mode: recent.peek().and_then(|record| record.mode),
            backend: gateways.first().map_or_else(available_backend, |first| first.backend.clone()),
            gateways,
            counts: overview.tally,
            attention: Vec::new(),
            refusals: recent
                .filter(|record| record.is_refusal())
                .take(REFUSALS)
                .map(|record| *record)
                .collect(),
            trail: overview,
            tools: Vec::new(),
        };
        if let Err(error) =
            Store::open(home).map_err(Error::from).and_then(|store| status.note_store(&store))
        {
            status.note(
                Topic::Stopped,
                format!("the state cannot be read, which counts as a stop: {error}"),
                "ravelin doctor",
            );
        }
        status.note_gateways();
        status.note_trail(&trail)?;
        status.attention.sort_by_key(|concern| concern.kind);
        status.state = match status.attention.first().map(|concern| concern.kind) {
            Some(Topic::Stopped) => State::Stopped,
            None | Some(Topic::Blocked | Topic::Hidden) => State::Ok,
            Some(_) => State::Attention,
        };
        Ok(status)
    }

    fn note(&mut self, kind: Topic, message: String, next: impl Into<String>) {
        self.attention.push(Concern { kind, message, next: next.into() });
    }

    fn note_store(&mut self, store: &Store) -> Result<(), Error> {
        for active in store.stops()? {
            let reason = active.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            let message =
                format!("{} is stopped since {}{reason}", active.stop, local_time(active.since));
            self.note(Topic::Stopped, message, active.stop.resume_command());
        }
        for request in store.pending()? {
            let message = format!("{} asks to call {}", request.client_name, request.callee());
            self.note(Topic::Pending, message, format!("ravelin approvals allow {}", request.id));
        }
        let tools = store.entries(None)?;
        for entry in &tools {
            let (name, server) =
                (format!("{}/{}", entry.server, entry.label()), shell_word(&entry.server));
            let command = |verb| {
                format!(
                    "ravelin tools {verb} --server {server} --tool {}",
                    shell_word(entry.label())
                )
            };
            match (entry.state, entry.findings.first().filter(|_| entry.is_suspect())) {
                (Standing::Blocked, _) => {
                    self.note(Topic::Blocked, format!("{name} is blocked"), command("approve"))
                }
                (_, Some(flag)) => self.note(
                    Topic::Withheld,
                    format!("{name}, by {}: {}", flag.rule, flag.reason),
                    command("approve"),
                ),
                (Standing::Changed, _) => self.note(
                    Topic::Changed,
                    format!("{name} differs from its pin"),
                    command("diff"),
                ),
                (Standing::Added, _) => {
                    self.note(Topic::Changed, format!("{name} was added"), command("diff"))
                }
                _ => {}
            }
        }
        self.tools = tools;
        Ok(())
    }

    fn note_gateways(&mut self) {
        let gateways = std::mem::take(&mut self.gateways);
        for gateway in &gateways {
            if let Some(error) = &gateway.reload_error {
                let error = error.split_whitespace().collect::<Vec<_>>().join(" ");
                let message =
                    format!("gateway {} keeps its earlier settings: {error}", gateway.pid);
                self.note(Topic::Reload, message, "mend the file; `ravelin lint FILE` checks it");
            }
            for server in &gateway.servers {
                if matches!(server.state, ServerState::Failed | ServerState::Starting) {
                    let detail = server.detail.as_deref().unwrap_or("it has not answered yet");
                    self.note(
                        Topic::Server,
                        format!("{}: {detail}", server.name),
                        "ravelin doctor",
                    );
                }
                for hidden in &server.hidden {
                    self.note(
                        Topic::Hidden,
                        format!("{}/{} is always denied", server.name, hidden.tool),
                        &hidden.policy_line,
                    );
                }
            }
        }
        self.gateways = gateways;
    }

    fn note_trail(&mut self, trail: &Trail) -> Result<(), Error> {
        for chain in self.trail.suspect.clone() {
            self.note(
                Topic::Trail,
                format!("chain {chain} does not match its signed head"),
                "ravelin audit verify",
            );
        }
        // A gateway that cannot write cannot say so either.
        let free =
            rustix::fs::statvfs(&self.home).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        if free.is_ok_and(|free| free < NEARLY_FULL) {
            let message =
                "the disk is full or nearly so, and a call that cannot be recorded is refused";
            self.note(
                Topic::Trail,
                message.to_owned(),
                "free some space where the state folder is",
            );
        }
        if self.counts.lost > 0 {
            let message = format!(
                "{} could not be written, and calls were refused",
                counted(self.counts.lost, "record")
            );
            self.note(Topic::Trail, message, "ravelin audit verify");
        }
        let removal =
            trail.removals()?.into_iter().rfind(|marker| marker.kind == Role::RemovedBySize);
        if let Some(marker) =
            removal.filter(|marker| Timestamp::now().duration_since(marker.time) < SIZE_NOTICE)
        {
            let message = format!(
                "records were removed for size rather than age, last at {}",
                local_time(marker.time)
            );
            self.note(
                Topic::Trail,
                message,
                "raise `audit.max_bytes`; `ravelin report` shows what fills the trail",
            );
        }
        Ok(())
    }
}

fn available_backend() -> String {
    let choice =
        std::env::var("RAVELIN_IO").ok().and_then(|name| Choice::from_str(&name, false).ok());
    Backend::select(choice.unwrap_or_default()).map_or("none", |it| it.backend.name()).to_owned()
}

const RECENT_RECORDS: usize = 2000;
/// In free bytes.
const NEARLY_FULL: u64 = 1 << 20;
const REFUSALS: usize = 5;
/// How long `status` goes on saying that the size limit removed records.
const SIZE_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);
