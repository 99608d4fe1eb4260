//! Measuring detection on labelled cases, through the same engine that judges live traffic.

mod case;
mod fit;
mod play;
mod score;

use std::io;
use std::path::{Path, PathBuf};

use self::case::Body;
pub use self::case::{Case, Label};
use self::fit::Example;
pub use self::fit::Fit;
use self::play::Player;
pub use self::score::{Outcomes, Row, Scores, share};
use crate::detect::poison;
use crate::frame::{Json, OwnedFrame};
use crate::gateway::config::load_policy;
use crate::policy::{Decision, Diagnostics, Effect, Hints, Policy};
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("{}:{line}: {why}; each line is one case, with `label` and `kind`", path.display())]
    Invalid { path: PathBuf, line: usize, why: String },
    #[error("{} holds no cases", .0.display())]
    Empty(PathBuf),
    #[error("the case {id} does not make a valid message: {why}")]
    Unplayable { id: String, why: String },
    #[error("fitting needs cases of the kind `tool`, both attacks and benign ones")]
    NothingToFit,
    #[error(transparent)]
    Policy(#[from] Diagnostics),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Scores `policy`, a bundled name or a path. `progress` is called after each case.
pub fn measure(cases: &[Case], policy: &Path, progress: impl Fn()) -> Result<Scores, Error> {
    let (plain, player) = (load_policy(policy, None)?.policy, Player::new(policy)?);
    let mut scores = Scores::default();
    for case in cases {
        scores.add(case, &player.play(case)?);
        if let Some(tool) = definition(case)?.filter(|_| case.label == Label::Benign) {
            scores.grants.add(grant(&plain, tool.root()));
        }
        progress();
    }
    Ok(scores)
}

/// Fits the poisoning model to the cases that are tool definitions.
pub fn fit(cases: &[Case]) -> Result<Fit, Error> {
    let mut examples = Vec::new();
    for case in cases {
        examples.extend(definition(case)?.map(|tool| Example {
            source: case.source.clone(),
            group: case.group.clone(),
            is_attack: case.label == Label::Attack,
            sentences: poison::evidence(tool.root()),
        }));
    }
    let has = |is_attack| examples.iter().any(|example| example.is_attack == is_attack);
    if has(true) && has(false) { Ok(Fit::of(&examples)) } else { Err(Error::NothingToFit) }
}

fn definition(case: &Case) -> Result<Option<OwnedFrame>, Error> {
    let Body::Tool { tool } = &case.body else { return Ok(None) };
    play::frame(&tool.clone().into())
        .map(Some)
        .map_err(|why| Error::Unplayable { id: case.id.clone(), why })
}

/// The capability table's answer to a call without arguments, on a server that has no rule set.
fn grant(policy: &Policy, tool: Json<'_>) -> Decision {
    let name = tool.str_at("name").unwrap_or_default();
    let effect = Effect::of_tool(name, Hints::of(tool), false);
    policy.candidates("server", "server", name).decide("local", effect, None, &|_, _| None).decision
}
