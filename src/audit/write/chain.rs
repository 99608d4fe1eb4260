//! One chain's files: appending batches, rotating, and signing what has reached the disk.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use super::{KEY_FILES, Recorder, create_private_folder};
use crate::audit::head::{Head, Role, Tally, write_head};
use crate::audit::lines::Forward;
use crate::audit::segment::{Link, SegmentId, last_link};
use crate::audit::signed::Signed;
use crate::audit::{if_present, private_file};
use crate::engine::journal::ChainId;

/// Where a chain ends, and what it holds.
#[derive(Clone, Copy)]
pub(super) struct Tip {
    pub link: Link,
    pub tally: Tally,
}

pub(super) struct Chain {
    /// The last record that the kernel has.
    pub tip: Tip,
    open: Option<OpenSegment>,
}

struct OpenSegment {
    files: Arc<Files>,
    /// The length up to the end of the last whole batch.
    len: u64,
    /// A failed write may have left bytes after `len`.
    torn: bool,
    opened: Timestamp,
}

/// What it takes to make a segment durable, on whichever thread.
pub(super) struct Files {
    /// Holds a shared lock, which tells retention that the segment is in use.
    segment: File,
    head: Arc<File>,
    /// The folders and keys that it depends on have not been synced yet.
    new: AtomicBool,
    /// Was deleted, or could not be synced: the chain has to go on in another segment.
    broken: AtomicBool,
}

impl Chain {
    pub fn new() -> Self {
        let mut id = [0; 6];
        if getrandom::fill(&mut id).is_err() {
            // The id need only be unused, and creating the head checks that.
            let now = Timestamp::now().as_nanosecond().to_le_bytes();
            id = now.first_chunk().copied().unwrap_or_default();
        }
        Self {
            tip: Tip { link: Link::start(ChainId::new(id)), tally: Tally::default() },
            open: None,
        }
    }

    /// Takes up a chain, if it ends exactly at its signed head. Going on with any other would sign
    /// whatever was done to it.
    pub fn resume(recorder: &Recorder, id: SegmentId) -> Option<Self> {
        let trail = recorder.trail();
        let head = trail.head(id.0.chain).ok()??;
        let segment = private_file().open(trail.segment_path(id)).ok()?;
        segment.try_lock_shared().ok()?;
        let metadata = segment.metadata().ok()?;
        let mut last_byte = [0];
        segment.read_exact_at(&mut last_byte, metadata.len().checked_sub(1)?).ok()?;
        let tip = Tip { link: last_link(&segment).ok()??, tally: head.claim.tally };
        let is_whole = metadata.nlink() > 0 && last_byte == [b'\n'];
        let is_signed = head.claim.kind == Role::Head && head.is_by(&recorder.public_key());
        if !is_whole || !is_signed || head.claim.link() != tip.link {
            return None;
        }
        let header = Forward::new(io::Read::take(&segment, 1024)).next().ok()??.to_vec();
        let opened = serde_json::from_slice::<Signed<Head>>(&header).ok()?.claim.time;
        let head = Arc::new(private_file().open(trail.head_path(id.0.chain)).ok()?);
        let files = Arc::new(Files { segment, head, new: false.into(), broken: false.into() });
        Some(Self {
            tip,
            open: Some(OpenSegment { files, len: metadata.len(), torn: false, opened }),
        })
    }

    /// Whether the next batch belongs in a new segment.
    pub fn is_due(&self, max_bytes: u64, now: Timestamp) -> bool {
        self.open.as_ref().is_none_or(|open| {
            let is_spent =
                open.len >= max_bytes || now.duration_since(open.opened).unsigned_abs() > MAX_AGE;
            // A segment without records has the very name that the next one would get.
            (is_spent && open.len > 0) || open.files.broken.load(Ordering::Relaxed)
        })
    }

    pub fn start_segment(&mut self, recorder: &Recorder) -> io::Result<()> {
        let trail = recorder.trail();
        if let Some(open) = &mut self.open {
            open.mend()?;
        }
        create_private_folder(&trail.segments_folder())?;
        let head = match &self.open {
            Some(open) if !open.files.broken.load(Ordering::Relaxed) => {
                Arc::clone(&open.files.head)
            }
            _ => Arc::new(self.open_head(recorder)?),
        };
        let path = trail.segment_path(SegmentId::after(self.tip.link));
        let segment = private_file().create_new(true).open(path)?;
        segment.lock_shared()?;
        let files = Arc::new(Files { segment, head, new: true.into(), broken: false.into() });
        self.open = Some(OpenSegment { files, len: 0, torn: false, opened: Timestamp::now() });
        Ok(())
    }

    /// The head comes before the first segment, so that a segment without one is a sign of tampering.
    fn open_head(&self, recorder: &Recorder) -> io::Result<File> {
        let (trail, chain) = (recorder.trail(), self.tip.link.id.chain);
        create_private_folder(&trail.heads_folder())?;
        let file = private_file().create(true).open(trail.head_path(chain))?;
        if file.metadata()?.len() == 0 {
            write_head(&file, &recorder.sign(Head::new(Role::Head, Link::start(chain))))?;
            recorder.0.chains.lock().unwrap_or_else(PoisonError::into_inner).push(chain);
        }
        Ok(file)
    }

    /// Writes all of a batch that ends at `tip`, or none of it.
    pub fn write(
        &mut self,
        recorder: &Recorder,
        batch: &[u8],
        tip: Tip,
    ) -> io::Result<&Arc<Files>> {
        let open = self.open.as_mut().ok_or_else(|| io::Error::other("no segment is open"))?;
        open.mend()?;
        if open.len == 0 {
            let header = recorder.sign(Head::new(Role::Segment, self.tip.link)).to_line();
            open.append(&[&header, batch].concat())?;
        } else {
            open.append(batch)?;
        }
        self.tip = tip;
        Ok(&open.files)
    }
}

impl OpenSegment {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Err(error) = self.files.segment.write_all_at(bytes, self.len) {
            self.torn = true;
            // If this fails too, it is tried again before the next write.
            let _ = self.mend();
            return Err(error);
        }
        self.len += bytes.len() as u64;
        Ok(())
    }

    fn mend(&mut self) -> io::Result<()> {
        if self.torn {
            self.files.segment.set_len(self.len)?;
            self.torn = false;
        }
        Ok(())
    }
}

impl Files {
    /// Syncs the segment and only then signs `tip`, so that losing power cannot leave a head that
    /// speaks of missing records.
    pub fn seal(&self, recorder: &Recorder, tip: Tip) -> io::Result<()> {
        let sealed = self.sync(recorder).and_then(|()| {
            write_head(
                &self.head,
                &recorder.sign(Head { tally: tip.tally, ..Head::new(Role::Head, tip.link) }),
            )
        });
        sealed.inspect_err(|_| self.broken.store(true, Ordering::Relaxed))
    }

    fn sync(&self, recorder: &Recorder) -> io::Result<()> {
        if self.segment.metadata()?.nlink() == 0 {
            return Err(io::Error::other("the segment in use was deleted"));
        }
        if self.new.swap(false, Ordering::Relaxed) {
            self.head.sync_data()?;
            let trail = recorder.trail();
            let keys = KEY_FILES.map(|name| trail.root.join(name));
            let rest = [
                trail.public_key_path(),
                trail.heads_folder(),
                trail.segments_folder(),
                trail.root.clone(),
            ];
            for path in keys.into_iter().chain(rest) {
                if_present(File::open(path))?.as_ref().map_or(Ok(()), File::sync_all)?;
            }
        }
        self.segment.sync_data()
    }
}

/// Retention removes whole segments, so this is how precisely it keeps to an age.
const MAX_AGE: Duration = Duration::from_hours(24);
