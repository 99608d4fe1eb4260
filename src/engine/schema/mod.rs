//! A tool's JSON Schema, compiled to check frames in place.

mod bounds;
mod mismatch;
mod patterns;
mod repair;
mod tape;

use jsonschema::{Draft, PatternOptions, ValidationError, Validator};
use serde_json::Value;

use self::bounds::{MAX_NESTING, MAX_NODES, MAX_PROPERTY_PATTERNS};
pub(super) use self::mismatch::Mismatch;
use self::tape::{Pass, Stopped, Tape};
use super::budget::{Budget, Overrun};
use crate::frame::Json;

/// For compiling. The costliest level that is known, one of `unevaluatedProperties`, takes over 8 KiB.
const STACK_PER_LEVEL: usize = 32 << 10;

pub(super) struct Schema {
    validator: Validator<Tape>,
    document: Value,
    /// How many keywords could not be used and are left to the server.
    pub(super) skipped: usize,
}

/// Whether `format` is checked. Servers are left to check their own input; clients check output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Formats {
    Ignored,
    Checked,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error("it has more than {MAX_NODES} values")]
    TooLarge,
    #[error("its references could nest more than {MAX_NESTING} deep")]
    TooEntangled,
    #[error("it has more than {MAX_PROPERTY_PATTERNS} patterns for property names")]
    TooManyPatterns,
    #[error("a reference in it leads nowhere, or outside the schema")]
    Reference,
    #[error("it is not valid JSON Schema")]
    Invalid { detail: String },
}

impl Schema {
    pub(super) fn compile(schema: Json<'_>, formats: Formats) -> Result<Self, Unusable> {
        if schema.extent().len() > MAX_NODES {
            return Err(Unusable::TooLarge);
        }
        let mut document = schema.to_value();
        let patterns = repair::tidy(&mut document);
        let stack = (bounds::check(&document, patterns.admitted)? + 8) * STACK_PER_LEVEL;
        let drafts = repair::drafts(&mut document);
        let build = || build_as_any(&document, &drafts, formats).map_err(|it| Unusable::from(&it));
        let validator = stacker::maybe_grow(stack, stack, build)?;
        Ok(Self { validator, document, skipped: patterns.skipped })
    }

    pub(super) fn accepts(&self, value: Json<'_>, budget: &Budget<'_>) -> Result<bool, Overrun> {
        let pass = Pass::new(budget, usize::MAX, &[]);
        pass.run(value, |root| self.validator.is_valid(root)).map_err(|Stopped| Overrun)
    }

    /// Whether the schema has a property `name` that is meant for a secret, at any depth.
    pub(super) fn declares(&self, name: &str, is_meant: &dyn Fn(&Value) -> bool) -> bool {
        let mut pending = vec![&self.document];
        while let Some(node) = pending.pop() {
            if node
                .get("properties")
                .and_then(|properties| properties.get(name))
                .is_some_and(is_meant)
            {
                return true;
            }
            pending.extend(node.as_object().into_iter().flat_map(|members| members.values()));
            pending.extend(node.as_array().into_iter().flatten());
        }
        false
    }
}

/// Compiles under the first of `drafts` that takes the schema, or fails as the first did.
fn build_as_any(
    document: &Value,
    (first, others): &(Draft, &[Draft]),
    formats: Formats,
) -> Result<Validator<Tape>, ValidationError<'static>> {
    let build = |draft: Draft| {
        jsonschema::options_for::<Tape>()
            .offline()
            .with_draft(draft)
            .should_validate_formats(formats == Formats::Checked)
            .without_content_media_type_support("application/json")
            .without_content_encoding_support("base64")
            .with_pattern_options(PatternOptions::regex().size_limit(patterns::MAX_BYTES))
            .build(document)
    };
    build(*first).or_else(|error| others.iter().find_map(|draft| build(*draft).ok()).ok_or(error))
}

impl From<&ValidationError<'_>> for Unusable {
    fn from(error: &ValidationError<'_>) -> Self {
        match error.kind() {
            jsonschema::error::ValidationErrorKind::Referencing(_) => Self::Reference,
            _ => Self::Invalid { detail: format!("{}: {}", error.instance_path(), error.masked()) },
        }
    }
}
