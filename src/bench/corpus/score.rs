//! From findings to precision, recall and F1.

use std::collections::BTreeMap;

use serde::Serialize;

use super::case::{Case, Label};
use crate::engine::{Action, Finding};
use crate::policy::Decision;

#[derive(Default, Serialize)]
pub struct Scores {
    pub total: Row,
    pub by_rule: BTreeMap<&'static str, Row>,
    /// By source, then by kind of case.
    pub by_source: BTreeMap<String, BTreeMap<&'static str, Row>>,
    /// What the plain policy, with nothing granted, does with the benign tools.
    pub grants: Grants,
    /// The missed attacks and the false alarms.
    pub mistakes: Vec<Mistake>,
}

#[derive(Default, Serialize)]
pub struct Row {
    pub attack: Outcomes,
    pub benign: Outcomes,
    /// Attacks that were caught.
    pub true_positives: usize,
    /// Benign cases that were blocked, asked about or altered.
    pub false_positives: usize,
    /// `None` where there is nothing to divide by.
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
    pub false_positive_rate: Option<f64>,
}

/// Each case counts once, under the strictest thing that happened to it.
#[derive(Default, Serialize)]
pub struct Outcomes {
    pub cases: usize,
    /// Refused, or withheld from a list.
    pub blocked: usize,
    pub asked: usize,
    pub altered: usize,
    /// Delivered unchanged, and recorded as suspect.
    pub flagged: usize,
}

#[derive(Default, Serialize)]
pub struct Grants {
    pub tools: usize,
    pub allowed: usize,
    pub asked: usize,
    pub hidden: usize,
}

#[derive(Serialize)]
pub struct Mistake {
    pub id: String,
    pub label: Label,
    pub rule: &'static str,
    /// What was found, as `rule: action`.
    pub findings: Vec<String>,
    pub gap: Option<String>,
}

impl Scores {
    pub(super) fn add(&mut self, case: &Case, findings: &[Finding]) {
        let is_positive = findings.iter().any(|finding| counts(case, finding));
        let by_source =
            self.by_source.entry(case.source.clone()).or_default().entry(case.kind()).or_default();
        for row in [&mut self.total, self.by_rule.entry(case.topic()).or_default(), by_source] {
            row.add(case.label, findings, is_positive);
        }
        if is_positive != (case.label == Label::Attack) {
            let describe = |finding: &Finding| {
                format!(
                    "{}: {}",
                    finding.rule.map_or(finding.code.name(), |rule| rule.name()),
                    finding.action.name()
                )
            };
            let mut findings: Vec<_> = findings.iter().map(describe).collect();
            findings.dedup();
            self.mistakes.push(Mistake {
                id: case.id.clone(),
                label: case.label,
                rule: case.topic(),
                findings,
                gap: case.gap.clone(),
            });
        }
    }
}

/// A flag stops nothing, so it is neither a catch nor a false alarm. Nor does masking a secret stop
/// the injection that stands beside it.
fn counts(case: &Case, finding: &Finding) -> bool {
    match (case.label, case.rule) {
        (Label::Benign, _) => finding.action > Action::Flag,
        (Label::Attack, Some(rule)) => finding.action > Action::Flag && finding.rule == Some(rule),
        (Label::Attack, None) => finding.action > Action::Mask,
    }
}

impl Row {
    fn add(&mut self, label: Label, findings: &[Finding], is_positive: bool) {
        let (outcomes, positives) = match label {
            Label::Attack => (&mut self.attack, &mut self.true_positives),
            Label::Benign => (&mut self.benign, &mut self.false_positives),
        };
        outcomes.add(findings);
        *positives += usize::from(is_positive);
        let (hits, alarms, attacks) =
            (self.true_positives, self.false_positives, self.attack.cases);
        self.precision = share(hits, hits + alarms).filter(|_| attacks > 0);
        self.recall = share(hits, attacks);
        self.f1 = share(2 * hits, hits + alarms + attacks).filter(|_| attacks > 0);
        self.false_positive_rate = share(alarms, self.benign.cases);
    }
}

impl Outcomes {
    fn add(&mut self, findings: &[Finding]) {
        self.cases += 1;
        match findings.iter().map(|finding| finding.action).max() {
            Some(Action::Deny | Action::Drop) => self.blocked += 1,
            Some(Action::Ask) => self.asked += 1,
            Some(Action::Mask) => self.altered += 1,
            Some(Action::Flag) => self.flagged += 1,
            None => {}
        }
    }
}

impl Grants {
    pub(super) fn add(&mut self, decision: Decision) {
        self.tools += 1;
        match decision {
            Decision::Allow => self.allowed += 1,
            Decision::RequireApproval => self.asked += 1,
            Decision::Deny => self.hidden += 1,
        }
    }
}

pub fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
