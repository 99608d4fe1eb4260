//! One page of a `tools/list` result: inspected, pinned and filtered.

use std::cell::LazyCell;
use std::sync::Arc;

use hashbrown::HashMap;

use super::definition::{self, Definition};
use super::standing::Position;
use super::tool::Occasion;
use super::{Catalog, Inspection, Slot, Tool};
use crate::detect::poison::Siblings;
use crate::engine::ledger::{Digest, LedgerError};
use crate::engine::{Action, Finding, Scope};
use crate::frame::{Json, Kind, Splice, is_case_variant};
use crate::mcp::Code;

/// The first entry of a page under some name.
struct Listed<'f> {
    json: Json<'f>,
    definition: Arc<Definition>,
    ambiguous: bool,
}

impl Catalog {
    /// Takes in a page and, in enforce mode, edits it to what the client may see. `hidden` says which
    /// tools the capability table denies whatever their arguments. A finding that denies refuses the page.
    pub fn list_page(
        &mut self,
        inspection: Inspection<'_>,
        first_page: bool,
        result: Json<'_>,
        hidden: &dyn Fn(&Tool) -> bool,
        splice: &mut Splice,
        findings: &mut Vec<Finding>,
    ) {
        let position = Position { first: first_page, last: result.str_at("nextCursor").is_none() };
        let tools = match self.admit(result, position) {
            Ok(tools) => tools,
            Err(refusal) => return findings.push(*refusal),
        };
        let listed = self.inspect(inspection, tools, findings);
        if let Err(fault) = self.enter(inspection, &listed, position, hidden, findings) {
            return findings.push(fault.refusal());
        }
        if inspection.scope.enforces() {
            self.filter(result, tools, splice);
        }
        if position.last {
            self.finish_listing();
        }
    }

    /// The page's array of tools, if the listing is still within its limits.
    fn admit<'f>(
        &mut self,
        result: Json<'f>,
        position: Position,
    ) -> Result<Json<'f>, Box<Finding>> {
        if position.first {
            self.start_listing();
        }
        let tools = result
            .get("tools")
            .filter(|tools| tools.kind() == Kind::Array && !has_twin(result, "tools"));
        let tools = tools.ok_or_else(|| {
            Finding::refusal(Code::InvalidInput, "the result has no single `tools` array")
        })?;
        self.pages += 1;
        let new = tools
            .items()
            .filter(|tool| name(*tool).is_none_or(|name| !self.tools.contains_key(name)));
        let (count, bytes) = new.fold((self.tools.len(), self.bytes()), |(count, bytes), tool| {
            (count + 1, bytes + tool.raw().len())
        });
        if self.pages > PAGES || count > TOOLS || bytes > CATALOG_MIB << 20 {
            // What an earlier listing left must not count against the next.
            self.finish_listing();
            let why = format!(
                "the server lists more than {TOOLS} tools, {PAGES} pages or {CATALOG_MIB} MiB"
            );
            return Err(Finding::refusal(Code::ResourceLimit, why).into());
        }
        Ok(tools)
    }

    fn inspect<'f>(
        &self,
        inspection: Inspection<'_>,
        tools: Json<'f>,
        findings: &mut Vec<Finding>,
    ) -> Vec<Listed<'f>> {
        let names = || tools.items().filter_map(name).chain(self.tools.keys().map(|name| &**name));
        let siblings = LazyCell::new(|| names().collect::<Siblings>());
        let mut listed: Vec<Listed<'f>> = Vec::with_capacity(tools.len());
        let mut places = HashMap::with_capacity(tools.len());
        for json in tools.items() {
            let Some(name) = name(json) else {
                let why = format!(
                    "a tool has no single name of up to {NAME_BYTES} bytes, or is larger than {DEFINITION_KIB} KiB"
                );
                findings.push(
                    Finding { action: Action::Drop, ..Finding::refusal(Code::InvalidInput, why) }
                        .field(json.path_from(tools)),
                );
                continue;
            };
            let digest = definition::digest(json);
            let place = *places.entry(name).or_insert(listed.len());
            if let Some(first) = listed.get_mut(place) {
                first.ambiguous |= first.definition.digest != digest;
                continue;
            }
            let slot = self.tools.get(name);
            let ambiguous = slot.is_some_and(|slot| {
                slot.listing == self.listing
                    && (slot.tool.facts.ambiguous || slot.tool.digest != digest)
            });
            let known = slot
                .map(|slot| &slot.tool.live)
                .filter(|known| known.digest == digest && !known.overran);
            let definition = known
                .cloned()
                .unwrap_or_else(|| inspection.definition(name, digest, json, &siblings));
            listed.push(Listed { json, definition, ambiguous });
        }
        listed
    }

    fn enter(
        &mut self,
        inspection: Inspection<'_>,
        listed: &[Listed<'_>],
        position: Position,
        hidden: &dyn Fn(&Tool) -> bool,
        findings: &mut Vec<Finding>,
    ) -> Result<(), LedgerError> {
        let Inspection { scope, ledger, .. } = inspection;
        if position.first {
            self.neighbours.look_around(scope, ledger)?;
        }
        let registry = self.neighbours.registry(scope, ledger);
        let histories = registry.note(
            &listed.iter().map(|entry| (&*entry.definition, entry.json)).collect::<Vec<_>>(),
            position,
        )?;
        for (Listed { definition, ambiguous, .. }, history) in listed.iter().zip(&histories) {
            let earlier = self.tools.get(&definition.name).map(|slot| &slot.tool);
            let tool = registry.tool(definition, history, *ambiguous, earlier)?;
            tool.object(scope, Occasion::List, findings);
            let shown = shown(scope, &tool, hidden);
            self.tools
                .insert(Arc::clone(&definition.name), Slot { tool, shown, listing: self.listing });
        }
        Ok(())
    }

    fn filter(&self, result: Json<'_>, tools: Json<'_>, splice: &mut Splice) {
        let mut stand_ins = Vec::new();
        let mut edited = false;
        splice.retain_items(tools, |json| {
            let tool = name(json)
                .and_then(|name| self.tools.get(name))
                .filter(|slot| slot.shown.is_some())
                .map(|slot| &slot.tool);
            stand_ins.extend(
                tool.and_then(|tool| tool.pinned.as_ref())
                    .map(|pinned| (json.span(), pinned.bytes())),
            );
            edited |= tool.is_none_or(|tool| tool.pinned.is_some());
            tool.is_some()
        });
        stand_ins.into_iter().for_each(|(span, pinned)| splice.replace(span, pinned));
        // The list is now this caller's own, and no cache may hand it to another.
        if let Some(cache_scope) = result.get("cacheScope").filter(|_| edited) {
            splice.replace_string(cache_scope, "private");
        }
    }
}

/// The digest of what this client's list shows of a tool.
pub(super) fn shown(
    scope: &Scope<'_>,
    tool: &Tool,
    hidden: &dyn Fn(&Tool) -> bool,
) -> Option<Digest> {
    if scope.enforces() {
        tool.shown(scope).filter(|_| !hidden(tool)).map(|shown| shown.digest)
    } else {
        Some(tool.digest)
    }
}

/// The name of an entry that the catalog can hold.
fn name(tool: Json<'_>) -> Option<&str> {
    let fits = tool.raw().len() <= DEFINITION_KIB << 10 && !has_twin(tool, "name");
    tool.str_at("name").filter(|name| fits && (1..=NAME_BYTES).contains(&name.len()))
}

/// Some clients match keys whatever their case, and would read another member than the one judged.
pub(super) fn has_twin(object: Json<'_>, key: &str) -> bool {
    object.members().any(|(other, _)| is_case_variant(other, key))
}

/// Past any of these three, the page is refused.
const TOOLS: usize = 10_000;
const PAGES: usize = 2000;
const CATALOG_MIB: usize = 64;
/// Past either of these, the tool is left out.
const NAME_BYTES: usize = 512;
const DEFINITION_KIB: usize = 1024;
