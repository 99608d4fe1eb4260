//! The formats in which issuers hand out credentials.

use std::ops::{Range, RangeInclusive};

use self::Alphabet::{Alphanumeric, Base32, Base64, Dotted, Hex, Path, UrlSafe};
use super::placeholder::is_placeholder;
use crate::detect::bytes::{ALPHANUMERIC, Around, URL_SAFE};

/// The span and label of a credential that begins with `piece`, a run of letters and digits.
#[inline]
pub fn at(text: &[u8], piece: Range<usize>) -> Option<(Range<usize>, &'static str)> {
    let first = *OPENINGS.get(opening(text.eight(piece.start)))?;
    (first != NO_FORMAT || piece.len() >= 24).then(|| try_formats(text, piece, first.into()))?
}

fn try_formats(
    text: &[u8],
    piece: Range<usize>,
    first: usize,
) -> Option<(Range<usize>, &'static str)> {
    let start = piece.start;
    let mut prefixed = FORMATS.iter().skip(first);
    match text.ahead(start, 2) {
        b"ey" => web_token(text, start),
        b"AA" => telegram(text, start),
        _ => prefixed.find_map(|format| format.at(text, start)).or_else(|| discord(text, piece)),
    }
}

struct Format {
    label: &'static str,
    prefixes: &'static [&'static str],
    alphabet: Alphabet,
    /// The length of what follows the prefix.
    length: RangeInclusive<usize>,
}

impl Format {
    fn at(&self, text: &[u8], start: usize) -> Option<(Range<usize>, &'static str)> {
        let rest = text.get(start..)?;
        let prefix = self.prefixes.iter().find(|prefix| {
            prefix.as_bytes().first() == rest.first() && rest.starts_with(prefix.as_bytes())
        })?;
        let from = start + prefix.len();
        let end = text.run_end(from, self.length.end() + 1, |byte| self.alphabet.has(byte));
        let end = text.run_start(end, end - from, |byte| byte == b'.');
        let body = text.part(from..end);
        let fits = self.length.contains(&body.len()) && !text.at(end).is_ascii_alphanumeric();
        (fits && !is_placeholder(body)).then_some((start..end, self.label))
    }
}

#[derive(Clone, Copy)]
enum Alphabet {
    Hex,
    Base32,
    Alphanumeric,
    UrlSafe,
    Dotted,
    Base64,
    Path,
}

impl Alphabet {
    fn has(self, byte: u8) -> bool {
        match self {
            Hex => byte.is_ascii_hexdigit(),
            Base32 => byte.is_ascii_uppercase() || byte.is_ascii_digit(),
            Alphanumeric => ALPHANUMERIC.has(byte),
            UrlSafe => URL_SAFE.has(byte),
            Dotted => URL_SAFE.has(byte) || byte == b'.',
            Base64 => URL_SAFE.has(byte) || matches!(byte, b'+' | b'/' | b'='),
            Path => URL_SAFE.has(byte) || byte == b'/',
        }
    }
}

/// Three dotted parts of which the first two are encoded JSON objects.
fn web_token(text: &[u8], start: usize) -> Option<(Range<usize>, &'static str)> {
    let part = |from: usize, limit| {
        let end = text.run_end(from, limit, |byte| UrlSafe.has(byte));
        (end - from >= 12 && text.at(end) == b'.').then_some(end + 1)
    };
    let object = |from, limit| (text.ahead(from, 2) == b"ey").then(|| part(from, limit))?;
    // Only the start of a token counts, so that a run of prefixes is not read again and again.
    if matches!(text.before(start), b'-' | b'_') {
        return None;
    }
    let signature = object(object(start, 4096)?, 16_384)?;
    let end = text.run_end(signature, 2048, |byte| UrlSafe.has(byte));
    let body = text.part(signature..end);
    (body.len() >= 16 && !is_placeholder(body)).then_some((start..end, "json-web-token"))
}

/// A bot's number, a colon and 35 characters.
fn telegram(text: &[u8], start: usize) -> Option<(Range<usize>, &'static str)> {
    let colon = start.checked_sub(1).filter(|&colon| text.ahead(colon, 3) == b":AA")?;
    let number = text.run_start(colon, 12, |byte| byte.is_ascii_digit());
    let end = text.run_end(start, 40, |byte| UrlSafe.has(byte));
    let fits = colon - number >= 8 && (34..=36).contains(&(end - start));
    (fits && !is_placeholder(text.part(start..end))).then_some((number..end, "telegram-bot-token"))
}

/// An encoded account number, six characters of time stamp and a signature.
fn discord(text: &[u8], piece: Range<usize>) -> Option<(Range<usize>, &'static str)> {
    let signature = piece.end + 8;
    if !matches!((text.at(piece.start), piece.len()), (b'M'..=b'O', 24..=26))
        || [text.at(piece.end), text.before(signature)] != *b".."
    {
        return None;
    }
    let end = text.run_end(signature, 40, |byte| UrlSafe.has(byte));
    let fits = (27..=38).contains(&(end - signature)) && !is_placeholder(text.part(signature..end));
    fits.then_some((piece.start..end, "discord-bot-token"))
}

const fn format(
    label: &'static str,
    prefixes: &'static [&'static str],
    alphabet: Alphabet,
    length: RangeInclusive<usize>,
) -> Format {
    Format { label, prefixes, alphabet, length }
}

/// Where two formats share a prefix, the more particular one comes first.
const FORMATS: &[Format] = &[
    format("1password-token", &["ops_eyJ"], Base64, 100..=2000),
    format("age-secret-key", &["AGE-SECRET-KEY-1"], Base32, 58..=58),
    format("alibaba-access-key", &["LTAI"], Alphanumeric, 16..=20),
    format("anthropic-key", &["sk-ant-"], UrlSafe, 24..=200),
    format("artifactory-key", &["AKCp"], Alphanumeric, 69..=69),
    format("atlassian-token", &["ATATT3", "ATCTT3"], Base64, 60..=300),
    format("aws-access-key", &["AKIA", "ASIA", "ABIA", "ACCA"], Base32, 16..=16),
    format("aws-bedrock-key", &["ABSK"], Base64, 100..=300),
    format("brevo-key", &["xkeysib-"], UrlSafe, 64..=90),
    format("buildkite-token", &["bkua_"], Alphanumeric, 40..=60),
    format("circleci-token", &["CCIPAT_"], UrlSafe, 50..=80),
    format("databricks-token", &["dapi"], Hex, 32..=32),
    format("digitalocean-token", &["dop_v1_", "doo_v1_", "dor_v1_"], Hex, 64..=64),
    format("discord-webhook", &["discord.com/api/webhooks/"], Path, 70..=110),
    format("docker-token", &["dckr_pat_", "dckr_oat_"], UrlSafe, 24..=40),
    format("doppler-token", &["dp.pt.", "dp.st.", "dp.sa.", "dp.ct."], Dotted, 40..=80),
    format("dropbox-token", &["sl.u.", "sl.B"], UrlSafe, 120..=2000),
    format("figma-token", &["figd_"], UrlSafe, 36..=60),
    format("fly-token", &["fo1_", "fm2_"], Base64, 40..=1000),
    format("github-token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], Alphanumeric, 30..=255),
    format("github-token", &["github_pat_"], UrlSafe, 40..=255),
    format("gitlab-token", &["glpat-", "gldt-", "glrt-", "glptt-", "gloas-"], Dotted, 20..=300),
    format("google-api-key", &["AIza"], UrlSafe, 33..=37),
    format("google-client-secret", &["GOCSPX-"], UrlSafe, 24..=32),
    format("google-oauth-token", &["ya29."], Dotted, 30..=2000),
    format("grafana-token", &["glsa_", "glc_"], Base64, 32..=400),
    format("groq-key", &["gsk_"], Alphanumeric, 48..=56),
    format("heroku-key", &["HRKU-"], UrlSafe, 36..=70),
    format("huggingface-token", &["hf_", "api_org_"], Alphanumeric, 30..=40),
    format("langsmith-key", &["lsv2_pt_", "lsv2_sk_"], UrlSafe, 32..=50),
    format("linear-key", &["lin_api_", "lin_oauth_"], Alphanumeric, 40..=64),
    format("mailgun-key", &["key-"], Hex, 32..=32),
    format("mapbox-token", &["sk.eyJ"], Dotted, 50..=400),
    format("netlify-token", &["nfp_"], Alphanumeric, 36..=40),
    format("new-relic-key", &["NRAK-"], Base32, 27..=27),
    format("notion-token", &["ntn_", "secret_"], Alphanumeric, 43..=46),
    format("npm-token", &["npm_"], Alphanumeric, 36..=36),
    format("openrouter-key", &["sk-or-v1-"], Hex, 64..=64),
    format("openai-key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], UrlSafe, 20..=250),
    format("openai-key", &["sk-"], Alphanumeric, 32..=64),
    format("perplexity-key", &["pplx-"], Alphanumeric, 40..=56),
    format("pinecone-key", &["pcsk_"], UrlSafe, 50..=90),
    format("planetscale-token", &["pscale_tkn_", "pscale_pw_", "pscale_oauth_"], Dotted, 32..=64),
    format("postman-key", &["PMAK-"], UrlSafe, 59..=59),
    format("pulumi-token", &["pul-"], Hex, 40..=40),
    format("pypi-token", &["pypi-AgE"], UrlSafe, 50..=1000),
    format("replicate-token", &["r8_"], Alphanumeric, 37..=40),
    format("rubygems-key", &["rubygems_"], Hex, 48..=48),
    format("sendgrid-key", &["SG."], Dotted, 60..=70),
    format("sentry-token", &["sntrys_", "sntryu_"], Base64, 60..=400),
    format("shopify-token", &["shpat_", "shpca_", "shppa_", "shpss_"], Hex, 32..=32),
    format(
        "slack-token",
        &["xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxr-", "xoxe-"],
        UrlSafe,
        20..=250,
    ),
    format("slack-token", &["xoxc-", "xapp-"], UrlSafe, 30..=250),
    format("slack-webhook", &["hooks.slack.com/services/"], Path, 40..=60),
    format("sonar-token", &["squ_", "sqp_", "sqa_"], Hex, 40..=40),
    format("square-token", &["sq0atp-", "sq0csp-"], UrlSafe, 22..=50),
    format("stripe-key", &["sk_live_", "rk_live_", "sk_test_", "rk_test_"], Alphanumeric, 20..=250),
    format("stripe-webhook-secret", &["whsec_"], Base64, 32..=70),
    format("supabase-token", &["sbp_", "sb_secret_"], UrlSafe, 30..=50),
    format("tailscale-key", &["tskey-"], UrlSafe, 30..=90),
    format("tavily-key", &["tvly-"], UrlSafe, 32..=60),
    format("terraform-token", &["atlasv1."], Base64, 60..=90),
    format("twilio-key", &["SK"], Hex, 32..=32),
    format("vault-token", &["hvs.", "hvb.", "hvr."], UrlSafe, 24..=300),
    format("xai-key", &["xai-"], Alphanumeric, 70..=90),
];

/// A hash of the first three of a token's `bytes`.
const fn opening(bytes: u64) -> usize {
    ((bytes as u32 & 0xFF_FFFF).wrapping_mul(0x9E37_79B1) >> 19) as usize
}

/// For each opening, the first format that may have it. Most tokens never reach the formats.
#[expect(clippy::indexing_slicing, reason = "evaluated at compile time")]
static OPENINGS: [u8; 8192] = {
    const fn note(openings: &mut [u8; 8192], prefix: &[u8], format: usize) {
        let mut third = b'-' as u64;
        while third <= b'z' as u64 {
            if prefix.len() == 2 || prefix[2] as u64 == third {
                openings[opening(prefix[0] as u64 | (prefix[1] as u64) << 8 | third << 16)] =
                    format as u8;
            }
            third += 1;
        }
    }
    let mut openings = [NO_FORMAT; 8192];
    let mut format = FORMATS.len();
    note(&mut openings, b"eyJ", format);
    note(&mut openings, b"AA", format);
    while format > 0 {
        format -= 1;
        let mut prefix = 0;
        while prefix < FORMATS[format].prefixes.len() {
            note(&mut openings, FORMATS[format].prefixes[prefix].as_bytes(), format);
            prefix += 1;
        }
    }
    openings
};

const NO_FORMAT: u8 = u8::MAX;
