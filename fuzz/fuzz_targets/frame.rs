//! The scanner against serde_json: both must accept the same text and read the same value from it.

#![no_main]

use std::collections::HashSet;
use std::fmt;

use libfuzzer_sys::fuzz_target;
use ravelin::frame::{Json, Kind, Salvage, ScanError, Scanner, Splice, Surrogates, trim};
use ravelin::mcp::Message;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

fuzz_target!(|bytes: &[u8]| {
    let expected = serde_json::from_slice::<Plain>(trim(bytes));
    let mut scanner = Scanner::default();
    match (scanner.scan(bytes, Surrogates::Refuse), expected) {
        (Ok(frame), Ok(expected)) => {
            assert!(!frame.bytes().iter().any(|byte| matches!(byte, b'\r' | b'\n')));
            assert_same(frame.root(), &expected);
            assert_eq!(serde_json::from_slice::<Plain>(frame.bytes()).ok(), Some(expected));
            check_splice(frame.root());
            check_salvage(frame.root());
        }
        (Ok(_), Err(error)) => panic!("the scanner accepted what serde_json refuses: {error}"),
        // The two differ in which numbers at the edge of a double's range they take.
        (Err(ScanError::Syntax(_)), Ok(expected))
            if has_exponent_or_long_number(bytes) && expected.has_number() => {}
        (Err(error), Ok(_)) => panic!("the scanner refused ordinary JSON: {error}"),
        (Err(_), Err(_)) => _ = Salvage::of(bytes, bytes),
    }
    if let Ok(mended) = scanner.scan(bytes, Surrogates::Replace) {
        assert_same(
            mended.root(),
            &serde_json::from_slice(mended.bytes()).expect("mending broke the frame"),
        );
    }
});

/// Each node has the oracle's value, and its span holds exactly that value.
fn assert_same(node: Json<'_>, expected: &Plain) {
    assert_eq!(serde_json::from_slice::<Plain>(node.raw()).ok().as_ref(), Some(expected));
    match expected {
        Plain::Null => assert!(node.is_null()),
        Plain::Bool(value) => assert_eq!(node.as_bool(), Some(*value)),
        Plain::Number(value) => assert!(
            node.as_f64().is_some_and(|read| (read - value).abs() <= value.abs() * 1e-12 + 1e-300)
        ),
        Plain::Text(value) => assert_eq!(node.as_str(), Some(value.as_str())),
        Plain::List(items) => {
            assert_eq!((node.kind(), node.len()), (Kind::Array, items.len()));
            node.items().zip(items).for_each(|(item, expected)| assert_same(item, expected));
        }
        Plain::Map(members) => {
            assert_eq!((node.kind(), node.len()), (Kind::Object, members.len()));
            for ((key, value), (expected_key, expected)) in node.members().zip(members) {
                assert_eq!(key, expected_key);
                assert_same(value, expected);
            }
        }
    }
}

/// Dropping entries anywhere leaves valid JSON.
fn check_splice(root: Json<'_>) {
    let mut splice = Splice::default();
    for node in root.extent().map(|index| root.at(index)) {
        splice.retain_items(node, |item| item.raw().len() % 3 != 0);
        splice.retain_members(node, |key, _| key.len() % 2 == 0);
    }
    serde_json::from_slice::<Plain>(&splice.apply(root)).expect("splicing broke the frame");
}

/// An id that is salvaged from a message is that message's id.
fn check_salvage(root: Json<'_>) {
    if let (Ok(_), Some(salvaged)) = (Message::parse(root), Salvage::of(root.raw(), root.raw()).id)
    {
        assert_eq!(root.get("id").map(|id| id.to_string()), Some(salvaged));
    }
}

fn has_exponent_or_long_number(bytes: &[u8]) -> bool {
    let long = bytes.split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() > 300);
    long || bytes
        .windows(2)
        .any(|pair| pair[0].is_ascii_digit() && pair[1].eq_ignore_ascii_case(&b'e'))
}

/// JSON as serde_json reads it, less objects that repeat a key.
#[derive(Debug, PartialEq)]
enum Plain {
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Plain>),
    Map(Vec<(String, Plain)>),
}

impl Plain {
    fn has_number(&self) -> bool {
        match self {
            Self::List(items) => items.iter().any(Self::has_number),
            Self::Map(members) => members.iter().any(|(_, value)| value.has_number()),
            other => matches!(other, Self::Number(_)),
        }
    }
}

impl<'de> Deserialize<'de> for Plain {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PlainVisitor)
    }
}

struct PlainVisitor;

impl<'de> Visitor<'de> for PlainVisitor {
    type Value = Plain;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Plain, E> {
        Ok(Plain::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Plain, E> {
        Ok(Plain::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Plain, E> {
        Ok(Plain::Number(value as f64))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Plain, E> {
        Ok(Plain::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Plain, E> {
        Ok(Plain::Number(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Plain, E> {
        Ok(Plain::Text(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Plain, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Plain::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Plain, A::Error> {
        let members: Vec<(String, Plain)> =
            std::iter::from_fn(|| members.next_entry().transpose()).collect::<Result<_, _>>()?;
        let distinct: HashSet<&String> = members.iter().map(|(key, _)| key).collect();
        if distinct.len() == members.len() {
            Ok(Plain::Map(members))
        } else {
            Err(A::Error::custom("a repeated key"))
        }
    }
}
