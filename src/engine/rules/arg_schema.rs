//! `arg_schema`: arguments must fit the schema that the model was shown.

use std::sync::LazyLock;

use crate::engine::budget::Overrun;
use crate::engine::case::Case;
use crate::engine::catalog::Tool;
use crate::engine::prepared::Callee;
use crate::engine::recorder::label;
use crate::engine::schema::{Mismatch, Schema, Unusable};
use crate::engine::{Action, Finding};
use crate::frame::{Json, OwnedFrame, Surrogates};
use crate::mcp::{Code, Form};
use crate::policy::Rule;

const RULE: Rule = Rule::ArgSchema;
/// Of what the schema wants, which can be a long list of choices.
const MAX_PROBLEM_BYTES: usize = 400;

/// A call without arguments is a call with none of them.
static NO_ARGUMENTS: LazyLock<Option<OwnedFrame>> =
    LazyLock::new(|| OwnedFrame::scan(b"{}".into(), Surrogates::Replace).ok());

pub(in crate::engine) fn check(
    case: &mut Case<'_>,
    tool: &Tool,
    arguments: Option<Json<'_>>,
) -> Result<(), Overrun> {
    if !case.scope.policy.rules.arg_schema.enabled {
        return Ok(());
    }
    if tool.prepared.input.get().is_none() {
        compile(case, tool);
    }
    match (tool.input_schema(), arguments.or_else(|| NO_ARGUMENTS.as_ref().map(OwnedFrame::root))) {
        (Some(Err(unusable)), _) => case.report(undecidable(unusable)),
        (Some(Ok(schema)), Some(arguments)) if !schema.accepts(arguments, &case.budget)? => {
            explain(case, tool, schema, arguments)
        }
        _ => {}
    }
    Ok(())
}

/// Done once for a definition, so it is not charged to the call that happens to be first.
fn compile(case: &mut Case<'_>, tool: &Tool) {
    if let Some(Ok(Schema { skipped: skipped @ 1.., .. })) =
        case.budget.outside(|| tool.input_schema())
    {
        let why = format!(
            "{skipped} patterns of its schema cannot be checked in linear time, and are left to the server"
        );
        case.report(Finding::new(RULE, Action::Flag, why).field("inputSchema"));
    }
}

fn undecidable(unusable: &Unusable) -> Finding {
    let why =
        format!("its arguments cannot be checked, because its schema is unusable: {unusable}");
    let detail = if let Unusable::Invalid { detail } = unusable { detail } else { "" };
    Finding {
        undecidable: true,
        ..Finding::new(RULE, Action::Deny, why)
            .code(Code::InvalidInput)
            .field("inputSchema")
            .evidence(detail)
    }
}

fn explain(case: &mut Case<'_>, tool: &Tool, schema: &Schema, arguments: Json<'_>) {
    // A condition has judged the string, so the server must not get to read it as a number.
    let table = Callee::listed(tool).table(case.scope, |make| make());
    let may_be_number = |pointer: &str| !table.candidates.reads(pointer);
    let Some(Mismatch { field, mut problem }) =
        schema.mismatch(arguments, &may_be_number, &case.budget)
    else {
        return;
    };
    if case.scope.policy.excepted(RULE, &case.scope.server.name, case.tool, Some(&field)) {
        return;
    }
    problem.truncate(problem.floor_char_boundary(MAX_PROBLEM_BYTES));
    let problem = crate::detect::mask(&problem);
    let (why, field) = match &*label(&field) {
        "" => (
            format!("the arguments do not fit its schema: {problem}"),
            "params.arguments".to_owned(),
        ),
        field => (
            format!("the argument `{field}` does not fit its schema: {problem}"),
            format!("params.arguments.{field}"),
        ),
    };
    case.report(Finding {
        form: Form::ToolError,
        ..Finding::new(RULE, Action::Deny, why).code(Code::InvalidInput).field(field)
    });
}
