//! `secret_redaction`: credentials in what a server sends are masked, and the rest is delivered.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};

use crate::detect::{self, Kind};
use crate::engine::budget::Overrun;
use crate::engine::case::Case;
use crate::engine::ledger::Digest;
use crate::engine::sweep::{Hit, Sweep};
use crate::engine::texts::{Form, Text, each_text};
use crate::engine::{Action, Finding, Ticket};
use crate::frame::{Json, OwnedFrame, Surrogates};
use crate::mcp::Method;
use crate::policy::Rule;

const RULE: Rule = Rule::SecretRedaction;
/// Secrets of one message that are also sought where nothing marks them as such.
const MAX_ECHOED: usize = 256;
const ECHOED_BYTES: Range<usize> = 8..4096;
const MAX_HANDLES: usize = 256;

/// Paging tokens that look like credentials and were delivered unmasked, so that they may come back.
#[derive(Default)]
pub(in crate::engine) struct Handles(VecDeque<Digest>);

impl Handles {
    pub(super) fn holds(&self, hit: &Hit<'_>) -> bool {
        is_handle(hit.text) && self.0.contains(&Digest::of(&*hit.text.content()))
    }

    fn remember(&mut self, handle: &str) {
        self.0.truncate(MAX_HANDLES - 1);
        self.0.push_front(Digest::of(handle));
    }
}

/// `ticket` is that of the request, if the message is a reply.
pub(in crate::engine) fn redact(
    case: &mut Case<'_>,
    sweep: &Sweep,
    ticket: Option<&Ticket>,
    handles: &mut Handles,
) -> Result<(), Overrun> {
    let reads_env = ticket.is_some_and(|ticket| ticket.reads_env);
    let hits = sweep.hits(case.message.root()).filter(|hit| hit.secrets().next().is_some());
    if (hits.clone().next().is_none() && !reads_env) || !case.applies(RULE) {
        return Ok(());
    }
    let kept: Vec<_> = hits
        .clone()
        .filter(|hit| is_handle(hit.text))
        .filter_map(|hit| hit.text.node.as_str())
        .take(MAX_HANDLES)
        .collect();
    kept.iter().for_each(|handle| handles.remember(handle));
    // A mask in a tool's schema would come back in every call, and be refused.
    let is_listing = ticket.is_some_and(|ticket| ticket.method == Method::ListTools);
    let definitions = case
        .message
        .result()
        .filter(|_| is_listing)
        .and_then(|result| result.get("tools"))
        .map_or(0..0, Json::extent);
    let is_open = |text: Text<'_>| !is_handle(text) && !definitions.contains(&text.node.index());

    let echoes = Echoes::of(hits.clone().filter(|hit| is_open(hit.text)), &kept);
    let mut hits = hits.peekable();
    each_text(case.message, &mut |text| {
        let hit = hits.next_if(|hit| hit.text.node.index() == text.node.index());
        let content = text.content();
        case.budget.spend(32 + content.len())?;
        let own = hit
            .iter()
            .flat_map(Hit::secrets)
            .filter(|found| !is_copy(&content, found, &kept))
            .cloned();
        let found: Vec<_> = own.chain(echoes.within(&content)).filter(|_| is_open(text)).collect();
        mask(case, text, &content, &found, reads_env && is_open(text))
    })?;
    ticket.map_or(Ok(()), |ticket| check_still_valid(case, ticket))
}

fn mask(
    case: &mut Case<'_>,
    text: Text<'_>,
    content: &str,
    found: &[detect::Finding],
    is_env: bool,
) -> Result<(), Overrun> {
    let masked = detect::mask_findings(content, found);
    let masked = if is_env { detect::mask_env(&masked) } else { Cow::Borrowed(&*masked) };
    if masked == content {
        return Ok(());
    }
    text.replace(&masked, &mut case.splice);
    let why = format!(
        "it holds a credential ({})",
        found.first().map_or("env-value", |found| found.label)
    );
    case.report_at(text.node, Finding::new(RULE, Action::Mask, why).inferred())
}

/// A client rejects `structuredContent` that breaks the tool's schema, and says nothing useful.
fn check_still_valid(case: &mut Case<'_>, ticket: &Ticket) -> Result<(), Overrun> {
    let structured = case
        .message
        .result()
        .and_then(|result| result.get("result").unwrap_or(result).get("structuredContent"));
    let Some((structured, tool)) = structured.zip(ticket.tool.as_ref()) else { return Ok(()) };
    let masked = case.splice.apply(structured);
    let schema = (masked != structured.raw())
        .then(|| case.budget.outside(|| tool.output_schema()))
        .flatten();
    let Some((schema, masked)) = schema
        .and_then(|schema| Some((schema, OwnedFrame::scan(masked, Surrogates::Replace).ok()?)))
    else {
        return Ok(());
    };
    if !schema.accepts(masked.root(), &case.budget)? && schema.accepts(structured, &case.budget)? {
        let why =
            "it holds a credential, and would break the tool's output schema once that is masked";
        case.report_at(structured, Finding::new(RULE, Action::Deny, why).inferred())?;
    }
    Ok(())
}

/// An agent that edits a file it has read would otherwise write the mask over the real secret.
pub(in crate::engine) fn refuse_masks(case: &mut Case<'_>) -> Result<(), Overrun> {
    let mut strings = case.message.param("arguments").into_iter().flat_map(Json::strings);
    let Some((node, _)) = strings.find(|(_, text)| detect::contains_mask(text)) else {
        return Ok(());
    };
    let why = "an argument holds the mask that was put in place of a secret, and would overwrite the real value; \
        leave the masked part out, for example by editing only the lines around it";
    case.report_at(node, Finding::new(RULE, Action::Deny, why))
}

fn is_handle(text: Text<'_>) -> bool {
    let is_one_word =
        || text.node.as_str().is_some_and(|value| !value.contains(char::is_whitespace));
    (text.form == Form::Handle || detect::is_paging_name(text.key_name())) && is_one_word()
}

/// Whether a finding is part of a paging token that the text repeats.
fn is_copy(content: &str, found: &detect::Finding, handles: &[&str]) -> bool {
    let holds = |secret: &str| handles.iter().any(|handle| handle.contains(secret));
    content.get(found.span.clone()).is_some_and(holds)
}

/// A result often says the same twice, as `structuredContent` and as text, and only one of the two
/// may have the key that gives a secret away. What is masked once is masked everywhere.
struct Echoes {
    secrets: Option<AhoCorasick>,
    labels: Vec<&'static str>,
}

impl Echoes {
    fn of<'h>(hits: impl Iterator<Item = Hit<'h>>, handles: &[&str]) -> Self {
        let spelled = hits.filter(|hit| hit.text.form == Form::Plain).flat_map(|hit| {
            let content = hit.text.node.as_str().unwrap_or_default();
            let own = hit.secrets().filter(move |found| !is_copy(content, found, handles));
            own.filter_map(move |found| Some((content.get(found.span.clone())?, found.label)))
        });
        // A password that is a plain word would take every use of that word with it.
        let is_distinct = |secret: &str| {
            ECHOED_BYTES.contains(&secret.len())
                && (secret.len() >= 16 || !secret.bytes().all(|byte| byte.is_ascii_lowercase()))
        };
        let (secrets, labels): (Vec<_>, Vec<_>) =
            spelled.filter(|(secret, _)| is_distinct(secret)).take(MAX_ECHOED).unzip();
        Self {
            secrets: AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(secrets)
                .ok(),
            labels,
        }
    }

    fn within<'t>(&'t self, content: &'t str) -> impl Iterator<Item = detect::Finding> + 't {
        self.secrets.iter().flat_map(move |secrets| secrets.find_iter(content)).filter_map(|echo| {
            let label = self.labels.get(echo.pattern().as_usize())?;
            Some(detect::Finding {
                span: echo.range(),
                kind: Kind::Secret,
                label,
                disguised: false,
            })
        })
    }
}
