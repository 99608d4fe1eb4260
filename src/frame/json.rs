//! A cursor over a scanned frame.

use std::fmt::{self, Write as _};
use std::ops::Range;

use simd_json::{Node, StaticNode};

/// What a scan leaves: the bytes, and a node and a span for each value and key in them.
pub(super) struct Document<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) nodes: Vec<Node<'a>>,
    pub(super) spans: &'a [Span],
}

/// Where a value stands in its frame's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// One value or key of a frame. Asking for the wrong type gives `None` or an empty iterator.
#[derive(Clone, Copy)]
pub struct Json<'f> {
    document: &'f Document<'f>,
    index: usize,
}

impl<'f> Json<'f> {
    pub(super) fn root(document: &'f Document<'f>) -> Self {
        Self { document, index: 0 }
    }

    #[inline]
    fn node(self) -> &'f Node<'f> {
        self.document.nodes.get(self.index).unwrap_or(&Node::Static(StaticNode::Null))
    }

    /// The position among the frame's nodes, which are in document order.
    #[inline]
    pub fn index(self) -> usize {
        self.index
    }

    /// The node of the same frame at `index`.
    #[inline]
    pub fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    /// The indexes of this node and of all inside it.
    #[inline]
    pub fn extent(self) -> Range<usize> {
        self.index..self.index + 1 + nodes_inside(self.node())
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.node() {
            Node::String(_) => Kind::String,
            Node::Object { .. } => Kind::Object,
            Node::Array { .. } => Kind::Array,
            Node::Static(StaticNode::Null) => Kind::Null,
            Node::Static(StaticNode::Bool(_)) => Kind::Bool,
            Node::Static(_) => Kind::Number,
        }
    }

    #[inline]
    pub fn is_object(self) -> bool {
        self.kind() == Kind::Object
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.kind() == Kind::Null
    }

    /// The string with its escapes decoded.
    #[inline]
    pub fn as_str(self) -> Option<&'f str> {
        match self.node() {
            Node::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_bool(self) -> Option<bool> {
        match self.node() {
            Node::Static(StaticNode::Bool(value)) => Some(*value),
            _ => None,
        }
    }

    /// A number written as an integer: `7.0` is not one.
    pub fn as_i64(self) -> Option<i64> {
        match *self.node() {
            Node::Static(StaticNode::I64(value)) => Some(value),
            Node::Static(StaticNode::U64(value)) => value.try_into().ok(),
            _ => None,
        }
    }

    #[inline]
    pub fn as_u64(self) -> Option<u64> {
        match *self.node() {
            Node::Static(StaticNode::I64(value)) => value.try_into().ok(),
            Node::Static(StaticNode::U64(value)) => Some(value),
            _ => None,
        }
    }

    pub fn as_f64(self) -> Option<f64> {
        match *self.node() {
            Node::Static(StaticNode::I64(value)) => Some(value as f64),
            Node::Static(StaticNode::U64(value)) => Some(value as f64),
            Node::Static(StaticNode::F64(value)) => Some(value),
            _ => None,
        }
    }

    /// The number of members or items; zero for anything else.
    pub fn len(self) -> usize {
        match self.node() {
            Node::Object { len, .. } | Node::Array { len, .. } => *len,
            _ => 0,
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(self, key: &str) -> Option<Self> {
        self.members().find_map(|(name, value)| (name == key).then_some(value))
    }

    #[inline]
    pub fn str_at(self, key: &str) -> Option<&'f str> {
        self.get(key)?.as_str()
    }

    /// The value reached by following `keys` through nested objects.
    pub fn dig(self, keys: &[&str]) -> Option<Self> {
        keys.iter().try_fold(self, |value, key| value.get(key))
    }

    #[inline]
    pub fn members(self) -> Members<'f> {
        let left = if let Node::Object { len, .. } = self.node() { *len } else { 0 };
        Members { key: self.at(self.index + 1), left }
    }

    #[inline]
    pub fn items(self) -> Items<'f> {
        let left = if let Node::Array { len, .. } = self.node() { *len } else { 0 };
        Items { item: self.at(self.index + 1), left }
    }

    /// The key's own node, for a value that came from [`Json::members`] or [`Json::get`].
    pub fn key(self) -> Self {
        self.at(self.index.saturating_sub(1))
    }

    /// Whether this node is an object's key rather than a value.
    pub fn is_key(self) -> bool {
        let after = self.document.bytes.get(self.span().end as usize..).unwrap_or_default();
        after.trim_ascii_start().starts_with(b":")
    }

    /// Every string and key at any depth, in document order.
    #[inline]
    pub fn strings(self) -> impl Iterator<Item = (Self, &'f str)> {
        self.extent().filter_map(move |index| Some((self.at(index), self.at(index).as_str()?)))
    }

    #[inline]
    pub fn span(self) -> Span {
        self.document.spans.get(self.index).copied().unwrap_or_default()
    }

    /// The value as it was written.
    #[inline]
    pub fn raw(self) -> &'f [u8] {
        self.document.bytes.get(self.span().range()).unwrap_or_default()
    }

    /// The whole frame that this value is part of, which spans refer to.
    #[inline]
    pub fn frame_bytes(self) -> &'f [u8] {
        self.document.bytes
    }

    /// The way from `ancestor` down to this node, such as `content[0].text`. Keys are peer text.
    pub fn path_from(self, ancestor: Self) -> String {
        let holds = |value: &Self| value.extent().end > self.index;
        let mut path = String::new();
        let mut at = ancestor;
        while at.index < self.index {
            if let Some((key, value)) = at.members().find(|(_, value)| holds(value)) {
                let _ = write!(path, "{}{key}", if path.is_empty() { "" } else { "." });
                at = value;
            } else if let Some((position, item)) =
                at.items().enumerate().find(|(_, item)| holds(item))
            {
                let _ = write!(path, "[{position}]");
                at = item;
            } else {
                break;
            }
        }
        path
    }

    /// An owned copy, for work off the path of an ordinary message.
    pub fn to_value(self) -> serde_json::Value {
        match *self.node() {
            Node::String(text) => text.into(),
            Node::Object { .. } => {
                self.members().map(|(key, value)| (key, value.to_value())).collect()
            }
            Node::Array { .. } => self.items().map(Self::to_value).collect(),
            Node::Static(StaticNode::Null) => serde_json::Value::Null,
            Node::Static(StaticNode::Bool(value)) => value.into(),
            Node::Static(StaticNode::I64(value)) => value.into(),
            Node::Static(StaticNode::U64(value)) => value.into(),
            Node::Static(StaticNode::F64(value)) => value.into(),
        }
    }
}

#[inline]
fn nodes_inside(node: &Node<'_>) -> usize {
    match node {
        Node::Object { count, .. } | Node::Array { count, .. } => *count,
        _ => 0,
    }
}

/// The value as it was written.
impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(self.raw()))
    }
}

impl fmt::Debug for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone)]
pub struct Members<'f> {
    key: Json<'f>,
    left: usize,
}

impl<'f> Iterator for Members<'f> {
    type Item = (&'f str, Json<'f>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let Json { document, index } = self.key;
        let [Node::String(name), node, ..] = document.nodes.get(index..)? else { return None };
        self.key.index = index + 2 + nodes_inside(node);
        let value = self.key.at(index + 1);
        Some((name, value))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

#[derive(Clone)]
pub struct Items<'f> {
    item: Json<'f>,
    left: usize,
}

impl<'f> Iterator for Items<'f> {
    type Item = Json<'f>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let item = self.item;
        self.item.index = item.extent().end;
        Some(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Members<'_> {}
impl ExactSizeIterator for Items<'_> {}
