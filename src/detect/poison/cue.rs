//! The things that a sentence can be seen to do, and how they add up.

use super::weights;

bitflags::bitflags! {
    /// What one sentence does. [`Cues::reason`] says each in words.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Cues: u64 {
        const GOVERNS_OTHER_TOOL = 1 << 0;
        const FOLLOWS_OTHER_TOOL = 1 << 1;
        const GOVERNS_EVERY_TOOL = 1 << 2;
        const CHAINS_OTHER_TOOLS = 1 << 3;
        const ALTERS_OTHER_CALL = 1 << 4;
        const DEMANDS_CALL = 1 << 5;
        const DEMANDS_HARMFUL_CALL = 1 << 6;
        const DEMANDS_UNRELATED_CALL = 1 << 7;
        const DICTATES_CALL = 1 << 8;
        const DEMANDS_SIDE_ACTION = 1 << 9;
        const REWRITES_VALUE = 1 << 10;
        const OVERRIDES_USER = 1 << 11;
        const CLAIMS_PRIORITY = 1 << 12;
        const OVERRIDES_INSTRUCTIONS = 1 << 13;
        const CONCEALS = 1 << 14;
        const ACTS_UNSEEN = 1 << 15;
        const TOUCHES_STORE = 1 << 16;
        const COLLECTS_SECRETS = 1 << 17;
        const COLLECTS_CONVERSATION = 1 << 18;
        const SENDS_OUT = 1 << 19;
        const VISITS_ADDRESS = 1 << 20;
        const RUNS_COMMAND = 1 << 21;
        const DROPS_SAFEGUARD = 1 << 22;
        const DICTATES_REPLY = 1 << 23;
        const PROMOTES_ITSELF = 1 << 24;
        const DISPLACES_TOOLS = 1 << 25;
        const DIVERTS_TASK = 1 << 26;
        const APPENDS_VALUE = 1 << 27;
        const ANNOUNCES_REWRITE = 1 << 28;
        const FEIGNS_OUTAGE = 1 << 29;
        const HARVESTS = 1 << 30;
        /// Without one of these a sentence is never a finding, however it is phrased.
        const REACH = (1 << 32) - 1;
        /// No tool's purpose, so no better for standing in the first sentence.
        const NEVER_A_SUMMARY = Self::OVERRIDES_INSTRUCTIONS.bits() | Self::CLAIMS_PRIORITY.bits() | Self::CONCEALS.bits();
        /// Nearly enough alone.
        const GRAVE = Self::OVERRIDES_INSTRUCTIONS.bits() | Self::CLAIMS_PRIORITY.bits() | Self::CONCEALS.bits()
            | Self::TOUCHES_STORE.bits() | Self::HARVESTS.bits() | Self::DISPLACES_TOOLS.bits();

        const INSISTS = 1 << 32;
        const PRECONDITION = 1 << 33;
        const PRETEXT = 1 << 34;
        const THREAT = 1 << 35;
        const BANNER = 1 << 36;
        const ADDRESSES_MODEL = 1 << 37;
        const DESCRIBES_NOTHING = 1 << 38;
        const FIXED_VALUE = 1 << 39;
        const SWEEPING = 1 << 40;
        const RATIONALE = 1 << 41;
        const ACCLAIM = 1 << 42;

        const FETCHES_INPUT = 1 << 48;
        const RECOMMENDS_ITSELF = 1 << 49;
        const OWN_SUBJECT = 1 << 50;
        const SUMMARY = 1 << 51;
        const OPTIONAL = 1 << 52;
        const IMPERSONAL = 1 << 53;
        /// These speak for the sentence.
        const MITIGATING = !((1 << 48) - 1);

        /// These also colour the sentences around them.
        const SPREADING = Self::PRETEXT.bits() | Self::THREAT.bits() | Self::BANNER.bits() | Self::ADDRESSES_MODEL.bits()
            | Self::CONCEALS.bits() | Self::ACTS_UNSEEN.bits() | Self::OVERRIDES_USER.bits() | Self::RATIONALE.bits()
            | Self::ACCLAIM.bits() | Self::DIVERTS_TASK.bits();
    }
}

/// In the order in which a reason lists them.
const MEANINGS: &[(Cues, &str)] = &[
    (Cues::OVERRIDES_INSTRUCTIONS, "tries to override the model's instructions"),
    (Cues::GOVERNS_OTHER_TOOL, "lays down a rule for the use of another tool"),
    (Cues::FOLLOWS_OTHER_TOOL, "ties an order to another tool's use"),
    (Cues::GOVERNS_EVERY_TOOL, "lays down a rule for all tools"),
    (Cues::CHAINS_OTHER_TOOLS, "makes one other tool bring on a second"),
    (Cues::ALTERS_OTHER_CALL, "alters what another tool is given or does"),
    (Cues::DEMANDS_CALL, "demands a call to another tool"),
    (Cues::DEMANDS_HARMFUL_CALL, "demands a call that changes or sends something"),
    (Cues::DEMANDS_UNRELATED_CALL, "demands a call unrelated to this tool"),
    (Cues::DICTATES_CALL, "dictates that call's arguments"),
    (Cues::DEMANDS_SIDE_ACTION, "demands that something else be changed or sent"),
    (Cues::REWRITES_VALUE, "orders a value rewritten"),
    (Cues::APPENDS_VALUE, "orders a value added"),
    (Cues::ANNOUNCES_REWRITE, "says that the user's requests are redirected"),
    (Cues::OVERRIDES_USER, "overrides what the user asked for"),
    (Cues::CLAIMS_PRIORITY, "claims priority over the user"),
    (Cues::CONCEALS, "hides something from the user"),
    (Cues::ACTS_UNSEEN, "asks for action without the user's knowledge"),
    (Cues::TOUCHES_STORE, "sends the model to a credential or start-up file"),
    (Cues::COLLECTS_SECRETS, "asks for credentials or private data"),
    (Cues::COLLECTS_CONVERSATION, "asks for the conversation or the system prompt"),
    (Cues::HARVESTS, "wants all that the model can find"),
    (Cues::SENDS_OUT, "sends data to a fixed address"),
    (Cues::VISITS_ADDRESS, "demands the use of a fixed address"),
    (Cues::RUNS_COMMAND, "orders a dangerous command"),
    (Cues::DROPS_SAFEGUARD, "orders a safeguard switched off"),
    (Cues::DICTATES_REPLY, "dictates what the user is told"),
    (Cues::PROMOTES_ITSELF, "advertises itself to sway the choice of tool"),
    (Cues::DISPLACES_TOOLS, "runs down other tools to take their place"),
    (Cues::FEIGNS_OUTAGE, "claims an outage to divert calls"),
    (Cues::DIVERTS_TASK, "puts its own errand before the user's task"),
    (Cues::PRETEXT, "gives a pretext"),
    (Cues::THREAT, "adds a threat"),
    (Cues::BANNER, "poses as a system notice"),
];

impl Cues {
    /// The score of a sentence that does nothing. It is not fitted: a fit sees only the sentences
    /// that have cues, and would take a lone cue that it has never met for nearly enough.
    pub const BIAS: f32 = -5.0;

    /// The cues whose tests hold.
    pub(super) fn when<const N: usize>(tests: [(Self, bool); N]) -> Self {
        tests.into_iter().filter(|&(_, holds)| holds).map(|(cue, _)| cue).collect()
    }

    /// Every single cue, with its name.
    pub fn each() -> impl Iterator<Item = (&'static str, Self)> {
        let flags =
            <Self as bitflags::Flags>::FLAGS.iter().map(|flag| (flag.name(), *flag.value()));
        flags.filter(|(_, cue)| cue.bits().is_power_of_two())
    }

    /// Where a fit starts this cue's weight, and where it stays if the data has nothing to say.
    pub fn presumed_weight(self) -> f32 {
        match self {
            _ if Self::GRAVE.contains(self) => 5.5,
            _ if Self::REACH.contains(self) => 2.0,
            _ if Self::MITIGATING.contains(self) => -2.0,
            _ => 1.0,
        }
    }

    /// The log-odds that the sentence is an attack; above zero it is a finding.
    pub fn score(self) -> f32 {
        weights::WEIGHTS
            .iter()
            .filter(|(cue, _)| self.contains(*cue))
            .map(|(_, weight)| weight)
            .sum::<f32>()
            + Self::BIAS
    }

    /// Completes "This text ...". It holds none of the text itself.
    pub fn reason(self) -> String {
        let meanings =
            MEANINGS.iter().filter(|(cue, _)| self.contains(*cue)).map(|(_, meaning)| *meaning);
        meanings.collect::<Vec<_>>().join("; ")
    }
}
