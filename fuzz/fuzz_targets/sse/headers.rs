//! The readers of HTTP headers: a mirrored text comes back as it was, and a loopback listener
//! admits no host in which a URL parser sees another machine.

use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue};
use ravelin::transport::http::headers::{self, EVENT_STREAM, JSON};
use ravelin::transport::http::server::Guard;
use url::{Host, Url};

pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let mirrored = headers::encode_mirrored(text).expect("any text can be mirrored");
    assert_eq!(headers::decode_mirrored(&mirrored).as_deref(), Some(text), "mirroring changed it");

    let Ok(value) = HeaderValue::from_str(text) else { return };
    headers::decode_mirrored(&value);
    let all = HeaderMap::from_iter([ACCEPT, CONTENT_TYPE, HOST].map(|name| (name, value.clone())));
    let _ = headers::check_encoding(&all);
    headers::prefers(&all, JSON, EVENT_STREAM);
    if Guard::default().check(&all).is_ok()
        && let Ok(url) = Url::parse(&format!("http://{text}"))
    {
        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        assert!(is_local, "another host was admitted");
    }
}
