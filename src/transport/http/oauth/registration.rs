//! How this program identifies itself to an authorization server.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::discovery::{Provider, lists};
use super::{LoginError, MAX_DOCUMENT_BYTES, error_code};
use crate::transport::http::client::Endpoint;
use crate::transport::http::headers::JSON;

const PUBLIC: &str = "none";
const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

/// What the user says about the client. With nothing set, it registers itself (RFC 7591).
#[derive(Clone, Default)]
pub struct Identity {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// A client ID metadata document, used where the authorization server takes those.
    pub metadata_url: Option<Url>,
}

/// A client as one issuer knows it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Registration {
    pub client_id: String,
    pub client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

impl Registration {
    /// The client that the user named, if this provider can use it.
    pub fn given(identity: &Identity, provider: &Provider) -> Option<Self> {
        let document = identity
            .metadata_url
            .as_ref()
            .filter(|_| provider.features.client_id_metadata_document_supported == Some(true));
        Some(Self {
            client_id: identity.client_id.clone().or(document.map(Url::to_string))?,
            client_secret: identity.client_id.as_ref().and(identity.client_secret.clone()),
            token_endpoint_auth_method: Some(
                first_supported(provider, &[BASIC, POST]).unwrap_or(BASIC).into(),
            ),
        })
    }

    pub async fn dynamic(
        provider: &Provider,
        redirect: &Url,
        scopes: &[String],
    ) -> Result<Self, LoginError> {
        let endpoint =
            Endpoint::new(provider.registration.as_ref().ok_or(LoginError::NoRegistration)?)?;
        let method = first_supported(provider, &[PUBLIC, BASIC, POST]).unwrap_or(PUBLIC);
        let mut request = json!({
            "client_name": "Ravelin",
            "application_type": "native",
            "redirect_uris": [redirect.as_str()],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        if let Some(members) = request.as_object_mut().filter(|_| !scopes.is_empty()) {
            members.insert("scope".into(), scopes.join(" ").into());
        }
        let headers = HeaderMap::from_iter(
            [ACCEPT, CONTENT_TYPE].map(|name| (name, HeaderValue::from_static(JSON))),
        );
        let answer = endpoint
            .fetch(Method::POST, &headers, request.to_string().into(), MAX_DOCUMENT_BYTES)
            .await?;
        if !answer.status().is_success() {
            let refusal: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
            let code = refusal.get("error").and_then(Value::as_str).map(error_code);
            return Err(LoginError::Registration(
                code.unwrap_or_else(|| answer.status().to_string()),
            ));
        }
        let mut registered: Self = serde_json::from_slice(answer.body())
            .map_err(|_| LoginError::Document("answer to the registration"))?;
        registered.token_endpoint_auth_method.get_or_insert(method.into());
        Ok(registered)
    }

    /// The secret that the token endpoint wants, and whether it goes in the body.
    pub fn secret(&self) -> Option<(&str, bool)> {
        let method = self.token_endpoint_auth_method.as_deref();
        self.client_secret
            .as_deref()
            .filter(|_| method != Some(PUBLIC))
            .map(|secret| (secret, method == Some(POST)))
    }
}

fn first_supported(provider: &Provider, methods: &[&'static str]) -> Option<&'static str> {
    methods
        .iter()
        .copied()
        .find(|method| lists(&provider.features.token_endpoint_auth_methods_supported, method))
}
