//! The one place where bytes become JSON.

use std::hash::BuildHasher;
use std::mem;

use hashbrown::DefaultHashBuilder;
use hashbrown::hash_table::{Entry, HashTable};
use self_cell::{MutBorrow, self_cell};
use simd_json::{Buffers, ErrorType, INPUT_PADDING, Node, Tape};

use super::json::{Document, Json, Span};
use super::text::{self, trim};

/// Deeper values are refused by some SDKs and accepted by others.
pub const MAX_DEPTH: usize = 127;
/// Values and keys in one frame. Each costs 40 bytes while the frame is judged.
pub const MAX_NODES: usize = 4 << 20;
/// Buffers that a larger frame grew are given back before the next one.
const KEPT_BYTES: usize = 256 << 10;
/// Up to this many keys, comparing each pair beats hashing.
const FEW_KEYS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScanError {
    #[error("it is not valid JSON (near byte {0})")]
    Syntax(usize),
    #[error("it is not valid UTF-8")]
    Encoding,
    #[error("it holds half of a UTF-16 surrogate pair")]
    LoneSurrogate,
    #[error("an object repeats a key (at byte {0}), and parsers disagree on which one counts")]
    DuplicateKey(usize),
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("it holds more than {MAX_NODES} values")]
    TooManyValues,
}

/// What to do with an escape such as `\ud83d` that lacks its other half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surrogates {
    /// For requests: servers would each read a different argument.
    Refuse,
    /// For results: JavaScript makes them whenever it cuts a string inside an emoji.
    Replace,
}

/// Scans frames on buffers that it reuses, so that a warm scanner allocates nothing.
pub struct Scanner {
    /// The frame as it will be forwarded, when that differs from what arrived.
    mended: Vec<u8>,
    /// simd-json decodes strings in place, so it gets a copy.
    scratch: Vec<u8>,
    buffers: Buffers,
    nodes: Vec<Node<'static>>,
    spans: Vec<Span>,
    open: Vec<usize>,
    keys: HashTable<usize>,
}

impl Default for Scanner {
    fn default() -> Self {
        Self {
            mended: Vec::new(),
            scratch: Vec::new(),
            buffers: Buffers::with_max_depth(0, MAX_DEPTH),
            nodes: Vec::new(),
            spans: Vec::new(),
            open: Vec::new(),
            keys: HashTable::new(),
        }
    }
}

impl Scanner {
    /// Scans one JSON value. A byte-order mark and white space around it are dropped.
    pub fn scan<'a>(
        &'a mut self,
        bytes: &'a [u8],
        surrogates: Surrogates,
    ) -> Result<Frame<'a>, ScanError> {
        let bytes = trim(bytes);
        if self.scratch.capacity() > KEPT_BYTES.max(4 * bytes.len()) {
            *self = Self::default();
        }
        if bytes.len() > 2 * MAX_NODES && text::has_more_values(bytes, MAX_NODES) {
            return Err(ScanError::TooManyValues);
        }
        self.scratch.clear();
        self.scratch.reserve(bytes.len() + INPUT_PADDING);
        self.scratch.extend_from_slice(bytes);
        self.scratch.extend_from_slice(&[b' '; INPUT_PADDING]);

        let mut patched = false;
        for at in text::lone_surrogates(bytes) {
            let escape =
                self.scratch.get_mut(at..at + 6).filter(|_| surrogates == Surrogates::Replace);
            escape.ok_or(ScanError::LoneSurrogate)?.copy_from_slice(br"\ufffd");
            patched = true;
        }
        // Between tokens a line break is white space to the parser, but ends the message for some
        // readers, which would then run what follows as a message of its own.
        let forwarded = if patched || memchr::memchr2(b'\r', b'\n', bytes).is_some() {
            let flat = self
                .scratch
                .iter()
                .map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte });
            self.mended.clear();
            self.mended.extend(flat.take(bytes.len()));
            &self.mended
        } else {
            bytes
        };

        let mut tape = Tape(mem::take(&mut self.nodes));
        simd_json::fill_tape_padded(&mut self.scratch, bytes.len(), &mut self.buffers, &mut tape)?;
        measure(bytes, self.buffers.structural_indexes(), &mut self.spans, &mut self.open);
        let document = Document { bytes: forwarded, nodes: tape.0, spans: &self.spans };
        let frame = Frame { document, home: &mut self.nodes };
        refuse_duplicate_keys(frame.root(), &frame.document.nodes, &mut self.keys)?;
        Ok(frame)
    }
}

impl From<simd_json::Error> for ScanError {
    fn from(error: simd_json::Error) -> Self {
        match error.error() {
            ErrorType::InvalidUtf8 => Self::Encoding,
            ErrorType::DepthLimitExceeded => Self::TooDeep,
            _ => Self::Syntax(error.index()),
        }
    }
}

/// One JSON value: valid UTF-8, within the limits, with no repeated key and no line break.
pub struct Frame<'a> {
    document: Document<'a>,
    home: &'a mut Vec<Node<'static>>,
}

impl Frame<'_> {
    #[inline]
    pub fn root(&self) -> Json<'_> {
        Json::root(&self.document)
    }

    pub fn bytes(&self) -> &[u8] {
        self.document.bytes
    }
}

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        *self.home = Tape(mem::take(&mut self.document.nodes)).reset().0;
    }
}

self_cell!(
    struct Cell {
        owner: MutBorrow<(Scanner, Vec<u8>)>,
        #[covariant]
        dependent: Frame,
    }
);

/// A frame with buffers of its own, which can be kept or sent to another thread.
pub struct OwnedFrame(Cell);

impl OwnedFrame {
    pub fn scan(bytes: Vec<u8>, surrogates: Surrogates) -> Result<Self, ScanError> {
        Self::scan_or_return(bytes, surrogates).map_err(|(error, _)| error)
    }

    /// As [`OwnedFrame::scan`], but a failure gives the bytes back.
    pub fn scan_or_return(
        bytes: Vec<u8>,
        surrogates: Surrogates,
    ) -> Result<Self, (ScanError, Vec<u8>)> {
        let cell = Cell::try_new_or_recover(MutBorrow::new((Scanner::default(), bytes)), |owner| {
            let (scanner, bytes) = owner.borrow_mut();
            scanner.scan(bytes, surrogates)
        });
        cell.map(Self).map_err(|(owner, error)| (error, owner.into_inner().1))
    }

    pub fn root(&self) -> Json<'_> {
        self.0.borrow_dependent().root()
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.borrow_dependent().bytes()
    }
}

impl std::fmt::Debug for OwnedFrame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.root().fmt(f)
    }
}

/// Gives each node its span. Every structural index but those of `, : } ]` starts one node.
fn measure(bytes: &[u8], structurals: &[u32], spans: &mut Vec<Span>, open: &mut Vec<usize>) {
    spans.clear();
    open.clear();
    let mut rest = structurals;
    while let Some(&start) = rest.split_off_first() {
        match bytes.get(start as usize) {
            None | Some(b',') => {}
            Some(b'{' | b'[') => {
                open.push(spans.len());
                spans.push(Span { start, end: start });
            }
            Some(b'}' | b']') => {
                if let Some(span) = open.pop().and_then(|node| spans.get_mut(node)) {
                    span.end = start + 1;
                }
            }
            Some(_) => {
                let next = rest.first().map_or(bytes.len(), |&next| next as usize);
                let (before, after) = bytes.split_at_checked(next).unwrap_or((bytes, b""));
                let end = match before.last() {
                    Some(b'!'..) => next,
                    _ => before.trim_ascii_end().len(),
                };
                spans.push(Span { start, end: end as u32 });
                if matches!(after.first(), Some(b',' | b':')) {
                    rest.split_off_first();
                }
            }
        }
    }
}

fn refuse_duplicate_keys(
    root: Json<'_>,
    nodes: &[Node<'_>],
    keys: &mut HashTable<usize>,
) -> Result<(), ScanError> {
    for (index, node) in nodes.iter().enumerate() {
        let repeated = match node {
            Node::Object { len: 2..=FEW_KEYS, .. } => repeated_of_few(root.at(index)),
            Node::Object { len: 2.., .. } => repeated_of_many(root.at(index), keys),
            _ => None,
        };
        if let Some(value) = repeated {
            return Err(ScanError::DuplicateKey(value.key().span().start as usize));
        }
    }
    Ok(())
}

/// Only a key with the length and the last byte of an earlier one is compared.
#[inline]
fn repeated_of_few(object: Json<'_>) -> Option<Json<'_>> {
    let mut sorts = 0_u64;
    object.members().enumerate().find_map(|(position, (name, value))| {
        let last = name.bytes().next_back().unwrap_or_default();
        let sort = 1 << ((name.len() * 7 + usize::from(last)) % 64);
        let may_repeat = sorts & sort != 0;
        sorts |= sort;
        (may_repeat && object.members().take(position).any(|(earlier, _)| earlier == name))
            .then_some(value)
    })
}

fn repeated_of_many<'f>(object: Json<'f>, keys: &mut HashTable<usize>) -> Option<Json<'f>> {
    let hasher = DefaultHashBuilder::default();
    let name_at = |index: &usize| object.at(*index).as_str();
    keys.clear();
    // Clearing costs the table's capacity, which one huge object must not charge to all the others.
    keys.shrink_to(object.len().max(256), |_| 0);
    for (name, value) in object.members() {
        let hash = hasher.hash_one(Some(name));
        match keys.entry(
            hash,
            |index| name_at(index) == Some(name),
            |index| hasher.hash_one(name_at(index)),
        ) {
            Entry::Occupied(_) => return Some(value),
            Entry::Vacant(slot) => _ = slot.insert(value.key().index()),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(bytes: impl AsRef<[u8]>) -> Result<OwnedFrame, ScanError> {
        OwnedFrame::scan(bytes.as_ref().to_vec(), Surrogates::Refuse)
    }

    #[test]
    fn spans_cover_each_value_as_written() {
        let frame = scan(r#"{ "a" : [ 1.50 , "x\n" , {} ] , "b" : null }"#).unwrap();
        let list = frame.root().get("a").unwrap();
        assert_eq!(list.to_string(), r#"[ 1.50 , "x\n" , {} ]"#);
        assert_eq!(
            list.items().map(|item| item.to_string()).collect::<Vec<_>>(),
            ["1.50", r#""x\n""#, "{}"]
        );
        let text = list.items().nth(1).unwrap();
        assert_eq!((text.as_str(), text.path_from(frame.root()).as_str()), (Some("x\n"), "a[1]"));
        assert!(list.key().is_key() && !text.is_key());
    }

    #[test]
    fn a_repeated_key_is_refused_at_any_depth_and_in_any_spelling() {
        let many: String = (0..40).map(|n| format!(r#""k{n}":0,"#)).collect();
        for text in [
            r#"{"a":1,"a":2}"#,
            r#"[{"x":{"name":1,"n\u0061me":2}}]"#,
            &format!(r#"{{{many}"k7":1}}"#),
        ] {
            assert!(matches!(scan(text), Err(ScanError::DuplicateKey(_))), "{text}");
        }
        assert!(scan(format!(r#"{{{many}"a":{{{many}"a":1}}}}"#)).is_ok());
    }

    #[test]
    fn line_breaks_never_survive_into_the_forwarded_bytes() {
        assert_eq!(
            scan("\u{feff}{\"a\":\r{\"b\":1}\n}\r\n").unwrap().bytes(),
            br#"{"a": {"b":1} }"#
        );
        assert!(matches!(scan("{\"a\":\"x\ry\"}"), Err(ScanError::Syntax(_))));
    }

    #[test]
    fn a_lone_surrogate_is_refused_or_replaced() {
        let text = br#"["\ud83d\ude00 \ud83d", "\\ud83d", "\uDE00"]"#;
        assert_eq!(scan(text).unwrap_err(), ScanError::LoneSurrogate);
        let frame = OwnedFrame::scan(text.to_vec(), Surrogates::Replace).unwrap();
        assert_eq!(frame.bytes(), br#"["\ud83d\ude00 \ufffd", "\\ud83d", "\ufffd"]"#);
    }

    #[test]
    fn what_parsers_disagree_on_is_refused() {
        for text in ["[NaN]", "[1e999]", "{}{}", "[1,]", "", "[01]"] {
            assert!(matches!(scan(text), Err(ScanError::Syntax(_))), "{text}");
        }
        assert_eq!(scan(b"[\"\xff\"]").unwrap_err(), ScanError::Encoding);
        let nested = |depth| "[".repeat(depth) + "1" + &"]".repeat(depth);
        assert!(scan(nested(MAX_DEPTH)).is_ok());
        assert_eq!(scan(nested(MAX_DEPTH + 1)).unwrap_err(), ScanError::TooDeep);
    }

    #[test]
    fn values_are_counted_outside_strings_only() {
        let commas = "0,".repeat(MAX_NODES + 1);
        assert_eq!(scan(format!("[{commas}0]")).unwrap_err(), ScanError::TooManyValues);
        assert!(scan(format!(r#"["{commas}"]"#)).is_ok());
    }
}
