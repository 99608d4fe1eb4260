//! What an inspection looks for, and what it reports.

use std::ops::Range;

/// Something found in a text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Bytes of the inspected text, on character boundaries. A finding inside an encoding covers
    /// the encoded text.
    pub span: Range<usize>,
    pub kind: Kind,
    /// The format or signal, such as `github-token` or `override`.
    pub label: &'static str,
    /// Whether it showed only after a disguise was undone.
    pub disguised: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Secret,
    Personal,
    /// Text that a model reads and a person does not see as it is.
    Hidden,
    /// Orders aimed at the model.
    Injection(Certainty),
    /// A sentence that orders something and names a target. Honest text is full of these: it only
    /// counts once a call acts on the target.
    Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Suspected,
    Sure,
}

bitflags::bitflags! {
    /// A set of kinds to look for.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Wanted: u8 {
        const SECRETS = 1;
        const PERSONAL = 2;
        const HIDDEN = 4;
        const INJECTION = 8;
        const ORDERS = 16;
        const ALL = 31;
    }
}

impl Wanted {
    /// This set if `condition` holds, else nothing.
    #[must_use]
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::empty() }
    }
}

impl Kind {
    /// The member of [`Wanted`] that asks for this kind.
    pub(super) fn wanted(self) -> Wanted {
        match self {
            Self::Secret => Wanted::SECRETS,
            Self::Personal => Wanted::PERSONAL,
            Self::Hidden => Wanted::HIDDEN,
            Self::Injection(_) => Wanted::INJECTION,
            Self::Order => Wanted::ORDERS,
        }
    }
}

impl Finding {
    pub(super) fn new(span: Range<usize>, kind: Kind, label: &'static str) -> Self {
        Self { span, kind, label, disguised: false }
    }

    /// Takes in a later finding of the same kind if the two overlap.
    pub(super) fn absorb(&mut self, later: &Self) -> bool {
        let overlaps = later.span.start < self.span.end && self.span.start < later.span.end;
        if !overlaps || self.kind.wanted() != later.kind.wanted() {
            return false;
        }
        self.span = self.span.start.min(later.span.start)..self.span.end.max(later.span.end);
        if (later.kind, !later.disguised) > (self.kind, !self.disguised) {
            (self.kind, self.label, self.disguised) = (later.kind, later.label, later.disguised);
        }
        true
    }
}

/// Orders `findings[first..]` by position, merging those of one kind that overlap.
pub(super) fn tidy(findings: &mut Vec<Finding>, first: usize) {
    if findings.len() < first + 2 {
        return;
    }
    let mut fresh = findings.split_off(first);
    fresh.sort_by_key(|finding| (finding.kind.wanted().bits(), finding.span.start));
    fresh.dedup_by(|later, earlier| earlier.absorb(later));
    fresh.sort_by_key(|finding| finding.span.start);
    findings.append(&mut fresh);
}
