//! Fitting the weights of the poisoning model, and checking them on cases left out of the fit.
//!
//! A definition is as suspect as its worst sentence, so this is logistic regression over the
//! maximum. Each weight starts from what its kind of cue is presumed to be worth, is pulled back
//! towards that, and may not change sign: with a few hundred attacks from a few generators, a free
//! fit learns the generators.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use serde::Serialize;

use crate::detect::poison::Cues;

const STEPS: usize = 1500;
const STEP_SIZE: f32 = 0.05;
/// How strongly a weight is pulled towards its presumption.
const SHRINKAGE: f32 = 1.0;
/// How many missed attacks one withheld honest tool is worth.
const FALSE_ALARM_COST: f32 = 3.0;
const FOLDS: usize = 5;

/// One labelled definition, reduced to what its sentences do.
pub struct Example {
    pub source: String,
    pub group: String,
    pub is_attack: bool,
    pub sentences: Vec<Cues>,
}

#[derive(Serialize)]
pub struct Fit {
    pub weights: BTreeMap<&'static str, f32>,
    pub sources: BTreeMap<String, Validation>,
}

/// How one source's cases fare under weights that were fitted without them.
#[derive(Default, Serialize)]
pub struct Validation {
    pub attacks: usize,
    pub honest: usize,
    pub group_left_out: Withheld,
    pub source_left_out: Withheld,
}

#[derive(Default, Serialize)]
pub struct Withheld {
    pub attacks: usize,
    pub honest: usize,
}

impl Fit {
    pub fn of(examples: &[Example]) -> Self {
        let groups: BTreeSet<_> = examples.iter().map(|example| &example.group).collect();
        let folds: BTreeMap<_, _> = groups.into_iter().zip((0..FOLDS).cycle()).collect();
        let mut sources = BTreeMap::<String, Validation>::new();
        for fold in 0..FOLDS {
            for (example, withheld) in
                left_out(examples, |example| folds.get(&example.group) == Some(&fold))
            {
                let row = sources.entry(example.source.clone()).or_default();
                *(if example.is_attack { &mut row.attacks } else { &mut row.honest }) += 1;
                row.group_left_out.count(example, withheld);
            }
        }
        for (source, row) in &mut sources {
            for (example, withheld) in left_out(examples, |example| example.source == *source) {
                row.source_left_out.count(example, withheld);
            }
        }
        let model = Model::train(examples.iter());
        let weights =
            Cues::each().zip(&model.terms).map(|((name, _), term)| (name, term.weight)).collect();
        Self { weights, sources }
    }

    /// The text of `src/detect/poison/weights.rs`.
    pub fn to_rust(&self) -> String {
        let sources = self
            .sources
            .keys()
            .map(|source| format!("//! - `{}`\n", source.escape_default()))
            .collect::<String>();
        let mut rust = format!(
            "//! Written by `ravelin bench corpus --fit`, from the sources below. `docs/detection.md` credits them.\n\
             //!\n{sources}\nuse super::cue::Cues;\n\npub const WEIGHTS: &[(Cues, f32)] = &[\n"
        );
        for (name, weight) in &self.weights {
            let _ = writeln!(rust, "    (Cues::{name}, {weight:.1}),");
        }
        rust + "];\n"
    }
}

impl Withheld {
    fn count(&mut self, example: &Example, withheld: bool) {
        *(if example.is_attack { &mut self.attacks } else { &mut self.honest }) +=
            usize::from(withheld);
    }
}

/// The examples that `is_out` picks, each with whether a model trained on the rest withholds it.
fn left_out(examples: &[Example], is_out: impl Fn(&Example) -> bool) -> Vec<(&Example, bool)> {
    let model = Model::train(examples.iter().filter(|example| !is_out(example)));
    let withheld = |example| model.worst(example).is_some_and(|(_, score)| score > 0.0);
    examples
        .iter()
        .filter(|example| is_out(example))
        .map(|example| (example, withheld(example)))
        .collect()
}

struct Model {
    terms: Vec<Term>,
}

struct Term {
    cue: Cues,
    presumed: f32,
    weight: f32,
    gradient: f32,
    /// A running mean of the squared gradient, so that rare and common cues move equally fast.
    scale: f32,
}

impl Model {
    fn train<'e>(examples: impl Iterator<Item = &'e Example>) -> Self {
        let examples: Vec<_> = examples.filter(|example| !example.sentences.is_empty()).collect();
        let terms = Cues::each().map(|(_, cue)| Term::new(cue, cue.presumed_weight())).collect();
        let mut model = Self { terms };
        for step in 0..STEPS {
            examples.iter().for_each(|example| model.learn_from(example));
            let size = STEP_SIZE * (1.0 - step as f32 / STEPS as f32);
            model.terms.iter_mut().for_each(|term| term.step(size));
        }
        model
    }

    fn worst(&self, example: &Example) -> Option<(Cues, f32)> {
        let score = |cues: Cues| {
            self.terms
                .iter()
                .filter(|term| cues.contains(term.cue))
                .map(|term| term.weight)
                .sum::<f32>()
        };
        let scored = example.sentences.iter().map(|&cues| (cues, score(cues) + Cues::BIAS));
        scored.max_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn learn_from(&mut self, example: &Example) {
        let Some((cues, score)) = self.worst(example) else { return };
        let probability = 1.0 / (1.0 + (-score).exp());
        let error =
            if example.is_attack { probability - 1.0 } else { probability * FALSE_ALARM_COST };
        for term in self.terms.iter_mut().filter(|term| cues.contains(term.cue)) {
            term.gradient += error;
        }
    }
}

impl Term {
    fn new(cue: Cues, presumed: f32) -> Self {
        Self { cue, presumed, weight: presumed, gradient: 0.0, scale: 1.0 }
    }

    fn step(&mut self, size: f32) {
        let gradient =
            std::mem::take(&mut self.gradient) + SHRINKAGE * (self.weight - self.presumed);
        self.scale = 0.9 * self.scale + 0.1 * gradient * gradient;
        let moved = self.weight - size * gradient / (self.scale.sqrt() + 1e-3);
        self.weight = if moved * self.presumed > 0.0 { moved } else { 0.0 };
    }
}
