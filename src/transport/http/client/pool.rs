//! The idle connections to one origin.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use http::{Request, Response};
use url::Url;

use super::ClientError;
use super::connection::{Connection, ResponseBody};
use super::dial::Route;
use crate::transport::http::body::Body;

/// Idle connections kept; one more is closed.
const MAX_IDLE: usize = 256;
/// A connection is closed after one to two of these without use. That is before the 5 s at which
/// Node and uvicorn hang up, so a request does not cross their close and end in doubt.
const SWEEP_PERIOD: Duration = Duration::from_secs(2);

pub(super) struct Pool {
    pub route: Route,
    /// The most recently used is last.
    #[expect(
        clippy::vec_box,
        reason = "a connection is large, and each request moves it several times"
    )]
    idle: RefCell<Vec<Box<Connection>>>,
    /// How many at the start of `idle` have not been used since the last sweep.
    unused: Cell<usize>,
    sweeping: Cell<bool>,
}

impl Pool {
    pub fn new(url: &Url) -> Result<Self, ClientError> {
        Ok(Self {
            route: Route::to(url)?,
            idle: RefCell::default(),
            unused: Cell::new(0),
            sweeping: Cell::new(false),
        })
    }

    pub async fn send(
        self: &Rc<Self>,
        request: impl Fn() -> Request<Body>,
        repeatable: bool,
    ) -> Result<Response<ResponseBody>, ClientError> {
        let mut reused = self.take();
        loop {
            let is_reused = reused.is_some();
            let mut connection = match reused.take() {
                Some(connection) => connection,
                // Boxed, or every request's future would carry the state of a TLS handshake.
                None => Box::pin(self.route.dial()).await?,
            };
            match connection.send(request()).await {
                Ok(response) => {
                    return Ok(
                        response.map(|body| ResponseBody::new(body, connection, Rc::clone(self)))
                    );
                }
                Err(error) if is_reused && (repeatable || !error.may_have_run()) => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn take(&self) -> Option<Box<Connection>> {
        let mut idle = self.idle.borrow_mut();
        let usable = std::iter::from_fn(|| idle.pop())
            .find_map(|mut found| found.is_usable().then_some(found));
        self.unused.set(self.unused.get().min(idle.len()));
        usable
    }

    pub fn put(self: &Rc<Self>, connection: Box<Connection>) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < MAX_IDLE {
            idle.push(connection);
        }
        if !self.sweeping.replace(true) {
            tokio::task::spawn_local(Self::sweep(Rc::downgrade(self)));
        }
    }

    /// Closes unused connections for as long as there are any.
    async fn sweep(pool: Weak<Self>) {
        loop {
            tokio::time::sleep(SWEEP_PERIOD).await;
            let Some(pool) = pool.upgrade() else { return };
            let mut idle = pool.idle.borrow_mut();
            idle.drain(..pool.unused.get());
            pool.unused.set(idle.len());
            if idle.is_empty() {
                return pool.sweeping.set(false);
            }
        }
    }
}
