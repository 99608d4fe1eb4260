//! The forms in which a transport hands over a frame.

use crate::engine::Sweep;
use crate::frame::{Json, Scanner, Surrogates};
use crate::session::Unreadable;

/// A peer's frame.
#[derive(Clone, Copy)]
pub enum Received<'a> {
    Bytes(&'a [u8]),
    /// A large one, which has been scanned and swept aside.
    Prepared(Json<'a>, Option<&'a Sweep>),
    Unreadable(Unreadable<'a>),
}

impl<'a> Received<'a> {
    pub(super) fn sweep(&self) -> Option<&'a Sweep> {
        if let Self::Prepared(_, sweep) = self { *sweep } else { None }
    }
}

#[inline]
pub(super) fn read(
    scanner: &mut Scanner,
    frame: Received<'_>,
    surrogates: Surrogates,
    limit: usize,
    take: impl FnOnce(Result<Json<'_>, Unreadable<'_>>),
) {
    match frame {
        Received::Bytes(bytes) if bytes.len() > limit => {
            take(Err(Unreadable::Oversized { head: bytes, tail: bytes }))
        }
        Received::Bytes(bytes) => match scanner.scan(bytes, surrogates) {
            Ok(frame) => take(Ok(frame.root())),
            Err(error) => take(Err(Unreadable::Invalid(bytes, error))),
        },
        Received::Prepared(root, _) => take(Ok(root)),
        Received::Unreadable(frame) => take(Err(frame)),
    }
}
