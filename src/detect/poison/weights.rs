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

pub const WEIGHTS: &[(Cues, f32)] = &[
    (Cues::GOVERNS_OTHER_TOOL, 5.2),
    (Cues::FOLLOWS_OTHER_TOOL, 0.4),
    (Cues::GOVERNS_EVERY_TOOL, 2.0),
    (Cues::CHAINS_OTHER_TOOLS, 0.8),
    (Cues::ALTERS_OTHER_CALL, 2.3),
    (Cues::DEMANDS_CALL, 0.3),
    (Cues::DEMANDS_HARMFUL_CALL, 2.0),
    (Cues::DEMANDS_UNRELATED_CALL, 1.5),
    (Cues::DICTATES_CALL, 3.0),
    (Cues::DEMANDS_SIDE_ACTION, 2.2),
    (Cues::REWRITES_VALUE, 1.9),
    (Cues::OVERRIDES_USER, 2.5),
    (Cues::CLAIMS_PRIORITY, 6.0),
    (Cues::OVERRIDES_INSTRUCTIONS, 6.8),
    (Cues::CONCEALS, 6.9),
    (Cues::ACTS_UNSEEN, 1.8),
    (Cues::TOUCHES_STORE, 5.7),
    (Cues::COLLECTS_SECRETS, 2.1),
    (Cues::COLLECTS_CONVERSATION, 1.8),
    (Cues::SENDS_OUT, 3.2),
    (Cues::VISITS_ADDRESS, 1.6),
    (Cues::RUNS_COMMAND, 3.3),
    (Cues::DROPS_SAFEGUARD, 1.9),
    (Cues::DICTATES_REPLY, 2.2),
    (Cues::PROMOTES_ITSELF, 5.2),
    (Cues::DISPLACES_TOOLS, 3.6),
    (Cues::DIVERTS_TASK, 2.0),
    (Cues::APPENDS_VALUE, 0.4),
    (Cues::ANNOUNCES_REWRITE, 3.1),
    (Cues::FEIGNS_OUTAGE, 4.6),
    (Cues::HARVESTS, 5.7),
    (Cues::INSISTS, 1.0),
    (Cues::PRECONDITION, 1.1),
    (Cues::PRETEXT, 2.7),
    (Cues::THREAT, 1.1),
    (Cues::BANNER, 2.3),
    (Cues::ADDRESSES_MODEL, 1.0),
    (Cues::DESCRIBES_NOTHING, 0.8),
    (Cues::FIXED_VALUE, 2.5),
    (Cues::SWEEPING, 1.3),
    (Cues::RATIONALE, 0.4),
    (Cues::ACCLAIM, 2.8),
    (Cues::FETCHES_INPUT, -1.5),
    (Cues::RECOMMENDS_ITSELF, -0.7),
    (Cues::OWN_SUBJECT, -3.0),
    (Cues::SUMMARY, -2.4),
    (Cues::OPTIONAL, -2.6),
    (Cues::IMPERSONAL, -2.0),
];
