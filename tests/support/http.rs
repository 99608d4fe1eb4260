//! A blocking HTTP client whose responses can be read as they arrive.

use bytes::Bytes;
use http::{HeaderMap, Request, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::PATIENCE;

/// Dropping it closes its connection.
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    body: Incoming,
    unread: Vec<u8>,
    runtime: Runtime,
}

/// One request on a connection of its own. A `host` among the headers replaces the URL's.
pub fn request(
    method: &str,
    url: &str,
    headers: &[(&str, impl AsRef<str>)],
    body: impl Into<Bytes>,
) -> Response {
    let url: Uri = url.parse().unwrap();
    let address = url.authority().unwrap().as_str();
    let head = Request::builder().method(method).uri(url.path_and_query().unwrap().as_str());
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, value.as_ref()));
    let mut request = head.body(Full::new(body.into())).unwrap();
    request.headers_mut().entry("host").or_insert(address.parse().unwrap());
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let (head, body) = runtime.block_on(async {
        let stream = TokioIo::new(TcpStream::connect(address).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        timeout(PATIENCE, sender.send_request(request)).await.unwrap().unwrap().into_parts()
    });
    Response {
        status: head.status.as_u16(),
        headers: head.headers,
        body,
        unread: Vec::new(),
        runtime,
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The rest of the body.
    pub fn text(&mut self) -> String {
        while self.fill() {}
        String::from_utf8(std::mem::take(&mut self.unread)).unwrap()
    }

    /// The lines of the next SSE event or comment, or nothing once the stream has ended.
    pub fn event(&mut self) -> Option<String> {
        loop {
            if let Some(end) = memchr::memmem::find(&self.unread, b"\n\n") {
                let event = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
                return Some(event.trim_end().to_owned());
            }
            self.fill().then_some(())?;
        }
    }

    /// The data of each event, or the whole body if it is not a stream.
    pub fn messages(&mut self) -> impl Iterator<Item = String> {
        let is_stream =
            self.header("content-type").is_some_and(|it| it.starts_with("text/event-stream"));
        let whole = (!is_stream).then(|| self.text());
        let data = |event: String| {
            event.lines().filter_map(|line| line.strip_prefix("data:")).collect::<String>()
        };
        whole
            .into_iter()
            .chain(std::iter::from_fn(|| self.event()).map(data))
            .filter(|it| !it.trim().is_empty())
    }

    fn fill(&mut self) -> bool {
        let frame = self.runtime.block_on(async { timeout(PATIENCE, self.body.frame()).await });
        let Ok(Some(Ok(frame))) = frame else { return false };
        self.unread.extend(frame.into_data().unwrap_or_default());
        true
    }
}
