//! Who may talk to a listener: Host and Origin against DNS rebinding, and bearer tokens.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq as _;

use super::Rejection;

/// The names under which a listener may be reached, and the web pages that may call it.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    /// Names beside `localhost`, with or without a port. `*` is any name.
    pub hosts: Vec<String>,
    /// Origins, such as `https://app.example.com`, beside the listener's own.
    pub origins: Vec<String>,
    /// The listener is open to the network, where it is also reached by its addresses.
    pub any_address: bool,
}

impl Guard {
    /// Admits only the listener's own addresses and `localhost`.
    pub fn for_listener(address: SocketAddr) -> Self {
        Self { any_address: !address.ip().is_loopback(), ..Self::default() }
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        let host =
            only(headers, HOST).filter(|host| self.admits_host(host)).ok_or(Rejection::Host)?;
        if headers.contains_key(ORIGIN)
            && !only(headers, ORIGIN).is_some_and(|origin| self.admits_origin(origin, host))
        {
            return Err(Rejection::Origin);
        }
        Ok(())
    }

    /// Rebinding needs a name that the attacker controls, so an address is safe.
    fn admits_host(&self, host: &str) -> bool {
        let name = without_port(host);
        let listed = |listed: &String| {
            listed == "*" || [host, name].iter().any(|it| it.eq_ignore_ascii_case(listed))
        };
        match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) if self.any_address || address.is_loopback() => true,
            _ => name.eq_ignore_ascii_case("localhost") || self.hosts.iter().any(listed),
        }
    }

    fn admits_origin(&self, origin: &str, host: &str) -> bool {
        let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
            || self
                .origins
                .iter()
                .any(|listed| listed.trim_end_matches('/').eq_ignore_ascii_case(origin))
    }
}

fn without_port(host: &str) -> &str {
    host.rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(host, |split| split.0)
}

/// A header's text, unless it is repeated: two readers could each believe another one.
pub fn only(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

/// The digest of a bearer token. Comparing or looking one up tells a stopwatch nothing about the token.
#[derive(Clone, Copy, Eq)]
pub struct Token([u8; 32]);

impl Token {
    pub fn new(secret: &str) -> Self {
        Self(Sha256::digest(secret.trim()).into())
    }

    /// The token in a request's `Authorization` header.
    pub fn presented(headers: &HeaderMap) -> Option<Self> {
        let (scheme, secret) = only(headers, AUTHORIZATION)?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| Self::new(secret))
    }
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        let halves = |token: &Self| -> [u128; 2] {
            let (halves, _) = token.0.as_chunks();
            [halves.first(), halves.last()].map(|half| half.copied().map_or(0, u128::from_ne_bytes))
        };
        halves(self).ct_eq(&halves(other)).into()
    }
}

impl std::hash::Hash for Token {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn a_loopback_listener_answers_only_to_loopback_names() {
        let guard = Guard::for_listener("127.0.0.1:8900".parse().unwrap());
        for host in ["127.0.0.1:8900", "LocalHost:1", "[::1]:8900", "[::1]", "localhost"] {
            assert!(guard.check(&headers(&[("host", host)])).is_ok(), "{host}");
        }
        for host in [
            "evil.example",
            "localhost.evil.example:8900",
            "127.0.0.1.evil.example",
            "192.0.2.1",
            "",
        ] {
            assert!(
                matches!(guard.check(&headers(&[("host", host)])), Err(Rejection::Host)),
                "{host}"
            );
        }
        assert!(guard.check(&headers(&[])).is_err());
        assert!(guard.check(&headers(&[("host", "localhost"), ("host", "evil.example")])).is_err());
    }

    #[test]
    fn an_open_listener_answers_to_addresses_and_listed_names() {
        let guard = Guard {
            hosts: vec!["gw.example".into()],
            ..Guard::for_listener("0.0.0.0:1".parse().unwrap())
        };
        assert!(guard.check(&headers(&[("host", "192.0.2.1:1")])).is_ok());
        assert!(guard.check(&headers(&[("host", "GW.example:443")])).is_ok());
        assert!(guard.check(&headers(&[("host", "other.example")])).is_err());
    }

    #[test]
    fn an_origin_must_be_the_listeners_own_or_listed() {
        let guard = Guard { origins: vec!["https://app.example/".into()], ..Guard::default() };
        let check =
            |origin| guard.check(&headers(&[("host", "localhost:8900"), ("origin", origin)]));
        assert!(check("http://localhost:8900").is_ok() && check("https://app.example").is_ok());
        for origin in [
            "null",
            "http://localhost:3000",
            "http://app.example",
            "https://app.example.evil.example",
        ] {
            assert!(matches!(check(origin), Err(Rejection::Origin)), "{origin}");
        }
    }

    #[test]
    fn only_the_whole_bearer_token_matches() {
        let presented = |value| Token::presented(&headers(&[("authorization", value)]));
        let token = Some(Token::new("open-sesame\n"));
        assert!(presented("bearer open-sesame") == token);
        assert!(
            ["Bearer open", "Basic open-sesame", "open-sesame"]
                .into_iter()
                .all(|value| presented(value) != token)
        );
    }
}
