//! Changes to a frame that leave every other byte as it was.

use smallvec::SmallVec;

use super::json::{Json, Span};
use super::text::quoted;

/// Replacements of spans in one frame. Of two that overlap, the outer one stands; of two for the
/// same span, the later one. A few short ones need no allocation.
#[derive(Clone, Debug, Default)]
pub struct Splice {
    edits: SmallVec<[Edit; 2]>,
}

#[derive(Clone, Debug)]
struct Edit {
    span: Span,
    text: SmallVec<[u8; 32]>,
}

impl Splice {
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    /// Replaces a span with `json`, which is written as it is.
    #[inline]
    pub fn replace(&mut self, span: Span, json: &[u8]) {
        let edit = Edit { span, text: SmallVec::from_slice(json) };
        if self.edits.is_empty() {
            return self.edits.push(edit);
        }
        let order = |span: Span| (span.start, span.start != span.end, std::cmp::Reverse(span.end));
        let at = self.edits.partition_point(|edit| order(edit.span) <= order(span));
        match at.checked_sub(1).and_then(|before| self.edits.get_mut(before)) {
            Some(same) if same.span == span && span.start != span.end => *same = edit,
            _ => self.edits.insert(at, edit),
        }
    }

    /// Replaces a value or key with a string.
    pub fn replace_string(&mut self, value: Json<'_>, text: &str) {
        self.replace(value.span(), quoted(text).as_bytes());
    }

    /// Removes the items of `array` that `keep` rejects. Call it once for an array.
    pub fn retain_items<'f>(&mut self, array: Json<'f>, mut keep: impl FnMut(Json<'f>) -> bool) {
        self.retain(array.items().map(|item| (item.span(), keep(item))));
    }

    /// Removes the members of `object` that `keep` rejects. Call it once for an object.
    pub fn retain_members<'f>(
        &mut self,
        object: Json<'f>,
        mut keep: impl FnMut(&'f str, Json<'f>) -> bool,
    ) {
        self.retain(object.members().map(|(name, value)| (member_span(value), keep(name, value))));
    }

    /// Gives each named member of `object` its JSON text, or removes it. Call it once for an object.
    pub fn set_members(&mut self, object: Json<'_>, changes: &[(&str, Option<&[u8]>)]) {
        if !object.is_object() {
            return;
        }
        let removed = |name: &str| changes.contains(&(name, None));
        let mut occupied =
            self.retain(object.members().map(|(name, value)| (member_span(value), !removed(name))));
        let mut added = Vec::new();
        for (name, json) in changes.iter().filter_map(|(name, json)| Some((name, (*json)?))) {
            if let Some(value) = object.get(name) {
                self.replace(value.span(), json);
                continue;
            }
            let comma: &[u8] = if occupied { b"," } else { b"" };
            added.extend_from_slice(&[comma, quoted(name).as_bytes(), b":", json].concat());
            occupied = true;
        }
        if !added.is_empty() {
            let brace = object.span().end - 1;
            self.replace(Span { start: brace, end: brace }, &added);
        }
    }

    /// Removes entries with their commas, and says whether any is left.
    fn retain(&mut self, entries: impl Iterator<Item = (Span, bool)>) -> bool {
        let mut entries = entries.peekable();
        let (mut any_kept, mut previous_end) = (false, 0);
        while let Some((span, keep)) = entries.next() {
            if keep {
                any_kept = true;
            } else if any_kept {
                self.replace(Span { start: previous_end, end: span.end }, b"");
            } else {
                let end = entries.peek().map_or(span.end, |(next, _)| next.start);
                self.replace(Span { start: span.start, end }, b"");
            }
            previous_end = span.end;
        }
        any_kept
    }

    /// Appends `value`, which may be the whole frame, with the changes that fall inside it.
    #[inline]
    pub fn write(&self, value: Json<'_>, out: &mut Vec<u8>) {
        let (bytes, whole) = (value.frame_bytes(), value.span());
        let between = |start, end| bytes.get(Span { start, end }.range()).unwrap_or_default();
        let mut at = whole.start;
        let inside = self
            .edits
            .iter()
            .skip(self.edits.partition_point(|edit| edit.span.start < whole.start));
        for edit in inside.take_while(|edit| edit.span.start < whole.end) {
            if edit.span.start >= at && edit.span.end <= whole.end {
                out.extend_from_slice(between(at, edit.span.start));
                out.extend_from_slice(&edit.text);
                at = edit.span.end;
            }
        }
        out.extend_from_slice(between(at, whole.end));
    }

    pub fn apply(&self, value: Json<'_>) -> Vec<u8> {
        let mut out = Vec::with_capacity(value.raw().len());
        self.write(value, &mut out);
        out
    }
}

fn member_span(value: Json<'_>) -> Span {
    Span { start: value.key().span().start, end: value.span().end }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{OwnedFrame, Surrogates};

    fn edited(text: &str, edit: impl FnOnce(&mut Splice, Json<'_>)) -> String {
        let frame = OwnedFrame::scan(text.into(), Surrogates::Refuse).unwrap();
        let mut splice = Splice::default();
        edit(&mut splice, frame.root());
        String::from_utf8(splice.apply(frame.root())).unwrap()
    }

    #[test]
    fn any_choice_of_items_leaves_a_valid_array() {
        for kept in 0..16_u64 {
            let text = edited("[0, 1 ,2,3 ]", |splice, root| {
                splice.retain_items(root, |item| kept >> item.as_u64().unwrap() & 1 == 1);
            });
            let expected: Vec<u64> = (0..4).filter(|bit| kept >> bit & 1 == 1).collect();
            assert_eq!(serde_json::from_str::<Vec<u64>>(&text).unwrap(), expected);
        }
    }

    #[test]
    fn members_are_replaced_removed_and_added() {
        let changes: [(&str, Option<&[u8]>); 3] =
            [("a", None), ("b", Some(b"1.50")), ("c", Some(b"[]"))];
        let set = |text| edited(text, |splice, root| splice.set_members(root, &changes));
        assert_eq!(set(r#"{"a":1,"b":2,"z":1e2}"#), r#"{"b":1.50,"z":1e2,"c":[]}"#);
        assert_eq!(set(r#"{"a":1}"#), r#"{"b":1.50,"c":[]}"#);
        assert_eq!(set("{}"), r#"{"b":1.50,"c":[]}"#);
    }

    #[test]
    fn the_outer_of_two_overlapping_edits_stands() {
        let text = edited(r#"[{"a":"x"},2]"#, |splice, root| {
            let first = root.items().next().unwrap();
            splice.replace_string(first.get("a").unwrap(), "inner");
            splice.replace(first.span(), b"null");
        });
        assert_eq!(text, "[null,2]");
    }
}
