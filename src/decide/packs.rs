//! `--pack-dir`: an evidence pack for each call that is not a read.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use super::{Answer, Error};
use crate::audit::{Recorder, Selection};
use crate::mcp::Code;
use crate::policy::Effect;
use crate::store::{Home, Store};

#[derive(Clone)]
pub struct Packs {
    folder: PathBuf,
    home: Home,
    recorder: Recorder,
}

impl Packs {
    /// Makes `folder`, private to the user, if it is missing.
    pub fn new(folder: PathBuf, home: &Home, recorder: &Recorder) -> Result<Self, Error> {
        match std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder) {
            Ok(()) => Ok(Self { folder, home: home.clone(), recorder: recorder.clone() }),
            Err(source) => Err(Error::Folder { path: folder, source }),
        }
    }

    pub(super) fn wants(answer: &Answer) -> bool {
        answer.effect.is_some_and(|effect| effect != Effect::Read)
    }

    /// Whoever asks for packs must not act without one, so failing to write it denies the call.
    pub(super) fn add_to(&self, answer: Answer) -> Answer {
        let Some(record) = answer.record.as_deref().filter(|_| Self::wants(&answer)) else {
            return answer;
        };
        match self.write(record) {
            Ok(Some(pack)) => Answer { pack: Some(pack), ..answer },
            Ok(None) => answer.denied(
                Code::AuditUnavailable,
                &"the call's record cannot be packed; `ravelin audit verify` says why",
            ),
            Err(cause) => answer.denied(
                Code::AuditUnavailable,
                &format!("the evidence pack cannot be written: {cause}"),
            ),
        }
    }

    fn write(&self, record: &str) -> Result<Option<PathBuf>, Error> {
        let Ok(id) = record.parse() else { return Ok(None) };
        let (file, selection) = (
            self.folder.join(format!("{record}.tar")),
            Selection { record: Some(id), ..Selection::default() },
        );
        Ok(self.recorder.pack(&Store::open(&self.home)?, &selection, &file)?.map(|_| file))
    }
}
