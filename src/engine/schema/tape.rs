//! Lets the validator read a frame where it lies, and stops it when time or stack runs out.

use std::borrow::Cow;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use jsonschema::JsonType;
use jsonschema::json::{self, NodeIdentity};
use serde_json::{Number, Value};

use crate::engine::budget::Budget;
use crate::frame::{Items, Json, Kind, Members};

/// What one look at a node counts for in the budget.
const STEP_COST: usize = 32;
/// How much stack a pass may take. A recursive schema takes more for each level of its value, and
/// a worker has 2 MiB.
const MAX_STACK_BYTES: usize = 512 << 10;
/// Arrays of strings up to this length are checked for repeats pair by pair, with no allocation.
const PAIRWISE_ITEMS: usize = 32;

pub(super) struct Tape;

impl json::Json for Tape {
    type Node<'a> = Node<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = ();

    // A lookup walks the members, so one pass over them is never the worse choice.
    const KEYS_PER_LOOKUP: usize = 64;
    const MEMBERS_PER_PROPERTY: usize = 64;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>((): &mut (), name: &str, f: impl FnOnce(Node<'_>) -> T) -> T {
        f(Node::Name(name))
    }
}

/// One pass of the validator over one value.
pub(super) struct Pass<'a> {
    budget: &'a Budget<'a>,
    steps_left: Cell<usize>,
    stack_start: usize,
    /// The indexes of strings that are read as the numbers they spell, in order.
    numeric: &'a [usize],
}

/// The pass used up its steps or its stack, or the message its budget.
pub(super) struct Stopped;

impl<'a> Pass<'a> {
    pub(super) fn new(budget: &'a Budget<'a>, steps: usize, numeric: &'a [usize]) -> Self {
        Self { budget, steps_left: Cell::new(steps), stack_start: stack_position(), numeric }
    }

    /// The validator cannot be asked to stop, and a server chooses the schema. So the node that it
    /// reads once time is up unwinds to here, which runs no panic hook and prints nothing.
    pub(super) fn run<T>(
        &'a self,
        value: Json<'a>,
        validate: impl FnOnce(Node<'a>) -> T,
    ) -> Result<T, Stopped> {
        let root = Node::Value(Cursor { json: value, pass: self });
        catch_unwind(AssertUnwindSafe(|| validate(root))).map_err(|_| Stopped)
    }

    #[inline]
    fn step(&self, steps: usize) {
        let has_stack = stack_position().abs_diff(self.stack_start) < MAX_STACK_BYTES;
        match self.steps_left.get().checked_sub(steps).filter(|_| has_stack) {
            Some(left) if self.budget.spend(steps * STEP_COST).is_ok() => self.steps_left.set(left),
            _ => resume_unwind(Box::new(Stopped)),
        }
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}

#[derive(Clone, Copy)]
pub(super) enum Node<'a> {
    Value(Cursor<'a>),
    /// A property's name, for `propertyNames`.
    Name(&'a str),
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    json: Json<'a>,
    pass: &'a Pass<'a>,
}

impl<'a> Cursor<'a> {
    fn kind(self) -> Kind {
        self.pass.step(1);
        match self.json.kind() {
            Kind::String if self.pass.numeric.binary_search(&self.json.index()).is_ok() => {
                Kind::Number
            }
            kind => kind,
        }
    }

    fn node(self, json: Json<'a>) -> Node<'a> {
        Node::Value(Self { json, ..self })
    }
}

impl<'a> Node<'a> {
    fn of_kind(self, kind: Kind) -> Option<Cursor<'a>> {
        match self {
            Self::Value(cursor) if cursor.kind() == kind => Some(cursor),
            _ => None,
        }
    }

    fn text(self) -> Option<&'a str> {
        if let Self::Name(name) = self {
            return Some(name);
        }
        let cursor = self.of_kind(Kind::String)?;
        cursor.json.as_str().inspect(|text| cursor.pass.step(text.len() / 256))
    }
}

impl<'a> json::Node<'a, Tape> for Node<'a> {
    type Object = Cursor<'a>;
    type Array = Cursor<'a>;
    type Number = Number;

    fn as_object(&self) -> Option<Cursor<'a>> {
        self.of_kind(Kind::Object)
    }

    fn as_array(&self) -> Option<Cursor<'a>> {
        self.of_kind(Kind::Array)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.text().map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<Number> {
        let json = self.of_kind(Kind::Number)?.json;
        match json.to_value() {
            Value::Number(number) => Some(number),
            _ => spelled_number(json.as_str()?),
        }
    }

    fn as_boolean(&self) -> Option<bool> {
        self.of_kind(Kind::Bool)?.json.as_bool()
    }

    fn is_null(&self) -> bool {
        self.of_kind(Kind::Null).is_some()
    }

    fn json_type(&self) -> JsonType {
        let Self::Value(cursor) = self else { return JsonType::String };
        match cursor.kind() {
            Kind::Null => JsonType::Null,
            Kind::Bool => JsonType::Boolean,
            Kind::Number => JsonType::Number,
            Kind::String => JsonType::String,
            Kind::Array => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match self.text() {
            Some(text) => expected.as_str() == Some(text),
            None => json::cmp::equal(&self.to_value(), expected),
        }
    }

    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(match (self, self.as_number()) {
            (_, Some(number)) => number.into(),
            (Self::Name(name), None) => (*name).into(),
            (Self::Value(Cursor { json, pass }), None) => {
                pass.step(json.extent().len() + json.raw().len() / 256);
                json.to_value()
            }
        })
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(match self {
            Self::Name(name) => NodeIdentity::tagged(name.as_ptr().addr(), 1),
            Self::Value(cursor) => {
                cursor.pass.step(1);
                NodeIdentity::new(cursor.json.index())
            }
        })
    }
}

pub(super) fn spelled_number(text: &str) -> Option<Number> {
    text.trim().parse().ok()
}

/// An object's members or an array's items, as nodes.
pub(super) struct Children<'a, I>(Cursor<'a>, I);

impl<'a> Iterator for Children<'a, Members<'a>> {
    type Item = (&'a str, Node<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.pass.step(1);
        self.1.next().map(|(name, value)| (name, self.0.node(value)))
    }
}

impl<'a> Iterator for Children<'a, Items<'a>> {
    type Item = Node<'a>;

    fn next(&mut self) -> Option<Node<'a>> {
        self.0.pass.step(1);
        self.1.next().map(|item| self.0.node(item))
    }
}

impl<'a> json::Object<'a, Tape> for Cursor<'a> {
    type Node = Node<'a>;
    type MemberName = &'a str;
    type MembersIter = Children<'a, Members<'a>>;

    fn len(&self) -> usize {
        self.json.len()
    }

    fn get(&self, key: &Box<str>) -> Option<Node<'a>> {
        self.pass.step(1 + self.json.len() / 8);
        self.json.get(key).map(|value| self.node(value))
    }

    fn members(&self) -> Self::MembersIter {
        Children(*self, self.json.members())
    }
}

impl<'a> json::Array<'a, Tape> for Cursor<'a> {
    type Node = Node<'a>;
    type ElementsIter = Children<'a, Items<'a>>;

    fn len(&self) -> usize {
        self.json.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        Children(*self, self.json.items())
    }

    fn is_unique(&self) -> bool {
        let texts = || self.elements().map(Node::text);
        if self.json.len() <= PAIRWISE_ITEMS && texts().all(|text| text.is_some()) {
            return texts()
                .enumerate()
                .all(|(position, text)| !texts().take(position).any(|other| other == text));
        }
        let values: Vec<_> = self.elements().map(|item| json::Node::to_value(&item)).collect();
        json::unique::is_unique(&values)
    }
}
