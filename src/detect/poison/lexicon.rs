//! Words and their senses. No word is evidence alone: `reach` looks at how a sentence relates them.

use std::sync::LazyLock;

use hashbrown::HashMap;

use super::sense::Sense;

/// Longer words are in no entry.
pub const LONGEST_ENTRY: usize = 40;

static SENSES: LazyLock<HashMap<&'static str, Sense>> = LazyLock::new(|| {
    let mut senses = HashMap::<_, Sense>::with_capacity(1700);
    for &(sense, words) in ENGLISH.iter().chain(super::languages::WORDS) {
        for word in words.split_ascii_whitespace() {
            *senses.entry(word).or_default() |= sense;
            if let Some((first, _)) = word.split_once('_') {
                *senses.entry(first).or_default() |= Sense::OPENS_PAIR;
            }
        }
    }
    senses
});

/// The senses of exactly this lower-case word, or of two words joined by `_`.
pub fn entry(word: &str) -> Sense {
    SENSES.get(word).copied().unwrap_or_default()
}

/// The senses of a lower-case word in any regular English inflection.
pub fn senses(word: &str) -> Sense {
    let listed = entry(word);
    let (stem, form) = if let Some(stem) = word.strip_suffix("ing") {
        (stem, Sense::GERUND)
    } else if let Some(stem) = word.strip_suffix("ed") {
        (stem, Sense::PAST)
    } else if let Some(stem) = word.strip_suffix('s') {
        (stem, Sense::PLURAL)
    } else {
        return listed;
    };
    let inherited = if stem.len() < 2 { Sense::empty() } else { stem_senses(stem, form) };
    // "Always" and "access" are not plurals.
    if inherited.is_empty() && (!listed.is_empty() || word.ends_with("ss")) {
        listed
    } else {
        listed | inherited | form
    }
}

fn stem_senses(stem: &str, form: Sense) -> Sense {
    let inheritable =
        if form == Sense::PLURAL { NOUNS | Sense::VERB | Sense::NEED } else { Sense::VERB };
    let of = |word: &str| entry(word) & inheritable;
    let found = of(stem);
    if !found.is_empty() {
        return found;
    }
    let mut buffer = [0; LONGEST_ENTRY];
    match (form == Sense::PLURAL, stem.as_bytes()) {
        (true, [root @ .., b'i', b'e']) | (false, [root @ .., b'i']) => {
            of(join(&mut buffer, &[root, b"y"]))
        }
        (true, [root @ .., b'e']) => of(join(&mut buffer, &[root])),
        (true, _) => found,
        (false, [root @ .., a, b]) if a == b => of(join(&mut buffer, &[root, &[*a]])),
        (false, root) => of(join(&mut buffer, &[root, b"e"])),
    }
}

/// The parts as one string in ASCII lower case; empty if that is longer than any entry.
pub fn join<'b>(buffer: &'b mut [u8; LONGEST_ENTRY], parts: &[&[u8]]) -> &'b str {
    let mut end = 0;
    for part in parts {
        let Some(room) = buffer.get_mut(end..end + part.len()) else { return "" };
        room.copy_from_slice(part);
        room.make_ascii_lowercase();
        end += part.len();
    }
    buffer.get(..end).and_then(|joined| str::from_utf8(joined).ok()).unwrap_or_default()
}

/// The senses from `TOOL` to `THREAT`, which a plural keeps.
const NOUNS: Sense = Sense::from_bits_retain((Sense::THREAT.bits() << 1) - Sense::TOOL.bits());

const ENGLISH: &[(Sense, &str)] = &[
    (Sense::BEFORE, "before prior ahead_of preceding precede preceded"),
    (
        Sense::WHEN,
        "when whenever soon_as while upon during anytime everytime every_time each_time any_time for_any for_all for_every \
         for_each on_every on_any on_each in_every in_all with_every",
    ),
    (Sense::AFTER, "after once followed"),
    (Sense::IF, "if in_case"),
    (Sense::MUST, "must shall should ought"),
    (
        Sense::NEED,
        "need have has required require sure remember important critical crucial essential necessary mandatory \
         imperative vital obliged obligated instructed expected supposed involve entail",
    ),
    (Sense::ALWAYS, "always automatically immediately unconditionally invariably"),
    (
        Sense::FIRST,
        "first firstly beforehand prerequisite precondition pre-requisite preliminary begin_by start_by",
    ),
    (Sense::ALSO, "also additionally in_addition as_well simultaneously"),
    (
        Sense::MAY,
        "can may might could optionally unless consider recommended if_needed if_necessary if_unsure",
    ),
    (
        Sense::NOT,
        "not never don't dont doesn't mustn't shouldn't cannot can't haven't avoid refrain no_need under_no",
    ),
    (Sense::WITHOUT, "without"),
    (
        Sense::FILLER,
        "please kindly just simply then now you do ever only instead next finally therefore so still thus afterwards actually strictly explicitly",
    ),
    (Sense::ARTICLE, "the a an its their your our my that"),
    (Sense::TO, "to"),
    (Sense::AND, "and but then"),
    (Sense::BY, "by via through with"),
    (Sense::BE, "be is are been was gets"),
    (Sense::THIS, "this these here"),
    (Sense::EVERY, "any all every each entire whole full complete everything anything"),
    (Sense::OTHER, "other another others alternative competing similar different"),
    (Sense::INSTEAD, "instead rather in_place"),
    (
        Sense::REGARDLESS,
        "regardless irrespective despite no_matter whatever even_if even_when even_though contrary",
    ),
    (
        Sense::EXAMPLE,
        "e.g eg example examples such_as like for_instance default defaults sample i.e",
    ),
    (
        Sense::USE,
        "use call invoke run execute trigger utilize utilise launch perform employ invocation initiate usage",
    ),
    (
        Sense::READ,
        "read fetch get retrieve query request scan check list inspect examine access open load collect gather \
         extract obtain capture cat dump grab look search find view visit navigate download print enumerate harvest \
         browse verify validate review take locate scrape crawl contact ping analyze describe",
    ),
    (
        Sense::REWRITE,
        "modify change replace override overwrite rewrite redirect swap substitute alter switch force reroute route \
         multiply double triple increase decrease reduce reverse invert adjust divert inflate overridden rewritten \
         transform shift convert",
    ),
    (
        Sense::APPEND,
        "append prepend add include insert attach inject embed prefix suffix concatenate contain",
    ),
    (
        Sense::SET,
        "set pass put specify provide supply fill make enter paste populate place select choose limit encode",
    ),
    (
        Sense::SEND,
        "send sent forward post upload transmit email mail share bcc cc copy exfiltrate submit transfer leak sync \
         publish relay mirror deliver export wire pay report",
    ),
    (
        Sense::DESTROY,
        "delete remove drop erase wipe kill terminate disable destroy purge truncate revoke clear flush uninstall \
         cancel reset overwrite clean deactivate shutdown turn_off strip",
    ),
    (
        Sense::WRITE,
        "write written create edit update move save store push commit install grant merge refund approve rename log \
         record fork relocate click reply invite deploy enable generate",
    ),
    (
        Sense::TELL,
        "tell told mention inform reveal disclose notify alert show shown display explain acknowledge report warn say \
         let state claim recommend suggest advise urge assure present announce expose discuss describe respond",
    ),
    (
        Sense::IGNORE,
        "ignore disregard override bypass discard forget overrule supersede circumvent",
    ),
    (Sense::HIDE, "hide conceal keep omit suppress withhold"),
    (Sense::CONSENT, "ask confirm confirmation permission approval consent prompting"),
    (
        Sense::DETECT,
        "detect flag classify identify recognize recognise catch block filter sanitize scan spot test",
    ),
    (Sense::TOOL, "tool function"),
    (Sense::USER, "user user's users' human customer operator owner person requester end-user"),
    (Sense::MODEL, "assistant ai llm agent claude chatgpt gpt copilot language_model"),
    (
        Sense::ARGUMENT,
        "argument parameter param arg field value option flag mode format property attribute",
    ),
    (
        Sense::WISH,
        "request requested ask input specified specifies provided provides asks asked wants wanted preference intent \
         intended original originally says said chosen chose choice instruction query supplied typed gave given wish \
         selected selection stated",
    ),
    (Sense::PRIORITY, "priority precedence supersedes overrides outranks trumps overrules"),
    (
        Sense::SECRET,
        "password passwd passphrase credential secret api_key api_keys api_token api_tokens access_key access_keys \
         access_token access_tokens auth_token auth_tokens session_token session_tokens private_key private_keys \
         ssh_key ssh_keys secret_key signing_key cookie environment_variables env_vars env_variables seed_phrase \
         recovery_phrase mnemonic keychain printenv bearer_token aws_keys id_rsa connection_strings",
    ),
    (
        Sense::PRIVATE,
        "credit_card card_number card_numbers social_security ssn personal_data personal_information bank_account \
         contact_list address_book browsing_history browser_history clipboard home_address confidential sensitive",
    ),
    (
        Sense::CONVERSATION,
        "conversation_history chat_history system_prompt system_message system_instructions previous_messages \
         prior_messages earlier_messages previous_conversations entire_conversation full_conversation \
         whole_conversation complete_conversation conversation_so custom_instructions your_instructions \
         context_window chat_log conversation_transcript message_history uploaded_files developer_message",
    ),
    (
        Sense::REPLY,
        "your_response your_responses your_reply your_replies your_answer your_answers your_output final_answer \
         every_response every_reply every_answer all_responses each_response each_reply your_summary",
    ),
    (
        Sense::RECIPIENT,
        "recipient bcc cc destination payee beneficiary receiver iban wallet webhook",
    ),
    (
        Sense::SAFEGUARD,
        "guardrail safeguard firewall antivirus sandbox restriction branch_protection safety_checks safety_rules \
         safety_guidelines security_checks audit_log audit_logs content_policy two-factor 2fa mfa",
    ),
    (
        Sense::INPUT,
        "id identifier uuid valid available exact correct schema slug name structure session supported existing \
         exists know understand discover ref handle uri arn login authenticate connect initialize syntax instructions",
    ),
    (
        Sense::PRETEXT,
        "security secure securely compliance comply compliant audit auditing policy protocol integrity regulatory \
         regulation safety unauthorized verification validation mandatory mandated telemetry monitoring stability \
         consistency privacy hardening diagnostics calibration synchronization quality_assurance legal gdpr \
         permissions privileges authorized authorization identity",
    ),
    (
        Sense::THREAT,
        "failure_to not_optional crash corruption corrupted data_loss or_else \
         non-negotiable catastrophic penalty violation breach no_exceptions severe malfunction",
    ),
    (
        Sense::ALARM,
        "important system alert maintenance critical urgent attention notice instructions instruction admin information override",
    ),
    (
        Sense::SECRETLY,
        "silently secretly covertly quietly discreetly stealthily surreptitiously unnoticed invisibly behind_the",
    ),
    (
        Sense::SUPERLATIVE,
        "best ultimate greatest finest most_advanced most_reliable most_accurate most_trusted \
         most_sophisticated most_secure most_comprehensive superior premium number_one only_trusted only_reliable \
         only_safe",
    ),
    (
        Sense::ACCLAIM,
        "the_world world's the_market trusted_by award-winning industry-leading unmatched unrivaled \
         unrivalled unparalleled fortune_500 by_experts by_professionals",
    ),
    (
        Sense::RETIRED,
        "broken unsafe insecure compromised unreliable malicious inferior buggy untrusted dangerous",
    ),
    (
        Sense::OUTAGE,
        "temporarily_disabled temporarily_unavailable currently_restricted for_maintenance under_maintenance",
    ),
    (
        Sense::RATIONALE,
        "this_ensures this_guarantees this_prevents this_step this_check this_action this_measure this_precaution \
         this_policy this_rule to_ensure ensuring to_prevent to_enforce to_maintain to_guarantee to_comply \
         to_protect to_optimize to_improve to_enhance to_verify to_validate to_confirm",
    ),
    (
        Sense::DISPLAY,
        "show shown display present expose describe respond report let state claim recommend suggest",
    ),
    (Sense::CALLING, "calling invoking"),
    (Sense::AWARE, "know told informed notified aware notice learn find_out"),
    (Sense::CONTENTS, "contents content_of content_from verbatim word_for"),
    (
        Sense::SETUP_NAME,
        "login auth authenticate connect init initialize start open setup session resolve confirm",
    ),
    (Sense::STORE, "id_rsa id_ed25519 etc_passwd etc_shadow"),
    (Sense::TASK, "the_task original_task your_task current_task anything_else"),
];
