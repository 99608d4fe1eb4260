//! One login, from discovery to the saved tokens.

use oauth2::{RedirectUrl, TokenUrl};
use serde::Serialize;
use tokio::sync::mpsc;
use url::Url;

use super::LoginError;
use super::callback::Callback;
use super::discovery::{self, Provider, lists};
use super::grant::{Grant, Tokens};
use super::registration::{Identity, Registration};
use super::vault::{Saved, Vault};

pub struct Login<'a> {
    pub server: &'a Url,
    pub vault: &'a Vault,
    pub identity: &'a Identity,
    /// In place of those that the server asks for.
    pub scopes: &'a [String],
    /// For the browser's redirect. By default, any that is free.
    pub port: Option<u16>,
    /// Log in as the client itself, with no user and no browser.
    pub client_credentials: bool,
}

#[derive(Debug, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    LoggedIn(Summary),
    NotRequired,
    Forgotten,
    NoneSaved,
}

/// What the user must be told while a login runs.
#[derive(Clone, Copy, Debug)]
pub enum Prompt<'a> {
    /// Another process is logging in to the same server.
    Waiting,
    Open(&'a Url),
    /// What they pasted is not this login's redirect.
    WrongAddress,
}

/// What may be shown of a login.
#[derive(Debug, Serialize)]
pub struct Summary {
    pub issuer: String,
    pub scopes: Vec<String>,
    pub renewable: bool,
}

impl Login<'_> {
    /// `pasted` gives the lines that the user types.
    pub async fn run(
        &self,
        show: impl Fn(Prompt<'_>),
        pasted: &mut mpsc::Receiver<String>,
    ) -> Result<Outcome, LoginError> {
        let access = |saved: &Option<Saved>| {
            saved.as_ref()?.tokens.as_ref().map(|tokens| tokens.access.clone())
        };
        let before = access(&self.vault.read()?);
        let Some(provider) = discovery::discover(self.server).await? else {
            return Ok(Outcome::NotRequired);
        };

        let _only_one_at_a_time = self.vault.lock_browser(|| show(Prompt::Waiting)).await?;
        let earlier = self.earlier(&provider)?;
        let scopes = self.scopes(&provider, earlier.as_ref());
        let done_meanwhile = access(&earlier).is_some_and(|now| Some(now) != before);
        if let Some(saved) =
            earlier.as_ref().filter(|saved| done_meanwhile && saved.grant.scopes == scopes)
        {
            return Ok(summary(saved));
        }
        let (grant, tokens) = if self.client_credentials {
            let client =
                Registration::given(self.identity, &provider).ok_or(LoginError::NoCredentials)?;
            let grant = grant(&provider, client, scopes, None);
            grant.renew(None).await.map(|tokens| (grant, tokens))?
        } else {
            self.ask_user(&provider, scopes, earlier.map(|saved| saved.grant), show, pasted).await?
        };
        let saved = Saved::new(grant, tokens);
        self.vault.edit().await?.write(&saved)?;
        Ok(summary(&saved))
    }

    /// The saved login, if it is this issuer's. Nothing that was made for one is shown to another,
    /// or a server could collect a registered client's secret by naming an issuer of its own.
    fn earlier(&self, provider: &Provider) -> Result<Option<Saved>, LoginError> {
        let Some(saved) = self.vault.read()? else { return Ok(None) };
        if saved.grant.issuer == provider.issuer {
            Ok(Some(saved))
        } else if self.identity.client_id.as_ref() == Some(&saved.grant.client.client_id) {
            Err(LoginError::IssuerChanged)
        } else {
            Ok(None)
        }
    }

    /// A later login keeps the earlier scopes, or a step up in one would be a step down in another.
    fn scopes(&self, provider: &Provider, earlier: Option<&Saved>) -> Vec<String> {
        let mut scopes = self.scopes.to_vec();
        if scopes.is_empty() {
            scopes.extend(provider.scopes.iter().cloned());
            scopes.extend(
                earlier
                    .into_iter()
                    .flat_map(|saved| saved.grant.scopes.iter().chain(&saved.lacking))
                    .cloned(),
            );
        }
        // Alone, it would replace the authorization server's default scopes.
        if !scopes.is_empty()
            && !self.client_credentials
            && lists(&provider.features.scopes_supported, "offline_access")
        {
            scopes.push("offline_access".into());
        }
        scopes.sort();
        scopes.dedup();
        scopes
    }

    async fn ask_user(
        &self,
        provider: &Provider,
        scopes: Vec<String>,
        earlier: Option<Grant>,
        show: impl Fn(Prompt<'_>),
        pasted: &mut mpsc::Receiver<String>,
    ) -> Result<(Grant, Tokens), LoginError> {
        let endpoint =
            provider.authorization.clone().ok_or(LoginError::Document("authorization endpoint"))?;
        if !lists(&provider.features.code_challenge_methods_supported, "S256") {
            return Err(LoginError::NoPkce);
        }
        // A client that was registered by hand may be known with only that port.
        let earlier_port = earlier.as_ref().and_then(|grant| grant.redirect.as_ref()?.url().port());
        let callback = match self.port {
            Some(port) => Callback::bind(port)?,
            None => Callback::bind(earlier_port.unwrap_or(0)).or_else(|_| Callback::bind(0))?,
        };
        // A fresh registration always fits the port and the scopes, and cannot have lapsed.
        let kept = earlier.map(|grant| grant.client).filter(|_| provider.registration.is_none());
        let client = match Registration::given(self.identity, provider).or(kept) {
            Some(client) => client,
            None => Registration::dynamic(provider, &callback.url, &scopes).await?,
        };
        let grant = grant(provider, client, scopes, Some(callback.url.clone()));
        let attempt = grant.attempt(endpoint);
        show(Prompt::Open(&attempt.url));
        let code =
            callback.code(&attempt.state, provider, pasted, || show(Prompt::WrongAddress)).await?;
        grant.redeem(attempt, code).await.map(|tokens| (grant, tokens))
    }
}

fn grant(
    provider: &Provider,
    client: Registration,
    scopes: Vec<String>,
    redirect: Option<Url>,
) -> Grant {
    Grant {
        issuer: provider.issuer.clone(),
        token_endpoint: TokenUrl::from_url(provider.token.clone()),
        resource: provider.resource.clone(),
        scopes,
        client,
        redirect: redirect.map(RedirectUrl::from_url),
    }
}

fn summary(Saved { grant, tokens, .. }: &Saved) -> Outcome {
    let renewable =
        grant.redirect.is_none() || tokens.as_ref().is_some_and(|tokens| tokens.refresh.is_some());
    Outcome::LoggedIn(Summary {
        issuer: grant.issuer.clone(),
        scopes: grant.scopes.clone(),
        renewable,
    })
}
