//! A child's stderr, masked and made safe to show.

use std::collections::VecDeque;
use std::ffi::OsString;

use super::log;
use crate::detect;
use crate::frame::printable;
use crate::runtime::{Inherit, Launch};

/// This much of the end is kept, to explain a failure.
const TAIL_BYTES: usize = 4096;
/// A shorter value would mask ordinary words.
const MIN_SECRET_BYTES: usize = 6;
const MASK: &str = "[REDACTED:ravelin:configured]";

pub(super) struct Stderr {
    server: String,
    /// The stderr of `-- CMD` reaches the client as it would directly.
    is_wrapped: bool,
    /// What the server was given as credentials, whatever they look like.
    secrets: Vec<String>,
    /// A private key spans lines, and only its first says what it is.
    in_private_key: bool,
    tail: VecDeque<String>,
    tail_bytes: usize,
}

impl Stderr {
    pub(super) fn new(launch: &Launch, server: &str) -> Self {
        let inherited = std::env::vars_os().filter(|_| launch.inherit == Inherit::All);
        let text = |text: &OsString| text.to_string_lossy().into_owned();
        let variables = inherited
            .chain(launch.env.iter().cloned())
            .map(|(name, value)| (text(&name), text(&value)));
        let words: Vec<String> = launch.args.iter().map(text).collect();
        let joined = words
            .iter()
            .filter_map(|word| word.split_once('='))
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let flags = words
            .iter()
            .zip(words.iter().skip(1))
            .filter(|(flag, _)| flag.starts_with('-'))
            .map(|(flag, value)| (flag.clone(), value.clone()));
        let named = variables.chain(joined).chain(flags);
        let secrets = named.filter(|(name, value)| {
            value.len() >= MIN_SECRET_BYTES
                && detect::is_credential_name(name.trim_start_matches('-'))
        });
        let secrets = secrets.map(|(_, value)| value).collect();
        Self {
            server: server.to_owned(),
            is_wrapped: launch.inherit == Inherit::All,
            secrets,
            in_private_key: false,
            tail: VecDeque::new(),
            tail_bytes: 0,
        }
    }

    pub(super) fn mask(&self, text: &str) -> String {
        let given =
            self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK));
        detect::mask(&given).into_owned()
    }

    pub(super) fn take_line(&mut self, line: &str) {
        let is_marker = |marker| line.contains(marker) && line.contains("PRIVATE KEY");
        let hidden = self.in_private_key && !line.trim().contains(' ');
        self.in_private_key = (hidden || is_marker("-----BEGIN")) && !is_marker("-----END");
        if hidden {
            return;
        }
        let line = printable(&self.mask(line));
        if !(self.is_wrapped && log::pass_through(&line)) {
            tracing::info!(server = self.server, "{line}");
        }
        self.tail_bytes += line.len() + 1;
        self.tail.push_back(line);
        while self.tail_bytes > TAIL_BYTES && self.tail.len() > 1 {
            self.tail_bytes -= self.tail.pop_front().map_or(0, |oldest| oldest.len() + 1);
        }
    }

    pub(super) fn tail(&self) -> String {
        self.tail.iter().map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}
