//! Starts a server through a real session and lists what it offers, for `scan`, `doctor` and `wrap`.

use std::future::Future;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::config::{Config, ServerConfig};
use super::hub::{Blame, Hub, Outlet};
use super::reload::Loader;
use super::{Error, Gateway, Options, Servers, Target};
use crate::detect;
use crate::engine::{Catalog, Client, Server};
use crate::frame::{Json, OwnedFrame, Surrogates};
use crate::mcp::{Id, Method, Revision, code, compose};
use crate::mux::Received;
use crate::policy::Policy;
use crate::runtime;
use crate::session::{Arrival, ClientKey, Delivery, Peer, Route, Stream};
use crate::store::Home;

const MAX_PAGES: usize = 1000;
const LISTS: [(&str, Method); 4] = [
    ("tools", Method::ListTools),
    ("prompts", Method::ListPrompts),
    ("resources", Method::ListResources),
    ("resources", Method::ListTemplates),
];

pub struct Probed {
    pub server: Server,
    pub catalog: Catalog,
    /// The reply to `initialize` and to each page of each list, as a client would get it. Under a
    /// policy in audit mode that is what the server sent.
    pub replies: Vec<(Method, OwnedFrame)>,
}

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error(transparent)]
    Gateway(#[from] Error),
    /// With the end of the server's stderr.
    #[error("{0}")]
    Unavailable(String),
    #[error("`{method}` failed: {1}", method = .0.name())]
    Refused(Method, String),
    #[error("`{}` has more than {MAX_PAGES} pages", .0.name())]
    Endless(Method),
    #[error("the server did not list what it offers within {} s", .0.as_secs_f64())]
    TimedOut(Duration),
}

/// With a `home`, tools are pinned and records written as for any client; without, nothing is kept.
pub fn probe(
    config: &ServerConfig,
    policy: Arc<Policy>,
    home: Option<&Home>,
    io: runtime::Choice,
    patience: Duration,
) -> Result<Probed, ProbeError> {
    let config = ServerConfig { share: false, ..config.clone() };
    let loader = Loader::fixed(policy, Arc::new(Config::single(config.clone())));
    let options = Options {
        servers: Servers::One(Box::new(config)),
        home: home.cloned(),
        io,
        ..Options::default()
    };
    let gateway = Gateway::with_loader(options, loader)?;
    runtime::block_on(gateway.backend(), visit(gateway, patience)).map_err(Error::Io)?
}

async fn visit(gateway: Arc<Gateway>, patience: Duration) -> Result<Probed, ProbeError> {
    let (hub, (outlet, replies)) = (Hub::start(Arc::clone(&gateway))?, mpsc::unbounded_channel());
    let peer = Peer {
        client: Client::named("local", "probe"),
        session: "probe".into(),
        may_approve: false,
        stateless: false,
    };
    let client = hub
        .connect(Target::All, peer, Rc::new(Replies(outlet)))
        .map_err(|error| Error::Io(std::io::Error::other(error)))?;
    let mut visitor = Visitor { hub: hub.clone(), client, replies };
    let listed = tokio::time::timeout(patience, visitor.list_everything()).await;
    let failure = gateway.health().servers.pop().and_then(|server| server.detail);
    hub.shutdown().await;
    if let (Some(failure), Ok(Err(_))) = (failure, &listed) {
        return Err(ProbeError::Unavailable(failure));
    }
    let replies = listed.map_err(|_| ProbeError::TimedOut(patience))??;
    let mut session = None;
    hub.run(Blame::Everyone, |state| {
        session = state
            .roster
            .sessions_of(client)
            .first()
            .and_then(|key| state.board.remove_session(*key))
    });
    let session =
        session.ok_or_else(|| ProbeError::Refused(Method::Initialize, ENDED.to_owned()))?;
    Ok(Probed { server: session.server().clone(), catalog: session.into_catalog(), replies })
}

const ENDED: &str = "the session has ended";

struct Replies(mpsc::UnboundedSender<Vec<u8>>);

impl Outlet for Replies {
    fn deliver(&self, _: Stream, delivery: Delivery, bytes: &[u8]) {
        if matches!(delivery, Delivery::Reply(_)) {
            let _ = self.0.send(bytes.to_vec());
        }
    }

    fn backlog(&self) -> Option<Pin<Box<dyn Future<Output = ()>>>> {
        None
    }

    fn ended(&self) {}
}

struct Visitor {
    hub: Hub,
    client: ClientKey,
    replies: mpsc::UnboundedReceiver<Vec<u8>>,
}

impl Visitor {
    async fn list_everything(&mut self) -> Result<Vec<(Method, OwnedFrame)>, ProbeError> {
        let hello = json!({ "protocolVersion": Revision::LATEST_LEGACY.name(), "capabilities": {}, "clientInfo": compose::own_info() });
        let greeting = self.request(Method::Initialize, hello).await?;
        self.send(&compose::notification(Method::Initialized, "{}"));
        // Servers that forget to declare their tools are common.
        let declared = |list| {
            list == "tools"
                || greeting
                    .iter()
                    .any(|frame| frame.root().dig(&["result", "capabilities", list]).is_some())
        };
        let lists: Vec<Method> = LISTS
            .into_iter()
            .filter(|(list, _)| declared(*list))
            .map(|(_, method)| method)
            .collect();
        let mut replies: Vec<_> =
            greeting.into_iter().map(|frame| (Method::Initialize, frame)).collect();
        for method in lists {
            replies.extend(self.pages(method).await?.into_iter().map(|page| (method, page)));
        }
        Ok(replies)
    }

    async fn pages(&mut self, method: Method) -> Result<Vec<OwnedFrame>, ProbeError> {
        let (mut pages, mut params) = (Vec::new(), Some(json!({})));
        while let Some(asked) = params.take() {
            if pages.len() == MAX_PAGES {
                return Err(ProbeError::Endless(method));
            }
            let Some(page) = self.request(method, asked).await? else { break };
            params = page
                .root()
                .dig(&["result", "nextCursor"])
                .and_then(Json::as_str)
                .map(|cursor| json!({ "cursor": cursor }));
            pages.push(page);
        }
        Ok(pages)
    }

    /// `None` for a list that the server does not have.
    async fn request(
        &mut self,
        method: Method,
        params: Value,
    ) -> Result<Option<OwnedFrame>, ProbeError> {
        self.send(&compose::request(&Id::number(1), method, params));
        let reply = self
            .replies
            .recv()
            .await
            .and_then(|bytes| OwnedFrame::scan(bytes, Surrogates::Replace).ok());
        let reply = reply.ok_or_else(|| ProbeError::Refused(method, ENDED.to_owned()))?;
        match reply.root().get("error") {
            None => Ok(Some(reply)),
            Some(error)
                if method != Method::Initialize
                    && error.get("code").and_then(Json::as_i64) == Some(code::METHOD_NOT_FOUND) =>
            {
                Ok(None)
            }
            Some(error) => Err(ProbeError::Refused(
                method,
                detect::mask(error.str_at("message").unwrap_or_default()).into_owned(),
            )),
        }
    }

    fn send(&self, message: &[u8]) {
        self.hub.run(Blame::Everyone, |state| {
            state.board.handle_client(
                Route::general(self.client),
                Received::Bytes(message),
                Arrival::Stdio,
            )
        });
        self.hub.flush();
    }
}
