//! What a server prints outside the protocol, made fit for a log.

use std::ffi::OsString;

use super::config::{Endpoint, Remote};
use crate::detect;
use crate::frame::printable;
use crate::runtime::{Inherit, Launch};

/// A shorter value would mask ordinary words.
const MIN_SECRET_BYTES: usize = 6;
const MASK: &str = "[REDACTED:ravelin:configured]";

/// Screens the lines of one stream, in order.
#[derive(Clone, Default)]
pub(super) struct Screen {
    /// What the server was given as credentials, whatever they look like.
    secrets: Vec<String>,
    /// A private key spans lines, and only its first says what it is.
    in_private_key: bool,
}

impl Screen {
    pub(super) fn of(endpoint: &Endpoint) -> Self {
        let mut secrets = match endpoint {
            Endpoint::Child(launch) => given_to_child(launch),
            Endpoint::Remote(remote) => given_to_remote(remote),
        };
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        Self { secrets, in_private_key: false }
    }

    /// The line, masked and printable, unless nothing of it may be shown.
    pub(super) fn line(&mut self, line: &str) -> Option<String> {
        let is_marker = |marker| line.contains(marker) && line.contains("PRIVATE KEY");
        let hidden = self.in_private_key && !line.trim().contains(' ');
        self.in_private_key = (hidden || is_marker("-----BEGIN")) && !is_marker("-----END");
        let masked =
            self.secrets.iter().fold(line.to_owned(), |line, secret| line.replace(secret, MASK));
        (!hidden).then(|| printable(&detect::mask(&masked)))
    }
}

/// The values of the variables and flags that are named like credentials.
fn given_to_child(launch: &Launch) -> Vec<String> {
    let text = |text: &OsString| text.to_string_lossy().into_owned();
    let inherited = std::env::vars_os().filter(|_| launch.inherit == Inherit::All);
    let variables: Vec<_> = inherited
        .chain(launch.env.iter().cloned())
        .map(|(name, value)| (text(&name), text(&value)))
        .collect();
    let words: Vec<String> = launch.args.iter().map(text).collect();
    let joined = words.iter().filter_map(|word| word.split_once('='));
    let spaced = words.iter().zip(words.iter().skip(1)).filter(|(flag, _)| flag.starts_with('-'));
    let pairs = variables.iter().map(|(name, value)| (name, value)).chain(spaced);
    let named = pairs.map(|(name, value)| (name.as_str(), value.as_str())).chain(joined);
    let credentials =
        named.filter(|(name, _)| detect::is_credential_name(name.trim_start_matches('-')));
    credentials.map(|(_, value)| value.to_owned()).collect()
}

/// Each header's value, less a scheme such as `Bearer`.
fn given_to_remote(remote: &Remote) -> Vec<String> {
    let values =
        remote.headers.iter().filter_map(|(_, value)| value.expose().split_whitespace().last());
    values.map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::config::ServerConfig;

    #[test]
    fn the_body_of_a_private_key_is_left_out_and_what_follows_is_not() {
        let marker = |word| format!("-----{word} {} KEY-----", "PRIVATE");
        let (mut screen, lines) =
            (Screen::default(), [&marker("BEGIN"), "MIIEvQIBADANBg", &marker("END"), "ready"]);
        let shown: String = lines.into_iter().filter_map(|line| screen.line(line)).collect();
        assert!(!shown.contains("MIIE") && shown.ends_with("ready"), "{shown}");
    }

    #[test]
    fn a_configured_credential_is_masked_whatever_it_looks_like() {
        let (word, url) = ("plain-words", "http://localhost/".parse().unwrap());
        let child = Launch { args: vec!["--api-key".into(), word.into()], ..Launch::default() };
        let headers = vec![("authorization".to_owned(), format!("Bearer {word}").into())];
        for server in
            [ServerConfig::child(Some("a"), child), ServerConfig::remote(None, url, headers)]
        {
            let shown = Screen::of(&server.endpoint.unwrap()).line(&format!("got {word}."));
            assert_eq!(shown, Some(format!("got {MASK}.")));
        }
    }
}
