//! What a key, a parameter or a variable says about its value.

use smallvec::SmallVec;

use crate::detect::bytes::{Around, URL_SAFE, follows_escaped_space, is_quote};

/// What a name promises.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Promise {
    /// Something that a person chose, which may be short.
    Password,
    /// Something that a machine issued.
    Key(&'static str),
    Authorization,
}

/// Whether a parameter of this name is meant to carry a credential.
pub fn is_credential_name(name: &str) -> bool {
    let name = name.as_bytes();
    let may_be = matches!(
        &ending(name),
        b"ial" | b"als" | b"kie" | b"ing" | b"uth" | b"jwt" | b"pat" | b"rer" | b"dsn"
    );
    if !may_be && !may_promise(name) {
        return false;
    }
    let plain = Plain::of(name);
    promise(name).is_some()
        || plain.ends_with_any(&[
            "token",
            "credential",
            "credentials",
            "cookie",
            "connectionstring",
        ]) && !is_paging(name)
        || matches!(&*plain.0, b"auth" | b"jwt" | b"pat" | b"bearer" | b"dsn")
}

/// Whether the value under this name is a position in a listing, which must come back unchanged.
pub fn is_paging_name(name: &str) -> bool {
    is_paging(name.as_bytes())
}

pub fn is_paging(name: &[u8]) -> bool {
    let plain = Plain::of(name);
    plain.ends_with_any(PAGING_ENDINGS) || matches!(&*plain.0, b"next" | b"after" | b"before")
}

/// The loose test for a file that exists to hold secrets.
pub fn may_name_secret(name: &str) -> bool {
    let name = name.as_bytes();
    let holds = |part| name.contains_any_case(part);
    ["secret", "passw", "token", "credential", "private"].into_iter().any(holds)
        || Plain::of(name).ends_with_any(&[
            "key",
            "pass",
            "pwd",
            "auth",
            "salt",
            "dsn",
            "pat",
            "passphrase",
        ])
}

pub fn promise(name: &[u8]) -> Option<Promise> {
    if !may_promise(name) {
        return None;
    }
    let plain = Plain::of(name);
    if plain.ends_with_any(&["password", "passwd", "passphrase"]) {
        Some(Promise::Password)
    } else if plain.ends_with_any(&["authorization"]) {
        Some(Promise::Authorization)
    } else if plain.ends_with_any(&["secretaccesskey", "awssecretkey"]) {
        Some(Promise::Key("aws-secret-key"))
    } else if plain.ends_with_any(&["accountkey", "sharedaccesskey"]) {
        Some(Promise::Key("azure-key"))
    } else if plain.ends_with_any(KEY_ENDINGS)
        || is_variable(name) && name.ends_with(b"_TOKEN") && !is_paging(name)
    {
        Some(Promise::Key("named-secret"))
    } else {
        None
    }
}

/// Turns most names away by their last letters.
#[inline]
fn may_promise(name: &[u8]) -> bool {
    match &ending(name) {
        b"key" | b"ken" | b"ret" | b"swd" => true,
        b"ord" => name.ends_with_any_case("word"),
        b"ase" => name.ends_with_any_case("phrase"),
        b"ion" => name.ends_with_any_case("zation"),
        _ => false,
    }
}

#[inline]
fn ending(name: &[u8]) -> [u8; 3] {
    name.last_chunk::<3>().copied().unwrap_or_default().map(|letter| letter | 0x20)
}

/// Whether `name` is written like an environment variable.
pub fn is_variable(name: &[u8]) -> bool {
    !name.iter().any(u8::is_ascii_lowercase)
}

/// The name that the value at `start` is assigned to, as in `name=value` or `"name": "value"`.
pub fn before(text: &[u8], start: usize) -> Option<&[u8]> {
    end_before(text, start).map(|end| ending_at(text, end))
}

/// Like [`before`], but quick to give up on a name that promises nothing.
#[inline]
pub fn promising_before(text: &[u8], start: usize) -> Option<&[u8]> {
    end_before(text, start)
        .filter(|&end| may_promise(text.behind(end, 6)))
        .map(|end| ending_at(text, end))
}

#[inline]
fn end_before(text: &[u8], start: usize) -> Option<usize> {
    let is_padding = |byte| is_quote(byte) || matches!(byte, b' ' | b'\\');
    let operator = text.run_start(start, 6, is_padding);
    let padded = text.run_start(operator, 2, |byte| matches!(byte, b'=' | b':' | b'>'));
    // A bare colon joins the parts of an identifier, as in an ARN.
    let assigns = padded < operator && text.before(start) != b':';
    assigns.then(|| text.run_start(padded, 24, is_padding))
}

pub fn ending_at(text: &[u8], end: usize) -> &[u8] {
    let start = text.run_start(end, MAX_NAME, |byte| URL_SAFE.has(byte));
    text.part(start + usize::from(follows_escaped_space(text, start + 1))..end)
}

/// The end of a name in lower case, without separators: all case styles read alike.
struct Plain(SmallVec<[u8; MAX_NAME]>);

impl Plain {
    fn of(name: &[u8]) -> Self {
        let kept = name.behind(name.len(), MAX_NAME).iter().filter(|b| b.is_ascii_alphanumeric());
        Self(kept.map(u8::to_ascii_lowercase).collect())
    }

    fn ends_with_any(&self, endings: &[&str]) -> bool {
        let last = self.0.last();
        endings
            .iter()
            .map(|ending| ending.as_bytes())
            .any(|ending| ending.last() == last && self.0.ends_with(ending))
    }
}

const KEY_ENDINGS: &[&str] = &[
    "apikey",
    "secret",
    "secretkey",
    "accesskey",
    "privatekey",
    "signingkey",
    "encryptionkey",
    "masterkey",
    "authkey",
    "appkey",
    "subscriptionkey",
    "apitoken",
    "authtoken",
    "accesstoken",
    "refreshtoken",
    "sessiontoken",
    "bearertoken",
    "bottoken",
    "secrettoken",
    "privatetoken",
    "securitytoken",
];
const PAGING_ENDINGS: &[&str] = &[
    "cursor",
    "pagetoken",
    "nexttoken",
    "continuationtoken",
    "continuation",
    "marker",
    "paginationtoken",
    "pagingtoken",
    "synctoken",
    "skiptoken",
    "deltatoken",
    "resumetoken",
    "resumptiontoken",
    "progresstoken",
    "scrollid",
    "nextpage",
    "requeststate",
];
const MAX_NAME: usize = 64;
