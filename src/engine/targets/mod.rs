//! The files and hosts that a request's values point at.
//!
//! A value counts as a path or an address by its parameter's name or by its own shape. Prose that
//! merely mentions one does not, and costs no system call.

mod command;
mod host;
mod path;
mod role;

use std::path::Path;

use smallvec::SmallVec;

pub(super) use self::command::{administers, only_uses};
pub(super) use self::host::{hosts, is_cloud_metadata};
pub(super) use self::path::{Locator, Places, Unresolvable};
use self::role::Role;
use super::budget::Overrun;
use super::case::Case;
use crate::frame::{Json, Kind, OwnedFrame, Surrogates};
use crate::mcp::Method;

/// What a system call or two cost, in the budget's units.
pub(super) const PATH_COST: usize = 4 << 10;
/// JSON inside a string inside JSON is opened this many times over.
const MAX_NESTING: u8 = 3;
/// Folders given beside a relative path that it is resolved against.
const MAX_BASES: usize = 4;

pub(super) struct Target<'t> {
    /// The value in the message, for naming the field.
    pub(super) node: Json<'t>,
    /// The value, or the word of a command.
    pub(super) written: &'t str,
    /// The whole shell command, if this is one of its words.
    pub(super) command: Option<&'t str>,
    pub(super) aim: Aim<'t>,
}

pub(super) enum Aim<'t> {
    Path {
        /// Where it leads from the folders that the request or the server's launch gives.
        places: Result<Places<'t>, Unresolvable>,
        /// Where it leads if the server starts from one of the folders on its command line instead.
        guesses: Places<'t>,
    },
    Address,
    /// A shell command as a whole. Its words follow.
    Command,
}

/// Visits the targets among a request's arguments and resource URIs.
pub(super) fn each_target<'a>(
    case: &mut Case<'a>,
    visit: &mut dyn FnMut(&mut Case<'a>, &Target<'_>) -> Result<(), Overrun>,
) -> Result<(), Overrun> {
    let Some(params) = case.message.params() else { return Ok(()) };
    let (role, value) = match case.message.method() {
        Method::CallTool | Method::GetPrompt => (Role::Other, params.get("arguments")),
        Method::Listen => (Role::Uri, params.dig(&["notifications", "resourceSubscriptions"])),
        Method::Unknown => (Role::Other, Some(params)),
        _ => (Role::Uri, params.get("uri")),
    };
    value.map_or(Ok(()), |value| {
        Search { case, visit }.value(value, Place { role, arguments: value, within: None })
    })
}

struct Search<'s, 'a> {
    case: &'s mut Case<'a>,
    visit: &'s mut dyn FnMut(&mut Case<'a>, &Target<'_>) -> Result<(), Overrun>,
}

/// Where in the arguments a value stands.
#[derive(Clone, Copy)]
struct Place<'p> {
    role: Role,
    /// The arguments, whose members may name the folder that a relative path starts from.
    arguments: Json<'p>,
    /// The string that this value was found in, and how many such strings deep.
    within: Option<(Json<'p>, u8)>,
}

impl Search<'_, '_> {
    fn value<'p>(&mut self, value: Json<'p>, place: Place<'p>) -> Result<(), Overrun> {
        self.case.budget.spend(32)?;
        match value.kind() {
            Kind::String => self.string(value, place),
            Kind::Array => value.items().try_for_each(|item| self.value(item, place)),
            Kind::Object => value.members().try_for_each(|(name, member)| {
                if name.contains('/') {
                    self.string(member.key(), Place { role: Role::Prose, ..place })?;
                }
                match member.kind() {
                    Kind::Null | Kind::Bool | Kind::Number => Ok(()),
                    _ => self.value(member, Place { role: Role::of(name), ..place }),
                }
            }),
            Kind::Null | Kind::Bool | Kind::Number => Ok(()),
        }
    }

    fn string<'p>(&mut self, node: Json<'p>, place: Place<'p>) -> Result<(), Overrun> {
        let text = node.as_str().unwrap_or_default();
        let (node, nesting) = place.within.unwrap_or((node, 0));
        if place.role == Role::Exclusion {
            return Ok(());
        }
        // Python servers take JSON in a string for a list or an object.
        if place.role != Role::Prose
            && nesting < MAX_NESTING
            && text.trim_start().starts_with(['[', '{'])
        {
            self.case.budget.spend(text.len())?;
            if let Ok(inner) = OwnedFrame::scan(text.as_bytes().to_vec(), Surrogates::Replace) {
                self.value(inner.root(), Place { within: Some((node, nesting + 1)), ..place })?;
            }
        }
        if place.role != Role::Command {
            return self.word(node, text, None, place);
        }
        (self.visit)(
            self.case,
            &Target { node, written: text, command: Some(text), aim: Aim::Command },
        )?;
        command::each_operand(text, &mut |operand, role| {
            self.case.budget.spend(32 + operand.len())?;
            self.word(node, operand, Some(text), Place { role, ..place })
        })
    }

    fn word(
        &mut self,
        node: Json<'_>,
        written: &str,
        command: Option<&str>,
        place: Place<'_>,
    ) -> Result<(), Overrun> {
        if place.role.is_address(written) {
            self.case.budget.spend(written.len())?;
            (self.visit)(self.case, &Target { node, written, command, aim: Aim::Address })?;
        }
        if place.role.is_path(written) {
            self.case.budget.spend(PATH_COST + written.len())?;
            let locator = self.case.locator();
            let folders =
                self.case.scope.server.folders.iter().filter(|_| path::is_relative(written));
            let guesses = folders
                .flat_map(|folder| locator.places(written, folder).unwrap_or_default())
                .collect();
            let aim =
                Aim::Path { places: places(self.case, written, Some(place.arguments)), guesses };
            (self.visit)(self.case, &Target { node, written, command, aim })?;
        }
        Ok(())
    }
}

/// Everywhere that a path among `arguments` may lead. A relative one starts from a folder given
/// beside it, such as `repo_path`, or else from the server's working directory.
pub(super) fn places<'a>(
    case: &Case<'a>,
    written: &str,
    arguments: Option<Json<'_>>,
) -> Result<Places<'a>, Unresolvable> {
    let (scope, locator) = (case.scope, case.locator());
    let start =
        scope.server.cwd.as_ref().or(scope.roots.first()).map_or(Path::new("/"), |start| start);
    let members =
        arguments.filter(|_| path::is_relative(written)).into_iter().flat_map(Json::members);
    let folders = members
        .filter(|(name, _)| role::names_base(name))
        .filter_map(|(_, folder)| folder.as_str());
    let mut bases = SmallVec::<[&Path; MAX_BASES]>::new();
    for folder in folders.filter(|folder| !std::ptr::eq(*folder, written)).take(MAX_BASES) {
        bases.extend(locator.places(folder, start)?);
    }
    if bases.is_empty() {
        return locator.places(written, start);
    }
    bases.iter().try_fold(Places::new(), |mut all, base| {
        all.extend(locator.places(written, base)?);
        Ok(all)
    })
}
