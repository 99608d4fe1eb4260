//! Hosts, compared in the form that a URL parser gives them.

use std::fmt;
use std::str::FromStr;

use url::{Host, Url};

use super::values::{Invalid, from_text};

/// `example.com`, an IP address, `*.example.com` (its subdomains, not itself) or `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern(String);

from_text!(HostPattern, "string");

impl HostPattern {
    /// `host` is as [`Url::host_str`] gives it: lower case, punycode, IPv6 in brackets.
    pub fn matches(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.');
        match self.0.strip_prefix('*') {
            Some(suffix) => host.ends_with(suffix),
            None => self.0 == host,
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for HostPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text == "*" {
            return Ok(Self(text.to_owned()));
        }
        let (wildcard, name) = text.strip_prefix("*.").map_or(("", text), |name| ("*.", name));
        let host =
            name.parse().map(Host::Ipv6).or_else(|_| Host::parse(name.trim_end_matches('.')));
        match host {
            Ok(host) if !name.contains('*') => Ok(Self(format!("{wildcard}{host}"))),
            _ => Err(Invalid::new(
                format!("`{text}` is not a host"),
                "write one like example.com or *.example.com, with no scheme, port or path",
            )),
        }
    }
}

/// The host that a URL or a bare `host[:port][/path]` names, unless parsers could disagree on it.
pub(super) fn host_of(value: &str) -> Option<String> {
    if value.contains(|c: char| c == '\\' || c.is_control()) || value.starts_with(['/', ' ']) {
        return None;
    }
    // Under any scheme the host is read as a web address, so that all its spellings compare equal.
    let address = match Url::parse(value) {
        Ok(url) if url.has_host() => url.host_str()?.to_owned(),
        _ if value.contains('@') || value.contains("://") => return None,
        _ => value.to_owned(),
    };
    let url = Url::parse(&format!("http://{address}")).ok()?;
    Some(match url.host()? {
        Host::Ipv6(address) if let Some(mapped) = address.to_ipv4_mapped() => mapped.to_string(),
        host => host.to_string(),
    })
}
