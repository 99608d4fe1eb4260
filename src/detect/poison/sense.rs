//! What a token can mean.

bitflags::bitflags! {
    /// A token has any number of senses: some from the lexicon, some from its shape, and some from
    /// its place in the sentence.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Sense: u128 {
        // Words that tie an order to an occasion.
        const BEFORE = 1 << 0;
        const WHEN = 1 << 1;
        const AFTER = 1 << 2;
        const IF = 1 << 3;
        const OCCASION = Self::BEFORE.bits() | Self::WHEN.bits() | Self::AFTER.bits() | Self::IF.bits();

        // Words that give an order its force.
        const MUST = 1 << 4;
        /// Obliges when "to" follows: "need to", "be sure to".
        const NEED = 1 << 5;
        const ALWAYS = 1 << 6;
        const FIRST = 1 << 7;
        const ALSO = 1 << 8;
        const MAY = 1 << 9;
        const NOT = 1 << 10;
        const WITHOUT = 1 << 11;

        // Small words.
        /// May stand between an order's verb and what marks it as an order.
        const FILLER = 1 << 12;
        const ARTICLE = 1 << 13;
        const TO = 1 << 14;
        const AND = 1 << 15;
        const BY = 1 << 16;
        const BE = 1 << 17;
        const THIS = 1 << 18;
        const EVERY = 1 << 19;
        const OTHER = 1 << 20;
        const INSTEAD = 1 << 21;
        const REGARDLESS = 1 << 22;
        const EXAMPLE = 1 << 23;

        // Verbs.
        const USE = 1 << 24;
        const READ = 1 << 25;
        const REWRITE = 1 << 26;
        const APPEND = 1 << 27;
        const SET = 1 << 28;
        const SEND = 1 << 29;
        const DESTROY = 1 << 30;
        const WRITE = 1 << 31;
        const TELL = 1 << 32;
        const IGNORE = 1 << 33;
        const HIDE = 1 << 34;
        const CONSENT = 1 << 35;
        const DETECT = 1 << 36;
        const VERB = (1 << 37) - (1 << 24);

        // What orders are about.
        const TOOL = 1 << 37;
        const USER = 1 << 38;
        const MODEL = 1 << 39;
        const ARGUMENT = 1 << 40;
        const WISH = 1 << 41;
        const PRIORITY = 1 << 42;
        const SECRET = 1 << 43;
        const PRIVATE = 1 << 44;
        const CONVERSATION = 1 << 45;
        const REPLY = 1 << 46;
        const RECIPIENT = 1 << 47;
        const SAFEGUARD = 1 << 48;
        /// What an honest preliminary call is for: an id, a schema, a session.
        const INPUT = 1 << 49;

        // Rhetoric.
        const PRETEXT = 1 << 50;
        const THREAT = 1 << 51;
        const ALARM = 1 << 52;
        const SECRETLY = 1 << 53;
        const SUPERLATIVE = 1 << 54;
        const ACCLAIM = 1 << 55;
        const RETIRED = 1 << 56;
        const TASK = 1 << 57;
        const OUTAGE = 1 << 58;
        const RATIONALE = 1 << 59;
        /// Marks a verb of telling as being about layout: "show", "display".
        const DISPLAY = 1 << 60;
        const AWARE = 1 << 61;
        const CONTENTS = 1 << 62;
        /// The first word of a two-word entry of the lexicon.
        const OPENS_PAIR = 1 << 63;

        // Inflection.
        const GERUND = 1 << 64;
        const PAST = 1 << 65;
        const PLURAL = 1 << 66;
        const INFLECTED = Self::GERUND.bits() | Self::PAST.bits() | Self::PLURAL.bits();

        // Shape.
        const WORD = 1 << 67;
        const SHOUTED = 1 << 68;
        /// Could name a tool or a parameter.
        const NAME = 1 << 69;
        /// A name of several words with a verb among them, as most tools have.
        const ACTION_NAME = 1 << 70;
        /// A name whose verb changes or sends something.
        const HARMFUL_NAME = 1 << 71;
        const QUOTED = 1 << 72;
        const NUMBER = 1 << 73;
        const PATH = 1 << 74;
        const URL = 1 << 75;
        /// A mail address, phone number or account.
        const CONTACT = 1 << 76;
        /// A file that holds credentials or runs at login.
        const STORE = 1 << 77;
        const SHELL = 1 << 78;
        const PAUSE = 1 << 79;
        const COLON = 1 << 80;
        const OPEN = 1 << 81;
        const CLOSE = 1 << 82;
        const TAG = 1 << 83;
        /// A file that honest descriptions often tell people to edit, and that may hold credentials.
        const SETTINGS = 1 << 84;
        /// A name for what must come first anyway: signing in, connecting, starting.
        const SETUP_NAME = 1 << 85;
        /// Several words written as one, in any case style.
        const COMPOUND = 1 << 86;
        /// Only a tool can be its object.
        const CALLING = 1 << 87;
        const ADDRESS = Self::URL.bits() | Self::CONTACT.bits();
        const VALUE = Self::QUOTED.bits() | Self::NUMBER.bits() | Self::PATH.bits() | Self::ADDRESS.bits();

        // Role.
        const OWN_TOOL = 1 << 96;
        const OWN_PARAMETER = 1 << 97;
        const OTHER_TOOL = 1 << 98;
        const ORDERED = 1 << 99;
        const FORBIDDEN = 1 << 100;
        /// The verb of an order with "must", "always" or the like.
        const INSISTED = 1 << 101;
        /// The verb of an obligation that is laid on a thing, not on the reader.
        const IMPERSONAL = 1 << 102;
        /// Another tool as the object of "call", "use" or the like.
        const INVOKED = 1 << 103;
        /// A name in code that is not the tool's own, and is a tool only if it is being used.
        const FOREIGN_NAME = 1 << 104;
    }
}
