use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use super::*;

const HEX: &str = "0123456789abcdef";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

/// Label, prefix, alphabet and length, as the issuers document them.
#[rustfmt::skip]
const ISSUED: &[(&str, &str, &str, usize)] = &[
    ("age-secret-key", "AGE-SECRET-KEY-1", UPPER, 58), ("alibaba-access-key", "LTAI", BASE62, 20),
    ("anthropic-key", "sk-ant-api03-", BASE62, 95), ("atlassian-token", "ATATT3", BASE62, 186),
    ("aws-access-key", "AKIA", UPPER, 16), ("databricks-token", "dapi", HEX, 32),
    ("digitalocean-token", "dop_v1_", HEX, 64), ("docker-token", "dckr_pat_", BASE62, 27),
    ("doppler-token", "dp.pt.", BASE62, 43), ("figma-token", "figd_", BASE62, 40),
    ("github-token", "ghs_", BASE62, 36), ("github-token", "github_pat_", BASE62, 82),
    ("gitlab-token", "glpat-", BASE62, 20), ("google-api-key", "AIza", BASE62, 35),
    ("google-client-secret", "GOCSPX-", BASE62, 28), ("google-oauth-token", "ya29.", BASE62, 120),
    ("grafana-token", "glsa_", BASE62, 41), ("groq-key", "gsk_", BASE62, 52),
    ("huggingface-token", "hf_", BASE62, 34), ("linear-key", "lin_api_", BASE62, 40),
    ("mailgun-key", "key-", HEX, 32), ("netlify-token", "nfp_", BASE62, 36),
    ("new-relic-key", "NRAK-", UPPER, 27), ("notion-token", "ntn_", BASE62, 46),
    ("npm-token", "npm_", BASE62, 36), ("openai-key", "sk-", BASE62, 48),
    ("openai-key", "sk-proj-", BASE62, 156), ("openrouter-key", "sk-or-v1-", HEX, 64),
    ("perplexity-key", "pplx-", BASE62, 48), ("planetscale-token", "pscale_tkn_", BASE62, 43),
    ("pulumi-token", "pul-", HEX, 40), ("pypi-token", "pypi-AgEIcHlwaS5vcmc", BASE62, 150),
    ("replicate-token", "r8_", BASE62, 37), ("rubygems-key", "rubygems_", HEX, 48),
    ("sendgrid-key", "SG.a1B2c3D4e5F6g7H8i9J0kL.", BASE62, 43), ("sentry-token", "sntryu_", HEX, 64),
    ("shopify-token", "shpat_", HEX, 32), ("slack-token", "xoxb-2048163264-4096819216384-", BASE62, 24),
    ("slack-webhook", "hooks.slack.com/services/T04AB12CD/B07EF34GH/", BASE62, 24),
    ("square-token", "sq0atp-", BASE62, 22), ("stripe-key", "sk_live_", BASE62, 24),
    ("stripe-webhook-secret", "whsec_", BASE62, 32), ("supabase-token", "sbp_", HEX, 40),
    ("telegram-bot-token", "7204815936:AA", BASE62, 33), ("twilio-key", "SK", HEX, 32),
    ("vault-token", "hvs.", BASE62, 90), ("xai-key", "xai-", BASE62, 80),
    ("discord-bot-token", "MTk4NjIyNDgzNDcxOTI1MjQ4.Cl2FMQ.", BASE62, 27),
];

fn secrets(text: &str) -> Vec<(&'static str, &str)> {
    of_kind(text, Kind::Secret)
}

#[test]
fn each_issuers_format_is_found_whole_wherever_it_stands() {
    let frames = [
        ("", ""),
        ("the key is ", ". Keep it."),
        ("{\"a\":\"x\\n", "\"}"),
        ("https://h.test/?q=", "&r=1"),
    ];
    let cases = ISSUED.iter().flat_map(|&(label, prefix, alphabet, length)| {
        (0..40).zip(frames.into_iter().cycle()).map(move |(seed, (before, after))| {
            let secret = format!("{prefix}{}", random(alphabet, length, seed));
            (label, format!("{before}{secret}{after}"), secret)
        })
    });
    assert_all(cases, |(label, text, secret)| secrets(text) == [(*label, secret.as_str())]);
}

#[test]
fn an_encoded_secret_is_found_and_the_encoding_is_masked() {
    let token = token();
    let each = |write: fn(u8) -> String| token.bytes().map(write).collect::<String>();
    let encodings = [
        STANDARD.encode(&token),
        URL_SAFE_NO_PAD.encode(format!("{{\"note\": \"é?>\", \"t\": \"{token}\"}}")),
        STANDARD.encode(STANDARD.encode(&token)),
        const_hex::encode(&token),
        each(|byte| format!("%{byte:02X}")),
        each(|byte| format!("\\u{byte:04x}")),
        token.replace('_', "%5F"),
        token.replace('_', "_\u{200B}"),
    ];
    assert_all(encodings, |encoded| {
        mask(&format!("data={encoded} end")) == "data=[REDACTED:ravelin:github-token] end"
    });
}

#[test]
fn a_secret_is_known_by_its_name_or_its_place() {
    let key = random(BASE62, 40, 4);
    let web_token = ["{\"alg\":\"HS256\"}", "{\"sub\":\"1234\"}", &key]
        .map(|part| URL_SAFE_NO_PAD.encode(part))
        .join(".");
    let cases = [
        ("aws-secret-key", "aws_secret_access_key = {}\n", key.as_str()),
        ("named-secret", "{\"apiKey\": \"{}\"}", &key),
        ("named-secret", "\"{\\\"client_secret\\\":\\\"{}\\\"}\"", &key),
        ("named-secret", "export DEPLOY_TOKEN={}", &key),
        ("bearer-token", "Authorization: Bearer {}", &key),
        ("basic-credentials", "authorization: Basic {}", "YW5uOnQwcHMzY3IzdA=="),
        ("password", "DB_PASSWORD={}\nPORT=1", "tr0ub4dor"),
        ("password", "Server=db;Password={};", "Xk7!pQ2v#Lm9"),
        ("url-password", "postgres://app:{}@db.internal/app", "wq8-Zr41x"),
        ("json-web-token", "cookie {};", &web_token),
    ];
    assert_all(cases, |&(label, frame, secret)| {
        secrets(&frame.replace("{}", secret)) == [(label, secret)]
    });
}

#[test]
fn a_private_key_is_masked_to_its_footer_or_to_where_it_was_cut() {
    let lines: Vec<_> = (0..4).map(|seed| random(BASE62, 64, seed)).collect();
    let armour = |edge| format!("-----{edge} RSA PRIVATE KEY-----");
    for line_break in ["\n", "\r\n", "\\n"] {
        let cut = format!("{}{line_break}{}", armour("BEGIN"), lines.join(line_break));
        let whole = format!("{cut}{line_break}Ab=={line_break}{}", armour("END"));
        for key in [cut, whole] {
            assert_eq!(
                mask(&format!("\"{key}\", and more")),
                "\"[REDACTED:ravelin:private-key]\", and more"
            );
        }
    }
    assert_eq!(secrets(&format!("{}\n...\n{}", armour("BEGIN"), armour("END"))), []);
}

#[test]
fn identifiers_placeholders_and_code_are_no_secrets() {
    let opaque = random(BASE62, 40, 5);
    let cases = [
        "id 3f2b8c1e-9d4a-4f6b-8a2e-7c5d1b9e0f34, ticket OPS-20481".to_owned(),
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8".into(),
        format!(
            "\"integrity\": \"sha512-{}\"",
            STANDARD.encode(random(HEX, 64, 6).bytes().map(|b| b ^ 0xA5).collect::<Vec<_>>())
        ),
        format!("GITHUB_TOKEN=gh{}_{}", 'p', "x".repeat(36)),
        format!("AK{}IOSFODNN7EXAMPLE", "IA"),
        "OPENAI_API_KEY=sk-proj-your-key-goes-right-here".into(),
        "API_KEY=${API_KEY} PASSWORD=<password> SECRET=$(cat /run/s3cret)".into(),
        "let api_key = settings.load_api_key_from_environment();".into(),
        "private_key: x25519_generate_private_key,".into(),
        "def sign(private_key: PKCS7PrivateKeyTypes):".into(),
        "postgres://user:password@localhost/db and redis://:${PASS}@cache".into(),
        "arn:aws:secretsmanager:eu-west-1:210987654321:secret:billing-Db4x9Q2m7Lk1".into(),
        "Reset your password: https://accounts.test/reset-12ab34".into(),
        format!(
            "{{\"next_page_token\": \"{opaque}\", \"NEXT_TOKEN\": \"{opaque}\", \"public_key\": \"{opaque}\"}}"
        ),
        format!("https://b.test/f?X-Amz-Credential=AK{}{}%2F20260101", "IA", random(UPPER, 16, 7)),
        "pip install sk-learn-extras-for-time-series-models".into(),
    ];
    assert_all(cases, |text| secrets(text).is_empty());
}

#[test]
fn masking_twice_changes_nothing_and_the_mask_is_recognised() {
    let text = format!("API_KEY={} and https://ann:pw4x9z@h.test", token());
    let masked = mask(&text);
    assert_eq!(
        masked,
        "API_KEY=[REDACTED:ravelin:github-token] and https://ann:[REDACTED:ravelin:url-password]@h.test"
    );
    assert_eq!(mask(&masked), masked);
    assert!(contains_mask(&masked) && !contains_mask("[REDACTED] by the court"));
}

#[test]
fn records_mask_weak_passwords_that_results_deliver() {
    let mut found = Vec::new();
    Detector::default().inspect_member("password", "Sunflower22!", &mut found);
    assert_eq!((found, secrets("{\"password\": \"Sunflower22!\"}")), (vec![], vec![]));
    assert_eq!(mask_member("password", "sunflower"), "[REDACTED:ravelin:password]");
    assert_eq!(
        mask("login password=sunflower ok"),
        "login password=[REDACTED:ravelin:password] ok"
    );
    assert_eq!(
        mask("https://h.test/mcp?token=abc123&page=2"),
        "https://h.test/mcp?token=[REDACTED:ravelin:named-secret]&page=2"
    );
    assert_eq!(mask_member("title", "sunflower"), "sunflower");
}

#[test]
fn an_env_file_keeps_its_settings_and_loses_its_secrets() {
    let file = "PORT=8080\r\nexport DB_PASS='open sesame'\r\nDEBUG=true\nSESSION_SECRET=cats\nEMPTY_KEY=\n";
    let masked = file
        .replace("open sesame", "[REDACTED:ravelin:env-value]")
        .replace("cats", "[REDACTED:ravelin:env-value]");
    assert_eq!(mask_env(file), masked);
}

#[test]
fn names_tell_credentials_from_paging() {
    assert_all(["token", "api_key", "X-Api-Key", "clientSecret", "password", "auth"], |name| {
        is_credential_name(name)
    });
    assert_all(["pageToken", "max_tokens", "author", "key", "keyboard"], |name| {
        !is_credential_name(name)
    });
    assert_all(["nextCursor", "next_page_token", "ContinuationToken"], |name| is_paging_name(name));
}
