//! The access token for one upstream's requests, renewed once however many calls and processes want it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use http::{HeaderValue, Response, StatusCode};
use tokio::sync::Mutex;
use tokio::task::spawn_local;
use tokio::time::Instant;
use url::Url;

use super::LoginError;
use super::challenge::{Challenge, MAX_SCOPES};
use super::grant::Tokens;
use super::vault::{Saved, Vault};
use crate::store::Home;

/// After a renewal fails for a passing reason, calls fail at once for this long.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Bearer {
    /// The client's own login, if it can have one, and then the common one.
    own: Option<Vault>,
    common: Vault,
    loaded: Cell<bool>,
    current: RefCell<Option<(HeaderValue, Tokens)>>,
    /// Held during a renewal. It keeps the last one's failure.
    renewal: Mutex<Option<(Instant, String)>>,
}

impl Bearer {
    pub fn new(home: &Home, server: &Url, client: Option<&str>) -> Rc<Self> {
        Rc::new(Self {
            own: client.map(|client| Vault::new(home, server, Some(client))),
            common: Vault::new(home, server, None),
            loaded: Cell::new(false),
            current: RefCell::default(),
            renewal: Mutex::default(),
        })
    }

    /// The `Authorization` header for the next request, if the user has logged in.
    pub async fn header(self: &Rc<Self>) -> Result<Option<HeaderValue>, LoginError> {
        if !self.loaded.get() {
            self.adopt(self.vault().read()?.and_then(|saved| saved.tokens));
        }
        let due = self.current.borrow().as_ref().is_some_and(|(_, tokens)| tokens.are_due());
        // Renewal is early, so after a failure the old token may still do; the server will say.
        if due && let Err(error) = Box::pin(self.replace(self.current())).await {
            tracing::debug!(%error, "an upstream's token was not renewed");
        }
        Ok(self.current())
    }

    /// Takes in the answer to a request that carried `sent`. Returns whether another token is now
    /// at hand, with which the refused request is worth sending again.
    pub async fn recover<B>(
        self: &Rc<Self>,
        sent: Option<HeaderValue>,
        answer: &Response<B>,
    ) -> Result<bool, LoginError> {
        if answer.status() == StatusCode::UNAUTHORIZED {
            self.replace(sent.clone()).await?;
        } else if let Challenge { insufficient_scope: true, scopes, .. } =
            Challenge::of(answer.headers())
        {
            self.note_lacking(scopes).await?;
        }
        Ok(self.current().is_some_and(|current| Some(current) != sent))
    }

    /// In a task of its own: were it dropped with a cancelled call, a rotated refresh token would be lost.
    async fn replace(self: &Rc<Self>, stale: Option<HeaderValue>) -> Result<(), LoginError> {
        let this = Rc::clone(self);
        let renewal = spawn_local(async move {
            let mut failure = this.renewal.lock().await;
            if this.current() != stale {
                return Ok(());
            }
            if let Some((_, cause)) =
                failure.as_ref().filter(|(when, _)| when.elapsed() < RETRY_PAUSE)
            {
                return Err(LoginError::Renewal(cause.clone()));
            }
            this.renew(stale).await.inspect_err(|error| {
                if let LoginError::Renewal(cause) = error {
                    *failure = Some((Instant::now(), cause.clone()));
                }
            })
        });
        renewal
            .await
            .unwrap_or_else(|interrupted| Err(LoginError::Renewal(interrupted.to_string())))
    }

    async fn renew(&self, stale: Option<HeaderValue>) -> Result<(), LoginError> {
        let vault = self.vault();
        if !vault.exists() {
            self.adopt(None);
            return Ok(());
        }
        let editor = vault.edit().await?;
        let Some(mut saved) = vault.read()? else { return Ok(()) };
        self.adopt(saved.tokens.clone());
        let tokens = saved.tokens.take().ok_or(LoginError::Expired)?;
        if self.current() != stale && !tokens.are_due() {
            // Another process was first.
            return Ok(());
        }
        saved.tokens = match saved.grant.renew(tokens.refresh).await {
            Ok(renewed) => Some(renewed),
            Err(LoginError::Refused(code))
                if matches!(&*code, "invalid_grant" | "invalid_client") =>
            {
                None
            }
            Err(LoginError::Expired) => return Err(LoginError::Expired),
            Err(passing) => return Err(LoginError::Renewal(passing.to_string())),
        };
        self.adopt(saved.tokens.clone());
        editor.write(&saved)?;
        saved.tokens.map(drop).ok_or(LoginError::Expired)
    }

    /// Only a person can grant more, so the scopes wait for the next `login`, which may already have been.
    async fn note_lacking(&self, mut scopes: Vec<String>) -> Result<(), LoginError> {
        let vault = self.vault();
        let editor = vault.edit().await?;
        let Some(saved) = vault.read()? else { return Ok(()) };
        self.adopt(saved.tokens.clone());
        scopes
            .retain(|scope| !saved.grant.scopes.contains(scope) && !saved.lacking.contains(scope));
        if scopes.is_empty() {
            return Ok(());
        }
        scopes.extend_from_slice(&saved.lacking);
        scopes.truncate(MAX_SCOPES);
        editor.write(&Saved { lacking: scopes, ..saved })
    }

    fn vault(&self) -> &Vault {
        self.own.as_ref().filter(|own| own.exists()).unwrap_or(&self.common)
    }

    fn current(&self) -> Option<HeaderValue> {
        self.current.borrow().as_ref().map(|(header, _)| header.clone())
    }

    fn adopt(&self, tokens: Option<Tokens>) {
        self.loaded.set(true);
        self.current.replace(tokens.and_then(|tokens| {
            Some((format!("Bearer {}", tokens.access).try_into().ok()?, tokens))
        }));
    }
}
