//! The authorization server's answer: from the browser on a loopback port, or pasted by the user.

use std::net::Ipv4Addr;
use std::time::Duration;

use http::StatusCode;
use oauth2::CsrfToken;
use tokio::sync::mpsc;
use url::Url;

use super::discovery::Provider;
use super::{LoginError, error_code};
use crate::runtime::{self, Listener};
use crate::transport::http::server::{self, Rejection, Request, Token};

/// How long the user has to log in.
const PATIENCE: Duration = Duration::from_secs(600);
const PATH: &str = "/callback";

pub(super) struct Callback {
    listener: Listener,
    pub url: Url,
}

/// The query of a redirect that carries the attempt's `state`.
struct Redirect(Vec<(String, String)>);

impl Callback {
    /// Port 0 is any free one.
    pub fn bind(port: u16) -> Result<Self, LoginError> {
        let bind = || {
            let listener = Listener::new(runtime::bind((Ipv4Addr::LOCALHOST, port).into())?)?;
            let url = format!("http://{}{PATH}", listener.local_addr()?)
                .parse()
                .map_err(std::io::Error::other)?;
            Ok(Self { listener, url })
        };
        bind().map_err(|cause| LoginError::Port(port, cause))
    }

    /// The authorization code. `pasted` gives the addresses that the user copies from a browser on
    /// another machine. Anything without the right `state` is ignored, so it cannot end the wait.
    pub async fn code(
        self,
        state: &CsrfToken,
        provider: &Provider,
        pasted: &mut mpsc::Receiver<String>,
        on_wrong_address: impl Fn(),
    ) -> Result<String, LoginError> {
        let state = Token::new(state.secret());
        let (sender, mut redirects) = mpsc::channel(1);
        let browser = server::serve(self.listener, async move |request: Request| {
            let Some(redirect) = Redirect::parse(&request.uri().to_string(), state) else {
                return Rejection::NotFound.into();
            };
            let _ = sender.try_send(redirect);
            server::respond(
                StatusCode::OK,
                "text/plain",
                "Ravelin has the answer. You can go back to the terminal.\n",
            )
        });
        let typed = async {
            loop {
                if let Some(redirect) = Redirect::parse(&pasted.recv().await?, state) {
                    return Some(redirect);
                }
                on_wrong_address();
            }
        };
        let redirect = tokio::select! {
            Some(redirect) = redirects.recv() => redirect,
            Some(redirect) = typed => redirect,
            _ = tokio::time::timeout(PATIENCE, browser) => return Err(LoginError::Abandoned),
        };
        redirect.code(provider)
    }
}

impl Redirect {
    fn parse(address: &str, state: Token) -> Option<Self> {
        let query = address.trim().split('#').next()?.split_once('?')?.1;
        let redirect = Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        (Token::new(redirect.get("state")?) == state).then_some(redirect)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// RFC 9207: without the check of `iss`, one authorization server could be sent another's code.
    fn code(&self, provider: &Provider) -> Result<String, LoginError> {
        let promised =
            provider.features.authorization_response_iss_parameter_supported == Some(true);
        if self.get("iss").map_or(promised, |issuer| issuer != provider.issuer) {
            return Err(LoginError::Issuer);
        }
        self.get("code")
            .map(str::to_owned)
            .ok_or_else(|| LoginError::Refused(error_code(self.get("error").unwrap_or("no_code"))))
    }
}
