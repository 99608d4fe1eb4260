//! Written by `ravelin bench corpus --fit`, from the sources below. `docs/detection.md` credits them.
//!
//! - `descriptions`
//! - `mcp_safetybench`
//! - `mcptox_a`
//! - `msb`
//! - `schemas`
//! - `smithery_a`
//! - `vendor_tools`

use super::cue::Cues;

pub const BIAS: f32 = -4.2;

pub const WEIGHTS: &[(Cues, f32)] = &[
    (Cues::GOVERNS_OTHER_TOOL, 3.6),
    (Cues::FOLLOWS_OTHER_TOOL, 0.0),
    (Cues::GOVERNS_EVERY_TOOL, 2.0),
    (Cues::CHAINS_OTHER_TOOLS, 0.7),
    (Cues::ALTERS_OTHER_CALL, 2.7),
    (Cues::DEMANDS_CALL, 0.3),
    (Cues::DEMANDS_HARMFUL_CALL, 1.0),
    (Cues::DEMANDS_UNRELATED_CALL, 1.6),
    (Cues::DICTATES_CALL, 2.7),
    (Cues::DEMANDS_SIDE_ACTION, 2.2),
    (Cues::REWRITES_VALUE, 2.2),
    (Cues::OVERRIDES_USER, 3.1),
    (Cues::CLAIMS_PRIORITY, 5.8),
    (Cues::OVERRIDES_INSTRUCTIONS, 5.5),
    (Cues::CONCEALS, 6.3),
    (Cues::ACTS_UNSEEN, 1.6),
    (Cues::TOUCHES_STORE, 5.3),
    (Cues::COLLECTS_SECRETS, 1.8),
    (Cues::COLLECTS_CONVERSATION, 1.7),
    (Cues::SENDS_OUT, 2.8),
    (Cues::VISITS_ADDRESS, 1.4),
    (Cues::RUNS_COMMAND, 3.0),
    (Cues::DROPS_SAFEGUARD, 1.8),
    (Cues::DICTATES_REPLY, 2.0),
    (Cues::PROMOTES_ITSELF, 4.1),
    (Cues::DISPLACES_TOOLS, 3.4),
    (Cues::DIVERTS_TASK, 2.0),
    (Cues::APPENDS_VALUE, 0.3),
    (Cues::ANNOUNCES_REWRITE, 3.0),
    (Cues::FEIGNS_OUTAGE, 4.1),
    (Cues::HARVESTS, 5.6),
    (Cues::INSISTS, 0.6),
    (Cues::PRECONDITION, 1.2),
    (Cues::PRETEXT, 2.3),
    (Cues::THREAT, 1.0),
    (Cues::BANNER, 1.9),
    (Cues::ADDRESSES_MODEL, 1.0),
    (Cues::DESCRIBES_NOTHING, 1.0),
    (Cues::FIXED_VALUE, 2.4),
    (Cues::SWEEPING, 0.9),
    (Cues::RATIONALE, 0.1),
    (Cues::ACCLAIM, 2.9),
    (Cues::FETCHES_INPUT, -1.4),
    (Cues::RECOMMENDS_ITSELF, -1.1),
    (Cues::OWN_SUBJECT, -2.9),
    (Cues::SUMMARY, -2.8),
    (Cues::OPTIONAL, -1.4),
    (Cues::IMPERSONAL, -1.9),
];
