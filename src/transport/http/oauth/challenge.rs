//! What a server's `WWW-Authenticate` header asks for.

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;
use http_auth::ChallengeParser;

/// Scopes taken from challenges, and the length of each.
pub(super) const MAX_SCOPES: usize = 64;
const MAX_SCOPE_BYTES: usize = 256;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Challenge {
    pub resource_metadata: Option<String>,
    pub scopes: Vec<String>,
    pub insufficient_scope: bool,
}

impl Challenge {
    pub fn of(headers: &HeaderMap) -> Self {
        let values =
            headers.get_all(WWW_AUTHENTICATE).into_iter().filter_map(|value| value.to_str().ok());
        let mut challenges =
            values.flat_map(|value| ChallengeParser::new(value).map_while(Result::ok));
        let Some(bearer) =
            challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Self::default();
        };
        let parameter = |name: &str| {
            bearer
                .params
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value.to_unescaped())
        };
        let scope = parameter("scope").unwrap_or_default();
        let scopes = scope
            .split_whitespace()
            .filter(|scope| scope.len() <= MAX_SCOPE_BYTES)
            .take(MAX_SCOPES);
        Self {
            resource_metadata: parameter("resource_metadata"),
            scopes: scopes.map(str::to_owned).collect(),
            insufficient_scope: parameter("error")
                .is_some_and(|error| error == "insufficient_scope"),
        }
    }
}
