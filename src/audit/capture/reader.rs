//! Reading a capture.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Header, Line};
use crate::audit::Error;
use crate::audit::lines::Forward;
use crate::audit::signed::parse_versioned;
use crate::frame::trim;

/// Yields a capture's lines. One that was cut short by a kill ends it.
pub struct Reader<R> {
    path: PathBuf,
    lines: Forward<R>,
    number: u64,
}

impl<R: Read> Reader<R> {
    /// `path` is for messages.
    pub fn new(source: R, path: &Path) -> Result<Self, Error> {
        let mut lines = Forward::new(source);
        let first = lines.next().map_err(Error::at(path))?.map(<[u8]>::to_vec);
        parse_versioned::<Header>(first.as_deref().unwrap_or(lines.tail()), path, EXPECTED)?;
        Ok(Self { path: path.to_owned(), lines, number: 1 })
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Line, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            self.number += 1;
            let line = match self.lines.next() {
                Ok(Some(line)) => trim(line),
                // An editor may have dropped the last line break.
                Ok(None) => return serde_json::from_slice(trim(self.lines.tail())).ok().map(Ok),
                Err(error) => return Some(Err(Error::at(&self.path)(error))),
            };
            if !line.is_empty() {
                let malformed = |cause: serde_json::Error| {
                    let place = format!(" at line {} ", self.number);
                    Error::malformed(
                        &self.path,
                        EXPECTED,
                        cause.to_string().replace(" at line 1 ", &place),
                    )
                };
                return Some(serde_json::from_slice(line).map_err(malformed));
            }
        }
    }
}

const EXPECTED: &str = "a capture made with --capture";
