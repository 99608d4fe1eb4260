//! Logins and renewals against a mock that is both the MCP server and its authorization server.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use http::StatusCode;
use serde_json::json;
use tokio::sync::mpsc;
use url::Url;

use super::{Identity, Login, LoginError, Outcome, Prompt, Vault};
use crate::store::Home;
use crate::transport::http::headers::JSON;
use crate::transport::http::server::{self, Request, Response};
use crate::transport::http::tests::{Caller, header, json, mock, on_both_backends, with_header};
use crate::transport::http::upstream::{Kind, Target};

#[derive(Default)]
struct Authority {
    /// Tokens issued so far. Only the last is good, and its refresh token works once.
    issued: Cell<u32>,
    expired: Cell<bool>,
    outage: Cell<bool>,
    /// The issuer's path.
    tenant: Cell<&'static str>,
    /// What the resource's metadata is published under.
    query: Cell<Option<&'static str>>,
    /// The `scope` of each login.
    asked: RefCell<Vec<String>>,
}

impl Authority {
    fn answer(&self, request: &Request, body: &str) -> Response {
        let origin = format!("http://{}", header(request, "host"));
        let challenge =
            |status, text: &str| with_header(server::empty(status), "www-authenticate", text);
        let good = !self.expired.get()
            && header(request, "authorization") == format!("Bearer a{}", self.issued.get());
        let may = |wanted| self.asked.borrow().last().is_some_and(|scope| scope.contains(wanted));
        let issuer = format!("{origin}{}", self.tenant.get());
        json(match request.uri().path() {
            "/mcp" if !good => {
                return challenge(StatusCode::UNAUTHORIZED, r#"Bearer scope="read""#);
            }
            "/mcp" if !may(body) => {
                let text = format!(r#"Bearer error="insufficient_scope", scope="{body}""#);
                return challenge(StatusCode::FORBIDDEN, &text);
            }
            "/mcp" => header(request, "authorization").to_owned(),
            "/.well-known/oauth-protected-resource/mcp"
                if request.uri().query() == self.query.get() =>
            {
                json!({ "resource": format!("{origin}/mcp"), "authorization_servers": [issuer] })
                    .to_string()
            }
            path if path.starts_with("/.well-known/oauth-authorization-server") => json!({
                "issuer": issuer, "client_id_metadata_document_supported": null,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "code_challenge_methods_supported": ["S256"],
            })
            .to_string(),
            "/register" => r#"{"client_id":"c"}"#.into(),
            "/token" => return self.issue(body),
            _ => return server::empty(StatusCode::NOT_FOUND),
        })
    }

    fn issue(&self, form: &str) -> Response {
        let form: HashMap<_, _> = url::form_urlencoded::parse(form.as_bytes()).collect();
        assert!(form["resource"].ends_with("/mcp"));
        if self.outage.get() {
            return server::empty(StatusCode::BAD_GATEWAY);
        }
        if form
            .get("refresh_token")
            .is_some_and(|token| *token != format!("r{}", self.issued.get()))
        {
            return server::respond(StatusCode::BAD_REQUEST, JSON, r#"{"error":"invalid_grant"}"#);
        }
        self.issued.update(|issued| issued + 1);
        self.expired.set(false);
        let n = self.issued.get();
        json(format!(
            r#"{{"access_token":"a{n}","refresh_token":"r{n}","token_type":"Bearer","expires_in":3600}}"#
        ))
    }
}

struct World {
    authority: Rc<Authority>,
    url: Url,
    home: Home,
    identity: Identity,
    _folder: tempfile::TempDir,
}

impl World {
    fn new() -> Self {
        let (authority, folder) = (Rc::<Authority>::default(), tempfile::tempdir().unwrap());
        let served = Rc::clone(&authority);
        let url = mock(async move |request, body| served.answer(request, body));
        let home = Home::at(folder.path()).unwrap();
        Self { authority, url, home, identity: Identity::default(), _folder: folder }
    }

    /// Logs in as a user on a headless host does, who first pastes something else by mistake.
    async fn log_in(&self, client: Option<&str>, port: Option<u16>) -> Result<Outcome, LoginError> {
        let (typed, mut pasted) = mpsc::channel(2);
        let show = |prompt: Prompt<'_>| {
            let Prompt::Open(url) = prompt else { return };
            let query: HashMap<_, _> = url.query_pairs().collect();
            self.authority.asked.borrow_mut().push(query["scope"].to_string());
            typed
                .try_send(format!("{}?error=access_denied&state=other", query["redirect_uri"]))
                .unwrap();
            typed
                .try_send(format!("{}?code=x&state={}\n", query["redirect_uri"], query["state"]))
                .unwrap();
        };
        let (vault, identity) = (&Vault::new(&self.home, &self.url, client), &self.identity);
        let login = Login {
            server: &self.url,
            vault,
            identity,
            scopes: &[],
            port,
            client_credentials: false,
        };
        login.run(show, &mut pasted).await
    }

    /// Shares nothing but the files with other callers, like another process.
    fn caller(&self, client: Option<&str>) -> Caller {
        Caller::of(Target::new(&self.url, []).unwrap().with_login(&self.home, client))
    }
}

async fn call(caller: &mut Caller, body: &str) -> String {
    caller.send(fastrand::u64(..), Kind::Request, body);
    caller.next().await
}

#[test]
fn logins_that_start_together_ask_the_user_once() {
    on_both_backends(async || {
        let world = World::new();
        let mut caller = world.caller(None);
        assert!(call(&mut caller, "read").await.contains("ravelin login"));
        tokio::try_join!(
            world.log_in(None, None),
            world.log_in(None, None),
            world.log_in(None, None)
        )
        .unwrap();
        assert_eq!(*world.authority.asked.borrow(), ["read"]);
        assert!(call(&mut caller, "read").await.ends_with("Bearer a1"));
    });
}

#[test]
fn a_busy_port_is_an_error_that_names_the_way_out() {
    on_both_backends(async || {
        let world = World::new();
        let error = world.log_in(None, world.url.port()).await.unwrap_err();
        assert!(error.to_string().contains("--port"), "{error}");
        world.log_in(None, None).await.unwrap();
    });
}

#[test]
fn many_calls_at_expiry_cause_one_renewal() {
    on_both_backends(async || {
        let world = World::new();
        world.log_in(None, None).await.unwrap();
        let mut callers = [world.caller(None), world.caller(None)];
        world.authority.expired.set(true);
        (0..20).for_each(|tag| callers[tag % 2].send(tag as u64, Kind::Request, "read"));
        for tag in 0..20 {
            assert!(callers[tag % 2].next().await.ends_with("Bearer a2"));
        }
        assert_eq!(world.authority.issued.get(), 2);
    });
}

#[test]
fn an_outage_keeps_the_login_and_a_refusal_ends_it() {
    on_both_backends(async || {
        let world = World::new();
        world.log_in(None, None).await.unwrap();
        world.authority.expired.set(true);
        world.authority.outage.set(true);
        assert!(call(&mut world.caller(None), "read").await.contains("kept for the next try"));
        world.authority.outage.set(false);
        assert!(call(&mut world.caller(None), "read").await.ends_with("Bearer a2"));
        world.authority.issued.set(9);
        assert!(
            call(&mut world.caller(None), "read")
                .await
                .contains("(ran: false): the login has expired")
        );
    });
}

#[test]
fn the_next_login_adds_the_scopes_that_were_lacking() {
    on_both_backends(async || {
        let world = World::new();
        world.log_in(None, None).await.unwrap();
        let mut caller = world.caller(None);
        for scope in ["write", "share"] {
            assert!(call(&mut caller, scope).await.contains("HTTP 403"));
        }
        world.log_in(None, None).await.unwrap();
        assert_eq!(*world.authority.asked.borrow(), ["read", "read share write"]);
        assert!(call(&mut caller, "write").await.ends_with("Bearer a2"));
    });
}

#[test]
fn one_clients_login_is_not_used_for_another() {
    on_both_backends(async || {
        let world = World::new();
        world.log_in(Some("ann"), None).await.unwrap();
        assert!(call(&mut world.caller(Some("ann")), "read").await.ends_with("Bearer a1"));
        assert!(call(&mut world.caller(Some("ci")), "read").await.contains("HTTP 401"));
    });
}

#[test]
fn a_registered_client_is_not_shown_to_another_issuer() {
    on_both_backends(async || {
        let identity = Identity { client_id: Some("ci".into()), ..Identity::default() };
        let world = World { identity, ..World::new() };
        world.log_in(None, None).await.unwrap();
        world.authority.tenant.set("/other");
        assert!(matches!(world.log_in(None, None).await, Err(LoginError::IssuerChanged)));
        assert_eq!(world.authority.issued.get(), 1);
        Vault::new(&world.home, &world.url, None).forget().await.unwrap();
        world.log_in(None, None).await.unwrap();
    });
}

#[test]
fn the_metadata_of_a_server_with_a_query_is_found_with_or_without_it() {
    on_both_backends(async || {
        for published_under in [Some("team=a"), None] {
            let mut world = World::new();
            world.url.set_query(Some("team=a"));
            world.authority.query.set(published_under);
            world.authority.tenant.set("/a");
            let outcome = world.log_in(None, None).await.unwrap();
            assert!(matches!(outcome, Outcome::LoggedIn(login) if login.issuer.ends_with("/a")));
        }
    });
}
