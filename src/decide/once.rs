//! A process that decides on one call and exits.

use std::io::Read;
use std::path::PathBuf;

use super::question::Asker;
use super::{Answer, Error, Malformed, Opened, Packs, Question, Settings};
use crate::engine::{Client, Engine, Unproxied};
use crate::runtime::Parent;

pub struct Once {
    opened: Opened,
    engine: Engine,
    client: Client,
    packs: Option<Packs>,
}

impl Once {
    pub fn open(settings: &Settings, pack_folder: Option<PathBuf>) -> Result<Self, Error> {
        let opened = settings.open()?;
        let packs = pack_folder
            .map(|folder| Packs::new(folder, &opened.home, &opened.recorder))
            .transpose()?;
        let engine = opened.engine(opened.recorder.shared_writer())?;
        Ok(Self {
            opened,
            engine,
            client: Client::named(&settings.client, &Parent::find().run),
            packs,
        })
    }

    /// All of `input`, if it is within the policy's limit.
    pub fn read(&self, input: impl Read) -> Result<Vec<u8>, Malformed> {
        let (limit, mut bytes) = (self.opened.policy.limits.message_bytes, Vec::new());
        match input.take(limit as u64 + 1).read_to_end(&mut bytes) {
            Ok(length) if length > limit => Err(Malformed::TooLarge(limit)),
            Ok(_) => Ok(bytes),
            Err(cause) => Err(Malformed::Unreadable(cause.to_string())),
        }
    }

    pub fn decide(self, question: Result<Question, Malformed>) -> Answer {
        self.decide_as(question, false)
    }

    pub(super) fn decide_as(
        mut self,
        question: Result<Question, Malformed>,
        built_in: bool,
    ) -> Answer {
        let cwd = question.as_ref().ok().and_then(|question| question.cwd.clone());
        let roots = &super::root(self.opened.project.or(cwd));
        let asker = Asker {
            policy: &self.opened.policy,
            client: &self.client,
            roots,
            how: Unproxied { short_lived: true, built_in },
        };
        let answer = asker.ask(&mut self.engine, question.as_ref().map_err(Malformed::clone));
        match self.packs {
            Some(packs) => packs.add_to(answer),
            None => answer,
        }
    }
}
