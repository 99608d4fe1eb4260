//! JSON with comments and trailing commas.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::{Edit, Tree};

pub(super) fn parse(text: &str) -> Result<Box<dyn Tree>, String> {
    // No client reads these, so a file that has them is broken and its owner should hear of it.
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    Ok(Box::new(CstRootNode::parse(text, &options).map_err(|cause| cause.to_string())?))
}

impl Tree for CstRootNode {
    fn value(&self) -> Value {
        self.to_serde_value().unwrap_or_default()
    }

    fn text(&self) -> String {
        self.to_string()
    }

    fn edit(&mut self, parents: &[String], key: &str, edit: Edit) -> Option<()> {
        let root = CstNode::from(self.object_value_or_create()?);
        let step = |node: CstNode, key: &String| match node.as_array() {
            Some(array) => array.elements().into_iter().nth(key.parse().ok()?),
            None => member(&node.as_object()?, key)?.value(),
        };
        let object = parents.iter().try_fold(root, step)?.as_object()?;
        match (member(&object, key), edit) {
            (None, Edit::Set(value)) => drop(object.append(key, input(value))),
            (None, _) => return None,
            (Some(member), Edit::Set(value)) => member.set_value(input(value)),
            (Some(member), Edit::Rename(name)) => {
                member.name()?.as_string_lit()?.set_raw_value(Value::from(name).to_string())
            }
            (Some(member), Edit::Remove) => member.remove(),
            (Some(member), Edit::Splice(range, items)) => {
                let array = member.array_value()?;
                let replaced = array.elements().get(range.clone())?.to_vec();
                for (index, item) in (range.start..).zip(items) {
                    array.insert(index, input(item));
                }
                replaced.into_iter().for_each(CstNode::remove);
            }
        }
        Some(())
    }
}

/// Of repeated keys, clients read the last.
fn member(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    object
        .properties()
        .into_iter()
        .rfind(|member| member.decoded_name().is_some_and(|name| name == key))
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.into_iter().map(|(key, value)| (key, input(value))).collect(),
        ),
    }
}
