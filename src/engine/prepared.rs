//! What is worked out once for a tool, so that a call's cost grows with neither policy nor schema.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::Scope;
use super::catalog::Tool;
use super::schema::{Formats, Schema, Unusable};
use crate::policy::{Candidates, Effect, Hints};

/// Filled in when the tool is first called. Only the worker that has the catalog takes the lock.
#[derive(Default)]
pub struct Prepared {
    table: Mutex<Option<Arc<Table>>>,
    pub(super) input: OnceLock<Option<Result<Schema, Unusable>>>,
    output: OnceLock<Option<Schema>>,
    digest: OnceLock<String>,
}

/// A tool's standing under one policy.
pub(super) struct Table {
    policy: Arc<str>,
    pub(super) candidates: Candidates,
    /// Whatever the arguments.
    pub(super) effect: Effect,
}

/// The tool that a call names, which has no definition if the gateway has never seen it listed.
#[derive(Clone, Copy)]
pub(super) struct Callee<'a> {
    pub(super) name: &'a str,
    pub(super) tool: Option<&'a Tool>,
    pub(super) prepared: &'a Prepared,
}

impl<'a> Callee<'a> {
    pub(super) fn listed(tool: &'a Tool) -> Self {
        Self { name: &tool.name, tool: Some(tool), prepared: &tool.prepared }
    }

    /// The table for the policy in force. `making` runs the work, if there is any to do.
    pub(super) fn table(
        &self,
        scope: &Scope<'_>,
        making: impl FnOnce(&dyn Fn() -> Table) -> Table,
    ) -> Arc<Table> {
        let mut slot = self.prepared.table.lock().unwrap_or_else(PoisonError::into_inner);
        slot.take_if(|table| !Arc::ptr_eq(&table.policy, &scope.policy.digest));
        Arc::clone(slot.get_or_insert_with(|| Arc::new(making(&|| self.make_table(scope)))))
    }

    pub(super) fn make_table(&self, scope: &Scope<'_>) -> Table {
        let (policy, server) = (scope.policy, scope.server);
        let (hints, approved) = self
            .tool
            .map_or((Hints::default(), false), |tool| (tool.live.hints, tool.is_approved()));
        Table {
            policy: Arc::clone(&policy.digest),
            candidates: match &*server.name {
                "" => policy.candidates_anywhere(self.name),
                name => policy.candidates(name, &server.launch, self.name),
            },
            effect: Effect::of_tool(self.name, hints, approved),
        }
    }

    /// The definition's digest, as records give it.
    pub(super) fn digest(&self) -> Option<&'a str> {
        self.tool.map(|tool| self.prepared.digest.get_or_init(|| tool.digest.to_string()).as_str())
    }
}

impl Tool {
    /// Why the tool's arguments cannot be checked, in which case it cannot be called.
    pub fn schema_problem(&self) -> Option<String> {
        Some(self.input_schema()?.as_ref().err()?.to_string())
    }

    pub(super) fn input_schema(&self) -> Option<&Result<Schema, Unusable>> {
        self.prepared.input.get_or_init(|| self.compile("inputSchema", Formats::Ignored)).as_ref()
    }

    pub(super) fn output_schema(&self) -> Option<&Schema> {
        self.prepared
            .output
            .get_or_init(|| self.compile("outputSchema", Formats::Checked)?.ok())
            .as_ref()
    }

    fn compile(&self, member: &str, formats: Formats) -> Option<Result<Schema, Unusable>> {
        let schema = self.definition().json()?.get(member).filter(|schema| !schema.is_null())?;
        Some(Schema::compile(schema, formats))
    }
}
