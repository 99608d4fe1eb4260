//! Requests to the authorization and token endpoints, through the oauth2 crate.

use std::time::{Duration, SystemTime};

use oauth2::basic::{BasicClient, BasicRequestTokenError, BasicTokenResponse};
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    RefreshToken, RequestTokenError, Scope, TokenResponse as _, TokenUrl,
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::registration::Registration;
use super::{LoginError, MAX_DOCUMENT_BYTES, error_code};
use crate::transport::http::client::{ClientError, Endpoint};

/// A token is renewed this long before it expires, or halfway through a shorter life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);

/// One client's standing with one issuer, for one resource.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    pub issuer: String,
    pub token_endpoint: TokenUrl,
    pub resource: String,
    pub scopes: Vec<String>,
    pub client: Registration,
    /// `None` for the client credentials grant, in which no user takes part.
    pub redirect: Option<RedirectUrl>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    pub renew_at: Option<SystemTime>,
}

/// An authorization request that waits for the user.
pub(super) struct Attempt {
    pub url: Url,
    pub state: CsrfToken,
    verifier: PkceCodeVerifier,
}

type TokenClient =
    BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

impl Grant {
    pub fn attempt(&self, authorization_endpoint: Url) -> Attempt {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let client = self.oauth_client().set_auth_uri(AuthUrl::from_url(authorization_endpoint));
        let request = client.authorize_url(CsrfToken::new_random).set_pkce_challenge(challenge);
        let (url, state) =
            request.add_scopes(self.scopes()).add_extra_param("resource", &self.resource).url();
        Attempt { url, state, verifier }
    }

    pub async fn redeem(&self, attempt: Attempt, code: String) -> Result<Tokens, LoginError> {
        let client = self.oauth_client();
        let request =
            client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(attempt.verifier);
        tokens(request.add_extra_param("resource", &self.resource).request_async(&send).await)
    }

    /// New tokens without the user: by the refresh token, or by the client's own credentials.
    pub async fn renew(&self, refresh: Option<String>) -> Result<Tokens, LoginError> {
        let client = self.oauth_client();
        if self.redirect.is_none() {
            let request = client.exchange_client_credentials().add_scopes(self.scopes());
            return tokens(
                request.add_extra_param("resource", &self.resource).request_async(&send).await,
            );
        }
        let refresh = RefreshToken::new(refresh.ok_or(LoginError::Expired)?);
        let request =
            client.exchange_refresh_token(&refresh).add_extra_param("resource", &self.resource);
        let renewed = tokens(request.request_async(&send).await)?;
        Ok(Tokens { refresh: renewed.refresh.or(Some(refresh.into_secret())), ..renewed })
    }

    fn scopes(&self) -> impl Iterator<Item = Scope> {
        self.scopes.iter().cloned().map(Scope::new)
    }

    fn oauth_client(&self) -> TokenClient {
        let mut client = BasicClient::new(ClientId::new(self.client.client_id.clone()));
        if let Some((secret, in_body)) = self.client.secret() {
            let place = if in_body { AuthType::RequestBody } else { AuthType::BasicAuth };
            client =
                client.set_client_secret(ClientSecret::new(secret.to_owned())).set_auth_type(place);
        }
        if let Some(redirect) = &self.redirect {
            client = client.set_redirect_uri(redirect.clone());
        }
        client.set_token_uri(self.token_endpoint.clone())
    }
}

impl Tokens {
    pub fn are_due(&self) -> bool {
        self.renew_at.is_some_and(|due| SystemTime::now() >= due)
    }
}

async fn send(request: HttpRequest) -> Result<HttpResponse, ClientError> {
    let (head, body) = request.into_parts();
    let endpoint = Endpoint::new(&head.uri.to_string().parse().map_err(|_| ClientError::BadUrl)?)?;
    Ok(endpoint
        .fetch(head.method, &head.headers, body.into(), MAX_DOCUMENT_BYTES)
        .await?
        .map(Vec::from))
}

fn tokens(
    answer: Result<BasicTokenResponse, BasicRequestTokenError<ClientError>>,
) -> Result<Tokens, LoginError> {
    let answer = answer.map_err(|error| match error {
        RequestTokenError::ServerResponse(refusal) => {
            LoginError::Refused(error_code(refusal.error().as_ref()))
        }
        RequestTokenError::Request(cause) => cause.into(),
        // These hold the answer's text, and so perhaps a token.
        RequestTokenError::Parse(..) | RequestTokenError::Other(_) => {
            LoginError::Document("answer with the token")
        }
    })?;
    let useful_life = answer.expires_in().map(|life| life - RENEWAL_MARGIN.min(life / 2));
    Ok(Tokens {
        access: answer.access_token().secret().clone(),
        refresh: answer.refresh_token().map(|token| token.secret().clone()),
        renew_at: useful_life.and_then(|life| SystemTime::now().checked_add(life)),
    })
}
