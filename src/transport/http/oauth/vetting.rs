//! Checks on the URLs that a server chooses for a login.

use std::net::IpAddr;

use url::{Host, Url};

use super::LoginError;
use crate::transport::http::client::is_loopback;

/// Whether a token for `resource` is meant for `server`. Otherwise a hostile server could have the
/// user fetch it a token for another one.
pub(super) fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let rest = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

/// A URL that the server chose. TLS keeps a public name from leading to a private service, and an
/// address may be no more local than the server's own. One of them is handed to the desktop's
/// opener, often a script, so none may hold what a shell would act on.
pub(super) fn checked(server: &Url, text: &str, role: &'static str) -> Result<Url, LoginError> {
    let plain = |text: &str| {
        !text.contains(|c: char| !c.is_ascii_graphic() || "`$;|'\"<>\\(){}^#".contains(c))
    };
    let safe = |url: &Url| {
        let transport = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
        transport
            && url.username().is_empty()
            && url.password().is_none()
            && locality(url) <= locality(server)
    };
    Url::parse(text).ok().filter(|url| plain(text) && safe(url)).ok_or(LoginError::UnsafeUrl(role))
}

#[derive(PartialEq, PartialOrd)]
enum Locality {
    Public,
    Private,
    Loopback,
    /// Where cloud hosts keep their own credentials.
    LinkLocal,
}

fn locality(url: &Url) -> Locality {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => IpAddr::V4(address),
        Some(Host::Ipv6(address)) => address.to_canonical(),
        Some(Host::Domain(name))
            if name.trim_end_matches('.').rsplit('.').next() == Some("localhost") =>
        {
            return Locality::Loopback;
        }
        _ => return Locality::Public,
    };
    match address {
        _ if address.is_loopback() || address.is_unspecified() => Locality::Loopback,
        IpAddr::V4(address) if address.is_link_local() => Locality::LinkLocal,
        IpAddr::V6(address) if address.is_unicast_link_local() => Locality::LinkLocal,
        IpAddr::V4(address) if address.is_private() => Locality::Private,
        IpAddr::V6(address) if address.is_unique_local() => Locality::Private,
        _ => Locality::Public,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_server_cannot_name_local_or_unusual_urls() {
        let server = Url::parse("https://mcp.example/mcp").unwrap();
        assert!(checked(&server, "https://login.example/t/authorize?tenant=a&x=1", "URL").is_ok());
        for url in [
            "http://login.example/",
            "http://127.0.0.1/",
            "https://localhost./",
            "https://0x7f.1/",
            "https://[::ffff:10.0.0.1]/",
            "https://169.254.0.9/",
            "https://user@login.example/",
            "https://login.example/$(id)",
            "https://login.example/a;b",
            "file:///etc/hosts",
            "javascript:alert",
            "a:$(id)",
        ] {
            assert!(checked(&server, url, "URL").is_err(), "{url}");
        }
    }

    #[test]
    fn a_resource_covers_only_its_own_paths() {
        let server = Url::parse("https://mcp.example/team/mcp").unwrap();
        for resource in
            ["https://mcp.example", "https://mcp.example/team/", "https://MCP.example:443/team/mcp"]
        {
            assert!(covers(resource, &server), "{resource}");
        }
        for resource in [
            "https://other.example/team/mcp",
            "https://mcp.example/tea",
            "https://mcp.example/team/mcp/x",
        ] {
            assert!(!covers(resource, &server), "{resource}");
        }
    }
}
