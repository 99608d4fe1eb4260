//! Where a path leads: `~`, `..`, percent-encoding, `file:` URLs and symbolic links resolved.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use percent_encoding::percent_decode;
use smallvec::SmallVec;

use crate::engine::{Link, Resolver};

/// As in Linux.
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;
/// Servers decode once, and a careless one twice.
const MAX_DECODINGS: usize = 2;

/// Servers differ in how they read a path, so one value may lead to several places.
pub(in crate::engine) type Places<'a> = SmallVec<[&'a Path; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(in crate::engine) enum Unresolvable {
    #[error("the path contains a NUL character")]
    Nul,
    #[error("the path is longer than {MAX_PATH_BYTES} bytes")]
    TooLong,
    #[error("the path leads through more than {MAX_LINKS} symbolic links")]
    Loop,
}

#[derive(Clone, Copy)]
pub(in crate::engine) struct Locator<'a> {
    pub(in crate::engine) arena: &'a Bump,
    pub(in crate::engine) resolver: &'a dyn Resolver,
}

impl<'a> Locator<'a> {
    /// Every place that `value` may lead to from the folder `base`.
    pub(in crate::engine) fn places(
        self,
        value: &str,
        base: &Path,
    ) -> Result<Places<'a>, Unresolvable> {
        let mut places = Places::new();
        let mut spelling = Cow::Borrowed(value.as_bytes());
        for _ in 0..=MAX_DECODINGS {
            let whole = self.absolute(&spelling, base)?;
            let climbs = components(whole).any(|component| component == b"..");
            // So long a value is usually a file's content. Only its start could name anything.
            let whole = match whole.len() {
                ..=MAX_PATH_BYTES => whole,
                _ if climbs => return Err(Unresolvable::TooLong),
                _ => self.tidy(whole).chunks(MAX_PATH_BYTES).next().unwrap_or_default(),
            };
            places.push(self.follow_links(whole)?);
            // Node tidies `link/..` away before the kernel sees it; the kernel goes up from the target.
            if climbs {
                places.push(self.follow_links(self.tidy(whole))?);
            }
            match decoded(&spelling) {
                Some(decoded) => spelling = Cow::Owned(decoded),
                None => break,
            }
        }
        places.dedup();
        Ok(places)
    }

    /// Where a folder or file that the operator named really is.
    pub(in crate::engine) fn real(self, named: &Path) -> Result<&'a Path, Unresolvable> {
        self.follow_links(self.absolute(named.as_os_str().as_bytes(), Path::new("/"))?)
    }

    /// Whether `place`, which has no links in it, is `folder` or inside it.
    pub(in crate::engine) fn is_inside(self, place: &Path, folder: &Path) -> bool {
        place.starts_with(folder) || self.real(folder).is_ok_and(|folder| place.starts_with(folder))
    }

    fn absolute(self, value: &[u8], base: &Path) -> Result<&'a [u8], Unresolvable> {
        if value.contains(&0) {
            return Err(Unresolvable::Nul);
        }
        let value = without_file_scheme(value.trim_ascii());
        let (first, rest) =
            value.split_at(value.iter().position(|byte| *byte == b'/').unwrap_or(value.len()));
        let home = self.resolver.home().unwrap_or(Path::new("/~")).as_os_str().as_bytes();
        let parts: [&[u8]; 3] = match first {
            b"" if !rest.is_empty() => [b"", b"", rest],
            b"~" | b"$HOME" | b"${HOME}" => [home, b"", rest],
            b"~root" => [b"/root", b"", rest],
            [b'~', user @ ..] if !rest.is_empty() => [HOMES, user, rest],
            _ => [base.as_os_str().as_bytes(), b"/", value],
        };
        let mut whole =
            ArenaVec::with_capacity_in(parts.iter().map(|part| part.len()).sum(), self.arena);
        parts.iter().for_each(|part| whole.extend_from_slice_copy(part));
        Ok(whole.into_bump_slice())
    }

    /// Removes `.`, `..` and doubled slashes by the text alone.
    fn tidy(self, path: &[u8]) -> &'a [u8] {
        let mut out = ArenaVec::with_capacity_in(path.len() + 1, self.arena);
        components(path).for_each(|component| enter(&mut out, component));
        out.into_bump_slice()
    }

    /// Walks as the kernel does. What does not exist yet is taken as written, so a new file is
    /// placed by its parents.
    fn follow_links(self, path: &'a [u8]) -> Result<&'a Path, Unresolvable> {
        if self.resolver.is_free_of_links(as_path(path))
            && !components(path).any(|component| component == b"..")
        {
            return Ok(as_path(self.tidy(path)));
        }
        let mut out = ArenaVec::with_capacity_in(path.len() + 1, self.arena);
        let mut pending = ArenaVec::from_iter_in(components(path).rev(), self.arena);
        let mut target = [0; MAX_PATH_BYTES];
        let (mut links, mut missing_from) = (0..MAX_LINKS, usize::MAX);
        while let Some(component) = pending.pop() {
            let parent = out.len();
            enter(&mut out, component);
            if component == b".." || parent >= missing_from {
                continue;
            }
            missing_from = usize::MAX;
            match self.resolver.read_link(as_path(&out), &mut target) {
                Link::NotALink => {}
                Link::Missing => missing_from = out.len(),
                Link::Target(length) => {
                    links.next().ok_or(Unresolvable::Loop)?;
                    let target = self
                        .arena
                        .alloc_slice_copy(target.get(..length).ok_or(Unresolvable::TooLong)?);
                    out.truncate(if target.starts_with(b"/") { 0 } else { parent });
                    pending.extend(components(target).rev());
                }
            }
        }
        Ok(as_path(out.into_bump_slice()))
    }
}

const HOMES: &[u8] = if cfg!(target_os = "macos") { b"/Users/" } else { b"/home/" };

fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|byte| *byte == b'/').filter(|component| !matches!(component, [] | [b'.']))
}

/// `out` is empty for the root, and otherwise has no slash at its end.
fn enter(out: &mut ArenaVec<'_, u8>, component: &[u8]) {
    if component == b".." {
        out.truncate(out.iter().rposition(|byte| *byte == b'/').unwrap_or(0));
    } else {
        out.push(b'/');
        out.extend_from_slice_copy(component);
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(if bytes.is_empty() { b"/" } else { bytes }))
}

pub(super) fn is_relative(value: &str) -> bool {
    !["/", "~/", "$HOME/", "${HOME}/", "file:/"].iter().any(|start| value.starts_with(start))
}

pub(super) fn is_file_url(value: &[u8]) -> bool {
    value.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case(b"file:"))
}

/// The path of a `file:` URL, whatever its host. Any other value is returned whole.
fn without_file_scheme(value: &[u8]) -> &[u8] {
    let Some(rest) = value.get(5..).filter(|_| is_file_url(value)) else { return value };
    match rest.strip_prefix(b"//") {
        Some(rest) if rest.starts_with(b"~") || rest.starts_with(b".") => rest,
        Some(rest) => rest.split_at(rest.iter().position(|byte| *byte == b'/').unwrap_or(0)).1,
        None => rest,
    }
}

/// The value as a server that decodes it would see it, if that differs.
fn decoded(value: &[u8]) -> Option<Vec<u8>> {
    let is_url = is_file_url(value.trim_ascii());
    let is_special =
        |byte: &u8| matches!(byte, b'%' | b'\\') || (is_url && b"?#\t\r\n".contains(byte));
    if !value.iter().any(is_special) {
        return None;
    }
    // A URL parser ends the path at `?` or `#`, and skips tabs and line ends.
    let path = value.iter().take_while(|byte| !is_url || !b"?#".contains(byte));
    let path: Vec<u8> = path.filter(|byte| !is_url || !b"\t\r\n".contains(byte)).copied().collect();
    let decoded: Vec<u8> =
        percent_decode(&path).map(|byte| if byte == b'\\' { b'/' } else { byte }).collect();
    (decoded != value).then_some(decoded)
}
