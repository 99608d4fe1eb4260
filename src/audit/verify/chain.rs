//! Following one chain from its start to its end.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use sha2::{Digest as _, Sha256};

use super::{Fault, Note, Problem, Verification, Visit};
use crate::audit::head::{Head, Role};
use crate::audit::lines::Forward;
use crate::audit::record::Record;
use crate::audit::segment::{Link, SegmentId};
use crate::audit::signed::Signed;
use crate::audit::{Error, Trail};
use crate::engine::journal::{ChainId, RecordId};

pub(super) struct Walk<'a> {
    trail: &'a Trail,
    found: &'a mut Verification,
    visit: Visit<'a>,
    /// The last record that was read, or that retention removed.
    last: Link,
    /// The last record that a signature vouched for.
    vouched: u64,
    /// Signed links that the chain has yet to pass through, and who signed them.
    anchors: Vec<(Link, &'static str)>,
    /// The number in the chain's head.
    signed: u64,
}

/// Why a walk ends early.
enum Halt {
    Found(Problem),
    Failed(Error),
}

impl<'a> Walk<'a> {
    pub fn new(
        trail: &'a Trail,
        chain: ChainId,
        removed: Option<Link>,
        checkpoint: Option<Link>,
        found: &'a mut Verification,
        visit: Visit<'a>,
    ) -> Self {
        let last = removed.unwrap_or(Link::start(chain));
        let anchors = checkpoint.map(|link| (link, "the checkpoint")).into_iter().collect();
        Self { trail, found, visit, last, vouched: last.id.number, anchors, signed: 0 }
    }

    pub fn run(
        mut self,
        head: Result<Option<Signed<Head>>, Error>,
        segments: &[SegmentId],
    ) -> Result<(), Error> {
        self.found.chains += u64::from(!segments.is_empty());
        // A record that is wrong says more than a head that is, so the head's turn comes last.
        let head = self.take_head(head, segments);
        let walked =
            segments.iter().enumerate().try_for_each(|(index, &id)| self.segment(id, index == 0));
        match walked.and_then(|()| self.reach_anchors(segments)).and(head) {
            Ok(()) => {}
            Err(Halt::Found(problem)) => self.found.fail(problem),
            Err(Halt::Failed(error)) => return Err(error),
        }
        Ok(())
    }

    fn take_head(
        &mut self,
        head: Result<Option<Signed<Head>>, Error>,
        segments: &[SegmentId],
    ) -> Result<(), Halt> {
        let chain = self.last.id.chain;
        let path = self.trail.head_path(chain);
        let (kind, what) = match head {
            Ok(None) if segments.is_empty() => return Ok(()),
            Ok(None) => (Fault::HeadMissing, "is missing, so the chain may have been cut short"),
            Ok(Some(head)) if self.is_valid(&head, Role::Head) => {
                self.signed = head.claim.record.number;
                self.anchors.push((head.claim.link(), "the signed head"));
                return Ok(());
            }
            Ok(Some(_)) | Err(Error::Malformed { .. }) => {
                (Fault::BadSignature, "was not signed with this key")
            }
            Err(error) => return Err(Halt::Failed(error)),
        };
        Err(Halt::Found(Problem::new(kind, None, format!("the head of chain {chain} {what}")))
            .at(&path, None))
    }

    fn is_valid(&self, head: &Signed<Head>, role: Role) -> bool {
        head.claim.kind == role
            && head.claim.record.chain == self.last.id.chain
            && head.is_by(&self.found.public_key)
    }

    fn segment(&mut self, id: SegmentId, is_first: bool) -> Result<(), Halt> {
        let path = self.trail.segment_path(id);
        let mut lines =
            Forward::new(File::open(&path).map_err(|error| Halt::Failed(Error::at(&path)(error)))?);
        for number in 1.. {
            let checked = match lines.next() {
                Ok(None) => break,
                Ok(Some(line)) if number == 1 => self.header(line, &path, is_first),
                Ok(Some(line)) => self.record(line),
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    Err(self.halt(Fault::Edited, "is too long"))
                }
                Err(error) => Err(Halt::Failed(Error::at(&path)(error))),
            };
            checked.map_err(|halt| halt.at(&path, Some(number)))?;
        }
        self.found.notes.extend(lines.is_torn().then_some(Note::TornTail { after: self.last.id }));
        Ok(())
    }

    fn header(&mut self, line: &[u8], path: &Path, is_first: bool) -> Result<(), Halt> {
        let follows = match Signed::<Head>::parse(line, path) {
            Ok(header) if self.is_valid(&header, Role::Segment) => header.claim.link(),
            Ok(_) => {
                return Err(self.halt(
                    Fault::BadSignature,
                    "is in a segment that was not signed with this key",
                ));
            }
            Err(newer @ Error::Newer { .. }) => return Err(Halt::Failed(newer)),
            Err(_) => {
                return Err(
                    self.halt(Fault::Edited, "is in a segment whose header was changed or removed")
                );
            }
        };
        let (here, there) = (self.last.id.number, follows.id.number);
        if there > here && (is_first || here < self.signed.min(there)) {
            let what = format!(
                "is missing, as are the records up to {}: a segment was removed or cut",
                follows.id
            );
            return Err(self.halt(Fault::SegmentMissing, &what));
        } else if there > here {
            self.found.notes.push(Note::NeverSynced { after: self.last.id });
        } else if there == here && follows != self.last {
            return Err(self.rewritten("the next segment's header"));
        } else if there < here && !is_first {
            return Err(
                self.halt(Fault::OutOfOrder, "is not next: this segment repeats earlier records")
            );
        }
        // Retention may have left its marker and been stopped before it removed the segment.
        (self.last, self.vouched) = (follows, there);
        self.anchors.retain(|(anchor, _)| anchor.id.number >= there);
        self.pass_anchors()
    }

    fn record(&mut self, line: &[u8]) -> Result<(), Halt> {
        let Some((link, covered)) = Link::of(line) else {
            return Err(self.halt(Fault::Edited, "was replaced by a line that is not a record"));
        };
        if self.last.next_hash(Sha256::new_with_prefix(covered)) != link.hash {
            return Err(if link.id == self.next_id() || is_gap(line) {
                self.halt(Fault::Edited, "was edited: its hash does not match")
            } else {
                let what = format!(
                    "is not next, {} is: records were removed, added or reordered",
                    link.id
                );
                self.halt(Fault::OutOfOrder, &what)
            });
        }
        if is_gap(line)
            && let Some(Record { id, time, count: Some(count), since: Some(since), .. }) =
                Record::parse(line)
        {
            self.found.notes.push(Note::Gap { record: id, count, since, until: time });
        }
        (self.visit)(self.last, line).map_err(Halt::Failed)?;
        self.last = link;
        self.found.records += 1;
        self.found.unsigned += u64::from(link.id.number > self.signed);
        self.pass_anchors()
    }

    /// Checks the anchors that the walk has just reached or gone past.
    fn pass_anchors(&mut self) -> Result<(), Halt> {
        while let Some(index) =
            self.anchors.iter().position(|(anchor, _)| anchor.id.number <= self.last.id.number)
        {
            let (anchor, source) = self.anchors.swap_remove(index);
            if anchor != self.last {
                return Err(self.rewritten(source));
            }
            self.vouched = anchor.id.number;
        }
        Ok(())
    }

    fn reach_anchors(&self, segments: &[SegmentId]) -> Result<(), Halt> {
        let beyond = self.anchors.iter().filter(|(anchor, _)| anchor.id > self.last.id);
        let Some((anchor, source)) = beyond.max_by_key(|(anchor, _)| anchor.id) else {
            return Ok(());
        };
        let (kind, cause) = match segments {
            [] => (Fault::SegmentMissing, "the chain's segments were removed"),
            _ => (Fault::Truncated, "the chain was truncated"),
        };
        Err(self
            .halt(kind, &format!("is missing, though {source} goes up to {}: {cause}", anchor.id)))
    }

    fn next_id(&self) -> RecordId {
        RecordId { number: self.last.id.number.saturating_add(1), ..self.last.id }
    }

    fn halt(&self, kind: Fault, what: &str) -> Halt {
        Halt::Found(Problem::new(
            kind,
            Some(self.next_id()),
            format!("record {} {what}", self.next_id()),
        ))
    }

    fn rewritten(&self, source: &str) -> Halt {
        let first = RecordId { number: self.vouched + 1, ..self.last.id };
        let message = format!(
            "records {first} to {} do not match {source}: they were rewritten",
            self.last.id
        );
        Halt::Found(Problem::new(Fault::Rewritten, Some(first), message))
    }
}

impl Halt {
    fn at(mut self, path: &Path, line: Option<u64>) -> Self {
        if let Self::Found(problem) = &mut self {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            problem.place = Some(format!("{}{line}", path.display()));
        }
        self
    }
}

fn is_gap(line: &[u8]) -> bool {
    line.starts_with(br#"{"kind":"gap""#)
}
