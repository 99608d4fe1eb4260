//! Writing a capture.

use std::cell::RefCell;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::masking::without_secrets;
use super::{Decided, Event, Header, Line, Opened};
use crate::audit::{Error, FORMAT, private_file};
use crate::detect::{self, Detector};
use crate::engine::Scope;
use crate::engine::journal::{Digest, Entry, Journal, JournalError, RecordId};
use crate::frame::{Json, OwnedFrame, Surrogates};
use crate::session::{ClientKey, Peer, SessionKey, Settings, Tap, Transport};

/// One worker's capture.
///
/// A capture that cannot be written, or has reached [`MAX_BYTES`], ends with a warning, and the
/// gateway carries on.
#[derive(Clone)]
pub struct Capture(Rc<RefCell<State>>);

struct State {
    path: PathBuf,
    file: Option<BufWriter<File>>,
    written: u64,
    began: Instant,
    detector: Detector,
}

impl Capture {
    /// Replaces the file at `path`.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let open = || -> io::Result<_> {
            let mut file = private_file().create(true).truncate(true).open(path)?;
            if file.metadata()?.is_file() {
                file.set_permissions(Permissions::from_mode(0o600))?;
            }
            let header =
                serde_json::to_string(&Header { format: FORMAT, started: Timestamp::now() })?;
            writeln!(file, "{header}").map(|()| BufWriter::new(file))
        };
        let file = Some(open().map_err(Error::at(path))?);
        let state = State {
            path: path.to_owned(),
            file,
            written: 0,
            began: Instant::now(),
            detector: Detector::default(),
        };
        Ok(Self(Rc::new(RefCell::new(state))))
    }

    /// Makes a file of its own in `folder`, for one of a listener's workers.
    pub fn create_in(folder: &Path, worker: usize) -> Result<Self, Error> {
        crate::audit::write::create_private_folder(folder).map_err(Error::at(folder))?;
        let time = Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        Self::create(&folder.join(format!("{time}-{}-{worker}.jsonl", std::process::id())))
    }

    /// Wraps the engine's journal, so that what is decided is captured too.
    pub fn tap(&self, journal: Box<dyn Journal>) -> Box<dyn Journal> {
        Box::new(Tapped { capture: self.clone(), journal, policy: None })
    }

    /// For each `Action::Send`.
    pub fn sent(&self, link: SessionKey, bytes: &[u8]) {
        let Ok(frame) = OwnedFrame::scan(bytes.to_vec(), Surrogates::Refuse) else { return };
        if frame.root().get("id").is_some() && frame.root().get("method").is_some() {
            self.message(frame.root(), |message| Event::ToServer { link: link.0, message });
        }
    }

    /// For when the server's process or HTTP session has ended.
    pub fn lost(&self, link: SessionKey) {
        self.write(Event::Lost { link: link.0 });
    }

    fn message(&self, message: Json<'_>, event: impl FnOnce(Box<RawValue>) -> Event) {
        let masked = without_secrets(&mut self.0.borrow_mut().detector, message);
        if let Ok(message) = RawValue::from_string(masked) {
            self.write(event(message));
        }
    }

    fn write(&self, event: Event) {
        let state = &mut *self.0.borrow_mut();
        let at_us = state.began.elapsed().as_micros().try_into().unwrap_or(u64::MAX);
        let line = serde_json::to_vec(&Line { at_us, event }).unwrap_or_default();
        state.written += line.len() as u64;
        let is_full = state.written > MAX_BYTES;
        state.attempt(|file| match is_full {
            true => Err(io::Error::other(format!("it has reached {} GiB", MAX_BYTES >> 30))),
            false => file.write_all(&line).and_then(|()| file.write_all(b"\n")),
        });
    }
}

impl Tap for Capture {
    fn opened(&self, link: SessionKey, settings: &Settings) {
        let Settings { server, shared, transport, project, working_directory, .. } = settings;
        let server = Box::new(Opened {
            name: server.name.to_string(),
            identity: server.identity.to_string(),
            launch: server.launch.to_string(),
            endpoint: server.endpoint.to_string(),
            cwd: server.cwd.clone(),
            folders: server
                .folders
                .iter()
                .map(|folder| detect::mask(&folder.to_string_lossy()).into_owned().into())
                .collect(),
            http: *transport == Transport::Http,
            shared: *shared,
            project: project.clone(),
            working_directory: working_directory.clone(),
        });
        self.write(Event::Opened { link: link.0, server });
    }

    fn joined(&self, link: SessionKey, client: ClientKey, peer: &Peer) {
        self.write(Event::Joined {
            link: link.0,
            client: client.0,
            id: peer.client.id.to_string(),
            name: peer.client.name.to_string(),
            run: peer.client.run.to_string(),
            session: peer.session.to_string(),
            stateless: peer.stateless,
        });
    }

    fn client_said(&self, link: SessionKey, client: ClientKey, message: Json<'_>) {
        self.message(message, |message| Event::FromClient {
            link: link.0,
            client: client.0,
            message,
        });
    }

    fn server_said(&self, link: SessionKey, parent: Option<u64>, message: Json<'_>) {
        self.message(message, |message| Event::FromServer { link: link.0, parent, message });
    }
}

impl State {
    fn attempt(&mut self, work: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if let Some(Err(error)) = self.file.as_mut().map(work) {
            tracing::warn!("the capture {} ends here: {error}", self.path.display());
            self.file = None;
        }
    }
}

struct Tapped {
    capture: Capture,
    journal: Box<dyn Journal>,
    /// The digest of the policy that the capture last named.
    policy: Option<Arc<str>>,
}

impl Journal for Tapped {
    fn append(&mut self, scope: &Scope<'_>, entry: &Entry<'_>) -> RecordId {
        let policy = scope.policy;
        if self.policy.replace(Arc::clone(&policy.digest)).as_ref() != Some(&policy.digest) {
            let (name, digest) = (policy.name.clone(), policy.digest.to_string());
            self.capture.write(Event::Policy { name, digest, mode: policy.mode });
        }
        let record = self.journal.append(scope, entry);
        self.capture.write(Event::Decided(Decided::of(record, scope, entry)));
        record
    }

    fn commit(&mut self) -> Result<(), JournalError> {
        self.capture.0.borrow_mut().attempt(Write::flush);
        self.journal.commit()
    }

    fn keyed_digest(&self, bytes: &[u8]) -> Digest {
        self.journal.keyed_digest(bytes)
    }
}

const MAX_BYTES: u64 = 2 << 30;
