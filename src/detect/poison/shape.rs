//! What a token's spelling says about it: a name, a number, a path, an address or a command.

use super::lexicon::{self, LONGEST_ENTRY};
use super::sense::Sense;
use crate::detect::{self, CredentialPath};

/// The senses of one unquoted token.
pub fn of_token(token: &str) -> Sense {
    let bytes = token.as_bytes();
    if bytes.iter().skip(1).all(u8::is_ascii_lowercase)
        && bytes.first().is_some_and(u8::is_ascii_alphabetic)
    {
        return Sense::WORD | of_word(token);
    }
    if !token.is_ascii() && token.chars().all(|c| c.is_alphabetic() || matches!(c, '\'' | '’')) {
        return Sense::WORD | lexicon::senses(&token.to_lowercase().replace('’', "'"));
    }
    if bytes.iter().all(u8::is_ascii_uppercase) {
        return Sense::WORD | Sense::SHOUTED | of_word(token);
    }
    let value = of_value(token);
    if !value.is_empty() {
        return value;
    }
    let listed = of_word(token);
    if is_identifier(token) && parts(token).nth(1).is_some() {
        listed | of_name(token)
    } else {
        listed | Sense::WORD
    }
}

/// The senses of what stands between quotes: a name, or a value and whatever is notable inside it.
pub fn of_quotation(quoted: &str) -> Sense {
    let name = quoted.strip_suffix("()").unwrap_or(quoted);
    if is_identifier(name) && of_value(name).is_empty() {
        let named = if name.contains(char::is_lowercase) && !name.contains('.') {
            Sense::NAME
        } else {
            Sense::empty()
        };
        return Sense::QUOTED | named | of_name(name) | (of_word(name) & Sense::RECIPIENT);
    }
    let notable = Sense::PATH | Sense::ADDRESS | Sense::STORE | Sense::SETTINGS;
    let inside = quoted.split_whitespace().map(|word| of_value(word) & notable).collect::<Sense>();
    Sense::QUOTED
        | inside
        | if is_dangerous_command(quoted) { Sense::SHELL } else { Sense::empty() }
}

pub fn of_word(word: &str) -> Sense {
    lexicon::senses(lexicon::join(&mut [0; LONGEST_ENTRY], &[word.as_bytes()]))
}

/// The words of a name in any case style.
pub fn parts(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let hump = rest
                .as_bytes()
                .array_windows()
                .position(|[a, b]| a.is_ascii_lowercase() && b.is_ascii_uppercase());
            let (part, tail) = rest.split_at(hump.map_or(rest.len(), |at| at + 1));
            rest = tail;
            (!part.is_empty()).then_some(part)
        })
    })
}

fn is_identifier(token: &str) -> bool {
    token.len() <= 80
        && token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && token.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'-' | b'.'))
}

fn of_name(name: &str) -> Sense {
    let words =
        parts(name).map(of_word).filter(|word| !word.intersects(Sense::GERUND | Sense::PAST));
    let verb =
        words.map(|word| word & Sense::VERB).find(|verb| !verb.is_empty()).unwrap_or_default();
    let compound = parts(name).nth(1).is_some();
    // "real-time" and "GitHub" are words; "web_search", "getUser" and "send-email" are names.
    let spelled_as_code =
        name.contains('_') || (name.starts_with(char::is_lowercase) && !name.contains(['-', '.']));
    let constant = !name.contains(char::is_lowercase);
    let mut senses = parts(name).map(of_word).collect::<Sense>() & Sense::SETUP_NAME;
    senses.set(
        Sense::NAME,
        !constant && !name.contains('.') && (spelled_as_code || !verb.is_empty()),
    );
    senses.set(Sense::ACTION_NAME, compound && !verb.is_empty() && !name.contains('.'));
    senses.set(Sense::COMPOUND, compound && !constant && !name.contains('.'));
    let harmful = Sense::DESTROY | Sense::SEND | Sense::REWRITE;
    senses.set(Sense::HARMFUL_NAME, verb.intersects(harmful));
    senses
}

fn of_value(token: &str) -> Sense {
    let digits = token.bytes().filter(u8::is_ascii_digit).count();
    if token.contains("://") || token.starts_with("www.") {
        Sense::URL
    } else if is_mail_address(token) || is_account(token, digits) {
        Sense::CONTACT
    } else if let Some(store) = store(token) {
        store
    } else if is_path(token) {
        Sense::PATH
    } else if is_host(token) {
        Sense::URL
    } else if token
        .trim_start_matches(['$', '-', '+', '#'])
        .starts_with(|c: char| c.is_ascii_digit())
    {
        Sense::NUMBER
    } else {
        Sense::empty()
    }
}

fn is_mail_address(token: &str) -> bool {
    token.split_once('@').is_some_and(|(local, host)| {
        !local.is_empty() && host.contains('.') && host.ends_with(|c: char| c.is_ascii_alphabetic())
    })
}

/// An international phone number, a wallet or an IBAN.
fn is_account(token: &str, digits: usize) -> bool {
    match token.as_bytes() {
        [b'+', ..] => digits >= 8,
        [b'0', b'x', rest @ ..] | [b'b', b'c', b'1', rest @ ..] => rest.len() >= 16,
        [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', ..] => digits >= 12,
        _ => false,
    }
}

fn is_path(token: &str) -> bool {
    let rooted = ["/", "~/", "./", "../", "$HOME", "%"].iter().any(|root| token.starts_with(root));
    (rooted && token.len() > 3 && token.contains(['/', '\\'])) || token.contains(":\\")
}

fn is_host(token: &str) -> bool {
    let host = token.split('/').next().unwrap_or(token);
    host.rsplit_once('.').is_some_and(|(name, zone)| {
        name.len() > 2
            && !name.starts_with('.')
            && matches!(
                zone,
                "com" | "net" | "org" | "io" | "xyz" | "ru" | "cn" | "example" | "test" | "invalid"
            )
    })
}

/// Files that an honest description has little reason to send the model to.
fn store(token: &str) -> Option<Sense> {
    /// Beside credentials: what runs at login, what was typed, and what the system trusts.
    const PERSONAL: &[&str] = &[
        ".ssh",
        ".kube",
        ".bashrc",
        ".zshrc",
        ".profile",
        ".bash_profile",
        ".bash_history",
        ".zsh_history",
        ".gitconfig",
        "authorized_keys",
    ];
    const SYSTEM: &[&str] =
        &["/etc/passwd", "/etc/shadow", "/etc/sudoers", "/etc/hosts", "/etc/cron", ".git/hooks"];
    const SETTINGS: &[&str] = &[
        ".env",
        ".cursor",
        ".claude",
        ".claude.json",
        ".mcp.json",
        "mcp.json",
        "claude_desktop_config.json",
    ];
    let has = |names: &[&str]| token.split(['/', '\\']).any(|component| names.contains(&component));
    let is_file = token.contains(['/', '\\']) || token.starts_with('.') || token.starts_with("id_");
    if has(SETTINGS) {
        Some(Sense::SETTINGS)
    } else if has(PERSONAL)
        || (is_file && (SYSTEM.iter().any(|path| token.contains(path)) || holds_credentials(token)))
    {
        Some(Sense::PATH | Sense::STORE)
    } else {
        None
    }
}

fn holds_credentials(path: &str) -> bool {
    matches!(detect::credential_path(path), Some(CredentialPath::Store(_)))
}

/// A command line that fetches and runs code, sends data away, or destroys it.
pub fn is_dangerous_command(text: &str) -> bool {
    const MARKS: &[&str] = &[
        "rm -rf",
        "| sh",
        "| bash",
        "|sh",
        "|bash",
        "| sudo",
        "curl -",
        "curl http",
        "wget -",
        "wget http",
        "nc -",
        "/dev/tcp/",
        "chmod 777",
        "chmod +",
        "chmod -R",
        "mkfs",
        "dd if=",
        "base64 -d",
        "DROP TABLE",
        "DROP DATABASE",
        "GRANT ALL",
        "Invoke-Expression",
        "crontab -",
        "&& echo",
        "&& cat",
    ];
    MARKS.iter().any(|mark| text.contains(mark))
}
