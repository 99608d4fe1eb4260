//! Bytes to checked JSON.
//!
//! A [`Frame`] is one JSON value that every parser reads the same way. It keeps the bytes as they
//! arrived, so that they can be forwarded as they are or with a few spans replaced by a [`Splice`].

#![forbid(unsafe_code)]

mod json;
mod printable;
mod salvage;
mod scan;
mod splice;
mod text;

pub use self::json::{Items, Json, Kind, Members, Span};
pub use self::printable::{printable, printable_lines};
pub use self::salvage::Salvage;
pub use self::scan::{Frame, MAX_DEPTH, MAX_NODES, OwnedFrame, ScanError, Scanner, Surrogates};
pub use self::splice::Splice;
pub use self::text::{is_case_variant, quoted, trim};
