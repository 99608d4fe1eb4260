//! The dashboard: read-only, on loopback, behind a token that lasts as long as the process.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};

use http::header::{CACHE_CONTROL, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS};
use http::{HeaderValue, Method, StatusCode};
use jiff::Timestamp;
use maud::{Markup, html};

use super::filter::{parse_rule, parse_verdict};
use super::summary::Summary;
use super::words::{counted, local_time};
use super::{Error, Filter, FilterError, Status, Text, page, parse_time};
use crate::audit::{Order, PublicKey, Trail};
use crate::runtime::{self, Backend, Listener};
use crate::store::Home;
use crate::transport::http::server::{self, Guard, Rejection, Request, Response, Token};

pub struct Dashboard {
    home: Home,
    socket: TcpListener,
    address: SocketAddr,
    token: String,
}

#[derive(Debug, thiserror::Error)]
pub enum DashboardError {
    #[error(
        "the dashboard listens on loopback only, and {0} is not; reach it from elsewhere through an SSH tunnel"
    )]
    NotLoopback(SocketAddr),
    #[error("cannot listen on {0}: {1}; choose another port with --listen")]
    Bind(SocketAddr, io::Error),
    #[error("cannot make a token: {0}")]
    Random(getrandom::Error),
}

impl Dashboard {
    pub fn bind(home: Home, address: SocketAddr) -> Result<Self, DashboardError> {
        require_loopback(address)?;
        let bound = runtime::bind(address).and_then(|socket| Ok((socket.local_addr()?, socket)));
        let (address, socket) = bound.map_err(|error| DashboardError::Bind(address, error))?;
        let mut secret = [0; 24];
        getrandom::fill(&mut secret).map_err(DashboardError::Random)?;
        Ok(Self { home, socket, address, token: const_hex::encode(secret) })
    }

    /// Where to point a browser. It holds the token.
    pub fn url(&self) -> String {
        format!("http://{}/?token={}", self.address, self.token)
    }

    /// Serves until the process ends.
    pub fn run(self) -> io::Result<Infallible> {
        let (guard, token, home) =
            (Guard::for_listener(self.address), Token::new(&self.token), self.home);
        let handler = async move |request: Request| {
            let mut response = match View::requested(&request, &guard, token) {
                Ok(view) => respond(view, home.clone()).await,
                Err(refusal) => *refusal,
            };
            let headers = [
                (CACHE_CONTROL, "no-store"),
                (REFERRER_POLICY, "no-referrer"),
                (X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (X_FRAME_OPTIONS, "DENY"),
            ];
            response
                .headers_mut()
                .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
            response
        };
        runtime::block_on(Backend::Poll, async {
            server::serve(Listener::new(self.socket)?, handler).await
        })?
    }
}

fn require_loopback(address: SocketAddr) -> Result<(), DashboardError> {
    if address.ip().is_loopback() { Ok(()) } else { Err(DashboardError::NotLoopback(address)) }
}

async fn respond(view: View, home: Home) -> Response {
    match runtime::aside(move || view.render(&home)).await.map_err(Error::from).flatten() {
        Ok(page) => server::respond(StatusCode::OK, "text/html; charset=utf-8", page),
        Err(error) => Rejection::Unavailable(error.to_string()).into(),
    }
}

enum View {
    Page,
    Overview,
    /// The newest records that match and are older than the time.
    Records(Box<Filter>, Option<Timestamp>),
    Verification,
}

impl View {
    fn requested(request: &Request, guard: &Guard, token: Token) -> Result<Self, Box<Response>> {
        let refuse = |rejection: Rejection| Box::new(Response::from(rejection));
        let query =
            url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let value = |name: &str| {
            query
                .into_iter()
                .find(|(key, value)| key == name && !value.is_empty())
                .map(|(_, value)| value)
        };
        guard.check(request.headers()).map_err(refuse)?;
        if Token::presented(request.headers())
            .or_else(|| value("token").map(|given| Token::new(&given)))
            != Some(token)
        {
            return Err(refuse(Rejection::Token));
        }
        if request.method() != Method::GET {
            return Err(refuse(Rejection::Method("GET")));
        }
        let records = || -> Result<_, FilterError> {
            let filter = Filter {
                text: value("text").map(|text| Text::new(&text)).transpose()?,
                rule: value("rule").map(|rule| parse_rule(&rule)).transpose()?,
                verdict: value("verdict").map(|verdict| parse_verdict(&verdict)).transpose()?,
                ..Filter::default()
            };
            Ok(Self::Records(
                Box::new(filter),
                value("before").map(|time| parse_time(&time)).transpose()?,
            ))
        };
        let bad_query = |error: FilterError| {
            Box::new(server::respond(StatusCode::BAD_REQUEST, "text/plain", error.to_string()))
        };
        match request.uri().path() {
            "/" => Ok(Self::Page),
            "/overview" => Ok(Self::Overview),
            "/records" => records().map_err(bad_query),
            "/verification" => Ok(Self::Verification),
            _ => Err(refuse(Rejection::NotFound)),
        }
    }

    fn render(self, home: &Home) -> Result<String, Error> {
        let trail = Trail::at(home.path());
        Ok(match self {
            Self::Page => page::dashboard(
                &overview(home, &trail)?,
                &records(&trail, &Filter::default(), None)?,
            ),
            Self::Overview => overview(home, &trail)?.into_string(),
            Self::Records(filter, before) => records(&trail, &filter, before)?.into_string(),
            Self::Verification if trail.is_unused() => {
                html! { "Nothing has been recorded yet." }.into_string()
            }
            Self::Verification => {
                page::verification(&trail.verify(PublicKey::read(&trail.public_key_path())?, None)?)
                    .into_string()
            }
        })
    }
}

fn overview(home: &Home, trail: &Trail) -> Result<Markup, Error> {
    let (status, mut summary) = (Status::read(home)?, Summary::new());
    for record in trail.records(Order::NewestFirst, None)?.take(PLOTTED) {
        summary.add(&*record?);
    }
    Ok(page::overview(
        home,
        &status,
        &summary,
        status.counts,
        &format!("the last {}", counted(summary.records, "record")),
    ))
}

fn records(trail: &Trail, filter: &Filter, before: Option<Timestamp>) -> Result<Markup, Error> {
    let (mut found, mut searched, mut reached, mut has_more) = (Vec::new(), 0, None, false);
    for record in trail.records(Order::NewestFirst, None)? {
        let record = record?;
        if before.is_some_and(|before| record.time >= before) {
            continue;
        }
        // A page ends between two instants, so that the next can begin at a time.
        has_more = (found.len() >= PAGE || searched >= SEARCHED) && reached != Some(record.time);
        if has_more {
            break;
        }
        (searched, reached) = (searched + 1, Some(record.time));
        found.extend(filter.matches(&record).then(|| page::without_bulk(*record)));
    }
    Ok(html! {
        (page::list(&found))
        @if has_more || before.is_some() {
            div.pages {
                @if let Some(time) = reached { span.muted { "Back to " (local_time(time)) } }
                @if before.is_some() { button type="button" value="" { "Newest" } }
                @if let Some(time) = reached.filter(|_| has_more) { button type="button" value=(time) { "Older" } }
            }
        }
    })
}

/// The plots and the tools' counts cover this many of the newest records.
const PLOTTED: usize = 10_000;
const PAGE: usize = 50;
/// One request searches no further than this many records. "Older" goes on from there.
const SEARCHED: usize = 100_000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_addresses_are_accepted() {
        let accepts = |address: &str| require_loopback(address.parse().unwrap()).is_ok();
        assert!(accepts("127.0.0.1:0") && accepts("[::1]:80"));
        assert!(!accepts("0.0.0.0:80") && !accepts("[::]:80") && !accepts("192.0.2.1:80"));
    }
}
