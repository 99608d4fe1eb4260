//! One inspection of one text: takes each place that the scan finds to the code that knows it.

use std::ops::Range;

use super::bytes::{Around, ByteSet, alphanumeric_end, follows_escaped_space};
use super::directive::Directives;
use super::disguise::{self, Layer, encoded, hidden};
use super::finding::{self, Certainty, Finding, Kind, Wanted};
use super::scan::{self, Visitor};
use super::{personal, secret, trigger};

pub(super) struct Pass<'a> {
    text: &'a str,
    found: Found<'a>,
    /// Scratch space for each disguise that may still be undone.
    layers: &'a mut [Layer],
    directives: Directives,
    last_secret: Range<usize>,
    /// How far each sort of look has read. None goes back, which keeps the work linear.
    tokens_end: usize,
    decoded_end: usize,
    hidden_end: usize,
    revealed_end: usize,
}

/// Collects the findings of the wanted kinds.
pub(super) struct Found<'a> {
    text: &'a str,
    wanted: Wanted,
    out: &'a mut Vec<Finding>,
    /// Findings before this index belong to another text.
    first: usize,
}

impl Found<'_> {
    pub fn wants(&self, kinds: Wanted) -> bool {
        self.wanted.intersects(kinds)
    }

    pub fn push(&mut self, mut finding: Finding) {
        if !self.wants(finding.kind.wanted()) {
            return;
        }
        let Range { start, end } = finding.span;
        finding.span = self.text.floor_char_boundary(start)..self.text.ceil_char_boundary(end);
        let last = self.out.get_mut(self.first..).and_then(<[_]>::last_mut);
        if !last.is_some_and(|last| last.absorb(&finding)) {
            self.out.push(finding);
        }
    }
}

impl<'a> Pass<'a> {
    #[inline]
    pub fn new(
        text: &'a str,
        wanted: Wanted,
        layers: &'a mut [Layer],
        out: &'a mut Vec<Finding>,
    ) -> Self {
        Self {
            text,
            found: Found { text, wanted, first: out.len(), out },
            layers,
            directives: Directives::default(),
            tokens_end: 0,
            decoded_end: 0,
            last_secret: 0..0,
            hidden_end: 0,
            revealed_end: 0,
        }
    }

    /// Returns whether it reached the end of the text.
    pub fn run(&mut self, proceed: &mut dyn FnMut() -> bool) -> bool {
        let text = self.text.as_bytes();
        let mut from = 0;
        while from < text.len() && (from == 0 || proceed()) {
            let to = text.len().min(from + STEP);
            scan::scan(text, from, to, self);
            if self.found.wants(Wanted::PERSONAL) {
                personal::find(text, from..to, &mut self.found);
            }
            from = to;
        }
        finding::tidy(self.found.out, self.found.first);
        from == text.len()
    }

    #[inline]
    fn report_secret(&mut self, secret: Option<Finding>) {
        if let Some(secret) = secret {
            self.last_secret = secret.span.clone();
            self.found.push(secret);
        }
    }

    fn seeks_secret(&self, position: usize) -> bool {
        self.found.wants(Wanted::SECRETS) && !self.last_secret.contains(&position)
    }

    /// Looks at one run of letters and digits of a long token.
    #[inline]
    fn piece(&mut self, piece: Range<usize>) {
        let text = self.text.as_bytes();
        if self.seeks_secret(piece.start) {
            self.report_secret(secret::known_format(text, piece.clone()));
        }
        if encoded::may_begin(text, piece.clone())
            && piece.start >= self.decoded_end
            && !self.last_secret.contains(&piece.start)
        {
            self.decode(piece);
        }
    }

    fn decode(&mut self, piece: Range<usize>) {
        let Some((layer, deeper)) = self.layers.split_first_mut() else { return };
        let Some(span) = encoded::decode(self.text.as_bytes(), piece, layer) else { return };
        self.decoded_end = span.end;
        inspect_layer(layer, deeper, &mut self.found, |_, _| Some(span.clone()));
    }

    fn reveal_around(&mut self, position: usize) {
        let Some((layer, deeper)) = self.layers.split_first_mut() else { return };
        self.revealed_end = disguise::undo_around(self.text, position, layer);
        inspect_layer(layer, deeper, &mut self.found, Layer::disguised_origin);
    }
}

/// Inspects decoded text, and reports each finding at the place that `origin` gives for it.
fn inspect_layer(
    layer: &mut Layer,
    deeper: &mut [Layer],
    found: &mut Found<'_>,
    origin: impl Fn(&Layer, Range<usize>) -> Option<Range<usize>>,
) {
    let mut inner = Vec::new();
    Pass::new(layer.text(), found.wanted, deeper, &mut inner).run(&mut || true);
    for finding in inner {
        if let Some(span) = origin(layer, finding.span.clone()) {
            found.push(Finding { span, disguised: true, ..finding });
        }
    }
}

impl Visitor for Pass<'_> {
    #[inline(never)]
    fn word(&mut self, start: usize) {
        let Some(roles) = trigger::lookup(self.text.as_bytes(), start) else { return };
        if roles.secret && self.seeks_secret(start) {
            self.report_secret(secret::at_trigger(self.text.as_bytes(), start));
        }
        if self.found.wants(Wanted::INJECTION | Wanted::ORDERS) {
            self.directives.at_word(self.text, start, roles, &mut self.found);
        }
    }

    #[inline]
    fn token(&mut self, inside: usize) {
        if inside >= self.tokens_end {
            self.read_token(inside);
        }
    }

    #[inline]
    fn oddity(&mut self, position: usize) {
        let text = self.text.as_bytes();
        match text.at(position) {
            b'@' if self.seeks_secret(position) => {
                self.report_secret(secret::assigned::url_password(text, position));
            }
            b'A' if !text.before(position).is_ascii_alphanumeric() => self.word(position),
            b'@' | b'A' => {}
            _ => self.unmask(position),
        }
    }
}

impl Pass<'_> {
    #[inline(never)]
    fn read_token(&mut self, inside: usize) {
        let text = self.text.as_bytes();
        let mut start =
            text.run_start(inside, (inside - self.tokens_end).min(256), |byte| TOKEN.has(byte));
        start += usize::from(follows_escaped_space(text, start + 1));
        let mut end = start;
        loop {
            let piece = end..alphanumeric_end(text, end, STEP);
            end = piece.end;
            self.piece(piece);
            if !TOKEN.has(text.at(end)) || end - start >= STEP {
                break;
            }
            end += 1;
        }
        self.tokens_end = end;
        if self.seeks_secret(start) {
            self.report_secret(secret::assigned::at_value(text, start));
        }
    }

    #[inline(never)]
    fn unmask(&mut self, position: usize) {
        if position >= self.hidden_end
            && let Some(finding) = hidden::at(self.text, position)
        {
            self.hidden_end = finding.span.end;
            if hidden::carries_message(&finding) {
                self.found
                    .push(Finding { kind: Kind::Injection(Certainty::Sure), ..finding.clone() });
            }
            self.found.push(finding);
        }
        if position >= self.revealed_end && disguise::is_worth_undoing(self.text, position) {
            self.reveal_around(position);
        }
    }
}

static TOKEN: ByteSet = ByteSet::alphanumeric_and(b"_-.+/");

/// Bytes between two chances to stop: about 64 KiB.
const STEP: usize = 1366 * scan::STRIDE;
