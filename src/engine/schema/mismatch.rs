//! A second look at arguments that the schema rejects: forgive what real servers accept, and name
//! the field of whatever is left.

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::paths::Location;
use jsonschema::{JsonType, json};
use serde_json::Value;

use super::Schema;
use super::tape::{Pass, Stopped, spelled_number};
use crate::engine::budget::Budget;
use crate::frame::Json;

/// Steps for collecting errors, each of which holds a copy of its value.
const MAX_STEPS: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(in crate::engine) struct Mismatch {
    /// As `edits[0].path`. Empty for the arguments as a whole.
    pub(in crate::engine) field: String,
    /// What the schema wants. It never holds the value.
    pub(in crate::engine) problem: String,
}

impl Schema {
    /// What is wrong with `value`, if a server would mind. `may_be_number` says, by JSON pointer, which strings may
    /// stand for the number that they spell.
    pub(in crate::engine) fn mismatch(
        &self,
        value: Json<'_>,
        may_be_number: &dyn Fn(&str) -> bool,
        budget: &Budget<'_>,
    ) -> Option<Mismatch> {
        let unexplained = || Mismatch {
            field: String::new(),
            problem: "value does not match the schema".to_owned(),
        };
        self.explain(value, may_be_number, budget).unwrap_or_else(|Stopped| Some(unexplained()))
    }

    fn explain(
        &self,
        value: Json<'_>,
        may_be_number: &dyn Fn(&str) -> bool,
        budget: &Budget<'_>,
    ) -> Result<Option<Mismatch>, Stopped> {
        let mut errors = self.errors(value, &[], budget)?;
        let mut numeric = Vec::new();
        for error in errors.iter().flat_map(with_branches).filter(|error| wants_number(error)) {
            budget.spend(value.extent().len()).map_err(|_| Stopped)?;
            numeric.extend(
                locate(value, error.instance_path())
                    .filter(|_| may_be_number(error.instance_path().as_str()))
                    .map(Json::index),
            );
        }
        if !numeric.is_empty() {
            numeric.sort_unstable();
            errors = self.errors(value, &numeric, budget)?;
        }
        Ok(errors.iter().find(|error| !self.is_default(error)).map(|error| describe(error, value)))
    }

    fn errors(
        &self,
        value: Json<'_>,
        numeric: &[usize],
        budget: &Budget<'_>,
    ) -> Result<Vec<ValidationError<'static>>, Stopped> {
        let pass = Pass::new(budget, MAX_STEPS, numeric);
        pass.run(value, |root| {
            self.validator.iter_errors(root).map(ValidationError::to_owned).collect()
        })
    }

    /// Whether the value is the declared default, or is missing and has one.
    fn is_default(&self, error: &ValidationError<'_>) -> bool {
        let on_the_way = self.schemas_along(error.evaluation_path());
        let equals = |default: &Value| json::cmp::equal(default, error.instance());
        if on_the_way.iter().filter_map(|schema| schema.get("default")).any(equals) {
            return true;
        }
        if let Kind::Required { property: Value::String(name) } = error.kind() {
            let object = on_the_way.iter().rev().find_map(|schema| schema.get("properties"));
            return object.and_then(|properties| properties.get(name)?.get("default")).is_some();
        }
        branches(error).iter().any(|branch| branch.iter().all(|error| self.is_default(error)))
    }

    fn schemas_along(&self, path: &Location) -> Vec<&Value> {
        let mut schemas = vec![&self.document];
        for segment in path.as_str().split('/').skip(1) {
            let Some(next) = schemas.last().and_then(|schema| self.follow(schema, segment)) else {
                break;
            };
            schemas.push(next);
        }
        schemas
    }

    fn follow<'s>(&'s self, schema: &'s Value, segment: &str) -> Option<&'s Value> {
        match schema.get("$ref").and_then(Value::as_str) {
            Some(target) if segment == "$ref" => self.document.pointer(target.strip_prefix('#')?),
            _ => schema.pointer(&format!("/{segment}")),
        }
    }
}

/// The errors of each alternative of an `anyOf` or `oneOf` that none matched.
fn branches<'e>(error: &'e ValidationError<'_>) -> &'e [Vec<ValidationError<'static>>] {
    match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => context,
        _ => &[],
    }
}

fn with_branches<'e>(error: &'e ValidationError<'static>) -> Vec<&'e ValidationError<'static>> {
    std::iter::once(error).chain(branches(error).iter().flatten().flat_map(with_branches)).collect()
}

fn wants_number(error: &ValidationError<'_>) -> bool {
    let wants = |wanted: JsonType| match error.kind() {
        Kind::Type { kind: TypeKind::Single(kind) } => *kind == wanted,
        Kind::Type { kind: TypeKind::Multiple(kinds) } => kinds.contains(wanted),
        _ => false,
    };
    (wants(JsonType::Number) || wants(JsonType::Integer))
        && error.instance().as_str().and_then(spelled_number).is_some()
}

fn locate<'f>(root: Json<'f>, path: &Location) -> Option<Json<'f>> {
    path.as_str().split('/').skip(1).try_fold(root, |value, segment| {
        let name = segment.replace("~1", "/").replace("~0", "~");
        value.get(&name).or_else(|| value.items().nth(name.parse().ok()?))
    })
}

fn describe(error: &ValidationError<'_>, root: Json<'_>) -> Mismatch {
    // "Matches no alternative" helps nobody; the alternative that got furthest says what to change.
    let depth = |error: &&ValidationError<'static>| error.instance_path().as_str().len();
    if let Some(furthest) = branches(error).iter().flatten().rev().max_by_key(depth) {
        return describe(furthest, root);
    }
    let mut field =
        locate(root, error.instance_path()).map(|node| node.path_from(root)).unwrap_or_default();
    let (member, problem) = match error.kind() {
        Kind::Required { property } => (property.as_str(), "it is required".to_owned()),
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            (unexpected.first().map(String::as_str), "the tool has no such parameter".to_owned())
        }
        _ => (None, error.masked().to_string()),
    };
    if let Some(member) = member {
        field = if field.is_empty() { member.to_owned() } else { format!("{field}.{member}") };
    }
    Mismatch { field, problem }
}
