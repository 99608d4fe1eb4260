//! The small value types that policies and configs share.
//!
//! Each is checked inside its visitor, where serde_yaml still knows the line.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub(crate) use super::diagnostic::{Invalid, suggest};

/// Implements `Deserialize` and `JsonSchema` for a type that is written as text or a number.
macro_rules! from_text {
    ($type:ty, $json_type:tt) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                $crate::policy::values::parse_text(input)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": $json_type })
            }
        }
    };
}
pub(crate) use from_text;

pub(crate) fn parse_text<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
    input: D,
) -> Result<T, D::Error> {
    input.deserialize_any(TextVisitor(PhantomData))
}

struct TextVisitor<T>(PhantomData<T>);

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<T, E> {
            value.to_string().parse().map_err(E::custom)
        }
    )*};
}

impl<T: FromStr<Err: Display>> Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text or a number")
    }

    visit_as_text!(visit_str: &str, visit_u64: u64, visit_i64: i64, visit_f64: f64, visit_bool: bool);
}

/// For an optional key that must have a value once it is written: `server:` with nothing after it
/// would otherwise match every server.
pub(crate) fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

/// A list, which may be written as its only element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List<T>(pub(crate) Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(ListVisitor(PhantomData)).map(Self)
    }
}

struct ListVisitor<T>(PhantomData<T>);

macro_rules! visit_as_element {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<Vec<T>, E> {
            Ok(vec![T::deserialize(value.into_deserializer())?])
        }
    )*};
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one value or a list")
    }

    visit_as_element!(visit_str: &str, visit_u64: u64, visit_i64: i64, visit_f64: f64, visit_bool: bool);

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Vec<T>, A::Error> {
        Ok(vec![T::deserialize(MapAccessDeserializer::new(members))?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items))
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}OrList", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let element = generator.subschema_for::<T>();
        json_schema!({ "anyOf": [element, { "type": "array", "items": element }] })
    }
}

/// The name of a bundled policy, or a path. Left blank, it must not fall back to a milder policy.
pub(crate) struct Spec(pub String);
from_text!(Spec, "string");

impl FromStr for Spec {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim() {
            "" => {
                Err(Invalid::new("no policy is named", "write minimal, default, strict or a path"))
            }
            text => Ok(Self(text.to_owned())),
        }
    }
}

/// Refuses what would be taken for a folder's literal name, and so guard nothing.
pub(super) fn check_folder(folder: &Path) -> Result<(), Invalid> {
    let text = folder.to_string_lossy();
    let (problem, suggestion) = match &*text {
        "" => ("is blank", "write a path, or `.` for this file's folder"),
        _ if text.starts_with('$') => {
            ("names a variable", "write the path out; it may start with `~/`")
        }
        _ if text.contains('*') => {
            ("is a glob", "name the folder itself, which covers all that is in it")
        }
        _ => return Ok(()),
    };
    Err(Invalid::new(format!("the folder `{text}` {problem}"), suggestion))
}

/// A number of bytes, written as a number or as `16MiB`.
pub(crate) struct Size(u64);

from_text!(Size, ["integer", "string"]);

impl FromStr for Size {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let size = text.parse::<bytesize::ByteSize>().ok().filter(|size| size.0 > 0);
        size.map(|size| Self(size.0)).ok_or_else(|| {
            Invalid::new(
                format!("`{text}` is not a size"),
                "write a number of bytes above zero, or one like 16MiB",
            )
        })
    }
}

pub(crate) fn size<'de, T: TryFrom<u64, Error: Display>, D: Deserializer<'de>>(
    input: D,
) -> Result<T, D::Error> {
    T::try_from(Size::deserialize(input)?.0).map_err(Error::custom)
}

pub(crate) fn optional_size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<Size>::deserialize(input)?.map(|size| size.0))
}

/// A length of time, written as seconds or as `90m`, `12h` or `30d`.
pub(crate) struct Time(Duration);

from_text!(Time, ["number", "string"]);

/// Far enough for any setting, and near enough to add to a clock reading without overflow.
pub(super) const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

impl FromStr for Time {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let spelled = || {
            let days = jiff::SpanRelativeTo::days_are_24_hours();
            text.parse::<jiff::Span>().ok()?.to_duration(days).ok()?.try_into().ok()
        };
        let time = text
            .parse()
            .map_or_else(|_| spelled(), |seconds| Duration::try_from_secs_f64(seconds).ok());
        time.map(|time| Self(time.min(LONGEST))).ok_or_else(|| {
            Invalid::new(
                format!("`{text}` is not a length of time"),
                "write seconds, or one like 90m, 12h or 30d",
            )
        })
    }
}

pub(crate) fn time<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    Ok(Time::deserialize(input)?.0)
}

/// A [`time`] that zero makes no sense for.
pub(crate) fn timeout<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    struct Timeout(Duration);

    impl FromStr for Timeout {
        type Err = Invalid;

        fn from_str(text: &str) -> Result<Self, Invalid> {
            match text.parse::<Time>()?.0 {
                Duration::ZERO => {
                    Err(Invalid::new("nothing can finish in no time", "write a time above zero"))
                }
                time => Ok(Self(time)),
            }
        }
    }

    parse_text(input).map(|Timeout(time)| time)
}

pub(crate) fn optional_time<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Duration>, D::Error> {
    Ok(Option::<Time>::deserialize(input)?.map(|time| time.0))
}

/// An `http` or `https` URL. The error leaves the text out, since a URL may hold a secret.
pub(crate) fn web_url(text: &str) -> Result<url::Url, Invalid> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        Invalid::new("not an http or https URL", "write one like https://example.com/path")
    })
}

/// A path written in `file`, as an absolute one.
pub(crate) fn beside(file: &Path, path: &Path) -> PathBuf {
    if path.starts_with("~") {
        path.to_owned()
    } else {
        absolute(&file.with_file_name(".").join(path))
    }
}

/// A leading `~` stays, for whoever knows the home folder.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).ok().filter(|_| !path.starts_with("~"));
    absolute.unwrap_or_else(|| path.components().collect())
}
