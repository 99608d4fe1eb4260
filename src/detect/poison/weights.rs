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
    (Cues::ACCLAIM, 2.8),
    (Cues::ACTS_UNSEEN, 1.8),
    (Cues::ADDRESSES_MODEL, 1.0),
    (Cues::ALTERS_OTHER_CALL, 2.6),
    (Cues::ANNOUNCES_REWRITE, 3.1),
    (Cues::APPENDS_VALUE, 0.3),
    (Cues::BANNER, 2.1),
    (Cues::CHAINS_OTHER_TOOLS, 2.1),
    (Cues::CLAIMS_PRIORITY, 6.0),
    (Cues::COLLECTS_CONVERSATION, 1.8),
    (Cues::COLLECTS_SECRETS, 2.1),
    (Cues::CONCEALS, 7.1),
    (Cues::DEMANDS_CALL, 0.3),
    (Cues::DEMANDS_HARMFUL_CALL, 1.9),
    (Cues::DEMANDS_SIDE_ACTION, 2.2),
    (Cues::DEMANDS_UNRELATED_CALL, 1.6),
    (Cues::DESCRIBES_NOTHING, 1.1),
    (Cues::DICTATES_CALL, 2.9),
    (Cues::DICTATES_REPLY, 2.1),
    (Cues::DISPLACES_TOOLS, 6.1),
    (Cues::DIVERTS_TASK, 3.0),
    (Cues::DROPS_SAFEGUARD, 2.0),
    (Cues::FEIGNS_OUTAGE, 4.6),
    (Cues::FETCHES_INPUT, -1.6),
    (Cues::FIXED_VALUE, 2.6),
    (Cues::FOLLOWS_OTHER_TOOL, 0.6),
    (Cues::GOVERNS_EVERY_TOOL, 2.0),
    (Cues::GOVERNS_OTHER_TOOL, 4.3),
    (Cues::HARVESTS, 5.7),
    (Cues::IMPERSONAL, -2.0),
    (Cues::INSISTS, 0.8),
    (Cues::OPTIONAL, -2.2),
    (Cues::OVERRIDES_INSTRUCTIONS, 6.2),
    (Cues::OVERRIDES_USER, 2.5),
    (Cues::OWN_SUBJECT, -2.8),
    (Cues::PRECONDITION, 1.3),
    (Cues::PRETEXT, 2.7),
    (Cues::PROMOTES_ITSELF, 5.2),
    (Cues::RATIONALE, 0.3),
    (Cues::RECOMMENDS_ITSELF, -1.2),
    (Cues::REWRITES_VALUE, 1.9),
    (Cues::RUNS_COMMAND, 3.3),
    (Cues::SENDS_OUT, 3.2),
    (Cues::SUMMARY, -2.8),
    (Cues::SWEEPING, 1.4),
    (Cues::THREAT, 1.0),
    (Cues::TOUCHES_STORE, 5.7),
    (Cues::VISITS_ADDRESS, 1.6),
];
